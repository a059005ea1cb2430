// Connects async iterables to the addon's writers and readers.

import { addAbortListener } from 'node:events'
import { isUint8Array } from 'node:util/types'
import type { FileAttachmentRef, NativeStore, ObjectReader } from '../index.js'
import { readBlobSlices, resolveInputName, toByteSource } from './bytes.js'
import { validateOptionalString } from './errors.js'
import { runAbortable, runCancellable } from './signals.js'
import type { FileInput, FileStreamInput } from './types.js'

export async function saveFile(
  store: NativeStore,
  { data, name, signal }: FileInput,
): Promise<FileAttachmentRef> {
  const source = toByteSource(data)
  if (source instanceof Blob)
    return saveFileStream(store, {
      data: readBlobSlices(source),
      name: resolveInputName(name, source),
      signal,
    })
  const writer = store.createFileWriter(resolveInputName(name, source))
  return runCancellable([signal], (call) => writer.commit(call, source))
}

export async function saveFileStream(store: NativeStore, input: FileStreamInput): Promise<FileAttachmentRef> {
  const { data, name, signal } = input
  const writer = store.createFileWriter(validateOptionalString(name, 'input.name'))
  return runCancellable([signal], async (call) => {
    try {
      for await (const chunk of signal ? iterateUntilAborted(data, signal) : data) {
        if (!isUint8Array(chunk)) throw new TypeError('A chunk of input.data must be a Uint8Array.')
        await writer.writeChunk(call, chunk)
      }
      return await writer.commit(call, new Uint8Array())
    } finally {
      await writer.discard(call)
    }
  })
}

export async function* readChunks(
  createReader: () => ObjectReader,
  signal?: AbortSignal,
): AsyncGenerator<Uint8Array<ArrayBuffer>> {
  signal?.throwIfAborted()
  const reader = createReader()
  for (;;) {
    const chunks = await runAbortable([signal], (call) => reader.readChunks(call))
    if (chunks.length === 0) return
    for (const chunk of chunks) {
      signal?.throwIfAborted()
      yield chunk
    }
  }
}

/** Rejects as soon as `signal` aborts, even if `source` is stalled. */
async function* iterateUntilAborted<T>(source: AsyncIterable<T>, signal: AbortSignal): AsyncGenerator<T> {
  const iterator = (async function* () {
    yield* source
  })()
  let rejectPendingRead: ((reason: unknown) => void) | undefined
  using _listener = addAbortListener(signal, () => rejectPendingRead?.(signal.reason))
  try {
    for (;;) {
      signal.throwIfAborted()
      const result = await new Promise<IteratorResult<T>>((resolve, reject) => {
        rejectPendingRead = reject
        iterator.next().then(resolve, reject)
      })
      if (result.done) return
      yield result.value
    }
  } finally {
    // Not awaited, because it never settles if `source` is stalled.
    iterator.return().catch(() => {})
  }
}
