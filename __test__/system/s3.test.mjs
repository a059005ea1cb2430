import assert from 'node:assert/strict'
import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { after, test } from 'node:test'
import Plugin from 'dsh-attachment-native/plugin'
import { CLI_PATH, runCli } from '../support/cli.mjs'
import { defineConformanceTests } from '../support/conformance.mjs'
import {
  assertSameBytes,
  computeId,
  createTempDirectory,
  createTestStore,
  flipBit,
  getHomeDirectory,
  listFiles,
  matchError,
  mountPlugin,
  replaceFile,
} from '../support/stores.mjs'
import { BUCKET, startMinio } from './support/minio.mjs'
import { startThrottledProxy } from './support/network.mjs'
import { createUniqueImage, findUnreadableRefs } from './support/saves.mjs'
import { getChildScript, runChild, startProcess, waitUntil } from './support/system.mjs'

const minio = await startMinio()
after(() => minio.stop())

const { createS3Options } = minio
const createS3Store = (s3, options) => createTestStore({ s3, ...options })
const getObjectKey = ({ prefix }, id, directory = 'objects') =>
  `/${prefix}/${directory}/${id.slice(7, 9)}/${id.slice(7)}`
const getCliFlags = ({ prefix }) => ['--s3', `s3://${BUCKET}/${prefix}`, '--endpoint', minio.endpoint]
const largeFile = { data: Buffer.alloc(300 << 20, 'large') }

/** Lists the files of unfinished multipart uploads. Retries if the server removes a directory meanwhile. */
function listUploadParts() {
  try {
    return listFiles(join(minio.dataDirectory, '.minio.sys', 'multipart'))
  } catch (error) {
    if (error.code !== 'ENOENT') throw error
    return listUploadParts()
  }
}

const s3OptionsByStore = new WeakMap()
defineConformanceTests(
  () => {
    const s3 = createS3Options()
    const store = createS3Store(s3)
    s3OptionsByStore.set(store, s3)
    return store
  },
  (store, path, content) => {
    replaceFile(path, content)
    const directory = path.includes('/files/') ? 'file-objects' : 'objects'
    const hex = /[0-9a-f]{64}/.exec(path)[0]
    if (directory === 'file-objects') replaceFile(join(store.root, directory, hex.slice(0, 2), hex), content)
    return minio.request(
      'PUT',
      getObjectKey(s3OptionsByStore.get(store), `sha256:${hex}`, directory),
      content,
    )
  },
)

test("two processes with separate homes read each other's images and files", () => {
  const s3 = createS3Options({ prefix: '/team a/é/' })
  const [firstOptions, secondOptions] = [createTempDirectory(), createTempDirectory()].map((dshHome) => ({
    dshHome,
    s3,
  }))
  const first = runChild('save', {
    options: firstOptions,
    steps: [
      ['batch', 'a'],
      ['stream', 'a'],
    ],
  })
  const second = runChild('save', {
    options: secondOptions,
    steps: [
      ['single', 'b'],
      ['stream', 'b'],
    ],
    read: first.refs,
  })
  const third = runChild('save', { options: firstOptions, read: second.refs })
  assert.deepEqual([third.refs.length, second.unreadable, third.unreadable], [6, [], []])
})

test('concurrent processes return the same references, and the bucket has the local layout', async () => {
  const s3 = createS3Options()
  const createSettings = () =>
    JSON.stringify({
      options: { dshHome: createTempDirectory(), s3 },
      steps: [
        ['single', 'a'],
        ['stream', 'a'],
      ],
    })
  const writers = Array.from({ length: 8 }, () =>
    startProcess([process.execPath, getChildScript('save'), createSettings()]),
  )
  await Promise.all(writers.map((writer) => writer.exited))
  const results = new Set(writers.map((writer) => /\{.*/.exec(writer.output())[0]))
  assert.equal(results.size, 1)
  const [image, file] = JSON.parse([...results][0]).refs
  assert.deepEqual(
    (await minio.listKeys(s3.prefix)).map((key) => `/${key}`),
    [getObjectKey(s3, file.attachmentId, 'file-objects'), getObjectKey(s3, image.attachmentId)],
  )
})

test('the plugin downloads an object when its host path is requested, without a read', async () => {
  const s3 = createS3Options({ addressingStyle: 'path' })
  const plugin = await mountPlugin(Plugin, { dshHome: createTempDirectory(), s3 })
  const remoteStore = createS3Store(s3)
  const ref = await remoteStore.saveImage(createUniqueImage('a'))
  const file = await remoteStore.saveFile(createUniqueImage('a'))
  for (const path of [plugin.imageHostPath(ref), plugin.fileHostPath(file)]) {
    await waitUntil(path, () => existsSync(path), 10)
    assertSameBytes(readFileSync(path), createUniqueImage('a').data)
  }

  const missingRef = await createTestStore().saveFile(createUniqueImage('b'))
  await waitUntil('the path to be withdrawn', () => plugin.fileHostPath(missingRef) === undefined, 10)
  await remoteStore.saveFile(createUniqueImage('b'))
  await waitUntil('the path to be back', () => plugin.fileHostPath(missingRef) !== undefined, 10)
  assertSameBytes(readFileSync(plugin.fileHostPath(missingRef)), createUniqueImage('b').data)
})

test('a corrupt local copy is replaced from the bucket', async () => {
  const store = createS3Store(createS3Options())
  const refs = [await store.saveImage(createUniqueImage('a')), await store.saveFile(createUniqueImage('a'))]
  const paths = [store.imageHostPath(refs[0]), store.fileHostPath(refs[1])]
  for (const path of paths) replaceFile(path, flipBit(createUniqueImage('a').data))
  assert.deepEqual(await findUnreadableRefs(store, refs), [])
  for (const path of paths) assertSameBytes(readFileSync(path), createUniqueImage('a').data)
})

test('a corrupt remote object fails the read and is not cached; saving again repairs it', async () => {
  const s3 = createS3Options()
  const writer = createS3Store(s3)
  const reader = createS3Store(s3)
  const saveBoth = () =>
    Promise.all([writer.saveImage(createUniqueImage('a')), writer.saveFile(createUniqueImage('a'))])
  const refs = await saveBoth()
  for (const directory of ['objects', 'file-objects'])
    await minio.request(
      'PUT',
      getObjectKey(s3, refs[0].attachmentId, directory),
      flipBit(createUniqueImage('a').data),
    )
  assert.deepEqual(
    (await findUnreadableRefs(reader, refs)).map(({ code }) => code),
    ['ATTACHMENT_CORRUPT', 'ATTACHMENT_CORRUPT'],
  )
  assert.deepEqual(listFiles(reader.root), [])
  assert.deepEqual(await findUnreadableRefs(reader, await saveBoth()), [])
})

test('killing the server fails the save in progress, cached images stay readable, and a retry succeeds', async () => {
  const s3 = createS3Options()
  const store = createS3Store(s3)
  const cached = await store.saveImage(createUniqueImage('cached'))
  const saveRejection = assert.rejects(store.saveFile(largeFile), matchError('ATTACHMENT_WRITE_FAILED'))
  await waitUntil('the upload to begin', () => listUploadParts().length > 1)
  await minio.stop()
  await saveRejection
  await assert.rejects(
    store.saveImage(createUniqueImage('cached')),
    matchError('ATTACHMENT_WRITE_FAILED', /cannot be reached/),
  )
  await assert.rejects(
    createS3Store(s3).readImage(cached),
    matchError('ATTACHMENT_READ_FAILED', /cannot be reached/),
  )
  assert.deepEqual(await findUnreadableRefs(store, [cached]), [])

  await minio.start()
  await waitUntil('the parts to be removed', () => listUploadParts().length === 0)
  assert.deepEqual(await findUnreadableRefs(createS3Store(s3), [await store.saveFile(largeFile)]), [])
})

test('an abort cancels a download, and an upload with its parts', async (t) => {
  const s3 = createS3Options()
  const ref = await createS3Store(s3).saveImage(createUniqueImage('slow', 7 << 20))
  const proxy = await startThrottledProxy(t, minio.endpoint)
  const reader = createS3Store({ ...s3, endpoint: proxy.endpoint })
  await assert.rejects(reader.readImage(ref, AbortSignal.timeout(500)), { name: 'TimeoutError' })
  await waitUntil('the connection to close', () => proxy.sockets.size === 0)
  assert.ok(proxy.totals.bytes < ref.bytes, 'the download ran to completion')
  assert.deepEqual(listFiles(reader.root), [])

  const controller = new AbortController()
  const writer = createS3Store(s3)
  const saveRejection = assert.rejects(
    writer.saveFileStream({ data: [largeFile.data], signal: controller.signal }),
    (reason) => reason === 'abort reason',
  )
  await waitUntil('the upload to begin', () => listUploadParts().length > 1)
  controller.abort('abort reason')
  await saveRejection
  assert.deepEqual(listFiles(writer.root), [])
  await waitUntil('the parts to be removed', () => listUploadParts().length === 0, 10)
  assert.equal((await minio.listKeys(s3.prefix)).length, 1)
})

test('a 1 GiB file is uploaded and downloaded in under 128 MiB', (t) => {
  const s3 = createS3Options()
  const { save, read, digests } = runChild('stream-file', {
    options: { dshHome: createTempDirectory(), s3 },
    readOptions: { dshHome: createTempDirectory(), s3 },
    mib: 1024,
  })
  t.diagnostic(`save ${save.mib} MiB, ${save.ms} ms; read ${read.mib} MiB, ${read.ms} ms`)
  assert.equal(digests[0], digests[1])
  // A save needs three 8 MiB parts. Far more means that their buffers are not reused.
  assert.ok(save.mib < 64 && read.mib < 128)
})

test('push is resumable and skips corrupt objects, and verify checks the bucket', async () => {
  const s3 = createS3Options()
  const localStore = createTestStore()
  const refs = await Promise.all(
    [...Array(400).keys()].map((index) => localStore.saveImage(createUniqueImage(index))),
  )
  refs.push(await localStore.saveFile({ data: largeFile.data.subarray(0, 20 << 20), name: 'a' }))
  const args = ['--home', getHomeDirectory(localStore), ...getCliFlags(s3)]
  const runJsonCommand = (...command) => {
    const { status, stdout } = runCli([...command, '--json', ...args])
    return { status, ...JSON.parse(stdout) }
  }

  const interrupted = startProcess([process.execPath, CLI_PATH, 'push', ...args])
  await waitUntil('the first upload', async () => (await minio.listKeys(s3.prefix)).length > 0)
  assert.deepEqual(await interrupted.stop('SIGINT'), [130, null])
  const partialReport = runJsonCommand('verify', '--bucket')
  assert.deepEqual([partialReport.status, partialReport.damaged[0].code], [1, 'ATTACHMENT_NOT_FOUND'])
  assert.equal(runJsonCommand('push').status, 0)
  assert.deepEqual(runJsonCommand('push'), { status: 0, checked: 401, bytes: 0, damaged: [] })
  assert.deepEqual(await findUnreadableRefs(createS3Store(s3), refs), [])

  const damaged = await localStore.saveImage(createUniqueImage('damaged'))
  replaceFile(localStore.imageHostPath(damaged), 'damaged')
  await minio.request('PUT', getObjectKey(s3, refs[0].attachmentId), flipBit(createUniqueImage(0).data))
  const getDamageCodes = (report) =>
    Object.fromEntries(report.damaged.map(({ attachmentId, code }) => [attachmentId, code]))
  assert.deepEqual(getDamageCodes(runJsonCommand('push')), { [damaged.attachmentId]: 'ATTACHMENT_CORRUPT' })
  assert.deepEqual(getDamageCodes(runJsonCommand('verify', '--bucket')), {
    [damaged.attachmentId]: 'ATTACHMENT_NOT_FOUND',
    [refs[0].attachmentId]: 'ATTACHMENT_CORRUPT',
  })

  const { data } = createUniqueImage('by hand')
  assert.equal(runCli(['save', '-', ...args], { input: data }).status, 0)
  assertSameBytes(
    runCli(['get', computeId(data), '--home', createTempDirectory(), ...getCliFlags(s3)]).bytes,
    data,
  )
})

test('validating needs no bucket, and push needs one', async () => {
  const store = createS3Store(createS3Options({ endpoint: minio.closedEndpoint }))
  await store.validateImage(createUniqueImage('a'))
  assert.equal(existsSync(getHomeDirectory(store)), false)
  await assert.rejects(createTestStore().push(), /no s3 option/)
})
