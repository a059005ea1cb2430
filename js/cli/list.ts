import { resolve } from 'node:path'
import type { ListedObject } from '../index.js'
import { parseAgeInDays, repeatFlags } from './flags.js'
import {
  formatDate,
  formatProperties,
  formatTotal,
  type IdFormatter,
  runWithDetails,
  shortenId,
} from './format.js'
import { writeOutput } from './output.js'
import { renderPage } from './page.js'
import { EXIT_CODES, type Invocation, printJson, printLine, UsageError } from './terminal.js'

const FILTER_FLAGS = ['conversation', 'unreferenced', 'with-location', 'older-than', 'keep'] as const

export async function runList(invocation: Invocation): Promise<number> {
  const { store, formatCommand, json, html, sort, conversation, unreferenced, keep } = invocation
  if (sort !== undefined && sort !== 'size' && sort !== 'date')
    throw new UsageError(`--sort takes size or date, not "${sort}".`)
  const olderThan = parseAgeInDays(invocation)
  const filters = { conversation, unreferenced, withLocation: invocation['with-location'], olderThan, keep }
  const { report: objects, formatter } = await runWithDetails((options) =>
    store.list({ ...options, ...filters, sort }),
  )
  if (html !== undefined) await writeOutput(store, html, renderPage(invocation, objects, formatter), 0o600)

  const filterArgs = repeatFlags(invocation, FILTER_FLAGS)
  if (json) {
    printJson(objects)
  } else if (html !== undefined) {
    printLine(
      `Wrote ${resolve(html)}: ${formatTotal(objects)}. It holds copies of the images, so delete it afterwards.`,
    )
  } else if (objects.length === 0) {
    printLine(
      filterArgs.length > 0 ? `No object in ${store.root} matches.` : `No object was found in ${store.root}.`,
    )
  } else {
    if (sort) printFlatList(objects, formatter)
    else printGroups(objects, formatter)
    const pageArgs = [...filterArgs, ...repeatFlags(invocation, ['sort']), '--html', './images.html']
    printLine('')
    printLine(`${formatTotal(objects)}.`)
    printLine(`To see the images:  ${formatCommand('list', ...pageArgs)}`)
    printLine(`To remove one:      ${formatCommand('erase', 'ID')}`)
  }
  return EXIT_CODES.success
}

function printFlatList(objects: ListedObject[], formatter: IdFormatter): void {
  for (const object of objects) {
    const [firstId, ...otherIds] = object.conversations
    const conversation = firstId === undefined ? 'no conversation' : formatter.formatConversation(firstId)
    printLine(
      `${formatRow(object)}  in ${conversation}${otherIds.length > 0 ? ` and ${otherIds.length} more` : ''}`,
    )
  }
}

function printGroups(objects: ListedObject[], formatter: IdFormatter): void {
  for (const group of formatter.groupByConversation(objects)) {
    printLine(group.conversation ? formatter.formatConversation(group.conversation.id) : 'In no conversation')
    for (const object of group.objects) printLine(`  ${formatRow(object)}`)
  }
}

function formatRow(object: ListedObject): string {
  const names = object.names.join(', ') || `unnamed ${object.kind}`
  return `${shortenId(object.attachmentId)}  ${formatDate(object.savedAt)}  ${names} (${formatProperties(object)})`
}
