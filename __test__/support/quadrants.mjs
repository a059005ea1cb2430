// A test image of four solid colours, which reveals any rotation, mirroring, crop or colour error.

import assert from 'node:assert/strict'
import sharp from 'sharp'
import { fromPixels } from './images.mjs'
import { assertNear } from './pixels.mjs'

/** Top left, top right, bottom left, bottom right. */
export const COLOURS = [
  [200, 40, 40],
  [40, 180, 60],
  [40, 60, 200],
  [230, 210, 50],
]
export const OPACITIES = [255, 170, 85, 255]
export const TRANSLUCENT_COLOURS = COLOURS.map((colour, index) => [...colour, OPACITIES[index]])
export const WIDTH = 96
export const HEIGHT = 64

/** Returns pixel rows in which each quadrant has one of the four `values`. */
export const createQuadrantRows = (values, width = WIDTH, height = HEIGHT) =>
  Array.from({ length: height }, (_, y) =>
    Array.from({ length: width }, (__, x) => values[2 * (2 * y >= height) + (2 * x >= width)]),
  )

export const createQuadrants = (colours = COLOURS, width = WIDTH, height = HEIGHT) =>
  fromPixels(
    Buffer.from(createQuadrantRows(colours, width, height).flat(2)),
    width,
    height,
    colours[0].length,
  )

/** Asserts the size of `image`, and the colour at the centre of each grid cell in row-major order. */
export async function assertCellColours(image, colours = COLOURS, options = {}) {
  const { width = WIDTH, height = HEIGHT, columns = 2, tolerance = 5 } = options
  assert.deepEqual([image.width, image.height], [width, height])
  const pixels = await sharp(image.data).toColourspace('srgb').ensureAlpha().raw().toBuffer()
  colours.forEach((colour, index) => {
    const x = Math.floor((((index % columns) + 0.5) * width) / columns)
    const y = Math.floor(((Math.floor(index / columns) + 0.5) * height * columns) / colours.length)
    assertNear(
      [...pixels.subarray(4 * (y * width + x)).subarray(0, 4)],
      [...colour, 255].slice(0, 4),
      tolerance,
    )
  })
}
