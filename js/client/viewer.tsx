// One attachment at full size, with links to its conversations.

import {
  Button,
  FileTypeIcon,
  IconTrashOutlineRegular,
  ImageLightbox,
  Modal,
  Tag,
} from '@deepseek-ai/dsh-client-ui-primitives/client'
import { useCallback, useState } from 'react'
import type { Conversation, ListedObject } from '../../index.js'
import { formatBytes, shortenId } from '../display.js'
import type { Text } from '../plugin/page/text/en.mjs'
import { erasureRequested } from './erasures.js'
import { Progress, ShortList } from './feedback.js'
import { useHost, useText } from './host.js'
import { hasImageExtension, usePreview } from './preview.js'

export const formatName = ({ names }: ListedObject, text: Text): string => names.join(', ') || text.unnamed

export const formatProperties = ({ width, height, bytes }: ListedObject): string =>
  [width && `${width}×${height}`, formatBytes(bytes)].filter(Boolean).join(' · ')

export const mayBeImage = ({ kind, hasLocation, names }: ListedObject): boolean =>
  kind === 'image' || hasLocation !== undefined || names.some(hasImageExtension)

export function ConversationLink({ conversation }: { conversation: Conversation }) {
  const host = useHost()
  const text = useText()
  const { id, title, labels = [], updatedAt } = conversation
  return (
    <span className="dan-inline">
      <button
        type="button"
        className="dan-link dan-truncate"
        title={text.openConversation}
        onClick={() => host.uiWorkspace.openSession(id)}
      >
        <bdi>{title || text.untitled}</bdi>
      </button>
      {labels.map((label) => (
        <Tag key={label} tone="neutral">
          {text.conversationLabels[label]}
        </Tag>
      ))}
      {updatedAt && (
        <small className="dan-muted">{new Date(updatedAt).toLocaleDateString(text.locale)}</small>
      )}
    </span>
  )
}

interface ViewerProps {
  object: ListedObject
  conversations: Map<string, Conversation>
  onClose(): void
}

export function Viewer({ object, conversations, onClose }: ViewerProps) {
  const host = useHost()
  const text = useText()
  const { attachmentId, savedAt, hasLocation } = object
  const name = formatName(object, text)
  const { url, hasFailed } = usePreview(attachmentId, 'full', mayBeImage(object))
  const [isEnlarged, setIsEnlarged] = useState(false)
  const closeLightbox = useCallback(() => setIsEnlarged(false), [])
  const [firstConversationId] = object.conversations

  const footer = (
    <>
      <Button
        variant="outline"
        className="dan-danger"
        icon={<IconTrashOutlineRegular size={14} />}
        onClick={() => erasureRequested.emit([attachmentId])}
      >
        {text.eraseMenu}
      </Button>
      {firstConversationId && object.conversations.length === 1 && (
        <Button variant="primary" onClick={() => host.uiWorkspace.openSession(firstConversationId)}>
          {text.openConversation}
        </Button>
      )}
    </>
  )
  return (
    <Modal
      open
      className="dan-dialog dan-viewer"
      contentClassName="dan-scroll"
      title={name}
      closeLabel={text.close}
      footer={footer}
      onClose={onClose}
    >
      <div className="dan-stack">
        <div className="dan-stage">
          {url ? (
            <button type="button" title={text.enlarge} onClick={() => setIsEnlarged(true)}>
              <img src={url} alt={name} />
            </button>
          ) : hasFailed || !mayBeImage(object) ? (
            <span className="dan-inline dan-muted">
              <FileTypeIcon path={name} />
              {text.noPreview}
            </span>
          ) : (
            <Progress label={text.loading} />
          )}
        </div>
        <p className="dan-muted">
          {[
            formatProperties(object),
            new Date(savedAt).toLocaleString(text.locale),
            shortenId(attachmentId),
          ].join(' · ')}{' '}
          {hasLocation && <Tag tone="warning">{text.hasLocation}</Tag>}
        </p>
        {firstConversationId ? (
          <ShortList
            items={object.conversations}
            renderItem={(id) => <ConversationLink conversation={conversations.get(id) ?? { id }} />}
          />
        ) : (
          <p>{text.noConversation}</p>
        )}
      </div>
      {url && isEnlarged && (
        <ImageLightbox
          src={url}
          alt={name}
          labels={{ dialog: name, close: text.close }}
          onClose={closeLightbox}
        />
      )}
    </Modal>
  )
}
