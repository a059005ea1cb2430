// erase, doctor and gc on a home whose durable copy is in a bucket.

import assert from 'node:assert/strict'
import { createHash } from 'node:crypto'
import { readFileSync, rmSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { after, test } from 'node:test'
import Plugin from 'dsh-attachment-native/plugin'
import { runCli } from '../support/cli.mjs'
import {
  createImageInput,
  createTestHome,
  findFilesContaining,
  getSortedIds,
  setFileAge,
  writeFixture,
} from '../support/homes.mjs'
import { writeProfile } from '../support/logs.mjs'

import {
  assertSameBytes,
  collectChunks,
  flipBit,
  listFiles,
  matchError,
  mountPlugin,
  replaceFile,
} from '../support/stores.mjs'
import { startMinio } from './support/minio.mjs'
import { findFreePort } from './support/system.mjs'

const minio = await startMinio()
after(() => minio.stop())

const { createS3Options } = minio
const formatMarkerKeys = (s3, ref) =>
  ['erased-files', 'erased'].map((directory) => formatKey(s3, directory, ref))
const formatKey = ({ prefix }, directory, { attachmentId: id }) =>
  `${prefix}/${directory}/${id.slice(7, 9)}/${id.slice(7)}`
const ERASED = matchError('ATTACHMENT_NOT_FOUND', /has been erased/)

/** A home whose profile `web` names the bucket, and the command line for that profile. */
function createMachine(s3) {
  const testHome = createTestHome({ s3 })
  writeProfile(testHome.home, 'web', [{ id: 'attachment-native', config: { s3 } }])
  function runJsonCommand(...args) {
    const { status, stdout, stderr } = runCli([
      ...args,
      '--home',
      testHome.home,
      '--profile',
      'web',
      '--json',
    ])
    assert.equal(status, 0, stdout + stderr)
    return JSON.parse(stdout)
  }
  return { ...testHome, runJsonCommand }
}

test('erase takes an object out of the bucket and leaves a marker, which push respects', async () => {
  const s3 = createS3Options()
  const [eraser, holder, newcomer] = [createMachine(s3), createMachine(s3), createMachine(s3)]
  const { data } = createImageInput(1)
  const [secret, other] = await eraser.store.saveImages([{ data }, createImageInput(2)])
  const file = await eraser.store.saveFile({ data, name: 'copy.png' })
  await holder.store.readImage(secret)

  assert.deepEqual(
    eraser.runJsonCommand('erase', secret.attachmentId.slice(7, 15), '--yes').erased,
    getSortedIds([secret]),
  )
  const expectedKeys = [...formatMarkerKeys(s3, secret), formatKey(s3, 'objects', other)]
  assert.deepEqual(
    [await minio.listKeys(s3.prefix), findFilesContaining(eraser.home, data)],
    [expectedKeys, []],
  )
  for (const { store } of [eraser, newcomer]) {
    await assert.rejects(store.readImage(secret), ERASED)
    await assert.rejects(collectChunks(store.readFileStream(file)), ERASED)
  }
  const attachments = await mountPlugin(Plugin, { dshHome: newcomer.home, s3: s3 })
  assert.notEqual((await attachments.readImage(secret)).ref.attachmentId, secret.attachmentId)

  // Another machine's copy is out of reach, but it does not return to the bucket.
  assert.equal(findFilesContaining(holder.home, data).length, 1)
  const { bytes, erased } = holder.runJsonCommand('push')
  assert.deepEqual([bytes, erased, await minio.listKeys(s3.prefix)], [0, [secret.attachmentId], expectedKeys])
  assert.deepEqual(
    holder.runJsonCommand('doctor').notes.map(({ kind }) => kind),
    ['erased-in-bucket'],
  )

  await eraser.store.saveImage({ data })
  assert.deepEqual(await minio.listKeys(s3.prefix), [
    formatKey(s3, 'erased-files', secret),
    ...[secret, other].map((ref) => formatKey(s3, 'objects', ref)).toSorted(),
  ])
  assertSameBytes((await newcomer.store.readImage(secret)).data, data)
})

test('erase reaches an object that only the bucket has', async () => {
  const s3 = createS3Options()
  const ref = await createMachine(s3).store.saveImage(createImageInput(1))
  createMachine(s3).runJsonCommand('erase', ref.attachmentId.slice(7, 15), '--yes')
  assert.deepEqual(await minio.listKeys(s3.prefix), formatMarkerKeys(s3, ref))
})

test('while the bucket is unreachable, erase and repair refuse and change nothing', async () => {
  const s3 = createS3Options()
  const { store, home, writeConversation, runJsonCommand } = createMachine(s3)
  const [secret, damaged] = await store.saveImages([createImageInput(1), createImageInput(2)])
  writeConversation('chat', [secret, damaged])
  replaceFile(store.imageHostPath(damaged), 'damaged')
  const { store: offline } = createTestHome({
    dshHome: home,
    s3: { ...s3, endpoint: `http://127.0.0.1:${await findFreePort()}` },
  })

  await Promise.all([
    assert.rejects(
      offline.erase([secret.attachmentId]),
      matchError('ATTACHMENT_WRITE_FAILED', /s3:.* cannot be reached/),
    ),
    assert.rejects(offline.doctor({ repair: true }), matchError('ATTACHMENT_READ_FAILED')),
  ])
  assert.deepEqual(
    listFiles(store.root).map((path) => path.split('/')[0]),
    ['buckets', 'objects', 'objects'],
  )
  runJsonCommand('erase', secret.attachmentId, '--yes')
  assert.deepEqual(await minio.listKeys(s3.prefix), [
    ...formatMarkerKeys(s3, secret),
    formatKey(s3, 'objects', damaged),
  ])
})

test('doctor --repair takes a good copy from the bucket, and marks only what has none', async () => {
  const s3 = createS3Options()
  const { store, writeConversation, runJsonCommand } = createMachine(s3)
  const refs = await store.saveImages([1, 2, 3].map((number) => createImageInput(number)))
  const [damaged, unrecoverable, remoteOnly] = refs
  writeConversation('chat', refs)
  replaceFile(store.imageHostPath(damaged), flipBit(createImageInput(1).data))
  replaceFile(store.imageHostPath(unrecoverable), flipBit(createImageInput(2).data))
  await minio.request('PUT', `/${formatKey(s3, 'objects', unrecoverable)}`, flipBit(createImageInput(2).data))
  rmSync(store.imageHostPath(remoteOnly))
  assert.deepEqual(getSortedIds((await store.doctor()).problems), getSortedIds([damaged, unrecoverable]))

  assert.deepEqual(runJsonCommand('doctor', '--repair').problems, [])
  assertSameBytes(readFileSync(store.imageHostPath(damaged)), createImageInput(1).data)
  assertSameBytes((await store.readImage(remoteOnly)).data, createImageInput(3).data)
  await assert.rejects(store.readImage(unrecoverable), matchError('ATTACHMENT_NOT_FOUND', /not in the store/))
  // Another machine may still have a good copy to push, so the bucket gets no marker.
  assert.deepEqual(
    await minio.listKeys(s3.prefix),
    refs.map((ref) => formatKey(s3, 'objects', ref)).toSorted(),
  )
})

test('gc never collects the bucket', async () => {
  const s3 = createS3Options()
  const { store, writeConversation, runJsonCommand } = createMachine(s3)
  const ref = await store.saveImage(createImageInput(1))
  writeConversation('chat', ['no images'])
  assert.deepEqual(
    getSortedIds(runJsonCommand('gc', '--apply', '--older-than', '0', '--empty-trash').collected),
    getSortedIds([ref]),
  )
  assert.deepEqual(await minio.listKeys(s3.prefix), [formatKey(s3, 'objects', ref)])
})

test("erase reaches every profile's bucket and prefix without being given them", async () => {
  const { store, home } = createTestHome()
  const buckets = [createS3Options(), createS3Options()]
  const ref = await store.saveImage(createImageInput(1))
  for (const [index, s3] of buckets.entries()) {
    writeProfile(home, `profile-${index}`, [{ id: 'attachment-native', config: { s3 } }])
    await createTestHome({ s3 }).store.saveImage(createImageInput(1))
  }
  assert.equal((await store.erase([ref.attachmentId])).versionedBuckets, undefined)
  for (const s3 of buckets) assert.deepEqual(await minio.listKeys(s3.prefix), formatMarkerKeys(s3, ref))
})

test('erase on another machine takes the source of a derived image, saved before or after the push', async () => {
  for (const isPushed of [false, true]) {
    const s3 = createS3Options()
    const { store, home } = createTestHome(isPushed ? {} : { s3 })
    const source = await store.saveImage(createImageInput(1))
    const { data } = await store.readImageRequest(source, { maxPixels: 99, maxBytes: 9999 })
    const derived = await store.saveImage({ data })
    if (isPushed) await createTestHome({ dshHome: home, s3 }).store.push()
    const { erased } = await createMachine(s3).store.erase([derived.attachmentId])
    assert.deepEqual(erased, getSortedIds([source, derived]))
    assert.deepEqual(await minio.listKeys(`${s3.prefix}/objects`), [])
  }
})

test('doctor finds a damaged bucket copy, and repair replaces it with a local one', async () => {
  const s3 = createS3Options()
  const { store, writeConversation } = createMachine(s3)
  const [truncated, flipped] = await store.saveImages([createImageInput(1), createImageInput(2)])
  writeConversation('chat', [truncated, flipped])
  await minio.request('PUT', `/${formatKey(s3, 'objects', truncated)}`, 'short')
  await minio.request('PUT', `/${formatKey(s3, 'objects', flipped)}`, flipBit(createImageInput(2).data))
  rmSync(store.imageHostPath(flipped))
  assert.deepEqual(getSortedIds((await store.doctor()).problems), getSortedIds([truncated, flipped]))
  assert.deepEqual((await store.doctor({ repair: true })).problems, [])
  assert.deepEqual(getSortedIds((await store.verifyBucket()).damaged), getSortedIds([flipped]))
})

test('an unavailable marker blocks neither a fetch nor a push', async () => {
  const s3 = createS3Options()
  const desktop = createTestHome()
  const laptop = createMachine(s3)
  const ref = await desktop.store.saveImage(createImageInput(1))
  laptop.writeConversation('chat', [ref])
  await laptop.store.doctor({ repair: true })
  assert.equal(listFiles(join(laptop.store.root, 'unavailable')).length, 1)
  await createTestHome({ dshHome: desktop.home, s3 }).store.push()
  await laptop.store.readImage(ref)
  assert.deepEqual(listFiles(join(laptop.store.root, 'unavailable')), [])
})

test('repair ends an erasure only after a save, and never because of a push', async () => {
  const s3 = createS3Options()
  const { store, home, writeConversation } = createTestHome()
  const ref = await store.saveImage(createImageInput(1))
  writeConversation('chat', [ref])
  await store.erase([ref.attachmentId])
  const otherMachine = createTestHome()
  await otherMachine.store.saveImage(createImageInput(1))
  await createTestHome({ dshHome: otherMachine.home, s3 }).store.push()

  const connected = createTestHome({ dshHome: home, s3 }).store
  assert.equal((await connected.doctor({ repair: true })).problems[0].kind, 'incomplete-erasure')
  await assert.rejects(connected.readImage(ref), ERASED)
  await connected.erase([ref.attachmentId])
  await createMachine(s3).store.saveImage(createImageInput(1))
  assert.deepEqual((await connected.doctor({ repair: true })).problems, [])
  await connected.readImage(ref)
})

test('repair keeps an erasure by 0.2.0 when another machine pushes the object', async () => {
  const s3 = createS3Options()
  const { store, writeConversation } = createMachine(s3)
  const ref = await createMachine(s3).store.saveImage(createImageInput(1))
  writeConversation('chat', [ref])
  setFileAge(writeFixture(formatKey({ prefix: store.root }, 'erased', ref), ''), 1)
  assert.equal((await store.doctor({ repair: true })).problems[0].kind, 'incomplete-erasure')
  await assert.rejects(store.readImage(ref), ERASED)
})

test('erase covers a bucket that a save or a push wrote to, and that no profile names', async () => {
  for (const isPushed of [false, true]) {
    const s3 = createS3Options()
    const { store, home } = createTestHome()
    const connected = createTestHome({ dshHome: home, s3 }).store
    const ref = await (isPushed ? store : connected).saveImage(createImageInput(1))
    if (isPushed) await connected.push()
    await store.erase([ref.attachmentId])
    assert.deepEqual(await minio.listKeys(s3.prefix), formatMarkerKeys(s3, ref))
  }
})

test('erase refuses and names the record of a bucket that it cannot reach', async () => {
  const offline = {
    bucket: 'images',
    endpoint: `http://127.0.0.1:${await findFreePort()}`,
    region: 'us-east-1',
  }
  for (const s3 of [offline, { bucket: 'images' }]) {
    const { store } = createTestHome()
    const ids = [(await store.saveImage(createImageInput(1))).attachmentId]
    const record = JSON.stringify(s3)
    const hex = createHash('sha256').update(record).digest('hex')
    const recordPath = writeFixture(join(store.root, 'buckets', hex.slice(0, 2), hex), record)
    await assert.rejects(
      store.erase(ids),
      matchError('ATTACHMENT_WRITE_FAILED', new RegExp(`delete ".*${hex}"`)),
    )
    rmSync(recordPath)
    assert.deepEqual((await store.erase(ids)).erased, ids)
  }
})

test('doctor replaces a damaged bucket copy that has the right length', async () => {
  const s3 = createS3Options()
  const { store, writeConversation } = createMachine(s3)
  const ref = await store.saveImage(createImageInput(1))
  writeConversation('chat', [ref])
  await minio.request('PUT', `/${formatKey(s3, 'objects', ref)}`, flipBit(createImageInput(1).data))
  assert.equal((await store.doctor()).problems[0].kind, 'damaged')
  await store.doctor({ repair: true })
  assert.deepEqual((await store.verifyBucket()).damaged, [])
})

test('push refuses if the store is behind a dangling symlink', async () => {
  const { store, home } = createMachine(createS3Options())
  symlinkSync(join(home, 'absent'), join(home, 'attachments'))
  await assert.rejects(store.push(), matchError('ATTACHMENT_WRITE_FAILED', /^Nothing was uploaded.*dangling/))
})

// Versioning cannot be switched off again, so this test is the last.
test('erase names a versioned bucket, also for an object that predates the versioning', async () => {
  const s3 = createS3Options()
  const { store, home } = createMachine(s3)
  const older = await store.saveImage(createImageInput(1))
  await minio.request(
    'PUT',
    '?versioning',
    '<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>',
  )
  const newer = await store.saveImage(createImageInput(2))
  const { versionedBuckets } = await store.erase([newer.attachmentId], { dryRun: true })
  assert.deepEqual(versionedBuckets, [`s3://${s3.bucket}/${s3.prefix} at ${s3.endpoint}`])
  assert.match(runCli(['erase', older.attachmentId, '--yes', '--home', home]).stdout, /is versioned/)
})
