// Decides what the tool's `image` argument names, and whether the calling session may see it.

import { basename } from 'node:path'
import { buffer } from 'node:stream/consumers'
import type { Store, ViewableImage } from '../../types.js'
import {
  type Agent,
  type AttachmentBlock,
  canCallTool,
  type FileTarget,
  type Host,
  type PreToolDecision,
  type ToolExecution,
} from './host.mjs'

/** The harness shows the model only 8 digits of a file's id. */
const ID_PATTERN = /^(?:sha256:(?<prefix>.*)|(?<digest>[0-9a-f]{64}))$/s
const MIN_ID_DIGITS = 8
const ID_HINT = 'Pass the "sha256:" id that is shown with an image or a file in this conversation.'

/** The events whose content the model or its program has received. */
const CONTENT_EVENT_TYPES = new Set(['user/message', 'tool/result', 'tool/ptc-dispatch'])

/** The tool whose access rules apply to a path. */
const READ_TOOL_NAME = 'read_image'

export interface ToolCall {
  host: Host
  store: Store
  agent: Agent
  execution: ToolExecution
}

export interface ResolvedImage {
  image: ViewableImage
  name: string | undefined
}

export async function resolveImage(call: ToolCall, idOrPath: string): Promise<ResolvedImage> {
  const id = ID_PATTERN.exec(idOrPath)?.groups
  return id ? resolveAttachment(call, id.prefix ?? id.digest!) : resolvePath(call, idOrPath)
}

async function resolveAttachment(
  { store, agent, execution }: ToolCall,
  digits: string,
): Promise<ResolvedImage> {
  if (digits.length < MIN_ID_DIGITS)
    throw new Error(`image "sha256:${digits}" has under ${MIN_ID_DIGITS} digits. ${ID_HINT}`)
  const matches = (await listAttachments(agent)).filter(({ attachment }) =>
    attachment.attachmentId.startsWith(`sha256:${digits}`),
  )
  const block = matches.at(-1)
  // The error is the same whether or not the store has the object.
  if (!block)
    throw new Error(`image "sha256:${digits}" is not an attachment of this conversation. ${ID_HINT}`)
  const ids = new Set(matches.map(({ attachment }) => attachment.attachmentId))
  if (ids.size > 1)
    throw new Error(`image "sha256:${digits}" is ambiguous. Pass one of ${[...ids].join(', ')}.`)

  const { name, bytes } = block.attachment
  if (block.type === 'image') return { image: block.attachment, name }
  const { maxImageBytes } = store.imageLimits
  if (bytes > maxImageBytes)
    throw new Error(`The file ${JSON.stringify(name)} has ${bytes} bytes; the limit is ${maxImageBytes}.`)
  return { image: { data: await buffer(store.readFileStream(block.attachment, execution.signal)) }, name }
}

async function listAttachments(agent: Agent): Promise<AttachmentBlock[]> {
  return (await agent.session.readEvents())
    .filter(({ type }) => CONTENT_EVENT_TYPES.has(type))
    .flatMap(({ data }) => (data.message ?? data).content ?? [])
    .filter((block) => block.type === 'image' || block.type === 'file')
}

async function resolvePath(call: ToolCall, path: string): Promise<ResolvedImage> {
  const { host, store, agent, execution } = call
  const { signal } = execution
  const createError = (reason: string) => new Error(`Cannot read ${JSON.stringify(path)}: ${reason}`)
  if (execution.host) throw createError(`a path on another execution host is not supported. ${ID_HINT}`)
  if (!canCallTool(host, agent, READ_TOOL_NAME))
    throw createError(`this session may not read image files. ${ID_HINT}`)
  const denial = host.tools.checkGuards(toReadExecution(host, execution, path))
  if (denial) throw createError(denial.reason)

  const target = await host.fs.resolve(path, {
    cwd: await host.workingDirectory.ensure(agent, signal),
    signal,
  })
  // The store has every session's attachments, so a path into it is only another form of an id.
  const storePath = await findStorePath(call, target)
  if (storePath !== undefined) {
    const digest = /[0-9a-f]{64}/.exec(storePath)?.[0]
    if (!digest) throw createError(`it is not an attachment of this conversation. ${ID_HINT}`)
    return resolveAttachment(call, digest)
  }
  const info = await host.fs.stat(target, signal)
  if (info?.type !== 'file') throw createError(`${info ? 'not a regular file' : 'not found'}. ${ID_HINT}`)
  const data = await host.fs.readBytes(target, signal, store.imageLimits.maxImageBytes)
  return { image: { data }, name: basename(target.displayPath) }
}

/** The path of `target` relative to the store's root or cache, or `undefined` if it is in neither. */
async function findStorePath(call: ToolCall, target: FileTarget): Promise<string | undefined> {
  const { fs } = call.host
  for (const hostPath of [call.store.root, call.store.cacheRoot]) {
    const path = fs.processPathFromHostPath(hostPath)
    const directory = path && (await fs.resolve(path, { signal: call.execution.signal }))
    if (directory && fs.contains(directory, target))
      return fs.processPath(target).slice(fs.processPath(directory).length)
  }
  return undefined
}

/** The call of `read_image` that would read `path`. The harness's guards and hooks select calls by tool name. */
function toReadExecution(host: Host, execution: ToolExecution, path: string): ToolExecution {
  return {
    ...execution,
    name: READ_TOOL_NAME,
    arguments: Object.freeze({ file_path: path }),
    definition: execution.agent && host.tools.getRegistration(READ_TOOL_NAME, execution.agent),
  }
}

/** Makes a hook that denies `read_image` for a path, or asks the user, do the same for `toolName`. */
export function applyReadHooks(host: Host, toolName: string): void {
  host.on(
    'tools/pre-execute',
    async function (execution, next) {
      const decision = await next()
      if (execution.name !== toolName || decision.kind === 'deny' || decision.kind === 'cancel')
        return decision
      const image = (execution.arguments as { image?: unknown } | null)?.image
      if (typeof image !== 'string' || ID_PATTERN.test(image)) return decision
      const readDecision = await host.waterfall(
        this,
        'tools/pre-execute',
        toReadExecution(host, execution, image),
        async (): Promise<PreToolDecision> => ({ kind: 'allow' }),
      )
      return readDecision.kind === 'allow' ? decision : readDecision
    },
    { prepend: true },
  )
}
