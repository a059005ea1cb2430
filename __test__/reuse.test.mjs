// A call may reuse the work of the one before it, but never gives another result than a new store would.

import assert from 'node:assert/strict'
import { rmSync } from 'node:fs'
import { test } from 'node:test'
import { createStore } from 'dsh-attachment-native'
import { createPhoto, createScreenRecording, createScreenshot } from './support/images.mjs'
import { samples } from './support/samples.mjs'
import {
  assertSameBytes,
  createTestStore,
  flipBit,
  getHomeDirectory,
  matchError,
  replaceFile,
} from './support/stores.mjs'

const OPTIONS = { normalize: true, normalizedImageMaxPixels: 250_000, maxCacheBytes: 1 }
const createTarget = (side) => ({ width: side, height: side, maxImageBytes: 1e7, imageTargetBytes: 1e7 })

const inputs = {
  ...samples,
  screenshot: await createScreenshot(600, 400).png().toBuffer(),
  'downscaled screenshot': await createScreenshot(900, 600).png().toBuffer(),
  'transparent screenshot with a profile': await createScreenshot(500, 300, { alpha: true })
    .withIccProfile('p3')
    .png()
    .toBuffer(),
  'opaque RGBA': await createScreenshot(300, 200).ensureAlpha().png().toBuffer(),
  'bilevel scan': await createScreenshot(900, 600).threshold().png().toBuffer(),
  recording: await createScreenRecording(300, 200, 2).gif({ effort: 1 }).toBuffer(),
  'JPEG photo': await createPhoto(600, 400).jpeg({ quality: 92 }).toBuffer(),
  'progressive JPEG': await createPhoto(600, 400).jpeg({ quality: 92, progressive: true }).toBuffer(),
  'JPEG screenshot': await createScreenshot(600, 400).jpeg().toBuffer(),
  'lossy WebP': await createPhoto(300, 200, { alpha: true }).webp({ effort: 0 }).toBuffer(),
  'lossless WebP': await createScreenshot(300, 200).webp({ lossless: true, effort: 0 }).toBuffer(),
}

async function measureCpuTime(operation) {
  const before = process.cpuUsage()
  await operation()
  const { user, system } = process.cpuUsage(before)
  return user + system
}

test('the first request after a save equals that of a store that has not seen the save', async () => {
  const store = createTestStore(OPTIONS)
  const otherStore = createStore({ ...OPTIONS, dshHome: getHomeDirectory(store) })
  for (const [name, data] of Object.entries(inputs)) {
    for (const target of [createTarget(40), createTarget(450), createTarget(1000)]) {
      const ref = await store.saveImage({ data })
      const actual = await store.readImageRequest(ref, target)
      const expected = await otherStore.readImageRequest(ref, target)
      assert.equal(actual.variantId, expected.variantId)
      assertSameBytes(actual.data, expected.data, `${name} at ${target.width}`)
    }
  }
})

test('an object that is damaged, removed or erased after its save is not served from memory', async () => {
  const faults = [
    ['ATTACHMENT_CORRUPT', (store, ref) => replaceFile(store.imageHostPath(ref), flipBit(inputs.screenshot))],
    ['ATTACHMENT_NOT_FOUND', (store, ref) => rmSync(store.imageHostPath(ref))],
    [
      'ATTACHMENT_NOT_FOUND',
      (store, { attachmentId }) => store.erase([attachmentId], { confirmed: [attachmentId] }),
    ],
  ]
  for (const [code, applyFault] of faults) {
    const store = createTestStore(OPTIONS)
    const ref = await store.saveImage({ data: inputs.screenshot })
    await applyFault(store, ref)
    await assert.rejects(store.readImageRequest(ref, createTarget(100)), matchError(code))
  }
})

test('a save after a validation gives the same reference, and other bytes are validated again', async () => {
  for (const normalize of [false, true]) {
    const [store, otherStore] = [0, 1].map(() => createTestStore({ ...OPTIONS, normalize }))
    for (const data of Object.values(inputs)) {
      await store.validateImage({ data, name: 'validated' })
      const input = { data, name: 'saved' }
      assert.deepEqual(await store.saveImage(input), await otherStore.saveImage(input))
    }
    await store.validateImage({ data: inputs.screenshot })
    await assert.rejects(store.saveImage({ data: flipBit(inputs.screenshot) }), matchError('INVALID_IMAGE'))
  }
})

test('a validation does not exempt a save from the check of its declared type or from an abort', async () => {
  const store = createTestStore()
  const data = inputs.screenshot
  await store.validateImage({ data, mediaType: 'image/png' })
  await assert.rejects(store.saveImage({ data, mediaType: 'image/jpeg' }), matchError('IMAGE_TYPE_MISMATCH'))
  await assert.rejects(store.saveImage({ data, signal: AbortSignal.abort() }), { name: 'AbortError' })
})

test('a save after a validation does not normalize again', async () => {
  const store = createTestStore(OPTIONS)
  const data = await createPhoto(2400, 1800).webp({ effort: 0 }).toBuffer()
  await store.saveImage({ data })
  let validationTime = 0
  let saveTime = 0
  for (let round = 0; round < 3; round++) {
    validationTime += await measureCpuTime(() => store.validateImage({ data }))
    saveTime += await measureCpuTime(() => store.saveImage({ data }))
  }
  assert.ok(saveTime < validationTime / 2, `${saveTime} µs to save, ${validationTime} µs to validate`)
})

test('a request image is saved as a store that did not make it would save it', async () => {
  for (const options of [OPTIONS, { ...OPTIONS, normalize: false }]) {
    const [store, otherStore] = [0, 1].map(() => createTestStore(options))
    for (const [name, input] of Object.entries(inputs)) {
      const { data } = await store.readImageRequest(await store.saveImage({ data: input }), createTarget(280))
      assert.deepEqual(await store.saveImage({ data }), await otherStore.saveImage({ data }), name)
    }
  }
})

test('a request image above the limits for storage is normalized when it is saved', async () => {
  const exactStore = createTestStore()
  const ref = await exactStore.saveImage({ data: inputs['downscaled screenshot'] })
  const store = createStore({ ...OPTIONS, dshHome: getHomeDirectory(exactStore) })
  const { data } = await store.readImageRequest(ref, createTarget(800))
  const { width, height } = await store.saveImage({ data })
  assert.ok(width * height <= OPTIONS.normalizedImageMaxPixels)
})
