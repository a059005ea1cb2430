// The types that callers may pass as `input.data`.

import { setImmediate } from 'node:timers/promises'
import { isAnyArrayBuffer, isUint8Array } from 'node:util/types'
import { validateOptionalString } from './errors.js'
import type { FileInput } from './types.js'

/** Copying one slice blocks the event loop for a fraction of a millisecond. */
const BLOB_SLICE_BYTES = 1 << 20

export type ByteSource = Uint8Array | Blob

export function toByteSource(data: FileInput['data']): ByteSource {
  if (isUint8Array(data) || data instanceof Blob) return data
  // A detached buffer has a length of 0, and creating a view of it throws.
  if (isAnyArrayBuffer(data)) return data.byteLength > 0 ? new Uint8Array(data) : new Uint8Array()
  throw new TypeError('input.data must be a Uint8Array, an ArrayBuffer or a Blob.')
}

export function resolveInputName(name: string | undefined, source: ByteSource): string | undefined {
  return validateOptionalString(name, 'input.name') ?? (source instanceof File ? source.name : undefined)
}

/** Node reads a Blob only on the JavaScript thread, so this yields to the event loop between slices. */
export async function* readBlobSlices(blob: Blob): AsyncGenerator<Uint8Array> {
  for (let offset = 0; offset < blob.size; offset += BLOB_SLICE_BYTES) {
    if (offset > 0) await setImmediate()
    yield await blob.slice(offset, offset + BLOB_SLICE_BYTES).bytes()
  }
}
