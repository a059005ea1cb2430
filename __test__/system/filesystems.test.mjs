import assert from 'node:assert/strict'
import {
  chmodSync,
  chownSync,
  mkdirSync,
  readdirSync,
  rmSync,
  statSync,
  symlinkSync,
  truncateSync,
} from 'node:fs'
import { dirname, join } from 'node:path'
import { test } from 'node:test'
import { collectChunks, createTempDirectory, createTestStore, matchError } from '../support/stores.mjs'
import { createUniqueImage, findUnreadableRefs, SAVE_STEPS } from './support/saves.mjs'
import { createDiskImage, runChild, runCommand, withMount } from './support/system.mjs'

const NOBODY_UID = 65_534

function assertSaves(settings, options) {
  const { outcomes, refs, unreadable } = runChild('save', { steps: SAVE_STEPS, ...settings }, options)
  assert.deepEqual(
    [outcomes.map(({ message, stagingFiles }) => message ?? stagingFiles), unreadable],
    [SAVE_STEPS.map(() => []), []],
  )
  return refs
}

test('images and files save on exFAT', async () => {
  const device = runCommand(['losetup', '--find', '--show', createDiskImage(['mkfs.exfat'], '32M')]).trim()
  try {
    await withMount(['mount.exfat-fuse', device], (directory) =>
      assertSaves({ options: { dshHome: join(directory, 'home') } }),
    )
  } finally {
    runCommand(['losetup', '--detach', device])
  }
})

test('where hard links are refused, an alias is a copy', () => {
  const dshHome = createTempDirectory()
  const wrapper = [
    'strace',
    '-f',
    '-qq',
    '-o',
    '/dev/null',
    '-e',
    'trace=link,linkat',
    '-e',
    'inject=link,linkat:error=EPERM',
  ]
  const file = assertSaves({ options: { dshHome } }, { wrapper }).at(-1)
  assert.equal(statSync(createTestStore({ dshHome }).fileHostPath(file)).nlink, 1)
})

test('a user can save under ancestors that it cannot open, as on Termux', () => {
  const ancestorDirectory = createTempDirectory()
  for (const ancestor of [ancestorDirectory, dirname(ancestorDirectory)]) chmodSync(ancestor, 0o711)
  mkdirSync(join(ancestorDirectory, 'app'))
  chownSync(join(ancestorDirectory, 'app'), NOBODY_UID, NOBODY_UID)
  assertSaves({ options: { dshHome: join(ancestorDirectory, 'app', '.dsh') }, uid: NOBODY_UID })
})

test('a symlinked home is followed', () => {
  const realPath = createTempDirectory()
  const link = join(createTempDirectory(), 'link')
  symlinkSync(realPath, link)
  assertSaves({ options: { dshHome: link } })
  assert.deepEqual(readdirSync(realPath), ['attachments'])
})

test('a read-only home still reads and makes request images', async () => {
  const writable = createTempDirectory()
  const refs = assertSaves({ options: { dshHome: writable } })
  await withMount(['mount', '--bind', '-o', 'ro', writable], async (dshHome) => {
    const store = createTestStore({ dshHome })
    assert.deepEqual(await findUnreadableRefs(store, refs), [])
    assert.equal((await store.readImageRequest(refs[0], { maxPixels: 16, maxBytes: 9999 })).width, 4)
    await assert.rejects(store.saveImage(createUniqueImage('new')), (error) => error.cause.code === 'EROFS')
  })
})

const specialFiles = {
  'a directory': [(path) => mkdirSync(path), 'ATTACHMENT_READ_FAILED'],
  'a FIFO': [(path) => runCommand(['mkfifo', path]), 'ATTACHMENT_READ_FAILED'],
  'an endless device': [(path) => symlinkSync('/dev/zero', path), 'ATTACHMENT_READ_FAILED'],
  'a 1 TiB file': [
    (path) => (runCommand(['touch', path]), truncateSync(path, 2 ** 40)),
    'ATTACHMENT_CORRUPT',
  ],
}

for (const [name, [createSpecialFile, code]] of Object.entries(specialFiles)) {
  test(
    `${name} at an object's path is an error, and saving again repairs it`,
    { timeout: 30_000 },
    async () => {
      const store = createTestStore()
      const saveBoth = () =>
        Promise.all([store.saveImage(createUniqueImage('a')), store.saveFile(createUniqueImage('a'))])
      const [ref, file] = await saveBoth()
      for (const path of [store.imageHostPath(ref), store.fileHostPath(file)]) {
        rmSync(path)
        createSpecialFile(path)
      }
      await assert.rejects(store.readImage(ref), matchError(code))
      await assert.rejects(collectChunks(store.readFileStream(file)), matchError(code))
      assert.deepEqual(await findUnreadableRefs(store, await saveBoth()), [])
    },
  )
}
