// A PNG's image data has two checksums: each chunk's CRC, and the zlib stream's Adler-32.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { deflateSync } from 'node:zlib'
import { createPngHeader, concatBytes, createApng, createPngChunk, PNG_END } from './support/containers.mjs'
import { decodeRgba } from './support/pixels.mjs'
import { replaceCrcs } from './support/png-checksums.mjs'
import { COLOURS, createQuadrantRows, HEIGHT, WIDTH } from './support/quadrants.mjs'
import { assertSameBytes, createTestStore, flipBit, matchError, saveNormalized } from './support/stores.mjs'

const strictStore = createTestStore()
const normalizingStore = createTestStore({ normalize: true })

const toScanlines = (values) => concatBytes(...createQuadrantRows(values).map((row) => [0, ...row.flat()]))
const rgbStream = deflateSync(toScanlines(COLOURS))
const indexStream = deflateSync(toScanlines([0, 1, 2, 3]))
const breakAdler = (stream) => flipBit(stream, stream.length - 1)
const createRgbPng = (stream) =>
  concatBytes(
    createPngHeader(WIDTH, HEIGHT),
    createPngChunk('IDAT', stream.subarray(0, 20)),
    createPngChunk('IDAT', stream.subarray(20)),
    PNG_END,
  )
const createPalettePng = (stream) =>
  concatBytes(
    createPngHeader(WIDTH, HEIGHT, { colour: 3 }),
    createPngChunk('PLTE', COLOURS.flat()),
    createPngChunk('tRNS', [255, 128]),
    createPngChunk('IDAT', stream),
    PNG_END,
  )
const layouts = {
  RGB: { stream: rgbStream, createFile: createRgbPng, dataChunkType: 'IDAT' },
  palette: { stream: indexStream, createFile: createPalettePng, dataChunkType: 'IDAT' },
  animated: {
    stream: rgbStream,
    createFile: (stream) =>
      createApng(WIDTH, HEIGHT, [deflateSync(toScanlines(COLOURS.toReversed())), stream]),
    dataChunkType: 'fdAT',
  },
}

for (const [name, { stream, createFile, dataChunkType }] of Object.entries(layouts)) {
  const file = createFile(stream)
  const breakDataCrcs = (data) => replaceCrcs(data, (crc, type) => (type === dataChunkType ? crc ^ 1 : crc))

  test(`one wrong checksum is accepted only when normalizing, and is not stored (${name})`, async () => {
    const expectedPixels = await decodeRgba((await saveNormalized(file)).data)
    const expectedViews = await normalizingStore.viewImage({ data: file })
    const downscalingStore = createTestStore({ normalize: true, normalizedImageMaxPixels: 600 })
    const variants = {
      'Adler-32': createFile(breakAdler(stream)),
      'data CRCs': breakDataCrcs(file),
      'zero CRCs': replaceCrcs(file, () => 0),
      'inverted CRCs': replaceCrcs(file, (crc) => ~crc),
    }
    for (const [variant, data] of Object.entries(variants)) {
      const error = matchError('INVALID_IMAGE', /checksum is|Adler-32 is/)
      await assert.rejects(strictStore.saveImage({ data }), error, variant)
      const stored = await saveNormalized(data)
      await strictStore.validateImage({ data: stored.data })
      assertSameBytes(await decodeRgba(stored.data), expectedPixels, variant)
      for (const image of [{ data }, await downscalingStore.saveImage({ data })]) {
        const { views } = await downscalingStore.viewImage(image)
        assertSameBytes(views.at(-1).data, expectedViews.views.at(-1).data, variant)
      }
    }
  })

  test(`two wrong checksums, or missing rows, are refused when normalizing (${name})`, async () => {
    const shortFile = createFile(deflateSync(Buffer.alloc(WIDTH)))
    const wrongAdlerFile = createFile(breakAdler(stream))
    const cases = [
      [breakDataCrcs(wrongAdlerFile), /checksum is/],
      [replaceCrcs(wrongAdlerFile, () => 0), /checksum is/],
      [breakDataCrcs(shortFile), /truncated/],
      [createFile(stream.subarray(0, -9)), /truncated/],
    ]
    for (const [data, message] of cases)
      await assert.rejects(normalizingStore.saveImage({ data }), matchError('INVALID_IMAGE', message))
  })
}

test('a wrong CRC of a chunk that the Adler-32 does not cover is refused when normalizing', async () => {
  for (const chunkType of ['IHDR', 'PLTE']) {
    const data = replaceCrcs(createPalettePng(indexStream), (crc, type) =>
      type === chunkType ? crc ^ 1 : crc,
    )
    const error = matchError('INVALID_IMAGE', new RegExp(`${chunkType} chunk: checksum`))
    await assert.rejects(normalizingStore.saveImage({ data }), error)
  }
})
