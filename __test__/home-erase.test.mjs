// What `erase` takes besides the named object, what it reports as remaining, and what it never deletes.

import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { mkdirSync, statSync, symlinkSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { test } from 'node:test'
import { runCli } from './support/cli.mjs'
import {
  createImageInput,
  createTestHome,
  getSortedIds,
  setAllFileAges,
  writeFixture,
} from './support/homes.mjs'
import { createPhoto } from './support/images.mjs'
import { createTempDirectory, createTestStore, listFiles, matchError } from './support/stores.mjs'

const createTarget = (maxPixels) => ({ maxPixels, maxBytes: 1 << 20 })

async function saveRequestImage(store, ref, maxPixels, method = 'saveImage') {
  return store[method]({ data: (await store.readImageRequest(ref, createTarget(maxPixels))).data })
}

const savePhoto = async (store, width) =>
  store.saveImage({ data: await createPhoto(width, 300).jpeg().toBuffer() })

test('erase takes the source, the siblings and the derivatives of an object, and nothing else', async () => {
  const { store } = createTestHome()
  const capture = await savePhoto(store, 400)
  const unrelated = await savePhoto(store, 401)
  const attached = await saveRequestImage(store, capture, 40_000)
  const relatives = [
    capture,
    await saveRequestImage(store, capture, 20_000, 'saveFile'),
    await saveRequestImage(store, attached, 10_000),
  ]
  const ids = [attached.attachmentId]
  const plan = await store.erase(ids, { dryRun: true })
  assert.deepEqual(
    [plan.erased, plan.related],
    [getSortedIds([attached, ...relatives]), getSortedIds(relatives)],
  )
  await assert.rejects(
    store.erase(ids, { confirmed: ids }),
    matchError('ATTACHMENT_WRITE_FAILED', /not confirmed/),
  )
  assert.deepEqual(await store.erase(ids, { confirmed: plan.erased }), plan)
  assert.deepEqual(getSortedIds(await store.list()), getSortedIds([unrelated]))
})

for (const [name, maxPixels] of Object.entries({ resized: 40_000, 'passed through': 400_000 })) {
  test(`a request image that was ${name} and is normalized again is still derived`, async () => {
    const { store, home } = createTestHome({ normalize: true })
    const capture = await savePhoto(store, 402)
    const { data } = await store.readImageRequest(capture, createTarget(maxPixels))
    const smallStore = createTestStore({ dshHome: home, normalize: true, normalizedImageMaxDimension: 100 })
    const attached = await smallStore.saveImage({ data })
    assert.ok(attached.width <= 100)
    assert.deepEqual((await store.erase([attached.attachmentId])).related, [capture.attachmentId])
  })
}

test('a request image from the cache of an earlier process is still derived', async () => {
  const { store, home } = createTestHome()
  const capture = await savePhoto(store, 403)
  const script = `require('dsh-attachment-native').createStore({ dshHome: process.argv[1] })
    .readImageRequest(${JSON.stringify(capture)}, ${JSON.stringify(createTarget(40_000))})`
  execFileSync(process.execPath, ['--eval', script, home], { cwd: import.meta.dirname })
  const getCacheInode = () => statSync(join(store.cacheRoot, listFiles(store.cacheRoot)[0])).ino
  const inode = getCacheInode()
  const attached = await saveRequestImage(store, capture, 40_000)
  assert.equal(getCacheInode(), inode)
  const { stdout } = runCli(['erase', attached.attachmentId, '--yes', '--home', home])
  assert.match(
    stdout,
    new RegExp(`Erased 2 objects:[^]*${capture.attachmentId.slice(7, 19)}  \\(another size`),
  )
})

test("erase names the provider's unexpired uploads of the object", async () => {
  const { store, home } = createTestHome()
  const [secret, other] = await store.saveImages([createImageInput(1), createImageInput(2)])
  const expiresAt = Date.UTC(2999, 0)
  const records = [
    { attachmentId: secret.attachmentId, fileId: 'file-current', expiresAt },
    { attachmentId: secret.attachmentId, fileId: 'file-expired', expiresAt: 1 },
    { attachmentId: other.attachmentId, fileId: 'file-other', expiresAt },
  ]
  writeFixture(join(home, 'llm-deepseek', 'files-v3.json'), JSON.stringify({ formatVersion: 3, records }))
  assert.deepEqual((await store.erase([secret.attachmentId], { dryRun: true })).providerUploads, [records[0]])
  assert.match(
    runCli(['erase', secret.attachmentId, '--yes', '--home', home]).stdout,
    /file-current .* until 2999-01-01/,
  )
})

const HEX_NAME = 'ab'.repeat(32)
const USER_FILES = [
  'thesis.docx',
  `project/ab/${HEX_NAME}`,
  'request-images/ab/notes.txt',
  `request-images/cd/${HEX_NAME}`,
  'request-images/notes.txt',
  'tmp/draft.txt',
]

for (const linkPath of [
  'cache',
  'cache/attachments',
  'cache/attachments/request-images',
  'cache/attachments/tmp',
  'attachments/v1/tmp',
]) {
  test(`eviction, staging and erase delete only their own files behind a symlink at ${linkPath}`, async () => {
    const { store, home } = createTestHome({ maxCacheBytes: 1000 })
    const documents = createTempDirectory()
    for (const path of USER_FILES) writeFixture(join(documents, path), Buffer.alloc(2000))
    writeFixture(join(documents, 'original.png'), createImageInput(1).data)
    setAllFileAges(documents, 100)
    const expectedFiles = listFiles(documents)
    mkdirSync(dirname(join(home, linkPath)), { recursive: true })
    symlinkSync(documents, join(home, linkPath), 'junction')

    const ref = await store.saveImage(createImageInput(1))
    for (let side = 5; side < 30; side++) await store.readImageRequest(ref, createTarget(side * side))
    const { cache } = await store.stats()
    assert.ok(cache.count > 0 && cache.bytes <= 1000)
    writeFixture(join(store.cacheRoot, 'request-images', 'ab', `${HEX_NAME}.${randomUUID()}.tmp`), 'built-in')
    await store.erase([ref.attachmentId])
    assert.deepEqual([listFiles(documents), (await store.stats()).cache.count], [expectedFiles, 0])
  })
}
