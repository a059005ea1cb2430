// Large photos: scaled decoding, and parallel decoding of scans.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import sharp from 'sharp'
import {
  concatBytes,
  createGifFrame,
  createGifHeader,
  createSubsampledJpeg,
  findJpegMarkers,
  insertBytes,
  JPEG_END,
} from './support/containers.mjs'
import { createPhoto, createRandom } from './support/images.mjs'
import { assertNear, assertQualityMatchesSharp, readPixel } from './support/pixels.mjs'
import {
  assertSameBytes,
  createTestStore,
  flipBit,
  matchError,
  mountBuiltInBackend,
  saveNormalized,
} from './support/stores.mjs'

const withoutRestarts = await createPhoto(2000, 1500).jpeg({ quality: 90 }).toBuffer()
/** This package's encoder writes restart markers. */
const { data: withRestarts } = await saveNormalized(await createPhoto(2000, 1500).png().toBuffer(), {
  normalizedImageMaxPixels: 2_900_000,
})

test('quality matches sharp at every decode scale', async () => {
  for (const fraction of [0.05, 0.15, 0.26, 0.37, 0.48, 0.59, 0.7]) {
    const image = await saveNormalized(withoutRestarts, {
      normalizedImageMaxPixels: Math.round(3e6 * fraction ** 2),
    })
    await assertQualityMatchesSharp(withoutRestarts, image, `${fraction}`)
  }
})

test('a valid or corrupt JPEG has the same outcome at any thread count', async () => {
  const stores = [1, 2, 8].map((imageCompressionConcurrency) =>
    createTestStore({ imageCompressionConcurrency, normalize: true, normalizedImageMaxPixels: 50_000 }),
  )
  const randomInt = createRandom(14)
  const exactStore = createTestStore()
  const outcomes = new Set()
  for (const file of [withoutRestarts, withRestarts]) {
    const removeRange = (offset, length) =>
      concatBytes(file.subarray(0, offset), file.subarray(offset + length))
    const pickOffset = () => 1000 + randomInt(file.length - 1100)
    const mutations = [
      () => flipBit(file, pickOffset()),
      () => removeRange(pickOffset(), 1 + randomInt(40)),
      () => insertBytes(file, pickOffset(), [randomInt(255)]),
      () => insertBytes(file, file.length - 2, file.subarray(1000, pickOffset())),
      () => concatBytes(file.subarray(0, pickOffset()), JPEG_END),
    ]
    for (const data of [
      file,
      ...Array.from({ length: 40 }, (_, index) => mutations[index % mutations.length]()),
    ]) {
      const trySave = (store) => store.saveImage({ data }).catch((error) => error.message)
      const [first, ...otherResults] = await Promise.all(stores.map(trySave))
      assert.deepEqual(otherResults, [first, first])
      assert.equal(
        await exactStore.validateImage({ data }).catch((error) => error.message),
        first.attachmentId ? undefined : first,
      )
      outcomes.add(first.attachmentId ? 'saved' : first)
    }
  }
  assert.ok(outcomes.has('saved') && outcomes.size >= 3, [...outcomes].join('\n'))
})

test('a stored JPEG with a missing restart interval decodes the other intervals as libjpeg does', async () => {
  const [first, second] = [0xd3, 0xd4].map((marker) => findJpegMarkers(withRestarts, marker)[1])
  const data = concatBytes(withRestarts.subarray(0, first + 100), withRestarts.subarray(second))
  const store = createTestStore()
  const ref = await (await mountBuiltInBackend(store)).saveImage({ data, mediaType: 'image/jpeg' })
  const request = await store.readImageRequest(ref, { maxPixels: 200_000, maxBytes: 1 << 20 })
  const expected = await sharp(withRestarts).resize(request.width, request.height).png().toBuffer()
  for (const y of [10, request.height - 10])
    assertNear(await readPixel(request.data, 100, y), await readPixel(expected, 100, y), 12)
})

test('a corrupt object gives the same request image at any thread count', async () => {
  const randomInt = createRandom(15)
  for (const file of [withoutRestarts, withRestarts]) {
    for (let iteration = 0; iteration < 5; iteration++) {
      const offset = 2000 + randomInt(file.length - 9000)
      const data = concatBytes(file.subarray(0, offset), file.subarray(offset + 3000))
      const requestWithConcurrency = async (imageCompressionConcurrency) => {
        const store = createTestStore({ imageCompressionConcurrency })
        const ref = await (await mountBuiltInBackend(store)).saveImage({ data, mediaType: 'image/jpeg' })
        return (await store.readImageRequest(ref, { maxPixels: 200_000, maxBytes: 1 << 20 })).data
      }
      assertSameBytes(await requestWithConcurrency(1), await requestWithConcurrency(4))
    }
  }
})

test('a 108-megapixel photo is normalized, and refused for exact storage', async () => {
  const width = 12_000
  const height = 9000
  const sampling = [
    [2, 2],
    [1, 1],
    [1, 1],
  ]
  const data = createSubsampledJpeg(width, height, sampling, (component, x) =>
    component ? 128 : x < 6000 ? 40 : 200,
  )
  const image = await saveNormalized(data)
  assert.deepEqual(image.originalDimensions, { width, height })
  assertNear(await readPixel(image.data, 10, 10), [40, 40, 40], 2)
  assertNear(await readPixel(image.data, image.width - 10, image.height - 10), [200, 200, 200], 2)
  await assert.rejects(createTestStore().saveImage({ data }), matchError('IMAGE_TOO_MANY_PIXELS'))
})

test('an image over 64 megapixels that exceeds the memory budget is refused by default', async () => {
  const data = concatBytes(createGifHeader(16_000, 16_000), createGifFrame(16_000, 16_000), ';')
  await assert.rejects(
    saveNormalized(data),
    matchError('IMAGE_TOO_MANY_PIXELS', /would take \d+ MiB to decode/),
  )
})
