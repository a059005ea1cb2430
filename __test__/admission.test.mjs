import assert from 'node:assert/strict'
import { existsSync } from 'node:fs'
import { test } from 'node:test'
import { deflateSync } from 'node:zlib'
import {
  concatBytes,
  createAnimatedWebp,
  createApng,
  createGifFrame,
  createGifHeader,
  createJpegHeader,
  createJpegSegment,
  createPng,
  createPngChunk,
  createPngHeader,
  createRiffChunk,
  createSolidJpeg,
  createWebp,
  findJpegMarkers,
  IHDR_END_OFFSET,
  insertBytes,
  JPEG_END,
  packJpegBits,
  PNG_END,
  toBE16,
  toBE32,
} from './support/containers.mjs'
import { createNoise, createPhoto } from './support/images.mjs'
import { decodeRgba } from './support/pixels.mjs'
import { getMediaType, HEIGHT, samples, WIDTH } from './support/samples.mjs'
import {
  assertSameBytes,
  computeId,
  createTestStore,
  getHomeDirectory,
  matchError,
  saveNormalized,
} from './support/stores.mjs'

const store = createTestStore()
const {
  'baseline.jpeg': jpeg,
  'progressive.jpeg': progressive,
  'rgb.png': png,
  'animated.gif': gif,
} = samples
const assertRejected = (data, message) =>
  assert.rejects(store.validateImage({ data }), matchError('INVALID_IMAGE', message))

test('the media type and dimensions are detected for every sample', async () => {
  for (const [name, data] of Object.entries(samples)) {
    const expected = {
      attachmentId: computeId(data),
      mediaType: getMediaType(name),
      bytes: data.length,
      width: WIDTH,
      height: HEIGHT,
    }
    assert.deepEqual(await store.saveImage({ data }), expected)
  }
})

test('validateImage writes no file or directory', async () => {
  for (const emptyStore of [createTestStore(), createTestStore({ normalize: true })]) {
    assert.equal(await emptyStore.validateImage({ data: png, mediaType: 'image/png' }), undefined)
    await assert.rejects(emptyStore.saveImage({ data: png.subarray(0, 99) }), matchError('INVALID_IMAGE'))
    assert.equal(existsSync(getHomeDirectory(emptyStore)), false)
  }
})

const rows = concatBytes(...Array(4).fill([0, 1, 2, 3]))
const createTinyPng = (...chunks) => concatBytes(createPngHeader(1, 4), ...chunks, PNG_END)
const standardTables = samples['full-chroma.jpeg']
const findFirstScan = (file) => findJpegMarkers(file, 0xda)[0]
const spectralSelectionOffset = findFirstScan(jpeg) + 11

const nonconformingCases = {
  ...Object.fromEntries(
    Object.entries(samples).map(([name, data]) => [
      `data after a ${name}`,
      [concatBytes(data, 'trailing \xff\xd8\xff\xda data'), data],
    ]),
  ),
  'junk between the markers of a JPEG': [insertBytes(jpeg, findFirstScan(jpeg), 'junk\xff\0\xff\xff'), jpeg],
  'junk between progressive scans': [
    insertBytes(progressive, findJpegMarkers(progressive, 0xc4).at(-1), 'junk'),
    progressive,
  ],
  'junk before a restart marker': [
    insertBytes(
      createSolidJpeg([9, 99, 199]),
      findJpegMarkers(createSolidJpeg([9, 99, 199]), 0xd1)[0],
      'junk',
    ),
    createSolidJpeg([9, 99, 199]),
  ],
  'a restart marker after the last block': [
    insertBytes(samples['grey.jpeg'], -2, [0xff, 0xd0]),
    samples['grey.jpeg'],
  ],
  'a restart marker and junk after a colour scan': [
    insertBytes(samples['rotated-p3.jpeg'], -2, [0xff, 0xd6], 'junk'),
    samples['rotated-p3.jpeg'],
  ],
  'padding before the end of a JPEG': [insertBytes(jpeg, -2, Buffer.alloc(40_000)), jpeg],
  "a phone's data in place of the end marker": [
    concatBytes(jpeg.subarray(0, -2), '\0\0\x01\x0aImage_UTC_Data1500000000000SEFT'),
    jpeg,
  ],
  'zeros for the band of a baseline scan': [
    Buffer.from(jpeg).fill(0, spectralSelectionOffset, spectralSelectionOffset + 3),
    jpeg,
  ],
  'a Motion JPEG frame with no Huffman tables': [
    concatBytes(
      standardTables.subarray(0, findJpegMarkers(standardTables, 0xc4)[0]),
      standardTables.subarray(findFirstScan(standardTables)),
    ),
    standardTables,
  ],
  'a PNG with no IEND': [png.subarray(0, -12), png],
  'a PNG with a damaged text chunk': [
    insertBytes(png, IHDR_END_OFFSET, toBE32(3), 'tEXta\0b', toBE32(0)),
    png,
  ],
  'a PNG with a surplus row': [
    createTinyPng(createPngChunk('IDAT', deflateSync(concatBytes(rows, [0, 0, 0, 0])))),
    createPng(1, 4, [1, 2, 3]),
  ],
  'a PNG with an empty data chunk': [
    createTinyPng(createPngChunk('IDAT'), createPngChunk('IDAT', deflateSync(rows))),
    createPng(1, 4, [1, 2, 3]),
  ],
  'a line break in place of the GIF trailer': [concatBytes(gif.subarray(0, -1), '\r\n'), gif],
  'a GIF with no trailer': [gif.subarray(0, -1), gif],
}

for (const [name, [data, conforming]] of Object.entries(nonconformingCases)) {
  test(`${name} is accepted and decodes to the same pixels`, async () => {
    assertSameBytes((await store.readImage(await store.saveImage({ data }))).data, data)
    assertSameBytes(
      await decodeRgba((await saveNormalized(data)).data),
      await decodeRgba((await saveNormalized(conforming)).data),
    )
  })
}

test('a JPEG truncated between scans is refused, although an end marker follows', async () => {
  for (const offset of findJpegMarkers(progressive, 0xda).slice(1))
    await assertRejected(concatBytes(progressive.subarray(0, offset), JPEG_END), /truncated/)
})

test('a partial download padded with zeros is refused', async () => {
  const original = await createPhoto(320, 240).jpeg().toBuffer()
  for (const end of ['', JPEG_END])
    await assertRejected(
      concatBytes(original.subarray(0, original.length >> 1), Buffer.alloc(500_000), end),
      /truncated|damaged/,
    )
})

test('a sampling factor of zero is refused by validation and by normalization', async () => {
  const data = createSolidJpeg([99])
  data[findJpegMarkers(data, 0xc0)[0] + 11] = 0x10
  await assertRejected(data, /sampling/)
  await assert.rejects(saveNormalized(data), matchError('INVALID_IMAGE', /sampling/))
})

test('tables and scan orders that the pixel decoder rejects also fail validation', async () => {
  const oversubscribedTable = createJpegSegment(0xc4, [0x13, 3], Buffer.alloc(15), [1, 2, 3])
  await assertRejected(insertBytes(jpeg, 2, oversubscribedTable), /Huffman table/)
  const restartInterval = createJpegSegment(0xdd, toBE16(0))
  await assertRejected(
    insertBytes(progressive, findJpegMarkers(progressive, 0xda)[1], ...Array(70).fill(restartInterval)),
    /too many tables/,
  )
  const createScan = (first, last, bits) =>
    concatBytes(createJpegSegment(0xda, [1, 1, 0, first, last, 0]), packJpegBits(bits))
  const header = createJpegHeader(8, 8, 1, { process: 0xc2 })
  const dc = createScan(0, 0, '0000')
  const ac = createScan(1, 63, '0')
  await saveNormalized(concatBytes(header, dc, ac, JPEG_END))
  await assertRejected(concatBytes(header, ac, dc, JPEG_END), /out of order/)
})

test('a missing restart interval is refused', async () => {
  const original = createSolidJpeg([9, 99, 199])
  const [first, second] = [0xd0, 0xd1].map((marker) => findJpegMarkers(original, marker)[0])
  await assertRejected(concatBytes(original.subarray(0, first), original.subarray(second)), /missing/)
})

test('a corrupt later frame in a valid container is refused', async () => {
  const stream = deflateSync(rows)
  await store.validateImage({ data: createApng(1, 4, [stream, stream]) })
  await assertRejected(createApng(1, 4, [stream, stream.subarray(0, -6)]), /truncated/)

  const shortFrame = Buffer.from(createGifFrame(20, 10)).fill(20, 7, 8)
  await assertRejected(
    concatBytes(createGifHeader(20, 20), createGifFrame(20, 20), shortFrame, ';'),
    /truncated/,
  )

  for (const options of [{}, { lossless: true }]) {
    const stillImage = await createNoise(32, 32).webp(options).toBuffer()
    const truncated = createWebp([
      createRiffChunk(stillImage.subarray(12, 16), stillImage.subarray(20, -200)),
    ])
    const [valid, invalid] = [stillImage, truncated].map((frame) => createAnimatedWebp(frame, 32, 32, 1))
    await store.validateImage({ data: valid })
    await assertRejected(
      createWebp([valid.subarray(12), invalid.subarray(invalid.indexOf('ANMF'))]),
      /truncated|damaged/,
    )
  }
})

test('a GIF block with a corrupt introducer is not treated as trailing data', async () => {
  const second = gif.indexOf('!\xf9\x04', gif.indexOf('!\xf9\x04', 0, 'latin1') + 1, 'latin1')
  await assertRejected(Buffer.from(gif).fill('?', second, second + 1), /no known kind/)
})

test("a WebP's alpha is decoded too", async () => {
  const original = await createNoise(64, 64, { channels: 4 }).blur(2).webp().toBuffer()
  const alpha = original.indexOf('ALPH')
  const image = original.indexOf('VP8 ')
  await assertRejected(
    createWebp([
      original.subarray(12, alpha),
      createRiffChunk('ALPH', original.subarray(alpha + 8, image - 100)),
      original.subarray(image),
    ]),
  )
})

test("a PNG's checksums and filter bytes are checked", async () => {
  const stream = deflateSync(rows)
  await assertRejected(createTinyPng(createPngChunk('IDAT', stream.subarray(0, -4), toBE32(1))), /damaged/)
  await assertRejected(createTinyPng(createPngChunk('IDAT', stream).subarray(0, -4), toBE32(1)), /checksum/)
  await assertRejected(
    createTinyPng(createPngChunk('IDAT', deflateSync(Buffer.from(rows).fill(5, 12, 13)))),
    /damaged/,
  )
})

test('the error for an unsupported input names the detected format', async () => {
  const unsupportedInputs = {
    HEIC: concatBytes(toBE32(24), 'ftypheic\0\0\0\0mif1heic'),
    AVIF: await createPhoto(16, 16).avif().toBuffer(),
    BMP: concatBytes('BM', Buffer.alloc(60)),
    TIFF: await createPhoto(16, 16).tiff().toBuffer(),
    SVG: concatBytes('\xef\xbb\xbf<?xml version="1.0"?>\n<svg xmlns="http://www.w3.org/2000/svg"/>'),
    PDF: concatBytes('%PDF-1.7\n'),
    HTML: concatBytes('\n<!DOCTYPE html><title>404</title><svg/>'),
    empty: concatBytes(),
    lossless: createJpegHeader(8, 8, 1, { process: 0xc3 }),
  }
  for (const [name, data] of Object.entries(unsupportedInputs)) await assertRejected(data, new RegExp(name))
})

test('a type mismatch names both media types, and is checked after decoding', async () => {
  await assert.rejects(
    store.saveImage({ data: jpeg, mediaType: 'image/png' }),
    matchError('IMAGE_TYPE_MISMATCH', /image\/png.*image\/jpeg/),
  )
  await assert.rejects(store.saveImage({ data: jpeg.subarray(0, -9), mediaType: 'image/png' }), (error) => {
    return error.code === 'INVALID_IMAGE' && error instanceof Error && error.cause instanceof Error
  })
  await assert.rejects(
    store.saveImage({ data: jpeg, mediaType: 'image/bmp' }),
    matchError('UNSUPPORTED_IMAGE_TYPE', /image\/bmp/),
  )
})
