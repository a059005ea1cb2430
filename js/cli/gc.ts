import type { GcReport } from '../index.js'
import { parseAgeInDays, repeatFlags } from './flags.js'
import {
  type DetailedResult,
  formatBytes,
  formatScanSummary,
  formatTotal,
  pluralize,
  runWithDetails,
  shortenId,
} from './format.js'
import { DEFAULT_GC_AGE_DAYS } from './help.js'
import { EXIT_CODES, type Invocation, printJson, printLine } from './terminal.js'

const MAX_PRINTED_OBJECTS = 10

export async function runGc(invocation: Invocation): Promise<number> {
  const { store, json, apply, keep, 'empty-trash': emptyTrash } = invocation
  const olderThan = parseAgeInDays(invocation)
  const result = await runWithDetails((options) =>
    store.gc({ ...options, apply, keep, olderThan, emptyTrash }),
  )
  if (json) {
    printJson(result.report)
  } else {
    printReport(invocation, result)
    printNextCommands(invocation, result)
  }
  return EXIT_CODES.success
}

function printReport(
  { apply, 'empty-trash': emptyTrash }: Invocation,
  { report: { collected }, details }: DetailedResult<GcReport>,
): void {
  printLine(`Read ${formatScanSummary(details)}.`)
  if (details.restored.length > 0)
    printLine(
      `${apply ? 'Took' : 'Would take'} ${pluralize(details.restored.length, 'object')} in use back from the trash.`,
    )
  if (emptyTrash)
    printLine(
      `${apply ? 'Deleted' : 'Would delete'} ${pluralize(details.dropped.length, 'object')} after 30 days in the trash.`,
    )
  if (collected.length === 0)
    printLine('Nothing to collect: every object is referenced, or was saved too recently.')
  else printLine(`${apply ? 'Moved' : 'Would move'} ${formatTotal(collected)}, to the trash:`)
  const largestObjects = collected.toSorted((a, b) => b.bytes - a.bytes).slice(0, MAX_PRINTED_OBJECTS)
  for (const { attachmentId, bytes } of largestObjects)
    printLine(`  ${shortenId(attachmentId)}  ${formatBytes(bytes)}`)
  if (collected.length > MAX_PRINTED_OBJECTS)
    printLine(`  and ${collected.length - MAX_PRINTED_OBJECTS} smaller`)
}

function printNextCommands(invocation: Invocation, { report, details }: DetailedResult<GcReport>): void {
  const { formatCommand, apply } = invocation
  const retentionArgs = repeatFlags(invocation, ['older-than', 'keep'])
  if (apply) {
    const command = formatCommand('gc', '--apply', '--empty-trash', ...retentionArgs)
    if (report.collected.length > 0)
      printLine(`A read or a save restores one. To free the space, in 30 days:  ${command}`)
    return
  }
  if (report.collected.length > 0) {
    const days = invocation['older-than'] ?? String(DEFAULT_GC_AGE_DAYS)
    const listArgs = ['--unreferenced', '--older-than', days, ...repeatFlags(invocation, ['keep'])]
    printLine(`To see them:  ${formatCommand('list', ...listArgs)}`)
  }
  if (report.collected.length + details.dropped.length + details.restored.length > 0)
    printLine(
      `To go ahead:  ${formatCommand('gc', '--apply', ...retentionArgs, ...repeatFlags(invocation, ['empty-trash']))}`,
    )
}
