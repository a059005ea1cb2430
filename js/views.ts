// The methods that take either a reference or an input.

import type { Call, NativeStore, Upload } from '../index.js'
import { runAbortable } from './signals.js'
import type { Store, ViewableImage } from './types.js'
import { uploadImages } from './upload.js'

export function createViewMethods(native: NativeStore): Pick<Store, 'viewImage' | 'inspectSource'> {
  async function runOnImage<T>(
    image: ViewableImage,
    signal: AbortSignal | undefined,
    startCall: (call: Call, upload?: Upload) => Promise<T>,
  ): Promise<T> {
    if (typeof image !== 'object' || image === null) throw new TypeError('image must be an object.')
    if (!('data' in image)) return runAbortable([signal], startCall)
    const signals = [signal, image.signal].filter((signal) => signal !== undefined && signal !== null)
    const input = { data: image.data, signal: signals.length > 1 ? AbortSignal.any(signals) : signals[0] }
    return uploadImages(native, [input], 'inspect', startCall)
  }

  return {
    viewImage: (image, options, signal) =>
      runOnImage(image, signal, (call, upload) => native.viewImage(call, image, upload, options ?? {})),
    inspectSource: (image, options, signal) =>
      runOnImage(image, signal, (call, upload) => native.inspectSource(call, image, upload, options ?? {})),
  }
}
