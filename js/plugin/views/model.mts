// What the harness knows about a model's image input.

import type { Dimensions, ImageAttachmentRef } from '../../index.js'
import type { Host, ModelSelection } from './host.mjs'

export interface VisionModel {
  /** The size at which the harness sends `image` to the model. */
  getSentSize(image: ImageAttachmentRef): Dimensions
}

/** Resolves to `undefined` unless the model declares image input, which is also the rule of `read_image`. */
export async function findVisionModel(
  { llm }: Host,
  selection: ModelSelection | undefined,
  signal: AbortSignal,
): Promise<VisionModel | undefined> {
  if (!selection) return undefined
  const { provider, model } = selection
  const { inputModalities } = await llm.resolveModelInfo(provider, model, signal)
  if (!inputModalities?.includes('image')) return undefined
  return { getSentSize: (image) => llm.imageRequestTarget(provider, model, image) }
}

const LARGE_IMAGE: ImageAttachmentRef = {
  attachmentId: `sha256:${'0'.repeat(64)}` as ImageAttachmentRef['attachmentId'],
  mediaType: 'image/png',
  bytes: 1,
  width: 8192,
  height: 8192,
}

/** The most pixels that the harness sends to the model in one square image. */
export function getPixelBudget(model: VisionModel): number {
  const { width, height } = model.getSentSize(LARGE_IMAGE)
  return width * height
}
