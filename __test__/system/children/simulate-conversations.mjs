// Simulates a harness, in a seeded order, while `gc --older-than 0` runs in other processes.
// Fails if a call does, and prints the references that its conversations hold at the end.

import assert from 'node:assert/strict'
import { existsSync, rmSync } from 'node:fs'
import { dirname } from 'node:path'
import { createStore } from 'dsh-attachment-native'
import { createImageInput, getObjectPath, getTrashPath, setFileAge } from '../../support/homes.mjs'
import { createUserMessage, writeLog } from '../../support/logs.mjs'
import { createRandom } from '../../support/images.mjs'
import { findUnreadableRefs } from '../support/saves.mjs'
import { waitUntil } from '../support/system.mjs'

const { dshHome, seed, conversations } = JSON.parse(process.argv[2])
const store = createStore({ dshHome })
const random = createRandom(seed)
/** Every process saves the contents below this number. Each also has this many private contents. */
const SHARED_CONTENT_COUNT = 6
const pickPrivateIndex = () => SHARED_CONTENT_COUNT * (seed + 1) + random(SHARED_CONTENT_COUNT)

const saveContent = (number) =>
  number % 2
    ? store.saveImage(createImageInput(number))
    : store.saveFile({ ...createImageInput(number), name: `${random(2)}.bin` })

/** Ages an unreferenced object by 40 days, in the store or in the trash. */
function expireObject(ref) {
  for (const path of [getObjectPath(store, ref), getTrashPath(store, ref)]) {
    try {
      setFileAge(path, 40)
    } catch (error) {
      if (error.code !== 'ENOENT') throw error
    }
  }
}

const report = { saves: 0, reads: 0, attachedRefs: [] }
for (let count = 1; count <= conversations; count++) {
  const log = writeLog(dshHome, { id: `chat-${seed}-${count}` })
  const drafts = []
  const loggedRefs = []
  const privateRefs = []
  async function saveDraft(number) {
    const ref = await saveContent(number)
    report.saves++
    drafts.push(ref)
    if (number >= SHARED_CONTENT_COUNT) privateRefs.push(ref)
    return ref
  }
  function sendDrafts() {
    log.append(createUserMessage(...drafts))
    loggedRefs.push(...drafts.splice(0))
  }
  async function readLoggedRefs() {
    assert.deepEqual(await findUnreadableRefs(store, loggedRefs), [])
    report.reads += loggedRefs.length
  }

  // However the processes are scheduled, one draft in each conversation is collected before it is sent.
  const first = await saveDraft(pickPrivateIndex())
  await waitUntil('gc to take a draft', () => !existsSync(getObjectPath(store, first)))
  const actions = [
    () => saveDraft(pickPrivateIndex()),
    () => saveDraft(random(SHARED_CONTENT_COUNT)),
    sendDrafts,
    readLoggedRefs,
  ]
  for (let step = 0; step < 16; step++) await actions[random(actions.length)]()
  sendDrafts()
  await readLoggedRefs()

  if (count === conversations) {
    report.attachedRefs = loggedRefs
  } else {
    rmSync(dirname(log.path), { recursive: true })
    privateRefs.forEach(expireObject)
  }
}
console.log(JSON.stringify(report))
