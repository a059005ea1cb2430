import assert from 'node:assert/strict'
import { test } from 'node:test'
import sharp from 'sharp'
import { readEncodedFixture } from '../support/converted.mjs'
import { createTempDirectory, writeInputFile } from '../support/stores.mjs'
import { runChild } from './support/system.mjs'

const side = 3072
const solidImage = sharp({ create: { width: side, height: side, channels: 3, background: '#369' } })
const files = {
  AVIF: await solidImage.avif({ effort: 0 }).toBuffer(),
  HEIC: readEncodedFixture('solid.heic'),
}

for (const [format, data] of Object.entries(files)) {
  test(`${format}: a decoder that would run out of memory is an error, and the process continues`, () => {
    const outcomes = runChild('validate-with-memory-limit', {
      options: { dshHome: createTempDirectory(), normalize: true, normalizedImageMaxPixels: 10_000 },
      warmUpFile: writeInputFile(readEncodedFixture('plain.heic')),
      file: writeInputFile(data),
      freeMibs: [24, 48, 96, 512],
    })
    assert.deepEqual(outcomes[0], ['ATTACHMENT_WRITE_FAILED', 'ATTACHMENT_WRITE_FAILED'])
    assert.deepEqual(outcomes.at(-1), ['valid', 'valid'])
  })
}
