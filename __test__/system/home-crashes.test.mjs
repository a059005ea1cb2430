// A kill, and a power cut, before each change that `gc` and `erase` make to the disk.

import assert from 'node:assert/strict'
import { existsSync, readFileSync, statSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { test } from 'node:test'
import { createStore } from 'dsh-attachment-native'
import Plugin from 'dsh-attachment-native/plugin'
import { CLI_PATH } from '../support/cli.mjs'
import {
  createImageInput,
  findFilesContaining,
  getObjectPath,
  getTrashPath,
  moveToTrash,
  setAllFileAges,
  writeFixture,
} from '../support/homes.mjs'
import { createUserMessage, writeLog } from '../support/logs.mjs'
import { createPhoto } from '../support/images.mjs'
import { assertSameBytes, getHomeDirectory, listFiles, matchError, mountPlugin } from '../support/stores.mjs'
import { createExt4Image, withMountedImage, withPowerLossSnapshot } from './support/disks.mjs'
import { findUnreadableRefs } from './support/saves.mjs'
import { forEachStep, killAtStep } from './support/interruptions.mjs'

const NO_STEP = 0
const openStore = (directory) => createStore({ dshHome: join(directory, 'home') })
const writeConversation = (store, ...parts) =>
  writeLog(getHomeDirectory(store), { id: 'chat', events: [createUserMessage(...parts)] })
const createCliArgs = (directory, ...args) => [CLI_PATH, ...args, '--home', join(directory, 'home')]

/** Returns a disk image that `populateStore(store)` has written to, merged with its result. */
async function prepareDisk(populateStore) {
  const disk = createExt4Image()
  return { disk, ...(await withMountedImage(disk, (directory) => populateStore(openStore(directory)))) }
}

// One object is collected at a time, so that the order of steps is deterministic.
const UNUSED_OBJECT_SAVERS = {
  image: (store) => store.saveImage(createImageInput(9)),
  file: (store) => store.saveFile({ data: createImageInput(9).data, name: 'old.txt' }),
}

for (const [kind, saveUnused] of Object.entries(UNUSED_OBJECT_SAVERS)) {
  test(`gc of an unused ${kind}, interrupted at any step, loses nothing and can be run again`, async (t) => {
    const { disk, used, unused, expired } = await prepareDisk(async (store) => {
      const [image, referencedAgain, expired] = await store.saveImages(
        [1, 2, 3].map((number) => createImageInput(number)),
      )
      const file = await store.saveFile({ data: Buffer.from('in use'), name: 'a.txt' })
      const unused = await saveUnused(store)
      writeConversation(store, image, referencedAgain, file)
      setAllFileAges(store.root, 40)
      for (const ref of [referencedAgain, expired]) moveToTrash(store, ref, 40)
      return { used: [image, referencedAgain, file], unused, expired }
    })

    async function assertRecoverable(store) {
      // An object that was just collected must not be expired.
      const trashed = statSync(getTrashPath(store, unused), { throwIfNoEntry: false })
      assert.ok(
        trashed ? Date.now() - trashed.mtimeMs < 86_400_000 : existsSync(getObjectPath(store, unused)),
      )
      for (const ref of used)
        assert.ok([getObjectPath, getTrashPath].some((getPath) => existsSync(getPath(store, ref))))

      // An object that was about to move has already been touched.
      await store.gc({ apply: true, emptyTrash: true, olderThan: 0 })
      assert.deepEqual(
        listFiles(join(store.root, 'trash')).map((path) => basename(path)),
        [unused.attachmentId.slice(7)],
      )
      assertSameBytes(readFileSync(getTrashPath(store, unused)), createImageInput(9).data)
      assert.equal(findFilesContaining(store.root, createImageInput(9).data).length, 1)
      assert.equal(existsSync(getObjectPath(store, expired)), false)
      assert.deepEqual(
        [(await store.doctor()).problems, await findUnreadableRefs(store, [...used, unused])],
        [[], []],
      )
    }

    const observedCalls = new Set()
    const stepCount = await forEachStep((step) =>
      withPowerLossSnapshot(disk, async (directory, image) => {
        const { killed, changes } = await killAtStep(
          step,
          directory,
          createCliArgs(directory, 'gc', '--apply', '--empty-trash'),
        )
        for (const [call] of changes) observedCalls.add(call)
        // Reads restore objects, so these reads get their own snapshot.
        await withPowerLossSnapshot(image, async (snapshot) =>
          assert.deepEqual(await findUnreadableRefs(openStore(snapshot), used), []),
        )
        await withPowerLossSnapshot(image, (snapshot) => assertRecoverable(openStore(snapshot)))
        await assertRecoverable(openStore(directory))
        return killed
      }),
    )
    t.diagnostic(`${stepCount} steps`)
    assert.ok(
      observedCalls.isSupersetOf(new Set(['touch', 'rename', 'unlink', 'fsync'])),
      [...observedCalls].join(),
    )
  })
}

const data = await createPhoto(200, 150).jpeg().toBuffer()

const COPY_COUNT = 8
/** An image with a copy in every location that can hold one. */
const secretHome = await prepareDisk(async (store) => {
  const [secret, other] = await store.saveImages([{ data }, createImageInput(1)])
  const file = await store.saveFile({ data, name: 'copy.jpg' })
  const sent = await store.readImageRequest(secret, { maxPixels: 9999, maxBytes: 99_999 })
  const copies = [
    getTrashPath(store, secret),
    join(store.root, 'tmp', 'abandoned'),
    // The built-in backend's.
    join(dirname(store.fileHostPath(file)), 'unrecorded.jpg'),
    join(store.root, 'request-images', 'ab', 'ab'.repeat(32)),
  ]
  for (const path of copies) writeFixture(path, data)
  writeConversation(store, secret, other)
  return { secret, other, versions: [data, Buffer.from(sent.data)] }
})

const findSecretCopies = (directory) =>
  secretHome.versions.flatMap((bytes) => findFilesContaining(directory, bytes))
const createEraseArgs = (directory) =>
  createCliArgs(directory, 'erase', secretHome.secret.attachmentId.slice(7, 19), '--yes')

/** The removals that a power cut could undo, under POSIX's guarantees. Those of ext4 are stronger. */
const findUnsyncedRemovals = (changes) =>
  changes.filter(
    ([call, path], index) =>
      call === 'unlink' &&
      !changes
        .slice(index)
        .some(([laterCall, directory]) => laterCall === 'fsync' && directory === dirname(path)),
  )

test('erase, interrupted at any step, breaks no conversation, and is durable once it has been reported', async (t) => {
  const { disk, secret, other } = secretHome
  await withMountedImage(disk, (directory) => assert.equal(findSecretCopies(directory).length, COPY_COUNT))

  async function assertConversationReadable(directory) {
    const attachments = await mountPlugin(Plugin, { dshHome: join(directory, 'home') })
    assert.deepEqual(await findUnreadableRefs(attachments, [secret, other]), [])
  }
  async function assertErased(directory) {
    assert.deepEqual(findSecretCopies(directory), [])
    await assert.rejects(openStore(directory).readImage(secret), matchError('ATTACHMENT_NOT_FOUND', /erased/))
    await assertConversationReadable(directory)
  }

  const stepCount = await forEachStep((step) =>
    withPowerLossSnapshot(disk, async (directory, image) => {
      const { killed, changes } = await killAtStep(step, directory, createEraseArgs(directory))
      if (killed) {
        await withPowerLossSnapshot(image, async (snapshot) => {
          await assertConversationReadable(snapshot)
          await openStore(snapshot).erase([secret.attachmentId])
          await assertErased(snapshot)
        })
        await assertConversationReadable(directory)
        changes.push(...(await killAtStep(NO_STEP, directory, createEraseArgs(directory))).changes)
      }
      await withPowerLossSnapshot(image, assertErased)
      assert.equal(changes.filter(([call]) => call === 'unlink').length, COPY_COUNT)
      assert.deepEqual(findUnsyncedRemovals(changes), [])
      return killed
    }),
  )
  t.diagnostic(`${stepCount} steps`)
})

test('both checks notice an erasure whose directory syncs are removed', () =>
  withPowerLossSnapshot(secretHome.disk, async (directory, image) => {
    const { changes } = await killAtStep(NO_STEP, directory, createEraseArgs(directory), {
      FAULT_SKIP_SYNC: 'directory',
    })
    assert.deepEqual([findSecretCopies(directory), findUnsyncedRemovals(changes).length], [[], COPY_COUNT])
    await withPowerLossSnapshot(image, (snapshot) =>
      assert.equal(findSecretCopies(snapshot).length, COPY_COUNT),
    )
  }))
