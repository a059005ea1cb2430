// Logs that are very large, and logs that the user may not read.

import assert from 'node:assert/strict'
import { spawnSync } from 'node:child_process'
import { appendFileSync, chmodSync, existsSync, readFileSync, rmSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { DatabaseSync } from 'node:sqlite'
import { test } from 'node:test'
import { CLI_PATH } from '../support/cli.mjs'
import { createImageInput, createTestHome, getSortedIds } from '../support/homes.mjs'
import {
  createAssistantChunk,
  createToolResult,
  createUserMessage,
  writeDatabase,
  writeLog,
} from '../support/logs.mjs'
import { runChild } from './support/system.mjs'

const MIB = 1 << 20

/** About 1 MiB of events, many of which refer to `ref`. */
const createEventBatch = (ref) =>
  Array.from({ length: 1024 }, (_, index) =>
    index % 8 ? createAssistantChunk('word '.repeat(190)) : createToolResult('x'.repeat(600), ref),
  )

/** The writer repeats one encoded batch, which is much faster than encoding each. */
function createLogWriter(encoding) {
  return (home, sizeMib, repeatedRef, lastRef) => {
    const log = writeLog(home, { id: 'chat' }, { encoding })
    const headerLength = readFileSync(log.path).length
    log.append(...createEventBatch(repeatedRef))
    const batch = readFileSync(log.path).subarray(headerLength)
    for (let batchCount = 1; batchCount < sizeMib; batchCount++) appendFileSync(log.path, batch)
    log.append(createUserMessage(lastRef))
  }
}

/** Each writes `sizeMib` MiB of events that mention `repeatedRef`, and `lastRef` at the very end. */
const logWriters = {
  'a zstd log': createLogWriter('zstd'),
  'a gzipped log': createLogWriter('gzip'),
  'a plain log': createLogWriter('plain'),
  'a log that is one line': (home, sizeMib, repeatedRef, lastRef) =>
    writeLog(home, {
      id: 'chat',
      events: [createUserMessage(repeatedRef, 'x'.repeat(sizeMib * MIB), lastRef)],
    }),
  'an SQLite log': (home, sizeMib, repeatedRef, lastRef) => {
    const path = writeDatabase(join(home, 'sessions.db'), [
      { id: 'chat', events: createEventBatch(repeatedRef) },
    ])
    using database = new DatabaseSync(path)
    database.exec('PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF')
    for (let rowCount = 1024; rowCount < sizeMib * 1024; rowCount *= 2)
      database.exec(
        `INSERT INTO events SELECT segment_id, seq + ${rowCount}, type, time, codec, data FROM events`,
      )
    writeDatabase(path, [{ id: 'later', events: [createUserMessage(lastRef)] }])
  },
}

for (const [name, writeLargeLog] of Object.entries(logWriters)) {
  test(`memory does not grow with the size of ${name}`, async (t) => {
    const peakMemoryMib = []
    for (const sizeMib of [4, 128]) {
      const { store, home } = createTestHome()
      const [repeatedRef, lastRef, unusedRef] = await store.saveImages(
        [1, 2, 3].map((number) => createImageInput(number)),
      )
      writeLargeLog(home, sizeMib, repeatedRef, lastRef)
      const plan = runChild('plan-gc', { dshHome: home })
      assert.deepEqual(plan.collected, getSortedIds([unusedRef]))
      peakMemoryMib.push(plan.mib)
      rmSync(home, { recursive: true })
    }
    t.diagnostic(`${peakMemoryMib[0]} MiB for 4 MiB of events, ${peakMemoryMib[1]} MiB for 128`)
    assert.ok(peakMemoryMib[1] - peakMemoryMib[0] <= 6, peakMemoryMib.join())
  })
}

/** Root ignores file permissions unless it drops its capabilities. */
function runCliWithoutCapabilities(home, ...args) {
  const setprivArgs = ['--inh-caps=-all', '--bounding-set=-all']
  return spawnSync('setpriv', [...setprivArgs, process.execPath, CLI_PATH, ...args, '--home', home], {
    encoding: 'utf8',
  })
}

for (const [subject, getProtectedPath] of Object.entries({
  log: (path) => path,
  "log's directory": dirname,
})) {
  test(`gc refuses, and the other commands warn, when a ${subject} is not readable`, async () => {
    const { store, home, writeConversation } = createTestHome()
    const ref = await store.saveImage(createImageInput(1))
    writeConversation('open', ['no images'])
    chmodSync(getProtectedPath(writeConversation('locked', [ref]).path), 0)
    const cause = /sessions.*locked.* cannot be read: Permission denied/

    const { status, stderr } = runCliWithoutCapabilities(home, 'gc', '--apply', '--older-than', '0')
    assert.match(stderr, cause)
    assert.deepEqual([status, existsSync(store.imageHostPath(ref))], [1, true])
    for (const command of ['list', 'doctor'])
      assert.match(runCliWithoutCapabilities(home, command).stderr, cause)
  })
}
