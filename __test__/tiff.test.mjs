// TIFF variants, camera raw files, and the limits on TIFF decoding.

import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { test } from 'node:test'
import { deflateSync, zstdCompressSync } from 'node:zlib'
import { inspectImage } from 'dsh-attachment-native'
import sharp from 'sharp'
import { concatBytes, createJpegSegment, insertBytes } from './support/containers.mjs'
import { CHECKERBOARD } from './support/converted.mjs'
import { createBox } from './support/heif.mjs'
import { assertNear, readPixel } from './support/pixels.mjs'
import { assertCellColours, COLOURS, createQuadrants, HEIGHT, WIDTH } from './support/quadrants.mjs'
import { createTestStore, matchError, saveNormalized } from './support/stores.mjs'
import {
  colourTiffs,
  createFax,
  createGreyTags,
  createMeasurementTiff,
  encodeJpegTiles,
  encodeQuadrants,
  FAX_ROWS,
  faxTiffs,
  PREVIEW_SIZE,
  previewContainers,
  previewJpeg,
  RGB_TAGS,
  SENSOR_IFD,
  sparseTiff,
  THUMBNAIL_IFD,
  tiffSeeds,
} from './support/tiff-fixtures.mjs'
import { encodeSamples, FAX_CODES, toRationals, writeTiff } from './support/tiff-writer.mjs'
import { getSourcePath } from './support/views.mjs'

const store = createTestStore({ normalize: true })
const assertRejected = (data, message) =>
  assert.rejects(store.validateImage({ data }), matchError('INVALID_IMAGE', message))
const toGreys = (levels) => levels.map((level) => [level, level, level])
const viewRegion = async (data, region) => (await store.viewImage({ data }, { region })).views[0].data
const decodeGrey = (data) => sharp(data).extractChannel(0).raw().toBuffer()

for (const [files, colours] of [
  [colourTiffs, COLOURS],
  [faxTiffs, CHECKERBOARD],
]) {
  for (const [name, data] of Object.entries(files)) {
    test(`a TIFF with ${name} has the right pixels`, async () => {
      await assertCellColours(await saveNormalized(data), colours)
    })
  }
}

for (const [name, createFile] of Object.entries(previewContainers)) {
  test(`${name} gives its largest colour image as its only page, with its orientation`, async () => {
    await assertCellColours(await saveNormalized(createFile(previewJpeg)), COLOURS, PREVIEW_SIZE)
    const data = createFile(previewJpeg, { 274: 6 })
    const rotatedColours = [2, 0, 3, 1].map((index) => COLOURS[index])
    await assertCellColours(await saveNormalized(data), rotatedColours, {
      width: PREVIEW_SIZE.height,
      height: PREVIEW_SIZE.width,
    })
    assert.equal((await store.viewImage({ data })).frameCount, 1)
    assert.equal((await inspectImage({ data })).frames, 1)
  })
}

test('camera raw can be declared with the media type that a browser gives it', async () => {
  const data = Object.values(previewContainers)[0](previewJpeg)
  for (const mediaType of ['image/x-adobe-dng', 'image/x-nikon-nef', 'image/x-sony-arw'])
    assert.equal((await store.saveImage({ data, mediaType })).width, PREVIEW_SIZE.width)
  await assert.rejects(store.saveImage({ data, mediaType: 'image/x-raw' }), {
    code: 'UNSUPPORTED_IMAGE_TYPE',
    message: /Omit mediaType/,
  })
})

test('camera raw without a preview is refused as camera raw, and can still be inspected', async () => {
  const data = writeTiff({ ...THUMBNAIL_IFD, 330: SENSOR_IFD, 34853: { 2: toRationals(51, 30, 0) } })
  await assertRejected(data, /camera raw with only a 160x120 thumbnail/)
  assert.equal((await inspectImage({ data })).hasLocation, true)
  await assertRejected(writeTiff(SENSOR_IFD), /camera raw with no readable preview/)
  await assertRejected(writeTiff({ 254: 1, 330: SENSOR_IFD }), /camera raw/)
})

test('camera raw in another container is named', async () => {
  for (const [signature, name] of [
    [createBox('ftyp', 'crx \0\0\0\x01crx isom'), 'CR3'],
    ['FUJIFILMCCD-RAW 0201', 'RAF'],
    ['IIRO', 'ORF'],
    ['MMOR', 'ORF'],
    ['IIU\0', 'RW2'],
    ['II\x1a\0\0\0HEAPCCDR', 'CRW'],
    ['FOVb', 'X3F'],
  ])
    await assertRejected(
      concatBytes(signature, Buffer.alloc(64)),
      new RegExp(`is camera raw \\(\\w+ ${name}\\)`),
    )
})

test('a document starts at its first full-resolution page, even if a later one is larger', async () => {
  const createPage = (width, level) => ({
    ...createGreyTags('Uint8'),
    256: width,
    273: deflateSync(Buffer.alloc(width * HEIGHT, level)),
  })
  const pages = [createPage(WIDTH, 90), createPage(9 * WIDTH, 200)]
  for (const data of [writeTiff(...pages), writeTiff(THUMBNAIL_IFD, pages[0], THUMBNAIL_IFD, pages[1])]) {
    await assertCellColours(await saveNormalized(data), toGreys([90, 90, 90, 90]))
    assert.deepEqual(
      (await store.viewImage({ data })).views.map((view) => view.width),
      [WIDTH, 9 * WIDTH],
    )
  }
})

test('a first page without a thumbnail flag is skipped if it is a miniature of the second', async () => {
  const createPage = ([width, height]) => ({
    ...createGreyTags('Uint8'),
    256: width,
    257: height,
    273: deflateSync(Buffer.alloc(width * height, 90)),
  })
  for (const [firstSize, expectedWidths] of [
    [[160, 120], [900]],
    [
      [120, 160],
      [120, 900],
    ],
    [
      [300, 200],
      [300, 900],
    ],
  ]) {
    const data = writeTiff(...[firstSize, [900, 600]].map(createPage))
    assert.equal((await store.saveImage({ data })).width, expectedWidths[0])
    assert.deepEqual(
      (await store.viewImage({ data })).views.map((view) => view.width),
      expectedWidths,
    )
  }
})

test('a thumbnail does not replace an image that is missing or not supported', async () => {
  await assertRejected(writeTiff({ ...THUMBNAIL_IFD, 330: 1e6 }), /IFD is truncated/)
  await assertRejected(writeTiff(THUMBNAIL_IFD, { ...THUMBNAIL_IFD, 254: 0, 259: 34712 }), /JPEG 2000/)
})

test('float, signed and 32-bit samples are stretched to their range, without those that hold no data', async () => {
  for (const [type, values, levels, tags] of [
    ['Float32', [100, 600, 1100, 1600], [0, 85, 170, 255]],
    ['Float64', [-3e-6, -1e-6, 1e-6, 3e-6], [0, 85, 170, 255]],
    ['Float32', [0.2, 0.4, 0.6, 0.8], [51, 102, 153, 204]],
    ['Float16', [NaN, 10, 20, 50], [0, 0, 64, 255]],
    ['Float32', [-Infinity, 10, 50, Infinity], [0, 0, 255, 255]],
    ['Float32', [-3.4e38, 10, 20, 50], [0, 0, 64, 255]],
    ['Float32', [-9999, 10, 20, 50], [0, 0, 64, 255]],
    ['Float32', [5000.1, 10, 20, 50], [0, 0, 64, 255], { 42113: '5000.1' }],
    ['Int16', [-32768, -10, 0, 30], [0, 0, 64, 255]],
    ['Int8', [-3, -1, 1, 3], [0, 85, 170, 255]],
    ['Int32', [0, 1, 2, 3], [255, 170, 85, 0], { 262: 0 }],
    ['Uint32', [0, 100, 200, 300], [0, 85, 170, 255]],
  ])
    await assertCellColours(
      await saveNormalized(createMeasurementTiff(values, type, tags)),
      toGreys(levels),
      { tolerance: 1 },
    )
})

test('the highlights of an HDR image are clipped, and do not darken the rest', async () => {
  const values = COLOURS.map((colour) => colour.map((level) => level / 255)).with(3, [4, 4, 4])
  const data = createMeasurementTiff(values, 'Float16', { 262: 2, 277: 3 })
  await assertCellColours(await saveNormalized(data), COLOURS.with(3, [255, 255, 255]))
})

test("a region has its page's range, which excludes the padding of tiles", async () => {
  const tiles = [100, 600, 1100, 1600].map((value, index) => {
    const isPadding = (position) => index % 2 === 1 && position % 64 >= 32
    return deflateSync(
      encodeSamples(
        Array.from({ length: 64 * 32 }, (_, position) => (isPadding(position) ? 1e6 : value)),
        'Float32',
      ),
    )
  })
  const data = writeTiff({ ...createGreyTags('Float32'), 322: 64, 323: 32, 324: tiles })
  assertNear(
    await readPixel(await viewRegion(data, { left: 64, top: 0, width: 32, height: 32 }), 9, 9),
    [85],
    2,
  )
})

test('pixels that are not square are corrected by enlarging one axis', async () => {
  const createResolution = (horizontal, vertical) => ({
    282: toRationals(horizontal),
    283: toRationals(vertical),
  })
  for (const [horizontal, vertical, size] of [
    [204, 98, { height: 133 }],
    [200, 300, { width: 144 }],
    [204, 196, {}],
    [300, 1, {}],
    [0, 0, {}],
  ]) {
    const tags = createResolution(horizontal, vertical)
    await assertCellColours(
      await saveNormalized(createFax(FAX_ROWS.join(FAX_CODES.eol), tags)),
      CHECKERBOARD,
      size,
    )
    await assertCellColours(
      await saveNormalized(writeTiff({ ...RGB_TAGS, 273: encodeQuadrants(COLOURS), ...tags })),
      COLOURS,
      size,
    )
  }

  // Several bands, in which each row's level is its index.
  const strips = Array.from({ length: 250 }, (_, level) => deflateSync(Buffer.alloc(2000, level)))
  const data = writeTiff({
    ...createGreyTags('Uint8'),
    256: 2000,
    257: 250,
    273: strips,
    278: 1,
    ...createResolution(27, 10),
  })
  const levels = await decodeGrey((await saveNormalized(data)).data)
  assert.equal(levels.length, 2000 * 675)
  for (let y = 0; y < 675; y++) assertNear([levels[2000 * y]], [(y + 0.5) / 2.7 - 0.5], 1)
  assertNear(
    await readPixel(await viewRegion(data, { left: 0, top: 541, width: 40, height: 40 }), 9, 0),
    [200],
    2,
  )
})

test('a bad fax row is replaced with the one above, and no other row moves', async () => {
  const [actual, expected] = await Promise.all(
    ['bad-rows', 'no-first-eol'].map(async (name) => decodeGrey((await saveNormalized(faxTiffs[name])).data)),
  )
  assert.deepEqual(actual.subarray(WIDTH), expected.subarray(WIDTH))
})

test('Group 4 rows that refer to zero-length runs are decoded as libtiff decodes them', async () => {
  const data = faxTiffs['zero-length-runs']
  assert.deepEqual(await decodeGrey((await saveNormalized(data)).data), await decodeGrey(data))
})

test('a TIFF that lacks image data is refused', async () => {
  const halfFax = FAX_ROWS.slice(0, HEIGHT / 2).join(FAX_CODES.eol)
  const strip = encodeQuadrants(COLOURS)
  const jpegStrips = await encodeJpegTiles(createQuadrants(), WIDTH, 32)
  for (const [data, message] of [
    [createFax(halfFax), /fax data is truncated/],
    [createFax([halfFax, '0'.repeat(4000)]), /fax data is truncated/],
    [createFax([halfFax, FAX_CODES.eol.repeat(6)]), /fax data is truncated/],
    [createFax(FAX_CODES.eol.repeat(2 * HEIGHT)), /rows are invalid/],
    [createFax(['1'.repeat(9), FAX_CODES.eol.repeat(2)], { 259: 4, 279: 0 }), /fax data is truncated/],
    [writeTiff({ ...RGB_TAGS, 273: strip.subarray(9), 279: 0 }), /truncated/],
    [writeTiff({ ...RGB_TAGS, 273: [strip, 0], 278: 32 }), /strip 1 is missing/],
    [writeTiff({ ...RGB_TAGS, 322: 96, 323: 32, 324: [0, 0] }), /image data is missing/],
    [writeTiff({ ...RGB_TAGS, 259: 50000, 273: zstdCompressSync(strip).subarray(0, -4) }), /Zstandard/],
    [
      writeTiff({ ...RGB_TAGS, 259: 7, 273: [jpegStrips[0].subarray(0, -30), jpegStrips[1]], 278: 32 }),
      /truncated|damaged/,
    ],
    [previewContainers.nef(previewJpeg.subarray(0, -300)), /truncated/],
  ])
    await assertRejected(data, message)
})

test('sparse tiles are black', async () => {
  await assertCellColours(await saveNormalized(sparseTiff), toGreys([200, 0, 0, 200]))
})

test('large strips are streamed with each compression, and their checksums are verified', async () => {
  const size = { width: 1504, height: 2810 }
  const pixels = Buffer.alloc(size.width * size.height)
  for (let y = 0; y < size.height; y++) pixels.fill(y % 251, y * size.width + (y % 700), (y + 1) * size.width)
  const strips = [pixels.subarray(0, 1411 * size.width), pixels.subarray(1411 * size.width)]
  const tags = { ...createGreyTags('Uint8'), 256: size.width, 257: size.height, 278: 1411 }
  const deflatedStrips = strips.map((strip) => deflateSync(strip))
  const createImage = () => sharp(pixels, { raw: { ...size, channels: 1 } }).toColourspace('b-w')
  const region = { left: 300, top: 1300, width: 500, height: 300 }
  const expected = await viewRegion(await createImage().tiff({ compression: 'deflate' }).toBuffer(), region)
  for (const data of [
    writeTiff({ ...tags, 259: 1, 273: strips }),
    writeTiff({ ...tags, 273: deflatedStrips }),
    writeTiff({ ...tags, 259: 50000, 273: strips.map((strip) => zstdCompressSync(strip)) }),
    await createImage().tiff({ compression: 'lzw', tileHeight: 1408 }).toBuffer(),
    await createImage().tiff({ compression: 'packbits', tileHeight: 1408 }).toBuffer(),
  ])
    assert.deepEqual(await viewRegion(data, region), expected)

  const [first, last] = deflatedStrips
  await assertRejected(writeTiff({ ...tags, 273: [first.subarray(0, -2), last] }), /before the checksum/)
  await assertRejected(
    writeTiff({ ...tags, 273: [concatBytes(first.subarray(0, -4), [0, 0, 0, 0]), last] }),
    /Deflate/,
  )
})

test('a 70 MP scan in one strip is within the default limits', async () => {
  const strip = deflateSync(Buffer.alloc(7000 * 10_000 * 3, 200), { level: 1 })
  const data = writeTiff({ ...RGB_TAGS, 256: 7000, 257: 10_000, 259: 8, 273: strip })
  assert.deepEqual((await store.saveImage({ data })).originalDimensions, { width: 7000, height: 10_000 })
})

test('the decoded work of strips that share data is bounded by the file length', async () => {
  const createSharedStrips = (tags, bytesPerPixel) => {
    const strip = deflateSync(Buffer.alloc(16_384 * 16 * bytesPerPixel))
    return writeTiff({
      ...RGB_TAGS,
      256: 16_384,
      257: 16_384,
      259: 8,
      273: Array(1024).fill(strip),
      278: 16,
      ...tags,
    })
  }
  await assertRejected(
    createSharedStrips({ 258: 32, 277: 8, 339: 3 }, 32),
    /expand too far.* for file length \d+/,
  )
  await assertRejected(createSharedStrips({ 258: 1, 277: 8 }, 1), /expand too far/)
  const view = await viewRegion(createSharedStrips({}, 3), { left: 0, top: 0, width: 40, height: 40 })
  assertNear(await readPixel(view, 9, 9), [0, 0, 0], 0)
})

test('the source of each kind gives the views of its input, and has no metadata', async () => {
  const SECRET = 'Jane Doe, 12 Elm Street'
  const exif = concatBytes('Exif\0\0', writeTiff({ 315: SECRET, 34853: { 2: toRationals(51, 30, 0) } }))
  const segments = [createJpegSegment(0xe1, exif), createJpegSegment(0xfe, SECRET)]
  const preview = concatBytes(insertBytes(previewJpeg, 2, ...segments), SECRET)
  const inputs = [
    ...Object.entries(tiffSeeds),
    [
      'truncated resolution',
      createFax(FAX_ROWS.join(FAX_CODES.eol), {
        282: { ...toRationals(204), count: 1e6 },
        283: toRationals(98),
      }),
    ],
    ...Object.entries(previewContainers).map(([name, createFile]) => [
      name,
      createFile(preview, { 274: 8, 315: SECRET }),
    ]),
    [
      'unbounded strip',
      writeTiff({ ...RGB_TAGS, 259: 8, 273: deflateSync(encodeQuadrants(COLOURS)), 279: 0, 315: SECRET }),
    ],
  ]
  const smallStore = createTestStore({ normalize: true, normalizedImageMaxPixels: 2000 })
  for (const [name, data] of inputs) {
    const ref = await smallStore.saveImage({ data })
    assert.deepEqual(await smallStore.viewImage(ref), await smallStore.viewImage({ data }), name)
    const source = readFileSync(getSourcePath(smallStore, ref))
    assert.equal(source.includes(SECRET) || source.includes('Exif'), false, name)
  }
})
