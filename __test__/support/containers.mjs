// Builds and edits image files at the byte level, for inputs that no encoder produces.

import { constants, crc32, deflateRawSync, deflateSync } from 'node:zlib'

export const concatBytes = (...parts) => Buffer.concat(parts.map((part) => Buffer.from(part, 'latin1')))
export const toBE16 = (value) => [(value >> 8) & 255, value & 255]
export const toBE32 = (value) => [...toBE16(value >>> 16), ...toBE16(value)]
export const toLE16 = (value) => toBE16(value).toReversed()
export const toLE32 = (value) => toBE32(value).toReversed()
export const toLE24 = (value) => toLE32(value).slice(0, 3)
export const insertBytes = (file, offset, ...parts) =>
  concatBytes(file.subarray(0, offset), ...parts, file.subarray(offset))

/** An EXIF block with an orientation tag, whose next IFD is at offset `next`, followed by `tail`. */
export function createExif(orientation, { next = 0, tail = '' } = {}) {
  return concatBytes(
    'MM\0*',
    toBE32(8),
    toBE16(1),
    toBE16(0x112),
    toBE16(3),
    toBE32(1),
    toBE16(orientation),
    [0, 0],
    toBE32(next),
    tail,
  )
}

const SRGB_PRIMARIES = [
  [0.43607, 0.22249, 0.01392],
  [0.38515, 0.71687, 0.09708],
  [0.14307, 0.06061, 0.7141],
]
export const ADOBE_PRIMARIES = [
  [0.60974, 0.31111, 0.01947],
  [0.20528, 0.62567, 0.06087],
  [0.14919, 0.06322, 0.74457],
]

const D50 = [0.9642, 1, 0.8249]
const toS15Fixed16 = (values) => values.flatMap((value) => toBE32(Math.round(value * 65536)))

/** An ICC v2 profile with a pure gamma curve: RGB with `primaries`, or greyscale. */
export function createIccProfile({ gamma, grey = false, primaries = SRGB_PRIMARIES }) {
  const createXyzTag = (values) => concatBytes('XYZ ', toBE32(0), toS15Fixed16(values))
  const curve = concatBytes('curv', toBE32(0), toBE32(1), toBE16(Math.round(gamma * 256)), [0, 0])
  const channels = [...'rgb'].flatMap((name, index) => [
    [`${name}XYZ`, createXyzTag(primaries[index])],
    [`${name}TRC`, curve],
  ])
  const tags = [['wtpt', createXyzTag(D50)], ...(grey ? [['kTRC', curve]] : channels)]
  return createIccFromTags(tags, grey ? 'GRAY' : 'RGB ')
}

/** An ICC profile of `[signature, body]` tags. Tags with the same body buffer share one offset. */
export function createIccFromTags(tags, space = 'RGB ') {
  const offsets = new Map()
  let end = 132 + 12 * tags.length
  for (const [, body] of tags) if (!offsets.has(body)) offsets.set(body, (end += body.length) - body.length)
  const table = tags.map(([name, body]) => concatBytes(name, toBE32(offsets.get(body)), toBE32(body.length)))
  const date = [2020, 1, 1, 0, 0, 0].flatMap(toBE16)
  const header = concatBytes(toBE32(end), toBE32(0), toBE32(0x02100000), 'mntr', space, 'XYZ ', date, 'acsp')
  return concatBytes(
    header,
    Buffer.alloc(28),
    toS15Fixed16(D50),
    Buffer.alloc(48),
    toBE32(tags.length),
    Buffer.concat(table),
    ...offsets.keys(),
  )
}

// PNG

export function createPngChunk(type, ...body) {
  const crcInput = concatBytes(type, ...body)
  return concatBytes(toBE32(crcInput.length - 4), crcInput, toBE32(crc32(crcInput)))
}

export const PNG_END = createPngChunk('IEND')
export const IHDR_END_OFFSET = 33
export const createPngIccChunk = (profile) => createPngChunk('iCCP', 'p\0\0', deflateSync(profile))

export function createPngHeader(width, height, { colour = 2, depth = 8 } = {}) {
  return concatBytes(
    '\x89PNG\r\n\x1a\n',
    createPngChunk('IHDR', toBE32(width), toBE32(height), [depth, colour, 0, 0, 0]),
  )
}

/** A PNG whose every row is `row`, with `chunks` before the image data. */
export function createPng(width, height, row, { chunks = [], ...header } = {}) {
  const rows = concatBytes(...Array(height).fill(concatBytes([0], row)))
  return concatBytes(
    createPngHeader(width, height, header),
    ...chunks,
    createPngChunk('IDAT', deflateSync(rows)),
    PNG_END,
  )
}

/** An APNG of full-size frames, each given as a zlib stream. */
export function createApng(width, height, streams, header) {
  let sequence = 0
  const frames = streams.flatMap((stream, index) => [
    createPngChunk(
      'fcTL',
      toBE32(sequence++),
      toBE32(width),
      toBE32(height),
      toBE32(0),
      toBE32(0),
      toBE16(1),
      toBE16(10),
      [0, 0],
    ),
    index === 0 ? createPngChunk('IDAT', stream) : createPngChunk('fdAT', toBE32(sequence++), stream),
  ])
  return Buffer.concat([
    createPngHeader(width, height, header),
    createPngChunk('acTL', toBE32(streams.length), toBE32(0)),
    ...frames,
    PNG_END,
  ])
}

// JPEG

export const JPEG_END = Buffer.from([0xff, 0xd9])
export const createJpegSegment = (marker, ...body) =>
  concatBytes([0xff, marker], toBE16(concatBytes(...body).length + 2), ...body)

/** The offsets of each marker `code`, in a file with no metadata. */
export function findJpegMarkers(file, code) {
  const offsets = []
  for (let offset = 0; (offset = file.indexOf(Buffer.from([0xff, code]), offset + 1)) > 0;)
    offsets.push(offset)
  return offsets
}

/** Packs a string of 0s and 1s as entropy-coded data. */
export function packJpegBits(bits) {
  const octets = bits.match(/.{1,8}/g).map((octet) => parseInt(octet.padEnd(8, '1'), 2))
  return Buffer.from(octets.flatMap((octet) => (octet === 255 ? [255, 0] : [octet])))
}

/** JPEG headers whose Huffman tables code a DC size in four bits, and end of block as `0`. */
export function createJpegHeader(
  width,
  height,
  components,
  { process = 0xc0, extra = [], sampling = [] } = {},
) {
  const createCodeCounts = (length, count) =>
    Array.from({ length: 16 }, (_, index) => (index + 1 === length ? count : 0))
  const packFactors = (id) => (sampling[id - 1] ?? [1, 1]).reduce((h, v) => 16 * h + v)
  const ids = Array.from({ length: components }, (_, index) => index + 1)
  return concatBytes(
    [0xff, 0xd8],
    ...extra,
    createJpegSegment(0xdb, [0], Buffer.alloc(64, 8)),
    createJpegSegment(
      process,
      [8],
      toBE16(height),
      toBE16(width),
      [components],
      ...ids.map((id) => [id, packFactors(id), 0]),
    ),
    createJpegSegment(
      0xc4,
      [0x00],
      createCodeCounts(4, 12),
      [...Array(12).keys()],
      [0x10],
      createCodeCounts(1, 1),
      [0],
    ),
  )
}

function encodeDcDifference(difference) {
  const size = difference === 0 ? 0 : Math.abs(difference).toString(2).length
  const value = (difference < 0 ? difference + 2 ** size - 1 : difference).toString(2).padStart(size, '0')
  return `${size.toString(2).padStart(4, '0')}${size === 0 ? '' : value}`
}

/**
 * A JPEG of uniform blocks. `sampling` has each component's horizontal and vertical factors.
 * `getSample(component, x, y)` returns the value of the block centred on that pixel.
 */
export function createSubsampledJpeg(width, height, sampling, getSample) {
  const [mcuWidth, mcuHeight] = [0, 1].map(
    (axis) => 8 * Math.max(...sampling.map((factors) => factors[axis])),
  )
  const previousDc = sampling.map(() => 128)
  let bits = ''
  for (let top = 0; top < height; top += mcuHeight) {
    for (let left = 0; left < width; left += mcuWidth) {
      sampling.forEach(([h, v], component) => {
        for (let block = 0; block < h * v; block++) {
          const x = (block % h) + 0.5
          const y = Math.floor(block / h) + 0.5
          const value = Math.round(getSample(component, left + (x * mcuWidth) / h, top + (y * mcuHeight) / v))
          bits += `${encodeDcDifference(value - previousDc[component])}0`
          previousDc[component] = value
        }
      })
    }
  }
  return concatBytes(
    createJpegHeader(width, height, sampling.length, { sampling }),
    createScanHeader(sampling),
    packJpegBits(bits),
    JPEG_END,
  )
}

const createScanHeader = (components) =>
  createJpegSegment(0xda, [components.length], ...components.map((_, index) => [index + 1, 0]), [0, 63, 0])

/** A 16x16 JPEG with one constant value per component, and a restart marker after each MCU. */
export function createSolidJpeg(samples, extra) {
  const encodeBlock = (sample) => `${encodeDcDifference(sample - 128)}0`
  const mcu = packJpegBits(samples.map(encodeBlock).join(''))
  return concatBytes(
    createJpegHeader(16, 16, samples.length, { extra }),
    createJpegSegment(0xdd, toBE16(1)),
    createScanHeader(samples),
    ...[0xd0, 0xd1, 0xd2, 0xd9].flatMap((marker) => [mcu, [0xff, marker]]),
  )
}

export const createAdobeSegment = (transform) =>
  createJpegSegment(0xee, 'Adobe', toBE16(100), toBE32(0), [transform])

// WebP

export function createRiffChunk(type, ...parts) {
  const body = concatBytes(...parts)
  return concatBytes(type, toLE32(body.length), body, Buffer.alloc(body.length % 2))
}

export const createWebp = (chunks) => createRiffChunk('RIFF', 'WEBP', Buffer.concat(chunks))
export const createVp8xChunk = (flags, width, height) =>
  createRiffChunk('VP8X', toLE32(flags), toLE24(width - 1), toLE24(height - 1))

/** An animation that repeats the only chunk of the simple-format file `stillImage`. */
export function createAnimatedWebp(stillImage, width, height, frameCount, canvas = [width, height]) {
  const frame = createRiffChunk(
    'ANMF',
    toLE24(0),
    toLE24(0),
    toLE24(width - 1),
    toLE24(height - 1),
    toLE24(50),
    [0],
    stillImage.subarray(12),
  )
  return createWebp([
    createVp8xChunk(0x02, ...canvas),
    createRiffChunk('ANIM', Buffer.alloc(6)),
    ...Array(frameCount).fill(frame),
  ])
}

// GIF

export const createGifHeader = (width, height) =>
  concatBytes('GIF89a', toLE16(width), toLE16(height), [0x80, 0, 0, 200, 30, 30, 0, 0, 0])

/** A frame filled with palette index 0, at LZW's maximum compression ratio. */
export function createGifFrame(width, height) {
  const lzwBytes = []
  let buffer = 4
  let count = 3
  for (
    let remaining = width * height, run = 1;
    remaining > 0;
    remaining -= run, run = Math.min(run + 1, 4091)
  ) {
    const code = run === 1 ? 0 : run + 4
    buffer |= code << count
    for (count += Math.max(3, 32 - Math.clz32(code)); count >= 8; count -= 8, buffer >>= 8)
      lzwBytes.push(buffer & 255)
  }
  lzwBytes.push(buffer)
  const blocks = []
  for (let offset = 0; offset < lzwBytes.length; offset += 255)
    blocks.push([Math.min(255, lzwBytes.length - offset), ...lzwBytes.slice(offset, offset + 255)])
  return concatBytes(',', toLE32(0), toLE16(width), toLE16(height), [0, 2], ...blocks, [0])
}

/**
 * An RGB PNG whose `iDOT` chunk claims that its zlib stream can be split at row `claimedRow`. The stream is
 * flushed with `flush` after `flushedLength` bytes of `scanlines`.
 */
export function createSplitPng(width, height, scanlines, options = {}) {
  const { claimedRow = height >> 1, flush = constants.Z_FULL_FLUSH } = options
  const { flushedLength = claimedRow * (1 + 3 * width) } = options
  const [head, tail] = [scanlines.subarray(0, flushedLength), scanlines.subarray(flushedLength)]
  const firstChunk = createPngChunk('IDAT', deflateSync(head, { finishFlush: flush }))
  const tailStream = deflateRawSync(tail, flush === constants.Z_FULL_FLUSH ? {} : { dictionary: head })
  const parts = [2, 0, claimedRow, 40, claimedRow, height - claimedRow, 40 + firstChunk.length]
  return concatBytes(
    createPngHeader(width, height),
    createPngChunk('iDOT', parts.flatMap(toBE32)),
    firstChunk,
    createPngChunk('IDAT', tailStream, deflateSync(scanlines).subarray(-4)),
    PNG_END,
  )
}
