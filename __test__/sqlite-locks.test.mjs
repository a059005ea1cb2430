// A scan reads the calling application's SQLite databases without releasing the application's locks.

import assert from 'node:assert/strict'
import { spawnSync } from 'node:child_process'
import { linkSync, mkdirSync, readdirSync } from 'node:fs'
import { join } from 'node:path'
import { DatabaseSync } from 'node:sqlite'
import { test } from 'node:test'
import { setTimeout } from 'node:timers/promises'
import { createImageInput, createTestHome, getSortedIds } from './support/homes.mjs'
import { createTempDirectory } from './support/stores.mjs'

/** Runs `sql` in another process, and returns the first value of its result or its error message. */
function queryInChildProcess(path, sql) {
  const script = `
    const database = new (require('node:sqlite').DatabaseSync)(process.argv[1])
    try {
      console.log(Object.values(database.prepare(process.argv[2]).get() ?? ['ok'])[0].toString())
    } catch (error) {
      console.log(error.message)
    }
    database.close()`
  return spawnSync(process.execPath, ['-e', script, path, sql], { encoding: 'utf8' }).stdout.trim()
}

/** Creates a database in a new directory of a home. Its one row refers to an image; `unused` has no reference. */
async function createApplication(t, journalMode) {
  const { store, home, writeConversation } = createTestHome()
  writeConversation('chat', ['no images'])
  const [referenced, unused] = await store.saveImages([createImageInput(1), createImageInput(2)])
  mkdirSync(join(home, 'app'))
  const path = join(home, 'app', 'app.db')
  const database = new DatabaseSync(path)
  t.after(() => database.close())
  database.exec(`PRAGMA journal_mode = ${journalMode}; CREATE TABLE photos (id)`)
  database.prepare('INSERT INTO photos VALUES (?)').run(referenced.attachmentId)

  async function assertGcPlan(keep) {
    assert.deepEqual(getSortedIds((await store.gc({ olderThan: 0, keep })).collected), [unused.attachmentId])
  }
  return { store, path, database, assertGcPlan }
}

for (const journalMode of ['WAL', 'DELETE']) {
  test(`a write transaction in ${journalMode} mode still excludes other processes after a scan`, async (t) => {
    const { store, path, database, assertGcPlan } = await createApplication(t, journalMode)
    database.exec("BEGIN IMMEDIATE; INSERT INTO photos VALUES ('uncommitted')")
    await Promise.all([assertGcPlan(), assertGcPlan([path]), store.list(), store.doctor()])
    assert.equal(queryInChildProcess(path, 'BEGIN IMMEDIATE'), 'database is locked')

    // The scan holds no lock of its own afterwards.
    database.exec('COMMIT')
    assert.equal(queryInChildProcess(path, 'BEGIN EXCLUSIVE'), 'ok')
  })
}

test('commits in DELETE mode do not fail during a scan', async (t) => {
  const { store, database } = await createApplication(t, 'DELETE')
  database.exec('PRAGMA synchronous = OFF')
  const commitRows = async () => {
    for (let rowIndex = 0; rowIndex < 200; rowIndex++) {
      database.exec("INSERT INTO photos VALUES ('row')")
      await setTimeout(1)
    }
  }
  await Promise.all([commitRows(), ...Array.from({ length: 30 }, () => store.list())])
  assert.equal(database.prepare('SELECT count(*) AS rowCount FROM photos').get().rowCount, 201)
})

test('gc refuses while a transaction has written uncommitted pages to the database file', async (t) => {
  const { store, database } = await createApplication(t, 'DELETE')
  database.exec(
    'PRAGMA cache_size = 1; BEGIN; DELETE FROM photos; INSERT INTO photos VALUES (zeroblob(1 << 20))',
  )
  await assert.rejects(
    store.gc(),
    /app\.db.*is being written.*Retry when the program that writes to it is idle/,
  )
})

test('another process does not delete the WAL of an idle connection after a scan', async (t) => {
  const { path, database, assertGcPlan } = await createApplication(t, 'WAL')
  await assertGcPlan([path])
  assert.equal(queryInChildProcess(path, 'SELECT count(*) FROM photos'), '1')
  database.exec("INSERT INTO photos VALUES ('later')")
  assert.equal(queryInChildProcess(path, 'SELECT count(*) FROM photos'), '2')
})

test('locks survive a scan of hard links to a database and its sidecars', async (t) => {
  const { store, path, database } = await createApplication(t, 'WAL')
  const directory = createTempDirectory()
  for (const [index, suffix] of ['', '-wal', '-shm'].entries())
    linkSync(path + suffix, join(directory, `${index}.txt`))
  database.exec('BEGIN IMMEDIATE')
  // A WAL without its database cannot be searched.
  await assert.rejects(store.gc({ keep: [directory] }), /1\.txt/)
  assert.equal(queryInChildProcess(path, 'BEGIN IMMEDIATE'), 'database is locked')
})

test('the lock on a database that is still empty survives a scan', async (t) => {
  const { path, assertGcPlan } = await createApplication(t, 'DELETE')
  using emptyDatabase = new DatabaseSync(`${path}.new`)
  emptyDatabase.exec('BEGIN IMMEDIATE')
  await assertGcPlan()
  assert.equal(queryInChildProcess(`${path}.new`, 'BEGIN IMMEDIATE'), 'database is locked')
})

if (process.platform !== 'win32') {
  test('repeated scans reuse the descriptors that they keep open', async (t) => {
    const { assertGcPlan } = await createApplication(t, 'WAL')
    await assertGcPlan()
    const descriptorCount = readdirSync('/dev/fd').length
    for (let scanIndex = 0; scanIndex < 10; scanIndex++) await assertGcPlan()
    assert.ok(readdirSync('/dev/fd').length <= descriptorCount)
  })
}
