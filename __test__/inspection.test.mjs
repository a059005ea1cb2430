// The header fields that inspectImage reports, and every metadata container that can hold a location.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { deflateSync } from 'node:zlib'
import { inspectImage } from 'dsh-attachment-native'
import {
  concatBytes,
  createExif,
  createJpegSegment,
  createPngChunk,
  createRiffChunk,
  createVp8xChunk,
  createWebp,
  findJpegMarkers,
  insertBytes,
  toBE16,
  toBE32,
  toLE16,
  toLE32,
} from './support/containers.mjs'
import {
  createFlirContainer,
  createFlirHeader,
  createLocationAtoms,
  splitIntoSegments,
} from './support/locations.mjs'
import { HEIGHT, samples, WIDTH } from './support/samples.mjs'

const { 'baseline.jpeg': jpeg, 'progressive.jpeg': progressive, 'rgb.png': png } = samples
const { 'lossy.webp': webp, 'animated.gif': gif } = samples
const hasLocation = async (data) => (await inspectImage({ data })).hasLocation

test('every sample is inspected, even with truncated image data', async () => {
  for (const [name, data] of Object.entries(samples)) {
    const format = name.split('.').at(-1)
    const { hasAlpha, ...rest } = await inspectImage({ data })
    assert.deepEqual(rest, {
      format,
      width: WIDTH,
      height: HEIGHT,
      frames: name.startsWith('animated') ? 3 : 1,
      hasLocation: false,
      orientation: name.startsWith('rotated') ? 6 : 1,
    })
    if (format !== 'gif') assert.equal(hasAlpha, /alpha|rgba|palette/.test(name), name)
    assert.equal((await inspectImage({ data: data.subarray(0, -40) })).width, WIDTH, name)
  }
})

/** Creates EXIF whose GPS IFD contains `tag`, and XMP that contains `property`. */
function createMetadata(tag, property) {
  const createIfd = (...entry) => concatBytes(toLE16(1), ...entry, toLE32(0))
  const exif = concatBytes(
    'II*\0',
    toLE32(8),
    createIfd(toLE16(0x8825), toLE16(4), toLE32(1), toLE32(26)),
    createIfd(toLE16(tag), toLE16(5), toLE32(3), toLE32(44)),
    [51, 1, 30, 1, 2, 1].flatMap(toLE32),
  )
  return { exif, xmp: `<x:xmpmeta><rdf:Description exif:${property}="51,30.04N"/></x:xmpmeta>` }
}

const embedInJpeg = (...segments) => insertBytes(jpeg, 2, ...segments)
const embedInPng = (type, ...body) => insertBytes(png, -12, createPngChunk(type, ...body))
const embedInWebp = (type, body) =>
  createWebp([createVp8xChunk(0x0c, WIDTH, HEIGHT), webp.subarray(12), createRiffChunk(type, body)])
const createExifSegment = (exif) => createJpegSegment(0xe1, 'Exif\0\0', exif)
const encodeRawProfile = (type, body) =>
  `\n${type}\n${body.length}\n${concatBytes(body).toString('hex').replace(/.{72}/g, '$&\n')}\n`
const createExtendedXmpSegment = (xmp, start, end) =>
  createJpegSegment(
    0xe1,
    'http://ns.adobe.com/xmp/extension/\0',
    'A'.repeat(32),
    toBE32(xmp.length),
    toBE32(start),
    xmp.slice(start, end),
  )

const embedders = {
  'JPEG EXIF': ({ exif }) => embedInJpeg(createExifSegment(exif)),
  'a second EXIF segment': ({ exif }) =>
    embedInJpeg(createExifSegment(createExif(1)), createExifSegment(exif)),
  'EXIF that spans two segments': ({ exif }) =>
    embedInJpeg(createExifSegment(exif.subarray(0, 24)), createExifSegment(exif.subarray(24))),
  'EXIF between scans': ({ exif }) =>
    insertBytes(progressive, findJpegMarkers(progressive, 0xda).at(-1), createExifSegment(exif)),
  'EXIF in a truncated JPEG': ({ exif }) => embedInJpeg(createExifSegment(exif)).subarray(0, -50),
  'a Photoshop resource': ({ exif }) =>
    embedInJpeg(createJpegSegment(0xed, 'Photoshop 3.0\0', '8BIM\x04\x22\0\0', toBE32(exif.length), exif)),
  'a Photoshop resource that spans segments': ({ exif }) =>
    embedInJpeg(
      ...splitIntoSegments(
        0xed,
        concatBytes('8BIM\x04\x22\0\0', toBE32(exif.length), exif),
        30,
        () => 'Photoshop 3.0\0',
      ),
    ),
  "EXIF that spans FLIR's segments": ({ exif }) =>
    embedInJpeg(...splitIntoSegments(0xe1, exif, 20, createFlirHeader)),
  "EXIF that spans an unknown vendor's segments": ({ exif }) =>
    embedInJpeg(
      ...splitIntoSegments(0xe7, concatBytes([1, 2], exif), 20, (index, count) =>
        concatBytes('Acme Cam\0', toBE16(index), toBE16(count)),
      ),
    ),
  'JPEG XMP': ({ xmp }) => embedInJpeg(createJpegSegment(0xe1, 'http://ns.adobe.com/xap/1.0/\0', xmp)),
  'extended XMP, split in the name': ({ xmp }) =>
    embedInJpeg(createExtendedXmpSegment(xmp, 40), createExtendedXmpSegment(xmp, 0, 40)),
  'an image after a JPEG': ({ exif }) => concatBytes(jpeg, embedInJpeg(createExifSegment(exif))),
  'PNG EXIF after the image data': ({ exif }) => embedInPng('eXIf', exif),
  'PNG XMP': ({ xmp }) => embedInPng('iTXt', 'XML:com.adobe.xmp\0\0\0\0\0', xmp),
  'compressed PNG XMP': ({ xmp }) => embedInPng('iTXt', 'XML:com.adobe.xmp\0\x01\0\0\0', deflateSync(xmp)),
  'a raw EXIF profile': ({ exif }) =>
    embedInPng('tEXt', 'Raw profile type exif\0', encodeRawProfile('exif', exif)),
  'a compressed raw APP1 profile': ({ exif }) =>
    embedInPng(
      'zTXt',
      'Raw profile type APP1\0\0',
      deflateSync(encodeRawProfile('APP1', concatBytes('Exif\0\0', exif))),
    ),
  'a compressed raw XMP profile': ({ xmp }) =>
    embedInPng('zTXt', 'Raw profile type xmp\0\0', deflateSync(encodeRawProfile('xmp', xmp))),
  'WebP EXIF': ({ exif }) => embedInWebp('EXIF', exif),
  'WebP XMP': ({ xmp }) => embedInWebp('XMP ', xmp),
  'GIF XMP': ({ xmp }) =>
    insertBytes(
      gif,
      -1,
      '!\xff\x0bXMP DataXMP',
      xmp,
      [1],
      Array.from({ length: 256 }, (_, index) => 255 - index),
      [0],
    ),
}

for (const [container, embed] of Object.entries(embedders)) {
  test(`coordinates in ${container} are a location, and other GPS fields are not`, async () => {
    assert.equal(await hasLocation(embed(createMetadata(2, 'GPSLatitude'))), true)
    assert.equal(await hasLocation(embed(createMetadata(0, 'GPSVersionID'))), false)
  })
}

test("a motion photo's video has a location unless both coordinates are zero", async () => {
  const createMotionPhoto = (atom) => concatBytes(jpeg, toBE32(16), 'ftypmp42', toBE32(0), 'udta', atom)
  for (const [latitude, longitude] of [
    [51.5007, -0.1246],
    [0, 0.0001],
    [-0.0001, 0],
    [0, 0],
  ]) {
    for (const [name, atom] of Object.entries(createLocationAtoms(latitude, longitude))) {
      const expected = latitude !== 0 || longitude !== 0
      assert.equal(await hasLocation(createMotionPhoto(atom)), expected, `${name} ${latitude} ${longitude}`)
    }
  }
  const titleAtom = concatBytes(toBE32(17), '\xa9nam', toBE16(5), [0x15, 0xc7], 'video')
  assert.equal(await hasLocation(createMotionPhoto(titleAtom)), false)
})

test("FLIR's GPS record is a location if it has a fix, in whichever segment it is", async () => {
  for (const layout of [{}, { isBigEndian: false }, { paddingLength: 150_000 }]) {
    const hasFlirLocation = (latitude, longitude, hasFix) => {
      const container = createFlirContainer(latitude, longitude, { ...layout, hasFix })
      return hasLocation(embedInJpeg(...splitIntoSegments(0xe1, container, 65_000, createFlirHeader)))
    }
    assert.equal(await hasFlirLocation(48.8584, 2.2945, true), true)
    assert.equal(await hasFlirLocation(48.8584, 2.2945, false), false)
    assert.equal(await hasFlirLocation(0, -0, true), false)
  }
})

test('XMP that is too large to inflate counts as a location', async () => {
  const createPaddedXmpPng = (length) =>
    embedInPng('zTXt', 'XML:com.adobe.xmp\0\0', deflateSync(Buffer.alloc(length, ' ')))
  assert.deepEqual(
    [await hasLocation(createPaddedXmpPng(1 << 20)), await hasLocation(createPaddedXmpPng(20 << 20))],
    [false, true],
  )
})
