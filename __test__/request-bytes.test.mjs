// A request image is at most as long as the baseline, a 4:2:0 JPEG at quality 85 of the same pixels. Graphics may
// take 200 KiB instead. DSH_TEST_SCALE multiplies the number of random cases.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import Plugin from 'dsh-attachment-native/plugin'
import sharp from 'sharp'
import { createNoise, createPhoto, createRandom, createScreenshot, fromPixels } from './support/images.mjs'
import { assertNear, assertNormalized, compareWithBaseline, readPixel } from './support/pixels.mjs'
import { assertSameBytes, createTempDirectory, createTestStore, mountPlugin } from './support/stores.mjs'

const SCALE = Number(process.env.DSH_TEST_SCALE ?? 1)
const FREE_BYTES = 200 << 10
/** Two correct JPEG encoders round differently, and so do two decoders. */
const MAX_BYTE_RATIO = 1.01

const store = createTestStore()
const toPng = (pipeline) => pipeline.png({ compressionLevel: 1 }).toBuffer()

/** Stores `data` unchanged, requests it at `scale` times its size, and compares that with the baseline. */
async function requestImage(data, scale = 1) {
  const ref = await store.saveImage({ data })
  const [width, height] = [ref.width, ref.height].map((side) => Math.ceil(side * scale))
  const image = await store.readImageRequest(ref, {
    width,
    height,
    imageTargetBytes: 2 << 20,
    maxImageBytes: 32 << 20,
  })
  await assertNormalized(image)
  const resized = sharp(data).resize(image.width, image.height, { fit: 'fill', fastShrinkOnLoad: false })
  return { ...image, ...(await compareWithBaseline(await toPng(resized), image.data)) }
}

/** A screenshot whose right `fraction` is covered by the image that `createInset` returns. */
async function createMixedContent(width, height, createInset, fraction) {
  const input = await toPng(createInset(Math.ceil(width * fraction), height))
  return sharp(
    await toPng(createScreenshot(width, height).composite([{ input, gravity: 'east' }])),
  ).removeAlpha()
}

test('a request image of any content, format and size is a PNG or JPEG within the limit', async () => {
  const randomInt = createRandom(10)
  const pickRandom = (...choices) => choices[randomInt(choices.length)]
  const generators = {
    photo: (width, height, seed) => createPhoto(width, height, { seed }),
    noise: (width, height, seed) => createNoise(width, height, { seed }),
    screenshot: (width, height, seed) => createScreenshot(width, height, { seed }),
    mixed: (width, height) => createMixedContent(width, height, pickRandom(createPhoto, createNoise), 0.4),
  }
  for (let seed = 0; seed < 40 * SCALE; seed++) {
    const content = Object.keys(generators)[seed % 4]
    const [width, height] = [0, 1].map(() => 32 + randomInt(pickRandom(10, 200, 500)))
    const [format, options] = pickRandom(
      ['png', { compressionLevel: 1 }],
      ['jpeg', { quality: 97, chromaSubsampling: '4:4:4' }],
      ['jpeg', { quality: 85, optimiseCoding: false }],
      ['jpeg', { quality: 50 }],
      ['webp', { quality: 95, effort: 0 }],
      ['webp', { lossless: true, effort: 0 }],
    )
    const data = await (await generators[content](width, height, seed)).toFormat(format, options).toBuffer()
    const scale = Math.min(width, height) > 100 ? pickRandom(1, 0.7) : 1
    const { mediaType, bytes, byteRatio, gain } = await requestImage(data, scale)
    const label = `seed ${seed}: ${content} ${width}x${height} ${format} at ${scale}: ${byteRatio} times, ${gain} dB`
    assert.match(mediaType, /^image\/(png|jpeg)$/, label)
    const isGraphics = content === 'screenshot' || content === 'mixed'
    // Decoding blurs subsampled chroma, so the baseline of such a file can be shorter than the file itself.
    const isBaselineOrLower =
      format === 'jpeg' && options.quality <= 85 && scale === 1 && bytes <= data.length
    assert.ok(byteRatio <= MAX_BYTE_RATIO || (isGraphics && bytes <= FREE_BYTES) || isBaselineOrLower, label)
    assert.ok(gain >= -1, label)
  }
})

test('graphics over 200 KiB are within the baseline, also where a sample misleads', async () => {
  const stripe = await toPng(createNoise(1200, 16))
  const stripes = Array.from({ length: 15 }, (_, index) => ({ input: stripe, left: 0, top: 64 * index }))
  for (const image of [
    await createMixedContent(1200, 960, createNoise, 0.3),
    createScreenshot(1200, 960).composite(stripes),
  ]) {
    const { bytes, byteRatio } = await requestImage(await toPng(image))
    assert.ok(bytes > FREE_BYTES && byteRatio <= 1, `${bytes} bytes, ${byteRatio} times the baseline`)
  }
})

test('a screenshot is sharper than the baseline in fewer bytes, from any source format', async () => {
  const createScreen = () => createScreenshot(1000, 700)
  for (const file of [
    createScreen().png(),
    createScreen().jpeg({ quality: 92, chromaSubsampling: '4:4:4' }),
    createScreen().webp({ lossless: true, effort: 0 }),
  ]) {
    const { byteRatio, gain } = await requestImage(await file.toBuffer(), 0.8)
    assert.ok(byteRatio <= 0.9 && gain >= 1, `${byteRatio} times the bytes, ${gain} dB`)
  }
})

test('text gets a palette, and text beside a photograph a 4:4:4 JPEG', async () => {
  const text = await requestImage(
    await createScreenshot(600, 400).webp({ lossless: true, effort: 0 }).toBuffer(),
  )
  assert.ok((await sharp(text.data).metadata()).isPalette)
  const mixed = await requestImage(await toPng(await createMixedContent(600, 400, createPhoto, 0.7)))
  assert.equal((await sharp(mixed.data).metadata()).chromaSubsampling, '4:4:4')
})

test('a palette keeps a colour that only four pixels have', async () => {
  const input = await toPng(fromPixels(Buffer.alloc(12, Buffer.of(0, 200, 0)), 2, 2, 3))
  const screen = createScreenshot(1000, 700).composite([{ input, left: 990, top: 690 }])
  const image = await requestImage(await screen.webp({ lossless: true, effort: 0 }).toBuffer())
  assert.equal(image.mediaType, 'image/png')
  assertNear(await readPixel(image.data, 990, 690), [0, 200, 0], 4)
})

test('a file that fits passes through only if it is within the limit', async () => {
  const createImage = () => createPhoto(400, 300)
  for (const file of [
    createImage().jpeg({ quality: 85 }),
    createImage().jpeg({ quality: 60, optimiseCoding: false }),
    createScreenshot(400, 300).png({ palette: true, effort: 1 }),
  ]) {
    const data = await file.toBuffer()
    assertSameBytes((await requestImage(data)).data, data)
  }
  for (const file of [createImage().png(), createImage().jpeg({ quality: 90 })]) {
    const data = await file.toBuffer()
    const { bytes, byteRatio } = await requestImage(data)
    assert.ok(bytes < data.length && byteRatio <= MAX_BYTE_RATIO, `${byteRatio} times the baseline`)
  }
})

test('on a host without readImageRequest, what is stored meets the limit, and is stored again unchanged', async () => {
  const plugin = await mountPlugin(Plugin, { dshHome: createTempDirectory() })
  for (const file of [
    createPhoto(400, 300).png(),
    createPhoto(400, 300).webp({ effort: 0 }),
    (await createMixedContent(600, 400, createPhoto, 0.5)).png(),
    createScreenshot(400, 300).webp({ lossless: true, effort: 0 }),
  ]) {
    const source = await file.toBuffer()
    const ref = await plugin.saveImage({ data: source })
    const { data } = await plugin.readImage(ref)
    assert.match(ref.mediaType, /^image\/(png|jpeg)$/)
    assert.ok((await compareWithBaseline(source, data)).byteRatio <= MAX_BYTE_RATIO)
    assert.deepEqual(await plugin.saveImage({ data }), ref)
  }
})

test('the bytes are the same at any thread count', async () => {
  for (const image of [createScreenshot(1300, 900), await createMixedContent(1300, 900, createPhoto, 0.7)]) {
    const data = await toPng(image)
    const [first, ...others] = await Promise.all(
      [1, 2, 7].map(async (imageCompressionConcurrency) => {
        const otherStore = createTestStore({ imageCompressionConcurrency })
        return otherStore.readImageRequest(await otherStore.saveImage({ data }), {
          maxPixels: 1e6,
          maxBytes: 1e6,
        })
      }),
    )
    for (const other of others) assertSameBytes(other.data, first.data)
  }
})
