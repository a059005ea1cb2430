// Public files in the input-only formats, compared with the output of a reference decoder.

import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { inspectImage } from 'dsh-attachment-native'
import sharp from 'sharp'
import { assertNormalized } from './support/pixels.mjs'
import { matchError, saveNormalized } from './support/stores.mjs'

const corpusDirectory = process.env.DSH_TEST_CORPUS
const options = { skip: !corpusDirectory && 'DSH_TEST_CORPUS is not set' }
const readCorpusFile = (name) => readFileSync(join(corpusDirectory, 'formats', name))
const GRID_SIZE = 6

/** The mean absolute error between `expected` and the mean colours of a 6x6 grid, flattened on white. */
async function computeColourError({ data, width, height }, expected) {
  const pixels = await sharp(data).flatten({ background: '#fff' }).toColourspace('srgb').raw().toBuffer()
  const getCellIndex = (index, length) => Math.floor((GRID_SIZE * (index + 0.5)) / length)
  const cells = Array.from(expected, () => ({ sum: 0, count: 0 }))
  for (let y = 0, index = 0; y < height; y++) {
    for (let sample = 0; sample < 3 * width; sample++) {
      const cell =
        cells[
          3 * (GRID_SIZE * getCellIndex(y, height) + getCellIndex(Math.floor(sample / 3), width)) +
            (sample % 3)
        ]
      cell.sum += pixels[index++]
      cell.count++
    }
  }
  return (
    cells.reduce((error, { sum, count }, index) => error + Math.abs(sum / count - expected[index]), 0) /
    cells.length
  )
}

test(
  'every file normalizes to the expected size and colours, and is refused when truncated',
  options,
  async () => {
    const files = JSON.parse(readCorpusFile('expected.json'))
    assert.ok(files.length > 0)
    for (const { file, format, width, height, grid } of files) {
      const data = readCorpusFile(file)
      const image = await saveNormalized(data)
      const upright = image.originalDimensions ?? image
      assert.deepEqual(
        [file, (await inspectImage({ data })).format, upright.width, upright.height],
        [file, format, width, height],
      )
      await assertNormalized(image, file)
      assert.ok((await computeColourError(image, Buffer.from(grid, 'hex'))) <= 4, file)
      await assert.rejects(
        saveNormalized(data.subarray(0, data.length >> 1)),
        matchError('INVALID_IMAGE'),
        file,
      )
    }
  },
)

test("an iPhone photo's location is detected, and removed by normalization", options, async () => {
  const data = readCorpusFile('pug.heic')
  assert.equal((await inspectImage({ data })).hasLocation, true)
  assert.equal((await inspectImage({ data: (await saveNormalized(data)).data })).hasLocation, false)
})
