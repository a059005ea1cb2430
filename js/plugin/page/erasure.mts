// Words the plan of an erasure, for the page's dialog and for the command's question.

import type { EraseReport, HomeDetails } from '../../../index.js'
import { shortenId } from '../../display.js'
import type { Detailed } from './protocol.mjs'
import type { Text } from './text/en.mjs'

export interface Section {
  heading: string
  items: string[]
}

export const getObjectName = (id: string, { names }: HomeDetails): string => names[id] ?? shortenId(id)

export function getConversationTitles(ids: string[], { conversations }: HomeDetails, text: Text): string[] {
  const titles = new Map(conversations.map(({ id, title }) => [id, title]))
  return ids.map((id) => titles.get(id) || text.untitled)
}

/** The sections after the list of objects. None is empty. */
export function describeErasure({ report, details }: Detailed<EraseReport>, text: Text): Section[] {
  const { conversations, versionedBuckets = [], providerUploads = [] } = report
  const uploads = providerUploads.map(({ attachmentId, expiresAt }) =>
    text.providerUpload(
      getObjectName(attachmentId, details),
      new Date(expiresAt).toLocaleString(text.locale),
    ),
  )
  const sections = [
    { heading: text.alsoErased, items: [text.derivedCopies] },
    { heading: text.erasedFromStores, items: details.stores.length > 1 ? details.stores : [] },
    { heading: text.affectedConversations, items: getConversationTitles(conversations, details, text) },
    {
      heading: text.outOfReach,
      items: [...versionedBuckets.map(text.versionedBucket), ...uploads, text.unreachableCopies],
    },
  ]
  return sections.filter(({ items }) => items.length > 0)
}
