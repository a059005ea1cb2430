// Builds HEIC and AVIF files box by box, around a bitstream extracted from another file.

import { concatBytes, toBE16, toBE32 } from './containers.mjs'

export function createBox(type, ...parts) {
  const body = concatBytes(...parts)
  return concatBytes(toBE32(8 + body.length), type, body)
}

export const createFullBox = (type, version, ...parts) => createBox(type, [version, 0, 0, 0], ...parts)

export const createIspeBox = (width, height) => createFullBox('ispe', 0, toBE32(width), toBE32(height))
export const createIrotBox = (quarterTurns) => createBox('irot', [quarterTurns])
export const createImirBox = (axis) => createBox('imir', [axis])
export const ALPHA_AUXC_BOX = createFullBox('auxC', 0, 'urn:mpeg:mpegB:cicp:systems:auxiliary:alpha\0')

/** A crop whose centre is offset from the image's by `right` and `down`. */
export const createClapBox = (width, height, right, down) =>
  createBox('clap', ...[width, height, right, down].map((value) => [...toBE32(2 * value), ...toBE32(2)]))

export const createNclxBox = ({ primaries = 1, transfer = 13, matrix = 6, fullRange = true }) =>
  createBox('colr', 'nclx', toBE16(primaries), toBE16(transfer), toBE16(matrix), [fullRange ? 0x80 : 0])

const essentialProperties = new WeakSet()

/** Returns a copy of `property` that `createHeif` marks as essential. */
export function markEssential(property) {
  const copy = Buffer.from(property)
  essentialProperties.add(copy)
  return copy
}

/** Extracts the only item of `file`, for `createHeif`. */
export function extractCodedItem(file) {
  const findBox = (type) => {
    const offset = file.indexOf(type) - 4
    return file.subarray(offset, offset + file.readUInt32BE(offset))
  }
  const [kind, configuration] = file.includes('hvcC') ? ['hvc1', 'hvcC'] : ['av01', 'av1C']
  return { kind, data: findBox('mdat').subarray(8), properties: [findBox(configuration), findBox('ispe')] }
}

export const addProperties = (item, ...extra) => ({ ...item, properties: [...item.properties, ...extra] })

/** A grid item whose cells are the items with the ids in `tiles`. */
export const createGridItem = (columns, tiles, width, height) => ({
  kind: 'grid',
  data: concatBytes([0, 0, tiles.length / columns - 1, columns - 1], toBE16(width), toBE16(height)),
  properties: [createIspeBox(width, height)],
  references: { dimg: tiles },
})

/** Each item is `{ kind, data, properties, references }`. Ids count from 1, and the first is primary. */
export function createHeif(...items) {
  const concatPerItem = (encodeItem) =>
    concatBytes(...items.map((item, index) => concatBytes(...encodeItem(item, toBE16(index + 1)))))
  const properties = [...new Set(items.flatMap((item) => item.properties ?? []))]
  const contents = [...new Set(items.map((item) => item.data))]
  const brand = items.some((item) => item.kind === 'av01') ? 'avif' : 'heic'
  const createHeader = (start) => {
    const getOffset = (data) => start + concatBytes(...contents.slice(0, contents.indexOf(data))).length
    const itemLocations = concatPerItem(({ data }, id) => [
      id,
      toBE16(0),
      toBE16(1),
      toBE32(getOffset(data)),
      toBE32(data.length),
    ])
    const references = concatPerItem((item, id) =>
      Object.entries(item.references ?? {}).map(([kind, targetIds]) =>
        createBox(kind, id, toBE16(targetIds.length), targetIds.flatMap(toBE16)),
      ),
    )
    const associations = concatPerItem(({ properties: itemProperties = [] }, id) => [
      id,
      [
        itemProperties.length,
        ...itemProperties.map(
          (property) => 1 + properties.indexOf(property) + (essentialProperties.has(property) ? 0x80 : 0),
        ),
      ],
    ])
    const meta = [
      createFullBox('hdlr', 0, toBE32(0), 'pict', Buffer.alloc(13)),
      createFullBox('pitm', 0, toBE16(1)),
      createFullBox('iloc', 0, [0x44, 0], toBE16(items.length), itemLocations),
      createFullBox(
        'iinf',
        0,
        toBE16(items.length),
        concatPerItem(({ kind }, id) => [createFullBox('infe', 2, id, toBE16(0), kind, [0])]),
      ),
      createFullBox('iref', 0, references),
      createBox(
        'iprp',
        createBox('ipco', ...properties),
        createFullBox('ipma', 0, toBE32(items.length), associations),
      ),
    ]
    return concatBytes(createBox('ftyp', brand, toBE32(0), 'mif1', brand), createFullBox('meta', 0, ...meta))
  }
  return concatBytes(createHeader(createHeader(0).length + 8), createBox('mdat', ...contents))
}
