// Input-only formats: tests common to all six, and those specific to BMP, ICO, TIFF and JPEG XL.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { brotliCompressSync } from 'node:zlib'
import { inspectImage } from 'dsh-attachment-native'
import Plugin from 'dsh-attachment-native/plugin'
import sharp from 'sharp'
import {
  concatBytes,
  createIccProfile,
  createJpegHeader,
  JPEG_END,
  toBE16,
  toBE32,
  toLE32,
} from './support/containers.mjs'
import {
  bilevelFixtures,
  CHECKERBOARD,
  convertedFixtures,
  opaqueFixtures,
  readEncodedFixture,
  TIFF_TAGS,
  translucentFixtures,
} from './support/converted.mjs'
import { createBox } from './support/heif.mjs'
import { createPhoto, createRandom } from './support/images.mjs'
import { assertNormalized, computePsnr } from './support/pixels.mjs'
import {
  assertCellColours,
  COLOURS,
  createQuadrantRows,
  createQuadrants,
  HEIGHT,
  TRANSLUCENT_COLOURS,
  WIDTH,
} from './support/quadrants.mjs'
import { createBmp, createIco, createIconDib, createTiff, packBgra } from './support/rasters.mjs'
import {
  createTempDirectory,
  createTestStore,
  listFiles,
  matchError,
  mountPlugin,
  saveNormalized,
} from './support/stores.mjs'

const store = createTestStore({ normalize: true })
const getFormat = (name) => name.split('.').at(-1)
const assertRejected = (data, message) =>
  assert.rejects(store.validateImage({ data }), matchError('INVALID_IMAGE', message))
const ROTATED = [[2, 0, 3, 1].map((index) => COLOURS[index]), { width: HEIGHT, height: WIDTH }]

for (const [files, colours] of [
  [opaqueFixtures, COLOURS],
  [translucentFixtures, TRANSLUCENT_COLOURS],
  [bilevelFixtures, CHECKERBOARD],
]) {
  for (const [name, data] of Object.entries(files)) {
    test(`${name} normalizes to the expected colours`, async () => {
      const image = await saveNormalized(data)
      await assertNormalized(image)
      await assertCellColours(image, colours)
      const { format, width, height, hasAlpha, hasLocation } = await inspectImage({ data })
      assert.deepEqual([format, width, height, hasLocation], [getFormat(name), WIDTH, HEIGHT, false])
      assert.equal(hasAlpha, /alpha|animated|\.ico/.test(name) || files === translucentFixtures)
    })
  }
}

const FORMAT_CASES = [
  ['plain.heic', 'HEIC', 'image/heif'],
  ['plain.avif', 'AVIF', 'image/avif'],
  ['top-down.bmp', 'BMP', 'image/x-ms-bmp'],
  ['lzw.tiff', 'TIFF', 'Image/TIFF; application=faxbw'],
  ['palette.ico', 'ICO', 'image/x-icon'],
  ['lossy.jxl', 'JPEG XL', 'image/jxl'],
]

test('exact storage refuses each format by content and by media type, and suggests normalize', async () => {
  const exactStore = createTestStore()
  for (const [name, displayName, mediaType] of FORMAT_CASES) {
    const data = convertedFixtures[name]
    await assert.rejects(
      exactStore.saveImage({ data }),
      matchError('INVALID_IMAGE', new RegExp(`is ${displayName}, .* normalize`)),
    )
    await assert.rejects(
      exactStore.saveImage({ data, mediaType }),
      matchError('UNSUPPORTED_IMAGE_TYPE', /normalize/),
    )
    assert.equal((await store.saveImage({ data, mediaType })).width, WIDTH)
  }
  assert.deepEqual(listFiles(exactStore.root), [])
})

test('the plugin accepts each format under any declared type, and advertises only the four stored types', async () => {
  const plugin = await mountPlugin(Plugin, { dshHome: createTempDirectory() })
  assert.deepEqual(plugin.imageLimits.mediaTypes, ['image/png', 'image/jpeg', 'image/webp', 'image/gif'])
  for (const [name] of FORMAT_CASES) {
    const ref = await plugin.saveImage({ data: convertedFixtures[name], mediaType: 'image/png' })
    await assertCellColours({ ...ref, data: (await plugin.readImage(ref)).data })
  }
})

test('SVG and PDF are refused by name when normalizing too', async () => {
  await assertRejected(
    concatBytes('<svg xmlns="http://www.w3.org/2000/svg"/>'),
    /is SVG, and only PNG, .* JPEG XL are/,
  )
  await assertRejected(concatBytes('%PDF-1.7\n'), /is PDF/)
})

test('a file truncated at any offset is refused', async () => {
  for (const [name, data] of Object.entries(convertedFixtures)) {
    const step = Math.ceil(data.length / 40)
    // The last bytes may be padding, an end marker or a resolution tag.
    const optionalTailLength = { tiff: 24, bmp: name.startsWith('rle') ? 2 : 0 }[getFormat(name)] ?? 0
    for (let length = data.length - optionalTailLength - 1; length > 0; length -= step) {
      const outcome = store.validateImage({ data: data.subarray(0, length) })
      await assert.rejects(outcome, matchError('INVALID_IMAGE'), `${name} at ${length} of ${data.length}`)
    }
  }
})

test('a corrupted file is accepted or refused, and never causes an internal error', async () => {
  const randomInt = createRandom(7)
  for (const [name, original] of Object.entries(convertedFixtures)) {
    for (let iteration = 0; iteration < 12; iteration++) {
      const data = Buffer.from(original)
      data[randomInt(iteration % 2 ? data.length : Math.min(data.length, 400))] = randomInt(256)
      const code = await store.validateImage({ data }).then(
        () => 'accepted',
        (error) => error.code,
      )
      assert.match(code, /^(accepted|INVALID_IMAGE|IMAGE_TOO_MANY_PIXELS|IMAGE_DIMENSION_TOO_LARGE)$/, name)
    }
  }
})

test('maxImagePixels applies to each format', async () => {
  const [limitedStore, sufficientStore] = [-1, 0].map((delta) =>
    createTestStore({ normalize: true, maxImagePixels: WIDTH * HEIGHT + delta }),
  )
  for (const [name] of FORMAT_CASES) {
    await assert.rejects(
      limitedStore.validateImage({ data: convertedFixtures[name] }),
      matchError('IMAGE_TOO_MANY_PIXELS'),
    )
    await sufficientStore.validateImage({ data: convertedFixtures[name] })
  }
})

test('a multi-band image decodes losslessly at any thread count', async () => {
  const image = createPhoto(701, 903)
  const pixels = await image.raw().toBuffer()
  const rows = Array.from({ length: 903 }, (_, y) =>
    Array.from({ length: 701 }, (__, x) => packBgra(pixels.subarray(3 * (701 * y + x)).subarray(0, 3))),
  )
  const tiffs = [{ compression: 'lzw' }, { compression: 'deflate', tile: true }].map((options) =>
    image.clone().tiff(options).toBuffer(),
  )
  const expected = await image.clone().png().toBuffer()
  for (const data of [
    createBmp(rows, { bits: 24 }),
    createBmp(rows, { bits: 32, topDown: true }),
    ...(await Promise.all(tiffs)),
  ]) {
    for (const imageCompressionConcurrency of [1, 4])
      assert.equal(
        await computePsnr((await saveNormalized(data, { imageCompressionConcurrency })).data, expected),
        Infinity,
      )
  }
})

test("a BMP's embedded profile is applied", async () => {
  const profile = createIccProfile({ gamma: 1 })
  const tail = concatBytes('DEBM', Buffer.alloc(52), toLE32(124 + 3 * WIDTH * HEIGHT), toLE32(profile.length))
  const rows = createQuadrantRows(Array(4).fill(packBgra([55, 55, 55])))
  const data = concatBytes(createBmp(rows, { bits: 24, header: 124, masks: [0, 0, 0, 0], tail }), profile)
  await assertCellColours(await saveNormalized(data), Array(4).fill([128, 128, 128]))
  await assertRejected(data.subarray(0, -1), /truncated/)
})

test('an ICO decodes its largest entry with the highest bit depth, and applies its mask', async () => {
  const smallEntry = await createPhoto(32, 32).png().toBuffer()
  const mask = createQuadrantRows([0, 1, 0, 0])
  const oneBitEntry = createIconDib(createQuadrantRows([0, 0, 0, 0]), mask, {
    bits: 1,
    palette: COLOURS.slice(0, 2),
  })
  const trueColourEntry = createIconDib(createQuadrantRows(COLOURS.map(packBgra)), mask, { bits: 24 })
  await assertCellColours(
    await saveNormalized(createIco(smallEntry, trueColourEntry, oneBitEntry, smallEntry)),
    COLOURS.with(1, [0, 0, 0, 0]),
  )
})

test("a TIFF's orientation is applied, and its location is detected and removed", async () => {
  const xmp = '<x:xmpmeta xmlns:x="adobe:ns:meta/" exif:GPSLatitude="51,30.04N"/>'
  const rotated = await createQuadrants()
    .withMetadata({ orientation: 6 })
    .withXmp(xmp)
    .tiff({ compression: 'lzw' })
    .toBuffer()
  const image = await saveNormalized(rotated)
  await assertNormalized(image)
  await assertCellColours(image, ...ROTATED)
  assert.deepEqual(await inspectImage({ data: rotated }), {
    format: 'tiff',
    width: WIDTH,
    height: HEIGHT,
    frames: 1,
    hasAlpha: false,
    hasLocation: true,
    orientation: 6,
  })
})

test('a TIFF decodes its first page; later pages are counted, validated and searched for a location', async () => {
  const createPage = (level, tags) => [
    [Buffer.alloc(WIDTH * HEIGHT, level)],
    { ...TIFF_TAGS, 258: 8, 262: 1, ...tags },
  ]
  const data = createTiff(createPage(90), createPage(200), createPage(30))
  await assertCellColours(await saveNormalized(data), Array(4).fill([90, 90, 90]))
  assert.equal((await inspectImage({ data })).frames, 3)
  await assertRejected(data.subarray(0, -2000), /truncated/)

  const createGpsIfd = (degrees) =>
    concatBytes(toBE16(1), toBE16(2), toBE16(5), toBE32(1), toBE32(26), toBE32(0), toBE32(degrees), toBE32(1))
  for (const degrees of [0, 51]) {
    const file = createTiff(createPage(90), createPage(90), createPage(90, { 34853: 8 }))
    createGpsIfd(degrees).copy(file, 8)
    assert.equal((await inspectImage({ data: file })).hasLocation, degrees > 0)
  }
})

test("a CMYK TIFF matches sharp's output, with LZW or JPEG compression", async () => {
  for (const compression of ['lzw', 'jpeg']) {
    const data = await createQuadrants()
      .withIccProfile('cmyk')
      .toColourspace('cmyk')
      .tiff({ compression, quality: 95 })
      .toBuffer()
    assert.ok(
      (await computePsnr((await saveNormalized(data)).data, await sharp(data).png().toBuffer())) > 28,
      compression,
    )
  }
})

test('a TIFF whose tiles or strips exceed its declared size is refused', async () => {
  const tags = { ...TIFF_TAGS, 258: 8, 262: 1 }
  await assertRejected(
    createTiff([[Buffer.alloc(99)], { ...tags, 322: 60_000, 323: 60_000 }]),
    /tiles are far larger/,
  )
  const oversizedJpeg = concatBytes(createJpegHeader(60_000, 60_000, 1), JPEG_END)
  await assertRejected(createTiff([[oversizedJpeg], { ...tags, 259: 7 }]), /another size/)
})

test('an unreadable TIFF orientation tag is ignored', async () => {
  const data = createTiff([[Buffer.alloc(WIDTH * HEIGHT, 90)], { ...TIFF_TAGS, 258: 8, 262: 1, 274: 6 }])
  data.writeUInt32BE(1e6, data.indexOf(concatBytes(toBE16(274), toBE16(4))) + 4)
  await assertCellColours(await saveNormalized(data), Array(4).fill([90, 90, 90]))
})

test('the error for an unsupported TIFF names the feature', async () => {
  await assertRejected(createTiff([[Buffer.alloc(99)], { ...TIFF_TAGS, 259: 34712 }]), /compression 34712/)
  await assertRejected(createTiff([[Buffer.alloc(99)], { ...TIFF_TAGS, 258: 8, 262: 10, 277: 3 }]), /ITU Lab/)
})

test('a JPEG recompressed as JPEG XL has its orientation applied and its location removed', async () => {
  const data = readEncodedFixture('from-jpeg.jxl')
  const image = await saveNormalized(data)
  const { orientation, hasLocation } = await inspectImage({ data })
  assert.deepEqual([orientation, hasLocation], [6, true])
  await assertNormalized(image)
  await assertCellColours(image, ...ROTATED)
})

test('JPEG XL: frames are counted, and a location is found in a compressed box', async () => {
  assert.equal((await inspectImage({ data: readEncodedFixture('animated.jxl') })).frames, 2)
  for (const [value, expected] of [
    ['51,30.04N', true],
    ['0,0.0N', false],
  ]) {
    const xmp = brotliCompressSync(`<x exif:GPSLatitude="${value}"/>`.repeat(9))
    const data = concatBytes(readEncodedFixture('lossless.jxl'), createBox('brob', 'xml ', xmp))
    assert.equal((await inspectImage({ data })).hasLocation, expected)
    await assertCellColours(await saveNormalized(data), TRANSLUCENT_COLOURS)
  }
})
