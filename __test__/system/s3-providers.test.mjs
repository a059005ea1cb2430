// The endpoints and bucket settings that providers give their users, emulated in front of MinIO.

import assert from 'node:assert/strict'
import { createHash } from 'node:crypto'
import { buffer } from 'node:stream/consumers'
import { after, test } from 'node:test'
import Plugin from 'dsh-attachment-native/plugin'
import { CLI_PATH, runCli } from '../support/cli.mjs'
import { createTestHome } from '../support/homes.mjs'
import { writeProfile } from '../support/logs.mjs'
import {
  createTempDirectory,
  createTestStore,
  getHomeDirectory,
  matchError,
  mountPlugin,
} from '../support/stores.mjs'
import { BUCKET, createStoreWithEnv, DOMAIN, startMinio } from './support/minio.mjs'
import { sendError, startGateway, startHttpProxy, startServer } from './support/network.mjs'
import { createUniqueImage, findUnreadableRefs } from './support/saves.mjs'
import { startProcess } from './support/system.mjs'

const minio = await startMinio()
after(() => minio.stop())
const { createS3Options } = minio
const multipartFile = { data: Buffer.alloc(9 << 20, 'parts') }
const ERASED = matchError('ATTACHMENT_NOT_FOUND', /has been erased/)

const listDirectories = async (prefix) =>
  (await minio.listKeys(prefix)).map((key) => key.split('/').at(-3)).toSorted()

/** Starts a gateway that signs each request again, for the path that `rewritePath` returns. */
async function startRewritingGateway(t, rewritePath) {
  const { url } = await startServer(t, async (request, response) => {
    const body = await buffer(request)
    const reply = await minio.fetch(rewritePath(request.url), {
      method: request.method,
      headers: { 'accept-encoding': 'identity' },
      body: body.length > 0 ? body : undefined,
    })
    response.writeHead(reply.status, Object.fromEntries(reply.headers)).end(await reply.bytes())
  })
  return url
}

const bucketEndpoints = {
  "a URL that ends in the bucket's name, as R2's dashboard shows it,": `http://${DOMAIN}/${BUCKET}/`,
  "a host that starts with the bucket's name": `http://${BUCKET}.${DOMAIN}`,
}
for (const [name, endpoint] of Object.entries(bucketEndpoints)) {
  test(`${name} gives plain keys, and the doubled keys of 0.2.0 stay in the store`, async (t) => {
    // The proxy sends the requests for every host to MinIO.
    const proxy = await startHttpProxy(t, minio.endpoint)
    const s3 = createS3Options()
    const createMachine = () => createStoreWithEnv({ HTTP_PROXY: proxy.url }, { ...s3, endpoint })
    const legacyPrefix = `${BUCKET}/${s3.prefix}`
    const legacyStore = createTestStore({ s3: { ...s3, prefix: legacyPrefix } })
    const [kept, duplicate, secret] = await legacyStore.saveImages(
      [1, 2, 3].map((id) => createUniqueImage(id)),
    )
    const erased = await createTestStore().saveImage(createUniqueImage(4))
    const hex = erased.attachmentId.slice(7)
    await minio.request('PUT', `/${legacyPrefix}/erased/${hex.slice(0, 2)}/${hex}`, '')

    const store = createMachine()
    await store.saveImage(createUniqueImage(2))
    const file = await store.saveFile(createUniqueImage(5))
    assert.deepEqual(await listDirectories(s3.prefix), ['file-objects', 'objects'])
    assert.deepEqual(await findUnreadableRefs(createMachine(), [kept, duplicate, secret, file]), [])
    await assert.rejects(store.readImage(erased), ERASED)
    const { checked, damaged } = await store.verifyBucket()
    assert.deepEqual([checked, damaged], [4, []])

    const unsynced = createTestStore()
    await unsynced.saveImages([createUniqueImage(1), createUniqueImage(4)])
    const pushOptions = { dshHome: getHomeDirectory(unsynced) }
    const pushReport = await createStoreWithEnv(
      { HTTP_PROXY: proxy.url },
      { ...s3, endpoint },
      pushOptions,
    ).push()
    assert.deepEqual([pushReport.bytes, pushReport.erased], [0, [erased.attachmentId]])

    await store.erase([duplicate.attachmentId, secret.attachmentId.slice(7, 19)])
    assert.deepEqual(await listDirectories(legacyPrefix), ['erased', 'objects'])
    assert.deepEqual(await minio.listKeys(`${s3.prefix}/objects`), [])
    await assert.rejects(createMachine().readImage(duplicate), ERASED)

    await store.saveImage(createUniqueImage(4))
    assert.deepEqual(await listDirectories(legacyPrefix), ['objects'])
  })
}

test("a gateway whose own path is the bucket's name keeps its keys", async (t) => {
  const url = await startRewritingGateway(t, (path) => path.slice(BUCKET.length + 1))
  const s3 = createS3Options()
  const store = createTestStore({ s3: { ...s3, endpoint: `${url}/${BUCKET}` } })
  const refs = [
    await createTestStore({ s3 }).saveImage(createUniqueImage('a')),
    await store.saveImage(createUniqueImage('b')),
  ]
  assert.deepEqual(await findUnreadableRefs(store, refs), [])
  assert.deepEqual(await listDirectories(s3.prefix), ['objects', 'objects'])
})

test('a custom domain works in the library, the plugin, the command line and the scope of erase', async (t) => {
  const endpoint = await startRewritingGateway(t, (path) => `/${BUCKET}${path}`)
  const s3 = createS3Options({ endpoint, addressingStyle: 'custom-domain' })
  const plugin = await mountPlugin(Plugin, { dshHome: createTempDirectory(), s3 })
  const refs = [
    await plugin.saveImage(createUniqueImage('a')),
    await createTestStore({ s3 }).saveFile(multipartFile),
  ]
  assert.deepEqual(await listDirectories(s3.prefix), ['file-objects', 'objects'])
  assert.deepEqual(await findUnreadableRefs(createTestStore({ s3 }), refs), [])

  const flags = [
    '--s3',
    `${BUCKET}/${s3.prefix}`,
    '--endpoint',
    endpoint,
    '--addressing-style',
    'custom-domain',
  ]
  const cli = startProcess([
    process.execPath,
    CLI_PATH,
    'verify',
    '--bucket',
    '--json',
    '--home',
    createTempDirectory(),
    ...flags,
  ])
  assert.deepEqual(await cli.exited, [0, null], cli.output())
  assert.equal(JSON.parse(cli.output()).checked, 2)

  const { store, home } = createTestHome()
  const ids = refs.map(({ attachmentId }) => attachmentId)
  writeProfile(home, 'web', [{ id: 'attachment-native', config: { s3 } }])
  writeProfile(home, 'work', [
    { id: 'attachment-native', config: { s3: { ...s3, addressingStyle: 'path' } } },
  ])
  await assert.rejects(
    store.erase(ids),
    /stands for the bucket itself; set s3.addressingStyle to custom-domain/,
  )
  writeProfile(home, 'work', [])
  await store.erase(ids)
  assert.deepEqual(await listDirectories(s3.prefix), ['erased', 'erased', 'erased-files', 'erased-files'])

  assert.throws(() => createTestStore({ s3: { ...s3, endpoint: undefined } }), /endpoint must be set/)
})

test('PublicEndpointForbidden names the custom domain as its remedy', async (t) => {
  const { url } = await startServer(t, (_, response) => sendError(response, 400, 'PublicEndpointForbidden'))
  await assert.rejects(
    createTestStore({ s3: createS3Options({ endpoint: url }) }).saveImage(createUniqueImage('a')),
    matchError('ATTACHMENT_WRITE_FAILED', /bind a custom domain.*addressingStyle to custom-domain/),
  )
})

test('a bucket with default Object Lock retention accepts every upload, and erase says what stays', async (t) => {
  const bucket = 'locked'
  const retention = '<DefaultRetention><Mode>COMPLIANCE</Mode><Days>1</Days></DefaultRetention>'
  const body = `<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled><Rule>${retention}</Rule></ObjectLockConfiguration>`
  await minio.fetch(`/${bucket}`, { method: 'PUT', headers: { 'x-amz-bucket-object-lock-enabled': 'true' } })
  const headers = { 'content-md5': createHash('md5').update(body).digest('base64') }
  assert.ok((await minio.fetch(`/${bucket}?object-lock`, { method: 'PUT', headers, body })).ok)
  // MinIO verifies the checksum, but only Amazon requires it.
  const { url } = await startGateway(t, minio.endpoint, {
    intercept: (request, response) =>
      request.method === 'PUT' &&
      !request.headers['content-md5'] &&
      sendError(response, 400, 'InvalidRequest'),
  })
  const s3 = createS3Options({ bucket })
  const store = createTestStore({ s3: { ...s3, endpoint: url } })
  const refs = [
    await store.saveImage(createUniqueImage('a')),
    await store.saveFile(multipartFile),
    await store.saveFile({ data: Buffer.alloc(0) }),
  ]
  assert.deepEqual(await findUnreadableRefs(createTestStore({ s3 }), refs), [])

  const { versionedBuckets } = await store.erase([refs[1].attachmentId])
  assert.deepEqual(versionedBuckets, [`s3://${bucket}/${s3.prefix} at ${url}`])
  const flags = [
    '--home',
    createTempDirectory(),
    '--s3',
    `${bucket}/${s3.prefix}`,
    '--endpoint',
    minio.endpoint,
  ]
  assert.match(
    runCli(['erase', refs[0].attachmentId, '--yes', ...flags]).stdout,
    /old versions stay.*Object Lock/,
  )
  await assert.rejects(createTestStore({ s3 }).readImage(refs[0]), ERASED)
  await store.saveImage(createUniqueImage('a'))
  await createTestStore({ s3 }).readImage(refs[0])
})
