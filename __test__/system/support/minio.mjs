// A MinIO server on loopback, and signed requests to it.

import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import { join } from 'node:path'
import { AwsClient } from 'aws4fetch'
import { createTempDirectory, createTestStore } from '../../support/stores.mjs'
import { findFreePort, getToolPath, startProcess, waitUntil } from './system.mjs'

export const CREDENTIALS = { AWS_ACCESS_KEY_ID: 'test-access-key', AWS_SECRET_ACCESS_KEY: 'test-secret-key' }
export const BUCKET = 'attachments'
/** The server maps `BUCKET.DOMAIN` to the bucket. The name resolves only through a test's proxy. */
export const DOMAIN = 's3.test'

/** A store reads the environment when it is created, so `env` is set only during that call. */
export function createStoreWithEnv(env, s3, options) {
  const originalEnv = { ...process.env }
  Object.assign(process.env, env)
  const store = createTestStore({ s3, ...options })
  for (const name of Object.keys(env)) delete process.env[name]
  Object.assign(process.env, originalEnv)
  return store
}

/** Starts the server, and replaces this process's AWS settings with its credentials. */
export async function startMinio() {
  const homeDirectory = createTempDirectory()
  const port = await findFreePort()
  const [endpoint, closedEndpoint] = [port, await findFreePort()].map(
    (portNumber) => `http://127.0.0.1:${portNumber}`,
  )
  for (const name of Object.keys(process.env))
    if (/^(AWS_|(https?|no)_proxy$)/i.test(name)) delete process.env[name]
  // A test that removes the credentials must not reach a real metadata service or read a real profile.
  Object.assign(process.env, CREDENTIALS, {
    AWS_EC2_METADATA_SERVICE_ENDPOINT: closedEndpoint,
    AWS_SHARED_CREDENTIALS_FILE: join(homeDirectory, 'none'),
    AWS_CONFIG_FILE: join(homeDirectory, 'none'),
  })

  const serverEnv = {
    PATH: process.env.PATH,
    HOME: homeDirectory,
    MINIO_DOMAIN: DOMAIN,
    MINIO_UPDATE: 'off',
    MINIO_CALLHOME_ENABLE: 'off',
    MINIO_BROWSER: 'off',
  }
  let server, client
  const minio = {
    endpoint,
    /** A URL where nothing listens. */
    closedEndpoint,
    dataDirectory: join(homeDirectory, 'disk'),
    /** Returns an `s3` option with a unique prefix. */
    createS3Options: (overrides) => ({ bucket: BUCKET, endpoint, prefix: randomUUID(), ...overrides }),
    async start({ AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = CREDENTIALS) {
      client = new AwsClient({ accessKeyId, secretAccessKey, service: 's3', region: 'us-east-1', retries: 0 })
      server = startProcess(
        [
          getToolPath('servers', 'bin', 'minio'),
          'server',
          minio.dataDirectory,
          '--quiet',
          '--address',
          `127.0.0.1:${port}`,
        ],
        { env: { ...serverEnv, MINIO_ROOT_USER: accessKeyId, MINIO_ROOT_PASSWORD: secretAccessKey } },
      )
      await waitUntil(server.output, () =>
        client.fetch(endpoint).then(
          (response) => response.ok,
          () => false,
        ),
      )
    },
    stop: () => server.stop(),
    sendSignal: (name) => process.kill(server.pid, name),
    /** Sends a signed request for any path of the server. */
    fetch: (path, init) => client.fetch(endpoint + path, init),
    async request(method, path, body) {
      const response = await minio.fetch(`/${BUCKET}${path}`, { method, body })
      assert.ok(response.ok, `${method} ${path}: ${response.status}`)
      return Buffer.from(await response.arrayBuffer())
    },
    /** Returns temporary credentials from the server's STS endpoint. */
    async createSession() {
      const body = new URLSearchParams({ Action: 'AssumeRole', Version: '2011-06-15' })
      const headers = { 'content-type': 'application/x-www-form-urlencoded' }
      const response = await client.fetch(endpoint, { body: String(body), headers, aws: { service: 'sts' } })
      const fields = (await response.text()).matchAll(
        /<(AccessKeyId|SecretAccessKey|SessionToken|Expiration)>(.*?)</g,
      )
      return Object.fromEntries(fields.map(([, name, value]) => [name, value]))
    },
    async listKeys(prefix) {
      return [
        ...String(await minio.request('GET', `?list-type=2&prefix=${prefix}/`)).matchAll(
          /<Key>(.*?)<\/Key>/g,
        ),
      ].map((match) => match[1])
    },
  }
  await minio.start()
  await minio.request('PUT', '')
  return minio
}
