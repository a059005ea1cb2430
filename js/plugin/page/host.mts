// The members of the harness's services that the page's row uses.

import type { Loader, Row } from '../rows.mjs'

export interface Route {
  path: string
  methods: ('GET' | 'POST')[]
  requestBody: 'buffered'
  fetch(request: Request): Promise<Response>
}

export interface Connection {
  /** Absent on older hosts. The host authenticates a request before it calls the route. */
  fetch?: { register(route: Route): () => Promise<void> }
}

export interface MutableLoader extends Loader {
  readonly store: Record<string, unknown>
  create(options: { name: string }): Promise<string>
  remove(id: string): unknown
}

export interface ConfigEditor {
  /** Writes the row's config to its patch file, and restores the file if the row does not start. */
  editRow(row: Row, change: (config: Record<string, unknown>) => Record<string, unknown>): Promise<void>
}

export interface CommandInvocation {
  agent: { session: { id: string } }
  rawInput: string
  signal: AbortSignal
}

export interface CommandResult {
  kind: 'success' | 'error'
  text: string
}

export interface Commands {
  register(definition: {
    name: string
    description: string
    input: { hint: string }
    handler(invocation: CommandInvocation): Promise<CommandResult>
  }): () => void
}

export interface UserQuestions {
  ask(request: {
    agent: CommandInvocation['agent']
    signal: AbortSignal
    questions: object[]
  }): Promise<{ answers: { selected: string[] }[] }>
}
