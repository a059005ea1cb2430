// Loads the gallery's pages for one query.

import { useEffect, useEffectEvent, useRef, useState } from 'react'
import type { Conversation, GalleryPage, GalleryQuery, GalleryRow } from '../../index.js'
import { runOperation } from './api.js'
import { erasureCompleted, useIdsEvent } from './erasures.js'
import { useTask } from './use-task.js'

const PAGE_ROWS = 48

export type Filters = Required<
  Pick<GalleryQuery, 'search' | 'order' | 'withLocation' | 'withoutConversation'>
>

/** The pages so far, with the totals of the latest. */
export interface Listing extends Omit<GalleryPage, 'conversations'> {
  filters: Filters
  conversations: Map<string, Conversation>
  isComplete: boolean
}

export const getRowKey = ({ group, object }: GalleryRow): string =>
  `${group} ${object.kind} ${object.attachmentId}`

function appendPage(previous: Listing | undefined, page: GalleryPage, filters: Filters): Listing {
  // A page from a later scan may repeat rows.
  const rows = new Map([...(previous?.rows ?? []), ...page.rows].map((row) => [getRowKey(row), row]))
  const conversations = new Map(previous?.conversations)
  for (const conversation of page.conversations) conversations.set(conversation.id, conversation)
  const isComplete = rows.size >= page.rowCount || rows.size === previous?.rows.length
  return { ...page, rows: [...rows.values()], conversations, filters, isComplete }
}

export function useGallery(filters: Filters) {
  const [latestListing, setListing] = useState<Listing>()
  const task = useTask<GalleryPage>()
  // Stays set until a scan completes, since a change of the filters may abort one.
  const needsRescan = useRef(true)
  const listing = latestListing?.filters === filters ? latestListing : undefined

  function loadPage(previous: Listing | undefined): void {
    const query = { ...filters, offset: previous?.rows.length, limit: PAGE_ROWS, rescan: needsRescan.current }
    task.start(
      (options) => runOperation('gallery', query, options),
      (page) => {
        needsRescan.current = false
        setListing(appendPage(previous, page, filters))
      },
    )
  }
  function rescanAndLoad(previous: Listing | undefined): void {
    needsRescan.current = true
    setListing(previous)
    loadPage(previous)
  }

  const loadFirstPage = useEffectEvent(() => loadPage(undefined))
  useEffect(() => loadFirstPage(), [filters])
  // The other rows stay, and with them the scroll position.
  useIdsEvent(erasureCompleted, (ids) =>
    rescanAndLoad(
      listing && { ...listing, rows: listing.rows.filter((row) => !ids.includes(row.object.attachmentId)) },
    ),
  )
  return { listing, task, loadMore: () => loadPage(listing), refresh: () => rescanAndLoad(undefined) }
}
