// BMP files that lack their file header or their last row's padding.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { createPackedDibs } from './support/bitmaps.mjs'
import { concatBytes, toLE32 } from './support/containers.mjs'
import { assertCellColours, COLOURS, createQuadrantRows, HEIGHT, WIDTH } from './support/quadrants.mjs'
import { createBmp, packBgra } from './support/rasters.mjs'
import { assertSameBytes, createTestStore, matchError, saveNormalized } from './support/stores.mjs'

const store = createTestStore({ normalize: true })
const dibs = createPackedDibs()

test('a DIB with no file header has the right pixels in every layout, and so has its kept source', async () => {
  const downscalingStore = createTestStore({ normalize: true, normalizedImageMaxPixels: 600 })
  for (const [name, data] of Object.entries(dibs)) {
    const { format, width, height } = await store.inspectImage({ data })
    assert.deepEqual([name, format, width, height], [name, 'bmp', WIDTH, HEIGHT])
    const image = await saveNormalized(data)
    await assertCellColours(image)
    if (!name.startsWith('profile'))
      assertSameBytes(image.data, (await saveNormalized(dibs['top-down'])).data, name)
    const [fromSource, fromInput] = [await downscalingStore.saveImage({ data }), { data }].map((source) =>
      downscalingStore.viewImage(source),
    )
    assertSameBytes((await fromSource).views[0].data, (await fromInput).views[0].data, name)
  }
})

test('a profile before the pixels of a DIB is not read as pixels', async () => {
  const { data } = await saveNormalized(dibs['profile-before-pixels'])
  assertSameBytes(data, (await saveNormalized(dibs['profile-after-pixels'])).data)
})

test('a DIB is refused if it is truncated, or without normalize', async () => {
  for (const [name, data] of Object.entries(dibs)) {
    const outcome = store.validateImage({ data: data.subarray(0, -13) })
    await assert.rejects(outcome, matchError('INVALID_IMAGE', /truncated/), name)
  }
  await assert.rejects(
    createTestStore().validateImage({ data: dibs['top-down'] }),
    matchError('INVALID_IMAGE', /BMP, which requires the normalize option/),
  )
})

test('a file that only starts like a DIB has no known signature', async () => {
  const replaceField = (offset, value) =>
    Buffer.from(dibs['top-down']).fill(Buffer.from(toLE32(value)), offset, offset + 4)
  const files = {
    'header length': replaceField(0, 41),
    'zero width': replaceField(4, 0),
    'negative width': replaceField(4, -WIDTH),
    'zero height': replaceField(8, 0),
    'plane count': replaceField(12, (24 << 16) | 2),
    'bit depth': replaceField(12, (23 << 16) | 1),
    compression: replaceField(16, 1),
    'UTF-32 text': concatBytes([...'(a note in brackets)'].flatMap((letter) => toLE32(letter.charCodeAt(0)))),
    'an array of integers': concatBytes([40, 2, 3, 1, 0, 0, 0, 0, 0, 0, 7, 7].flatMap(toLE32)),
  }
  for (const [name, data] of Object.entries(files))
    await assert.rejects(
      store.inspectImage({ data }),
      matchError('INVALID_IMAGE', /no known signature/),
      name,
    )
})

test("a BMP may lack its last row's padding, but no pixel", async () => {
  const layouts = [
    { values: COLOURS.map(packBgra), options: { bits: 24 }, paddingLength: 2 },
    { values: COLOURS.map(packBgra), options: { bits: 24, topDown: true }, paddingLength: 2 },
    { values: [0, 1, 2, 3], options: { bits: 4, palette: COLOURS }, paddingLength: 3 },
  ]
  for (const { values, options, paddingLength } of layouts) {
    const file = createBmp(createQuadrantRows(values, 34, 20), options)
    const { data } = await saveNormalized(file.subarray(0, -paddingLength))
    assertSameBytes(data, (await saveNormalized(file)).data)
    await assert.rejects(
      store.validateImage({ data: file.subarray(0, -paddingLength - 1) }),
      matchError('INVALID_IMAGE', /pixel data is truncated/),
    )
  }
})
