// The licence notices. `npm run notices -- --check` is the check that CI and the release workflow run.

import assert from 'node:assert/strict'
import { spawnSync } from 'node:child_process'
import { readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { createUserEnv } from './support/package.mjs'
import { copySourceTree } from './support/rehearsal.mjs'
import { PROJECT_ROOT, runCommand } from './support/system.mjs'

/** Runs the check in a copy of the project, in which `pattern` has been replaced in `file`. */
function checkEditedCopy(file, pattern, replacement) {
  const cwd = copySourceTree()
  symlinkSync(join(PROJECT_ROOT, 'target'), join(cwd, 'target'))
  writeFileSync(join(cwd, file), readFileSync(join(cwd, file), 'utf8').replace(pattern, replacement))
  return spawnSync('npm', ['run', 'notices', '--', '--check'], {
    cwd,
    env: createUserEnv(),
    encoding: 'utf8',
  })
}

test('the check fails if the notices name another version of a crate', () => {
  const { status, stderr } = checkEditedCopy('THIRD-PARTY-NOTICES', /^jxl \d.*$/m, 'jxl 0.0.1')
  assert.equal(status, 2, stderr)
  assert.match(stderr, /THIRD-PARTY-NOTICES/)
})

test("the check fails if a crate's licence is not on the allow-list", () => {
  const { status, stderr } = checkEditedCopy('tribute.toml', '"Zlib",', '')
  assert.equal(status, 1, stderr)
  assert.match(stderr, /zlib-rs/)
})

test('every -sys crate that compiles a C library has an entry for that library', () => {
  const tree = runCommand(
    ['cargo', 'tree', '--locked', '--invert=cc', '--depth=1', '--prefix=none', '--edges=normal,build'],
    { cwd: PROJECT_ROOT },
  )
  const notices = readFileSync(join(PROJECT_ROOT, 'THIRD-PARTY-NOTICES'), 'utf8')
  assert.deepEqual(
    tree.match(/^\S+-sys\b/gm).toSorted(),
    notices.match(/(?<=\(bundled in )[\w-]+/g).toSorted(),
  )
})
