// Adds images from attached files, and notes, to the messages that enter a conversation.

import type { Backend } from '../backend.mjs'
import { printWarning } from '../messages.mjs'
import { addFileImages } from './file-images.mjs'
import { canCallTool, type ContentBlock, type Host, type Message, type Step } from './host.mjs'
import { findVisionModel } from './model.mjs'
import { createNote, type NoteContext } from './note.mjs'
import { TOOL_NAME } from './schema.mjs'

const isAttachment = ({ type }: ContentBlock) => type === 'image' || type === 'file'

export function registerHooks(host: Host, backend: Backend): void {
  /** Resolves to `undefined` for a model that takes no images. */
  async function createNoteContext({
    agent,
    modelSelection,
    signal,
  }: Step): Promise<NoteContext | undefined> {
    const model = await findVisionModel(host, modelSelection, signal)
    return model && { store: backend.store, model, hasTool: canCallTool(host, agent, TOOL_NAME), signal }
  }

  async function extendMessages(step: Step, messages: readonly Message[]): Promise<readonly Message[]> {
    const context =
      messages.some(({ content }) => content.some(isAttachment)) && (await createNoteContext(step))
    if (!context) return messages
    const extended: Message[] = []
    for (const original of messages) {
      const message = await addFileImages(backend, original, step.signal)
      const note = await createNote(context, message.content)
      extended.push(message, ...(note ? [note] : []))
    }
    return extended
  }

  host.on('agent/pre-step', async (step, next) => {
    const decision = await next()
    if (decision.kind !== 'enter') return decision
    const messages = await catchFailure(extendMessages(step, decision.messages), step.signal)
    return messages ? { ...decision, messages } : decision
  })

  async function createResultNote(
    step: Step,
    content: readonly ContentBlock[],
  ): Promise<Message | undefined> {
    const context = content.some(({ type }) => type === 'image') && (await createNoteContext(step))
    return context ? createNote(context, content) : undefined
  }

  host.on('tools/post-execute', async ({ name, agent, parent, signal }, result, next) => {
    const decision = await next()
    // The model receives a program's result, not those of its calls. A note would extend a concluded turn.
    if (!agent || parent || name === TOOL_NAME || result.concludesTurn) return decision
    const modelSelection = agent.session.requestHeader()?.config
    if (!modelSelection || decision.kind !== 'accept' || 'value' in decision) return decision
    const content = decision.content ?? result.content
    const note = await catchFailure(createResultNote({ agent, modelSelection, signal }, content), signal)
    return note
      ? { ...decision, additionalContexts: [...(decision.additionalContexts ?? []), note] }
      : decision
  })
}

/** A listener that rejects would end the turn. The harness handles an abort itself. */
function catchFailure<T>(task: Promise<T>, signal: AbortSignal): Promise<T | undefined> {
  return task.catch((error: unknown) => {
    if (!signal.aborted) printWarning(`Attachments were sent without added images or notes: ${String(error)}`)
    return undefined
  })
}
