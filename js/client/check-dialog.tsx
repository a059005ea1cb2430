// Runs `doctor`, and offers its repair.

import { Button, StateDot, Tag } from '@deepseek-ai/dsh-client-ui-primitives/client'
import { useState } from 'react'
import type { DoctorNote, DoctorReport, Problem } from '../../index.js'
import { getConversationTitles, getObjectName } from '../plugin/page/erasure.mjs'
import type { Detailed } from '../plugin/page/protocol.mjs'
import { runOperation } from './api.js'
import { erasureCompleted, erasureRequested, useIdsEvent } from './erasures.js'
import { Dialog, FailureNotice, Progress, ShortList, Warnings } from './feedback.js'
import { useText } from './host.js'
import { ObjectRow } from './object-row.js'
import { useLoader } from './use-task.js'

/** A repair leaves these. Erasing again resolves them. */
const hasErasedCopy = ({ kind }: Problem | DoctorNote) =>
  kind === 'incomplete-erasure' || kind === 'erased-in-bucket'

export function CheckDialog({ onClose }: { onClose(): void }) {
  const text = useText()
  const [hasRepaired, setHasRepaired] = useState(false)
  const task = useLoader((options) => runOperation('check', {}, options))
  useIdsEvent(erasureCompleted, task.reload)
  const result = task.isRunning || task.failure ? undefined : task.result
  const isRepairable = result?.report.problems.some((problem) => !hasErasedCopy(problem)) ?? false

  function repairStore(): void {
    setHasRepaired(true)
    task.start((options) => runOperation('repair', {}, options))
  }
  const action = isRepairable && (
    <Button variant="primary" onClick={repairStore}>
      {text.repair}
    </Button>
  )
  return (
    <Dialog title={text.check} isCancellable={task.isRunning} action={action} onClose={onClose}>
      {task.failure && <FailureNotice failure={task.failure} onRetry={task.reload} />}
      {task.isRunning && (
        <Progress label={hasRepaired ? text.repairing : text.checking} fraction={task.progress} />
      )}
      {result && <CheckResult {...result} />}
      {isRepairable && <p className="dan-muted">{text.repairHint}</p>}
    </Dialog>
  )
}

function CheckResult({ report: { problems, notes = [], withLocation }, details }: Detailed<DoctorReport>) {
  const text = useText()
  const findings = [...problems, ...notes]
  // The warnings start with the text of each gap.
  const repairErrors = details.warnings.slice(details.gaps.length)
  function renderFinding(finding: Problem | DoctorNote) {
    const { attachmentId, kind, conversations } = finding
    const titles = getConversationTitles(conversations, details, text).join(', ')
    return (
      <ObjectRow
        id={attachmentId}
        name={getObjectName(attachmentId, details)}
        detail={titles}
        mayBeImage={false}
      >
        <Tag tone={problems.includes(finding as Problem) ? 'danger' : 'neutral'}>{text.findings[kind]}</Tag>
        {hasErasedCopy(finding) && (
          <Button size="sm" className="dan-danger" onClick={() => erasureRequested.emit([attachmentId])}>
            {text.eraseMenu}
          </Button>
        )}
      </ObjectRow>
    )
  }
  return (
    <>
      <p className="dan-inline" role="status">
        <StateDot state={problems.length > 0 ? 'warning' : 'done'} />
        {text.checked(details.conversations.length, problems.length)}
      </p>
      {details.restored.length > 0 && <p>{text.restored(details.restored.length)}</p>}
      {details.dropped.length > 0 && <p>{text.markedUnavailable(details.dropped.length)}</p>}
      {findings.length > 0 && (
        <div className="dan-box">
          <ShortList items={findings} renderItem={renderFinding} />
        </div>
      )}
      {repairErrors.length > 0 && <FailureNotice failure={{ message: repairErrors.slice(0, 5).join(' ') }} />}
      {withLocation.length > 0 && <p className="dan-muted">{text.withLocation(withLocation.length)}</p>}
      <Warnings gaps={details.gaps} />
    </>
  )
}
