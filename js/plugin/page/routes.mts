// The HTTP routes of the page. A GET changes nothing, and no route takes a path.

import type { Context } from '@deepseek-ai/cordis'
import type { OnProgress } from '../../../index.js'
import { runNativeCall } from '../backend.mjs'
import type { Route } from './host.mjs'
import { collectDetails } from './maintenance.mjs'
import { type Operations, type Queries, ROUTE_PREFIX } from './protocol.mjs'
import { respondWithEvents, respondWithFailure, RESPONSE_HEADERS } from './responses.mjs'
import { readSettings, saveSettings } from './settings.mjs'
import { getStatus, RequestError, requireBackend } from './status.mjs'

type Body = Record<string, unknown>
type SetLanguage = (language: string) => Promise<void>
type RunOperation<Output> = (signal: AbortSignal, onProgress: OnProgress) => Promise<Output>
/** Each function validates a body before the response starts, and returns the work to do. */
type OperationParsers = {
  [Name in keyof Operations]: (body: Body) => RunOperation<Operations[Name]['output']>
}

export function createRoutes(ctx: Context, setLanguage: SetLanguage): Route[] {
  const queries: { [Name in keyof Queries]: () => Queries[Name] | Promise<Queries[Name]> } = {
    status: () => getStatus(ctx),
    stats: () => requireBackend(ctx).store.stats(),
    settings: () => readSettings(ctx),
  }
  return [
    createRoute('GET', 'preview', (request) => respondWithPreview(ctx, request)),
    ...Object.entries(queries).map(([name, runQuery]) =>
      createRoute('GET', name, async () => Response.json(await runQuery(), { headers: RESPONSE_HEADERS })),
    ),
    ...Object.entries(createOperationParsers(ctx, setLanguage)).map(([name, parseBody]) =>
      createRoute('POST', name, async (request) =>
        respondWithEvents<unknown>(request.signal, parseBody(await readBody(request))),
      ),
    ),
  ]
}

function createRoute(method: 'GET' | 'POST', name: string, handle: Route['fetch']): Route {
  const fetch = (request: Request) => handle(request).catch(respondWithFailure)
  return { path: `/${ROUTE_PREFIX}/${name}`, methods: [method], requestBody: 'buffered', fetch }
}

function createOperationParsers(ctx: Context, setLanguage: SetLanguage): OperationParsers {
  function prepareGc(gcOptions: { apply?: true; emptyTrash: boolean; confirmed?: string[] }) {
    const { store } = requireBackend(ctx)
    return (signal: AbortSignal, onProgress: OnProgress) =>
      collectDetails((options) => store.gc({ ...options, ...gcOptions }, signal), onProgress)
  }
  function prepareDoctor(repair: boolean) {
    const { store } = requireBackend(ctx)
    return (signal: AbortSignal, onProgress: OnProgress) =>
      collectDetails((options) => store.doctor({ ...options, repair }, signal), onProgress)
  }

  return {
    gallery(query) {
      const { native } = requireBackend(ctx)
      return (signal, onProgress) =>
        runNativeCall(signal, (call) => native.readGallery(call, query, onProgress))
    },
    'plan-erase'(body) {
      const { store } = requireBackend(ctx)
      const ids = readIds(body, 'ids')
      return (signal, onProgress) =>
        collectDetails((options) => store.erase(ids, { ...options, dryRun: true }, signal), onProgress)
    },
    erase(body) {
      const { store } = requireBackend(ctx)
      const ids = readIds(body, 'ids')
      const confirmed = readIds(body, 'confirmed')
      // A confirmed erasure runs to its end, even if the browser disconnects.
      return (_, onProgress) =>
        collectDetails((options) => store.erase(ids, { ...options, confirmed }), onProgress)
    },
    'plan-cleanup': () => prepareGc({ emptyTrash: true }),
    cleanup: (body) =>
      prepareGc({ apply: true, emptyTrash: body.emptyTrash === true, confirmed: readIds(body, 'confirmed') }),
    check: () => prepareDoctor(false),
    repair: () => prepareDoctor(true),
    'set-language'({ language }) {
      if (typeof language !== 'string') throw new RequestError(400, 'language must be a string.')
      return () => setLanguage(language).then(() => null)
    },
    'save-settings'({ changes }) {
      if (!isObject(changes)) throw new RequestError(400, 'changes must be an object.')
      return (signal) => saveSettings(ctx, changes, signal)
    },
  }
}

async function respondWithPreview(ctx: Context, { url, signal }: Request): Promise<Response> {
  const parameters = new URL(url).searchParams
  const { native } = requireBackend(ctx)
  const { data, mediaType } = await runNativeCall(signal, (call) =>
    native.readPreview(call, parameters.get('id') ?? '', parameters.get('size') !== 'full'),
  )
  return new Response(data, { headers: { ...RESPONSE_HEADERS, 'content-type': mediaType } })
}

const isObject = (value: unknown): value is Body =>
  typeof value === 'object' && value !== null && !Array.isArray(value)

async function readBody(request: Request): Promise<Body> {
  // Another site's form cannot send this type.
  if (!request.headers.get('content-type')?.startsWith('application/json'))
    throw new RequestError(415, 'Content-Type must be application/json.')
  const body: unknown = await request.json().catch(() => undefined)
  if (!isObject(body)) throw new RequestError(400, 'The body must be a JSON object.')
  return body
}

function readIds(body: Body, key: string): string[] {
  const ids = body[key]
  if (Array.isArray(ids) && ids.every((id) => typeof id === 'string' && /^sha256:[\da-f]{64}$/.test(id)))
    return ids
  throw new RequestError(400, `${key} must be an array of attachment ids.`)
}
