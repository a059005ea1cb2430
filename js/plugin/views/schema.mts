// The description, arguments and value of `view_image`.

import type { Region } from '../../../index.js'

export const TOOL_NAME = 'view_image'

export const TOOL_DESCRIPTION =
  'Look at an image at full resolution: text that is too small in a long screenshot or a photo, other frames of ' +
  'an animation, other pages of a TIFF, or a HEIC, AVIF, TIFF, BMP or JPEG XL file. Without region, it returns ' +
  'overlapping tiles in reading order, the frames that differ, or the pages, a few for each call. ' +
  'The views are always shown to you as images, also when a program makes the call.'

const REGION_KEYS = ['left', 'top', 'width', 'height']
const INTEGER = { type: 'integer' }
const STRING = { type: 'string' }

function createObjectSchema(properties: Record<string, object>, required = Object.keys(properties)) {
  return { type: 'object', properties, required }
}

function createRegionSchema(coordinate: object) {
  return createObjectSchema(Object.fromEntries(REGION_KEYS.map((key) => [key, coordinate])))
}

export const PARAMETERS_SCHEMA = createObjectSchema(
  {
    image: {
      ...STRING,
      description:
        'The "sha256:" id of an image or a file in this conversation, or the path of an image file.',
    },
    region: {
      ...createRegionSchema({ type: 'number' }),
      description:
        'One rectangle to view, in fractions of the whole image from 0 to 1. ' +
        'The bottom right quarter is { left: 0.5, top: 0.5, width: 0.5, height: 0.5 }.',
    },
    frame: { ...INTEGER, description: 'The zero-based index of one frame or page to tile or crop.' },
    offset: {
      ...INTEGER,
      description: 'The number of views to skip, to continue an earlier call. Default: 0.',
    },
  },
  ['image'],
)

export const VALUE_SCHEMA = createObjectSchema({
  width: INTEGER,
  height: INTEGER,
  frameCount: INTEGER,
  viewCount: INTEGER,
  offset: INTEGER,
  remainingViewCount: INTEGER,
  views: {
    type: 'array',
    items: createObjectSchema({
      attachment: createObjectSchema({ attachmentId: STRING, width: INTEGER, height: INTEGER }),
      region: { ...createRegionSchema(INTEGER), description: 'In pixels of the image.' },
      frame: INTEGER,
    }),
  },
})

export interface ToolArguments {
  image: string
  region?: Region
  frame?: number
  offset?: number
}

/** Checks the types, which the harness leaves to a tool with a plain JSON schema. The store checks the ranges. */
export function parseArguments(args: unknown): ToolArguments {
  // Some models pass `null` for each parameter that they omit.
  const entries = Object.entries(args ?? {}).filter(([, value]) => value !== null)
  const parameterNames = Object.keys(PARAMETERS_SCHEMA.properties)
  for (const [name, value] of entries) {
    if (!parameterNames.includes(name))
      throw new TypeError(`${JSON.stringify(name)} is not a parameter. Use ${parameterNames.join(', ')}.`)
    if (name === 'region' && !REGION_KEYS.every((key) => typeof value[key] === 'number'))
      throw new TypeError(`region must be { ${REGION_KEYS.join(', ')} }, each a number from 0 to 1.`)
    if ((name === 'frame' || name === 'offset') && typeof value !== 'number')
      throw new TypeError(`${name} must be an integer from 0, not ${JSON.stringify(value)}.`)
  }
  const { image, ...options } = Object.fromEntries(entries)
  if (typeof image !== 'string' || image.trim() === '')
    throw new TypeError('image must be the "sha256:" id of an attachment, or the path of an image file.')
  return { image, ...options }
}
