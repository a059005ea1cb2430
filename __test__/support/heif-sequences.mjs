// Builds HEIF image sequences and layered AV1 bitstreams, from the samples of another file.

import { concatBytes, toBE16, toBE32 } from './containers.mjs'
import { createBox, createFullBox, createIspeBox } from './heif.mjs'
import { HEIGHT, WIDTH } from './quadrants.mjs'

/** Extracts the colour and alpha tracks of `file`, each of which has one chunk, for `createSequence`. */
export function extractTracks(file) {
  const colourOffset = file.indexOf('trak')
  return [colourOffset, file.indexOf('trak', colourOffset + 1)].map((trackOffset) => {
    const findBox = (type) => {
      const offset = file.indexOf(type, trackOffset) - 4
      return file.subarray(offset, offset + file.readUInt32BE(offset))
    }
    const lengths = findBox('stsz')
    let end = findBox('stco').readUInt32BE(16)
    const samples = Array.from({ length: lengths.readUInt32BE(16) }, (_, index) =>
      file.subarray(end, (end += lengths.readUInt32BE(20 + 4 * index))),
    )
    const isColour = trackOffset === colourOffset
    return {
      kind: 'av01',
      samples,
      properties: [findBox('av1C'), findBox(isColour ? 'colr' : 'auxi')],
      ...(isColour ? {} : { handler: 'auxv', references: { auxl: 1 } }),
    }
  })
}

/** A track of `sampleCount` copies of a coded item. */
export const repeatItem = ({ kind, data, properties }, sampleCount) => ({
  kind,
  properties,
  samples: Array(sampleCount).fill(data),
})

function createTrackBox(track, id, getOffset) {
  const { kind, samples, properties, handler = 'pict', references = {}, name = '', extraBoxes = [] } = track
  const { width = WIDTH, height = HEIGHT, matrix: [a, b, c, d] = [1, 0, 0, 1] } = track
  const matrix = [a, b, 0, c, d, 0, 0, 0, 1 << 14].flatMap((value) => toBE32(value << 16))
  const createTable = (type, entries) => createFullBox(type, 0, toBE32(entries.length), entries.flat())
  const compressorName = concatBytes([name.length], name.padEnd(31, '\0'))
  const entry = createBox(
    kind,
    Buffer.alloc(24),
    toBE16(width),
    toBE16(height),
    Buffer.alloc(14),
    compressorName,
    Buffer.alloc(4),
    ...properties,
  )
  // Each sample is a chunk.
  const sampleTable = createBox(
    'stbl',
    createFullBox('stsd', 0, toBE32(1), entry),
    createTable('stsc', [[1, 1, 1].flatMap(toBE32)]),
    createFullBox(
      'stsz',
      0,
      toBE32(0),
      toBE32(samples.length),
      samples.flatMap((data) => toBE32(data.length)),
    ),
    createTable(
      'co64',
      samples.map((data) => [...toBE32(0), ...toBE32(getOffset(data))]),
    ),
  )
  return createBox(
    'trak',
    createFullBox('tkhd', 0, Buffer.alloc(8), toBE32(id), Buffer.alloc(24), matrix, Buffer.alloc(8)),
    createBox(
      'tref',
      ...Object.entries(references).map(([type, targetId]) => createBox(type, toBE32(targetId))),
    ),
    ...extraBoxes,
    createBox(
      'mdia',
      createFullBox('hdlr', 0, toBE32(0), handler, Buffer.alloc(12), name, [0]),
      createBox('minf', sampleTable),
    ),
  )
}

/**
 * A file with no still image. Each track is `{ kind, samples, properties }`, and may have `handler`, `references`,
 * `width`, `height`, `matrix`, `name` and `extraBoxes`. Ids count from 1, and equal samples are stored once.
 */
export function createSequence(...tracks) {
  const brand = tracks.some((track) => track.kind === 'av01') ? 'avis' : 'hevc'
  const fileType = createBox('ftyp', brand, toBE32(0), 'msf1', brand)
  const contents = [...new Set(tracks.flatMap((track) => track.samples))]
  const getOffset = (data) =>
    fileType.length + 8 + concatBytes(...contents.slice(0, contents.indexOf(data))).length
  const trackBoxes = tracks.map((track, index) => createTrackBox(track, index + 1, getOffset))
  return concatBytes(fileType, createBox('mdat', ...contents), createBox('moov', ...trackBoxes))
}

/** Splits `sample`, whose OBUs are under 128 bytes long. */
function splitObus(sample) {
  const obus = []
  for (let offset = 0; offset < sample.length; offset += 2 + sample[offset + 1])
    obus.push({
      type: sample[offset] >> 3,
      payload: sample.subarray(offset + 2, offset + 2 + sample[offset + 1]),
    })
  return obus
}

/** Rewrites a sequence header with one operating point, so that point 0 has every layer and point 1 the first. */
function addOperatingPoint(payload) {
  const bits = [...payload].map((byte) => byte.toString(2).padStart(8, '0')).join('')
  const level = bits.slice(24, 29)
  const rewritten = `${bits.slice(0, 7)}00001111100000001${level}000100000001${level}${bits.slice(29)}`
  return rewritten.match(/.{1,8}/g).map((byte) => parseInt(byte.padEnd(8, '0'), 2))
}

/** An item whose spatial layers are the first `layerCount` samples of `track`, which have one frame each. */
export function createLayeredItem(track, layerCount) {
  const SEQUENCE_HEADER = 1
  const FRAME = 6
  const obus = track.samples.slice(0, layerCount).flatMap((sample, layerId) =>
    splitObus(sample).map(({ type, payload }) => {
      if (type === FRAME) return concatBytes([(type << 3) | 6, layerId << 3, payload.length], payload)
      if (type !== SEQUENCE_HEADER) return []
      const header = addOperatingPoint(payload)
      return [(type << 3) | 2, header.length, ...header]
    }),
  )
  return {
    kind: 'av01',
    data: concatBytes(...obus),
    properties: [...track.properties, createIspeBox(WIDTH, HEIGHT)],
  }
}
