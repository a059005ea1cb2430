// Writes TIFFs with any tag type, SubIFDs and shared data, and the sample and fax encodings that they hold.

import { concatBytes, toBE16, toBE32 } from './containers.mjs'
import { packBits } from './rasters.mjs'

const [ASCII, LONG, RATIONAL, UNDEFINED] = [2, 4, 5, 7]

/** Tag values of the type RATIONAL. */
export const toRationals = (...numbers) => ({
  type: RATIONAL,
  count: numbers.length,
  bytes: concatBytes(
    numbers.flatMap((number) => [...toBE32(Math.round(number * 10_000)), ...toBE32(10_000)]),
  ),
})

/** Tag values of the type UNDEFINED. */
export const toOpaqueBytes = (bytes) => ({ type: UNDEFINED, count: bytes.length, bytes })

/**
 * A big-endian TIFF with a chain of `ifds`, each an object from tags to values. A value is a string, the result of a
 * function above, or one or more of: a number, a buffer to point to, an IFD to point to. A buffer is written once.
 * `StripByteCounts` and `TileByteCounts` default to the buffers' lengths, and `undefined` omits a tag.
 */
export function writeTiff(...ifds) {
  const parts = [concatBytes('MM\0*', toBE32(0)), Buffer.alloc(8)]
  const offsets = new Map()
  let length = 16
  function appendOnce(bytes) {
    if (!offsets.has(bytes)) {
      offsets.set(bytes, length)
      parts.push(bytes)
      length += bytes.length
    }
    return offsets.get(bytes)
  }
  function encodeValues(value) {
    if (value.type) return value
    if (typeof value === 'string')
      return { type: ASCII, count: value.length + 1, bytes: concatBytes(value, [0]) }
    const numbers = [value].flat().map((item) => {
      if (typeof item === 'number') return item
      return appendOnce(Buffer.isBuffer(item) ? item : encodeIfd(item))
    })
    return { type: LONG, count: numbers.length, bytes: Buffer.from(numbers.flatMap(toBE32)) }
  }
  function encodeIfd(ifd) {
    const listLengths = (data) => data && [data].flat().map((item) => item.length ?? 0)
    const tags = { 279: listLengths(ifd[273]), 325: listLengths(ifd[324]), ...ifd }
    const entries = Object.entries(tags)
      .filter(([, value]) => value !== undefined)
      .map(([tag, value]) => {
        const { type, count, bytes } = encodeValues(value)
        const field = bytes.length > 4 ? toBE32(appendOnce(bytes)) : Buffer.concat([bytes], 4)
        return concatBytes(toBE16(tag), toBE16(type), toBE32(count), field)
      })
    return concatBytes(toBE16(entries.length), ...entries, toBE32(0))
  }
  let previous = parts[0]
  for (const ifd of ifds) {
    const bytes = encodeIfd(ifd)
    previous.writeUInt32BE(appendOnce(bytes), previous.length - 4)
    previous = bytes
  }
  return Buffer.concat(parts)
}

/** Encodes `values` as big-endian samples of a `DataView` type, such as `Float16`. */
export function encodeSamples(values, type) {
  const byteCount = Number(type.match(/\d+/)[0]) / 8
  const view = new DataView(new ArrayBuffer(values.length * byteCount))
  values.forEach((value, index) => view[`set${type}`](index * byteCount, value))
  return Buffer.from(view.buffer)
}

/** Applies the floating-point predictor to a row of big-endian samples of `byteCount` bytes. */
export function applyFloatPredictor(row, byteCount, samplesPerPixel) {
  const sampleCount = row.length / byteCount
  const planes = row.map(
    (_, index) => row[(index % sampleCount) * byteCount + Math.floor(index / sampleCount)],
  )
  return planes.map((byte, index) => byte - (planes[index - samplesPerPixel] ?? 0))
}

/** Splits a baseline JPEG into its segments before the scan, its scan header, and its entropy-coded data. */
export function splitJpeg(jpeg) {
  const segments = []
  let offset = 2
  while (segments.at(-1)?.[1] !== 0xda) {
    segments.push(jpeg.subarray(offset, (offset += 2 + jpeg.readUInt16BE(offset + 2))))
  }
  const scanHeader = segments.pop()
  const findSegments = (...markers) => segments.filter((segment) => markers.includes(segment[1]))
  return { findSegments, scanHeader, entropyData: jpeg.subarray(offset, -2) }
}

/** The codes of ITU-T T.4 that the fixtures use. */
export const FAX_CODES = {
  eol: '000000000001',
  white0: '00110101',
  white24: '0101000',
  white48: '00001011',
  black0: '0000110111',
  black48: '000001100100',
  horizontal: '001',
  vertical0: '1',
}

export const packBitString = (...codes) => packBits([...codes.flat(Infinity).join('')].map(Number), 1)
