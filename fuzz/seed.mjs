// Generates the seed corpus of each fuzz target in fuzz/corpus.

import { mkdirSync, writeFileSync } from 'node:fs'
import { createPackedDibs } from '../__test__/support/bitmaps.mjs'
import {
  concatBytes,
  createAdobeSegment,
  createGifFrame,
  createGifHeader,
  createIccProfile,
  createPng,
  createPngIccChunk,
  createSolidJpeg,
  createSplitPng,
  createSubsampledJpeg,
  insertBytes,
} from '../__test__/support/containers.mjs'
import { convertedFixtures, readEncodedFixture } from '../__test__/support/converted.mjs'
import { createScreenshot } from '../__test__/support/images.mjs'
import {
  createFlirContainer,
  createFlirHeader,
  createLocationAtoms,
  splitIntoSegments,
} from '../__test__/support/locations.mjs'
import { replaceCrcs } from '../__test__/support/png-checksums.mjs'
import { createQuadrantRows, TRANSLUCENT_COLOURS } from '../__test__/support/quadrants.mjs'
import { createBmp, createIco, createIconDib, createTiff, packBgra } from '../__test__/support/rasters.mjs'
import { samples, uncommonSamples } from '../__test__/support/samples.mjs'
import { tiffSeeds } from '../__test__/support/tiff-fixtures.mjs'

// Uncompressed images of the fixtures' size would exceed the fuzzer's -max_len.
const smallRows = createQuadrantRows(TRANSLUCENT_COLOURS.map(packBgra), 6, 4)
const createSmallTiff = (tags) => createTiff([[Buffer.alloc(480, 'tiff')], { 256: 6, 257: 4, ...tags }])

const seeds = {
  ...samples,
  ...uncommonSamples,
  ...convertedFixtures,
  ...tiffSeeds,
  'small-24.bmp': createBmp(smallRows, { bits: 24, topDown: true }),
  'small-32.bmp': createBmp(smallRows, {
    bits: 32,
    header: 124,
    compression: 3,
    masks: [0xff, 0xff00, 0xff0000, 0xff000000],
  }),
  ...Object.fromEntries(
    Object.entries(createPackedDibs(6, 4)).map(([name, dib]) => [`packed-${name}.bmp`, dib]),
  ),
  'layers.jxl': readEncodedFixture('layers.jxl'),
  'zero-crcs.png': replaceCrcs(samples['rgb.png'], () => 0),
  'motion-photo.jpeg': concatBytes(samples['baseline.jpeg'], ...Object.values(createLocationAtoms(0, 0))),
  'flir.jpeg': insertBytes(
    samples['baseline.jpeg'],
    2,
    ...splitIntoSegments(0xe1, createFlirContainer(0, 0), 99, createFlirHeader),
  ),
  'small.ico': createIco(createIconDib(smallRows, createQuadrantRows([0, 1, 0, 0], 6, 4), { bits: 32 })),
  'small-cmyk.tiff': createSmallTiff({ 258: 16, 262: 5, 277: 5, 338: 2 }),
  'small-float.tiff': createSmallTiff({ 258: 32, 262: 2, 277: 4, 338: 1, 339: 3 }),
  'sampled.jpeg': createSubsampledJpeg(
    40,
    40,
    [
      [1, 1],
      [2, 2],
      [1, 2],
    ],
    (component, x, y) => 50 * component + x + y,
  ),
  'restarts.jpeg': createSolidJpeg([90, 100, 200]),
  'ycck.jpeg': createSolidJpeg([90, 100, 200, 220], [createAdobeSegment(2)]),
  'banded.jpeg': await createScreenshot(17, 12_001).blur(20).jpeg({ quality: 5 }).toBuffer(),
  'banded.png': createPng(501, 801, Buffer.alloc(63, 9), { colour: 0, depth: 1 }),
  'split.png': createSplitPng(5, 40, Buffer.alloc(640, Buffer.from([1, 0, 4, 2, 3]))),
  'grey-profile.png': createPng(4, 4, [0, 80, 160, 255], {
    colour: 0,
    chunks: [createPngIccChunk(createIccProfile({ gamma: 1, grey: true }))],
  }),
  'overhang.gif': concatBytes(createGifHeader(8, 8), createGifFrame(12, 12), ';'),
}

// Lenient decoding recovers from each invalid code, and keeps the blocks before it.
const damagedJpeg = await createScreenshot(17, 12_001).blur(20).jpeg({ quality: 1 }).toBuffer()
for (let offset = damagedJpeg.length - 8; offset > 400; offset -= 30)
  damagedJpeg.set([0xff, 0, 0xff, 0], offset)
// The file's length selects the scale.
seeds['damaged.jpeg'] = concatBytes(damagedJpeg, Buffer.alloc(15 - (damagedJpeg.length % 8)))

function writeSeed(target, name, data) {
  const directory = new URL(`corpus/${target}/`, import.meta.url)
  mkdirSync(directory, { recursive: true })
  writeFileSync(new URL(name, directory), data)
}

for (const [name, data] of Object.entries(seeds)) {
  writeSeed(name.split('.').at(-1), name, data)
  writeSeed('admission', name, data)
}
writeSeed('geometry', 'large-limits', Buffer.alloc(20, 0x34))
