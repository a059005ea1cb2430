// A marker string is embedded wherever a format can carry extra data, and must not appear in any output.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { deflateSync } from 'node:zlib'
import Plugin from 'dsh-attachment-native/plugin'
import {
  concatBytes,
  createAdobeSegment,
  createExif,
  createIccProfile,
  createJpegSegment,
  createPng,
  createPngChunk,
  createPngHeader,
  createRiffChunk,
  createVp8xChunk,
  createWebp,
  findJpegMarkers,
  IHDR_END_OFFSET,
  insertBytes,
  PNG_END,
  toBE32,
  toLE24,
} from './support/containers.mjs'
import { assertNormalized } from './support/pixels.mjs'
import { HEIGHT, samples, WIDTH } from './support/samples.mjs'
import { createTempDirectory, createTestStore, mountPlugin } from './support/stores.mjs'

const SECRET = 'GPS-51.5007N-0.1246W'.padEnd(24, '!')
const {
  'baseline.jpeg': jpeg,
  'progressive.jpeg': progressive,
  'rgb.png': png,
  'lossy.webp': webp,
  'animated.gif': gif,
} = samples

const exif = createExif(1, { tail: SECRET })
const embedInJpeg = (marker, ...body) => insertBytes(jpeg, 2, createJpegSegment(marker, ...body))
const embedInPng = (type, ...body) => insertBytes(png, IHDR_END_OFFSET, createPngChunk(type, ...body))
const embedInWebp = (flags, type, body) =>
  createWebp([createVp8xChunk(flags, WIDTH, HEIGHT), webp.subarray(12), createRiffChunk(type, body)])
const createPngWithStream = (stream) =>
  concatBytes(createPngHeader(1, 1), createPngChunk('IDAT', stream), PNG_END)
const row = Buffer.from([0, 1, 2, 3])
const { 'lossless.webp': lossless, 'lossy-alpha.webp': withAlpha } = samples
const getChunkBody = (file, type) =>
  file.subarray(file.indexOf(type) + 8).subarray(0, file.readUInt32LE(file.indexOf(type) + 4))
const createWebpWithAlpha = (...alpha) =>
  createWebp([
    createVp8xChunk(0x10, WIDTH, HEIGHT),
    createRiffChunk('ALPH', ...alpha),
    createRiffChunk('VP8 ', getChunkBody(withAlpha, 'VP8 ')),
  ])

/** A lossy frame's first three bytes hold the length of its first partition. */
function embedAfterFirstPartition(frame) {
  const tag = frame.readUIntLE(0, 3)
  return concatBytes(
    toLE24(tag + (SECRET.length << 5)),
    insertBytes(frame, 10 + (tag >> 5), SECRET).subarray(3),
  )
}

const profile = concatBytes(createIccProfile({ gamma: 2.2 }), SECRET)

const cases = {
  'JPEG EXIF': embedInJpeg(0xe1, 'Exif\0\0', exif),
  'JPEG EXIF thumbnail': embedInJpeg(0xe1, 'Exif\0\0', createExif(1), embedInJpeg(0xfe, SECRET)),
  'JPEG XMP': embedInJpeg(0xe1, 'http://ns.adobe.com/xap/1.0/\0', SECRET),
  'JPEG IPTC': embedInJpeg(0xed, 'Photoshop 3.0\0', SECRET),
  'JPEG comment': embedInJpeg(0xfe, SECRET),
  'JPEG profile': embedInJpeg(0xe2, 'ICC_PROFILE\0\x01\x01', profile),
  'JFIF thumbnail': embedInJpeg(0xe0, 'JFIF\0', [1, 1, 0, 0, 1, 0, 1, 8, 1], SECRET),
  'JFXX thumbnail': embedInJpeg(0xe0, 'JFXX\0\x10', SECRET),
  'the tail of an Adobe segment': embedInJpeg(0xee, createAdobeSegment(1).subarray(4), SECRET),
  'an unknown JPEG segment': embedInJpeg(0xeb, SECRET),
  'junk between JPEG markers': insertBytes(jpeg, findJpegMarkers(jpeg, 0xda)[0], SECRET),
  'the tail of a JPEG scan': insertBytes(jpeg, -2, SECRET),
  'a comment between JPEG scans': insertBytes(
    progressive,
    findJpegMarkers(progressive, 0xda).at(-1),
    createJpegSegment(0xfe, SECRET),
  ),
  'a table after the last JPEG scan': insertBytes(
    progressive,
    -2,
    createJpegSegment(0xdb, [3], SECRET.padEnd(64, '!')),
  ),
  'a gain map after a JPEG': concatBytes(embedInJpeg(0xe2, 'MPF\0'), embedInJpeg(0xfe, SECRET)),
  'PNG EXIF': embedInPng('eXIf', exif),
  'PNG text': embedInPng('tEXt', 'Comment\0', SECRET),
  'PNG compressed text': embedInPng('zTXt', 'Comment\0\0', deflateSync(SECRET, { level: 0 })),
  'PNG XMP': embedInPng('iTXt', 'XML:com.adobe.xmp\0\0\0\0\0', SECRET),
  'the name of a PNG profile': embedInPng('iCCP', SECRET, '\0\0', deflateSync(profile)),
  'a suggested PNG palette': embedInPng('PLTE', SECRET),
  'PNG palette entries that no index reaches': createPng(8, 1, [0x0f], {
    colour: 3,
    depth: 1,
    chunks: [createPngChunk('PLTE', 'abcdef', SECRET)],
  }),
  'an oversized PNG field': embedInPng('pHYs', SECRET),
  'an unknown PNG chunk': embedInPng('prVt', SECRET),
  'PNG text after the image': insertBytes(png, -12, createPngChunk('tEXt', 'a\0', SECRET)),
  'the body of IEND': concatBytes(png.subarray(0, -12), createPngChunk('IEND', SECRET)),
  'an orphaned APNG frame': insertBytes(png, -12, createPngChunk('fdAT', toBE32(1), SECRET)),
  'the tail of PNG image data': createPngWithStream(concatBytes(deflateSync(row), SECRET)),
  'surplus PNG rows': createPngWithStream(deflateSync(concatBytes(row, SECRET), { level: 0 })),
  'WebP EXIF': embedInWebp(0x08, 'EXIF', exif),
  'WebP XMP': embedInWebp(0x04, 'XMP ', SECRET),
  'an unknown WebP chunk': embedInWebp(0, 'PRVT', SECRET),
  'a chunk after a simple WebP': createWebp([webp.subarray(12), createRiffChunk('EXIF', exif)]),
  'the tail of a lossy WebP frame': createWebp([createRiffChunk('VP8 ', getChunkBody(webp, 'VP8 '), SECRET)]),
  'the tail of its first partition': createWebp([
    createRiffChunk('VP8 ', embedAfterFirstPartition(getChunkBody(webp, 'VP8 '))),
  ]),
  'the tail of a lossless WebP frame': createWebp([
    createRiffChunk('VP8L', getChunkBody(lossless, 'VP8L'), SECRET),
  ]),
  'the tail of compressed WebP alpha': createWebpWithAlpha(getChunkBody(withAlpha, 'ALPH'), SECRET),
  'the tail of uncompressed WebP alpha': createWebpWithAlpha([0], Buffer.alloc(WIDTH * HEIGHT, 200), SECRET),
  'GIF comment': insertBytes(gif, -1, '!\xfe', [SECRET.length], SECRET, [0]),
  'GIF application data': insertBytes(gif, -1, '!\xff\x0bXMP DataXMP', [SECRET.length], SECRET, [0]),
  ...Object.fromEntries(
    Object.entries({ jpeg, png, webp, gif }).map(([name, data]) => [
      `bytes after a ${name}`,
      concatBytes(data, SECRET),
    ]),
  ),
}

const plugin = await mountPlugin(Plugin, { dshHome: createTempDirectory() })
const exactStore = createTestStore()

for (const [location, data] of Object.entries(cases)) {
  test(`${location} reaches neither the plugin's store nor a request`, async () => {
    assert.ok(data.includes(SECRET))
    const ref = await plugin.saveImage({ data })
    const exactRef = await exactStore.saveImage({ data })
    const requests = [1e6, 200].map((maxPixels) =>
      exactStore.readImageRequest(exactRef, { maxPixels, maxBytes: 1e6 }),
    )
    for (const image of [
      { ...ref, data: (await plugin.readImage(ref)).data },
      ...(await Promise.all(requests)),
    ]) {
      assert.equal(Buffer.from(image.data).includes(SECRET), false)
      await assertNormalized(image)
    }
  })
}
