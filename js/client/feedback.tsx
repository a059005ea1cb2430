// Progress, failures, warnings and the dialog frame, which every part of the page shares.

import { Button, Modal, StateDot } from '@deepseek-ai/dsh-client-ui-primitives/client'
import type { ReactNode } from 'react'
import type { ScopeGap } from '../../index.js'
import type { Failure } from '../plugin/page/protocol.mjs'
import { useText } from './host.js'

const MAX_LIST_ITEMS = 50

/** Without `fraction`, only a spinner shows. */
export function Progress({ label, fraction }: { label: string; fraction?: number }) {
  return (
    <div className="dan-progress" role="status">
      <span className="dan-inline">
        <StateDot state="ongoing" />
        {label}
      </span>
      {fraction !== undefined && <progress value={fraction} aria-label={label} />}
    </div>
  )
}

/** Shows the first items of a list of any length. */
export function ShortList<Item>({ items, renderItem }: { items: Item[]; renderItem(item: Item): ReactNode }) {
  const text = useText()
  return (
    <ul className="dan-list">
      {items.slice(0, MAX_LIST_ITEMS).map((item, index) => (
        <li key={index}>{renderItem(item)}</li>
      ))}
      {items.length > MAX_LIST_ITEMS && <li>{text.formatMore(items.length - MAX_LIST_ITEMS)}</li>}
    </ul>
  )
}

function GapList({ gaps }: { gaps: ScopeGap[] }) {
  const text = useText()
  const renderGap = ({ kind, message, remedy }: ScopeGap) => (
    <>
      <p className="dan-muted">{message}</p>
      <p>{text.remedies[kind] ?? remedy}</p>
    </>
  )
  return <ShortList items={gaps} renderItem={renderGap} />
}

export function FailureNotice({ failure, onRetry }: { failure: Failure; onRetry?(): void }) {
  const text = useText()
  return (
    <div className="dan-notice" data-tone="error" role="alert">
      <strong>{failure.gaps ? text.refused : text.failed}</strong>
      {failure.gaps ? <GapList gaps={failure.gaps} /> : <p>{failure.message}</p>}
      {onRetry && (
        <Button variant="outline" size="sm" onClick={onRetry}>
          {text.retry}
        </Button>
      )}
    </div>
  )
}

export function Warnings({ gaps }: { gaps: ScopeGap[] }) {
  const text = useText()
  if (gaps.length === 0) return null
  return (
    <details className="dan-notice">
      <summary>{text.gapCount(gaps.length)}</summary>
      <GapList gaps={gaps} />
    </details>
  )
}

interface DialogProps {
  title: string
  tone?: 'warning'
  /** Whether closing cancels something, which selects the button's label. */
  isCancellable: boolean
  /** The button that proceeds. */
  action?: ReactNode
  children: ReactNode
  onClose(): void
}

export function Dialog({ isCancellable, action, children, ...modalProps }: DialogProps) {
  const text = useText()
  const footer = (
    <>
      <Button variant="outline" data-modal-autofocus onClick={modalProps.onClose}>
        {isCancellable ? text.cancel : text.close}
      </Button>
      {action}
    </>
  )
  return (
    <Modal
      open
      className="dan-dialog"
      contentClassName="dan-scroll"
      closeLabel={text.close}
      footer={footer}
      {...modalProps}
    >
      <div className="dan-stack">{children}</div>
    </Modal>
  )
}
