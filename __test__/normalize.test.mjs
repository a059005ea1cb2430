import assert from 'node:assert/strict'
import { test } from 'node:test'
import sharp from 'sharp'
import {
  ADOBE_PRIMARIES,
  concatBytes,
  createAdobeSegment,
  createIccProfile,
  createJpegSegment,
  createPng,
  createPngChunk,
  createPngIccChunk,
  createSolidJpeg,
  findJpegMarkers,
  insertBytes,
  toLE16,
  toLE32,
} from './support/containers.mjs'
import { createNoise, createPhoto, createScreenshot, fromPixels } from './support/images.mjs'
import {
  assertNear,
  assertNormalized,
  assertQualityMatchesSharp,
  computePsnr,
  decodeRgba,
  readPixel,
} from './support/pixels.mjs'
import { samples } from './support/samples.mjs'
import { assertSameBytes, createTestStore, matchError, saveNormalized } from './support/stores.mjs'

const createSolidImage = (background, width = 16, height = 16) =>
  sharp({ create: { width, height, channels: 3, background } })
const getPixelColour = async (data) => readPixel((await saveNormalized(data)).data, 0, 0)

test('every sample normalizes to one metadata-free frame that matches its first frame', async () => {
  for (const [name, data] of Object.entries(samples)) {
    const image = await saveNormalized(data)
    await assertNormalized(image, name)
    const expected = await sharp(data).rotate().png().toBuffer()
    const minPsnr = { 'image/png': 45, 'image/jpeg': 25, 'image/webp': 25 }[image.mediaType]
    assert.ok((await computePsnr(expected, image.data)) > minPsnr, name)
  }
})

test('an already normalized image keeps its bytes', async () => {
  for (const name of [
    'baseline.jpeg',
    'progressive.jpeg',
    'rgb.png',
    'palette.png',
    'interlaced.png',
    'lossy.webp',
    'lossless.webp',
  ]) {
    const image = await saveNormalized(samples[name])
    assertSameBytes(image.data, samples[name], name)
    assert.equal('originalDimensions' in image, false)
  }
})

test('metadata and an sRGB profile are stripped losslessly', async () => {
  for (const [format, alpha] of [['jpeg'], ['png'], ['webp'], ['webp', true]]) {
    const createImage = () => createPhoto(60, 40, { alpha }).toFormat(format)
    const taggedData = await createImage()
      .withExif({ IFD0: { Make: 'Maker' } })
      .withIccProfile('srgb')
      .toBuffer()
    const image = await saveNormalized(taggedData)
    await assertNormalized(image)
    assert.equal(image.mediaType, `image/${format}`)
    assertSameBytes(
      await decodeRgba(image.data),
      await sharp(taggedData, { ignoreIcc: true }).ensureAlpha().raw().toBuffer(),
      format,
    )
  }
})

test('all eight orientations are applied, at even and odd sizes', async () => {
  for (let orientation = 1; orientation <= 8; orientation++) {
    for (const [format, options] of [['jpeg', { quality: 95 }], ['png'], ['webp', { lossless: true }]]) {
      const data = await createPhoto(75, 50)
        .withMetadata({ orientation })
        .toFormat(format, options)
        .toBuffer()
      for (const normalizedImageMaxDimension of [75, 51]) {
        const image = await saveNormalized(data, { normalizedImageMaxDimension })
        assert.equal(image.width < image.height, orientation >= 5)
        const expected = await sharp(data)
          .rotate()
          .resize(image.width, image.height, { fit: 'fill' })
          .png()
          .toBuffer()
        assert.ok(
          (await computePsnr(expected, image.data)) > 30,
          `${format} ${orientation} ${normalizedImageMaxDimension}`,
        )
      }
    }
  }
})

test('an orientation tag of type LONG is applied', async () => {
  const exif = concatBytes(
    'Exif\0\0II*\0',
    toLE32(8),
    toLE16(1),
    toLE16(0x112),
    toLE16(4),
    toLE32(1),
    toLE32(6),
    toLE32(0),
  )
  assert.equal(
    (await saveNormalized(insertBytes(samples['baseline.jpeg'], 2, createJpegSegment(0xe1, exif)))).width,
    32,
  )
})

test('HDR reference white maps to near white, and middle grey to grey', async () => {
  for (const [transfer, white, grey] of [
    [16, 148, 104],
    [18, 191, 96],
  ]) {
    const getGreyLevelColour = (level) =>
      getPixelColour(
        createPng(1, 1, [level, level, level], { chunks: [createPngChunk('cICP', [9, transfer, 0, 1])] }),
      )
    assertNear(await getGreyLevelColour(white), [228, 228, 228], 10)
    assertNear(await getGreyLevelColour(grey), [115, 115, 115], 20)
  }
})

test('originalDimensions is the oriented source size, and is set only after downscaling', async () => {
  const data = await createPhoto(80, 40).withMetadata({ orientation: 6 }).jpeg().toBuffer()
  assert.equal('originalDimensions' in (await saveNormalized(data)), false)
  const image = await saveNormalized(data, { normalizedImageMaxPixels: 800 })
  assert.deepEqual([image.width, image.height, image.originalDimensions], [20, 40, { width: 40, height: 80 }])
})

test('RGB and grey profiles are applied', async () => {
  for (const format of ['jpeg', 'png', 'webp']) {
    assertNear(
      await getPixelColour(
        await createSolidImage('#d03828').withIccProfile('p3').toFormat(format, { quality: 100 }).toBuffer(),
      ),
      [0xd0, 0x38, 0x28],
      4,
    )
  }
  const createTaggedPng = (row, colour, chunk) => createPng(1, 1, row, { colour, chunks: [chunk] })
  const adobe = createPngIccChunk(createIccProfile({ gamma: 2.2, primaries: ADOBE_PRIMARIES }))
  assertNear(await getPixelColour(createTaggedPng([100, 160, 60], 2, adobe)), [53, 161, 46], 2)
  const linearGrey = createPngIccChunk(createIccProfile({ gamma: 1, grey: true }))
  assertNear(await getPixelColour(createTaggedPng([128], 0, linearGrey)), [188, 188, 188, 255], 1)
  assertNear(await getPixelColour(createTaggedPng([128, 77], 4, linearGrey)), [188, 188, 188, 77], 1)
  assertNear(
    await getPixelColour(createTaggedPng([200, 100, 50], 2, createPngChunk('cICP', [12, 13, 0, 1]))),
    [215, 93, 31],
    2,
  )
})

test('an invalid ICC profile, or one for another colour space, is ignored', async () => {
  for (const profile of [Buffer.alloc(300, 7), createIccProfile({ gamma: 1, grey: true })]) {
    assert.deepEqual(
      await getPixelColour(createPng(1, 1, [100, 160, 60], { chunks: [createPngIccChunk(profile)] })),
      [100, 160, 60, 255],
    )
  }
})

test("CMYK and YCCK colours match sharp's, with or without a profile", async () => {
  const files = [
    await createSolidImage('#c04030').toColourspace('cmyk').withIccProfile('cmyk').jpeg().toBuffer(),
    await createSolidImage('#305070').toColourspace('cmyk').withIccProfile('cmyk').jpeg().toBuffer(),
    createSolidJpeg([200, 90, 60, 230], [createAdobeSegment(0)]),
    createSolidJpeg([120, 150, 90, 230], [createAdobeSegment(2)]),
  ]
  for (const data of files) assertNear(await getPixelColour(data), await readPixel(data, 0, 0), 12)
})

test('resizing leaves no dark fringe beside transparent pixels', async () => {
  const pixels = Buffer.alloc(200 * 200 * 4)
  for (let index = 0; index < 200 * 200; index++)
    if (index % 200 < 101) pixels.fill(255, index * 4, index * 4 + 4)
  const data = await fromPixels(pixels, 200, 200, 4).png().toBuffer()
  const result = await decodeRgba(
    (await saveNormalized(data, { normalizedImageMaxDimension: 50, allowWebp: false })).data,
  )
  const edgePixels = [...Array(2500).keys()]
    .map((index) => result.subarray(index * 4, index * 4 + 4))
    .filter((pixel) => pixel[3] > 16 && pixel[3] < 240)
  assert.ok(edgePixels.length >= 50)
  for (const pixel of edgePixels) assertNear(pixel, [255, 255, 255], 2)
})

test('the format follows the source, its transparency and allowWebp', async () => {
  const downscaleOptions = { normalizedImageMaxDimension: 24 }
  const cases = [
    [samples['still.gif'], {}, 'png'],
    [samples['16-bit.png'], {}, 'png'],
    [samples['grey.jpeg'], {}, 'jpeg'],
    [samples['rgb.png'], downscaleOptions, 'jpeg'],
    [await createPhoto(48, 32).ensureAlpha().png().toBuffer(), downscaleOptions, 'jpeg'],
    [samples['rgba-p3.png'], downscaleOptions, 'webp'],
    [samples['rgba-p3.png'], { ...downscaleOptions, allowWebp: false }, 'png'],
    [samples['lossy.webp'], { allowWebp: false }, 'jpeg'],
    [samples['lossless.webp'], { allowWebp: false }, 'png'],
    [
      await createPhoto(20_000, 40, { alpha: true }).png().toBuffer(),
      { normalizedImageMaxDimension: 17_000 },
      'png',
    ],
  ]
  for (const [index, [data, options, format]] of cases.entries())
    assert.equal((await saveNormalized(data, options)).mediaType, `image/${format}`, `case ${index}`)
})

test('quality is lowered before dimensions to meet normalizedImageMaxBytes', async () => {
  const data = await createNoise(200, 200).png().toBuffer()
  const bestQuality = await saveNormalized(data, { normalizedImageMaxBytes: 100_000 })
  const lowerQuality = await saveNormalized(data, { normalizedImageMaxBytes: bestQuality.bytes - 1 })
  assert.deepEqual([bestQuality.mediaType, lowerQuality.width], ['image/jpeg', 200])
  const downscaled = await saveNormalized(data, { normalizedImageMaxBytes: 2000 })
  assert.ok(downscaled.bytes <= 2000 && downscaled.width < 200 && downscaled.width > 50)
  const impossibleLimitStore = createTestStore({ normalize: true, normalizedImageMaxBytes: 20 })
  for (const call of [impossibleLimitStore.validateImage, impossibleLimitStore.saveImage])
    await assert.rejects(call({ data }), matchError('IMAGE_TOO_LARGE'))
})

test('normalization uses the detected media type, not the declared one', async () => {
  const ref = await createTestStore({ normalize: true }).saveImage({
    data: samples['baseline.jpeg'],
    mediaType: 'image/png',
  })
  assert.equal(ref.mediaType, 'image/jpeg')
})

const largeImages = {
  photo: await createPhoto(1601, 1203).withMetadata({ orientation: 7 }).jpeg({ quality: 93 }).toBuffer(),
  'P3 photo': await createPhoto(1600, 1200).withIccProfile('p3').jpeg({ quality: 93 }).toBuffer(),
  screenshot: await createScreenshot(1600, 1000).png().toBuffer(),
  window: await createScreenshot(1600, 1000, { alpha: true }).png().toBuffer(),
}

test("output quality and size match sharp's", async () => {
  for (const [name, data] of Object.entries(largeImages))
    await assertQualityMatchesSharp(
      data,
      await saveNormalized(data, { normalizedImageMaxPixels: 800_000 }),
      name,
    )
})

test("a JPEG with restart markers decodes in parallel, and matches sharp's output", async () => {
  // This package's encoder writes restart markers.
  const { data } = await saveNormalized(largeImages.photo)
  assert.ok(findJpegMarkers(data, 0xd7).length > 0)
  const [singleThreaded, multithreaded] = await Promise.all(
    [1, 3].map((threads) =>
      saveNormalized(data, { normalizedImageMaxPixels: 300_000, imageCompressionConcurrency: threads }),
    ),
  )
  await assertQualityMatchesSharp(data, multithreaded, 'restarts')
  assert.equal(singleThreaded.attachmentId, multithreaded.attachmentId)
})

test('the bytes are the same at any thread count', async () => {
  for (const data of Object.values(largeImages)) {
    const images = await Promise.all(
      [1, 2, 7].map((threads) =>
        saveNormalized(data, { normalizedImageMaxPixels: 800_000, imageCompressionConcurrency: threads }),
      ),
    )
    assert.equal(new Set(images.map((image) => image.attachmentId)).size, 1)
  }
})

test('a large lossy WebP keeps its colours, from black to white and at odd sizes', async () => {
  const colours = ['#000', '#fff', '#f00', '#0f0', '#00f', '#c86']
  const patches = colours.map((background, index) => ({
    input: { create: { width: 100, height: 100, channels: 3, background } },
    left: 400 * index,
    top: 0,
  }))
  const composite = sharp(await createPhoto(2401, 1801).jpeg().toBuffer()).composite(patches)
  const data = await composite.removeAlpha().webp({ quality: 95, effort: 0 }).toBuffer()
  const image = await saveNormalized(data, { normalizedImageMaxDimension: 601 })
  for (const { left } of patches)
    assertNear(await readPixel(image.data, left / 4 + 12, 12), await readPixel(data, left + 50, 50), 4)
})
