// The commands that pass over the whole store without reading a log.

import { setTimeout } from 'node:timers/promises'
import type { DamagedObject, SweepReport } from '../index.js'
import { formatBytes, pluralize } from './format.js'
import { EXIT_CODES, type Invocation, printJson, printLine, runWithProgress } from './terminal.js'

/** The time that an interrupted push leaves the addon to abort its multipart uploads. */
const UPLOAD_CLEANUP_MS = 1500

export async function runVerify(invocation: Invocation): Promise<number> {
  const { store, bucket } = invocation
  const report = await runWithProgress(bucket ? store.verifyBucket : store.verify)
  if (report.checked === 0 && !bucket)
    printLine(`There is no object in ${store.root}. Is that the right home?`, console.error)
  const location = bucket ? 'the bucket' : store.root
  const summary = `Checked ${pluralize(report.checked, 'object')} (${formatBytes(report.bytes)}) in ${location}`
  return printSweepReport(invocation, report, summary)
}

export async function runPush(invocation: Invocation): Promise<number> {
  const controller = new AbortController()
  process.once('SIGINT', () => controller.abort())
  const report = await runWithProgress((options) => invocation.store.push(options, controller.signal)).catch(
    (error: unknown) => {
      if (!controller.signal.aborted) throw error
    },
  )
  if (!report) return setTimeout(UPLOAD_CLEANUP_MS, EXIT_CODES.interrupted)
  const summary = `Went through ${pluralize(report.checked, 'object')} and uploaded ${formatBytes(report.bytes)}`
  return printSweepReport(invocation, report, summary)
}

export async function runStats({ store, json }: Invocation): Promise<number> {
  const stats = await store.stats()
  if (json) {
    printJson({ root: store.root, ...stats })
  } else {
    printLine(store.root)
    for (const [category, { count, bytes }] of Object.entries(stats))
      printLine(`${category.padEnd(8)}${String(count).padStart(9)}${formatBytes(bytes).padStart(12)}`)
  }
  return EXIT_CODES.success
}

/** Returns the exit code. */
function printSweepReport(invocation: Invocation, report: SweepReport, summary: string): number {
  const damaged = report.damaged.map((object) => ({ ...object, remedy: formatRemedy(invocation, object) }))
  if (invocation.json) {
    printJson({ ...report, damaged })
  } else {
    for (const id of report.erased ?? []) printLine(`${id} is erased, so it was not uploaded.`)
    for (const { attachmentId, kind, message, remedy } of damaged)
      for (const line of [`${attachmentId} (${kind})`, `  ${message}`, `  ${remedy}`]) printLine(line)
    printLine(`${summary}: ${damaged.length || 'none'} damaged.`)
  }
  return damaged.length > 0 ? EXIT_CODES.failure : EXIT_CODES.success
}

function formatRemedy({ formatCommand, bucket }: Invocation, { kind, code }: DamagedObject): string {
  if (bucket && code === 'ATTACHMENT_NOT_FOUND')
    return `Only this machine has it: run "${formatCommand('push')}".`
  if (code === 'ATTACHMENT_READ_FAILED')
    return 'Check its permissions and the disk, or restore it from a backup.'
  // Normalizing the original again may give other bytes, and so another id.
  const action =
    kind === 'image'
      ? `run "${formatCommand('save', 'FILE')}" on a copy of the stored image itself, as in a backup or an export`
      : 'attach the same file again under the same name'
  if (bucket)
    return (
      `If a conversation attaches it and this machine has an intact copy, run "${formatCommand('doctor', '--repair')}". ` +
      `Otherwise ${action}, with the bucket configured.`
    )
  return `To repair it, ${action}. Without one, "${formatCommand('doctor', '--repair')}" lets its conversations go on.`
}
