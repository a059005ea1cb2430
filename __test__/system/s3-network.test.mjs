import assert from 'node:assert/strict'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { after, test } from 'node:test'
import { CLI_PATH } from '../support/cli.mjs'
import { createTempDirectory, createTestStore, matchError } from '../support/stores.mjs'
import { BUCKET, createStoreWithEnv, DOMAIN, startMinio } from './support/minio.mjs'
import {
  createCertificateAuthority,
  startGateway,
  startHttpProxy,
  startServer,
  startSocksProxy,
} from './support/network.mjs'
import { createUniqueImage, findUnreadableRefs } from './support/saves.mjs'
import { startProcess } from './support/system.mjs'

const minio = await startMinio()
after(() => minio.stop())
const { createS3Options } = minio
const authority = createCertificateAuthority(DOMAIN, `${BUCKET}.${DOMAIN}`)
const startTlsGateway = (t) => startGateway(t, minio.endpoint, { tls: authority.tls })

async function assertSaves(env, s3) {
  await createStoreWithEnv(env, s3).saveImage(createUniqueImage('a'))
  assert.equal((await minio.listKeys(s3.prefix)).length, 1)
}

const assertSaveFails = (env, s3, message) =>
  assert.rejects(
    createStoreWithEnv(env, s3).saveImage(createUniqueImage('a')),
    matchError('ATTACHMENT_WRITE_FAILED', message),
  )

test('a private CA is trusted only if an environment variable or the profile names it', async (t) => {
  const { url, requests } = await startTlsGateway(t)
  const createTlsOptions = () => createS3Options({ endpoint: url })
  const config = join(createTempDirectory(), 'config')
  writeFileSync(config, `[default]\nca_bundle = ${authority.file}\n`)
  const otherAuthorityFile = createCertificateAuthority().file
  const selfSignedOptions = createS3Options({
    endpoint: (await startGateway(t, minio.endpoint, { tls: authority.selfSignedTls })).url,
  })

  await Promise.all([
    assertSaveFails({}, createTlsOptions(), /unknown authority; name that in AWS_CA_BUNDLE/),
    assertSaveFails({ AWS_ALLOW_INVALID_CERTIFICATES: 'true' }, createTlsOptions(), /unknown authority/),
    assertSaveFails(
      { AWS_CA_BUNDLE: otherAuthorityFile, AWS_CONFIG_FILE: config },
      createTlsOptions(),
      /unknown authority/,
    ),
    assertSaveFails({ AWS_CA_BUNDLE: authority.file }, selfSignedOptions, /CA:FALSE/),
    assertSaveFails(
      { AWS_CA_BUNDLE: config },
      createTlsOptions(),
      /CA bundle cannot be used \(it holds no PEM certificate/,
    ),
    assertSaveFails(
      { AWS_CA_BUNDLE: `${config}.pem` },
      createTlsOptions(),
      /CA bundle cannot be used \(No such file/,
    ),
  ])
  assert.equal(requests.length, 0)

  await assertSaves(
    { AWS_CA_BUNDLE: authority.file, NODE_EXTRA_CA_CERTS: `${config}.pem` },
    createTlsOptions(),
  )
  await assertSaves({ AWS_CONFIG_FILE: config }, createTlsOptions())
  await assertSaves({ NODE_EXTRA_CA_CERTS: authority.file }, createTlsOptions())
  await assertSaves(
    { NODE_EXTRA_CA_CERTS: authority.file, AWS_CA_BUNDLE: otherAuthorityFile },
    createTlsOptions(),
  )
})

test('the system trust store is used unless a CA bundle replaces it, and may be empty', async (t) => {
  const { url } = await startTlsGateway(t)
  const file = join(createTempDirectory(), 'a.png')
  writeFileSync(file, createUniqueImage('a').data)
  const runCliSave = async (endpoint, extraEnv) => {
    const env = { ...process.env, SSL_CERT_DIR: createTempDirectory(), ...extraEnv }
    const flags = [
      '--home',
      createTempDirectory(),
      '--s3',
      BUCKET,
      '--endpoint',
      endpoint,
      '--addressing-style',
      'path',
    ]
    return (await startProcess([process.execPath, CLI_PATH, 'save', file, ...flags], { env }).exited)[0]
  }
  const statuses = await Promise.all([
    runCliSave(url, { SSL_CERT_FILE: authority.file }),
    runCliSave(url, { SSL_CERT_FILE: authority.file, AWS_CA_BUNDLE: createCertificateAuthority().file }),
    runCliSave(minio.endpoint, { SSL_CERT_FILE: '/dev/null' }),
  ])
  assert.deepEqual(statuses, [0, 1, 0])
})

test('virtual-hosted addresses work for every kind of request, over TLS and through a proxy', async (t) => {
  const server = await startTlsGateway(t)
  const proxy = await startHttpProxy(t, server.url)
  const s3 = createS3Options({ endpoint: `https://${DOMAIN}`, addressingStyle: 'virtual', region: 'auto' })
  const createProxiedStore = () =>
    createStoreWithEnv({ HTTPS_PROXY: proxy.url, AWS_CA_BUNDLE: authority.file }, s3)

  const store = createProxiedStore()
  const refs = [
    await store.saveImage(createUniqueImage('a')),
    await store.saveFile({ data: Buffer.alloc(9 << 20, 'b') }),
  ]
  assert.deepEqual(await findUnreadableRefs(createProxiedStore(), refs), [])
  assert.deepEqual((await store.verifyBucket()).damaged, [])
  await store.erase([refs[0].attachmentId])
  assert.deepEqual(
    (await minio.listKeys(s3.prefix)).map((key) => key.split('/')[1]),
    ['erased-files', 'erased', 'file-objects'],
  )

  const collectDistinct = (select, { requests } = server) => [...new Set(requests.flatMap(select))].toSorted()
  assert.deepEqual(
    collectDistinct(({ url }) => url, proxy),
    [`${BUCKET}.${DOMAIN}:443`],
  )
  assert.deepEqual(
    collectDistinct(({ headers }) => headers.host),
    [`${BUCKET}.${DOMAIN}`],
  )
  assert.deepEqual(
    collectDistinct(({ method }) => method),
    ['DELETE', 'GET', 'HEAD', 'POST', 'PUT'],
  )
  assert.deepEqual(
    collectDistinct(({ url }) => url.includes(`/${BUCKET}`)),
    [false],
  )
  // Aliyun OSS and Tencent COS refuse the checksums and chunked bodies that newer AWS clients send.
  const isExtensionHeader = (name) => /^x-amz-|encoding$/.test(name)
  assert.deepEqual(
    collectDistinct(({ headers }) => Object.keys(headers).filter(isExtensionHeader)),
    ['x-amz-content-sha256', 'x-amz-date'],
  )
  assert.deepEqual(
    collectDistinct(({ headers }) => /^[0-9a-f]{64}$/.test(headers['x-amz-content-sha256'])),
    [true],
  )
})

test('a proxy is used for its own scheme, unless NO_PROXY covers the server', async (t) => {
  const { url: endpoint } = await startTlsGateway(t)
  const httpsProxy = await startHttpProxy(t, endpoint)
  const httpProxy = await startHttpProxy(t, minio.endpoint)
  const socksProxy = await startSocksProxy(t, endpoint)
  const cases = [
    [endpoint, { HTTPS_PROXY: httpsProxy.url }, true],
    [endpoint, { HTTPS_PROXY: socksProxy.url }, true],
    [endpoint, { https_proxy: new URL(httpsProxy.url).host, HTTPS_PROXY: minio.closedEndpoint }, true],
    [endpoint, { HTTPS_PROXY: httpsProxy.url, NO_PROXY: '127.0.0.1:1,*.corp.test' }, true],
    [endpoint, { HTTP_PROXY: httpProxy.url }, false],
    [minio.endpoint, { HTTP_PROXY: httpProxy.url }, true],
    [minio.endpoint, { HTTPS_PROXY: httpsProxy.url }, false],
    ...['*', 'corp.test, 127.0.0.1', '127.0.0.0/8', new URL(endpoint).host].map((NO_PROXY) => [
      endpoint,
      { HTTPS_PROXY: httpsProxy.url, NO_PROXY },
      false,
    ]),
    [
      minio.endpoint.replace('127.0.0.1', 'localhost'),
      { http_proxy: httpProxy.url, no_proxy: 'LOCALHOST' },
      false,
    ],
  ]
  for (const [server, env, expectProxied] of cases) {
    await assertSaves({ AWS_CA_BUNDLE: authority.file, ...env }, createS3Options({ endpoint: server }))
    const proxiedRequests = [httpsProxy, httpProxy, socksProxy].flatMap(({ requests }) => requests.splice(0))
    assert.equal(proxiedRequests.length > 0, expectProxied, JSON.stringify(env))
  }
})

test('a proxy password is sent to the proxy, and appears in no error message', async (t) => {
  const { url: endpoint } = await startTlsGateway(t)
  const { url } = await startHttpProxy(t, endpoint, 'right')
  const createProxyEnv = (password) => ({
    AWS_CA_BUNDLE: authority.file,
    HTTPS_PROXY: url.replace('//', `//user:${password}@`),
  })
  await assertSaves(createProxyEnv('right'), createS3Options({ endpoint }))
  await assertSaveFails(
    createProxyEnv('wrong'),
    createS3Options({ endpoint }),
    /: the proxy refused to connect to the bucket's server\.$/,
  )
  await assertSaveFails(
    { HTTPS_PROXY: 'http://user:wrong@[' },
    createS3Options({ endpoint }),
    /\(HTTPS_PROXY is not a URL\)\.$/,
  )
})

test('a redirect is not followed, and the error for a wrong addressing style names the option', async (t) => {
  const redirectTarget = await startGateway(t, minio.endpoint)
  const redirect = await startServer(t, (request, response) =>
    response.writeHead(307, { location: redirectTarget.url + request.url }).end(),
  )
  await assertSaveFails({}, createS3Options({ endpoint: redirect.url }), /another region; set s3.region/)
  assert.equal(redirectTarget.requests.length, 0)

  const virtualOnlyServer = await startServer(t, (_, response) =>
    response.writeHead(403).end('<Error><Code>PathStyleDomainForbidden</Code></Error>'),
  )
  await assertSaveFails(
    {},
    createS3Options({ endpoint: virtualOnlyServer.url }),
    /needs s3.addressingStyle to be virtual/,
  )
  assert.throws(
    () => createTestStore({ s3: createS3Options({ addressingStyle: 'host' }) }),
    /must be path or virtual/,
  )
})
