// `gc --apply` beside a running harness.

import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { text } from 'node:stream/consumers'
import { test } from 'node:test'
import { CLI_PATH } from '../support/cli.mjs'
import {
  createImageInput,
  createTestHome,
  findFilesContaining,
  getObjectPath,
  setAllFileAges,
} from '../support/homes.mjs'
import { createUserMessage } from '../support/logs.mjs'
import { replaceFile } from '../support/stores.mjs'
import { findUnreadableRefs } from './support/saves.mjs'
import { forEachStep, pauseAtStep } from './support/interruptions.mjs'
import { getChildScript, SCALE } from './support/system.mjs'

function startChild(t, name, settings) {
  const child = spawn(process.execPath, [getChildScript(name), JSON.stringify(settings)])
  t.after(() => child.kill('SIGKILL'))
  const report = Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]).then(
    ([output, errors, [status]]) => {
      assert.equal(status, 0, `${name} ${JSON.stringify(settings)}\n${errors}`)
      return JSON.parse(output)
    },
  )
  return { report, closeStdin: () => child.stdin.end() }
}

/** Asserts that each reference is readable and, after one more `gc`, at the built-in backend's path. */
async function assertKept(store, refs) {
  await store.gc({ apply: true, olderThan: 0, emptyTrash: true })
  const misplacedRefs = refs.filter((ref) => !existsSync(getObjectPath(store, ref)))
  assert.deepEqual(
    [misplacedRefs, await findUnreadableRefs(store, refs), (await store.doctor()).problems],
    [[], [], []],
  )
}

test('saves, reads, log appends and gc race in five processes, and no referenced object is lost', async (t) => {
  const totals = {}
  for (let round = 0; round < 3 * SCALE; round++) {
    const { store, home: dshHome, writeConversation } = createTestHome()
    writeConversation('first', [await store.saveImage(createImageInput(65_535))])
    const collectors = [1, 2].map(() => startChild(t, 'run-gc', { dshHome }))
    const conversationReports = Promise.all(
      [1, 2, 3].map(
        (index) =>
          startChild(t, 'simulate-conversations', { dshHome, seed: 3 * round + index, conversations: 20 })
            .report,
      ),
    ).finally(() => collectors.forEach(({ closeStdin }) => closeStdin()))
    const reports = (
      await Promise.all([conversationReports, ...collectors.map(({ report }) => report)])
    ).flat()
    await assertKept(
      store,
      reports.flatMap(({ attachedRefs = [] }) => attachedRefs),
    )
    for (const { attachedRefs: _, ...counts } of reports)
      for (const [name, count] of Object.entries(counts)) totals[name] = (totals[name] ?? 0) + count
  }
  t.diagnostic(JSON.stringify(totals))
})

/** A home with one old object that is unreferenced, in the store or in the trash. */
async function createHomeWithOldObject(method, location) {
  const { store, home, writeConversation } = createTestHome()
  const log = writeConversation('chat', ['no images'])
  const ref = await store[method](createImageInput(1, 'a.png'))
  if (location === 'trash') {
    setAllFileAges(store.root, 40)
    await store.gc({ apply: true })
  }
  setAllFileAges(store.root, 40)
  return { store, home, ref, attachObject: () => log.append(createUserMessage(ref)) }
}

const collectAll = (store, signal) => store.gc({ apply: true, olderThan: 0, emptyTrash: true }, signal)

for (const method of ['saveImage', 'saveFile']) {
  for (const location of ['store', 'trash']) {
    test(`${method} of an old object in the ${location} is safe before each step of gc, and of a second gc`, async (t) => {
      const stepCount = await forEachStep(async (step) => {
        const { store, home, ref, attachObject } = await createHomeWithOldObject(method, location)
        let secondGc
        const wasPaused = await pauseAtStep(
          step,
          store.root,
          [CLI_PATH, 'gc', '--apply', '--empty-trash', '--home', home],
          async () => {
            await store[method](createImageInput(1, 'a.png'))
            // The second gc may finish or wait for the first. The timeout only gives it time to interfere.
            secondGc = collectAll(store)
            await Promise.race([secondGc, once(AbortSignal.timeout(50), 'abort')])
          },
        )
        await secondGc
        if (wasPaused) {
          attachObject()
          await assertKept(store, [ref])
        }
        return wasPaused
      })
      t.diagnostic(`${stepCount} steps`)
      assert.ok(stepCount > 0)
    })
  }

  for (const call of [method, 'a read']) {
    test(`a whole gc before each step of ${call === method ? call : `a read after ${method}`} does not fail it`, async (t) => {
      const stepCount = await forEachStep(async (step) => {
        const { store, home: dshHome, ref, attachObject } = await createHomeWithOldObject(method, 'store')
        const settings = JSON.stringify(call === method ? { dshHome, method } : { dshHome, ref })
        const wasPaused = await pauseAtStep(
          step,
          store.root,
          [getChildScript('save-or-read'), settings],
          () => collectAll(store),
        )
        attachObject()
        await assertKept(store, [ref])
        return wasPaused
      })
      t.diagnostic(`${stepCount} steps`)
      assert.ok(stepCount > 0)
    })
  }
}

for (const pausedCommand of ['gc', 'erase']) {
  test(`gc and erase of one file leave no copy, whichever step ${pausedCommand} is at`, async (t) => {
    const stepCount = await forEachStep(async (step) => {
      const { store, home, ref } = await createHomeWithOldObject('saveFile', 'store')
      const [args, runOtherCommand] =
        pausedCommand === 'gc'
          ? [['gc', '--apply'], () => store.erase([ref.attachmentId])]
          : [['erase', ref.attachmentId, '--yes'], () => collectAll(store)]
      const wasPaused = await pauseAtStep(
        step,
        store.root,
        [CLI_PATH, ...args, '--home', home],
        runOtherCommand,
      )
      if (wasPaused) assert.deepEqual(findFilesContaining(home, createImageInput(1).data), [])
      return wasPaused
    })
    t.diagnostic(`${stepCount} steps`)
    assert.ok(stepCount > 0)
  })
}

test('a save before each step of doctor --repair leaves the object intact and readable', async (t) => {
  const stepCount = await forEachStep(async (step) => {
    const { store, home, ref, attachObject } = await createHomeWithOldObject('saveImage', 'store')
    attachObject()
    replaceFile(getObjectPath(store, ref), 'damaged')
    const args = [CLI_PATH, 'doctor', '--repair', '--home', home]
    const wasPaused = await pauseAtStep(step, store.root, args, () => store.saveImage(createImageInput(1)))
    if (wasPaused) await assertKept(store, [ref])
    return wasPaused
  })
  t.diagnostic(`${stepCount} steps`)
  assert.ok(stepCount > 0)
})
