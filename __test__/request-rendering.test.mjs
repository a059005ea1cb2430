// A request image must match a browser's rendering, in a form that every provider accepts.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { deflateSync } from 'node:zlib'
import Plugin from 'dsh-attachment-native/plugin'
import sharp from 'sharp'
import {
  ADOBE_PRIMARIES,
  concatBytes,
  createApng,
  createIccProfile,
  createJpegSegment,
  createPng,
  createPngChunk,
  createPngIccChunk,
  insertBytes,
  toBE16,
  toBE32,
} from './support/containers.mjs'
import { createPhoto, createScreenshot, createTransparentText, fromPixels } from './support/images.mjs'
import {
  assertNear,
  assertNormalized,
  compareWithBaseline,
  computePsnr,
  decodeRgba,
  measureContrast,
  readPixel,
} from './support/pixels.mjs'
import {
  assertSameBytes,
  createTempDirectory,
  createTestStore,
  matchError,
  mountPlugin,
  saveNormalized,
} from './support/stores.mjs'

const LARGE_TARGET = { maxPixels: 4_194_304, maxBytes: 1 << 20 }

/** Saves `data`, normalized unless `options` say otherwise, and requests it. */
async function saveAndRequest(data, target, options) {
  const store = createTestStore({ normalize: true, ...options })
  const image = await store.readImageRequest(await store.saveImage({ data }), { ...LARGE_TARGET, ...target })
  await assertNormalized(image)
  return { ...image, data: Buffer.from(image.data) }
}

const getPixelColour = async (data, x = 0, y = 0) => readPixel((await saveAndRequest(data)).data, x, y)
const resizeReference = (data, { width, height }) =>
  sharp(data).resize(width, height, { fit: 'fill', fastShrinkOnLoad: false }).png().toBuffer()
const getChromaSubsampling = async ({ data }) => (await sharp(data).metadata()).chromaSubsampling

// Text

test('a retina screenshot is stored losslessly, and so is compressed lossily only once', async () => {
  const data = await createScreenshot(2880, 1800).png().toBuffer()
  assert.equal((await saveNormalized(data)).mediaType, 'image/png')
  const image = await saveAndRequest(data, { maxPixels: 640_000 })
  const { gain } = await compareWithBaseline(await resizeReference(data, image), image.data)
  assert.ok(gain >= 2, `${gain} dB`)
})

test('a tight byte limit lowers the quality of graphics, and keeps their size and chroma', async () => {
  const data = await createScreenshot(1200, 800).png().toBuffer()
  const bestQuality = await saveAndRequest(data, { maxPixels: 500_000 })
  const lowerQuality = await saveAndRequest(data, {
    maxPixels: 500_000,
    maxBytes: Math.floor(bestQuality.bytes * 0.7),
  })
  assert.deepEqual(
    [lowerQuality.width, await getChromaSubsampling(lowerQuality)],
    [bestQuality.width, '4:4:4'],
  )
  assert.ok(lowerQuality.bytes > bestQuality.bytes * 0.5 && lowerQuality.bytes <= bestQuality.bytes * 0.7)
})

test('a photograph becomes a 4:2:0 JPEG, even from a PNG', async () => {
  assert.equal(
    await getChromaSubsampling(
      await saveAndRequest(await createPhoto(900, 600).png().toBuffer(), { maxPixels: 200_000 }),
    ),
    '4:2:0',
  )
})

test('PNG output uses the smallest lossless colour type and bit depth', async () => {
  const width = 250
  const height = 200
  const renderPng = (getColour) => {
    const pixels = Array.from({ length: width * height }, (_, index) =>
      getColour(index % width, Math.floor(index / width)),
    )
    // A depth of 16 bits prevents passthrough.
    return fromPixels(Buffer.from(pixels.flat()), width, height, pixels[0].length)
      .toColourspace('rgb16')
      .png()
      .toBuffer()
  }
  const cases = [
    [(x, y) => [x, y, (x + y) >> 1], { depth: 8, type: 2 }],
    [(x, y) => Array(3).fill((x ^ y) & 8 ? 255 : 0), { depth: 1, type: 3 }],
    [(x) => [x % 3, 9, 200], { depth: 2, type: 3 }],
    [(x, y) => [(x % 4) * 60, 0, 0, (y % 3) * 100 + 50], { depth: 4, type: 3 }],
    [(x) => [x, 0, 255 - x], { depth: 8, type: 3 }],
  ]
  for (const [getColour, expected] of cases) {
    const source = await renderPng(getColour)
    const { data } = await saveNormalized(source)
    assert.deepEqual({ depth: data[24], type: data[25] }, expected)
    assert.ok(data.length < 2500, `${data.length} bytes`)
    assertSameBytes(await decodeRgba(data), await decodeRgba(source))
  }
})

test('a black and white scan is stored as a small PNG', async () => {
  const data = await createScreenshot(1240, 1750).greyscale().threshold(200).png({ colours: 2 }).toBuffer()
  const image = await saveNormalized(data, { normalizedImageMaxPixels: 1_000_000 })
  const reference = await resizeReference(data, image)
  assert.equal(image.mediaType, 'image/png')
  assert.ok((await computePsnr(reference, image.data)) >= 40)
  assert.ok(image.bytes < (await sharp(reference).jpeg({ quality: 85 }).toBuffer()).length)
})

// Transparency

test('dark or light text on a transparent background is flattened legibly, and stored with alpha', async () => {
  for (const [textLevel, backgroundLevel] of [
    [20, 255],
    [240, 32],
  ]) {
    for (const format of ['png', 'webp', 'gif']) {
      const data = await createTransparentText(480, 200, textLevel).toFormat(format).toBuffer()
      assert.equal((await readPixel((await saveNormalized(data)).data, 0, 0))[3], 0)
      for (const maxPixels of [1e6, 60_000]) {
        const image = await saveAndRequest(data, { maxPixels })
        assert.equal(image.hasAlpha, false)
        assertNear(await readPixel(image.data, 0, 0), [backgroundLevel, backgroundLevel, backgroundLevel], 3)
        assert.ok((await measureContrast(image.data)) >= 120)
      }
    }
  }
})

test('a white window with a transparent margin stays on white', async () => {
  assertNear(
    await getPixelColour(await createScreenshot(800, 600, { alpha: true }).png().toBuffer()),
    [255, 255, 255],
    2,
  )
})

test('an all-zero alpha channel is dropped, unless the colour channels are uniform', async () => {
  const createRow = (right) =>
    Array.from({ length: 64 }, (_, x) => (x < 32 ? [200, 60, 50, 0] : [...right, 0])).flat()
  const data = createPng(64, 64, createRow([50, 80, 190]), { colour: 6 })
  for (const options of [{}, { normalizedImageMaxDimension: 40 }])
    assertNear(await readPixel((await saveAndRequest(data, {}, options)).data, 4, 4), [200, 60, 50, 255], 3)
  assertNear(
    await getPixelColour(createPng(64, 64, createRow([200, 60, 50]), { colour: 6 })),
    [255, 255, 255, 255],
    0,
  )
})

// Shape

test('an image that providers would refuse is downscaled, or padded at the right and the bottom', async () => {
  const sizeCases = [
    [[90, 9000], {}, [41, 4096]],
    [[1, 1], {}, [32, 32]],
    [[3000, 6], {}, [3000, 32]],
    [[8000, 6], { maxPixels: undefined, width: 8000, height: 6 }, [8000, 40]],
    [[8, 8], { maxPixels: 1000 }, [8, 8]],
  ]
  for (const [[width, height], target, expected] of sizeCases) {
    const image = await saveAndRequest(createPng(width, height, Buffer.alloc(width * 3, 90)), target, {
      normalize: false,
    })
    assert.deepEqual([image.width, image.height], expected)
    assertNear(await readPixel(image.data, 0, 0), [90, 90, 90], 3)
    if (image.height > height)
      assertNear(await readPixel(image.data, 0, image.height - 1), [255, 255, 255], 3)
  }
})

test('on a host without readImageRequest, the plugin stores the request image', async () => {
  const plugin = await mountPlugin(Plugin, { dshHome: createTempDirectory() })
  const ref = await plugin.saveImage({ data: await createTransparentText(480, 20, 20).png().toBuffer() })
  const { data } = await plugin.readImage(ref)
  assert.deepEqual([ref.width, ref.height, ref.originalDimensions], [480, 32, undefined])
  assert.equal((await sharp(data).metadata()).hasAlpha, false)
  assert.deepEqual(await plugin.saveImage({ data }), ref)
})

// Colour

test('PNG colour chunk precedence is cICP, iCCP, sRGB, then gAMA and cHRM', async () => {
  const gamma = createPngChunk('gAMA', toBE32(100_000))
  const srgb = createPngChunk('sRGB', [0])
  const p3 = createPngChunk('cICP', [12, 13, 0, 1])
  const adobe = createPngIccChunk(createIccProfile({ gamma: 2.2, primaries: ADOBE_PRIMARIES }))
  const wideGamut = createPngChunk(
    'cHRM',
    [31_270, 32_900, 68_000, 32_000, 26_500, 69_000, 15_000, 6000].flatMap(toBE32),
  )
  const cases = [
    [[gamma], [229, 168, 122]],
    [[wideGamut], [215, 93, 31]],
    [
      [gamma, wideGamut, srgb],
      [200, 100, 50],
    ],
    [
      [gamma, srgb, adobe],
      [227, 100, 42],
    ],
    [
      [adobe, p3],
      [215, 93, 31],
    ],
    [
      [createPngChunk('cICP', [2, 2, 0, 1]), adobe],
      [227, 100, 42],
    ],
    [[createPngChunk('cHRM', Buffer.alloc(32))], [200, 100, 50]],
  ]
  for (const [chunks, expected] of cases)
    assertNear(await getPixelColour(createPng(1, 1, [200, 100, 50], { chunks })), expected, 2)
  assertNear(await getPixelColour(createPng(1, 1, [128], { colour: 0, chunks: [gamma] })), [188, 188, 188], 1)
})

test('Adobe RGB that only EXIF declares is converted', async () => {
  const createIfdEntry = (tag, type, count, value) =>
    concatBytes(toBE16(tag), toBE16(type), toBE32(count), value)
  const createIfd = (...entries) => concatBytes(toBE16(entries.length), ...entries, toBE32(0))
  const untagged = await sharp({ create: { width: 32, height: 32, channels: 3, background: '#64a03c' } })
    .jpeg({ quality: 100 })
    .toBuffer()
  for (const [index, expected] of [
    ['R03\0', [53, 161, 46]],
    ['R98\0', [100, 160, 60]],
  ]) {
    const exif = concatBytes(
      'Exif\0\0MM\0*',
      toBE32(8),
      createIfd(createIfdEntry(0x8769, 4, 1, toBE32(26))),
      createIfd(createIfdEntry(0xa001, 3, 1, [255, 255, 0, 0]), createIfdEntry(0xa005, 4, 1, toBE32(56))),
      createIfd(createIfdEntry(1, 2, 4, index)),
    )
    assertNear(await getPixelColour(insertBytes(untagged, 2, createJpegSegment(0xe1, exif))), expected, 4)
  }
})

test('tone mapping keeps HDR highlights distinct', async () => {
  for (const [transfer, levels] of [
    [16, [130, 154, 173, 192, 211, 230]],
    [18, [160, 191, 223, 255]],
  ]) {
    const chunks = [createPngChunk('cICP', [9, transfer, 0, 1])]
    const pixels = await decodeRgba(
      (await saveNormalized(createPng(levels.length, 1, levels, { colour: 0, chunks }))).data,
    )
    const outputLevels = levels.map((_, x) => pixels[4 * x + 1])
    assert.ok(
      outputLevels.every((value, x) => value >= (x ? outputLevels[x - 1] + 4 : 150)),
      `${outputLevels}`,
    )
  }
})

// Animations

test('an animation with blank leading frames uses its first non-blank frame', async () => {
  const createSolidPng = (background) =>
    sharp({ create: { width: 48, height: 32, channels: 3, background } })
      .png()
      .toBuffer()
  const photos = await Promise.all([1, 2].map((seed) => createPhoto(48, 32, { seed }).png().toBuffer()))
  const encodeFrame = async (frame) => {
    const pixels = await sharp(frame).raw().toBuffer()
    return deflateSync(
      concatBytes(
        ...Array.from({ length: 32 }, (_, y) => concatBytes([0], pixels.subarray(y * 144, (y + 1) * 144))),
      ),
    )
  }
  const blankFrames = [await createSolidPng('#000'), await createSolidPng('#fff')]
  for (const [frames, expected] of [
    [[...blankFrames, ...photos], photos[0]],
    [photos, photos[0]],
    [blankFrames, blankFrames[0]],
  ]) {
    const createAnimation = () => sharp(frames, { join: { animated: true } })
    const files = [
      await createAnimation().gif().toBuffer(),
      await createAnimation().webp().toBuffer(),
      createApng(48, 32, await Promise.all(frames.map(encodeFrame))),
    ]
    for (const data of files) assert.ok((await computePsnr(expected, (await saveAndRequest(data)).data)) > 26)
  }
})

// Regions

test('a region is cropped from the oriented image, and then resized', async () => {
  const region = { left: 31, top: 53, width: 121, height: 90 }
  for (let orientation = 1; orientation <= 8; orientation++) {
    for (const format of ['jpeg', 'png']) {
      const data = await createPhoto(301, 200).withMetadata({ orientation }).toFormat(format).toBuffer()
      const cropped = await sharp(await sharp(data).rotate().png().toBuffer())
        .extract(region)
        .toBuffer()
      for (const [maxPixels, width] of [
        [1e6, 121],
        [5000, 81],
      ]) {
        const image = await saveAndRequest(data, { region, maxPixels }, { normalize: false })
        assert.equal(image.width, width)
        assert.ok(
          (await computePsnr(await resizeReference(cropped, image), image.data)) > 33,
          `${format} ${orientation}`,
        )
      }
    }
  }
})

test('a region that spans bands is lossless, and has its own variant id', async () => {
  const data = await createScreenshot(1600, 1200).png().toBuffer()
  const [region, shiftedRegion] = [400, 401].map((top) => ({ left: 7, top, width: 300, height: 700 }))
  const image = await saveAndRequest(data, { region })
  assertSameBytes(
    await decodeRgba(image.data),
    await decodeRgba(await sharp(data).extract(region).toBuffer()),
  )
  assert.notEqual(image.variantId, (await saveAndRequest(data, { region: shiftedRegion })).variantId)
})

test('a malformed or out-of-bounds region is refused', async () => {
  const data = await createPhoto(60, 40).withMetadata({ orientation: 6 }).jpeg().toBuffer()
  const fullRegion = { left: 0, top: 0, width: 40, height: 60 }
  await saveAndRequest(data, { region: fullRegion })
  const changes = [
    { left: 1 },
    { width: 60, height: 40 },
    { top: -1 },
    { width: 0 },
    { height: 1.5 },
    { left: 2 ** 32 },
    { top: undefined },
  ]
  for (const region of [...changes.map((change) => ({ ...fullRegion, ...change })), null, 'all'])
    await assert.rejects(
      saveAndRequest(data, { region }, { normalize: false }),
      matchError('INVALID_ATTACHMENT_REF', /region/),
    )
})
