// Saves to a disk image, and checks a power-loss snapshot after each save.

import { mkdirSync, rmSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { createStore } from 'dsh-attachment-native'
import { computeId, listFiles } from '../../support/stores.mjs'
import { createExt4Image, withMountedImage, withPowerLossSnapshot } from '../support/disks.mjs'
import { createUniqueImage, findPartialFiles, findUnreadableRefs, saveOperations } from '../support/saves.mjs'

const CUTS_PER_DISK = 20
const { cutCount } = JSON.parse(process.argv[2])
const saveKinds = ['single', 'batch', 'repeat', 'stream']
const report = { cutCount: 0, checked: 0, unreadable: 0, partial: 0 }

const openStore = (directory) => createStore({ dshHome: join(directory, 'a', 'home') })

while (report.cutCount < cutCount) {
  const diskImage = createExt4Image()
  await withMountedImage(diskImage, async (directory) => {
    const store = openStore(directory)
    const refs = []
    const diskIndex = report.cutCount / CUTS_PER_DISK
    for (let iteration = 0; iteration < CUTS_PER_DISK && report.cutCount < cutCount; iteration++) {
      const kind = saveKinds[(diskIndex + iteration) % saveKinds.length]
      const id = String(report.cutCount++)
      refs.push(
        ...(await (kind === 'repeat' ? saveOverUnsyncedCopy(store, id) : saveOperations[kind](store, id))),
      )
      await withPowerLossSnapshot(diskImage, async (snapshotDirectory) => {
        const recoveredStore = openStore(snapshotDirectory)
        report.checked += refs.length
        report.unreadable += (await findUnreadableRefs(recoveredStore, refs)).length
        report.partial += findPartialFiles(recoveredStore.root, listFiles(recoveredStore.root)).length
      })
    }
  })
  rmSync(diskImage)
}
console.log(JSON.stringify(report))

/**
 * Saves content that is already at its object path but not synced, as after a restore or another writer's
 * crash.
 */
async function saveOverUnsyncedCopy(store, id) {
  const { data } = createUniqueImage(id)
  const path = store.imageHostPath({ attachmentId: computeId(data) })
  mkdirSync(dirname(path), { recursive: true })
  writeFileSync(path, data)
  return [await store.saveImage({ data })]
}
