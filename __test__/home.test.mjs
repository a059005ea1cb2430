// list, doctor and erase.

import assert from 'node:assert/strict'
import { existsSync, mkdirSync, readFileSync, rmSync } from 'node:fs'
import { dirname, join, relative } from 'node:path'
import { test } from 'node:test'
import Plugin from 'dsh-attachment-native/plugin'
import {
  createImageInput,
  createTestHome,
  findFilesContaining,
  getSortedIds,
  moveToTrash,
  setFileAge,
  writeFixture,
} from './support/homes.mjs'
import { GPS_EXIF } from './support/metadata.mjs'
import { createPhoto } from './support/images.mjs'
import { assertNormalized } from './support/pixels.mjs'
import {
  assertSameBytes,
  collectChunks,
  computeId,
  createTestStore,
  flipBit,
  listFiles,
  matchError,
  mountPlugin,
  replaceFile,
} from './support/stores.mjs'

const GPS_PHOTO = { data: await createPhoto(64, 48).withExif(GPS_EXIF).jpeg().toBuffer(), name: 'photo.jpg' }
const CACHE_ENTRY = join('ab', 'ab'.repeat(32))
const TARGET = { maxPixels: 640_000, maxBytes: 1 << 20 }

test('list returns each object with its names and conversations, sorted and filtered', async () => {
  const { store, writeConversation } = createTestHome()
  const [shared, withGps, unused] = await store.saveImages([
    createImageInput(1, 'a.png'),
    GPS_PHOTO,
    createImageInput(2),
  ])
  const file = await store.saveFile({ data: Buffer.alloc(50_000), name: 'report.pdf' })
  writeConversation('first', [shared, withGps])
  writeConversation('second', [{ ...shared, name: 'b.png' }, `see ${file.attachmentId}`])
  const paths = [shared, withGps, unused].map(store.imageHostPath)
  ;[...paths, store.fileHostPath(file)].forEach((path, index) => setFileAge(path, index))

  const listing = await store.list()
  const { name: _, ...properties } = shared
  assert.ok(Math.abs(Date.parse(listing[0].savedAt) - Date.now()) < 60_000)
  assert.deepEqual(listing[0], {
    ...properties,
    kind: 'image',
    savedAt: listing[0].savedAt,
    names: ['a.png', 'b.png'],
    conversations: ['first', 'second'],
    hasLocation: false,
  })
  assert.deepEqual(listing[3], {
    attachmentId: file.attachmentId,
    kind: 'file',
    bytes: 50_000,
    savedAt: listing[3].savedAt,
    names: ['report.pdf'],
    conversations: ['second'],
  })
  const listIds = async (options) => (await store.list(options)).map(({ attachmentId }) => attachmentId)
  assert.deepEqual((await listIds({ sort: 'size' })).slice(0, 2), [file.attachmentId, withGps.attachmentId])
  assert.deepEqual(await listIds({ conversation: 'seco' }), [shared.attachmentId, file.attachmentId])
  assert.deepEqual(await listIds({ unreferenced: true }), getSortedIds([unused]))
  assert.deepEqual(await listIds({ withLocation: true }), getSortedIds([withGps]))
  await assert.rejects(store.list({ conversation: 'third' }), matchError('ATTACHMENT_NOT_FOUND', /third/))
  assert.deepEqual(await createTestStore().list(), [])
})

test('doctor names each brokenRefs conversation, and --repair lets all of them continue', async () => {
  const { store, home, writeConversation } = createTestHome()
  const [missing, damaged, trashed, intact, withGps] = await store.saveImages([
    ...[1, 2, 3, 4].map((n) => createImageInput(n)),
    GPS_PHOTO,
  ])
  const mismatched = { ...intact, width: 7 }
  const file = await store.saveFile({ data: Buffer.from('a file'), name: 'a.txt' })
  const brokenRefs = { missing, damaged, trashed, mismatched, file }
  for (const [id, ref] of Object.entries(brokenRefs)) writeConversation(id, [ref])
  writeConversation('healthy', [intact, `only text: ${computeId('never saved')} ${missing.attachmentId}`])
  rmSync(store.imageHostPath(missing))
  replaceFile(store.imageHostPath(damaged), flipBit(createImageInput(2).data))
  replaceFile(store.fileHostPath(file), 'edited')
  moveToTrash(store, trashed, 1)

  const before = listFiles(home)
  const { problems, withLocation } = await store.doctor()
  assert.deepEqual(
    Object.fromEntries(
      problems.map(({ attachmentId, kind, conversations }) => [conversations.join(), [attachmentId, kind]]),
    ),
    {
      missing: [missing.attachmentId, 'missing'],
      damaged: [damaged.attachmentId, 'damaged'],
      trashed: [trashed.attachmentId, 'missing'],
      mismatched: [intact.attachmentId, 'mismatched'],
      file: [file.attachmentId, 'damaged'],
    },
  )
  assert.deepEqual([withLocation, listFiles(home)], [getSortedIds([withGps]), before])

  let details
  assert.deepEqual(
    (await store.doctor({ repair: true, onDetails: (value) => (details = value) })).problems,
    [],
  )
  assert.deepEqual(
    [details.restored.toSorted(), details.dropped],
    [getSortedIds([trashed, file]), getSortedIds([missing, damaged, mismatched])],
  )
  assert.deepEqual(details.mismatched, [intact.attachmentId])
  assert.deepEqual((await store.doctor()).problems, [])
  const attachments = await mountPlugin(Plugin, { dshHome: home })
  for (const ref of [missing, damaged, mismatched])
    assert.notEqual((await attachments.readImage(ref)).ref.attachmentId, ref.attachmentId)
  for (const ref of [trashed, intact]) assert.equal((await attachments.readImage(ref)).ref, ref)
  assert.equal(readFileSync(store.fileHostPath(file), 'utf8'), 'a file')
  const [kept, ...others] = listFiles(join(store.root, 'trash'))
  assertSameBytes(readFileSync(join(store.root, 'trash', kept)), flipBit(createImageInput(2).data))
  assert.deepEqual(others, [])
})

test('doctor never marks an object that it cannot read', async () => {
  const { store, writeConversation } = createTestHome()
  const ref = await store.saveImage(createImageInput(1))
  writeConversation('chat', [ref])
  rmSync(store.imageHostPath(ref))
  mkdirSync(store.imageHostPath(ref))
  assert.equal((await store.doctor({ repair: true })).problems[0].kind, 'damaged')
  assert.deepEqual(listFiles(store.root), [])
})

test('erase leaves no copy under the home, and the plugin serves a placeholder until it is saved again', async () => {
  const { store, home, writeConversation } = createTestHome()
  const attachments = await mountPlugin(Plugin, { dshHome: home })
  const { data } = GPS_PHOTO
  const [secret, other] = await store.saveImages([GPS_PHOTO, createImageInput(1)])
  const file = await store.saveFile({ data, name: 'copy.jpg' })
  writeConversation('chat', [secret, other])
  const originalRequest = await attachments.readImageRequest(secret, TARGET)
  const objectPath = relative(store.root, store.imageHostPath(secret))
  const copies = [join('trash', objectPath), join('tmp', 'left'), join('request-images', CACHE_ENTRY)].map(
    (path) => join(store.root, path),
  )
  for (const path of [...copies, join(store.cacheRoot, 'request-images', CACHE_ENTRY)])
    writeFixture(path, data)
  writeFixture(join(dirname(store.fileHostPath(file)), 'notes.txt'), 'not ours')

  const prefix = secret.attachmentId.slice(7, 15)
  const report = { erased: [secret.attachmentId], conversations: ['chat'] }
  assert.deepEqual(await store.erase([prefix], { dryRun: true }), report)
  await store.readImage(secret)
  assert.deepEqual(await store.erase([prefix]), report)
  assert.deepEqual(await store.erase([secret.attachmentId]), report)
  const remainingCopies = findFilesContaining(home, data.subarray(-200, -2))
  assert.deepEqual([remainingCopies, (await store.stats()).cache.count], [[], 0])
  assert.ok(existsSync(join(dirname(store.fileHostPath(file)), 'notes.txt')))
  for (const read of [
    () => store.readImage(secret),
    () => store.readImageRequest(secret, TARGET),
    () => collectChunks(store.readFileStream(file)),
  ])
    await assert.rejects(read, matchError('ATTACHMENT_NOT_FOUND', /has been erased/))
  await store.readImage(other)

  const read = await attachments.readImage(secret)
  const request = await attachments.readImageRequest(secret, TARGET)
  await assertNormalized({ ...read.ref, data: read.data })
  await assertNormalized(request)
  assert.notEqual(request.variantId, originalRequest.variantId)
  assert.deepEqual((await store.doctor()).problems, [])

  await store.saveImage(GPS_PHOTO)
  assert.deepEqual(listFiles(join(store.root, 'erased')), [])
  assert.equal((await attachments.readImageRequest(secret, TARGET)).variantId, originalRequest.variantId)
})

test('a request that is in flight while its image is erased leaves nothing in the cache', async () => {
  const { store } = createTestHome()
  const ref = await store.saveImage({
    data: await createPhoto(2400, 1800).jpeg({ progressive: true }).toBuffer(),
  })
  const requests = [1, 2, 3, 4, 5, 6].map((n) =>
    store.readImageRequest(ref, { ...TARGET, maxPixels: 99_000 + n }),
  )
  await Promise.race(requests)
  await Promise.all([store.erase([ref.attachmentId]), Promise.allSettled(requests)])
  assert.deepEqual(listFiles(store.cacheRoot), [])
})

test('erase deletes nothing unless every id names one object', async () => {
  const { store } = createTestHome()
  const ref = await store.saveImage(createImageInput(1))
  const similarId = ref.attachmentId.replace(/.$/, (digit) => (digit === '0' ? '1' : '0'))
  writeFixture(store.imageHostPath({ attachmentId: similarId }), 'x')
  const refusals = [
    [computeId('unknown'), 'ATTACHMENT_NOT_FOUND'],
    [similarId.slice(0, 30), 'INVALID_ATTACHMENT_REF'],
    ['abcdef0', 'INVALID_ATTACHMENT_REF'],
  ]
  for (const [id, code] of refusals)
    await assert.rejects(store.erase([ref.attachmentId, id]), matchError(code))
  await assert.rejects(store.erase(ref.attachmentId), TypeError)
  assert.equal(listFiles(store.root).length, 2)
})

test('list and doctor report a location in an attached file that is an image', async () => {
  const { store } = createTestHome()
  const file = await store.saveFile(GPS_PHOTO)
  await store.saveFile({ data: Buffer.from('GPSLatitude'), name: 'notes.txt' })
  assert.deepEqual(getSortedIds(await store.list({ withLocation: true })), [file.attachmentId])
  assert.deepEqual((await store.doctor()).withLocation, [file.attachmentId])
})

test('list does not hash objects', async () => {
  const { store } = createTestHome()
  const ref = await store.saveImage(createImageInput(1))
  replaceFile(store.imageHostPath(ref), GPS_PHOTO.data)
  const [{ width, hasLocation }] = await store.list()
  assert.deepEqual([width, hasLocation], [64, true])
})
