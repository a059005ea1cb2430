import { mkdir } from 'node:fs/promises'
import { parse, resolve } from 'node:path'
import { Readable } from 'node:stream'
import type { ImageView, ImageViews, Region, Store, ViewableImage, ViewOptions } from '../index.js'
import { isIdOperand } from './flags.js'
import { formatBytes, pluralize } from './format.js'
import { writeOutput } from './output.js'
import { readInput, readLimited } from './save.js'
import { EXIT_CODES, type Invocation, printJson, printLine, UsageError } from './terminal.js'

/** A call holds all its views in memory. This many are within its limit at any `maxPixels`. */
const VIEWS_PER_CALL = 7
const EXTENSIONS = { 'image/png': 'png', 'image/jpeg': 'jpg', 'image/webp': 'webp' }

interface NamedImage {
  image: ViewableImage
  /** Starts the name of each file that is written. */
  stem: string
}

type WrittenView = Omit<ImageView, 'data'> & { file: string; bytes: number }

export async function runView(invocation: Invocation): Promise<number> {
  const { store, operands, output = '.', json } = invocation
  const [operand, ...extraOperands] = operands
  if (operand === undefined || extraOperands.length > 0) throw new UsageError('view needs one ID or FILE.')
  const { offset = 0, limit = Infinity, ...options } = parseViewFlags(invocation)
  const { image, stem } = await resolveImage(store, operand)

  const writtenViews: WrittenView[] = []
  let result: ImageViews
  do {
    const batch = {
      offset: offset + writtenViews.length,
      limit: Math.min(VIEWS_PER_CALL, limit - writtenViews.length),
    }
    result = await store.viewImage(image, { ...options, ...batch })
    await mkdir(output, { recursive: true })
    for (const { data, ...view } of result.views) {
      const index = String(offset + writtenViews.length).padStart(String(result.viewCount - 1).length, '0')
      const file = resolve(output, `${stem}-view-${index}.${EXTENSIONS[view.mediaType]}`)
      await writeOutput(store, file, Readable.from([data]))
      writtenViews.push({ file, bytes: data.length, ...view })
      if (!json) printLine(formatView(writtenViews.at(-1)!, result.frameCount))
    }
  } while (writtenViews.length < Math.min(limit, result.viewCount - offset))

  if (json) printJson({ ...result, views: writtenViews })
  else
    printLine(
      `Wrote ${writtenViews.length} of ${pluralize(result.viewCount, 'view')} of the ${result.width}x${result.height} image.`,
    )
  return EXIT_CODES.success
}

async function resolveImage(store: Store, operand: string): Promise<NamedImage> {
  const { maxImageBytes } = store.imageLimits
  if (!isIdOperand(operand)) {
    return {
      image: { data: await readInput(operand, maxImageBytes) },
      stem: operand === '-' ? 'stdin' : parse(operand).name,
    }
  }
  const attachmentId = await store.resolveId(operand)
  const stem = attachmentId.slice('sha256:'.length).slice(0, 8)
  try {
    await store.inspectSource({ attachmentId })
    return { image: { attachmentId }, stem }
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ATTACHMENT_NOT_FOUND') throw error
    // The id may be that of an attached file.
    return { image: { data: await readLimited(store.readObjectStream(attachmentId), maxImageBytes) }, stem }
  }
}

function parseViewFlags(flags: Invocation): ViewOptions {
  const parseInteger = (name: 'frame' | 'max-pixels' | 'offset' | 'limit') => {
    const value = flags[name]
    if (value !== undefined && !/^\d+$/.test(value))
      throw new UsageError(`--${name} takes an integer, not "${value}".`)
    return value === undefined ? undefined : Number(value)
  }
  return {
    region: flags.crop === undefined ? undefined : parseRegion(flags.crop),
    frame: parseInteger('frame'),
    maxPixels: parseInteger('max-pixels'),
    offset: parseInteger('offset'),
    limit: parseInteger('limit'),
  }
}

function parseRegion(text: string): Region {
  if (!/^\d+(,\d+){3}$/.test(text))
    throw new UsageError(`--crop takes LEFT,TOP,WIDTH,HEIGHT in pixels, not "${text}".`)
  const [left = 0, top = 0, width = 0, height = 0] = text.split(',').map(Number)
  return { left, top, width, height }
}

function formatView({ file, width, height, bytes, region, frame }: WrittenView, frameCount: number): string {
  const crop = `crop ${region.left},${region.top},${region.width},${region.height}`
  return [
    file,
    `${width}x${height}`,
    formatBytes(bytes),
    crop,
    ...(frameCount > 1 ? [`frame ${frame}`] : []),
  ].join('  ')
}
