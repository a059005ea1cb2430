// Input types, abort signals, inspection and error objects.

import assert from 'node:assert/strict'
import { getEventListeners } from 'node:events'
import { existsSync, openAsBlob, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { AttachmentError, inspectImage } from 'dsh-attachment-native'
import { concatBytes } from './support/containers.mjs'
import { GPS_EXIF } from './support/metadata.mjs'
import { createPhoto } from './support/images.mjs'
import { samples } from './support/samples.mjs'
import {
  collectChunks,
  computeId,
  createTempDirectory,
  createTestStore,
  flipBit,
  getHomeDirectory,
  listFiles,
  matchError,
  replaceFile,
} from './support/stores.mjs'

const { 'rgb.png': data, 'baseline.jpeg': jpeg } = samples
const store = createTestStore()
const ref = await store.saveImage({ data })
const largeData = concatBytes(data, Buffer.alloc(20 << 20, 'padding'))
const slowJpeg = await createPhoto(1500, 1000).jpeg({ progressive: true }).toBuffer()

/** A Blob that counts its reads. */
class CountingBlob extends Blob {
  readCount = 0
  slice(...range) {
    this.readCount++
    return super.slice(...range)
  }
}

test('an ArrayBuffer, a Blob and a File are saved like a Uint8Array', async () => {
  const path = join(createTempDirectory(), 'a')
  writeFileSync(path, data)
  const inputData = [
    Uint8Array.from(data).buffer,
    new Blob([data.subarray(0, 9), data.subarray(9)]),
    await openAsBlob(path),
  ]
  for (const value of inputData) {
    assert.deepEqual(await store.saveImage({ data: value }), ref)
    assert.equal((await store.saveFile({ data: value })).attachmentId, ref.attachmentId)
  }
  assert.deepEqual(
    await store.saveImages([{ data }, ...inputData.map((value) => ({ data: value }))]),
    Array(4).fill(ref),
  )
  await assert.rejects(store.saveImage({ data: new Blob([]) }), matchError('INVALID_IMAGE', /empty/))
})

test("a File's name is the default for `name`", async () => {
  const file = new File([data], 'C:\\fakepath\\cat.png', { type: 'image/gif' })
  for (const save of [store.saveImage, store.saveFile]) {
    assert.equal((await save({ data: file })).name, 'cat.png')
    assert.equal((await save({ data: file, name: 'dog.png' })).name, 'dog.png')
  }
})

test('the event loop runs while a large Blob is read', async () => {
  const blob = new CountingBlob([largeData])
  const readCountsPerTick = new Set()
  let immediate = setImmediate(function recordReadCount() {
    readCountsPerTick.add(blob.readCount)
    immediate = setImmediate(recordReadCount)
  })
  assert.equal((await store.saveImage({ data: blob })).attachmentId, computeId(largeData))
  clearImmediate(immediate)
  assert.ok(readCountsPerTick.size >= 20, `${readCountsPerTick.size} ticks`)
})

test('a Blob over a limit is refused without being read', async () => {
  const blob = new CountingBlob([largeData])
  const limitedStore = createTestStore({ maxImageBytes: 1 << 20, maxMessageImageBytes: 30 << 20 })
  for (const call of [
    limitedStore.saveImage,
    limitedStore.validateImage,
    limitedStore.inspectImage,
    (input) => limitedStore.saveImages([input]),
  ])
    await assert.rejects(call({ data: blob }), matchError('IMAGE_TOO_LARGE'))
  await assert.rejects(
    limitedStore.saveImages([{ data: blob }, { data: blob }]),
    matchError('IMAGES_TOO_LARGE'),
  )
  assert.equal(blob.readCount, 0)
})

test('an unreadable Blob fails the call, and releases its memory reservation', async () => {
  const path = join(createTempDirectory(), 'a')
  writeFileSync(path, largeData)
  const blob = await openAsBlob(path)
  rmSync(path)
  for (let iteration = 0; iteration < 50; iteration++)
    await assert.rejects(store.saveImage({ data: blob }), { name: 'NotReadableError' })
})

test('media type aliases, parameters and letter case are accepted', async () => {
  const detected = ['', 'application/octet-stream', 'Application/Octet-Stream; x=1']
  for (const mediaType of ['image/jpg', 'image/pjpeg', ' IMAGE/JPEG ; charset=binary', ...detected])
    assert.equal((await store.saveImage({ data: jpeg, mediaType })).mediaType, 'image/jpeg')
  for (const mediaType of ['image/x-png', 'image/apng', 'image/PNG', ...detected])
    assert.deepEqual(await store.saveImage({ data, mediaType }), ref)
  await assert.rejects(store.saveImage({ data, mediaType: 'image/jpg' }), matchError('IMAGE_TYPE_MISMATCH'))
})

test('an abort cancels calls that the addon has already queued', async () => {
  const busyStore = createTestStore({ normalize: true, imageCompressionConcurrency: 1 })
  let finishedCount = 0
  const blockers = Array.from({ length: 40 }, () =>
    busyStore.validateImage({ data: slowJpeg }).then(() => finishedCount++),
  )
  await Promise.race(blockers)

  const controller = new AbortController()
  // A save of the blockers' own bytes would reuse a validation, and need no worker.
  const input = { data: Buffer.concat([slowJpeg, Buffer.alloc(1)]), signal: controller.signal }
  const calls = [busyStore.validateImage(input), busyStore.saveImage(input), busyStore.saveImages([input])]
  // The calls wait behind the blockers for the only worker.
  await Promise.race(blockers.slice(finishedCount + 2))
  controller.abort('abort reason')

  // The wrapper rejects even if the addon runs a call to completion, so check that the work was not done.
  await Promise.all(calls.map((call) => assert.rejects(call, (reason) => reason === 'abort reason')))
  assert.ok(finishedCount < blockers.length, 'an aborted call waited for the worker')
  await Promise.all(blockers)
  assert.deepEqual(listFiles(busyStore.root), [])
})

test('an abort stops the reading of a Blob', async () => {
  const controller = new AbortController()
  class AbortingBlob extends CountingBlob {
    slice(...range) {
      if (this.readCount === 2) controller.abort('abort reason')
      return super.slice(...range)
    }
  }
  const blob = new AbortingBlob([largeData])
  await assert.rejects(
    store.saveImage({ data: blob, signal: controller.signal }),
    (reason) => reason === 'abort reason',
  )
  assert.equal(blob.readCount, 3)
})

test('an abort at any stage leaves no staging files or listeners', async () => {
  for (const delay of [undefined, 0, 2, 5, 10, 20]) {
    const emptyStore = createTestStore({ normalize: delay % 2 === 0 })
    const controller = new AbortController()
    const { signal } = controller
    if (delay === undefined) controller.abort('abort reason')
    const inputs = [slowJpeg, largeData, new Blob([largeData])].map((value) => ({ data: value, signal }))
    const calls = [
      ...inputs.map(emptyStore.saveImage),
      emptyStore.validateImage(inputs[0]),
      emptyStore.saveImages([{ data }, ...inputs]),
    ]
    if (delay) setTimeout(() => controller.abort('abort reason'), delay)
    else controller.abort('abort reason')
    for (const outcome of await Promise.allSettled(calls))
      assert.equal(delay && outcome.status === 'fulfilled' ? 'abort reason' : outcome.reason, 'abort reason')
    assert.deepEqual(listFiles(join(emptyStore.root, 'tmp')), [])
    assert.deepEqual(getEventListeners(signal, 'abort'), [])
  }
  await assert.rejects(store.saveImage({ data, signal: new AbortController() }), TypeError)
})

test('inspectImage reads headers only, and writes nothing', async () => {
  const emptyStore = createTestStore({ maxImagePixels: 1 })
  const rotated = await createPhoto(60, 40)
    .withMetadata({ orientation: 6 })
    .withExif(GPS_EXIF)
    .jpeg()
    .toBuffer()
  assert.deepEqual(
    await emptyStore.inspectImage({ data: rotated.subarray(0, -200), mediaType: 'text/plain' }),
    {
      format: 'jpeg',
      width: 60,
      height: 40,
      frames: 1,
      hasAlpha: false,
      hasLocation: true,
      orientation: 6,
    },
  )
  assert.equal(existsSync(getHomeDirectory(emptyStore)), false)
  const { format, frames, hasLocation } = await inspectImage({ data: new Blob([samples['animated.gif']]) })
  assert.deepEqual([format, frames, hasLocation], ['gif', 3, false])
  await assert.rejects(inspectImage({ data: concatBytes('%PDF-1.7') }), matchError('INVALID_IMAGE', /PDF/))
})

test('an AttachmentError has the index of the failed input or the id of the failed object', async () => {
  const getRejection = (call) => call.then(assert.fail, (error) => error)
  const rejection = await getRejection(store.saveImage({ data: data.subarray(0, 99) }))
  assert.ok(rejection instanceof AttachmentError && rejection instanceof Error)
  assert.deepEqual(['attachmentId' in rejection, 'index' in rejection], [false, false])
  assert.match(rejection.stack, /^AttachmentError: /)
  for (const invalidInput of [{ data: data.subarray(0, 99) }, { data, mediaType: 'text/plain' }])
    assert.equal((await getRejection(store.saveImages([{ data }, invalidInput, invalidInput]))).index, 1)

  const faultyStore = createTestStore()
  const image = await faultyStore.saveImage({ data })
  const file = await faultyStore.saveFile({ data })
  const startReads = () => [
    faultyStore.readImage(image),
    faultyStore.readImageRequest(image, { maxPixels: 9, maxBytes: 999 }),
    collectChunks(faultyStore.readFileStream(file)),
  ]
  const faults = {
    ATTACHMENT_CORRUPT: () =>
      [faultyStore.imageHostPath(image), faultyStore.fileHostPath(file)].map((path) =>
        replaceFile(path, flipBit(data)),
      ),
    ATTACHMENT_NOT_FOUND: () => rmSync(faultyStore.root, { recursive: true }),
  }
  for (const [code, injectFault] of Object.entries(faults)) {
    injectFault()
    for (const error of await Promise.all(startReads().map(getRejection))) {
      assert.deepEqual(
        [error instanceof AttachmentError, error.code, error.attachmentId],
        [true, code, ref.attachmentId],
      )
      assert.match(error.message, new RegExp(`${ref.attachmentId}.*dsh-attachments doctor`))
    }
  }
})

test('a TypeError names the field, and never quotes the value', async () => {
  for (const [call, message] of [
    [() => store.saveImage({ data, mediaType: data }), 'input.mediaType must be a string.'],
    [() => store.readImage({ ...ref, width: 'a` on X.y' }), 'ref.width must be a number.'],
    [() => store.readImage({ attachmentId: ref.attachmentId }), 'ref.mediaType is missing.'],
  ])
    await assert.rejects(call, { name: 'TypeError', message })
  assert.throws(() => createTestStore({ s3: { bucket: 'a', region: 5 } }), {
    message: 'options.s3.region must be a string.',
  })
})
