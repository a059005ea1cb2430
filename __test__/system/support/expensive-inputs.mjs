// Small files that would take unbounded time or memory to decode without limits.

import { deflateSync } from 'node:zlib'
import sharp from 'sharp'
import {
  concatBytes,
  createAnimatedWebp,
  createApng,
  createExif,
  createGifFrame,
  createGifHeader,
  createIccFromTags,
  createJpegHeader,
  createJpegSegment,
  createPng,
  createPngChunk,
  createPngHeader,
  createPngIccChunk,
  IHDR_END_OFFSET,
  insertBytes,
  JPEG_END,
  PNG_END,
  toBE32,
  toLE16,
} from '../../support/containers.mjs'
import { createScreenRecording } from '../../support/images.mjs'
import { samples } from '../../support/samples.mjs'

const { 'baseline.jpeg': jpeg, 'rgb.png': png } = samples
const repeatBytes = (count, part) => Buffer.alloc(count * part.length, part)
const deflateZeros = (length) => deflateSync(Buffer.alloc(length))
const createBlankWebp = (width, height, options) =>
  sharp({ create: { width, height, channels: 3, background: '#fff' } })
    .webp(options)
    .toBuffer()
const createScan = (first, last, bits, data) =>
  concatBytes(createJpegSegment(0xda, [1, 1, 0, first, last, bits]), data)
const createPngWithDeclaredSize = (width, height, options) =>
  concatBytes(createPngHeader(width, height, options), createPngChunk('IDAT', deflateZeros(9999)), PNG_END)
const zlibBomb = deflateZeros(200 << 20)

/** A valid script that sends every coefficient in 14 scans of one bit each. */
const manyScans = Array.from({ length: 63 * 14 }, (_, index) => {
  const coefficient = 1 + Math.floor(index / 14)
  const bit = 13 - (index % 14)
  return createScan(coefficient, coefficient, bit === 13 ? bit : ((bit + 1) << 4) | bit, [0])
})

/** An ICC `mluc` tag whose records all point at one string of `length` bytes. */
const createMlucTag = (recordCount, length) =>
  concatBytes(
    'mluc\0\0\0\0',
    toBE32(recordCount),
    toBE32(12),
    repeatBytes(recordCount, concatBytes('enUS', toBE32(length), toBE32(16 + 12 * recordCount))),
    Buffer.alloc(length, 'a'),
  )
const lookupTable = concatBytes('mft1\0\0\0\0', [3, 3, 64, 0], Buffer.alloc(36 + 2 * 768 + 3 * 64 ** 3))
const createPngWithProfile = (tags) =>
  insertBytes(png, IHDR_END_OFFSET, createPngIccChunk(createIccFromTags(tags)))
const repeatTag = (count, name, body) => Array.from({ length: count }, () => [name, body])

/** For each case: the file, a pattern for the outcome of saving it, and any store options. */
export const expensiveInputs = {
  'a profile whose names all point at one string': [
    createPngWithProfile([['desc', createMlucTag(40_000, 400_000)]]),
    /saved/,
  ],
  'a profile whose tags all point at one list of names': [
    createPngWithProfile(repeatTag(40_000, 'desc', createMlucTag(100, 9000))),
    /saved/,
  ],
  'a profile whose tags all point at one table': [
    createPngWithProfile(repeatTag(40_000, 'A2B0', lookupTable)),
    /saved/,
  ],
  'a GIF screen of 64 MP around one pixel': [
    concatBytes(createGifHeader(8000, 8000), createGifFrame(1, 1), ';'),
    /saved/,
  ],
  'a PNG that is one row of 64 million pixels': [
    createPng(64e6, 1, Buffer.alloc(8e6), { colour: 0, depth: 1 }),
    /1000000 pixels a side/,
    { maxImageDimension: 64e6 },
  ],
  'a PNG that declares 2 billion pixels per side': [
    createPngWithDeclaredSize(2 ** 31 - 1, 2 ** 31 - 1),
    /TOO_MANY_PIXELS/,
  ],
  'a small PNG that declares 64 MP': [
    createPngWithDeclaredSize(8000, 8000, { colour: 6, depth: 16 }),
    /truncated/,
  ],
  'a small JPEG that declares 64 MP': [
    concatBytes(createJpegHeader(8000, 8000, 1), createScan(0, 63, 0, [0]), JPEG_END),
    /truncated/,
  ],
  'a small progressive JPEG that declares 64 MP': [
    concatBytes(
      createJpegHeader(8000, 8000, 1, { process: 0xc2 }),
      createScan(0, 0, 0, [0]),
      createScan(1, 63, 0, [0]),
      JPEG_END,
    ),
    /truncated/,
  ],
  'a small WebP that declares 64 MP': [
    Buffer.from(samples['lossy.webp']).fill(concatBytes(toLE16(8000)), 26, 30),
    /INVALID_IMAGE/,
  ],
  'a small GIF that declares 64 MP': [
    concatBytes(
      createGifHeader(8000, 8000),
      Buffer.from(createGifFrame(9, 9)).fill(concatBytes(toLE16(8000)), 5, 9),
      ';',
    ),
    /truncated/,
  ],
  'a GIF frame far larger than its canvas': [
    concatBytes(createGifHeader(1, 1), createGifFrame(65_535, 65_535), ';'),
    /beyond its 1x1 canvas/,
  ],
  'a WebP frame larger than its canvas': [
    createAnimatedWebp(
      await createBlankWebp(8000, 8000, { lossless: true, effort: 0 }),
      8000,
      8000,
      1,
      [1, 1],
    ),
    /outside the canvas/,
  ],
  'an APNG frame larger than its canvas': [
    concatBytes(
      createPngHeader(1, 1),
      createApng(30_000, 30_000, [deflateZeros(4), zlibBomb]).subarray(IHDR_END_OFFSET),
    ),
    /outside the canvas/,
  ],
  '5,000 full-size GIF frames': [
    concatBytes(createGifHeader(2000, 2000), repeatBytes(5000, createGifFrame(2000, 2000)), ';'),
    /saved/,
  ],
  '5,000 full-size APNG frames': [
    createApng(2000, 2000, Array(5000).fill(deflateZeros(2000 * 251)), { colour: 0, depth: 1 }),
    /frames have 20000000000 pixels/,
  ],
  '5,000 full-size WebP frames': [
    createAnimatedWebp(await createBlankWebp(2000, 2000, { lossless: true }), 2000, 2000, 5000),
    /frames have 20000000000 pixels/,
  ],
  'APNG frames just within the pixel limit': [
    createApng(500, 500, Array(4000).fill(deflateZeros(500 * 2001)), { colour: 6 }),
    /saved/,
  ],
  'WebP frames just within the pixel limit': [
    createAnimatedWebp(await createBlankWebp(500, 500, { lossless: true }), 500, 500, 4000),
    /saved/,
  ],
  'a million tiny frames': [
    concatBytes(createGifHeader(1, 1), repeatBytes(1e6, createGifFrame(1, 1)), ';'),
    /65535 frames/,
  ],
  'thousands of JPEG scans': [
    concatBytes(
      createJpegHeader(8000, 8000, 1, { process: 0xc2 }),
      createScan(0, 0, 0, [0]),
      ...manyScans,
      ...manyScans,
      ...manyScans,
      JPEG_END,
    ),
    /256 scans/,
  ],
  'millions of JPEG segments': [insertBytes(jpeg, 2, repeatBytes(3e6, createJpegSegment(0xfe))), /saved/],
  'millions of PNG data chunks': [
    insertBytes(png, png.indexOf('IDAT') - 4, repeatBytes(2e6, createPngChunk('IDAT'))),
    /saved/,
  ],
  'PNG data that inflates far past its size': [
    concatBytes(createPngHeader(1, 1), createPngChunk('IDAT', zlibBomb), PNG_END),
    /far more data/,
  ],
  'many compressed text chunks': [
    insertBytes(png, IHDR_END_OFFSET, repeatBytes(100, createPngChunk('zTXt', 'a\0\0', zlibBomb))),
    /saved/,
  ],
  'many compressed profiles': [
    insertBytes(png, IHDR_END_OFFSET, repeatBytes(100, createPngChunk('iCCP', 'a\0\0', zlibBomb))),
    /saved/,
  ],
  'EXIF whose directory points to itself': [
    insertBytes(jpeg, 2, createJpegSegment(0xe1, 'Exif\0\0', createExif(6, { next: 8 }))),
    /saved/,
  ],
}

const recording = await createScreenRecording(1920, 1080, 20).gif({ effort: 1 }).toBuffer()
const recordingFrames = recording.subarray(recording.indexOf('!\xf9', 0, 'latin1'), -1)
expensiveInputs['a screen recording of 6,000 frames'] = [
  insertBytes(recording, -1, repeatBytes(299, recordingFrames)),
  /saved/,
]
