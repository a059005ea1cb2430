// Copies a call's images to the addon.

import type { Call, NativeStore, Upload } from '../index.js'
import { readBlobSlices, resolveInputName, toByteSource } from './bytes.js'
import { validateOptionalString } from './errors.js'
import { runAbortable, throwIfAborted } from './signals.js'
import type { FileInput } from './types.js'

const EMPTY_BYTES = new Uint8Array()

/** Buffers are copied before this returns. Blobs are read afterwards, unless the addon has rejected them. */
export async function uploadImages<T>(
  store: NativeStore,
  inputs: readonly (FileInput & { mediaType?: string | undefined })[],
  mode: 'inspect' | 'single' | 'batch',
  consumeUpload: (call: Call, upload: Upload) => Promise<T>,
): Promise<T> {
  // Every getter runs before any length is read, since a getter could detach a buffer.
  const members = Array.from(inputs, (input) => {
    if (typeof input !== 'object' || input === null) throw new TypeError('input must be an object.')
    const { data, mediaType, name, signal } = input
    const source = toByteSource(data)
    return {
      source,
      mediaType: mode === 'inspect' ? undefined : validateOptionalString(mediaType, 'input.mediaType'),
      name: resolveInputName(name, source),
      signal,
    }
  })
  const signals = members.map(({ signal }) => signal)
  return runAbortable(signals, async (call) => {
    const descriptors = members.map(({ source, mediaType, name }) => ({
      bytes: source instanceof Blob ? source.size : source.length,
      mediaType,
      name,
    }))
    const upload = store.createUpload(descriptors, mode === 'batch')
    try {
      const needsMoreBytes = members.map(({ source }, index) =>
        upload.appendBytes(index, source instanceof Blob ? EMPTY_BYTES : source),
      )
      for (const [index, { source }] of members.entries()) {
        if (!needsMoreBytes[index] || !(source instanceof Blob)) continue
        for await (const slice of readBlobSlices(source)) {
          throwIfAborted(signals)
          upload.appendBytes(index, slice)
        }
      }
    } catch (error) {
      upload.discard()
      throw error
    }
    return consumeUpload(call, upload)
  })
}
