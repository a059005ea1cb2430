import assert from 'node:assert/strict'
import { getEventListeners } from 'node:events'
import { chmodSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { test } from 'node:test'
import { concatBytes, createGifFrame, createGifHeader, createPng } from './support/containers.mjs'
import { defineConformanceTests } from './support/conformance.mjs'
import { getMediaType, samples } from './support/samples.mjs'
import {
  assertSameBytes,
  createTempDirectory,
  createTestStore,
  flipBit,
  getHomeDirectory,
  listFiles,
  matchError,
  mountBuiltInBackend,
  replaceFile,
} from './support/stores.mjs'

const data = samples['rgb.png']

defineConformanceTests(createTestStore, (store, path, content) => replaceFile(path, content))

test("objects use the built-in backend's layout, and are deduplicated", async () => {
  const store = createTestStore()
  const ref = await store.saveImage({ data })
  const hex = ref.attachmentId.slice('sha256:'.length)
  const { ino } = statSync(store.imageHostPath(ref))
  await store.saveImage({ data, name: 'again' })
  assert.deepEqual(listFiles(getHomeDirectory(store)), [
    join('attachments', 'v1', 'objects', hex.slice(0, 2), hex),
  ])
  assert.equal(statSync(store.imageHostPath(ref)).ino, ino)
})

// Windows has no POSIX permission bits.
if (process.platform !== 'win32') {
  test('all files and directories are owner-only, even in a world-readable home', async () => {
    const dshHome = createTempDirectory()
    chmodSync(dshHome, 0o755)
    const store = createTestStore({ dshHome })
    await store.readImageRequest(await store.saveImage({ data }), { maxPixels: 99, maxBytes: 9999 })
    await store.saveFile({ data, name: 'a' })
    for (const path of ['.', ...readdirSync(dshHome, { recursive: true })]) {
      const stats = statSync(join(dshHome, path))
      assert.equal(stats.mode & 0o777, stats.isDirectory() ? 0o700 : 0o400, path)
    }
  })
}

test('each backend reads what the other saved', async () => {
  for (const [name, file] of Object.entries(samples)) {
    for (const isSwapped of [false, true]) {
      const nativeStore = createTestStore()
      const backends = [nativeStore, await mountBuiltInBackend(nativeStore)]
      const [writer, reader] = isSwapped ? backends.toReversed() : backends
      const input = { data: file, mediaType: getMediaType(name), name: ` C:\\x\\${name}` }
      const ref = await writer.saveImage(input)
      assertSameBytes((await reader.readImage(ref)).data, file, name)
      assert.deepEqual(await reader.saveImage(input), ref)
    }
  }
})

test("a GIF whose reference has the built-in backend's dimensions is readable", async () => {
  const store = createTestStore()
  for (const screen of [
    [5, 5],
    [800, 600],
    [3000, 100],
  ]) {
    const ref = await (
      await mountBuiltInBackend(store)
    ).saveImage({
      data: concatBytes(createGifHeader(...screen), createGifFrame(20, 10), ';'),
      mediaType: 'image/gif',
    })
    assert.deepEqual([ref.width, ref.height], [20, 10])
    await store.readImage(ref)
  }
})

test("a directory at an object's path is a read error, which saving again repairs", async () => {
  const store = createTestStore()
  const ref = await store.saveImage({ data })
  rmSync(store.imageHostPath(ref))
  mkdirSync(store.imageHostPath(ref))
  await assert.rejects(store.readImage(ref), matchError('ATTACHMENT_READ_FAILED'))
  await store.readImage(await store.saveImage({ data }))
})

test('a store keeps working after its home is removed', async () => {
  const store = createTestStore()
  const ref = await store.saveImage({ data })
  rmSync(getHomeDirectory(store), { recursive: true })
  await assert.rejects(store.readImage(ref), matchError('ATTACHMENT_NOT_FOUND'))
  await store.readImage(await store.saveImage({ data }))
})

test('a write failure has its cause, and names no path', async () => {
  const blockingFile = join(createTempDirectory(), 'private-name')
  writeFileSync(blockingFile, '')
  await assert.rejects(
    createTestStore({ dshHome: join(blockingFile, 'home') }).saveImage({ data }),
    (error) => {
      assert.deepEqual([error.code, error.cause.code], ['ATTACHMENT_WRITE_FAILED', 'ENOTDIR'])
      assert.doesNotMatch(error.message + error.cause.message, /private-name/)
      return true
    },
  )
})

test("an abort rejects with the signal's own reason, before or during the call", async () => {
  const store = createTestStore()
  const ref = await store.saveImage({ data })
  for (const reason of [new Error('stop'), 'a string', { plain: true }, 0, null]) {
    const controller = new AbortController()
    const abortedDuring = store.readImage(ref, controller.signal)
    controller.abort(reason)
    const abortedBefore = store.readImage({ ...ref, attachmentId: 'bad' }, controller.signal)
    assert.deepEqual(
      (await Promise.allSettled([abortedDuring, abortedBefore])).map((outcome) => outcome.reason === reason),
      [true, true],
    )
    assert.deepEqual(getEventListeners(controller.signal, 'abort'), [])
  }
})

test('reads that share a signal share one listener, and leave none', async () => {
  const store = createTestStore()
  const ref = await store.saveImage({ data })
  const { signal } = new AbortController()
  const reads = Array.from({ length: 40 }, (_, index) =>
    store.readImage({ ...ref, bytes: ref.bytes + (index % 2) }, signal),
  )
  assert.equal(getEventListeners(signal, 'abort').length, 1)
  assert.equal((await Promise.allSettled(reads)).filter(({ status }) => status === 'fulfilled').length, 20)
  assert.deepEqual(getEventListeners(signal, 'abort'), [])
})

test('verify reports corrupt objects, ignores unrelated files and changes nothing', async () => {
  const store = createTestStore()
  const [intact, corrupted] = await store.saveImages([{ data }, { data: samples['lossy.webp'] }])
  const file = await store.saveFile({ data, name: 'a' })
  replaceFile(store.imageHostPath(corrupted), 'damaged')
  replaceFile(store.fileHostPath(file), flipBit(data))
  writeFileSync(join(dirname(store.imageHostPath(intact)), '.DS_Store'), '')
  const report = await store.verify()
  assert.deepEqual([report.checked, report.bytes], [3, data.length])
  assert.deepEqual(
    report.damaged.map(({ attachmentId, kind, code }) => [attachmentId, kind, code]),
    [
      [corrupted.attachmentId, 'image', 'ATTACHMENT_CORRUPT'],
      [file.attachmentId, 'file', 'ATTACHMENT_CORRUPT'],
    ],
  )
  assert.equal(readFileSync(store.imageHostPath(corrupted), 'utf8'), 'damaged')
})

test('concurrent reads each get their own verdict, when some objects are damaged and some reads abort', async () => {
  const store = createTestStore()
  const pixel = createPng(1, 1, [0, 0, 0])
  // The lengths straddle the block and chunk boundaries at which two hashes are interleaved.
  const files = Array.from({ length: 24 }, (_, index) =>
    Buffer.concat([pixel, Buffer.alloc((index % 6) * 131_072 + index * 21, index)]),
  )
  const refs = await Promise.all(files.map((data) => store.saveImage({ data })))
  const isDamaged = (index) => index % 5 === 0
  for (const [index, ref] of refs.entries())
    if (isDamaged(index)) replaceFile(store.imageHostPath(ref), flipBit(files[index], ref.bytes - 1))

  const controller = new AbortController()
  const aborted = Promise.allSettled(refs.map((ref) => store.readImage(ref, controller.signal)))
  const checks = refs.map(async (ref, index) =>
    isDamaged(index)
      ? assert.rejects(store.readImage(ref), matchError('ATTACHMENT_CORRUPT'))
      : assertSameBytes((await store.readImage(ref)).data, files[index]),
  )
  controller.abort()
  await Promise.all([aborted, ...checks])
})
