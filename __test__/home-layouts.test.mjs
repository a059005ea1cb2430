// Maintenance on homes with mount points, shared directories, replaced settings and unrelated files.

import assert from 'node:assert/strict'
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, symlinkSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { test } from 'node:test'
import { runCli } from './support/cli.mjs'
import {
  createImageInput,
  createTestHome,
  getObjectPath,
  getSortedIds,
  getTrashPath,
  moveToTrash,
  setAllFileAges,
  writeFixture,
} from './support/homes.mjs'
import { createUserMessage, writeLog, writeProfile } from './support/logs.mjs'
import { createTempDirectory, createTestStore, listFiles, matchError } from './support/stores.mjs'

const REQUEST_POLICY = { maxPixels: 99, maxBytes: 9999 }
const ZIP_HEADER = Buffer.from('PK\x03\x04\0\0\0\0', 'latin1')

function createSymlink(target, path) {
  mkdirSync(dirname(path), { recursive: true })
  symlinkSync(target, path, 'junction')
}

async function planGc(store, keep) {
  let warnings
  const { collected } = await store.gc({ keep, onDetails: (details) => ({ warnings } = details) })
  return { ids: getSortedIds(collected), warnings }
}

for (const link of [
  'attachments',
  'attachments/v1',
  'attachments/v1/objects',
  'cache',
  'cache/attachments',
]) {
  test(`commands refuse if ${link} is a symlink to an empty mount point`, async () => {
    const { store, home, writeConversation } = createTestHome()
    const mountPoint = createTempDirectory()
    createSymlink(mountPoint, join(home, link))
    const ref = await store.saveImage(createImageInput(1))
    await store.readImageRequest(ref, REQUEST_POLICY)
    writeConversation('chat', [ref])
    renameSync(mountPoint, `${mountPoint}.unmounted`)
    mkdirSync(mountPoint)

    const calls = [() => store.erase([ref.attachmentId])]
    if (link.startsWith('attachments'))
      calls.push(
        () => store.doctor({ repair: true }),
        () => store.gc({ apply: true }),
        store.verify,
      )
    for (const startCall of calls) await assert.rejects(startCall(), /^\w+: Nothing was .* is empty/)
    assert.deepEqual(readdirSync(mountPoint), [])

    rmSync(mountPoint, { recursive: true })
    renameSync(`${mountPoint}.unmounted`, mountPoint)
    assert.deepEqual((await store.erase([ref.attachmentId])).erased, [ref.attachmentId])
  })
}

test('erase covers a store whose config a later layer replaces', async () => {
  const { store, home } = createTestHome()
  const disk = join(createTempDirectory(), 'disk')
  writeProfile(home, 'web', [{ id: 'attachment-native', config: { dshHome: disk } }])
  writeFixture(join(home, 'cordis.patch.yml'), '- { id: attachment-native, config: { allowWebp: false } }')
  const ref = await store.saveImage(createImageInput(1))
  await assert.rejects(store.erase([ref.attachmentId]), /does not exist.*create that directory/)
  const replacedStore = createTestStore({ dshHome: disk })
  await replacedStore.saveImage(createImageInput(1))
  await store.erase([ref.attachmentId])
  await assert.rejects(replacedStore.readImage(ref), matchError('ATTACHMENT_NOT_FOUND', /erased/))
})

test('gc accepts a home that is reached through a symlink and has no storages directory', async () => {
  const { store, home, writeConversation } = createTestHome()
  const ref = await store.saveImage(createImageInput(1))
  writeConversation('chat', ['no images'])
  const linkPath = join(createTempDirectory(), 'link')
  createSymlink(home, linkPath)
  const { collected } = await createTestStore({ dshHome: linkPath }).gc({ olderThan: 0 })
  assert.deepEqual(getSortedIds(collected), [ref.attachmentId])
})

test('gc deletes the request images of an image that it deletes', async () => {
  const { store, writeConversation } = createTestHome()
  const ref = await store.saveImage(createImageInput(1))
  await store.readImageRequest(ref, REQUEST_POLICY)
  writeConversation('chat', ['no images'])
  moveToTrash(store, ref, 31)
  await store.gc({ apply: true })
  assert.equal(listFiles(store.cacheRoot).length, 1)
  await store.gc({ apply: true, emptyTrash: true })
  assert.deepEqual(listFiles(store.cacheRoot), [])
})

test('each unresolved log root needs its own keep path, and gc names the roots that it assumes', async () => {
  const { store, home, writeConversation } = createTestHome()
  writeConversation('own', ['no images'])
  const roots = [createTempDirectory(), createTempDirectory()]
  for (const [index, root] of roots.entries()) {
    writeProfile(home, `p${index}`, [{ id: 'session-persistence-jsonl', config: { root: `./${index}` } }])
    const ref = await store.saveImage(createImageInput(index))
    writeLog(home, { id: `chat-${index}`, events: [createUserMessage(ref)] }, { root })
  }
  setAllFileAges(store.root, 40)
  for (const keep of [[roots[0]], [roots[0], roots[0]], [roots[0], join(home, 'sessions')]])
    await assert.rejects(store.gc({ keep }), matchError('ATTACHMENT_READ_FAILED', /its own --keep/))
  const { ids, warnings } = await planGc(store, roots)
  assert.deepEqual(ids, [])
  assert.match(warnings.join('\n'), /^.*"p0".*assumed.*\n.*"p1".*assumed.*$/)
})

test('a file that 0.2.0 collected returns at the path that a conversation cites', async () => {
  const { store, writeConversation } = createTestHome()
  const ref = await store.saveFile({ data: Buffer.from('rows'), name: 'Q3 report.csv' })
  const path = store.fileHostPath(ref)
  for (const name of ['files', 'file-names', 'file-objects'])
    rmSync(join(store.root, name), { recursive: true })
  writeFixture(getTrashPath(store, ref), 'rows')
  const notesPath = writeFixture(join(dirname(path), 'notes.txt'), 'written by a tool')
  writeConversation('chat', [`Compare ${path} with ${notesPath}.`])
  await store.gc({ apply: true })
  assert.deepEqual(
    [path, notesPath].map((file) => readFileSync(file, 'utf8')),
    ['rows', 'written by a tool'],
  )
})

test('gc refuses if a log root holds a symlink to an empty mount point', async () => {
  const { store, home, writeConversation } = createTestHome()
  writeConversation('chat', ['no images'])
  createSymlink(createTempDirectory(), join(home, 'sessions', '--project--'))
  await assert.rejects(store.gc(), matchError('ATTACHMENT_READ_FAILED', /--project--.*may not be mounted/))
})

test('gc reads the logs of both homes if they share objects through a symlink', async () => {
  const [owner, guest] = [createTestHome(), createTestHome()]
  const [used, unused] = await owner.store.saveImages([createImageInput(1), createImageInput(2)])
  owner.writeConversation('own', [used])
  createSymlink(join(owner.store.root, 'objects'), join(guest.store.root, 'objects'))
  guest.writeConversation('guest', [await guest.store.saveImage(createImageInput(3))])
  setAllFileAges(owner.store.root, 40)
  for (const { store } of [owner, guest]) assert.deepEqual((await planGc(store)).ids, getSortedIds([unused]))
})

test('gc refuses an archive in storages, and warns of one elsewhere and of an empty keep path', async () => {
  const { store, home, writeConversation } = createTestHome()
  writeConversation('chat', ['no images'])
  const archivePath = writeFixture(join(home, 'storages', 'old.zip'), ZIP_HEADER)
  await assert.rejects(store.gc(), matchError('ATTACHMENT_READ_FAILED', /old\.zip.*zip format/))
  renameSync(archivePath, join(home, 'old.zip'))
  const { warnings } = await planGc(store, [createTempDirectory()])
  assert.match(warnings.join('\n'), /^.*is empty.*\n.*old\.zip.*not counted\.$/)
})

test('gc ignores file manager metadata, and the test files of a Git clone', async () => {
  const { store, home, writeConversation } = createTestHome()
  writeConversation('chat', ['no images'])
  for (const [name, content] of Object.entries({
    'sessions/Thumbs.db': Buffer.from('d0cf11e0a1b11ae100000000', 'hex'),
    'sessions/desktop.ini': Buffer.from('[.ShellClassInfo]', 'utf16le'),
    'sessions/lost+found/#12': ZIP_HEADER,
    'skills/clone/.git/HEAD': '',
    'skills/clone/sessions.db': Buffer.alloc(64),
    'skills/clone/session.sample.jsonl': Buffer.from('\ufeff{}', 'utf16le'),
  }))
    writeFixture(join(home, name), content)
  assert.deepEqual(await planGc(store), { ids: [], warnings: [] })
})

test('gc only warns of a symlink that dangles beside a store that is outside the home', async () => {
  const { home, writeConversation } = createTestHome()
  const disk = createTempDirectory()
  writeProfile(home, 'web', [{ id: 'attachment-native', config: { dshHome: disk } }])
  const store = createTestStore({ dshHome: home, profile: 'web' })
  writeConversation('chat', [await store.saveImage(createImageInput(1))])
  createSymlink(join(disk, 'absent'), join(disk, 'old-link'))
  assert.match((await planGc(store)).warnings.join(), /old-link/)
  createSymlink(join(disk, 'absent'), join(home, 'old-link'))
  await assert.rejects(store.gc(), matchError('ATTACHMENT_READ_FAILED', /old-link/))
})

test('doctor repairs a damaged file from an alias that is an intact copy', async () => {
  const { store, writeConversation } = createTestHome()
  const ref = await store.saveFile({ data: Buffer.from('rows'), name: 'report.csv' })
  writeConversation('chat', [ref])
  rmSync(getObjectPath(store, ref))
  writeFixture(getObjectPath(store, ref), 'ROWS')
  let details
  const { problems } = await store.doctor({ repair: true, onDetails: (value) => (details = value) })
  assert.deepEqual([problems, details.restored, details.dropped], [[], [ref.attachmentId], []])
  assert.equal(readFileSync(getObjectPath(store, ref), 'utf8'), 'rows')
})

test('options that are not a plain object are a TypeError, and nothing is erased', async () => {
  const { store } = createTestHome()
  const ref = await store.saveImage(createImageInput(1))
  const dryRun = { dryRun: true }
  for (const options of [AbortSignal.abort(), Promise.resolve(dryRun), new Map(Object.entries(dryRun)), []])
    await assert.rejects(store.erase([ref.attachmentId], options), { name: 'TypeError', message: /plain/ })
  await store.erase([ref.attachmentId], Object.assign(Object.create(null), dryRun))
  assert.ok(existsSync(store.imageHostPath(ref)))
})

test('a leading ~ is expanded in --keep= and --html=', async () => {
  const { store, home } = createTestHome()
  const userHome = createTempDirectory()
  writeFixture(join(userHome, 'ids.txt'), (await store.saveImage(createImageInput(1))).attachmentId)
  const env = { ...process.env, HOME: userHome, USERPROFILE: userHome }
  const gcRun = runCli(['gc', '--home', home, '--older-than', '0', '--keep=~/ids.txt', '--json'], { env })
  assert.deepEqual(JSON.parse(gcRun.stdout).collected, [])
  runCli(['list', '--home', home, '--html=~/page.html'], { env })
  assert.ok(existsSync(join(userHome, 'page.html')))
})
