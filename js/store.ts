// Makes a store of the addon's class. It is a plain object, whose methods work unbound or through a proxy.

import type { NativeStore } from '../index.js'
import { validateOptionalString } from './errors.js'
import { createMaintenanceMethods } from './maintenance.js'
import { runAbortable } from './signals.js'
import { readChunks, saveFile, saveFileStream } from './streams.js'
import type { Store } from './types.js'
import { uploadImages } from './upload.js'
import { createViewMethods } from './views.js'

export { runAbortable }

export function wrapNativeStore(native: NativeStore): Store {
  const { root, cacheRoot, imageLimits: limits } = native

  return {
    root,
    cacheRoot,
    imageLimits: Object.freeze({ ...limits, mediaTypes: Object.freeze(limits.mediaTypes) }),

    inspectImage: (input) =>
      uploadImages(native, [input], 'inspect', (call, images) => native.inspectImage(call, images)),
    validateImage: (input) =>
      uploadImages(native, [input], 'single', (call, images) => native.validateImage(call, images)),
    saveImage: (input) =>
      uploadImages(
        native,
        [input],
        'single',
        async (call, images) => (await native.saveImages(call, images))[0]!,
      ),
    async saveImages(inputs) {
      if (!Array.isArray(inputs)) throw new TypeError('inputs must be an array.')
      return uploadImages(native, inputs, 'batch', (call, images) => native.saveImages(call, images))
    },
    async readImage(ref, signal) {
      const { data, substitute } = await runAbortable([signal], (call) => native.readImage(call, ref))
      return { ref: substitute ? { ...substitute, ...(ref.name && { name: ref.name }) } : ref, data }
    },
    async readImageRequest(ref, target, signal) {
      try {
        const image = await runAbortable([signal], (call) => native.readImageRequest(call, ref, target))
        return { ...image, attachment: ref, depth: 'uchar', space: 'srgb' }
      } catch (cause) {
        if (signal?.aborted && !(cause instanceof Error))
          throw new Error('The image request was aborted.', { cause })
        throw cause
      }
    },
    ...createViewMethods(native),
    imageHostPath: (ref) => native.resolveImageHostPath(ref) ?? undefined,

    saveFile: (input) => saveFile(native, input),
    saveFileStream: (input) => saveFileStream(native, input),
    readFileStream: (ref, signal) => readChunks(() => native.createFileReader(ref), signal),
    fileHostPath: (ref) => native.resolveFileHostPath(ref) ?? undefined,

    readObjectStream: (id, signal) =>
      readChunks(() => native.createObjectReader(validateOptionalString(id, 'id') ?? ''), signal),
    ...createMaintenanceMethods(native),
  }
}
