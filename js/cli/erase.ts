import { createInterface } from 'node:readline/promises'
import type { EraseReport } from '../index.js'
import { type DetailedResult, pluralize, runWithDetails, shortenId } from './format.js'
import { EXIT_CODES, type Invocation, printJson, printLine, UsageError } from './terminal.js'

type LineWriter = typeof console.log

const UNREACHABLE_COPIES_NOTICE =
  "Out of reach: exports and backups, what was sent to the model's provider, and copies on other " +
  'machines, or in other homes on the same bucket. If it showed a password or a key, change that.'

export async function runErase({ store, operands: ids, json, yes }: Invocation): Promise<number> {
  if (ids.length === 0) throw new UsageError('erase needs at least one ID.')
  let confirmed: string[] | undefined
  if (!yes) {
    if (!process.stdin.isTTY) throw new UsageError('erase needs --yes when it cannot ask.')
    const plan = await runWithDetails((options) => store.erase(ids, { ...options, dryRun: true }))
    printObjects(plan, 'This erases', console.error)
    printRemainingCopies(plan.report, console.error)
    if (!(await promptConfirmation('It cannot be undone. Erase? [y/N] '))) {
      printLine('Nothing was erased.', console.error)
      return EXIT_CODES.failure
    }
    confirmed = plan.report.erased
  }
  const result = await runWithDetails((options) => store.erase(ids, { ...options, confirmed }))
  if (json) printJson(result.report)
  else printObjects(result, 'Erased', console.log)
  const writeNotice = json ? console.error : console.log
  printRemainingCopies(result.report, writeNotice)
  printLine(UNREACHABLE_COPIES_NOTICE, writeNotice)
  return EXIT_CODES.success
}

function printObjects(
  { report, details, formatter }: DetailedResult<EraseReport>,
  verb: string,
  write: LineWriter,
) {
  const { erased, related = [], conversations } = report
  printLine(`${verb} ${pluralize(erased.length, 'object')}:`, write)
  for (const id of erased) {
    const suffix = related.includes(id) ? '  (another size or crop of the same image)' : ''
    printLine(`  ${formatter.formatObject(id)}${suffix}`, write)
  }
  if (details.stores.length > 1) {
    printLine('From these stores:', write)
    for (const location of details.stores) printLine(`  ${location}`, write)
  }
  if (conversations.length > 0)
    printLine('These conversations go on, with "image removed" in place of an image:', write)
  for (const id of conversations) printLine(`  ${formatter.formatConversation(id)}`, write)
}

function printRemainingCopies(
  { versionedBuckets = [], providerUploads = [] }: EraseReport,
  write: LineWriter,
) {
  for (const bucket of versionedBuckets)
    printLine(
      `The bucket ${bucket} is versioned: the old versions stay until you delete or expire them. ` +
        'With Object Lock, that is refused until their retention ends.',
      write,
    )
  for (const { attachmentId, fileId, expiresAt } of providerUploads) {
    const expiry = new Date(expiresAt).toJSON() ?? 'it is deleted'
    printLine(`The provider keeps its upload ${fileId} of ${shortenId(attachmentId)} until ${expiry}.`, write)
  }
}

async function promptConfirmation(question: string): Promise<boolean> {
  using terminal = createInterface({ input: process.stdin, output: process.stderr })
  // Ctrl-C and Ctrl-D reject, and leave the cursor on the question's line.
  const answer = await terminal.question(question).catch(() => console.error())
  return /^y(es)?$/i.test(answer?.trim() ?? '')
}
