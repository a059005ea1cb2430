// Shows the plan of `gc`, and applies it on confirmation.

import { Button, Checkbox } from '@deepseek-ai/dsh-client-ui-primitives/client'
import { useState } from 'react'
import type { GcReport } from '../../index.js'
import { formatBytes, shortenId } from '../display.js'
import type { Detailed } from '../plugin/page/protocol.mjs'
import { runOperation } from './api.js'
import { Dialog, FailureNotice, Progress, ShortList, Warnings } from './feedback.js'
import { useText } from './host.js'
import { ObjectRow } from './object-row.js'
import { useLoader, useTask } from './use-task.js'

export function CleanupDialog({ onClose }: { onClose(): void }) {
  const text = useText()
  const [emptyTrash, setEmptyTrash] = useState(false)
  const plan = useLoader((options) => runOperation('plan-cleanup', {}, options))
  const cleanup = useTask<Detailed<GcReport>>()
  const failure = plan.failure ?? cleanup.failure
  const pendingPlan = cleanup.isRunning || cleanup.result ? undefined : plan.result
  const { collected = [] } = pendingPlan?.report ?? {}
  const { dropped = [], restored = [] } = pendingPlan?.details ?? {}
  const isActionable = collected.length + dropped.length + restored.length > 0

  function applyPlan(): void {
    const confirmed = [...collected.map(({ attachmentId }) => attachmentId), ...dropped]
    cleanup.start((options) => runOperation('cleanup', { confirmed, emptyTrash }, options))
  }
  const action = isActionable && (
    <Button
      variant="primary"
      disabled={collected.length + restored.length === 0 && !emptyTrash}
      onClick={applyPlan}
    >
      {text.cleanUp}
    </Button>
  )
  const isCancellable = plan.isRunning || cleanup.isRunning || isActionable
  return (
    <Dialog title={text.cleanUp} isCancellable={isCancellable} action={action} onClose={onClose}>
      {failure && <FailureNotice failure={failure} onRetry={plan.failure && plan.reload} />}
      {plan.isRunning && <Progress label={text.scanning} fraction={plan.progress} />}
      {cleanup.isRunning && <Progress label={text.cleaning} fraction={cleanup.progress} />}
      {pendingPlan && !isActionable && <p role="status">{text.nothingToClean}</p>}
      {pendingPlan && collected.length > 0 && <PlannedMoves report={pendingPlan.report} />}
      {restored.length > 0 && <p>{text.willRestore(restored.length)}</p>}
      {dropped.length > 0 && (
        <Checkbox label={text.willDelete(dropped.length)} checked={emptyTrash} onChange={setEmptyTrash} />
      )}
      {pendingPlan && <Warnings gaps={pendingPlan.details.gaps} />}
      {cleanup.result && <CleanupResult {...cleanup.result} />}
    </Dialog>
  )
}

function PlannedMoves({ report: { collected, bytes } }: { report: GcReport }) {
  const text = useText()
  return (
    <>
      <p>{text.willCollect(collected.length, formatBytes(bytes))}</p>
      <div className="dan-box">
        <ShortList
          items={collected.toSorted((a, b) => b.bytes - a.bytes)}
          renderItem={(object) => (
            <ObjectRow
              id={object.attachmentId}
              name={shortenId(object.attachmentId)}
              detail={formatBytes(object.bytes)}
            />
          )}
        />
      </div>
      <p className="dan-muted">{text.trashHint}</p>
    </>
  )
}

function CleanupResult({ report, details: { restored, dropped } }: Detailed<GcReport>) {
  const text = useText()
  return (
    <div role="status">
      <p>{text.collected(report.collected.length, formatBytes(report.bytes))}</p>
      {restored.length > 0 && <p>{text.restored(restored.length)}</p>}
      {dropped.length > 0 && <p>{text.deleted(dropped.length)}</p>}
    </div>
  )
}
