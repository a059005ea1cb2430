import assert from 'node:assert/strict'
import { utimesSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { setTimeout } from 'node:timers/promises'
import { createRandom } from '../support/images.mjs'
import { createTestStore, getHomeDirectory, listFiles } from '../support/stores.mjs'
import { findPartialFiles, findUnreadableRefs } from './support/saves.mjs'
import { getChildScript, runChild, SCALE, startProcess, waitUntil } from './support/system.mjs'

const WRITER_COUNT = 4

function ageStagingFiles(store) {
  const staleTime = new Date(Date.now() - 3_700_000)
  const files = listFiles(join(store.root, 'tmp'))
  for (const file of files) utimesSync(join(store.root, 'tmp', file), staleTime, staleTime)
  return files
}

const saveInNewProcess = (store) =>
  runChild('save', { options: { dshHome: getHomeDirectory(store) }, steps: [['single', 'sweeper']] })
    .outcomes[0]

test('SIGKILL loses no returned reference, and leaves only staging files, which a later save removes', async (t) => {
  const store = createTestStore()
  const randomInt = createRandom(1)
  const refs = new Map()
  async function killWriter(generation) {
    const writer = startProcess([
      process.execPath,
      getChildScript('save-until-killed'),
      JSON.stringify({ dshHome: getHomeDirectory(store), generation }),
    ])
    await waitUntil(writer.output, () => writer.output() !== '')
    await setTimeout(randomInt(15))
    assert.deepEqual(await writer.stop(), [null, 'SIGKILL'], writer.output())
    for (const ref of writer
      .output()
      .split('\n')
      .slice(0, -1)
      .flatMap((line) => JSON.parse(line)))
      refs.set(ref.attachmentId, ref)
  }
  for (let generation = 0; generation < (1000 * SCALE) / WRITER_COUNT; generation++) {
    await Promise.all(Array.from({ length: WRITER_COUNT }, () => killWriter(generation)))
  }
  assert.deepEqual(await findUnreadableRefs(store, refs.values()), [])
  assert.deepEqual(findPartialFiles(store.root, listFiles(store.root)), [])

  const abandonedCount = ageStagingFiles(store).length
  t.diagnostic(`${1000 * SCALE} kills, ${refs.size} references, ${abandonedCount} abandoned staging files`)
  assert.ok(abandonedCount > 0, 'no process was killed during a write')
  assert.deepEqual(saveInNewProcess(store).stagingFiles, [])
})

test('the sweep keeps an old staging file that is locked, and a recent one that is not', async () => {
  const store = createTestStore()
  async function* generateChunks() {
    yield Buffer.from('before ')
    const [activeFile] = ageStagingFiles(store)
    writeFileSync(join(store.root, 'tmp', 'the-built-in-backends'), '')
    assert.deepEqual(
      saveInNewProcess(store).stagingFiles.toSorted(),
      [activeFile, 'the-built-in-backends'].toSorted(),
    )
    yield Buffer.from('after')
  }
  assert.deepEqual(
    await findUnreadableRefs(store, [await store.saveFileStream({ data: generateChunks() })]),
    [],
  )
})
