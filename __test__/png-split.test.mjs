// Apple's iDOT chunk tells where a PNG's zlib stream can be split. It is a hint that may be false.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { constants } from 'node:zlib'
import sharp from 'sharp'
import { concatBytes, createSplitPng } from './support/containers.mjs'
import { createPhoto } from './support/images.mjs'
import { assertSameBytes, createTestStore, flipBit, matchError, saveNormalized } from './support/stores.mjs'

const WIDTH = 120
const HEIGHT = 90
const SCANLINE_LENGTH = 1 + 3 * WIDTH
const PAETH = 4
const TWO_THREADS = { imageCompressionConcurrency: 2 }

const pixels = await createPhoto(WIDTH, HEIGHT).raw().toBuffer()
// Rows repeat, so that a stream that keeps its window refers to bytes before the split.
const scanlines = concatBytes(
  ...Array.from({ length: HEIGHT }, (_, y) =>
    concatBytes([PAETH], pixels.subarray((y % 7) * 3 * WIDTH, ((y % 7) + 1) * 3 * WIDTH)),
  ),
)

const cases = {
  'is true': {},
  'names the second row': { claimedRow: 1 },
  'names the last row': { claimedRow: HEIGHT - 1 },
  'names a row beyond the image': { claimedRow: HEIGHT + 5, flushedLength: SCANLINE_LENGTH },
  'is one byte early': { flushedLength: 45 * SCANLINE_LENGTH + 1 },
  'is one byte late': { flushedLength: 45 * SCANLINE_LENGTH - 1 },
  'is several rows early': { flushedLength: 60 * SCANLINE_LENGTH },
  'is several rows late': { flushedLength: 20 * SCANLINE_LENGTH },
  'ignores matches across the split': { flush: constants.Z_SYNC_FLUSH },
}

for (const [description, options] of Object.entries(cases)) {
  test(`a PNG whose split point ${description} has the pixels of serial decoding`, async () => {
    const file = createSplitPng(WIDTH, HEIGHT, scanlines, options)
    await createTestStore(TWO_THREADS).validateImage({ data: file })
    const limits = { normalizedImageMaxPixels: 5000 }
    const serial = await saveNormalized(file, { ...limits, imageCompressionConcurrency: 1 })
    assertSameBytes((await saveNormalized(file, { ...limits, ...TWO_THREADS })).data, serial.data)
    const { data } = await saveNormalized(file, TWO_THREADS)
    assertSameBytes(await sharp(data).raw().toBuffer(), await sharp(file).raw().toBuffer())
  })
}

test('an invalid filter type or missing rows after the split point are refused', async () => {
  const badFilter = flipBit(scanlines, 80 * SCANLINE_LENGTH)
  for (const [content, message] of [
    [badFilter, /filter type is 5/],
    [scanlines.subarray(0, -1), /truncated/],
  ]) {
    for (const normalize of [false, true]) {
      await assert.rejects(
        createTestStore({ ...TWO_THREADS, normalize }).saveImage({
          data: createSplitPng(WIDTH, HEIGHT, content),
        }),
        matchError('INVALID_IMAGE', message),
      )
    }
  }
})
