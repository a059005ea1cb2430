// Tells the model which images it received only in part.
//
// The note is a message of its own that the harness logs once, so later requests keep their cached prefix, and a
// fork or a replay has the same text whichever backend serves it.

import { AttachmentError } from '../../errors.js'
import type { ImageAttachmentRef } from '../../index.js'
import type { Store } from '../../types.js'
import type { ContentBlock, Message } from './host.mjs'
import type { VisionModel } from './model.mjs'
import { TOOL_NAME } from './schema.mjs'

export interface NoteContext {
  store: Store
  model: VisionModel
  /** Whether the agent can call the tool. */
  hasTool: boolean
  signal: AbortSignal
}

/** Resolves to `undefined` if the model receives enough of every image in `content`. */
export async function createNote(
  context: NoteContext,
  content: readonly ContentBlock[],
): Promise<Message | undefined> {
  const images = content.filter((block) => block.type === 'image').map(({ attachment }) => attachment)
  const descriptions = await Promise.all(images.map((image) => describePartialImage(context, image)))
  const lines = new Set(descriptions.filter((line) => line !== undefined))
  if (lines.size === 0) return undefined
  const advice = context.hasTool
    ? `If the task needs the rest, or text that is too small to read, call ${TOOL_NAME} with the image's id.`
    : 'If the task needs the rest, or text that is too small to read, tell the user; do not guess.'
  return {
    id: crypto.randomUUID(),
    role: 'user',
    content: [{ type: 'text', text: [...lines, advice].join('\n') }],
    source: {
      kind: 'attachment-native',
      form: 'notice',
      summary: 'The model received only part of an image',
    },
  }
}

async function describePartialImage(
  { store, model, signal }: NoteContext,
  image: ImageAttachmentRef,
): Promise<string | undefined> {
  const sent = model.getSentSize(image)
  const source = await store
    .inspectSource(image, { sentWidth: sent.width }, signal)
    .catch((error: unknown) => {
      // The request for the image handles an object that is erased, missing or corrupt.
      if (!(error instanceof AttachmentError)) throw error
    })
  if (!source?.isPartial) return undefined
  const { width, height, frameCount, isAnimated } = source
  const subject = `Image ${image.name === undefined ? '' : `${JSON.stringify(image.name)} `}(${image.attachmentId})`
  const frames = ` and has ${frameCount} ${isAnimated ? 'frames' : 'pages'}; you received only the first,`
  return `${subject} is ${width}x${height} px${frameCount > 1 ? frames : '; you received it'} at ${sent.width}x${sent.height} px.`
}
