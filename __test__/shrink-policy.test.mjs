// The options that control how a request image is downscaled when it exceeds the hard byte limit.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { createNoise } from './support/images.mjs'
import { createTestStore, getHomeDirectory } from './support/stores.mjs'

const SIDE = 400
const sourceStore = createTestStore()
const ref = await sourceStore.saveImage({ data: await createNoise(SIDE, SIDE).png().toBuffer() })

/** The stores share one cache, so a `variantId` that ignored an option would return a stale entry. */
function requestImage(options, maxImageBytes) {
  const store = createTestStore({ dshHome: getHomeDirectory(sourceStore), ...options })
  return store.readImageRequest(ref, { width: SIDE, height: SIDE, maxImageBytes, imageTargetBytes: 1 })
}

// No quality meets an imageTargetBytes of 1, so this is the smallest encoding at full size.
const fullSizeBytes = (await requestImage({}, 1e7)).bytes

test('requestImageMinShrinkFactor is the minimum divisor of the long side', async () => {
  for (const [requestImageMinShrinkFactor, expectedWidth] of [
    [undefined, 363],
    [1.6, 250],
    [4, 100],
  ]) {
    const image = await requestImage({ requestImageMinShrinkFactor }, fullSizeBytes - 1)
    assert.equal(image.width, expectedWidth)
  }
})

test('requestImageByteHeadroom is the fraction of the limit that the next size aims for', async () => {
  const maxImageBytes = Math.floor(fullSizeBytes / 2)
  for (const requestImageByteHeadroom of [undefined, 0.5, 0.1]) {
    const image = await requestImage({ requestImageByteHeadroom }, maxImageBytes)
    const divisor = Math.sqrt(fullSizeBytes / ((requestImageByteHeadroom ?? 0.95) * maxImageBytes))
    assert.equal(image.width, Math.floor(SIDE / divisor))
  }
})

test('neither option changes an image that meets the hard limit', async () => {
  const options = { requestImageMinShrinkFactor: 4, requestImageByteHeadroom: 0.1 }
  const image = await requestImage(options, fullSizeBytes)
  assert.deepEqual([image.width, image.bytes], [SIDE, fullSizeBytes])
})

test('the extreme values of both options terminate within the limit', async () => {
  for (const options of [
    { requestImageMinShrinkFactor: 1 + Number.EPSILON, requestImageByteHeadroom: 1 },
    { requestImageMinShrinkFactor: Number.MAX_VALUE },
    { requestImageByteHeadroom: Number.MIN_VALUE },
  ]) {
    const image = await requestImage(options, fullSizeBytes - 1)
    assert.ok(image.bytes < fullSizeBytes && image.width < SIDE)
  }
})

test('variantId depends on both options, and explicit defaults leave it unchanged', async () => {
  const getVariantId = async (options) => (await requestImage(options, 1e7)).variantId
  const defaultId = await getVariantId({})
  const explicitDefaults = { requestImageMinShrinkFactor: 1.1, requestImageByteHeadroom: 0.95 }
  assert.equal(await getVariantId(explicitDefaults), defaultId)
  assert.notEqual(await getVariantId({ requestImageMinShrinkFactor: 1.5 }), defaultId)
  assert.notEqual(await getVariantId({ requestImageByteHeadroom: 0.9 }), defaultId)
})

test('a value out of range is a RangeError that names the option', () => {
  const invalidValues = {
    requestImageMinShrinkFactor: [1, 0.5, -2, NaN, Infinity],
    requestImageByteHeadroom: [0, -0.5, 1.01, NaN, Infinity],
  }
  for (const [name, values] of Object.entries(invalidValues))
    for (const value of values)
      assert.throws(() => createTestStore({ [name]: value }), {
        name: 'RangeError',
        message: new RegExp(name),
      })
})
