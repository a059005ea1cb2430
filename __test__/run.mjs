// Usage: node __test__/run.mjs [system | host] [filter...]
// Runs the test files whose names contain any of the filters, or all of them if there is no filter.

import { spawnSync } from 'node:child_process'
import { mkdtempDisposableSync, readdirSync, readFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { basename, join } from 'node:path'
import { fileURLToPath } from 'node:url'

const filters = process.argv.slice(2)
const suite = ['system', 'host'].includes(filters[0]) && filters.shift()
const directory = fileURLToPath(new URL(suite || '.', import.meta.url))
const isSelected = (name) =>
  name.endsWith('.test.mjs') && (filters.length === 0 || filters.some((filter) => name.includes(filter)))
const files = readdirSync(directory)
  .filter(isSelected)
  .map((name) => join(directory, name))
if (files.length === 0) throw new Error(`No test file matches ${filters.join(', ')}.`)

/** These compile the addon. They run last, which gives `system/tools/prebuild.mjs` time to fill their caches. */
const isCompilingSuite = (path) => /^(platforms|release|wine)\./.test(basename(path))

/** Returns whether the tests passed. Node sorts `paths` by name. */
function runTestFiles(paths) {
  using reportDirectory = mkdtempDisposableSync(join(tmpdir(), 'dsh-report-'))
  const reportPath = join(reportDirectory.path, 'report.tap')
  const reporters = [
    '--test-reporter=spec',
    '--test-reporter-destination=stdout',
    '--test-reporter=tap',
    `--test-reporter-destination=${reportPath}`,
  ]
  // System suites measure memory and CPU usage, so their files run serially.
  const { status } = spawnSync(
    process.execPath,
    ['--test', ...(suite ? ['--test-concurrency=1'] : []), ...reporters, ...paths],
    { stdio: 'inherit' },
  )
  const hasForbiddenSkips = process.env.DSH_TEST_NO_SKIPS && /# SKIP/.test(readFileSync(reportPath, 'utf8'))
  if (hasForbiddenSkips) console.error('A test was skipped, which DSH_TEST_NO_SKIPS forbids.')
  return status === 0 && !hasForbiddenSkips
}

const groups = [files.filter((path) => !isCompilingSuite(path)), files.filter(isCompilingSuite)]
const results = groups.filter((paths) => paths.length > 0).map(runTestFiles)
process.exitCode = results.every(Boolean) ? 0 : 1
