// Public images with expected verdicts. DSH_TEST_CORPUS is the directory that contains expected.json.

import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import sharp from 'sharp'
import {
  assertNormalized,
  assertQualityMatchesSharp,
  compareWithBaseline,
  computePsnr,
} from './support/pixels.mjs'
import { assertSameBytes, createTestStore, mountBuiltInBackend, saveNormalized } from './support/stores.mjs'

const corpusDirectory = process.env.DSH_TEST_CORPUS
const options = { skip: !corpusDirectory && 'DSH_TEST_CORPUS is not set' }
const entries = corpusDirectory
  ? JSON.parse(readFileSync(join(corpusDirectory, 'expected.json'), 'utf8'))
  : []
const files = entries.map((entry) => ({ ...entry, data: readFileSync(join(corpusDirectory, entry.path)) }))
const store = createTestStore()

const getChromaSubsampling = async ({ data }) => (await sharp(data).metadata()).chromaSubsampling

/** Sharp's Lanczos 3 resize of the original, on white. */
const resizeReference = (data, { width, height }) =>
  sharp(data)
    .rotate()
    .flatten({ background: '#fff' })
    .resize(width, height, { fit: 'fill', fastShrinkOnLoad: false })
    .png({ compressionLevel: 0 })
    .toBuffer()

test(
  'every file has the expected verdict and dimensions, and reads back byte for byte',
  options,
  async (t) => {
    for (const { path, data, verdict, mediaType, width, height } of files) {
      const outcome = await store.saveImage({ data }).catch((error) => error)
      if (outcome instanceof Error) {
        assert.notEqual(verdict, 'accept', `${path}: ${outcome.message}`)
        assert.match(outcome.code, /^(INVALID_IMAGE|IMAGE_TOO_MANY_PIXELS)$/, path)
        continue
      }
      assert.notEqual(verdict, 'reject', path)
      assert.deepEqual(
        [path, outcome.mediaType, outcome.width, outcome.height],
        [path, mediaType, width, height],
      )
      assertSameBytes((await store.readImage(outcome)).data, data, path)
    }
    t.diagnostic(`${files.length} files`)
  },
)

test('every admitted file normalizes, with the same pixels if it was only stripped', options, async () => {
  const decodeRaw = (data) => sharp(data, { ignoreIcc: true }).raw().toBuffer()
  for (const { path, data, width, height, orientation } of files) {
    if (await store.validateImage({ data }).catch(() => true)) continue
    const image = await saveNormalized(data)
    await assertNormalized(image, path)
    assert.ok(
      image.width * image.height <= 4_194_304 &&
        Math.max(image.width, image.height) <= 8192 &&
        image.bytes <= 4 << 20,
      path,
    )
    const source = image.originalDimensions ?? image
    assert.deepEqual(
      [path, source.width, source.height],
      [path, ...(orientation >= 5 ? [height, width] : [width, height])],
    )
    const isOnlyStripped = data.includes(image.data.subarray(image.bytes * 0.8, -12).subarray(-200))
    if (isOnlyStripped && image.bytes > 200)
      assertSameBytes(await decodeRaw(image.data), await decodeRaw(data), path)
    else if (!path.startsWith('real/')) continue
    else if ((await getChromaSubsampling(image)) === '4:4:4')
      assert.ok((await computePsnr(await resizeReference(data, image), image.data)) >= 40, path)
    else await assertQualityMatchesSharp(data, image, path)
  }
})

test('every file that the built-in backend stores can be read and requested', options, async () => {
  const otherStore = createTestStore()
  const builtIn = await mountBuiltInBackend(otherStore)
  for (const { path, data, mediaType } of files.filter((file) => file.peer === 'accept' && file.mediaType)) {
    const ref = await builtIn.saveImage({ data, mediaType })
    const request = otherStore.readImageRequest(ref, { maxPixels: 640_000, maxBytes: 1 << 20 })
    await assertNormalized(await request.catch((error) => assert.fail(`${path}: ${error.message}`)), path)
  }
})

test('inspectImage matches the expected entry for every valid file', options, async () => {
  for (const { path, data, verdict, mediaType, width, height, frames, hasAlpha, orientation } of files) {
    if (verdict !== 'accept') continue
    const { hasLocation, ...actual } = await store.inspectImage({ data })
    const expected = {
      format: mediaType.slice(6),
      width,
      height,
      frames,
      hasAlpha,
      orientation: orientation ?? 1,
    }
    assert.deepEqual([path, actual], [path, expected])
    // The GPS directory of the Pixel's photo holds only a compass direction.
    if (path.startsWith('real/')) assert.equal(hasLocation, /(iphone|nokia|nikon).*-gps/.test(path), path)
  }
})

/**
 * Saves each real file whose name matches, normalized, and requests it at two sizes within 1 MiB.
 * `byteRatio` and `gain` compare it with a 4:2:0 JPEG at quality 85.
 */
async function* generateRequestImages(pattern) {
  const normalizingStore = createTestStore({ normalize: true })
  for (const { path, data } of files.filter(
    (file) => file.path.startsWith('real/') && pattern.test(file.path),
  )) {
    const ref = await normalizingStore.saveImage({ data })
    for (const maxPixels of [1_640_000, 4_194_304]) {
      const image = await normalizingStore.readImageRequest(ref, { maxPixels, maxBytes: 1 << 20 })
      const reference = await resizeReference(data, image)
      const { byteRatio, gain } = await compareWithBaseline(reference, image.data)
      yield { label: `${path} at ${maxPixels}`, image, byteRatio, gain }
    }
  }
}

test('screenshots are sharper than a 4:2:0 JPEG at quality 85, in fewer bytes', options, async (t) => {
  const results = await Array.fromAsync(generateRequestImages(/screenshot|-app-/))
  for (const { label, image, byteRatio, gain } of results) {
    assert.ok(byteRatio <= 1.01 || image.bytes <= 200 << 10, `${label}: ${byteRatio} times the bytes`)
    assert.ok(gain >= -0.5, `${label}: ${gain} dB`)
  }
  const computeMean = (getValue) =>
    results.reduce((sum, result) => sum + getValue(result), 0) / results.length
  const meanRatio = Math.exp(computeMean(({ byteRatio }) => Math.log(byteRatio)))
  const meanGain = computeMean(({ gain }) => Math.min(gain, 12))
  t.diagnostic(
    `${results.length} images, ${meanRatio.toFixed(2)} times the bytes, ${meanGain.toFixed(1)} dB better`,
  )
  assert.ok(meanRatio <= 0.8 && meanGain >= 4)
})

test('photographs take no more bytes than a 4:2:0 JPEG at quality 85', options, async (t) => {
  const results = await Array.fromAsync(generateRequestImages(/photo|phone|almonds|canyon|cherry|panorama/))
  for (const { label, byteRatio } of results)
    assert.ok(byteRatio <= 1.02, `${label}: ${byteRatio} times the bytes`)
  const maxRatio = Math.max(...results.map(({ byteRatio }) => byteRatio))
  t.diagnostic(`${results.length} images, at most ${maxRatio.toFixed(2)} times the bytes`)
  assert.ok(results.length > 0)
})
