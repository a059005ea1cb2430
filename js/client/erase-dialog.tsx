// Shows the plan of an erasure, and executes it on confirmation.

import { Button, Tag } from '@deepseek-ai/dsh-client-ui-primitives/client'
import { useState } from 'react'
import type { EraseReport } from '../../index.js'
import { describeErasure, getObjectName } from '../plugin/page/erasure.mjs'
import type { Detailed } from '../plugin/page/protocol.mjs'
import { runOperation } from './api.js'
import { erasureCompleted, erasureRequested, useIdsEvent } from './erasures.js'
import { Dialog, FailureNotice, Progress, ShortList, Warnings } from './feedback.js'
import { useHost, useText } from './host.js'
import { ObjectRow } from './object-row.js'
import { useLoader, useTask } from './use-task.js'

export function EraseOverlay() {
  const [ids, setIds] = useState<string[]>()
  useIdsEvent(erasureRequested, setIds)
  return ids && <EraseDialog key={ids.join()} ids={ids} onClose={() => setIds(undefined)} />
}

function EraseDialog({ ids, onClose }: { ids: string[]; onClose(): void }) {
  const host = useHost()
  const text = useText()
  const plan = useLoader((options) => runOperation('plan-erase', { ids }, options))
  const erasure = useTask<Detailed<EraseReport>>()
  const failure = plan.failure ?? erasure.failure

  function eraseObjects(confirmed: string[]): void {
    erasure.start(
      // Closing the dialog does not stop a confirmed erasure, so its result is reported from here.
      async ({ signal, onProgress }) => {
        try {
          const result = await runOperation('erase', { ids, confirmed }, { onProgress })
          erasureCompleted.emit(result.report.erased)
          host.contextMenus.notify(text.erased(result.report.erased.length), true)
          return result
        } catch (error) {
          if (signal?.aborted) host.contextMenus.notify((error as Error).message, false)
          throw error
        }
      },
      onClose,
    )
  }

  const confirmed = plan.result?.report.erased
  const action = (
    <Button
      variant="primary"
      className="dan-danger-fill"
      disabled={!confirmed || erasure.isRunning}
      onClick={() => confirmed && eraseObjects(confirmed)}
    >
      {text.erase}
    </Button>
  )
  return (
    <Dialog
      tone="warning"
      title={text.eraseTitle((confirmed ?? ids).length)}
      isCancellable={!erasure.isRunning}
      action={action}
      onClose={onClose}
    >
      {failure && <FailureNotice failure={failure} onRetry={plan.failure && plan.reload} />}
      {plan.isRunning && <Progress label={text.findingCopies} fraction={plan.progress} />}
      {erasure.isRunning ? (
        <Progress label={text.erasing} fraction={erasure.progress} />
      ) : (
        plan.result && <ErasePlan plan={plan.result} />
      )}
    </Dialog>
  )
}

function ErasePlan({ plan }: { plan: Detailed<EraseReport> }) {
  const text = useText()
  const { erased, related = [] } = plan.report
  const renderObject = (id: (typeof erased)[number]) => (
    <ObjectRow id={id} name={getObjectName(id, plan.details)}>
      {related.includes(id) && <Tag tone="neutral">{text.derivedTag}</Tag>}
    </ObjectRow>
  )
  return (
    <>
      <p>{text.eraseWarning}</p>
      <div className="dan-box">
        {/* The objects that the user did not select come first, so that a long list shows them. */}
        <ShortList items={[...new Set([...related, ...erased])]} renderItem={renderObject} />
      </div>
      {describeErasure(plan, text).map(({ heading, items }) => (
        <section key={heading} className="dan-section">
          <h4 className="dan-heading">{heading}</h4>
          <ShortList items={items} renderItem={(item) => <bdi className="dan-muted">{item}</bdi>} />
        </section>
      ))}
      <Warnings gaps={plan.details.gaps} />
    </>
  )
}
