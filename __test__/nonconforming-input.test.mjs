// Files that violate their specification, but that browsers or the built-in backend display.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { deflateRawSync, deflateSync } from 'node:zlib'
import sharp from 'sharp'
import {
  concatBytes,
  createAdobeSegment,
  createGifFrame,
  createGifHeader,
  createJpegHeader,
  createJpegSegment,
  createPngChunk,
  createPngHeader,
  createSubsampledJpeg,
  findJpegMarkers,
  insertBytes,
  JPEG_END,
  packJpegBits,
  PNG_END,
  toBE16,
  toBE32,
} from './support/containers.mjs'
import { createNoise } from './support/images.mjs'
import { assertNear, assertNormalized, computePsnr, decodeRgba, readPixel } from './support/pixels.mjs'
import { HEIGHT, samples, uncommonSamples } from './support/samples.mjs'
import {
  assertSameBytes,
  createTestStore,
  matchError,
  mountBuiltInBackend,
  saveNormalized,
} from './support/stores.mjs'

const store = createTestStore()
const { 'baseline.jpeg': jpeg, 'progressive.jpeg': progressive, 'animated.gif': gif } = samples
const assertRejected = (data, message) =>
  assert.rejects(store.validateImage({ data }), matchError('INVALID_IMAGE', message))
const saveAndRequest = async (data, maxPixels = 1e7) =>
  store.readImageRequest(await store.saveImage({ data }), { maxPixels, maxBytes: 1e7 })

/** A copy of `file` with the byte at each offset from `start` replaced. */
function patchBytes(file, start, changes) {
  const copy = Buffer.from(file)
  for (const [offset, byte] of Object.entries(changes)) copy[start + Number(offset)] = byte
  return copy
}

const findFrameHeader = (file) => [0xc0, 0xc2].flatMap((marker) => findJpegMarkers(file, marker))[0]
const findScans = (file) => findJpegMarkers(file, 0xda)
const dnlSegment = createJpegSegment(0xdc, toBE16(HEIGHT))
const secondScanTable = findJpegMarkers(progressive, 0xc4).find(
  (offset) => offset > findScans(progressive)[0],
)

const paletteChunk = createPngChunk('PLTE', [200, 30, 30, 30, 30, 200])
const indices = deflateSync(concatBytes(...Array(32).fill([0, ...Array(16).fill(0), ...Array(16).fill(1)])))
const dataChunk = createPngChunk('IDAT', indices)
const createIndexedPng = (...chunks) =>
  concatBytes(createPngHeader(32, 32, { colour: 3 }), ...chunks, PNG_END)
const twoColours = createIndexedPng(paletteChunk, dataChunk)
const commentChunk = createPngChunk('tEXt', 'a\0b')

/** Pairs of a nonconforming file and a conforming file with the same pixels. */
const cases = {
  'a JPEG with no end marker': [jpeg.subarray(0, -2), jpeg],
  'a progressive JPEG with no end marker': [progressive.subarray(0, -2), progressive],
  'a JPEG whose height follows its scan': [
    insertBytes(patchBytes(jpeg, findFrameHeader(jpeg), { 6: 0 }), -2, dnlSegment),
    jpeg,
  ],
  'a JPEG whose height is a placeholder': [
    insertBytes(patchBytes(jpeg, findFrameHeader(jpeg), { 5: 255, 6: 255 }), -2, dnlSegment),
    jpeg,
  ],
  'a progressive JPEG whose height follows its first scan': [
    insertBytes(patchBytes(progressive, findFrameHeader(progressive), { 6: 0 }), secondScanTable, dnlSegment),
    progressive,
  ],
  'a JPEG whose components share an identifier': [
    patchBytes(patchBytes(jpeg, findFrameHeader(jpeg), { 13: 1, 16: 1 }), findScans(jpeg)[0], { 7: 1, 9: 1 }),
    jpeg,
  ],
  'an unknown JFIF version': [
    insertBytes(jpeg, 2, createJpegSegment(0xe0, 'JFIF\0', [2, 1, 0, 0, 1, 0, 1, 0, 0])),
    jpeg,
  ],
  'an unknown Adobe transform': [insertBytes(jpeg, 2, createAdobeSegment(7)), jpeg],
  'a GIF with an unused control block': [insertBytes(gif, -1, '!\xf9\x04', Buffer.alloc(5)), gif],
  'a PNG background before its palette': [
    createIndexedPng(createPngChunk('bKGD', [1]), paletteChunk, dataChunk),
    twoColours,
  ],
  'a PNG colour space after its palette': [
    createIndexedPng(paletteChunk, createPngChunk('sRGB', [0]), dataChunk),
    twoColours,
  ],
  'a PNG palette after its data': [createIndexedPng(dataChunk, paletteChunk), twoColours],
  'PNG text before the header': [insertBytes(twoColours, 8, commentChunk), twoColours],
  'PNG text between data chunks': [
    createIndexedPng(
      paletteChunk,
      createPngChunk('IDAT', indices.subarray(0, 9)),
      commentChunk,
      createPngChunk('IDAT', indices.subarray(9)),
    ),
    twoColours,
  ],
  'PNG fields with invalid values': [
    createIndexedPng(
      createPngChunk('gAMA', toBE32(0)),
      createPngChunk('sBIT', [9, 0, 9]),
      paletteChunk,
      createPngChunk('tRNS', [0, 0, 0]),
      dataChunk,
    ),
    twoColours,
  ],
}

for (const [name, [nonconforming, conforming]] of Object.entries(cases)) {
  test(`${name} is accepted, and repaired in the output`, async () => {
    for (const [image, expected] of [
      [await saveNormalized(nonconforming), conforming],
      [await saveAndRequest(nonconforming), (await saveAndRequest(conforming)).data],
    ]) {
      await assertNormalized(image)
      assertSameBytes(await decodeRgba(image.data), await decodeRgba(expected))
    }
    assertSameBytes(
      (await saveAndRequest(nonconforming, 600)).data,
      (await saveAndRequest(conforming, 600)).data,
    )
  })
}

test("every valid combination of sampling factors matches sharp's output", async () => {
  const factors = [1, 2, 3, 4].flatMap((h) => [1, 2, 3, 4].map((v) => [h, v]))
  const hasIntegerRatios = (sampling) =>
    [0, 1].every((axis) =>
      sampling.every((pair) => Math.max(...sampling.map((otherPair) => otherPair[axis])) % pair[axis] === 0),
    )
  const valid = factors
    .flatMap((y) => factors.flatMap((cb) => factors.map((cr) => [y, cb, cr])))
    .filter(
      (sampling) =>
        sampling.reduce((blocks, [h, v]) => blocks + h * v, 0) <= 10 && hasIntegerRatios(sampling),
    )
  assert.equal(valid.length, 311)
  for (const sampling of valid) {
    const file = createSubsampledJpeg(
      101,
      75,
      sampling,
      (component, x, y) => [60 + x / 2 + y, 100 + x / 2, 150 - y / 2][component],
    )
    for (const maxPixels of [1e6, 5000]) {
      const image = await saveAndRequest(file, maxPixels)
      const expected = await sharp(file).resize(image.width, image.height, { fit: 'fill' }).png().toBuffer()
      await assertNormalized(image, `${sampling}`)
      assert.ok((await computePsnr(expected, image.data)) > 30, `${sampling}`)
    }
  }
})

test('an uncommon JPEG coding is converted to baseline', async () => {
  for (const [name, file] of Object.entries(uncommonSamples)) {
    const image = await saveNormalized(file)
    await assertNormalized(image, name)
    assert.equal(image.data[findJpegMarkers(image.data, 0xc0)[0] + 11] >> 4 === 3, false, name)
    // sharp's build for Windows cannot decode these.
    if (process.platform === 'win32' && name.startsWith('arithmetic')) continue
    assert.ok((await computePsnr(file, image.data)) > 27, name)
  }
})

test('truncated arithmetic coding is refused, with or without an end marker or zero padding', async () => {
  const original = uncommonSamples['arithmetic.jpeg']
  for (const offset of [findScans(original)[0] + 40, original.length - 60, original.length - 20]) {
    for (const ending of [JPEG_END, concatBytes(Buffer.alloc(999), JPEG_END), ''])
      await assertRejected(concatBytes(original.subarray(0, offset), ending), /truncated|missing|damaged/)
  }
})

test('a progressive script may omit AC scans, but not a component or the end marker', async () => {
  const createScan = (id, first, last, pointTransform, bits) =>
    concatBytes(createJpegSegment(0xda, [1, id, 0, first, last, pointTransform]), packJpegBits(bits))
  const header = createJpegHeader(8, 8, 3, { process: 0xc2 })
  const [y, cb, cr] = [1, 2, 3].map((id) => createScan(id, 0, 0, 0, '0110101000'))
  for (const acScan of [createScan(1, 1, 63, 1, '0'), createScan(1, 1, 9, 0, '0')]) {
    const file = concatBytes(header, y, cb, cr, acScan, JPEG_END)
    for (const maxPixels of [64, 16])
      assertNear(await readPixel((await saveAndRequest(file, maxPixels)).data, 0, 0), [224, 126, 239], 3)
    await assertRejected(file.subarray(0, -2), /truncated/)
    await assertRejected(concatBytes(header, y, cb, acScan, JPEG_END), /truncated/)
  }
  await assertRejected(concatBytes(header, y, cb, cr, JPEG_END), /truncated/)
})

test('a CgBI PNG is converted to RGBA order and straight alpha', async () => {
  const rows = concatBytes(...Array(32).fill([0, ...Array(32).fill([25, 50, 100, 128]).flat()]))
  const conforming = concatBytes(
    createPngHeader(32, 32, { colour: 6 }),
    createPngChunk('IDAT', deflateRawSync(rows)),
    PNG_END,
  )
  const image = await saveNormalized(insertBytes(conforming, 8, createPngChunk('CgBI', [0x50, 0, 0x20, 6])))
  await assertNormalized(image)
  assertNear(await readPixel(image.data, 9, 9), [199, 100, 50, 128], 1)
})

test('the palette is extended with black for an out-of-range index', async () => {
  const image = await saveNormalized(createIndexedPng(createPngChunk('PLTE', [200, 30, 30]), dataChunk))
  assert.ok(image.data.readUInt32BE(image.data.indexOf('PLTE') - 4) >= 6)
  assert.deepEqual(await readPixel(image.data, 31, 0), [0, 0, 0, 255])
})

test('a deflate stream that zlib rejects is not passed through', async () => {
  // A fixed-Huffman block: literal 0, a reserved symbol as a match of length 258 at distance 1, and end of
  // block.
  for (const reserved of ['11000110', '11000111']) {
    const bits = `110${'00110000'}${reserved}00000${'0000000'}`
    const block = bits.match(/.{1,8}/g).map((octet) => parseInt([...octet].toReversed().join(''), 2))
    const stream = concatBytes([0x78, 1], block, deflateSync(Buffer.alloc(259)).subarray(-4))
    const file = concatBytes(createPngHeader(86, 1), createPngChunk('IDAT', stream), PNG_END)
    await assert.rejects(sharp(file).raw().toBuffer())
    for (const image of [await saveNormalized(file), await saveAndRequest(file)])
      await assertNormalized(image)
  }
})

test('a zlib stream that declares too small a window is not passed through', async () => {
  const row = await createNoise(400, 1).raw().toBuffer()
  const stream = deflateSync(concatBytes(...Array(40).fill(concatBytes([0], row))))
  const image = await saveNormalized(
    concatBytes(createPngHeader(400, 40), createPngChunk('IDAT', [0x18, 0x19], stream.subarray(2)), PNG_END),
  )
  await assertNormalized(image)
  assert.equal(image.data[image.data.indexOf('IDAT') + 4], 0x78)
})

test('a stored GIF with a huge logical screen is rendered at the size in its reference', async () => {
  const builtIn = await mountBuiltInBackend(store)
  const ref = await builtIn.saveImage({
    data: concatBytes(createGifHeader(65_535, 65_535), createGifFrame(50, 40), ';'),
    mediaType: 'image/gif',
  })
  const image = await store.readImageRequest(ref, { maxPixels: 1e6, maxBytes: 1e6 })
  assert.deepEqual([image.width, image.height], [ref.width, ref.height])
})
