import assert from 'node:assert/strict'
import { existsSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { createStore } from 'dsh-attachment-native'
import sharp from 'sharp'
import { createPng } from './support/containers.mjs'
import { readEncodedFixture } from './support/converted.mjs'
import {
  createImageInput,
  getObjectPath,
  getSortedIds,
  getTrashPath,
  moveToTrash,
  setFileAge,
} from './support/homes.mjs'
import { createPhoto } from './support/images.mjs'
import { GPS_EXIF } from './support/metadata.mjs'
import { startPageHost } from './support/page-host.mjs'
import { assertSameBytes, createTempDirectory, listFiles } from './support/stores.mjs'

const describeFiles = (directory) =>
  listFiles(directory).map((path) => [path, statSync(join(directory, path)).mtimeMs])

const getRowNames = ({ rows }) =>
  rows.map(({ group, object }) => [group, object.names[0]].filter(Boolean).join('/'))

test('no route answers a request without credentials, and no GET changes a file', async (t) => {
  const { store, home, routes, origin, request } = await startPageHost(t)
  const [kept, trashed] = await store.saveImages([createImageInput(1), createImageInput(2)])
  moveToTrash(store, trashed, 40)
  setFileAge(getObjectPath(store, kept), 400)
  const filesBefore = describeFiles(home)

  assert.ok(routes.size >= 12)
  const body = JSON.stringify({ ids: [kept.attachmentId], confirmed: [kept.attachmentId] })
  for (const { path, methods } of routes.values()) {
    const post = methods.includes('POST') && {
      method: 'POST',
      body,
      headers: { 'content-type': 'application/json' },
    }
    assert.equal((await fetch(`${origin}${path}?id=${kept.attachmentId}`, { ...post })).status, 401, path)
    for (const { attachmentId: id } of [kept, trashed]) {
      const response = await request(`${path.split('/').at(-1)}?id=${id}&ids=${id}&confirmed=${id}`)
      const isMissing = post || (path.endsWith('preview') && id === trashed.attachmentId)
      assert.equal(response.status, isMissing ? 404 : 200, path)
    }
  }
  assert.deepEqual(describeFiles(home), filesBefore)
})

test('routes take ids, and reject paths and malformed bodies', async (t) => {
  const { store, request, postEvents } = await startPageHost(t)
  const ref = await store.saveImage(createImageInput(1))
  const path = getObjectPath(store, ref)
  for (const id of [path, '../../cordis.patch.yml', '', ref.attachmentId.slice(0, 20)]) {
    assert.equal((await request(`preview?${new URLSearchParams({ id })}`)).status, 400, id)
    assert.equal((await request('erase', { ids: [id], confirmed: [ref.attachmentId] })).status, 400, id)
  }
  assert.equal((await request('erase', { ids: [ref.attachmentId] })).status, 400)
  assert.equal((await request('cleanup', {})).status, 400)
  assert.equal((await request('check', [])).status, 400)
  assert.equal((await request('check', {}, { body: '{' })).status, 400)
  const formHeaders = { cookie: 'session=test', 'content-type': 'text/plain' }
  assert.equal((await request('repair', {}, { headers: formHeaders })).status, 415)
  assert.match((await postEvents('gallery', { order: 'colour' })).error.message, /query\.order must be/)
  assert.match((await postEvents('gallery', { search: 1 })).error.message, /query\.search must be a string/)
  assert.ok(existsSync(path))
})

test('the gallery groups, sorts, searches, filters and pages', async (t) => {
  const { store, writeConversation, post } = await startPageHost(t)
  const refs = await store.saveImages(
    ['b.png', 'Ä.png', undefined].map((name, index) => createImageInput(index, name)),
  )
  const located = await createPhoto(64, 48).withExif(GPS_EXIF).jpeg().toBuffer()
  refs.push(await store.saveFile({ data: located, name: 'C.jpg' }))
  refs.forEach((ref, index) => setFileAge(getObjectPath(store, ref), index + 1))
  writeConversation('old', [refs[0], refs[1]], { title: 'Old', createdAt: 1e12 })
  writeConversation('new', [refs[0], refs[3]], { title: 'New', createdAt: 2e12 })

  const page = await post('gallery', {})
  assert.deepEqual(getRowNames(page), ['new/b.png', 'new/C.jpg', 'old/b.png', 'old/Ä.png', ''])
  assert.deepEqual([page.rowCount, page.objectCount], [5, 4])
  assert.equal(
    page.bytes,
    refs.reduce((sum, { bytes }) => sum + bytes, 0),
  )
  assert.deepEqual(
    (await post('gallery', { order: 'date' })).rows.map(({ object }) => object),
    await store.list(),
  )
  for (const [query, expected] of [
    [{ offset: 1, limit: 2 }, ['new/C.jpg', 'old/b.png']],
    [{ offset: 5 }, []],
    [{ order: 'name' }, ['b.png', 'C.jpg', 'Ä.png', '']],
    [{ order: 'size', limit: 1 }, ['C.jpg']],
    [{ search: ' ä.P' }, ['old/Ä.png']],
    [{ search: refs[3].attachmentId.slice(7, 19) }, ['new/C.jpg']],
    [{ withLocation: true }, ['new/C.jpg']],
    [{ withoutConversation: true }, ['']],
    [{ withoutConversation: true, withLocation: true }, []],
  ])
    assert.deepEqual(getRowNames(await post('gallery', query)), expected, JSON.stringify(query))
  assert.deepEqual(
    (await post('gallery', { offset: 1, limit: 1 })).conversations.map(({ title }) => title),
    ['New'],
  )

  await store.saveImage(createImageInput(9))
  assert.equal((await post('gallery', {})).objectCount, 4, 'later pages reuse the scan')
  assert.equal((await post('gallery', { rescan: true })).objectCount, 5)
})

test('a preview is a small image that no cache keeps, and other files have none', async (t) => {
  const { store, request } = await startPageHost(t)
  const data = await createPhoto(1200, 900).jpeg().toBuffer()
  const photo = await store.saveImage({ data })
  const saveFile = (bytes) => store.saveFile({ data: bytes, name: 'file' })
  const heic = await saveFile(readEncodedFixture('plain.heic'))
  const getPreview = ({ attachmentId }, size = 'thumbnail') =>
    request(`preview?id=${attachmentId}&size=${size}`)

  const response = await getPreview(photo)
  assert.match(response.headers.get('cache-control'), /no-store/)
  const { width, height } = await sharp(await response.bytes()).metadata()
  assert.deepEqual([width, height], [320, 240])
  assertSameBytes(await (await getPreview(photo, 'full')).bytes(), data)
  for (const size of ['thumbnail', 'full']) {
    const converted = await getPreview(heic, size)
    const { format } = await sharp(await converted.bytes()).metadata()
    assert.match(format, /^(png|jpeg)$/)
    assert.equal(converted.headers.get('content-type'), `image/${format}`)
  }
  assert.equal(existsSync(store.cacheRoot), false)

  const oversized = createPng(60_000, 1, Buffer.alloc(3))
  oversized.writeUInt32BE(60_000, 20)
  for (const bytes of [Buffer.from('<svg xmlns="http://www.w3.org/2000/svg"><script/></svg>'), oversized])
    assert.equal((await getPreview(await saveFile(bytes), 'full')).status, 422)
})

test('erase takes the confirmed family, and its preview goes', async (t) => {
  const { store, consumer, writeConversation, post, postEvents, request } = await startPageHost(t)
  const data = await createPhoto(400, 300).jpeg().toBuffer()
  const capture = await consumer.attachments.saveImage({ data, name: 'capture.jpg' })
  const resized = await consumer.attachments.readImageRequest(capture, { maxPixels: 10_000, maxBytes: 1e6 })
  const screenshot = await consumer.attachments.saveImage({ data: resized.data })
  writeConversation('chat', [screenshot], { title: 'Chat' })
  const ids = [screenshot.attachmentId]

  const plan = await post('plan-erase', { ids })
  assert.deepEqual(plan.report.related, [capture.attachmentId])
  assert.deepEqual(plan.report.conversations, ['chat'])
  assert.ok((await postEvents('erase', { ids, confirmed: ids })).error)
  assert.equal((await store.list()).length, 2)

  const { report } = await post('erase', { ids, confirmed: plan.report.erased })
  assert.deepEqual(report.erased, getSortedIds([capture, screenshot]))
  assert.deepEqual(await store.list(), [])
  assert.equal((await request(`preview?id=${capture.attachmentId}`)).status, 404)
})

test('clean up changes only what its plan listed, and a refusal has a cause and a remedy', async (t) => {
  const { store, writeConversation, post, postEvents } = await startPageHost(t)
  const [used, unused, later, expired] = await store.saveImages(
    [1, 2, 3, 4].map((number) => createImageInput(number)),
  )
  for (const ref of [used, unused]) setFileAge(getObjectPath(store, ref), 40)
  moveToTrash(store, expired, 31)
  const { error } = await postEvents('plan-cleanup')
  assert.deepEqual(
    error.gaps.map(({ kind }) => kind),
    ['no-logs'],
  )
  assert.ok(error.message.endsWith(`${error.gaps[0].message} ${error.gaps[0].remedy}`))

  writeConversation('chat', [used])
  const { result: plan, progress } = await postEvents('plan-cleanup')
  assert.deepEqual(getSortedIds(plan.report.collected), [unused.attachmentId])
  assert.deepEqual(plan.details.dropped, [expired.attachmentId])
  assert.equal(progress[0], 0)
  assert.ok(existsSync(getObjectPath(store, unused)))

  setFileAge(getObjectPath(store, later), 40)
  await post('cleanup', { confirmed: [unused.attachmentId, expired.attachmentId] })
  assert.deepEqual(getSortedIds(await store.list()), getSortedIds([used, later]))
  await post('cleanup', { confirmed: [], emptyTrash: true })
  assert.ok(existsSync(getTrashPath(store, expired)))
  await post('cleanup', { confirmed: [expired.attachmentId], emptyTrash: true })
  assert.deepEqual(
    [unused, expired].map((ref) => existsSync(getTrashPath(store, ref))),
    [true, false],
  )
})

test('an aborted request cancels its operation', async (t) => {
  const { store, writeConversation, routes } = await startPageHost(t)
  const ref = await store.saveImage(createImageInput(1))
  setFileAge(getObjectPath(store, ref), 40)
  writeConversation('chat', ['text'])
  const response = await routes.get('/api/attachment-native/cleanup').fetch(
    new Request('http://host.invalid', {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ confirmed: [ref.attachmentId] }),
      signal: AbortSignal.abort(),
    }),
  )
  assert.match(await response.text(), /"error".*aborted/)
  assert.ok(existsSync(getObjectPath(store, ref)))
})

test('check reports problems, and only repair changes them', async (t) => {
  const { store, writeConversation, post, get } = await startPageHost(t)
  const [trashed, lost] = await store.saveImages([createImageInput(1), createImageInput(2)])
  writeConversation('chat', [trashed, lost])
  moveToTrash(store, trashed, 1)
  rmSync(getObjectPath(store, lost))
  assert.deepEqual((await post('check')).report, await store.doctor())
  assert.deepEqual((await get('stats')).trash, { count: 1, bytes: trashed.bytes })

  const { report, details } = await post('repair')
  assert.deepEqual(
    [report.problems, details.restored, details.dropped],
    [[], [trashed.attachmentId], [lost.attachmentId]],
  )
})

test('the routes follow a store that the row moves, with the logs of the harness home', async (t) => {
  const { home, applyNativeRow, writeConversation, post, get } = await startPageHost(t)
  const movedStore = createStore({ dshHome: createTempDirectory() })
  writeConversation('chat', [await movedStore.saveImage(createImageInput(1, 'a.png'))])
  writeFileSync(join(home, 'cordis.patch.yml'), '[]')
  await applyNativeRow({ config: { dshHome: join(movedStore.root, '..', '..') } })
  assert.deepEqual(await get('status'), { isServing: true, root: movedStore.root })
  assert.deepEqual(getRowNames(await post('gallery', {})), ['chat/a.png'])
})

test('after a fallback the status gives the cause, and maintenance is unavailable', async (t) => {
  const { applyNativeRow, get, request } = await startPageHost(t)
  await applyNativeRow({ disabled: true })
  assert.deepEqual(await get('status'), { isServing: false, cause: 'disabled' })
  await applyNativeRow({ config: { alowWebp: false } })
  const message = 'options.alowWebp is not a known option.'
  assert.deepEqual(await get('status'), { isServing: false, cause: 'config', message })
  assert.equal((await request('erase', { ids: [], confirmed: [] })).status, 503)
})

test("switching the page's row off removes its routes and its command, and leaves the backend", async (t) => {
  const { applyNativeRow, routes, commands, consumer } = await startPageHost(t)
  await applyNativeRow({}, { disabled: true })
  assert.deepEqual([routes.size, commands.size, consumer.startCount], [0, 0, 1])
  assert.equal(consumer.attachments.imageLimits.maxImagePixels, 2 ** 28)
})
