// JPEG XL files whose headers take more than a fixed amount of work to read.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { concatBytes, toBE32 } from './support/containers.mjs'
import { readEncodedFixture } from './support/converted.mjs'
import { assertNear, readPixel } from './support/pixels.mjs'
import { assertCellColours, COLOURS } from './support/quadrants.mjs'
import { createTestStore, matchError, saveNormalized } from './support/stores.mjs'

const store = createTestStore({ normalize: true })

test('a file with a hidden frame, several passes and permuted sections is one image', async () => {
  const data = readEncodedFixture('layers.jxl')
  assert.equal((await store.inspectSource({ data })).frameCount, 1)
  await assertCellColours(await saveNormalized(data), COLOURS, { width: 600, height: 400 })
})

test('a codestream may be split over boxes at any byte', async () => {
  const codestream = readEncodedFixture('lossy.jxl')
  const createBox = (type, ...body) => concatBytes(toBE32(8 + concatBytes(...body).length), type, ...body)
  const createFile = (...indices) =>
    concatBytes(
      createBox('JXL ', '\r\n\x87\n'),
      createBox('ftyp', 'jxl ', toBE32(0), 'jxl '),
      ...[codestream.subarray(0, 3), codestream.subarray(3, 12), codestream.subarray(12)].map(
        (part, position) => createBox('jxlp', toBE32(indices[position]), part),
      ),
    )
  await assertCellColours(await saveNormalized(createFile(0, 1, 0x80000002)))
  await assert.rejects(
    store.validateImage({ data: createFile(0, 1, 0x80000003) }),
    matchError('INVALID_IMAGE', /jxlp box: index is 3, expected 2/),
  )
})

test('a large profile is applied, and one far longer than its file is refused but can be inspected', async () => {
  // The profile has a gamma of 1.5, and every sample is 128.
  const image = await saveNormalized(readEncodedFixture('large-profile.jxl'))
  assertNear((await readPixel(image.data, 4, 4)).slice(0, 3), [161, 161, 161], 2)
  const data = readEncodedFixture('oversized-profile.jxl')
  await assert.rejects(
    store.validateImage({ data }),
    matchError('INVALID_IMAGE', /ICC profile length 2000\d{3} exceeds the limit of \d+ for file length/),
  )
  assert.equal((await store.inspectImage({ data })).width, 8)
})
