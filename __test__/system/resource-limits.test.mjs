import assert from 'node:assert/strict'
import { test } from 'node:test'
import sharp from 'sharp'
import { createAnimatedWebp } from '../support/containers.mjs'
import { createPhoto } from '../support/images.mjs'
import { createTempDirectory, writeInputFile } from '../support/stores.mjs'
import { expensiveInputs } from './support/expensive-inputs.mjs'
import { compileSharedLibrary, getChildScript, runChild, runCommand } from './support/system.mjs'

for (const [name, [data, expected, limits]] of Object.entries(expensiveInputs)) {
  // A saved file has been decoded completely, which may be a billion pixels.
  const cpuSeconds = expected.test('saved') ? 5 : 1
  test(`${name}: under ${cpuSeconds} s of CPU time and 100 MiB`, (t) => {
    const file = writeInputFile(data)
    for (const normalize of [false, true]) {
      // RLIMIT_DATA counts allocated memory, whether or not it is touched. Node reserves over half of this
      // limit.
      const { result, cpuMs, mib } = runChild(
        'save-copies',
        { options: { dshHome: createTempDirectory(), normalize, ...limits }, file },
        { wrapper: ['prlimit', `--data=${1 << 30}`] },
      )
      t.diagnostic(
        `${normalize ? 'normalized' : 'exact'}: ${cpuMs} ms of CPU time, ${mib} MiB, ${data.length} bytes`,
      )
      assert.match(result, expected)
      assert.ok(cpuMs < cpuSeconds * 1000 && mib < 100, `${cpuMs} ms of CPU time, ${mib} MiB`)
    }
  })
}

const createSolidImage = () =>
  sharp({ create: { width: 6000, height: 6000, channels: 3, background: '#369' } })
const hugeFrame = await createSolidImage().webp({ lossless: true, effort: 0 }).toBuffer()

/** For each case: a 36 MP file, the `normalize` option, and the maximum bytes of memory per pixel. */
const memoryCases = {
  'a WebP of huge frames is checked one frame at a time': [
    createAnimatedWebp(hugeFrame, 6000, 6000, 8),
    false,
    5,
  ],
  'a progressive CMYK JPEG takes little more than its coefficients': [
    await createSolidImage()
      .toColourspace('cmyk')
      .jpeg({ progressive: true, chromaSubsampling: '4:4:4' })
      .toBuffer(),
    true,
    10.5,
  ],
}

for (const [name, [data, normalize, bytesPerPixel]] of Object.entries(memoryCases)) {
  test(name, () => {
    const options = { dshHome: createTempDirectory(), normalize, imageCompressionConcurrency: 8 }
    const { result, mib } = runChild('save-copies', { options, file: writeInputFile(data) })
    assert.equal(result, 'saved')
    assert.ok(mib * 2 ** 20 < 36e6 * bytesPerPixel, `${mib} MiB`)
  })
}

test('a WebP is decoded and encoded although libwebp cannot start its thread', async () => {
  const file = writeInputFile(await createPhoto(1200, 900, { alpha: true }).webp({ effort: 0 }).toBuffer())
  for (const normalize of [false, true]) {
    const options = {
      dshHome: createTempDirectory(),
      normalize,
      normalizedImageMaxPixels: 600_000,
      imageCompressionConcurrency: 2,
    }
    const preload = ['env', `LD_PRELOAD=${compileSharedLibrary('no-threads')}`]
    const output = runCommand([
      ...preload,
      process.execPath,
      '--expose-gc',
      getChildScript('save-copies'),
      JSON.stringify({ options, file }),
    ])
    assert.match(output, /^\t+\{"result":"saved"/)
  }
})
