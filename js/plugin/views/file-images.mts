// Adds an image to a message for each attached file in a format that the harness does not treat as an image.

import { buffer } from 'node:stream/consumers'
import { isDeepStrictEqual } from 'node:util'
import { AttachmentError } from '../../errors.js'
import type { FileAttachmentRef, ImageAttachmentRef } from '../../index.js'
import type { Backend } from '../backend.mjs'
import { printWarning } from '../messages.mjs'
import type { ContentBlock, Message } from './host.mjs'

/** Values of `ImageInfo.format`. A file in one of the harness's own formats was attached as a file on purpose. */
const CONVERTED_FORMATS = new Set(['heic', 'avif', 'tiff', 'bmp', 'jxl'])

/** Each image follows its file. The added images count toward the limits of one message. */
export async function addFileImages(
  backend: Backend,
  message: Message,
  signal: AbortSignal,
): Promise<Message> {
  const { maxImageBytes, maxImagesPerMessage, maxMessageImageBytes } = backend.store.imageLimits
  const images = message.content.filter((block) => block.type === 'image').map(({ attachment }) => attachment)
  let remainingBytes = images.reduce((bytes, image) => bytes - image.bytes, maxMessageImageBytes)
  const content: ContentBlock[] = []
  for (const block of message.content) {
    content.push(block)
    if (block.type !== 'file' || images.length >= maxImagesPerMessage) continue
    if (block.attachment.bytes > Math.min(maxImageBytes, remainingBytes)) continue
    const image = await saveFileImage(backend, block.attachment, signal)
    // A message that is sent again already has its images.
    if (!image || images.some((other) => isDeepStrictEqual(other, image))) continue
    content.push({ type: 'image', attachment: image })
    images.push(image)
    remainingBytes -= block.attachment.bytes
  }
  return content.length === message.content.length ? message : { ...message, content }
}

async function saveFileImage(
  backend: Backend,
  file: FileAttachmentRef,
  signal: AbortSignal,
): Promise<ImageAttachmentRef | undefined> {
  const { store } = backend
  try {
    const input = { data: await buffer(store.readFileStream(file, signal)), name: file.name, signal }
    const { format } = await store.inspectImage(input)
    return CONVERTED_FORMATS.has(format) ? await backend.trackSave(store.saveImage(input)) : undefined
  } catch (error) {
    if (!(error instanceof AttachmentError)) throw error
    // The other codes mean that the file is absent, or is not an admissible image.
    if (error.code === 'ATTACHMENT_READ_FAILED' || error.code === 'ATTACHMENT_WRITE_FAILED')
      printWarning(`The file ${file.attachmentId} was not converted to an image: ${error.message}`)
    return undefined
  }
}
