// Formats objects, conversations and quantities for display.

import { formatBytes, shortenId } from '../display.js'
import type { Conversation, HomeDetails, HomeOptions, ListedObject } from '../index.js'
import { printLine, runWithProgress } from './terminal.js'

export { formatBytes, shortenId }

export const pluralize = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`

export const formatTotal = (objects: readonly { bytes: number }[]): string =>
  `${pluralize(objects.length, 'object')}, ${formatBytes(objects.reduce((sum, { bytes }) => sum + bytes, 0))}`

/** The local date, as YYYY-MM-DD. */
export const formatDate = (time: number | string): string => new Date(time).toLocaleDateString('sv')

export const formatTitle = ({ title, labels }: Conversation): string =>
  `${title || 'Untitled conversation'}${labels ? ` [${labels.join(', ')}]` : ''}`

export const formatSubtitle = ({ id, folder, updatedAt }: Conversation): string =>
  [folder, updatedAt && formatDate(updatedAt), id].filter(Boolean).join(', ')

export const formatProperties = ({ bytes, width, height, hasLocation }: ListedObject): string =>
  [width && `${width}x${height}`, formatBytes(bytes), hasLocation && 'has a location']
    .filter(Boolean)
    .join(', ')

export interface ObjectGroup {
  /** Absent for the objects that are in no conversation. */
  conversation: Conversation | undefined
  objects: ListedObject[]
}

/** Formats the ids in one call's result with their titles and names. */
export class IdFormatter {
  readonly #names: HomeDetails['names']
  readonly #conversations: Map<string, Conversation>

  constructor({ names, conversations }: HomeDetails) {
    this.#names = names
    this.#conversations = new Map(conversations.map((conversation) => [conversation.id, conversation]))
  }

  formatConversation(id: string): string {
    const conversation = this.#conversations.get(id) ?? { id }
    return `${formatTitle(conversation)} (${formatSubtitle(conversation)})`
  }

  formatObject(id: string): string {
    return [shortenId(id), this.#names[id]].filter(Boolean).join('  ')
  }

  /** The latest conversation comes first, and the group without a conversation last. */
  groupByConversation(objects: ListedObject[]): ObjectGroup[] {
    const groups = new Map<Conversation | undefined, ListedObject[]>()
    for (const object of objects) {
      const conversations = object.conversations.map((id) => this.#conversations.get(id))
      for (const conversation of conversations.length > 0 ? conversations : [undefined]) {
        groups.getOrInsertComputed(conversation, () => []).push(object)
      }
    }
    const getSortKey = ({ conversation }: ObjectGroup) => (conversation ? (conversation.updatedAt ?? 0) : -1)
    return [...groups]
      .map(([conversation, members]) => ({ conversation, objects: members }))
      .toSorted((a, b) => getSortKey(b) - getSortKey(a))
  }
}

export interface DetailedResult<Report> {
  report: Report
  details: HomeDetails
  formatter: IdFormatter
}

/** Runs a store method that reads the logs, with a progress bar, and prints its warnings. */
export async function runWithDetails<Report>(
  startCall: (options: HomeOptions) => Promise<Report>,
): Promise<DetailedResult<Report>> {
  const { promise, resolve: onDetails } = Promise.withResolvers<HomeDetails>()
  const report = await runWithProgress((options) => startCall({ ...options, onDetails }), 'percent')
  const details = await promise
  for (const warning of details.warnings) printLine(`Warning: ${warning}`, console.error)
  return { report, details, formatter: new IdFormatter(details) }
}

/** Names the homes only if there are several, since one is the home that the user gave. */
export const formatScanSummary = ({ conversations, homes }: HomeDetails): string =>
  `${pluralize(conversations.length, 'conversation')}${homes.length > 1 ? ` in ${homes.join(' and ')}` : ''}`
