// The gallery: tiles under their conversations, and the selection.

import { Button, Checkbox, IconTrashOutlineRegular, Tag } from '@deepseek-ai/dsh-client-ui-primitives/client'
import { memo, useCallback, useRef, useState } from 'react'
import type { Conversation, ListedObject } from '../../index.js'
import { formatBytes } from '../display.js'
import { erasureCompleted, erasureRequested, useIdsEvent } from './erasures.js'
import { FailureNotice, Progress, Warnings } from './feedback.js'
import { GalleryToolbar } from './gallery-toolbar.js'
import { useText } from './host.js'
import { Thumbnail, useVisibility } from './preview.js'
import { type Filters, getRowKey, type Listing, useGallery } from './use-gallery.js'
import { ConversationLink, formatName, formatProperties, mayBeImage, Viewer } from './viewer.js'

const DEFAULT_FILTERS: Filters = {
  search: '',
  order: 'conversation',
  withLocation: false,
  withoutConversation: false,
}

export function Gallery() {
  const text = useText()
  const [filters, setFilters] = useState(DEFAULT_FILTERS)
  const { listing, task, loadMore, refresh } = useGallery(filters)
  const summary = listing && text.formatTotal(listing.objectCount, formatBytes(listing.bytes))
  return (
    <div className="dan-stack">
      <GalleryToolbar
        filters={filters}
        summary={summary}
        onChange={(changes) => setFilters((current) => ({ ...current, ...changes }))}
        onRefresh={refresh}
      />
      {listing && <Warnings gaps={listing.gaps} />}
      {listing &&
        (listing.rows.length > 0 ? (
          <Tiles listing={listing} />
        ) : (
          !task.isRunning && <EmptyState filters={filters} />
        ))}
      {task.failure && <FailureNotice failure={task.failure} onRetry={loadMore} />}
      {task.isRunning && <Progress label={text.loading} fraction={listing ? undefined : task.progress} />}
      {listing && !listing.isComplete && !task.isRunning && !task.failure && (
        <NextPageButton onLoad={loadMore} />
      )}
    </div>
  )
}

function EmptyState({ filters }: { filters: Filters }) {
  const text = useText()
  const isFiltered = filters.search !== '' || filters.withLocation || filters.withoutConversation
  return (
    <div className="dan-empty">
      <strong>{isFiltered ? text.noMatches : text.emptyGallery}</strong>
      <p className="dan-muted">{isFiltered ? text.noMatchesHint : text.emptyGalleryHint}</p>
    </div>
  )
}

/** Also loads the page when it nears the viewport. */
function NextPageButton({ onLoad }: { onLoad(): void }) {
  const text = useText()
  const ref = useRef<HTMLButtonElement>(null)
  useVisibility(ref, 400, (isVisible) => isVisible && onLoad())
  return (
    <Button ref={ref} size="sm" onClick={onLoad}>
      {text.showMore}
    </Button>
  )
}

function Tiles({ listing }: { listing: Listing }) {
  const text = useText()
  const [selectedIds, setSelectedIds] = useState<ReadonlySet<string>>(new Set())
  const [openObject, setOpenObject] = useState<ListedObject>()
  useIdsEvent(erasureCompleted, (ids) => {
    setSelectedIds(selectedIds.difference(new Set(ids)))
    if (openObject && ids.includes(openObject.attachmentId)) setOpenObject(undefined)
  })
  const toggleId = useCallback(
    (id: string) => setSelectedIds((ids) => ids.symmetricDifference(new Set([id]))),
    [],
  )
  const loadedIds = new Set(listing.rows.map((row) => row.object.attachmentId))

  return (
    <div className="dan-groups" data-selecting={selectedIds.size > 0}>
      {[...Map.groupBy(listing.rows, (row) => row.group)].map(([group, rows]) => (
        <section key={group ?? ''} className="dan-stack">
          {listing.filters.order === 'conversation' && (
            <GroupHeading conversation={group === undefined ? undefined : listing.conversations.get(group)} />
          )}
          <ul className="dan-grid">
            {rows.map((row) => (
              <Tile
                key={getRowKey(row)}
                object={row.object}
                isSelected={selectedIds.has(row.object.attachmentId)}
                onToggle={toggleId}
                onOpen={setOpenObject}
              />
            ))}
          </ul>
        </section>
      ))}
      {selectedIds.size > 0 && (
        <div className="dan-selection">
          <strong role="status">{text.selected(selectedIds.size)}</strong>
          <Button
            size="sm"
            disabled={selectedIds.size === loadedIds.size}
            onClick={() => setSelectedIds(loadedIds)}
          >
            {text.selectLoaded(loadedIds.size)}
          </Button>
          <Button size="sm" onClick={() => setSelectedIds(new Set())}>
            {text.clearSelection}
          </Button>
          <Button
            variant="outline"
            size="sm"
            className="dan-danger"
            icon={<IconTrashOutlineRegular size={14} />}
            onClick={() => erasureRequested.emit([...selectedIds])}
          >
            {text.eraseMenu}
          </Button>
        </div>
      )}
      {openObject && (
        <Viewer
          object={openObject}
          conversations={listing.conversations}
          onClose={() => setOpenObject(undefined)}
        />
      )}
    </div>
  )
}

function GroupHeading({ conversation }: { conversation: Conversation | undefined }) {
  const text = useText()
  return (
    <h4 className="dan-heading">
      {conversation ? <ConversationLink conversation={conversation} /> : text.noConversation}
    </h4>
  )
}

interface TileProps {
  object: ListedObject
  isSelected: boolean
  onToggle(id: string): void
  onOpen(object: ListedObject): void
}

const Tile = memo(function Tile({ object, isSelected, onToggle, onOpen }: TileProps) {
  const text = useText()
  const name = formatName(object, text)
  return (
    <li className="dan-tile" data-selected={isSelected}>
      <button type="button" aria-label={text.openItem(name)} title={name} onClick={() => onOpen(object)}>
        <Thumbnail id={object.attachmentId} name={name} mayBeImage={mayBeImage(object)} />
        <bdi className="dan-truncate">{name}</bdi>
        <small className="dan-truncate dan-muted">{formatProperties(object)}</small>
      </button>
      <Checkbox
        className="dan-checkbox"
        label={text.selectItem(name)}
        checked={isSelected}
        onChange={() => onToggle(object.attachmentId)}
      />
      {object.hasLocation && (
        <span className="dan-badge">
          <Tag tone="warning">{text.hasLocation}</Tag>
        </span>
      )}
    </li>
  )
})
