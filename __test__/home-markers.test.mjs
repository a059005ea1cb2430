// Erased and unavailable markers, and those that 0.2.0 wrote.

import assert from 'node:assert/strict'
import { existsSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import Plugin from 'dsh-attachment-native/plugin'
import { createImageInput, createTestHome, setFileAge, writeFixture } from './support/homes.mjs'
import { collectChunks, listFiles, matchError, mountPlugin } from './support/stores.mjs'

const ERASED = matchError('ATTACHMENT_NOT_FOUND', /has been erased/)
const MISSING = matchError('ATTACHMENT_NOT_FOUND', /is not in the store/)

const writeLegacyMarker = (store, { attachmentId: id }) =>
  writeFixture(join(store.root, 'erased', id.slice(7, 9), id.slice(7)), '')
const listProblemKinds = async (store, options) =>
  (await store.doctor(options)).problems.map(({ kind }) => kind)

/** Saves the same bytes as an image and as a file, and attaches both. */
async function createHomeWithBothKinds() {
  const { store, home, writeConversation } = createTestHome()
  const input = createImageInput(1, 'a.png')
  const image = await store.saveImage(input)
  const file = await store.saveFile(input)
  writeConversation('chat', [image, file])
  return { store, home, input, image, file, readFile: () => collectChunks(store.readFileStream(file)) }
}

test('saving an erased image as a file leaves the image erased, and the reverse', async () => {
  const { store, input, image, readFile } = await createHomeWithBothKinds()
  await store.erase([image.attachmentId])
  await store.saveFile(input)
  await readFile()
  await assert.rejects(store.readImage(image), ERASED)
  assert.deepEqual(await listProblemKinds(store, { repair: true }), [])

  await store.erase([image.attachmentId])
  await store.saveImage(input)
  await store.readImage(image)
  await assert.rejects(readFile, ERASED)
})

test('repair marks an image as unavailable and not as erased, until it is saved again', async () => {
  const { store, home, input, image } = await createHomeWithBothKinds()
  const attachments = await mountPlugin(Plugin, { dshHome: home })
  rmSync(store.imageHostPath(image))
  await assert.rejects(attachments.readImage(image), /is not in the store/)
  assert.deepEqual(await listProblemKinds(store, { repair: true }), [])
  await assert.rejects(store.readImage(image), MISSING)
  const unavailable = await attachments.readImage(image)

  await store.saveImage(input)
  assert.deepEqual(listFiles(join(store.root, 'unavailable')), [])
  await store.erase([image.attachmentId])
  assert.notEqual((await attachments.readImage(image)).ref.attachmentId, unavailable.ref.attachmentId)
})

test('an object that is only marked as unavailable cannot be erased', async () => {
  const { store, writeConversation } = createTestHome()
  const ref = await store.saveImage(createImageInput(1))
  writeConversation('chat', [ref])
  rmSync(store.imageHostPath(ref))
  await store.doctor({ repair: true })
  await assert.rejects(
    store.erase([ref.attachmentId]),
    matchError('ATTACHMENT_NOT_FOUND', /No store has a copy/),
  )
})

test('a marker of 0.2.0 means erased for both kinds, also after a repair', async () => {
  const { store, input, image, file, readFile } = await createHomeWithBothKinds()
  for (const path of [store.imageHostPath(image), store.fileHostPath(file), join(store.root, 'file-objects')])
    rmSync(path, { recursive: true })
  writeLegacyMarker(store, image)
  assert.deepEqual(await store.doctor({ repair: true }), { problems: [], withLocation: [] })
  await assert.rejects(readFile, ERASED)
  await store.saveFile(input)
  assert.deepEqual(await listProblemKinds(store), [])
  await assert.rejects(store.readImage(image), ERASED)
})

test('a marker of 0.2.0 beside an intact object is reported, and repair clears it', async () => {
  const { store } = createTestHome()
  const ref = await store.saveImage(createImageInput(1))
  const markerPath = writeLegacyMarker(store, ref)
  assert.deepEqual([await listProblemKinds(store), existsSync(markerPath)], [['stale-marker'], true])
  assert.deepEqual([await listProblemKinds(store, { repair: true }), existsSync(markerPath)], [[], false])
  await store.readImage(ref)
})

test('repair never undoes an interrupted erasure', async () => {
  const { store, input, image } = await createHomeWithBothKinds()
  await store.erase([image.attachmentId])
  setFileAge(writeFixture(store.imageHostPath(image), input.data), 1)
  assert.deepEqual(await listProblemKinds(store, { repair: true }), ['incomplete-erasure'])
  await store.erase([image.attachmentId])
  assert.deepEqual(await listProblemKinds(store), [])
})

test('a missing file is a note', async () => {
  const { store, file } = await createHomeWithBothKinds()
  for (const name of ['file-objects', 'files']) rmSync(join(store.root, name), { recursive: true })
  const notes = [{ attachmentId: file.attachmentId, kind: 'missing-file', conversations: ['chat'] }]
  assert.deepEqual(await store.doctor({ repair: true }), { problems: [], withLocation: [], notes })
})
