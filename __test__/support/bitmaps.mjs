// Bitmaps with no file header, as the Windows clipboard holds them.

import { concatBytes, createIccProfile, toLE32 } from './containers.mjs'
import { COLOURS, createQuadrantRows, HEIGHT, WIDTH } from './quadrants.mjs'
import { createDib, packBgra } from './rasters.mjs'

const COLOUR_MASKS = [0xff0000, 0xff00, 0xff]

/** Returns the quadrant image in each layout of a packed DIB. */
export function createPackedDibs(width = WIDTH, height = HEIGHT) {
  const indices = createQuadrantRows([0, 1, 2, 3], width, height)
  const pixels = createQuadrantRows(COLOURS.map(packBgra), width, height)
  const bitFields = { bits: 32, compression: 3, masks: COLOUR_MASKS }
  const [v5Header, v5Pixels] = createDib(pixels, { ...bitFields, header: 124 })
  const runs = indices.toReversed().flatMap((row) => [width / 2, row[0], width / 2, row.at(-1), 0, 0])

  const profile = createIccProfile({ gamma: 2.2 })
  function createProfileHeader(profileOffset) {
    const header = Buffer.from(v5Header)
    header.write('DEBM', 56)
    concatBytes(toLE32(profileOffset), toLE32(profile.length)).copy(header, 112)
    return header
  }
  const layouts = {
    ...Object.fromEntries(
      [12, 16, 40, 52, 56, 64, 108, 124].map((header) => [
        `palette-${header}`,
        createDib(indices, { header, bits: 2, palette: COLOURS }),
      ]),
    ),
    'short-palette': createDib(indices, { bits: 8, palette: COLOURS }),
    rle8: createDib(indices, { bits: 8, palette: COLOURS, compression: 1, runs }),
    'top-down': createDib(pixels, { bits: 24, topDown: true }),
    'unused-palette': createDib(pixels, { bits: 24, palette: COLOURS }),
    'masks-after-header': createDib(pixels, bitFields),
    'masks-in-header': [v5Header, v5Pixels],
    'masks-in-and-after-header': [v5Header, COLOUR_MASKS.flatMap(toLE32), v5Pixels],
    'profile-after-pixels': [createProfileHeader(v5Header.length + v5Pixels.length), v5Pixels, profile],
    'profile-before-pixels': [createProfileHeader(v5Header.length), profile, v5Pixels],
  }
  return Object.fromEntries(Object.entries(layouts).map(([name, parts]) => [name, concatBytes(...parts)]))
}
