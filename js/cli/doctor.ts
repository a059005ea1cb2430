import type { DoctorNote, DoctorReport, Problem } from '../index.js'
import { type DetailedResult, formatScanSummary, pluralize, runWithDetails, shortenId } from './format.js'
import { EXIT_CODES, type Invocation, printJson, printLine } from './terminal.js'

const DESCRIPTIONS: Record<(Problem | DoctorNote)['kind'], string> = {
  missing: 'is missing',
  damaged: 'is damaged, or cannot be read',
  mismatched: 'is not what the conversation says it is',
  'stale-marker': 'is intact, but has an outdated erased marker',
  'incomplete-erasure': 'is erased, but a copy remains',
  'missing-file': 'is a missing file, which fails no turn',
  'in-other-store': "is only in another profile's store",
  'erased-in-bucket': 'was erased from the bucket, but this machine has a copy',
}

export async function runDoctor(invocation: Invocation): Promise<number> {
  const { store, json, repair } = invocation
  const result = await runWithDetails((options) => store.doctor({ ...options, repair }))
  if (result.details.conversations.length === 0)
    printLine('Warning: No conversation was found. Is this the right home?', console.error)
  if (json) printJson(result.report)
  else printReport(invocation, result)
  return result.report.problems.length > 0 ? EXIT_CODES.failure : EXIT_CODES.success
}

function printReport(
  { formatCommand, repair }: Invocation,
  { report, details, formatter }: DetailedResult<DoctorReport>,
): void {
  const { problems, notes = [], withLocation } = report
  const isErased = ({ kind }: Problem | DoctorNote) =>
    kind === 'incomplete-erasure' || kind === 'erased-in-bucket'
  function printFinding(prefix: string, finding: Problem | DoctorNote): void {
    const { attachmentId, kind, conversations } = finding
    const suffix = conversations.length > 0 ? ' It affects:' : ''
    printLine(`${prefix}${formatter.formatObject(attachmentId)} ${DESCRIPTIONS[kind]}.${suffix}`)
    for (const id of conversations) printLine(`  ${formatter.formatConversation(id)}`)
    if (!isErased(finding)) return
    printLine(`  To remove the copy:  ${formatCommand('erase', shortenId(attachmentId))}`)
    printLine('  To keep it instead, attach or save the same bytes again.')
  }

  for (const id of details.restored) printLine(`${formatter.formatObject(id)} is restored.`)
  for (const id of details.dropped) {
    const outcome = details.mismatched.includes(id)
      ? 'stays readable. The references that misdescribe it'
      : 'had no good copy. Its conversations'
    printLine(`${formatter.formatObject(id)} ${outcome} go on with "image unavailable".`)
  }
  for (const note of notes) printFinding('Note: ', note)
  for (const problem of problems) printFinding('', problem)
  const summary = problems.length > 0 ? pluralize(problems.length, 'problem') : 'no problem'
  printLine(`Checked ${formatScanSummary(details)}: ${summary}.`)
  if (!problems.every(isErased)) {
    printLine(
      repair
        ? 'Check the permissions and the disk, and run this again.'
        : `To repair:  ${formatCommand('doctor', '--repair')}`,
    )
  }
  if (withLocation.length > 0)
    printLine(
      `${pluralize(withLocation.length, 'image')} with a location:  ${formatCommand('list', '--with-location')}`,
    )
}
