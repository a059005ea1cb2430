import {
  AttachmentError,
  createStore,
  type ImageAttachmentRef,
  inspectImage,
  readImage,
  saveImage,
  saveImages,
} from 'dsh-attachment-native'

export async function requestImage(data: Uint8Array, signal: AbortSignal): Promise<number> {
  const ref: ImageAttachmentRef = await saveImage({ data, mediaType: 'image/png' })
  await saveImage({ data, mediaType: 'image/heic' })
  // @ts-expect-error: only a supported media type can be declared.
  await saveImage({ data, mediaType: 'image/svg+xml' })
  // @ts-expect-error: an id is branded.
  await readImage({ ...ref, attachmentId: 'sha256:0' })
  // @ts-expect-error: unknown option keys are rejected.
  createStore({ normalise: true })
  const image = await createStore({ normalize: true, dshHome: undefined }).readImageRequest(
    ref,
    { maxPixels: 1, maxBytes: 1 },
    signal,
  )
  return image.bytes
}

export async function uploadImages(file: File, buffer: ArrayBuffer, signal: AbortSignal): Promise<Response> {
  const { format, hasLocation } = await inspectImage({ data: file })
  await saveImages([
    { data: buffer, mediaType: 'image/jpg' },
    { data: file, mediaType: 'IMAGE/PNG; q=1' },
    { data: file },
  ])
  const refs = await Promise.all([{ data: file, mediaType: file.type, signal }].map(saveImage))
  const { data } = await readImage(refs[0]!)
  await saveImage({ data: new Blob([data]), name: hasLocation ? undefined : format })
  return new Response(data)
}

export function describeError(error: unknown): [string | undefined, number | undefined] {
  return error instanceof AttachmentError ? [error.attachmentId, error.index] : [undefined, undefined]
}

// @ts-expect-error: codes are a closed set.
export const isUnknown = (error: AttachmentError): boolean => error.code === 'NO_SUCH_CODE'
