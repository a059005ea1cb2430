// A stand-in for the services of harness 0.4 that the page's row uses, around the real loader and backends.
// The published packages have no route registry. `host/page-routes.test.mjs` checks the real host.

import assert from 'node:assert/strict'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { Readable } from 'node:stream'
import { buffer } from 'node:stream/consumers'
import { createTestHome } from './homes.mjs'
import { startLoader } from './loader.mjs'

const COOKIE = 'session=test'

/** As in the harness, only paths under `/api/` are authenticated, and a route gets only its own methods. */
function createRouteServer(routes) {
  return createServer(async (incoming, outgoing) => {
    const { method, headers } = incoming
    const url = new URL(incoming.url, 'http://host.invalid')
    if (url.pathname.startsWith('/api/') && headers.cookie !== COOKIE) return outgoing.writeHead(401).end()
    const route = routes.get(url.pathname)
    if (!route?.methods.includes(method)) return outgoing.writeHead(404).end()
    const disconnection = new AbortController()
    outgoing.on('close', () => outgoing.writableEnded || disconnection.abort())
    const body = method === 'POST' ? await buffer(incoming) : undefined
    const response = await route.fetch(
      new Request(url, { method, headers, body, signal: disconnection.signal }),
    )
    outgoing.writeHead(response.status, Object.fromEntries(response.headers))
    Readable.fromWeb(response.body).pipe(outgoing)
  })
}

function createRegistry(entries, getKey) {
  return {
    register(entry) {
      assert.ok(!entries.has(getKey(entry)), `${getKey(entry)} is already registered`)
      entries.set(getKey(entry), entry)
      return () => entries.delete(getKey(entry))
    },
  }
}

/** Calls the routes at `origin` with `headers`. */
export function createPageClient(origin, headers) {
  function request(route, body, options) {
    const post = body && { method: 'POST', body: JSON.stringify(body) }
    const allHeaders = { ...headers, 'content-type': 'application/json' }
    return fetch(new URL(`/api/attachment-native/${route}`, origin), {
      headers: allHeaders,
      ...post,
      ...options,
    })
  }

  /** Returns the last event of a POST route, and its `progress` values. */
  async function postEvents(route, body = {}) {
    const response = await request(route, body)
    const text = await response.text()
    assert.equal(response.status, 200, text)
    const events = text
      .trimEnd()
      .split('\n')
      .map((line) => JSON.parse(line))
    return { ...events.pop(), progress: events.map((event) => event.progress) }
  }

  async function post(route, body) {
    const { result, error } = await postEvents(route, body)
    assert.equal(error, undefined)
    return result
  }
  return { request, post, postEvents, get: async (route) => (await request(route)).json() }
}

/** Starts the rows in a new home. The result also has the members of `createTestHome`. */
export async function startPageHost(t) {
  const testHome = createTestHome()
  process.env.DSH_HOME = testHome.home
  t.mock.method(console, 'warn', () => {})
  const { ctx, consumer, applyRows } = await startLoader()
  const routes = new Map()
  const commands = new Map()
  const server = createRouteServer(routes).listen(0, '127.0.0.1')
  await once(server, 'listening')
  t.after(() => server.close().closeAllConnections())
  const origin = `http://127.0.0.1:${server.address().port}`

  const host = {
    ...testHome,
    ...createPageClient(origin, { cookie: COOKIE }),
    ctx,
    consumer,
    origin,
    routes,
    commands,
    /** Each config that the form has written. */
    savedConfigs: [],
    /** Each question that the command has asked. It is answered with `answer`. */
    questions: [],
    answer: undefined,
    applyNativeRow: (row, pageRow) =>
      applyRows({
        'attachment-local': { config: { dshHome: testHome.home } },
        'attachment-native': row,
        'attachment-native-fallback': {},
        'attachment-native-page': pageRow,
      }),
    runCommand: (sessionId, rawInput) =>
      commands
        .get('attachments')
        .handler({ agent: { session: { id: sessionId } }, rawInput, signal: t.signal }),
  }
  ctx.provide('connection', { fetch: createRegistry(routes, ({ path }) => path) })
  ctx.provide(
    'commands',
    createRegistry(commands, ({ name }) => name),
  )
  ctx.provide('userQuestions', {
    async ask({ questions: [question] }) {
      host.questions.push(question)
      return { answers: [{ id: question.id, selected: host.answer ? [host.answer] : [] }] }
    },
  })
  ctx.provide('configEditor', {
    async editRow(row, change) {
      host.savedConfigs.push(change(structuredClone(row.options.config ?? {})))
      await host.applyNativeRow({ config: host.savedConfigs.at(-1) })
    },
  })
  await host.applyNativeRow({})
  return host
}
