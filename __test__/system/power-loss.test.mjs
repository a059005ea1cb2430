import assert from 'node:assert/strict'
import { mkdirSync, symlinkSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { test } from 'node:test'
import { createTempDirectory } from '../support/stores.mjs'
import { createFaultWrapper } from './support/faults.mjs'
import { SAVE_STEPS } from './support/saves.mjs'
import { runChild, SCALE } from './support/system.mjs'
import { findUnsyncedChanges, traceSaves } from './support/trace.mjs'

const traceSaveSteps = (dshHome, wrapper) => traceSaves({ options: { dshHome }, steps: SAVE_STEPS }, wrapper)

test('power loss loses no returned reference and exposes no partial object', (t) => {
  const report = runChild('simulate-power-loss', { cutCount: 1000 * SCALE })
  t.diagnostic(JSON.stringify(report))
  assert.deepEqual([report.cutCount, report.unreadable, report.partial], [1000 * SCALE, 0, 0])
})

test('a save syncs the file, each new directory and the renamed entry, in that order', () => {
  const baseDirectory = createTempDirectory()
  const root = join(baseDirectory, 'new/home/attachments/v1')
  const { steps: calls, refs } = traceSaveSteps(join(baseDirectory, 'new/home'))
  assert.deepEqual(calls.flatMap(findUnsyncedChanges), [])

  const hex = refs[0].attachmentId.slice(7)
  const shortenPath = (path) =>
    path
      .replace(root, 'v1')
      .replace(baseDirectory, '.')
      .replace(/tmp\/\w{24}/, 'tmp/staged')
      .replace(`${hex.slice(0, 2)}/${hex}`, 'hh/h')
      .replace(`objects/${hex.slice(0, 2)}`, 'objects/hh')
  const [first, repeat] = calls.map((step) =>
    step.map(([call, ...paths]) => [call, ...paths.map(shortenPath)].join(' ')),
  )
  const listAncestorSyncs = (path) =>
    path === '/' ? [] : [...listAncestorSyncs(dirname(path)), `fsync ${dirname(path)}`]
  const listMkdirCalls = (...directories) =>
    directories.flatMap((directory) => [
      `mkdir ${directory}`,
      `fsync ${directory === 'v1' ? './new/home/attachments' : dirname(directory)}`,
    ])
  assert.deepEqual(first, [
    ...listAncestorSyncs(baseDirectory),
    ...listMkdirCalls('./new', './new/home', './new/home/attachments', 'v1', 'v1/tmp'),
    'write v1/tmp/staged',
    'fsync v1/tmp/staged',
    ...listMkdirCalls('v1/objects', 'v1/objects/hh'),
    'rename v1/tmp/staged v1/objects/hh/h',
    'fsync v1/objects/hh',
  ])
  assert.deepEqual(repeat, ['fsync v1/objects/hh/h', 'fsync v1/objects/hh'])
})

test("a new process syncs the parents of existing directories, including those of a symlinked home's target", () => {
  const realPath = join(createTempDirectory(), 'real')
  const link = join(createTempDirectory(), 'link')
  mkdirSync(realPath)
  symlinkSync(realPath, link)
  traceSaveSteps(link)
  const syncedPaths = traceSaveSteps(link).steps[0].map(([, path]) => path)
  for (const directory of [
    dirname(link),
    dirname(realPath),
    realPath,
    `${realPath}/attachments`,
    `${realPath}/attachments/v1`,
    `${realPath}/attachments/v1/objects`,
  ]) {
    assert.ok(syncedPaths.includes(directory), directory)
  }
})

for (const kind of ['file', 'directory']) {
  test(`both checks fail when ${kind} syncs are skipped`, (t) => {
    const wrapper = createFaultWrapper({ FAULT_SKIP_SYNC: kind })
    const report = runChild('simulate-power-loss', { cutCount: 20 }, { wrapper })
    const problems = traceSaveSteps(join(createTempDirectory(), 'home'), wrapper).steps.flatMap(
      findUnsyncedChanges,
    )
    t.diagnostic(`${JSON.stringify(report)}; ${problems.length} problems in the trace`)
    assert.ok(report.unreadable > 0 && problems.length > 0)
  })
}
