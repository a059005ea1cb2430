// The space that the store takes, and the buttons for Clean up and Check.

import { Button } from '@deepseek-ai/dsh-client-ui-primitives/client'
import { useState } from 'react'
import type { StoreStats } from '../../index.js'
import { formatBytes } from '../display.js'
import { runQuery } from './api.js'
import { CheckDialog } from './check-dialog.js'
import { CleanupDialog } from './cleanup-dialog.js'
import { FailureNotice, Progress } from './feedback.js'
import { useText } from './host.js'
import { useLoader } from './use-task.js'

const CATEGORIES = ['images', 'files', 'sources', 'cache', 'trash'] as const

export function Storage({ status }: { status: { root: string; bucket?: string } }) {
  const text = useText()
  const { result: stats, failure, reload } = useLoader((options) => runQuery('stats', options))
  const [dialog, setDialog] = useState<'cleanUp' | 'check'>()

  function closeDialog(): void {
    setDialog(undefined)
    reload()
  }
  const renderAction = (name: 'cleanUp' | 'check') => (
    <div className="dan-setting">
      <div>
        <strong>{text[name]}</strong>
        <p className="dan-hint">{text[`${name}Hint`]}</p>
      </div>
      <Button variant="outline" size="sm" onClick={() => setDialog(name)}>
        {text[name]}
      </Button>
    </div>
  )
  return (
    <div className="dan-stack">
      {failure && <FailureNotice failure={failure} onRetry={reload} />}
      {stats ? <Usage stats={stats} /> : !failure && <Progress label={text.loading} />}
      <div className="dan-hint">
        <p>{status.root}</p>
        {status.bucket && <p>{text.formatBucket(status.bucket)}</p>}
      </div>
      <div>
        {renderAction('cleanUp')}
        {renderAction('check')}
      </div>
      {dialog === 'cleanUp' && <CleanupDialog onClose={closeDialog} />}
      {dialog === 'check' && <CheckDialog onClose={closeDialog} />}
    </div>
  )
}

function Usage({ stats }: { stats: StoreStats }) {
  const text = useText()
  const totalBytes = CATEGORIES.reduce((sum, category) => sum + stats[category].bytes, 0)
  return (
    <>
      <h4 className="dan-heading">{text.formatUsage(formatBytes(totalBytes))}</h4>
      <div className="dan-bar" aria-hidden>
        {CATEGORIES.filter((category) => stats[category].bytes > 0).map((category) => (
          <span key={category} data-category={category} style={{ flexGrow: stats[category].bytes }} />
        ))}
      </div>
      <dl className="dan-legend">
        {CATEGORIES.map((category) => (
          <div key={category} data-category={category}>
            <dt>{text.categories[category]}</dt>
            <dd>{formatBytes(stats[category].bytes)}</dd>
            <dd className="dan-hint">{text.formatItemCount(stats[category].count)}</dd>
          </div>
        ))}
      </dl>
    </>
  )
}
