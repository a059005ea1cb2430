// The agent tool `view_image`.

import type { ImageAttachmentRef, Region } from '../../../index.js'
import type { Backend } from '../backend.mjs'
import { throwHostError } from '../host-errors.mjs'
import { applyReadHooks, resolveImage } from './access.mjs'
import type { ContentBlock, Host, ToolExecution } from './host.mjs'
import { findVisionModel, getPixelBudget } from './model.mjs'
import {
  PARAMETERS_SCHEMA,
  parseArguments,
  TOOL_DESCRIPTION,
  TOOL_NAME,
  type ToolArguments,
  VALUE_SCHEMA,
} from './schema.mjs'

/** Six views of this size fit the harness's default limit on the tokens of one tool result. */
const MAX_VIEWS_PER_CALL = 6
const MAX_VIEW_PIXELS = 1_640_000

/** Has no `type: 'image'`, with which `run_code` would hide the view until the program inspects it. */
interface SavedView {
  attachment: ImageAttachmentRef
  region: Region
  frame: number
}

interface ToolValue {
  width: number
  height: number
  frameCount: number
  viewCount: number
  offset: number
  remainingViewCount: number
  views: SavedView[]
}

export function registerTool(host: Host, backend: Backend): void {
  host.tools.register({
    name: TOOL_NAME,
    description: TOOL_DESCRIPTION,
    parameters: PARAMETERS_SCHEMA,
    output: {
      schema: VALUE_SCHEMA,
      render: (args: unknown, value: ToolValue) => renderViews(parseArguments(args), value),
    },
    // An attachment is viewable whichever machine the session's tools run on.
    host: 'bound',
    isConcurrencySafe: () => true,
    execute: (args: unknown, execution: ToolExecution) =>
      saveViews(host, backend, args, execution).catch(throwHostError),
  })
  applyReadHooks(host, TOOL_NAME)
}

async function saveViews(
  host: Host,
  backend: Backend,
  args: unknown,
  execution: ToolExecution,
): Promise<ToolValue> {
  const { image: idOrPath, region, frame, offset } = parseArguments(args)
  const { agent, signal } = execution
  if (!agent) throw new Error(`${TOOL_NAME} can be called only from a session.`)
  const model = await findVisionModel(host, agent.session.requestHeader()?.config, signal)
  if (!model) throw new Error('The current model takes no images. Ask the user to select one that does.')

  const { store } = backend
  const { image, name = 'image' } = await resolveImage({ host, store, agent, execution }, idOrPath)
  const options = {
    relativeRegion: region,
    frame,
    offset,
    maxPixels: Math.min(MAX_VIEW_PIXELS, getPixelBudget(model)),
    limit: Math.min(MAX_VIEWS_PER_CALL, store.imageLimits.maxImagesPerMessage),
  }
  const { width, height, frameCount, viewCount, views } = await store.viewImage(image, options, signal)
  const firstIndex = offset ?? 0
  const inputs = views.map(({ data, mediaType }, index) => ({
    data,
    mediaType,
    name: `${name} (view ${firstIndex + index + 1} of ${viewCount})`,
    signal,
  }))
  const refs = await backend.trackSave(store.saveImages(inputs))
  return {
    width,
    height,
    frameCount,
    viewCount,
    offset: firstIndex,
    remainingViewCount: viewCount - firstIndex - views.length,
    views: views.map((view, index) => ({ attachment: refs[index]!, region: view.region, frame: view.frame })),
  }
}

function renderViews(args: ToolArguments, value: ToolValue): ContentBlock[] {
  const { width, height, frameCount, viewCount, offset, remainingViewCount, views } = value
  const frames = frameCount > 1 ? `, with ${frameCount} frames or pages (frame 0 to ${frameCount - 1})` : ''
  const continuation =
    remainingViewCount > 0
      ? `${remainingViewCount} more of ${viewCount} views: repeat the call with offset ${offset + views.length}.`
      : 'There are no more views.'
  const hasWholeFrames = frameCount > 1 && args.region === undefined && args.frame === undefined
  const describeView = (view: SavedView) =>
    hasWholeFrames ? describeFrame(view) : describeRegion(view, value)
  return [
    { type: 'text', text: `The image is ${width}x${height} px${frames}. ${continuation}` },
    ...views.flatMap((view, index): ContentBlock[] => [
      { type: 'text', text: `View ${offset + index + 1} of ${viewCount}: ${describeView(view)}.` },
      { type: 'image', attachment: view.attachment },
    ]),
  ]
}

function describeFrame(view: SavedView): string {
  return `frame ${view.frame}, ${describeResolution(view, `pass frame ${view.frame} for its tiles`)}`
}

/** Gives the region in the unit of the `region` parameter, so that the model can narrow it. */
function describeRegion(view: SavedView, image: ToolValue): string {
  const { left, top, width, height } = view.region
  const formatFraction = (length: number, total: number) => Number((length / total).toFixed(4))
  const fractions = [
    `left: ${formatFraction(left, image.width)}`,
    `top: ${formatFraction(top, image.height)}`,
    `width: ${formatFraction(width, image.width)}`,
    `height: ${formatFraction(height, image.height)}`,
  ]
  const frame = image.frameCount > 1 ? `frame ${view.frame}, ` : ''
  return `${frame}region { ${fractions.join(', ')} }, ${describeResolution(view, 'a smaller region has more detail')}`
}

function describeResolution({ attachment, region }: SavedView, remedy: string): string {
  const isReduced = attachment.width < region.width || attachment.height < region.height
  return isReduced ? `reduced from ${region.width}x${region.height} px; ${remedy}` : 'at full resolution'
}
