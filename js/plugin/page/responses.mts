// Converts results, progress and errors to HTTP responses.

import type { AttachmentErrorCode, OnProgress } from '../../../index.js'
import type { Failure, OperationEvent } from './protocol.mjs'
import { RequestError } from './status.mjs'

export const RESPONSE_HEADERS = {
  // No cache may keep what is later erased. `no-transform` keeps the host's gzip from buffering progress.
  'cache-control': 'no-store, no-transform',
  'x-content-type-options': 'nosniff',
}

const STATUS_BY_CODE: Partial<Record<AttachmentErrorCode, number>> = {
  INVALID_ATTACHMENT_REF: 400,
  ATTACHMENT_NOT_FOUND: 404,
  INVALID_IMAGE: 422,
  IMAGE_TOO_MANY_PIXELS: 422,
  IMAGE_DIMENSION_TOO_LARGE: 422,
}

function describeFailure(error: unknown): Failure {
  const { message = String(error), gaps, field, maximum } = Object(error) as Partial<Failure>
  return { message, gaps, field, maximum }
}

export function respondWithFailure(error: unknown): Response {
  const { code } = Object(error) as { code: AttachmentErrorCode }
  const status = error instanceof RequestError ? error.status : (STATUS_BY_CODE[code] ?? 500)
  return Response.json({ error: describeFailure(error) }, { status, headers: RESPONSE_HEADERS })
}

/** Streams one `OperationEvent` on each line. The operation's signal aborts when the client disconnects. */
export function respondWithEvents<Output>(
  requestSignal: AbortSignal,
  runOperation: (signal: AbortSignal, onProgress: OnProgress) => Promise<Output>,
): Response {
  const streamCancellation = new AbortController()
  let isOpen = true
  const body = new ReadableStream<Uint8Array>({
    async start(controller) {
      function sendEvent(event: OperationEvent<Output>): void {
        // The addon may deliver a progress call after the result.
        if (isOpen) controller.enqueue(Buffer.from(`${JSON.stringify(event)}\n`))
      }
      let sentPercent = 0
      function sendProgress(done: number, total: number): void {
        const percent = Math.floor((100 * done) / total)
        if (percent > sentPercent) sendEvent({ progress: (sentPercent = percent) / 100 })
      }

      sendEvent({ progress: 0 })
      try {
        const signal = AbortSignal.any([requestSignal, streamCancellation.signal])
        sendEvent({ result: await runOperation(signal, sendProgress) })
      } catch (error) {
        sendEvent({ error: describeFailure(error) })
      }
      if (isOpen) controller.close()
      isOpen = false
    },
    cancel() {
      isOpen = false
      streamCancellation.abort()
    },
  })
  return new Response(body, { headers: { ...RESPONSE_HEADERS, 'content-type': 'application/x-ndjson' } })
}
