// node __test__/support/encoded/generate.mjs: writes the files beside it, which sharp cannot encode.
// Needs Debian's libavif-bin, libheif-examples and libjxl-tools.

import { execFileSync } from 'node:child_process'
import { mkdtempDisposableSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import sharp from 'sharp'
import { concatBytes, createIccProfile, createPng, createPngIccChunk, toBE32 } from '../containers.mjs'
import { GPS_EXIF } from '../metadata.mjs'
import { COLOURS, createQuadrants, TRANSLUCENT_COLOURS } from '../quadrants.mjs'

using tempDirectory = mkdtempDisposableSync(join(tmpdir(), 'coded-'))

/** `image` is a sharp pipeline or an encoded file. */
async function generateFixture(name, image, ...flags) {
  const data = Buffer.isBuffer(image) ? image : await image.toBuffer()
  const sourcePath = join(tempDirectory.path, `source.${(await sharp(data).metadata()).format}`)
  const outputPath = join(import.meta.dirname, name)
  writeFileSync(sourcePath, data)
  if (name.endsWith('.jxl')) execFileSync('cjxl', [sourcePath, outputPath, ...flags])
  else execFileSync('heif-enc', ['-q', '70', '-p', 'x265:info=0', ...flags, '-o', outputPath, sourcePath])
}

const create16BitImage = () => createQuadrants().toColourspace('rgb16').png()
const frames = await Promise.all(
  [COLOURS, COLOURS.toReversed()].map((frame) => createQuadrants(frame).png().toBuffer()),
)

await generateFixture('plain.heic', createQuadrants().png())
await generateFixture('large.heic', createQuadrants(COLOURS, 640, 480).png())
await generateFixture('alpha.heic', createQuadrants(TRANSLUCENT_COLOURS).png())
await generateFixture('10-bit.heic', create16BitImage(), '-b', '10', '-p', 'chroma=422')
await generateFixture('12-bit.heic', create16BitImage(), '-b', '12', '-p', 'chroma=444')
await generateFixture(
  'rgb.heic',
  createQuadrants().png(),
  '-L',
  '-p',
  'chroma=444',
  '--matrix_coefficients=0',
)
await generateFixture('slices.heic', createQuadrants(COLOURS, 256, 256).png(), '-p', 'x265:slices=2')
await generateFixture(
  'solid.heic',
  sharp({ create: { width: 3072, height: 3072, channels: 3, background: '#369' } }).png(),
)

// Frame i has the colours rotated by i. All but the first are inter frames.
const framePaths = []
for (let index = 0; index < 4; index++) {
  framePaths.push(join(tempDirectory.path, `frame-${index}.png`))
  const colours = [...TRANSLUCENT_COLOURS.slice(index), ...TRANSLUCENT_COLOURS.slice(0, index)]
  await createQuadrants(colours).toFile(framePaths[index])
}
execFileSync('avifenc', [
  '--min',
  '4',
  '--max',
  '4',
  '-y',
  '420',
  ...framePaths,
  join(import.meta.dirname, 'animated.avif'),
])

await generateFixture('lossy.jxl', createQuadrants().png())
await generateFixture('lossless.jxl', createQuadrants(TRANSLUCENT_COLOURS).png(), '-d', '0', '--container=1')
await generateFixture('16-bit.jxl', create16BitImage(), '-d', '0')
await generateFixture('p3.jxl', createQuadrants().withIccProfile('p3').png(), '-d', '0')
await generateFixture(
  'animated.jxl',
  sharp(frames, { join: { animated: true } }).gif({ delay: [100, 100] }),
  '-d',
  '0',
)
await generateFixture(
  'from-jpeg.jxl',
  createQuadrants().withMetadata({ orientation: 6 }).withExif(GPS_EXIF).jpeg({ quality: 95 }),
)
// A hidden low-frequency frame, several passes, and a permuted table of contents.
await generateFixture(
  'layers.jxl',
  createQuadrants(COLOURS, 600, 400).png(),
  '--progressive_dc=1',
  '--progressive_ac',
  '--group_order=1',
)
await generateFixture(
  '24-megapixels.jxl',
  createQuadrants().resize(6000, 4000, { kernel: 'nearest' }).png(),
  '-e',
  '3',
  '-d',
  '8',
)
for (const [name, paddingLength] of [
  ['large-profile.jxl', 900_000],
  ['oversized-profile.jxl', 2_000_000],
]) {
  const profile = concatBytes(createIccProfile({ gamma: 1.5 }), Buffer.alloc(paddingLength))
  concatBytes(toBE32(profile.length)).copy(profile)
  const chunks = [createPngIccChunk(profile)]
  await generateFixture(name, createPng(8, 8, Buffer.alloc(24, 128), { chunks }), '-d', '0')
}
