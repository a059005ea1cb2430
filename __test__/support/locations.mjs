// Builds the location records of videos and thermal cameras.

import { concatBytes, createJpegSegment, toBE16, toBE32, toLE16, toLE32 } from './containers.mjs'

function createAtom(type, ...body) {
  const content = concatBytes(type, ...body)
  return concatBytes(toBE32(4 + content.length), content)
}

const LANGUAGE = [0x15, 0xc7]
const createTextAtom = (text) => createAtom('data', toBE32(1), toBE32(0), text)

/** Formats degrees as ISO 6709, with a nonzero altitude. */
function formatCoordinates(latitude, longitude) {
  const formatDegrees = (value, length) =>
    (value < 0 ? '-' : '+') + Math.abs(value).toFixed(4).padStart(length, '0')
  return `${formatDegrees(latitude, 7)}${formatDegrees(longitude, 8)}+012.500/`
}

/** Returns the coordinates in each kind of MP4 atom. */
export function createLocationAtoms(latitude, longitude) {
  const text = formatCoordinates(latitude, longitude)
  const fixedPointValues = [longitude, latitude, 12.5].flatMap((value) => toBE32(Math.round(value * 65536)))
  const create3gppAtom = (name) =>
    createAtom('loci', toBE32(0), LANGUAGE, name, [0], fixedPointValues, 'earth\0\0')
  return {
    android: createAtom('\xa9xyz', toBE16(text.length), LANGUAGE, text),
    itunes: createAtom('ilst', createAtom('\xa9xyz', createTextAtom(text))),
    apple: concatBytes(
      createAtom('keys', toBE32(0), toBE32(1), createAtom('mdta', 'com.apple.quicktime.location.ISO6709')),
      createAtom('ilst', createAtom(toBE32(1), createTextAtom(text))),
    ),
    '3gpp': create3gppAtom('\0'),
    '3gpp-utf-16': create3gppAtom('\xfe\xff\0a\0b\0\0'),
  }
}

/** An FFF container with a GPS record, after `paddingLength` bytes of thermal data. */
export function createFlirContainer(
  latitude,
  longitude,
  { hasFix = true, isBigEndian = true, paddingLength = 0 } = {},
) {
  const [to16, to32] = isBigEndian ? [toBE16, toBE32] : [toLE16, toLE32]
  const record = concatBytes(toLE32(Number(hasFix)), '2200N\0E\0', Buffer.alloc(172))
  record.writeDoubleLE(latitude, 16)
  record.writeDoubleLE(longitude, 24)
  const createEntry = (type, offset, length) =>
    concatBytes(to16(type), to16(1), [100, 1, offset, length, 0, 0, 0].flatMap(to32))
  return concatBytes(
    'FFF\0',
    Buffer.alloc(16),
    [100, 64, 2].flatMap(to32),
    Buffer.alloc(32),
    createEntry(1, 128, paddingLength),
    createEntry(0x2b, 128 + paddingLength, record.length),
    Buffer.alloc(paddingLength, 0x55),
    record,
  )
}

/** Splits `data` over JPEG segments, each of which starts with `createHeader(index, count)`. */
export function splitIntoSegments(marker, data, chunkLength, createHeader) {
  const count = Math.ceil(data.length / chunkLength)
  return Array.from({ length: count }, (_, index) =>
    createJpegSegment(
      marker,
      createHeader(index, count),
      data.subarray(index * chunkLength).subarray(0, chunkLength),
    ),
  )
}

export const createFlirHeader = (index, count) => concatBytes('FLIR\0', [1, index, count - 1])
