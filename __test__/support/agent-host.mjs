// Stand-ins for the harness services that the plugin's tool and hooks use.

import { mkdirSync, realpathSync } from 'node:fs'
import { readFile, stat } from 'node:fs/promises'
import { join, resolve, sep } from 'node:path'
import { startLoader } from './loader.mjs'
import { createTempDirectory } from './stores.mjs'

/** The stand-in models receive at most this many pixels in each image. */
export const PIXEL_BUDGET = 400 * 400

function createToolService() {
  const definitions = new Map([['read_image', { name: 'read_image' }]])
  const getAll = (agent) => [...definitions.values()].filter(({ name }) => !agent.deniedTools.includes(name))
  return {
    definitions,
    getAll,
    getRegistration: (name, agent) => getAll(agent).find((tool) => tool.name === name),
    checkGuards: () => undefined,
    // Cordis sets `ctx` to the caller's context, which then owns the registration.
    [Symbol.for('cordis.tracker')]: { property: 'ctx' },
    register(definition) {
      if (definitions.has(definition.name)) throw new Error(`${definition.name} is already registered`)
      return this.ctx.effect(() => {
        definitions.set(definition.name, definition)
        return () => definitions.delete(definition.name)
      })
    },
  }
}

function createLlmService() {
  return {
    resolveModelInfo: async (_, model) => ({
      inputModalities: model === 'vision' ? ['text', 'image'] : ['text'],
    }),
    imageRequestTarget(_, __, { width, height }) {
      const scale = Math.min(1, Math.sqrt(PIXEL_BUDGET / (width * height)))
      return { width: Math.round(width * scale), height: Math.round(height * scale) }
    },
  }
}

function createFileService() {
  return {
    async resolve(path, { cwd = '' }) {
      const displayPath = resolve(cwd, path)
      const exists = await stat(displayPath).catch(() => false)
      return { displayPath, realPath: exists ? realpathSync(displayPath) : displayPath }
    },
    processPath: ({ realPath }) => realPath,
    processPathFromHostPath: (path) => path,
    contains: (parent, child) => `${child.realPath}${sep}`.startsWith(`${parent.realPath}${sep}`),
    stat: ({ realPath }) =>
      stat(realPath).then(
        (stats) => ({ type: stats.isFile() ? 'file' : 'directory' }),
        () => undefined,
      ),
    readBytes: ({ realPath }) => readFile(realPath),
  }
}

/** Runs the plugin beside the built-in backend. `editServices` may change the services before they are provided. */
export async function startAgentHost({ config, editServices } = {}) {
  const { ctx, consumer, applyRows } = await startLoader()
  const dshHome = createTempDirectory()
  const cwd = join(createTempDirectory(), 'workspace')
  mkdirSync(cwd)
  const services = {
    tools: createToolService(),
    llm: createLlmService(),
    fs: createFileService(),
    workingDirectory: { ensure: async () => cwd },
  }
  editServices?.(services)
  for (const [name, service] of Object.entries(services)) ctx.provide(name, service)

  const applyPlugin = (row) =>
    applyRows({
      'attachment-local': { config: { dshHome } },
      'attachment-native': { config, ...row },
      'attachment-native-fallback': {},
    })
  await applyPlugin()

  /** `events` is the session's log, which a fork starts with. */
  function createSession({ model = 'vision', events = [], deniedTools = [] } = {}) {
    const modelSelection = { provider: 'stand-in', model }
    const agent = {
      deniedTools,
      session: { readEvents: async () => events, requestHeader: () => ({ config: modelSelection }) },
    }
    const { signal } = new AbortController()

    /** Resolves to the messages that enter the log. */
    async function sendPrompt(...content) {
      const prompt = { id: 'prompt', role: 'user', content, source: { kind: 'user' } }
      const { messages } = await ctx.waterfall(
        'agent/pre-step',
        { agent, modelSelection, signal },
        async () => ({
          kind: 'enter',
          messages: [prompt],
        }),
      )
      events.push(...messages.map((data) => ({ type: 'user/message', data })))
      return messages
    }

    /** Resolves to the result's content and added messages, and rejects for a denied or failed call. */
    async function callTool(name, args, overrides) {
      const execution = { name, arguments: args, agent, signal, ...overrides }
      const gate = await ctx.waterfall({}, 'tools/pre-execute', execution, async () => ({ kind: 'allow' }))
      if (gate.kind !== 'allow') throw new Error(`${gate.kind}: ${gate.reason}`)
      const tool = services.tools.definitions.get(name)
      const content = tool.output.render(args, await tool.execute(args, execution))
      const { additionalContexts } = await ctx.waterfall(
        'tools/post-execute',
        execution,
        { content },
        async () => ({
          kind: 'accept',
        }),
      )
      events.push({ type: 'tool/result', data: { message: { content } } })
      return { content, additionalContexts }
    }
    return {
      events,
      sendPrompt,
      callTool,
      viewImage: (args, overrides) => callTool('view_image', args, overrides),
    }
  }

  const attachImage = async (data, name) => ({
    type: 'image',
    attachment: await consumer.attachments.saveImage({ data, name }),
  })
  const attachFile = async (data, name) => ({
    type: 'file',
    attachment: await consumer.attachments.saveFile({ data, name }),
  })
  return {
    ctx,
    consumer,
    services,
    dshHome,
    cwd,
    applyRows,
    applyPlugin,
    createSession,
    attachImage,
    attachFile,
  }
}
