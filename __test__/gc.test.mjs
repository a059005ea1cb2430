import assert from 'node:assert/strict'
import { existsSync, readFileSync, symlinkSync, truncateSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { test } from 'node:test'
import {
  createImageInput,
  createTestHome,
  getObjectPath,
  getSortedIds,
  setAllFileAges,
  writeFixture,
} from './support/homes.mjs'
import {
  createAssistantChunk,
  createQueuedPrompt,
  createToolResult,
  createUserMessage,
  writeDatabase,
  writeLog,
  writeProfile,
} from './support/logs.mjs'
import {
  assertSameBytes,
  collectChunks,
  computeId,
  createTempDirectory,
  flipBit,
  listFiles,
  matchError,
} from './support/stores.mjs'

const listTrashFiles = (store) => listFiles(join(store.root, 'trash'))

test('gc plans without changing anything, and collects only old unreferenced objects', async () => {
  const { store, home, writeConversation } = createTestHome()
  const [used, unused, savedAgain] = await store.saveImages(
    [1, 2, 3].map((number) => createImageInput(number)),
  )
  const file = await store.saveFile({ data: Buffer.from('a file'), name: 'a.txt' })
  writeConversation('chat', [used])
  setAllFileAges(store.root, 34)
  assert.deepEqual(await store.gc(), { applied: false, collected: [], bytes: 0 })
  setAllFileAges(store.root, 36)
  await store.saveImages([createImageInput(3), createImageInput(4)])

  const before = listFiles(home)
  const plan = await store.gc()
  assert.deepEqual(
    [getSortedIds(plan.collected), plan.bytes],
    [getSortedIds([unused, file]), unused.bytes + file.bytes],
  )
  assert.deepEqual(listFiles(home), before)
  assert.deepEqual(await store.gc({ apply: true }), { ...plan, applied: true })
  const present = [used, savedAgain, unused].map((ref) => existsSync(store.imageHostPath(ref)))
  assert.deepEqual([...present, existsSync(store.fileHostPath(file))], [true, true, false, false])
  assert.deepEqual((await store.stats()).trash, { count: 2, bytes: plan.bytes })
})

test('any read or save restores an object from the trash, and resets its age', async () => {
  const { store, writeConversation } = createTestHome()
  writeConversation('chat', ['no images'])
  const { data } = createImageInput(1)
  const image = await store.saveImage({ data })
  const file = await store.saveFile({ data, name: 'a.png' })
  const restoringCalls = [
    [() => store.readImage(image), () => collectChunks(store.readFileStream(file))],
    [
      () => store.readImageRequest(image, { maxPixels: 99, maxBytes: 9999 }),
      () => store.saveFile({ data, name: 'a.png' }),
    ],
    [() => store.saveImage({ data }), () => collectChunks(store.readFileStream(file))],
  ]
  for (const calls of restoringCalls) {
    setAllFileAges(store.root, 40)
    assert.equal((await store.gc({ apply: true })).collected.length, 2)
    setAllFileAges(store.root, 40)
    for (const call of calls) await call()
    for (const path of [store.imageHostPath(image), store.fileHostPath(file)])
      assertSameBytes(readFileSync(path), data)
    assert.deepEqual([listTrashFiles(store), (await store.gc()).collected], [[], []])
  }
})

test('emptyTrash deletes only what has been in the trash for 30 days, unreferenced', async () => {
  const { store, writeConversation } = createTestHome()
  const [expired, referencedAgain] = await store.saveImages([createImageInput(1), createImageInput(2)])
  const log = writeConversation('chat', ['no images'])
  setAllFileAges(store.root, 400)
  await store.gc({ apply: true, emptyTrash: true })
  await store.gc({ apply: true, emptyTrash: true })
  assert.equal(listTrashFiles(store).length, 2)
  setAllFileAges(store.root, 31)
  for (const options of [{ emptyTrash: true }, { apply: true }]) await store.gc(options)
  assert.equal(listTrashFiles(store).length, 2)

  log.append(createUserMessage(referencedAgain))
  await store.gc({ apply: true, emptyTrash: true })
  assert.deepEqual([listTrashFiles(store), existsSync(store.imageHostPath(referencedAgain))], [[], true])
  await assert.rejects(store.readImage(expired), matchError('ATTACHMENT_NOT_FOUND'))
})

const createConversation = (ref, overrides) => ({
  id: 'chat',
  events: [createUserMessage(ref)],
  ...overrides,
})

/** Each writes the only reference to `ref`, and may return paths to keep. */
const REFERENCE_WRITERS = {
  'a plain log': (home, ref) => writeLog(home, createConversation(ref), { encoding: 'plain' }),
  'a gzipped log': (home, ref) => writeLog(home, createConversation(ref), { encoding: 'gzip' }),
  'a log whose last frame is torn': (home, ref) => {
    const log = writeLog(home, createConversation(ref))
    log.append(createAssistantChunk('being written'.repeat(99)))
    truncateSync(log.path, readFileSync(log.path).length - 9)
  },
  'an SQLite log': (home, ref) => writeDatabase(join(home, 'sessions.db'), [createConversation(ref)]),
  'a compressed SQLite row': (home, ref) =>
    writeDatabase(join(home, 'sessions.db'), [createConversation(ref)], { compress: true }),
  'a log behind a symlink': (home, ref) => {
    const root = createTempDirectory()
    writeLog(home, createConversation(ref), { root })
    symlinkSync(root, join(home, 'sessions', 'moved'), 'junction')
  },
  'a log directory that a profile names': (home, ref) => {
    const root = createTempDirectory()
    writeLog(home, createConversation(ref), { root })
    writeProfile(home, 'web', [{ id: 'session-persistence-jsonl', config: { root } }])
  },
  'a fork': (home, ref) => writeLog(home, createConversation(ref, { parentSession: 'deleted' })),
  'a subagent': (home, ref) =>
    writeLog(
      home,
      createConversation(ref, {
        parentSession: 'other',
        origin: 'subagent',
        events: [createToolResult(ref)],
      }),
    ),
  'a queued prompt': (home, ref) =>
    writeLog(home, createConversation(ref, { events: [createQueuedPrompt(ref)] })),
  "a tool's text": (home, ref) =>
    writeLog(home, createConversation(ref, { events: [createToolResult(JSON.stringify(ref))] })),
  'a host path': (home, ref) => {
    const path = getObjectPath({ root: join(home, 'attachments', 'v1') }, ref)
    return writeLog(home, createConversation(ref, { events: [createToolResult(`see ${path}`)] }))
  },
  "another plugin's file": (home, ref) =>
    writeFixture(join(home, 'gallery', 'index.json'), JSON.stringify([ref])),
  'a kept path': (_, ref) => ({
    keep: [dirname(writeFixture(join(createTempDirectory(), 'refs.txt'), ref.attachmentId))],
  }),
}

for (const [location, writeReference] of Object.entries(REFERENCE_WRITERS)) {
  test(`a reference in ${location} keeps an object`, async () => {
    const { store, home, writeConversation } = createTestHome()
    const [kept, uploaded] = await store.saveImages([createImageInput(1), createImageInput(2)])
    writeConversation('other', ['no images'])
    writeFixture(join(home, 'llm-deepseek', 'files-v3.json'), JSON.stringify([uploaded]))
    const keep = writeReference(home, kept)?.keep
    setAllFileAges(store.root, 36)
    assert.deepEqual(
      getSortedIds((await store.gc({ apply: true, keep })).collected),
      getSortedIds([uploaded]),
    )
  })
}

test('gc refuses, naming the cause, when it could miss a reference', async () => {
  const { store, writeConversation } = createTestHome()
  const ref = await store.saveImage(createImageInput(1))
  setAllFileAges(store.root, 36)
  const assertRefused = (cause, keep) =>
    assert.rejects(store.gc({ apply: true, keep }), matchError('ATTACHMENT_READ_FAILED', cause))
  await assertRefused(/no conversation log/)
  await assertRefused(/no conversation log/, [createTempDirectory()])
  const idList = writeFixture(join(createTempDirectory(), 'ids.txt'), computeId('another object'))
  assert.equal((await store.gc({ keep: [idList] })).collected.length, 1)

  const log = writeConversation('chat', [ref, ...Array.from({ length: 50 }, (_, index) => `line ${index}`)])
  await assertRefused(/not-there.* cannot be read/, [join(createTempDirectory(), 'not-there')])
  const damageOffset = readFileSync(log.path).length - 40
  log.append(createAssistantChunk('later'))
  writeFileSync(log.path, flipBit(readFileSync(log.path), damageOffset))
  await assertRefused(/"sessions.*session\.jsonl\.zstd" cannot be read/)
  assert.deepEqual(listTrashFiles(store), [])
  await assert.rejects(store.gc({ olderThan: -1 }), RangeError)
  await assert.rejects(store.gc({ keep: 'one path' }), TypeError)
})

test('a collected file that is then cited only by path is restored at that path', async () => {
  const { store, writeConversation } = createTestHome()
  const path = store.fileHostPath(
    await store.saveFile({ data: Buffer.from('a file'), name: 'my report.txt' }),
  )
  const log = writeConversation('chat', ['no files'])
  setAllFileAges(store.root, 36)
  await store.gc({ apply: true })
  assert.equal(existsSync(path), false)
  log.append(createToolResult(`see ${path} for details`))
  await store.gc({ apply: true })
  assert.equal(readFileSync(path, 'utf8'), 'a file')
})
