// Erasures and saves that run while an upload of the same object is pending.

import assert from 'node:assert/strict'
import { createHash } from 'node:crypto'
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { after, describe, test } from 'node:test'
import { createTestStore, getHomeDirectory, matchError } from '../support/stores.mjs'
import { createFaultyStore, interceptOnce, isPut } from './support/faulty-store.mjs'
import { startMinio } from './support/minio.mjs'
import { forwardRequest, relayResponse, sendError } from './support/network.mjs'
import { createUniqueImage, findUnreadableRefs } from './support/saves.mjs'
import { waitUntil } from './support/system.mjs'

const minio = await startMinio()
after(() => minio.stop())
const input = createUniqueImage('a')
const hex = createHash('sha256').update(input.data).digest('hex')
const ERASED_DURING_SAVE = matchError('ATTACHMENT_WRITE_FAILED', /was erased during the save\.$/)

/** Saves `input` with `method`, starts a second save, and erases the object while its `PUT` is blocked. */
async function eraseDuringUpload(t, method) {
  const [uploadStart, uploadGate] = [Promise.withResolvers(), Promise.withResolvers()]
  const { s3, store, createDirectStore } = await createFaultyStore(t, minio, (request) => {
    if (!isPut(request) || !request.url.includes('objects/')) return false
    uploadStart.resolve()
    return uploadGate.promise
  })
  const { attachmentId } = await createDirectStore()[method](input)
  const pendingSave = store[method](input)
  await uploadStart.promise
  if (method === 'saveImage') await waitForLocalImage(store)
  await store.erase([attachmentId])
  return { s3, store, pendingSave, resumeUpload: () => uploadGate.resolve(false) }
}

function waitForLocalImage(store) {
  const path = join(getHomeDirectory(store), 'attachments/v1/objects', hex.slice(0, 2), hex)
  return waitUntil(path, () => existsSync(path))
}

for (const method of ['saveImage', 'saveFile']) {
  test(`${method} fails and deletes its upload if the object is erased meanwhile`, async (t) => {
    const { s3, pendingSave, resumeUpload } = await eraseDuringUpload(t, method)
    resumeUpload()
    await assert.rejects(pendingSave, ERASED_DURING_SAVE)
    const directories = (await minio.listKeys(s3.prefix)).map((key) => key.split('/')[1])
    assert.deepEqual(directories.toSorted(), ['erased', 'erased-files'])
  })
}

test('a save that starts after the erasure, and joins the earlier upload, keeps its object', async (t) => {
  const { s3, store, pendingSave, resumeUpload } = await eraseDuringUpload(t, 'saveImage')
  const laterSave = store.saveImage(input)
  await waitForLocalImage(store)
  resumeUpload()
  // It resolves if the later save has already cleared the markers.
  await pendingSave.catch(() => {})
  assert.deepEqual(await findUnreadableRefs(createTestStore({ s3 }), [await laterSave]), [])
})

describe('concurrent saves of the same bytes', () => {
  const isMarkerLookup = ({ method, url }) => method === 'HEAD' && url.includes('/erased-files/')

  /** Starts three saves, and holds the upload of the first until `finishUpload` is called with an interceptor. */
  async function startJoinedSaves(t, signal) {
    const uploadGate = Promise.withResolvers()
    const holdUpload = async (request, response) => (await uploadGate.promise)(request, response)
    const faultyStore = await createFaultyStore(t, minio, interceptOnce(isPut, holdUpload))
    const { store, requests } = faultyStore
    const saveFile = (options) => store.saveFileStream({ data: [Buffer.from('same')], ...options })
    const saves = [saveFile({ signal })]
    await waitUntil('the first upload', () => requests.some(isPut))
    saves.push(saveFile({ name: 'b' }), saveFile({ name: 'c' }))
    // A save looks for its marker and starts its upload together.
    await waitUntil('the other saves', () => requests.filter(isMarkerLookup).length === 3)
    return { ...faultyStore, results: Promise.allSettled(saves), finishUpload: uploadGate.resolve }
  }

  async function assertOutcome({ s3, requests, results }, expectedStatuses, expectedUploadCount) {
    assert.deepEqual(
      (await results).map(({ status }) => status),
      expectedStatuses,
    )
    assert.equal(requests.filter(isPut).length, expectedUploadCount)
    assert.equal((await minio.listKeys(s3.prefix)).length, expectedStatuses.includes('fulfilled') ? 1 : 0)
  }

  test('share one upload', async (t) => {
    const saves = await startJoinedSaves(t)
    saves.finishUpload(async (request, response) =>
      relayResponse(await forwardRequest(request, minio.endpoint), response),
    )
    await assertOutcome(saves, Array(3).fill('fulfilled'), 1)
  })

  test('share its failure', async (t) => {
    const saves = await startJoinedSaves(t)
    saves.finishUpload((_, response) => sendError(response, 403, 'AccessDenied'))
    await assertOutcome(saves, Array(3).fill('rejected'), 1)
  })

  test('survive the abort of the save that uploads', async (t) => {
    const controller = new AbortController()
    const saves = await startJoinedSaves(t, controller.signal)
    controller.abort()
    await assertOutcome(saves, ['rejected', 'fulfilled', 'fulfilled'], 2)
  })

  test('upload again if the object was deleted before the response arrived', async (t) => {
    const { s3, results, finishUpload } = await startJoinedSaves(t)
    finishUpload((_, response) => response.writeHead(200, { etag: '"a"' }).end())
    await results
    assert.equal((await minio.listKeys(s3.prefix)).length, 1)
  })
})
