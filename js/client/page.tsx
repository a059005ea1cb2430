// The plugin's page: which backend serves, then the gallery, the storage figures or the options.

import { SegmentedControl, StateDot } from '@deepseek-ai/dsh-client-ui-primitives/client'
import { useEffect, useEffectEvent, useId, useState } from 'react'
import type { Status } from '../plugin/page/protocol.mjs'
import { runQuery } from './api.js'
import { FailureNotice, Progress } from './feedback.js'
import { Gallery } from './gallery.js'
import { useText } from './host.js'
import { Settings } from './settings.js'
import { Storage } from './storage.js'
import { useLoader } from './use-task.js'

const TABS = ['gallery', 'storage', 'options'] as const
/** A component's switch or an edit of a patch changes the backend, and the page gets no event for either. */
const STATUS_INTERVAL_MS = 2000

export function Page() {
  const text = useText()
  const tabsId = useId()
  const [tab, setTab] = useState<(typeof TABS)[number]>('gallery')
  const { result: status, failure, isRunning, reload } = useLoader((options) => runQuery('status', options))
  const pollStatus = useEffectEvent(() => status && !isRunning && !document.hidden && reload())
  useEffect(() => {
    const timer = setInterval(() => pollStatus(), STATUS_INTERVAL_MS)
    return () => clearInterval(timer)
  }, [])

  if (!status)
    return failure ? <FailureNotice failure={failure} onRetry={reload} /> : <Progress label={text.loading} />
  // Saving restarts the backend, and the form must outlive that. Without the addon nothing can be validated.
  const hasOptions =
    status.isServing || status.cause === 'starting' ? tab === 'options' : status.cause !== 'addon'
  const panelProps = status.isServing && {
    id: `${tabsId}-${tab}-panel`,
    role: 'tabpanel',
    'aria-labelledby': `${tabsId}-${tab}`,
  }
  return (
    <div className="dan-page dan-stack">
      {status.isServing ? (
        <div className="dan-row">
          <SegmentedControl
            id={tabsId}
            label={text.tabsLabel}
            value={tab}
            options={TABS.map((value) => ({ value, label: text.tabs[value] }))}
            onChange={(value) => setTab(value)}
          />
          <span className="dan-inline dan-muted" role="status">
            <StateDot state="done" />
            {text.serving}
          </span>
        </div>
      ) : (
        <FallbackNotice status={status} />
      )}
      <div {...panelProps}>
        {status.isServing && tab === 'gallery' && <Gallery key={status.root} />}
        {status.isServing && tab === 'storage' && <Storage key={status.root} status={status} />}
        {hasOptions && <Settings />}
      </div>
    </div>
  )
}

function FallbackNotice({ status }: { status: Extract<Status, { isServing: false }> }) {
  const text = useText()
  return (
    <div className="dan-notice" role="status">
      <strong className="dan-inline">
        <StateDot state="warning" />
        {status.cause === 'other-provider' ? text.otherServing : text.builtInServing}
      </strong>
      <p>{text.fallbackCauses[status.cause]}</p>
      {status.message && <p className="dan-muted">{status.message}</p>}
    </div>
  )
}
