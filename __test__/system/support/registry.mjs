// An npm registry on loopback. Packages that match `localPatterns` are never proxied; others come from the
// configured registry.

import assert from 'node:assert/strict'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { createTempDirectory } from '../../support/stores.mjs'
import { findFreePort, getToolPath, runCommand, startProcess, waitUntil } from './system.mjs'

/** The variables that direct npm and pnpm to the registry at `host`. */
export function createRegistryEnv(host) {
  const directory = createTempDirectory()
  const url = `http://${host}/`
  const npmrc = join(directory, 'npmrc')
  writeFileSync(npmrc, `registry=${url}\n//${host}/:_authToken=rehearsal\n`)
  const env = { XDG_CACHE_HOME: directory, npm_config_cache: directory }
  // Set every variant of each variable, so that no inherited setting can publish to another registry.
  for (const [name, value] of Object.entries({ registry: url, userconfig: npmrc }))
    for (const variable of [`npm_config_${name}`, `pnpm_config_${name}`])
      Object.assign(env, { [variable]: value, [variable.toUpperCase()]: value })
  assert.equal(
    runCommand(['npm', 'config', 'get', 'registry'], { env: { ...process.env, ...env } }).trim(),
    url,
  )
  return env
}

export async function startRegistry(t, localPatterns) {
  const directory = createTempDirectory()
  const host = `127.0.0.1:${await findFreePort()}`
  const url = `http://${host}/`
  const config = join(directory, 'config.yaml')
  const settings = {
    storage: join(directory, 'storage'),
    max_body_size: '200mb',
    web: { enable: false },
    uplinks: { usual: { url: runCommand(['npm', 'config', 'get', 'registry']).trim() } },
    packages: {
      ...Object.fromEntries(localPatterns.map((pattern) => [pattern, { access: '$all', publish: '$all' }])),
      '**': { access: '$all', proxy: 'usual' },
    },
  }
  writeFileSync(config, JSON.stringify(settings))
  const server = startProcess([
    getToolPath('registry', 'bin', 'verdaccio'),
    '--config',
    config,
    '--listen',
    host,
  ])
  t.after(() => server.stop())
  await waitUntil(server.output, () =>
    fetch(`${url}-/ping`).then(
      ({ ok }) => ok,
      () => false,
    ),
  )

  const fetchLatest = async (name) => (await fetch(`${url}${name}/latest`)).json()
  const fetchTarball = async (name) => (await fetch((await fetchLatest(name)).dist.tarball)).bytes()
  return { env: createRegistryEnv(host), fetchLatest, fetchTarball }
}
