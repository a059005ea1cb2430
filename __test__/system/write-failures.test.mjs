import assert from 'node:assert/strict'
import { spawnSync } from 'node:child_process'
import { rmSync, writeFileSync } from 'node:fs'
import { constants } from 'node:os'
import { join } from 'node:path'
import { test } from 'node:test'
import { createTempDirectory, createTestStore, listFiles } from '../support/stores.mjs'
import { createFaultWrapper } from './support/faults.mjs'
import { createUniqueImage, findUnreadableRefs } from './support/saves.mjs'
import { getChildScript, withMount } from './support/system.mjs'
import { traceSaves } from './support/trace.mjs'

const CALLS = ['mkdir', 'open', 'fsync', 'create', 'write', 'rename']

const createFailureWrapper = (dshHome, errno, call, callNumber) =>
  createFaultWrapper({
    FAULT_PATH: dshHome,
    FAULT_CALL: call,
    FAULT_AT: callNumber,
    FAULT_ERRNO: constants.errno[errno],
  })

/** Saves the same content twice, failing invocation `callNumber` of `call`. */
function saveWithFault(kind, errno, call, callNumber) {
  const dshHome = createTempDirectory()
  const [command, ...args] = createFailureWrapper(dshHome, errno, call, callNumber)
  const settings = JSON.stringify({
    options: { dshHome },
    steps: [
      [kind, 'x'],
      [kind, 'x'],
    ],
  })
  const { stdout, stderr } = spawnSync(
    command,
    [...args, process.execPath, getChildScript('save'), settings],
    {
      encoding: 'utf8',
    },
  )
  return { ...JSON.parse(stdout), dshHome, fault: /FAULT (.*)/.exec(stderr.split('END')[0])?.[1] }
}

/** Counts each system call separately, because a batch's members interleave differently in each run. */
function* generateFaultResults(kind, errno) {
  for (const call of [...CALLS, 'link']) {
    for (
      let callNumber = 1, result;
      (result = saveWithFault(kind, errno, call, callNumber)).fault;
      callNumber++
    )
      yield result
  }
}

for (const kind of ['single', 'batch', 'stream']) {
  for (const errno of ['EIO', 'EACCES', 'EMFILE', 'ENOSPC']) {
    test(`${errno} at each step of a ${kind} save is reported and leaves no staging files, and a retry succeeds`, (t) => {
      const failedCalls = []
      for (const result of generateFaultResults(kind, errno)) {
        const {
          outcomes: [first, second],
          fault,
          dshHome,
        } = result
        assert.deepEqual(
          [first.stagingFiles, second.stagingFiles, second.code, result.unreadable],
          [[], [], undefined, []],
          fault,
        )
        // A save tolerates failure to open an existing object or to create a hard link.
        if (/^(link |open .*\/objects\/..\/|open .*\/file-objects\/..\/)/.test(fault) && first.refs) continue
        // A directory whose sync failed is removed, so another member of the batch may get ENOENT.
        const cause = kind === 'batch' && first.cause === 'ENOENT' ? errno : first.cause
        assert.deepEqual(
          [first.code, cause, first.refs],
          ['ATTACHMENT_WRITE_FAILED', errno, undefined],
          fault,
        )
        assert.ok(!first.message.includes(dshHome))
        failedCalls.push(fault.split(' ')[0])
      }
      t.diagnostic(`${failedCalls.length} steps`)
      assert.deepEqual(new Set(failedCalls), new Set(CALLS))
    })
  }
}

const retryCases = {
  object: [/^fsync .*\/objects\/..$/, ['write', 'fsync', 'rename', 'fsync']],
  directory: [/^fsync .*\/objects$/, ['write', 'fsync', 'mkdir', 'fsync', 'rename', 'fsync']],
}

for (const [name, [faultPattern, expected]] of Object.entries(retryCases)) {
  test(`after a failed sync the ${name} is recreated, not synced again`, () => {
    let callNumber = 1
    while (!faultPattern.test(saveWithFault('single', 'EIO', 'fsync', callNumber).fault))
      assert.ok(callNumber++ < 99)
    const dshHome = createTempDirectory()
    const faults = createFailureWrapper(dshHome, 'EIO', 'fsync', callNumber)
    const { outcomes, steps } = traceSaves(
      {
        options: { dshHome },
        steps: [
          ['single', 'x'],
          ['single', 'x'],
        ],
      },
      faults,
    )
    assert.equal(outcomes[0].cause, 'EIO')
    assert.deepEqual(
      steps[1].map(([call]) => call),
      expected,
    )
  })
}

test('a full disk fails new saves, keeps existing objects, and recovers when space is freed', () =>
  withMount(['mount', '-t', 'tmpfs', '-o', 'size=1m', 'tmpfs'], async (directory) => {
    const store = createTestStore({ dshHome: join(directory, 'home') })
    const existingRef = await store.saveImage(createUniqueImage('kept'))
    writeFileSync(join(directory, 'filler'), Buffer.alloc(900 << 10))
    const largeImage = createUniqueImage('large', 500_000)
    for (const save of [store.saveImage, store.saveFile, (input) => store.saveImages([input])]) {
      await assert.rejects(
        save(largeImage),
        (error) => error.code === 'ATTACHMENT_WRITE_FAILED' && error.cause.code === 'ENOSPC',
      )
    }
    assert.equal(listFiles(store.root).length, 1)
    rmSync(join(directory, 'filler'))
    assert.deepEqual(await findUnreadableRefs(store, [existingRef, await store.saveImage(largeImage)]), [])
  }))
