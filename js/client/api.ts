// Calls the routes of the page's row.

import {
  type Failure,
  type OperationEvent,
  type Operations,
  type Queries,
  ROUTE_PREFIX,
} from '../plugin/page/protocol.mjs'

export interface CallOptions {
  signal?: AbortSignal
  /** `fraction` is from 0 to 1. */
  onProgress?(fraction: number): void
}

const createError = (failure: Failure) => Object.assign(new Error(), failure)

async function fetchRoute(route: string, init: RequestInit): Promise<Response> {
  const response = await fetch(`${ROUTE_PREFIX}/${route}`, init)
  if (response.ok) return response
  // The host's own rejections are not JSON.
  const body: { error?: Failure } = await response.json().catch(() => ({}))
  throw createError(body.error ?? { message: `HTTP ${response.status} from ${route}` })
}

export async function runQuery<Name extends keyof Queries>(
  name: Name,
  { signal }: CallOptions,
): Promise<Queries[Name]> {
  return (await fetchRoute(name, { signal })).json()
}

export async function fetchPreview(
  id: string,
  size: 'thumbnail' | 'full',
  signal: AbortSignal,
): Promise<Blob> {
  return (await fetchRoute(`preview?${new URLSearchParams({ id, size })}`, { signal })).blob()
}

export async function runOperation<Name extends keyof Operations>(
  name: Name,
  input: Operations[Name]['input'],
  { signal, onProgress }: CallOptions = {},
): Promise<Operations[Name]['output']> {
  const headers = { 'content-type': 'application/json' }
  const response = await fetchRoute(name, { method: 'POST', headers, body: JSON.stringify(input), signal })
  const reader = response.body!.pipeThrough(new TextDecoderStream()).getReader()
  let partialLine = ''
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = chunk.value.split('\n')
    lines[0] = partialLine + lines[0]
    partialLine = lines.pop()!
    for (const line of lines) {
      const event: OperationEvent<Operations[Name]['output']> = JSON.parse(line)
      if ('result' in event) return event.result
      if ('error' in event) throw createError(event.error)
      onProgress?.(event.progress)
    }
  }
  throw new Error(`The response of ${name} ended without a result.`)
}
