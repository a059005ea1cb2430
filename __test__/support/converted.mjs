// The quadrant test image in each input-only format. The extension of each key is its format.

import { readFileSync } from 'node:fs'
import { concatBytes, toLE32 } from './containers.mjs'
import {
  addProperties,
  ALPHA_AUXC_BOX,
  createBox,
  createClapBox,
  createGridItem,
  createHeif,
  createImirBox,
  createIrotBox,
  extractCodedItem,
} from './heif.mjs'
import { createLayeredItem, createSequence, extractTracks, repeatItem } from './heif-sequences.mjs'
import {
  COLOURS,
  createQuadrantRows,
  createQuadrants,
  HEIGHT,
  TRANSLUCENT_COLOURS,
  WIDTH,
} from './quadrants.mjs'
import { createBmp, createIco, createIconDib, createTiff, packBgra, packBits } from './rasters.mjs'

/** Reads a file written by encoded/generate.mjs. */
export const readEncodedFixture = (name) => readFileSync(new URL(`encoded/${name}`, import.meta.url))

const encodeAvif = (image, options) => image.avif({ quality: 90, effort: 0, ...options }).toBuffer()
const encodeTiff = (options, image = createQuadrants()) => image.tiff(options).toBuffer()

/** One 8-bit 4:2:0 item per codec, from which other HEIF files are built. */
export const heifItems = {
  heic: extractCodedItem(readEncodedFixture('plain.heic')),
  avif: extractCodedItem(await encodeAvif(createQuadrants(), { chromaSubsampling: '4:2:0' })),
}

const INDICES = createQuadrantRows([0, 1, 2, 3])
const BYTE_MASKS = [0xff0000, 0xff00, 0xff, 0xff000000]
export const TIFF_TAGS = { 256: WIDTH, 257: HEIGHT }

/** Encodes each row as one run followed by absolute-mode pixels. */
const encodeRle = (bits) =>
  concatBytes(
    ...INDICES.toReversed().map((row) => {
      const half = WIDTH / 2
      return concatBytes(
        [half, row[0] * (bits === 4 ? 17 : 1), 0, half],
        packBits(row.slice(half), bits, 2),
        [0, 0],
      )
    }),
    [0, 1],
  )
const packBitFields = (bitWidths) =>
  createQuadrantRows(
    COLOURS.map((colour) =>
      colour.reduce(
        (packed, value, index) =>
          (packed << bitWidths[index]) | Math.round((value / 255) * (2 ** bitWidths[index] - 1)),
        0,
      ),
    ),
  )
const createStrip = (values, bits) =>
  concatBytes(...createQuadrantRows(values).map((row) => packBits(row.flat(), bits)))
const toYCbCr = ([red, green, blue]) => {
  const luma = 0.299 * red + 0.587 * green + 0.114 * blue
  return [luma, luma, luma, luma, 128 + (blue - luma) / 1.772, 128 + (red - luma) / 1.402].map(Math.round)
}
const colourMap = [0, 1, 2].flatMap((channel) => COLOURS.map((colour) => 257 * colour[channel]))
const opaqueMask = createQuadrantRows([0, 0, 0, 0])

export const opaqueFixtures = {
  ...Object.fromEntries(
    [
      'plain.heic',
      '10-bit.heic',
      '12-bit.heic',
      'rgb.heic',
      'lossy.jxl',
      '16-bit.jxl',
      'p3.jxl',
      'animated.jxl',
    ].map((name) => [name, readEncodedFixture(name)]),
  ),
  'plain.avif': createHeif(heifItems.avif),
  '10-bit.avif': await encodeAvif(createQuadrants(), { bitdepth: 10 }),
  '12-bit.avif': await encodeAvif(createQuadrants(), { bitdepth: 12, chromaSubsampling: '4:2:0' }),
  'lossless.avif': await encodeAvif(createQuadrants(), { lossless: true }),
  'p3.avif': await encodeAvif(createQuadrants().withIccProfile('p3')),

  ...Object.fromEntries(
    [12, 16, 40, 52, 56, 64, 108, 124].map((header) => [
      `header-${header}.bmp`,
      createBmp(INDICES, { header, bits: 4, palette: COLOURS }),
    ]),
  ),
  '2-bit.bmp': createBmp(INDICES, { bits: 2, palette: COLOURS }),
  'rle4.bmp': createBmp(INDICES, { bits: 4, palette: COLOURS, compression: 2, runs: encodeRle(4) }),
  'rle8.bmp': createBmp(INDICES, { bits: 8, palette: COLOURS, compression: 1, runs: encodeRle(8) }),
  '555.bmp': createBmp(packBitFields([5, 5, 5]), { bits: 16 }),
  '565.bmp': createBmp(packBitFields([5, 6, 5]), { bits: 16, compression: 3, masks: [0xf800, 0x7e0, 0x1f] }),
  '10-bit.bmp': createBmp(packBitFields([10, 10, 10]), {
    bits: 32,
    compression: 3,
    masks: [0x3ff00000, 0xffc00, 0x3ff],
  }),
  'top-down.bmp': createBmp(createQuadrantRows(COLOURS.map(packBgra)), { bits: 24, topDown: true }),
  'padding-byte.bmp': createBmp(createQuadrantRows(TRANSLUCENT_COLOURS.map(packBgra)), { bits: 32 }),
  'zero-alpha.bmp': createBmp(createQuadrantRows(COLOURS.map(packBgra)), {
    bits: 32,
    header: 124,
    compression: 3,
    masks: BYTE_MASKS,
    tail: toLE32(0x73524742),
  }),

  'palette.ico': createIco(createIconDib(INDICES, opaqueMask, { bits: 4, palette: COLOURS })),
  'zero-alpha.ico': createIco(
    createIconDib(createQuadrantRows(COLOURS.map(packBgra)), opaqueMask, { bits: 32 }),
  ),

  'lzw.tiff': await encodeTiff({ compression: 'lzw' }),
  'deflate.tiff': await encodeTiff({ compression: 'deflate', predictor: 'none' }),
  'packbits.tiff': await encodeTiff({ compression: 'packbits' }),
  'jpeg.tiff': await encodeTiff({ compression: 'jpeg', quality: 85, tileHeight: 16 }),
  'rgb-jpeg.tiff': await encodeTiff({ compression: 'jpeg', quality: 95 }),
  'tiled-jpeg.tiff': await encodeTiff({ quality: 85, tile: true, tileWidth: 64, tileHeight: 48 }),
  'tiled.tiff': await encodeTiff({ compression: 'lzw', tile: true, tileWidth: 64, tileHeight: 48 }),
  'big.tiff': await encodeTiff({ compression: 'deflate', bigtiff: true }),
  '16-bit.tiff': await encodeTiff({ compression: 'lzw' }, createQuadrants().toColourspace('rgb16')),
  'p3.tiff': await encodeTiff({ compression: 'deflate' }, createQuadrants().withIccProfile('p3')),
  'palette.tiff': createTiff([
    [createStrip([0, 1, 2, 3], 2)],
    { ...TIFF_TAGS, 258: 2, 262: 3, 320: colourMap },
  ]),
  '12-bit.tiff': createTiff([
    [
      createStrip(
        COLOURS.map((colour) => colour.map((value) => 16 * value)),
        12,
      ),
    ],
    { ...TIFF_TAGS, 258: 12, 277: 3 },
  ]),
  'planar.tiff': createTiff([
    [0, 1, 2].map((channel) =>
      createStrip(
        COLOURS.map((colour) => 257 * colour[channel]),
        16,
      ),
    ),
    { ...TIFF_TAGS, 258: 16, 262: 2, 277: 3, 284: 2 },
  ]),
  'ycbcr.tiff': createTiff([
    [concatBytes(createQuadrantRows(COLOURS.map(toYCbCr), WIDTH / 2, HEIGHT / 2).flat(2))],
    { ...TIFF_TAGS, 258: 8, 262: 6, 277: 3 },
  ]),
}

export const translucentFixtures = {
  'alpha.heic': readEncodedFixture('alpha.heic'),
  'alpha.avif': await encodeAvif(createQuadrants(TRANSLUCENT_COLOURS)),
  'lossless.jxl': readEncodedFixture('lossless.jxl'),
  'alpha.bmp': createBmp(createQuadrantRows(TRANSLUCENT_COLOURS.map(packBgra)), {
    bits: 32,
    header: 108,
    compression: 3,
    masks: BYTE_MASKS,
  }),
  'alpha-fields.bmp': createBmp(createQuadrantRows(TRANSLUCENT_COLOURS.map(packBgra)), {
    bits: 32,
    compression: 6,
    masks: BYTE_MASKS,
  }),
  'alpha.ico': createIco(
    createIconDib(createQuadrantRows(TRANSLUCENT_COLOURS.map(packBgra)), opaqueMask, { bits: 32 }),
  ),
  'png.ico': createIco(await createQuadrants(TRANSLUCENT_COLOURS).png().toBuffer()),
  'alpha.tiff': await encodeTiff({ compression: 'lzw' }, createQuadrants(TRANSLUCENT_COLOURS)),
  'premultiplied.tiff': createTiff([
    [
      createStrip(
        TRANSLUCENT_COLOURS.map((pixel) =>
          pixel.map((value, index) => (index < 3 ? Math.round((value * pixel[3]) / 255) : value)),
        ),
        8,
      ),
    ],
    { ...TIFF_TAGS, 258: 8, 262: 2, 277: 4, 338: 1 },
  ]),
}

/** Black and white quadrant colours. */
export const CHECKERBOARD = [
  [0, 0, 0],
  [255, 255, 255],
  [255, 255, 255],
  [0, 0, 0],
]

/** Encodes the checkerboard as T.4 runs of 48 pixels. `lineStart` precedes each line. */
function encodeGroup3(lineStart) {
  const white = '00001011'
  const black = '000001100100'
  const noWhite = '00110101'
  const encodeLine = (y) => lineStart + (y < HEIGHT / 2 ? noWhite + black + white : white + black)
  const lines = Array.from({ length: HEIGHT }, (_, y) => [...encodeLine(y)].map(Number))
  return lineStart ? packBits(lines.flat(), 1) : concatBytes(...lines.map((bits) => packBits(bits, 1)))
}
const reverseBits = (byte) => parseInt([...byte.toString(2).padStart(8, 0)].toReversed().join(''), 2)
const EOL = '000000000001'

export const bilevelFixtures = {
  'group-4.tiff': await encodeTiff(
    { compression: 'ccittfax4', bitdepth: 1, miniswhite: true },
    createQuadrants(CHECKERBOARD).toColourspace('b-w'),
  ),
  'group-3.tiff': createTiff([[encodeGroup3(EOL)], { ...TIFF_TAGS, 259: 3, 262: 0 }]),
  'mixed-group-3.tiff': createTiff([
    [encodeGroup3(`${EOL}1`).map(reverseBits)],
    { ...TIFF_TAGS, 259: 3, 262: 0, 266: 2, 292: 1 },
  ]),
  'huffman.tiff': createTiff([[encodeGroup3('')], { ...TIFF_TAGS, 259: 2, 262: 0 }]),
  'grey.tiff': createTiff([[createStrip([15, 0, 0, 15], 4)], { ...TIFF_TAGS, 258: 4, 262: 0 }]),
  '1-bit.bmp': createBmp(createQuadrantRows([1, 0, 0, 1]), {
    bits: 1,
    palette: [CHECKERBOARD[1], CHECKERBOARD[0]],
  }),
}

/** Files that combine a grid, alpha, a crop, a rotation and a mirror. */
export const complexHeifFixtures = Object.fromEntries(
  Object.entries(heifItems).map(([format, item]) => {
    const tiles = createGridItem(2, [3, 4, 3, 4], 180, 120)
    const transformed = addProperties(
      tiles,
      createClapBox(101, 71, 3, -2),
      createIrotBox(1),
      createImirBox(0),
    )
    return [
      `complex.${format}`,
      createHeif(
        transformed,
        { ...addProperties(tiles, ALPHA_AUXC_BOX), references: { dimg: [3, 4, 3, 4], auxl: [1] } },
        item,
        item,
      ),
    ]
  }),
)

/** The colour and alpha tracks of four frames, in which the quadrants' colours rotate. */
export const av1Tracks = extractTracks(readEncodedFixture('animated.avif'))

const multiFrameHeifFixtures = {
  'animated.avif': readEncodedFixture('animated.avif'),
  'track-only.avif': createSequence(...av1Tracks),
  'layered.avif': createHeif(addProperties(createLayeredItem(av1Tracks[0], 3), createBox('lsel', [0, 1]))),
  'track-only.heic': createSequence(repeatItem(heifItems.heic, 2)),
  'slices.heic': readEncodedFixture('slices.heic'),
}

export const convertedFixtures = {
  ...opaqueFixtures,
  ...translucentFixtures,
  ...bilevelFixtures,
  ...complexHeifFixtures,
  ...multiFrameHeifFixtures,
  'from-jpeg.jxl': readEncodedFixture('from-jpeg.jxl'),
}
