// Windows-only behaviour: the read-only attribute, and files that cannot be deleted while open.

import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { chmodSync, existsSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import {
  createImageInput,
  createTestHome,
  getSortedIds,
  getTrashPath,
  moveToTrash,
  setAllFileAges,
} from './support/homes.mjs'
import { assertSameBytes, createTestStore, listFiles, matchError } from './support/stores.mjs'

const TARGET = { maxPixels: 100, maxBytes: 9999 }
const UV_FS_O_EXLOCK = 0x1000_0000
const isReadOnly = (path) => (statSync(path).mode & 0o222) === 0
const listCacheEntries = (store) => listFiles(store.cacheRoot).map((path) => join(store.cacheRoot, path))

/** Opens `paths` exclusively in a child process. Returns a function that ends the process. */
async function lockFiles(t, ...paths) {
  const script = `for (const path of process.argv.slice(1)) fs.openSync(path, ${UV_FS_O_EXLOCK})
    console.log('locked'), setInterval(() => {}, 1000)`
  const child = spawn(process.execPath, ['-e', script, ...paths])
  const exited = once(child, 'exit')
  const releaseLocks = () => (child.kill(), exited)
  t.after(releaseLocks)
  assert.match(String(await Promise.race([once(child.stdout, 'data'), exited])), /locked/)
  return releaseLocks
}

if (process.platform === 'win32') {
  test('objects and aliases are read-only, and are still repaired', async () => {
    const store = createTestStore()
    const { data } = createImageInput(1)
    const image = await store.saveImage({ data })
    const file = await store.saveFile({ data, name: 'a.png' })
    const path = store.imageHostPath(image)
    assert.deepEqual([path, store.fileHostPath(file)].map(isReadOnly), [true, true])

    chmodSync(path, 0o600)
    await store.saveImage({ data })
    assert.ok(isReadOnly(path), 'saving again protects a writable object')

    chmodSync(path, 0o600)
    writeFileSync(path, 'damaged')
    chmodSync(path, 0o400)
    await store.saveImage({ data })
    assertSameBytes((await store.readImage(image)).data, data)
    assert.ok(isReadOnly(path))
  })

  test('erase removes unlocked copies, reports the locked file, and completes on a second run', async (t) => {
    const { store, writeConversation } = createTestHome()
    const refs = await store.saveImages([1, 2, 3].map((index) => createImageInput(index)))
    writeConversation('chat', refs)
    for (const ref of refs) await store.readImageRequest(ref, TARGET)
    const lockedPaths = [refs.map(store.imageHostPath).toSorted()[0], listCacheEntries(store)[0]]
    const listRemaining = () => [
      ...refs.map(store.imageHostPath).filter(existsSync),
      ...listCacheEntries(store),
    ]
    const releaseLocks = await lockFiles(t, ...lockedPaths)

    await assert.rejects(
      store.erase(getSortedIds(refs)),
      matchError('ATTACHMENT_WRITE_FAILED', /another program has it open/),
    )
    assert.deepEqual(listRemaining(), lockedPaths)
    assert.ok(isReadOnly(lockedPaths[0]))
    await releaseLocks()
    await store.erase(getSortedIds(refs))
    assert.deepEqual(listRemaining(), [])
  })

  test('gc skips locked files until a later run, and collects the rest', async (t) => {
    const { store, writeConversation } = createTestHome()
    writeConversation('chat', ['no images'])
    const [locked, unused, lockedInTrash, expired] = await store.saveImages(
      [1, 2, 3, 4].map((index) => createImageInput(index)),
    )
    setAllFileAges(store.root, 15)
    for (const ref of [lockedInTrash, expired]) moveToTrash(store, ref, 31)
    const releaseLocks = await lockFiles(t, store.imageHostPath(locked), getTrashPath(store, lockedInTrash))
    const checkTrash = () =>
      [locked, unused, lockedInTrash, expired].map((ref) => existsSync(getTrashPath(store, ref)))
    const runGc = async () =>
      getSortedIds((await store.gc({ apply: true, emptyTrash: true, olderThan: 0 })).collected)

    assert.deepEqual([await runGc(), checkTrash()], [getSortedIds([unused]), [false, true, true, false]])
    await releaseLocks()
    assert.deepEqual([await runGc(), checkTrash()], [getSortedIds([locked]), [true, true, false, false]])
  })

  test('the cache respects its limit when an entry is locked', async (t) => {
    const store = createTestStore({ maxCacheBytes: 2000 })
    const requestImage = async (index) =>
      store.readImageRequest(await store.saveImage(createImageInput(index)), TARGET)
    const first = await requestImage(0)
    const [oldest] = listCacheEntries(store)
    await lockFiles(t, oldest)
    for (let index = 1; index < 40; index++) await requestImage(index)
    const { count, bytes } = (await store.stats()).cache
    assert.ok(count < 40 && bytes <= 2000 && existsSync(oldest), `${count} entries, ${bytes} bytes`)
    assertSameBytes((await requestImage(0)).data, first.data)
  })
}
