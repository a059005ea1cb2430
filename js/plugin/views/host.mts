// The members of the harness's services that are used here. Older hosts lack the packages that declare them.

import type { Context } from '@deepseek-ai/cordis'
import type { FileAttachmentRef, ImageAttachmentRef } from '../../index.js'

export type AttachmentBlock =
  { type: 'image'; attachment: ImageAttachmentRef } | { type: 'file'; attachment: FileAttachmentRef }

export type ContentBlock = AttachmentBlock | { type: 'text'; text: string }

export interface Message {
  id: string
  role: 'user'
  content: readonly ContentBlock[]
  source: { kind: string; form?: 'notice'; summary?: string }
}

export interface ModelSelection {
  provider: string
  model: string
}

export interface SessionEvent {
  type: string
  data: { content?: readonly ContentBlock[]; message?: Message }
}

export interface Agent {
  session: {
    /** The whole log, with the events that a fork inherited and those that compaction replaced. */
    readEvents(): Promise<readonly SessionEvent[]>
    requestHeader(): { config: ModelSelection } | undefined
  }
}

export interface ToolExecution {
  name: string
  arguments: unknown
  signal: AbortSignal
  agent?: Agent
  definition?: object | undefined
  /** Set for a call from a `run_code` program. */
  parent?: object
  /** Set for a call that runs on another machine. */
  host?: object
}

export interface ToolResult {
  content: readonly ContentBlock[]
  concludesTurn?: true
}

/** A canonical path in the file system that the agent's tools use. */
export interface FileTarget {
  displayPath: string
}

export interface HostServices {
  tools: {
    register(definition: object): () => void
    /** The tools that the model calls directly. */
    getAll(agent: Agent): readonly { name: string }[]
    /** Also finds a tool that only a `run_code` program can call. */
    getRegistration(name: string, agent: Agent): object | undefined
    checkGuards(execution: ToolExecution): { reason: string } | undefined
  }
  llm: {
    resolveModelInfo(
      provider: string,
      model: string,
      signal: AbortSignal,
    ): Promise<{ inputModalities?: readonly string[] }>
    imageRequestTarget(
      provider: string,
      model: string,
      image: ImageAttachmentRef,
    ): { width: number; height: number }
  }
  fs: {
    resolve(path: string, options: { cwd?: string; signal: AbortSignal }): Promise<FileTarget>
    processPath(target: FileTarget): string
    processPathFromHostPath(hostPath: string): string | undefined
    contains(parent: FileTarget, child: FileTarget): boolean
    stat(target: FileTarget, signal: AbortSignal): Promise<{ type: string } | undefined>
    readBytes(target: FileTarget, signal: AbortSignal, maxBytes: number): Promise<Uint8Array>
  }
  workingDirectory: {
    ensure(agent: Agent, signal: AbortSignal): Promise<string>
  }
}

export interface Step {
  agent: Agent
  signal: AbortSignal
  modelSelection: ModelSelection
}

export type StepDecision = { kind: 'reject' } | { kind: 'enter'; messages: readonly Message[] }

export interface PreToolDecision {
  kind: 'allow' | 'ask' | 'deny' | 'cancel'
}

export interface PostToolDecision {
  kind: 'accept' | 'block'
  content?: readonly ContentBlock[]
  value?: unknown
  additionalContexts?: readonly Message[]
}

/** In a waterfall, `next` runs the remaining listeners. `this` selects the listeners of one agent. */
interface HostWaterfalls {
  'agent/pre-step'(step: Step, next: () => Promise<StepDecision>): Promise<StepDecision>
  'tools/pre-execute'(
    this: object,
    execution: ToolExecution,
    next: () => Promise<PreToolDecision>,
  ): Promise<PreToolDecision>
  'tools/post-execute'(
    execution: ToolExecution,
    result: ToolResult,
    next: () => Promise<PostToolDecision>,
  ): Promise<PostToolDecision>
}

export interface Host extends HostServices {
  on<K extends keyof HostWaterfalls>(name: K, listener: HostWaterfalls[K], options?: { prepend: true }): void
  waterfall<K extends keyof HostWaterfalls>(
    scope: object,
    name: K,
    ...args: Parameters<HostWaterfalls[K]>
  ): ReturnType<HostWaterfalls[K]>
}

/** The newest method of each service. */
const REQUIRED_METHODS: { [Name in keyof HostServices]: keyof HostServices[Name] } = {
  tools: 'getRegistration',
  llm: 'imageRequestTarget',
  fs: 'processPathFromHostPath',
  workingDirectory: 'ensure',
}

export const HOST_SERVICE_NAMES = Object.keys(REQUIRED_METHODS)

/** `ctx` must inject `HOST_SERVICE_NAMES`. Returns `undefined` if a service is too old. */
export function toHost(ctx: Context): Host | undefined {
  const isSupported = Object.entries(REQUIRED_METHODS).every(([name, method]) => method in ctx.get(name))
  return isSupported ? (ctx as unknown as Host) : undefined
}

/** Whether the agent's model can call the tool, directly or from a `run_code` program. */
export function canCallTool({ tools }: Host, agent: Agent, toolName: string): boolean {
  const directNames = tools.getAll(agent).map(({ name }) => name)
  return (
    directNames.includes(toolName) ||
    (directNames.includes('run_code') && tools.getRegistration(toolName, agent) !== undefined)
  )
}
