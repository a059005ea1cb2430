import assert from 'node:assert/strict'
import { existsSync } from 'node:fs'
import { test } from 'node:test'
import { HEIGHT, samples, WIDTH } from './support/samples.mjs'
import { computeId, createTestStore, getHomeDirectory, matchError } from './support/stores.mjs'

const png = { data: samples['rgb.png'] }
const jpeg = { data: samples['baseline.jpeg'] }
const truncated = { data: png.data.subarray(0, -20) }

const limits = [
  ['maxImageBytes', png.data.length, 'IMAGE_TOO_LARGE'],
  ['maxImagePixels', WIDTH * HEIGHT, 'IMAGE_TOO_MANY_PIXELS'],
  ['maxImageDimension', WIDTH, 'IMAGE_DIMENSION_TOO_LARGE'],
  ['maxImagesPerMessage', 2, 'TOO_MANY_IMAGES'],
  ['maxMessageImageBytes', png.data.length + jpeg.data.length, 'IMAGES_TOO_LARGE'],
]

for (const [key, value, code] of limits) {
  test(`${key} is inclusive, and its error has the actual value and the limit`, async () => {
    assert.equal((await createTestStore({ [key]: value }).saveImages([png, jpeg])).length, 2)
    await assert.rejects(
      createTestStore({ [key]: value - 1 }).saveImages([png, jpeg]),
      matchError(code, new RegExp(`\\b${value}\\b.*\\b${value - 1}\\b`)),
    )
  })
}

test("checks run in the harness's order", async () => {
  const options = {
    maxImagesPerMessage: 1,
    maxMessageImageBytes: 1,
    maxImageBytes: 1,
    maxImagePixels: 1,
    maxImageDimension: 1,
  }
  const batch = [
    { ...truncated, mediaType: 'image/gif' },
    { ...jpeg, mediaType: 'text/plain' },
  ]
  const steps = [
    ['TOO_MANY_IMAGES', () => delete options.maxImagesPerMessage],
    ['IMAGES_TOO_LARGE', () => delete options.maxMessageImageBytes],
    ['UNSUPPORTED_IMAGE_TYPE', () => delete batch[1].mediaType],
    ['IMAGE_TOO_LARGE', () => delete options.maxImageBytes],
    ['IMAGE_TOO_MANY_PIXELS', () => delete options.maxImagePixels],
    ['IMAGE_DIMENSION_TOO_LARGE', () => delete options.maxImageDimension],
    ['INVALID_IMAGE', () => (batch[0].data = png.data)],
    ['IMAGE_TYPE_MISMATCH', () => delete batch[0].mediaType],
  ]
  for (const [code, removeCause] of steps) {
    await assert.rejects(createTestStore(options).saveImages(batch), matchError(code))
    removeCause()
  }
  await createTestStore(options).saveImages(batch)
})

test('a batch returns its references in input order, including duplicates', async () => {
  const inputs = [...Object.values(samples).slice(0, 12), png.data, png.data].map((data, index) => ({
    data,
    name: `${index}`,
  }))
  const refs = await createTestStore().saveImages(inputs)
  assert.deepEqual(
    refs.map((ref) => [ref.attachmentId, ref.name]),
    inputs.map(({ data, name }) => [computeId(data), name]),
  )
  assert.deepEqual(await createTestStore().saveImages([]), [])
})

test('one invalid input fails the whole batch, and the error names the first', async () => {
  const store = createTestStore({ maxImageBytes: png.data.length })
  await assert.rejects(
    store.saveImages([jpeg, truncated, { data: samples['16-bit.png'] }]),
    matchError('INVALID_IMAGE', /^Image 2 of 3: /),
  )
  assert.equal(existsSync(getHomeDirectory(store)), false)
})

test('stored images stay readable after limits are lowered', async () => {
  const store = createTestStore()
  const ref = await store.saveImage(png)
  const limitedStore = createTestStore({
    dshHome: getHomeDirectory(store),
    maxImageBytes: 1,
    maxImagePixels: 1,
    maxImageDimension: 1,
  })
  assert.equal((await limitedStore.readImage(ref)).data.length, ref.bytes)
  assert.equal((await limitedStore.readImageRequest(ref, { maxPixels: 600, maxBytes: 9999 })).width, 30)
})

test('the defaults are the documented ones', () => {
  assert.deepEqual(createTestStore().imageLimits, {
    maxImageBytes: 50 << 20,
    maxImagesPerMessage: 20,
    maxMessageImageBytes: 200 << 20,
    maxImagePixels: 64e6,
    maxImageDimension: 65_535,
    mediaTypes: ['image/png', 'image/jpeg', 'image/webp', 'image/gif'],
  })
  assert.equal(createTestStore({ normalize: true }).imageLimits.maxImagePixels, 268_435_456)
})
