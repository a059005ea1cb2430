// Builds BMP, ICO and TIFF variants that sharp does not write.

import { concatBytes, toBE16, toBE32, toLE16, toLE32 } from './containers.mjs'

/** Packs `bits`-bit values, most significant bit first, padded to a multiple of `align` bytes. */
export function packBits(values, bits, align = 1) {
  const row = Buffer.alloc(Math.ceil((values.length * bits) / 8 / align) * align)
  for (let bitIndex = 0; bitIndex < values.length * bits; bitIndex++)
    row[bitIndex >> 3] |=
      ((values[Math.floor(bitIndex / bits)] >>> (bits - 1 - (bitIndex % bits))) & 1) << (7 - (bitIndex & 7))
  return row
}

/** Returns a DIB as `[header, pixels]`. `rows` are top-down; `options.runs` replaces their encoding. */
export function createDib(rows, options) {
  const { bits, header = 40, compression = 0, masks = [], palette = [], topDown, runs, tail = [] } = options
  const width = rows[0].length
  const height = (options.height ?? rows.length) * (topDown ? -1 : 1)
  const fields = Buffer.alloc(Math.max(header, 40 + 4 * masks.length))
  const dimensions = [width, height].flatMap(header === 12 ? toLE16 : toLE32)
  concatBytes(toLE32(header), dimensions, toLE16(1), toLE16(bits), toLE32(compression)).copy(fields)
  concatBytes(toLE32(palette.length), toLE32(0), masks.flatMap(toLE32), tail).copy(fields, 32)
  const colours = palette.flatMap(([red, green, blue]) =>
    [blue, green, red, 0].slice(0, header === 12 ? 3 : 4),
  )
  const encodeRow = (values) =>
    bits <= 8
      ? packBits(values, bits, 4)
      : packBits(
          values.flatMap((value) => toLE32(value).slice(0, bits / 8)),
          8,
          4,
        )
  return [
    concatBytes(header < 40 ? fields.subarray(0, header) : fields, colours),
    runs ?? concatBytes(...(topDown ? rows : rows.toReversed()).map(encodeRow)),
  ]
}

export function createBmp(rows, options) {
  const [header, pixels] = createDib(rows, options)
  return concatBytes(
    'BM',
    toLE32(14 + header.length + pixels.length),
    toLE32(0),
    toLE32(14 + header.length),
    header,
    pixels,
  )
}

/** Packs a pixel for a 24-bit or 32-bit bitmap. */
export const packBgra = ([red, green, blue, alpha = 0]) =>
  ((alpha << 24) | (red << 16) | (green << 8) | blue) >>> 0

/** An ICO entry's bitmap. `mask` has a 1 for each transparent pixel. */
export const createIconDib = (rows, mask, options) =>
  concatBytes(
    ...createDib(rows, { ...options, height: 2 * rows.length }),
    ...mask.toReversed().map((row) => packBits(row, 1, 4)),
  )

/** Leaves the directory's dimensions zero, as for entries of 256 pixels or more. */
export function createIco(...entries) {
  const getOffset = (index) => 6 + 16 * entries.length + concatBytes(...entries.slice(0, index)).length
  const directory = entries.map((entry, index) =>
    concatBytes(Buffer.alloc(8), toLE32(entry.length), toLE32(getOffset(index))),
  )
  return concatBytes([0, 0, 1, 0], toLE16(entries.length), ...directory, ...entries)
}

/** A big-endian TIFF. Each page is `[strips, tags]`, and each tag's value is a number or an array. */
export function createTiff(...pages) {
  let file = concatBytes('MM\0*', toBE32(0))
  let nextIfdPointer = 4
  const appendData = (data) => (file = concatBytes(file, data)).length - data.length
  for (const [strips, tags] of pages) {
    const allTags = { ...tags, 273: strips.map(appendData), 279: strips.map((strip) => strip.length) }
    const entries = Object.entries(allTags).map(([tag, value]) => {
      const values = [value].flat()
      return concatBytes(
        toBE16(tag),
        toBE16(4),
        toBE32(values.length),
        toBE32(values.length > 1 ? appendData(values.flatMap(toBE32)) : values[0]),
      )
    })
    const directory = appendData(concatBytes(toBE16(entries.length), ...entries, toBE32(0)))
    file.writeUInt32BE(directory, nextIfdPointer)
    nextIfdPointer = file.length - 4
  }
  return file
}
