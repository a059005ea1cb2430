// The slash command `/attachments`. Only a user can run a command; it is not a tool of the agent.

import type { Context } from '@deepseek-ai/cordis'
import type { EraseReport, ListedObject } from '../../../index.js'
import { formatBytes } from '../../display.js'
import { COMMAND_NAME, formatObjectLine, replaceControls } from './command-output.mjs'
import { describeErasure, getObjectName } from './erasure.mjs'
import type { CommandInvocation, CommandResult, Commands, UserQuestions } from './host.mjs'
import { collectDetails } from './maintenance.mjs'
import type { Detailed } from './protocol.mjs'
import { requireBackend } from './status.mjs'
import type { Text } from './text/en.mjs'

export function createCommand(ctx: Context, text: Text): Parameters<Commands['register']>[0] {
  async function handler(invocation: CommandInvocation): Promise<CommandResult> {
    const [action, id, ...extraWords] = invocation.rawInput.split(/\s+/).filter(Boolean)
    try {
      if (action === undefined) return { kind: 'success', text: await listAttachments(ctx, invocation, text) }
      if (action === 'erase' && id !== undefined && extraWords.length === 0)
        return { kind: 'success', text: await eraseAttachment(ctx, invocation, id, text) }
      return { kind: 'error', text: text.commandUsage }
    } catch (error) {
      return { kind: 'error', text: (error as Error).message }
    }
  }
  return { name: COMMAND_NAME, description: text.commandDescription, input: { hint: '[erase ID]' }, handler }
}

async function listAttachments(
  ctx: Context,
  { agent, signal }: CommandInvocation,
  text: Text,
): Promise<string> {
  const conversation = agent.session.id
  const listing = await requireBackend(ctx)
    .store.list({ conversation }, signal)
    .catch((error: { code?: string }): ListedObject[] => {
      // A new conversation has no log yet.
      if (error.code === 'ATTACHMENT_NOT_FOUND') return []
      throw error
    })
  // The option matches part of an id.
  const objects = listing.filter(({ conversations }) => conversations.includes(conversation))
  const lines = objects.map(({ attachmentId, names, width, height, bytes }) =>
    formatObjectLine({
      attachmentId,
      name: names.join(', '),
      properties: [width && `${width}×${height}`, formatBytes(bytes)].filter(Boolean).join(', '),
    }),
  )
  return [text.commandListed(lines.length), ...lines, ...(lines.length > 0 ? [text.commandHint] : [])].join(
    '\n',
  )
}

async function eraseAttachment(
  ctx: Context,
  invocation: CommandInvocation,
  id: string,
  text: Text,
): Promise<string> {
  const plan = await collectDetails((options) =>
    requireBackend(ctx).store.erase([id], { ...options, dryRun: true }, invocation.signal),
  )
  if (!(await askConfirmation(ctx, invocation, plan, text))) return text.nothingErased
  const { erased } = await requireBackend(ctx).store.erase([id], { confirmed: plan.report.erased })
  const lines = erased.map((attachmentId) =>
    formatObjectLine({ attachmentId, name: plan.details.names[attachmentId] ?? '', properties: '' }),
  )
  return [text.erased(erased.length), ...lines].join('\n')
}

async function askConfirmation(
  ctx: Context,
  { agent, signal }: CommandInvocation,
  plan: Detailed<EraseReport>,
  text: Text,
): Promise<boolean> {
  const userQuestions = ctx.get('userQuestions') as UserQuestions | undefined
  if (!userQuestions) throw new Error('Nothing was erased, because this harness cannot ask for confirmation.')
  const question = {
    id: 'erase',
    question: text.eraseTitle(plan.report.erased.length),
    detail: formatPlan(plan, text),
    options: [{ label: text.cancel }, { label: text.erase }],
  }
  try {
    const { answers } = await userQuestions.ask({ agent, signal, questions: [question] })
    return answers[0]?.selected.includes(text.erase) ?? false
  } catch (error) {
    // The user dismissed the question.
    if ((error as { code?: string }).code === 'ASK_CANCELLED') return false
    throw error
  }
}

/** The host renders the result as Markdown. */
function formatPlan(plan: Detailed<EraseReport>, text: Text): string {
  const { erased, related = [] } = plan.report
  const names = erased.map((id) => {
    const name = getObjectName(id, plan.details)
    return related.includes(id) ? `${name} (${text.derivedTag})` : name
  })
  const sections = [{ heading: text.willBeErased, items: names }, ...describeErasure(plan, text)]
  const lines = sections.map(
    ({ heading, items }) => `- ${text.formatSection(heading, items.map(escapeMarkdown))}`,
  )
  return [text.eraseWarning, '', ...lines].join('\n')
}

/**
 * Uses character references, since the host reads `\(` and `\[` as math. They do not prevent an automatic link, so a
 * word joiner breaks up each URL and e-mail address.
 */
function escapeMarkdown(text: string): string {
  return replaceControls(text)
    .replace(/:(?=\/\/)|www(?=\.)|@/gi, '$&\u2060')
    .replace(/[\\`*_[\]<>&~$]/g, (character) => `&#${character.charCodeAt(0)};`)
}
