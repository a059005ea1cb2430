import assert from 'node:assert/strict'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { createPhoto, createScreenshot } from '../../support/images.mjs'
import { createTempDirectory } from '../../support/stores.mjs'
import { PROJECT_ROOT, runCommand } from './system.mjs'

const imagePaths = await Promise.all(
  [
    createPhoto(803, 601).jpeg(),
    createPhoto(803, 601, { seed: 2 }).jpeg({ progressive: true }),
    createScreenshot(803, 601, { alpha: true }).png(),
    // Its request image is a JPEG with a flat table, where that of the plain screenshot has a palette.
    createScreenshot(803, 601)
      .composite([{ input: await createPhoto(560, 601).png().toBuffer(), gravity: 'east' }])
      .png(),
  ].map(async (image) => {
    const file = join(createTempDirectory(), 'input')
    writeFileSync(file, await image.toBuffer())
    return file
  }),
)

/** Asserts that another platform, or another SIMD level, normalizes to the same ids. */
export async function assertSameIds(runOtherNode) {
  const createArgs = () => [
    '__test__/system/children/print-normalized-ids.mjs',
    createTempDirectory(),
    ...imagePaths,
  ]
  const expected = runCommand([process.execPath, ...createArgs()], { cwd: PROJECT_ROOT })
  assert.equal(new Set(expected.trim().split('\n')).size, 12)
  assert.equal(await runOtherNode(createArgs()), expected)
}
