// Which stores and homes the maintenance commands cover, and when they refuse.

import assert from 'node:assert/strict'
import { existsSync, mkdirSync, renameSync, rmSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import Plugin from 'dsh-attachment-native/plugin'
import {
  createImageInput,
  createTestHome,
  getSortedIds,
  setAllFileAges,
  writeFixture,
} from './support/homes.mjs'
import { createUserMessage, writeLog, writeProfile } from './support/logs.mjs'
import {
  createTempDirectory,
  createTestStore,
  listFiles,
  matchError,
  mountPlugin,
} from './support/stores.mjs'

const writeStoreProfile = (home, name, config) =>
  writeProfile(home, name, [{ id: 'attachment-native', config }])

/** Each opens the store of `owner` from the harness home `guest`. */
const SHARING_METHODS = {
  'a profile'(owner, guest) {
    writeStoreProfile(guest, 'web', { dshHome: owner })
    return createTestStore({ dshHome: guest, profile: 'web' })
  },
  async 'the plugin'(owner, guest) {
    writeProfile(guest, 'web', [])
    using cleanup = new DisposableStack()
    const previousEnv = process.env
    cleanup.defer(() => (process.env = previousEnv))
    process.env = { ...previousEnv, DSH_HOME: guest }
    return await mountPlugin(Plugin, { dshHome: owner })
  },
  'a symlink'(owner, guest) {
    symlinkSync(join(owner, 'attachments'), join(guest, 'attachments'), 'junction')
    return createTestStore({ dshHome: guest })
  },
}

for (const [method, openSharedStore] of Object.entries(SHARING_METHODS)) {
  test(`gc reads the logs of a home that shares the store through ${method}`, async () => {
    const { store, home, writeConversation } = createTestHome()
    const [own, unused] = await store.saveImages([createImageInput(1), createImageInput(2)])
    writeConversation('own', [own])
    const guest = createTempDirectory()
    const shared = await (await openSharedStore(home, guest)).saveImage(createImageInput(3))
    writeLog(guest, { id: 'guest', events: [createUserMessage(shared)] })
    setAllFileAges(store.root, 40)

    const guestStore = createTestStore(method === 'a symlink' ? { dshHome: guest } : { dshHome: home })
    for (const { gc } of [store, guestStore])
      assert.deepEqual(getSortedIds((await gc()).collected), getSortedIds([unused]))

    renameSync(guest, `${guest}.unmounted`)
    await assert.rejects(
      store.gc(),
      matchError('ATTACHMENT_READ_FAILED', /uses the store, and cannot be read/),
    )
    mkdirSync(guest)
    await assert.rejects(
      store.erase([own.attachmentId]),
      matchError('ATTACHMENT_WRITE_FAILED', /it is empty/),
    )
    const { message } = await store.gc({ keep: [join(home, 'sessions')] }).catch((error) => error)
    rmSync(JSON.parse(/delete (".*")/.exec(message)[1]))
    assert.deepEqual(getSortedIds((await store.gc()).collected), getSortedIds([unused, shared]))
  })
}

test("a profile selects the objects' home, while the logs stay in the harness's", async () => {
  const { store, home, writeConversation } = createTestHome()
  const disk = createTempDirectory()
  writeProfile(home, 'web', [{ id: 'attachment-local', config: { dshHome: disk } }])
  const profileStore = createTestStore({ dshHome: home, profile: 'web' })
  assert.equal(profileStore.root, join(disk, 'attachments', 'v1'))
  const [used, unused] = await profileStore.saveImages([createImageInput(1), createImageInput(2)])
  writeConversation('chat', [used])
  setAllFileAges(profileStore.root, 40)
  for (const { gc } of [profileStore, createTestStore({ dshHome: disk })])
    assert.deepEqual(getSortedIds((await gc()).collected), getSortedIds([unused]))

  let details
  const { problems, notes } = await store.doctor({ repair: true, onDetails: (value) => (details = value) })
  assert.deepEqual(problems, [])
  assert.deepEqual(notes, [
    { attachmentId: used.attachmentId, kind: 'in-other-store', conversations: ['chat'] },
  ])
  assert.deepEqual(
    details.gaps.map(({ kind }) => kind),
    ['unselected-store'],
  )
  assert.match(details.warnings.join(), /--profile web/)
  assert.throws(() => createTestStore({ dshHome: home, profile: 'wbe' }), /no profile "wbe".*web/)
})

test("erase covers every profile's store and cache, or refuses and names the missing one", async () => {
  const { store, home } = createTestHome()
  const disk = join(createTempDirectory(), 'disk')
  writeStoreProfile(home, 'web', { dshHome: disk })
  const stores = [store, createTestStore({ dshHome: home, profile: 'web' })]
  const [ref] = await Promise.all(stores.map(({ saveImage }) => saveImage(createImageInput(1))))
  for (const { readImageRequest } of stores) await readImageRequest(ref, { maxPixels: 99, maxBytes: 9999 })

  renameSync(disk, `${disk}.unmounted`)
  const assertRefused = (cause) =>
    assert.rejects(store.erase([ref.attachmentId]), matchError('ATTACHMENT_WRITE_FAILED', cause))
  await assertRefused(/disk.attachments.v1 cannot be reached: it does not exist/)
  mkdirSync(disk)
  await assertRefused(/does not exist/)
  rmSync(disk, { recursive: true })
  symlinkSync(`${disk}.absent`, disk, 'junction')
  await assertRefused(/is dangling/)
  await store.readImage(ref)

  renameSync(`${disk}.unmounted`, `${disk}.absent`)
  let details
  await store.erase([ref.attachmentId], { onDetails: (value) => (details = value) })
  assert.deepEqual(
    details.stores,
    stores.map(({ root }) => root),
  )
  for (const { readImage, cacheRoot } of stores) {
    await assert.rejects(readImage(ref), matchError('ATTACHMENT_NOT_FOUND', /erased/))
    assert.deepEqual(listFiles(cacheRoot), [])
  }
})

test("erase and repair refuse if a profile's store cannot be resolved", async () => {
  const { store, home, writeConversation } = createTestHome()
  const ref = await store.saveImage(createImageInput(1))
  writeConversation('chat', [ref])
  const unresolvedBucket =
    '- id: attachment-native\n  config: { s3: { bucket: !!js process.env.DSH_TEST_UNSET_BUCKET } }\n'
  for (const patch of [unresolvedBucket, '- [unclosed']) {
    writeFixture(join(home, 'profiles', 'web', 'cordis.patch.yml'), patch)
    const refusal = matchError('ATTACHMENT_WRITE_FAILED', /^Nothing was .*profile "web" cannot be resolved/)
    await assert.rejects(store.erase([ref.attachmentId]), refusal)
    await assert.rejects(store.doctor({ repair: true }), refusal)
    assert.deepEqual((await store.doctor()).problems, [])
  }
  assert.ok(existsSync(store.imageHostPath(ref)))
})

test('only a kept path with a conversation log stands in for an unresolved log root', async () => {
  const { store, home, writeConversation } = createTestHome()
  const [used, unused] = await store.saveImages([createImageInput(1), createImageInput(2)])
  writeConversation('old', ['no images'])
  writeProfile(home, 'web', [{ id: 'session-persistence-jsonl', config: { root: './.sessions' } }])
  const root = createTempDirectory()
  writeLog(home, { id: 'chat', events: [createUserMessage(used)] }, { root })
  setAllFileAges(store.root, 40)
  const idList = writeFixture(join(createTempDirectory(), 'ids.txt'), unused.attachmentId)
  for (const keep of [[], [createTempDirectory()], [idList]])
    await assert.rejects(store.gc({ keep }), matchError('ATTACHMENT_READ_FAILED', /relative.*--keep/))
  assert.deepEqual(getSortedIds((await store.gc({ keep: [root] })).collected), getSortedIds([unused]))
})

test('an unknown option key is a TypeError, and nothing changes', async () => {
  const { store, writeConversation } = createTestHome()
  const ref = await store.saveImage(createImageInput(1))
  writeConversation('chat', ['no images'])
  for (const startCall of [
    () => store.erase([ref.attachmentId], { dry_run: true }),
    () => store.gc({ apply: true, olderThan: 0, keeep: ['refs.json'] }),
    () => store.doctor({ dryRun: true }),
    () => store.list({ with_location: true }),
    () => store.verify({ repair: true }),
    () => store.push({ dryRun: true }),
    () => store.erase([ref.attachmentId], { onDetails: true }),
  ])
    await assert.rejects(startCall, { name: 'TypeError', message: /^options\.\w+ / })
  assert.ok(existsSync(store.imageHostPath(ref)))
})

test("erase refuses if the home's own store is an empty mount point", async () => {
  const { home } = createTestHome()
  writeStoreProfile(home, 'web', { dshHome: createTempDirectory() })
  const store = createTestStore({ dshHome: home, profile: 'web' })
  const ids = [(await store.saveImage(createImageInput(1))).attachmentId]
  mkdirSync(join(home, 'attachments'))
  await assert.rejects(store.erase(ids), matchError('ATTACHMENT_WRITE_FAILED', /attachments" is empty/))
  rmSync(join(home, 'attachments'), { recursive: true })
  assert.deepEqual((await store.erase(ids)).erased, ids)
})
