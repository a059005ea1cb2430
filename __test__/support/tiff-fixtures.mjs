// TIFF and camera raw files of the kinds that sharp does not write.

import { deflateSync, zstdCompressSync } from 'node:zlib'
import { concatBytes } from './containers.mjs'
import { COLOURS, createQuadrantRows, createQuadrants, HEIGHT, WIDTH } from './quadrants.mjs'
import {
  applyFloatPredictor,
  encodeSamples,
  FAX_CODES,
  packBitString,
  splitJpeg,
  toOpaqueBytes,
  toRationals,
  writeTiff,
} from './tiff-writer.mjs'

export const SIZE_TAGS = { 256: WIDTH, 257: HEIGHT }
export const RGB_TAGS = { ...SIZE_TAGS, 258: 8, 262: 2, 277: 3 }
const YCBCR_TAGS = { ...RGB_TAGS, 262: 6 }
const SOI = [0xff, 0xd8]
const EOI = [0xff, 0xd9]

export const encodeQuadrants = (values, type = 'Uint8', width = WIDTH, height = HEIGHT) =>
  encodeSamples(createQuadrantRows(values, width, height).flat(2), type)

/** The tags of a Deflate page of grey samples of a `DataView` type. */
export const createGreyTags = (type) => ({
  ...SIZE_TAGS,
  258: Number(type.match(/\d+/)[0]),
  259: 8,
  262: 1,
  339: { U: 1, I: 2, F: 3 }[type[0]],
})

export const createMeasurementTiff = (values, type, tags) =>
  writeTiff({ ...createGreyTags(type), 273: deflateSync(encodeQuadrants(values, type)), ...tags })

function createFloatTiff(type, predictor) {
  const byteCount = createGreyTags(type)[258] / 8
  const rows = createQuadrantRows(COLOURS).map((row) => {
    const bytes = encodeSamples(
      row.flat().map((level) => level / 255),
      type,
    )
    if (predictor === 3) return applyFloatPredictor(bytes, byteCount, 3)
    if (predictor === 1) return bytes
    const readBits = (index) => (index < 0 ? 0 : bytes.readUInt16BE(2 * index))
    return encodeSamples(
      row.flat().map((_, index) => readBits(index) - readBits(index - 3)),
      'Uint16',
    )
  })
  return writeTiff({
    ...createGreyTags(type),
    262: 2,
    273: deflateSync(Buffer.concat(rows)),
    277: 3,
    317: predictor,
  })
}

/** `COLOURS` in CIELab with a D50 white. */
const LAB_COLOURS = [
  [44.9, 61.6, 42.5],
  [64.5, -55.4, 48.2],
  [32.3, 33.8, -76.1],
  [84.0, -4.5, 74.6],
]

function createLabTiff(photometric, bitCount) {
  const unit = 2 ** (bitCount - 8)
  const maxLightness = photometric === 8 ? 2 ** bitCount - 1 : 255 * unit
  const codes = LAB_COLOURS.map(([lightness, ...chroma]) =>
    [
      (lightness / 100) * maxLightness,
      ...chroma.map((value) => (value + (photometric === 8 ? 0 : 128)) * unit),
    ].map(Math.round),
  )
  const strip = deflateSync(encodeQuadrants(codes, `Uint${bitCount}`))
  return writeTiff({ ...RGB_TAGS, 258: bitCount, 259: 8, 262: photometric, 273: strip })
}

const BT709_WEIGHTS = [0.2126, 0.7152, 0.0722]
const BT709_TAGS = { 529: toRationals(...BT709_WEIGHTS), 532: toRationals(16, 235, 128, 240, 128, 240) }
/** `COLOURS` in limited-range BT.709. */
const BT709_CODES = COLOURS.map((colour) => {
  const luma = colour.reduce((sum, level, index) => sum + level * BT709_WEIGHTS[index], 0)
  const encodeChroma = (index) => 128 + ((colour[index] - luma) / (1 - BT709_WEIGHTS[index])) * (112 / 255)
  return [16 + (luma * 219) / 255, encodeChroma(2), encodeChroma(0)].map(Math.round)
})
/** The RGB that a JPEG encoder converts to `BT709_CODES`. */
const BT709_AS_JFIF = BT709_CODES.map(([luma, cb, cr]) =>
  [
    luma + 1.402 * (cr - 128),
    luma - 0.3441 * (cb - 128) - 0.7141 * (cr - 128),
    luma + 1.772 * (cb - 128),
  ].map(Math.round),
)

export const encodeJpeg = (image) => image.jpeg({ quality: 95, optimiseCoding: false }).toBuffer()

/** Encodes each strip or tile of `image` as a JPEG of its own. */
export function encodeJpegTiles(image, tileWidth, tileHeight, width = WIDTH, height = HEIGHT) {
  const tiles = []
  for (let top = 0; top < height; top += tileHeight)
    for (let left = 0; left < width; left += tileWidth)
      tiles.push(
        encodeJpeg(
          image.clone().extract({ left, top, width: tileWidth, height: Math.min(tileHeight, height - top) }),
        ),
      )
  return Promise.all(tiles)
}

const jpeg = await encodeJpeg(createQuadrants())
const { findSegments, scanHeader, entropyData } = splitJpeg(jpeg)
const jpegHeader = concatBytes(SOI, ...findSegments(0xdb, 0xc0, 0xc4))
const jpegStrips = await encodeJpegTiles(createQuadrants(), WIDTH, 16)
const entropyStrips = jpegStrips.map((strip) => splitJpeg(strip).entropyData)
const OLD_JPEG_TAGS = { ...YCBCR_TAGS, 259: 6 }

/** Points to the tables of one kind, for Y, Cb and Cr. */
function listTables(marker, tableClass) {
  const [luma, chroma] = findSegments(marker)
    .filter((segment) => segment[4] >> 4 === tableClass)
    .map((segment) => segment.subarray(5))
  return [luma, chroma, chroma]
}
const TABLE_TAGS = { 512: 1, 519: listTables(0xdb, 0), 520: listTables(0xc4, 0), 521: listTables(0xc4, 1) }

const rgbStrip = encodeQuadrants(COLOURS)
const bt709Jpeg = createQuadrants(BT709_AS_JFIF)
const encodeBt709Plane = (index) => {
  const divisor = index === 0 ? 1 : 2
  return encodeQuadrants(
    BT709_CODES.map((codes) => codes[index]),
    'Uint8',
    WIDTH / divisor,
    HEIGHT / divisor,
  )
}

/** Each shows `COLOURS` at `WIDTH` by `HEIGHT`. */
export const colourTiffs = {
  'half-float': createFloatTiff('Float16', 1),
  'half-float-horizontal-predictor': createFloatTiff('Float16', 2),
  'half-float-float-predictor': createFloatTiff('Float16', 3),
  'double-float-predictor': createFloatTiff('Float64', 3),
  'cielab-8': createLabTiff(8, 8),
  'cielab-16': createLabTiff(8, 16),
  'icclab-8': createLabTiff(9, 8),
  'icclab-16': createLabTiff(9, 16),
  zstd: writeTiff({ ...RGB_TAGS, 259: 50000, 273: zstdCompressSync(rgbStrip) }),
  'bt709-units': writeTiff({
    ...YCBCR_TAGS,
    ...BT709_TAGS,
    273: encodeQuadrants(
      BT709_CODES.map(([luma, cb, cr]) => [luma, luma, luma, luma, cb, cr]),
      'Uint8',
      WIDTH / 2,
      HEIGHT / 2,
    ),
  }),
  'bt709-planes': writeTiff({ ...YCBCR_TAGS, ...BT709_TAGS, 273: [0, 1, 2].map(encodeBt709Plane), 284: 2 }),
  'bt709-jpeg': writeTiff({ ...YCBCR_TAGS, ...BT709_TAGS, 259: 7, 273: await encodeJpeg(bt709Jpeg.clone()) }),
  'bt709-jpeg-tiles': writeTiff({
    ...YCBCR_TAGS,
    ...BT709_TAGS,
    259: 7,
    322: 48,
    323: 32,
    324: await encodeJpegTiles(bt709Jpeg, 48, 32),
  }),
  'invalid-ycbcr-tags': writeTiff({
    ...YCBCR_TAGS,
    259: 7,
    273: jpeg,
    529: toRationals(0, 0, 0),
    532: toRationals(0, 255, 0, 255, 0, 255),
  }),
  'jpeg-shared-tables': writeTiff({
    ...YCBCR_TAGS,
    259: 7,
    273: jpegStrips
      .map(splitJpeg)
      .map((strip) => concatBytes(SOI, ...strip.findSegments(0xc0), scanHeader, strip.entropyData, EOI)),
    278: 16,
    347: toOpaqueBytes(concatBytes(SOI, ...findSegments(0xdb, 0xc4), EOI)),
  }),
  'jpeg-short-last-strip': writeTiff({
    ...YCBCR_TAGS,
    259: 7,
    273: await encodeJpegTiles(createQuadrants(), WIDTH, 48),
    278: 48,
  }),
  'jpeg-different-tables': writeTiff({
    ...YCBCR_TAGS,
    259: 7,
    273: jpegStrips.with(
      1,
      await createQuadrants()
        .extract({ left: 0, top: 16, width: WIDTH, height: 16 })
        .jpeg({ quality: 85 })
        .toBuffer(),
    ),
    278: 16,
  }),
  'old-jpeg-interchange': writeTiff({ ...OLD_JPEG_TAGS, 513: jpeg, 514: jpeg.length }),
  'old-jpeg-no-length': writeTiff({ ...OLD_JPEG_TAGS, 273: jpeg, 513: jpeg }),
  'old-jpeg-separate-header': writeTiff({
    ...OLD_JPEG_TAGS,
    273: entropyData,
    513: concatBytes(jpegHeader, scanHeader),
    514: jpegHeader.length + scanHeader.length,
  }),
  'old-jpeg-scan-header-in-strip': writeTiff({
    ...OLD_JPEG_TAGS,
    273: entropyStrips.with(0, concatBytes(scanHeader, entropyStrips[0])),
    278: 16,
    513: jpegHeader,
    514: jpegHeader.length,
  }),
  'old-jpeg-complete-strips': writeTiff({ ...OLD_JPEG_TAGS, 273: jpegStrips, 278: 16 }),
  'old-jpeg-table-tags': writeTiff({ ...OLD_JPEG_TAGS, ...TABLE_TAGS, 273: entropyData }),
  'old-jpeg-table-tags-strips': writeTiff({ ...OLD_JPEG_TAGS, ...TABLE_TAGS, 273: entropyStrips, 278: 16 }),
  'zero-byte-count': writeTiff({ ...RGB_TAGS, 259: 8, 273: deflateSync(rgbStrip), 279: 0 }),
  'no-byte-counts': writeTiff({
    ...RGB_TAGS,
    273: [rgbStrip.subarray(0, 40 * 3 * WIDTH), rgbStrip.subarray(40 * 3 * WIDTH)],
    278: 40,
    279: undefined,
  }),
  'excessive-byte-count': writeTiff({ ...RGB_TAGS, 273: rgbStrip, 279: 1e6 }),
}

const { eol, white0, white24, white48, black0, black48, horizontal, vertical0 } = FAX_CODES
/** The one-dimensional rows of a checkerboard whose top left is black. */
export const FAX_ROWS = Array.from({ length: HEIGHT }, (_, y) =>
  y < HEIGHT / 2 ? white0 + black48 + white48 : white48 + black48,
)
export const createFax = (codes, tags) =>
  writeTiff({ ...SIZE_TAGS, 259: 3, 262: 0, 273: packBitString(codes), ...tags })
const INVALID_CODE = '0000000011'
const damagedRows = FAX_ROWS.with(0, INVALID_CODE).with(16, INVALID_CODE).with(48, white24)

/** Each shows that checkerboard at `WIDTH` by `HEIGHT`. */
export const faxTiffs = {
  'no-first-eol': createFax(FAX_ROWS.join(eol)),
  'bad-rows': createFax(damagedRows.join(eol)),
  'bad-rows-2d': createFax(
    damagedRows.map((row) => `${eol}1${row}`),
    { 292: 1 },
  ),
  'lost-eol': createFax(FAX_ROWS.map((row, y) => (y === 5 ? '000001000001' : eol) + row)),
  'zero-length-runs': createFax(
    [
      // The top rows start with an empty white run, and the bottom rows have an empty black run at column 24.
      [horizontal, white0, black48, vertical0, vertical0.repeat(3 * (HEIGHT / 2 - 1))],
      [horizontal, white24, black0, horizontal, white24, black48],
      // The first code of each later row refers to that empty run.
      Array.from({ length: HEIGHT / 2 - 1 }, () => [vertical0, horizontal, black0, white24, vertical0]),
    ],
    { 259: 4 },
  ),
}

export const PREVIEW_SIZE = { width: 288, height: 192 }
export const previewJpeg = await encodeJpeg(createQuadrants(COLOURS, PREVIEW_SIZE.width, PREVIEW_SIZE.height))
const PREVIEW_SIZE_TAGS = { 256: PREVIEW_SIZE.width, 257: PREVIEW_SIZE.height }
export const THUMBNAIL_IFD = {
  ...RGB_TAGS,
  254: 1,
  256: 160,
  257: 120,
  259: 8,
  273: deflateSync(Buffer.alloc(160 * 120 * 3)),
}
export const SENSOR_IFD = { 254: 0, 256: 600, 257: 400, 258: 12, 259: 7, 262: 32803, 273: Buffer.alloc(99) }
const createInterchangeIfd = (data) => ({ 254: 1, 259: 6, 513: data, 514: data.length })
const DNG_TAGS = { 50706: toOpaqueBytes(Buffer.from([1, 4, 0, 0])) }

function createCr2(preview, tags) {
  const losslessJpeg = Buffer.from(previewJpeg)
  losslessJpeg.set([0xc3, 0, 17, 8, 9, 0, 9, 0], losslessJpeg.indexOf(Buffer.from([0xff, 0xc0])) + 1)
  const file = writeTiff(
    { ...PREVIEW_SIZE_TAGS, 259: 6, 273: preview, ...tags },
    { 513: jpeg, 514: jpeg.length },
    { 259: 6, 273: losslessJpeg },
  )
  file.write('CR\x02', 8)
  return file
}

/** Each function returns a file with the JPEG `preview` of `PREVIEW_SIZE`, and `tags` in its first IFD. */
export const previewContainers = {
  dng: (preview, tags) => {
    const mask = { ...THUMBNAIL_IFD, 254: 4, 256: 480, 262: 1, 277: 1 }
    const previewIfd = { ...YCBCR_TAGS, ...PREVIEW_SIZE_TAGS, 254: 1, 259: 7, 273: preview }
    return writeTiff({ ...THUMBNAIL_IFD, ...DNG_TAGS, 330: [SENSOR_IFD, mask, previewIfd], ...tags })
  },
  nef: (preview, tags) =>
    writeTiff({
      ...THUMBNAIL_IFD,
      330: [createInterchangeIfd(preview), { ...SENSOR_IFD, 259: 34713 }],
      ...tags,
    }),
  arw: (preview, tags) =>
    writeTiff({ ...createInterchangeIfd(preview), 330: SENSOR_IFD, ...tags }, createInterchangeIfd(jpeg)),
  pef: (preview, tags) =>
    writeTiff(
      { ...SENSOR_IFD, 259: 65535, ...tags },
      createInterchangeIfd(jpeg),
      createInterchangeIfd(preview),
    ),
  cr2: createCr2,
  'thumbnail-with-sub-ifd': (preview, tags) =>
    writeTiff({
      ...THUMBNAIL_IFD,
      330: { ...YCBCR_TAGS, ...PREVIEW_SIZE_TAGS, 259: 7, 273: preview },
      ...tags,
    }),
}

const blankTile = deflateSync(Buffer.alloc(48 * 32, 200))
export const sparseTiff = writeTiff({
  ...createGreyTags('Uint8'),
  322: 48,
  323: 32,
  324: [blankTile, 0, 0, blankTile],
})

/** The fuzz seeds, by file name. */
export const tiffSeeds = Object.fromEntries(
  Object.entries({
    ...colourTiffs,
    ...faxTiffs,
    ...Object.fromEntries(
      Object.entries(previewContainers).map(([name, create]) => [name, create(previewJpeg, { 274: 6 })]),
    ),
    sparse: sparseTiff,
    'no-data': createMeasurementTiff([-5, 20, 900, 7], 'Int16', { 42113: '7' }),
    'tall-pixels': createFax(FAX_ROWS.join(eol), { 282: toRationals(204), 283: toRationals(98) }),
    'wide-pixels': writeTiff({
      ...YCBCR_TAGS,
      259: 7,
      273: jpeg,
      282: toRationals(200),
      283: toRationals(300),
    }),
  }).map(([name, data]) => [`${name}.tiff`, data]),
)
