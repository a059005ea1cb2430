// Network faults between a store and a healthy server. The tests wait for timeouts, so they run
// concurrently.

import assert from 'node:assert/strict'
import { buffer } from 'node:stream/consumers'
import { after, describe, test } from 'node:test'
import { setTimeout } from 'node:timers/promises'
import {
  computeId,
  createTempDirectory,
  createTestStore,
  flipBit,
  matchError,
  writeInputFile,
} from '../support/stores.mjs'
import { createFaultyStore, interceptOnce, isPut } from './support/faulty-store.mjs'
import { createStoreWithEnv, startMinio } from './support/minio.mjs'
import { forwardRequest, relayResponse, sendError, startThrottledProxy } from './support/network.mjs'
import { createUniqueImage, findUnreadableRefs } from './support/saves.mjs'
import { compileSharedLibrary, getChildScript, startProcess, waitUntil } from './support/system.mjs'

const minio = await startMinio()
after(() => minio.stop())
const multipartFile = { data: Buffer.alloc(9 << 20, 'parts') }
const isCompletion = ({ method, url }) => method === 'POST' && url.includes('uploadId')
const isMultipartStart = ({ url }) => url.endsWith('?uploads=')
const isProbe = ({ headers }) => !headers.authorization
const isListing = ({ url }) => url.includes('list-type')
const isDownload = (request) => request.method === 'GET' && !isListing(request)
const slowLookupLibrary = compileSharedLibrary('slow-lookup')

function defineRecoveryTests() {
  const lateFaults = {
    'a reset': (response) => response.socket.resetAndDestroy(),
    'a 503': (response) => sendError(response, 503, 'SlowDown'),
    'a RequestTimeout': (response) => sendError(response, 400, 'RequestTimeout'),
  }
  for (const [name, injectFault] of Object.entries(lateFaults)) {
    test(`${name} eight seconds into an upload`, async (t) => {
      const injectDelayedFault = (request, response) =>
        buffer(request)
          .then(() => setTimeout(8000))
          .then(() => injectFault(response))
      const { store, createDirectStore, requests } = await createFaultyStore(
        t,
        minio,
        interceptOnce(isPut, injectDelayedFault),
      )
      assert.deepEqual(
        await findUnreadableRefs(createDirectStore(), [await store.saveImage(createUniqueImage('a'))]),
        [],
      )
      assert.equal(requests.filter(isPut).length, 2)
    })
  }

  test('a download that is reset after eight seconds, by resuming at its offset', async (t) => {
    const sendSlowlyThenReset = async (request, response) => {
      const reply = await forwardRequest(request, minio.endpoint)
      const body = await buffer(reply)
      response.writeHead(200, reply.headers)
      for (let offset = 0; offset < 8000; offset += 1000) {
        response.write(body.subarray(offset, offset + 1000))
        await setTimeout(1000)
      }
      response.destroy()
    }
    const { store, createDirectStore, requests } = await createFaultyStore(
      t,
      minio,
      interceptOnce(({ method }) => method === 'GET', sendSlowlyThenReset),
    )
    assert.deepEqual(
      await findUnreadableRefs(store, [await createDirectStore().saveImage(createUniqueImage('a', 50_000))]),
      [],
    )
    assert.match(requests.at(-1).headers.range, /^bytes=8000-/)
  })

  test('a server that answers the liveness check with a late 503 during a slow upload', async (t) => {
    let refusedCount = 0
    const { store, createDirectStore } = await createFaultyStore(t, minio, async (request, response) => {
      if (!request.headers.authorization) {
        await setTimeout(2000)
        return (refusedCount++, sendError(response, 503, 'SlowDown'))
      }
      if (request.method !== 'PUT') return false
      const body = await buffer(request)
      await setTimeout(12_000)
      return relayResponse(await forwardRequest(request, minio.endpoint, body), response)
    })
    assert.deepEqual(
      await findUnreadableRefs(createDirectStore(), [await store.saveImage(createUniqueImage('a'))]),
      [],
    )
    assert.ok(refusedCount > 0)
  })

  const lostReplies = { 'is cut off': (response) => response.destroy(), 'never comes': () => {} }
  for (const [name, dropReply] of Object.entries(lostReplies)) {
    test(`a reply to CompleteMultipartUpload that ${name}`, { timeout: 60_000 }, async (t) => {
      const forwardAndDropReply = async (request, response) => {
        await buffer(await forwardRequest(request, minio.endpoint))
        dropReply(response)
      }
      const { store, createDirectStore, requests } = await createFaultyStore(
        t,
        minio,
        interceptOnce(isCompletion, forwardAndDropReply),
      )
      assert.deepEqual(
        await findUnreadableRefs(createDirectStore(), [await store.saveFile(multipartFile)]),
        [],
      )
      await setTimeout(2000)
      assert.ok(requests.filter(({ method }) => method === 'DELETE').length <= 1, 'the clean-up goes on')
    })
  }
}

function defineThrottlingTests() {
  const THROTTLING_RESPONSES = [
    [503, 'SlowDown'],
    [429, 'TooManyRequests'],
    [409, 'OperationAborted'],
    [409, 'ConditionalRequestConflict'],
  ]

  /** Refuses the requests that satisfy `predicate`, from the first one on, for four seconds. */
  function throttleRequests(predicate, status, code) {
    let startTime
    return async (request, response) => {
      if (!predicate(request)) return false
      startTime ??= Date.now()
      if (Date.now() - startTime > 4000) return false
      await buffer(request)
      return sendError(response, status, code)
    }
  }

  for (const [status, code] of THROTTLING_RESPONSES) {
    test(`an upload survives four seconds of ${status} ${code}`, async (t) => {
      const { store, createDirectStore, requests } = await createFaultyStore(
        t,
        minio,
        throttleRequests(isPut, status, code),
      )
      const ref = await store.saveImage(createUniqueImage('a'))
      assert.deepEqual(await findUnreadableRefs(createDirectStore(), [ref]), [])
      assert.ok(requests.filter(isPut).length <= 8, 'the delays do not grow')
    })
  }

  const multipartSteps = [
    ['start', isMultipartStart, 429, 'TooManyRequests'],
    ['last part', ({ url }) => url.includes('partNumber=2'), 503, 'SlowDown'],
    ['completion', isCompletion, 409, 'OperationAborted'],
    ['completion', isCompletion, 200, 'SlowDown'],
  ]
  for (const [step, predicate, status, code] of multipartSteps) {
    test(`the ${step} of a multipart upload survives ${status} ${code}`, async (t) => {
      const { s3, store, requests } = await createFaultyStore(
        t,
        minio,
        throttleRequests(predicate, status, code),
      )
      await store.saveFile(multipartFile)
      assert.equal((await minio.listKeys(s3.prefix)).length, 1)
      assert.ok(requests.filter(predicate).length > 1)
    })
  }

  const erasureSteps = [
    ['listing', isListing, 503, 'SlowDown'],
    ['lookup', (request) => request.method === 'HEAD' && !isProbe(request), 503, 'SlowDown'],
    ['deletion', ({ method }) => method === 'DELETE', 409, 'OperationAborted'],
  ]
  for (const [step, predicate, status, code] of erasureSteps) {
    test(`the ${step} of an erasure survives ${status} ${code}`, async (t) => {
      const { s3, store, createDirectStore } = await createFaultyStore(
        t,
        minio,
        throttleRequests(predicate, status, code),
      )
      await store.erase([(await createDirectStore().saveImage(createUniqueImage('a'))).attachmentId])
      assert.deepEqual(await minio.listKeys(`${s3.prefix}/objects`), [])
    })
  }

  test('a read survives 503 SlowDown', async (t) => {
    const { store, createDirectStore } = await createFaultyStore(
      t,
      minio,
      throttleRequests(isDownload, 503, 'SlowDown'),
    )
    assert.deepEqual(
      await findUnreadableRefs(store, [await createDirectStore().saveImage(createUniqueImage('a'))]),
      [],
    )
  })

  test('several machines save one image to a server that allows one write a second', async (t) => {
    let lastWriteTime = 0
    const { s3, url } = await createFaultyStore(t, minio, (request, response) => {
      if (!isPut(request)) return false
      if (Date.now() - lastWriteTime < 1000) return sendError(response, 429, 'TooManyRequests')
      lastWriteTime = Date.now()
    })
    const stores = Array.from({ length: 4 }, () => createTestStore({ s3: { ...s3, endpoint: url } }))
    await Promise.all(stores.map((store) => store.saveImage(createUniqueImage('a'))))
    assert.equal((await minio.listKeys(s3.prefix)).length, 1)
  })

  const permanentFailures = [
    ['a 503 from a load balancer', (response) => response.writeHead(503).end(), /unavailable \(503\)/, 12],
    ['a 502', (response) => response.writeHead(502).end(), /\(502\)/, 5],
    [
      'a long Retry-After',
      (response) => sendError(response, 503, 'SlowDown', { 'retry-after': 60 }),
      /overloaded.*SlowDown/,
      1,
    ],
    ['any other 409', (response) => sendError(response, 409, 'FileImmutable'), /FileImmutable/, 1],
  ]
  for (const [name, sendResponse, message, maxAttemptCount] of permanentFailures) {
    test(`a save that keeps getting ${name} fails, with few attempts`, async (t) => {
      const { store, requests } = await createFaultyStore(t, minio, (_, response) => sendResponse(response))
      await assert.rejects(
        store.saveImage(createUniqueImage('a')),
        matchError('ATTACHMENT_WRITE_FAILED', message),
      )
      assert.ok(requests.filter(isPut).length <= maxAttemptCount)
    })
  }

  const abortableCalls = {
    'a read': [isDownload, (store, ref, signal) => store.readImage(ref, signal)],
    'an upload': [isPut, (store, _, signal) => store.saveFile({ data: Buffer.from('a'), signal })],
    'a multipart upload': [
      isMultipartStart,
      (store, _, signal) => store.saveFile({ ...multipartFile, signal }),
    ],
  }
  for (const [name, [predicate, startCall]] of Object.entries(abortableCalls)) {
    test(`an abort ends the back-off of ${name}`, async (t) => {
      const { store, requests } = await createFaultyStore(
        t,
        minio,
        (request, response) =>
          predicate(request) && sendError(response, 503, 'SlowDown', { 'retry-after': 6 }),
      )
      const controller = new AbortController()
      const call = startCall(
        store,
        await createTestStore().saveImage(createUniqueImage('a')),
        controller.signal,
      )
      await waitUntil('the first attempt', () => requests.some(predicate))
      await setTimeout(500)
      const delayEnd = setTimeout(7000, 'the delay has ended')
      controller.abort('abort reason')
      await assert.rejects(Promise.race([call, delayEnd]), (reason) => reason === 'abort reason')
      await delayEnd
      assert.equal(requests.filter(predicate).length, 1)
    })
  }
}

function defineTimeoutTests() {
  test('a server that never answers fails every pending and queued call together', async (t) => {
    const { store, requests } = await createFaultyStore(t, minio, () => true)
    const ref = await createTestStore().saveImage(createUniqueImage('remote'))
    await Promise.all([
      ...Array.from({ length: 100 }, (_, index) =>
        assert.rejects(
          store.saveImage(createUniqueImage(index)),
          matchError('ATTACHMENT_WRITE_FAILED', /no answer/),
        ),
      ),
      assert.rejects(store.readImage(ref), matchError('ATTACHMENT_READ_FAILED', /no answer/)),
    ])
    // One timeout has three probes. A queue that fails in stages would need three for each 32 uploads.
    const probeCount = requests.filter(isProbe).length
    assert.ok(probeCount >= 3 && probeCount < 9, `${probeCount} probes`)
  })

  test('an upload that is delayed by over 15 seconds in total does not time out', async (t) => {
    const s3 = minio.createS3Options()
    const { endpoint, totals } = await startThrottledProxy(t, minio.endpoint)
    const ref = await createTestStore({ s3: { ...s3, endpoint } }).saveImage(
      createUniqueImage('slow', 5 << 20),
    )
    assert.ok(totals.delayMs > 15_000 && totals.bytes < 1.1 * ref.bytes, JSON.stringify(totals))
    assert.deepEqual(await findUnreadableRefs(createTestStore({ s3 }), [ref]), [])
  })

  test('an upload that makes progress needs no answer to a probe', async (t) => {
    const { s3, store, requests } = await createFaultyStore(t, minio, async (request, response) => {
      if (!isPut(request)) return isProbe(request)
      const chunks = []
      const endTime = Date.now() + 15_000
      for await (const chunk of request) {
        chunks.push(chunk)
        if (Date.now() < endTime) await setTimeout(chunk.length / 256)
      }
      return relayResponse(await forwardRequest(request, minio.endpoint, Buffer.concat(chunks)), response)
    })
    await store.saveFile({ data: multipartFile.data.subarray(0, 8 << 20) })
    assert.deepEqual([(await minio.listKeys(s3.prefix)).length, requests.filter(isPut).length], [1, 1])
  })

  const hungRequests = { upload: isPut, listing: isListing, download: isDownload }
  for (const [name, predicate] of Object.entries(hungRequests)) {
    test(`a hung ${name} is retried, although the first probe is lost too`, async (t) => {
      const dropRequest = interceptOnce(predicate, () => {})
      const dropProbe = interceptOnce(isProbe, () => {})
      const { store, requests } = await createFaultyStore(
        t,
        minio,
        async (request) => (await dropRequest(request)) || dropProbe(request),
      )
      await store.saveImage(createUniqueImage('a'))
      const { checked, damaged } = await store.verifyBucket()
      assert.deepEqual([checked, damaged], [1, []])
      const [first, second] = requests.filter(predicate)
      assert.equal(second.url, first.url)
    })
  }

  test('a download that stalls resumes at its offset', async (t) => {
    const sendFirstBytes = async (request, response) => {
      const reply = await forwardRequest(request, minio.endpoint)
      response.writeHead(200, reply.headers).write((await buffer(reply)).subarray(0, 1000))
    }
    const { store, createDirectStore, requests } = await createFaultyStore(
      t,
      minio,
      interceptOnce(isDownload, sendFirstBytes),
    )
    assert.deepEqual(
      await findUnreadableRefs(store, [await createDirectStore().saveImage(createUniqueImage('a'))]),
      [],
    )
    assert.match(requests.findLast(isDownload).headers.range, /^bytes=1000-/)
  })

  test('a save survives a name lookup that fails over to the second name server', async () => {
    const s3 = minio.createS3Options({ endpoint: minio.endpoint.replace('127.0.0.1', 'localhost') })
    const settings = { options: { dshHome: createTempDirectory(), s3 }, steps: [['single', 'a']] }
    const child = startProcess([process.execPath, getChildScript('save'), JSON.stringify(settings)], {
      env: { ...process.env, LD_PRELOAD: slowLookupLibrary },
    })
    await child.exited
    assert.match(child.output(), /LOOKUP localhost/)
    assert.equal((await minio.listKeys(s3.prefix)).length, 1, child.output())
  })

  test('a credential_process may take longer than an unreachable server', async () => {
    const output = writeInputFile(JSON.stringify({ Version: 1, ...(await minio.createSession()) }))
    const AWS_CONFIG_FILE = writeInputFile(
      `[default]\ncredential_process = sh -c 'sleep 14; cat "${output}"'\n`,
    )
    const s3 = minio.createS3Options()
    const env = { AWS_ACCESS_KEY_ID: '', AWS_SECRET_ACCESS_KEY: '', AWS_CONFIG_FILE }
    await createStoreWithEnv(env, s3).saveImage(createUniqueImage('a'))
    assert.equal((await minio.listKeys(s3.prefix)).length, 1)
  })
}

describe('network faults', { concurrency: true, timeout: 90_000 }, () => {
  describe('timeouts', defineTimeoutTests)
  describe('a save or a read survives', defineRecoveryTests)
  describe('throttling', defineThrottlingTests)
})

test('a failed multipart completion is not masked by an older, corrupt object', async (t) => {
  const { s3, store } = await createFaultyStore(
    t,
    minio,
    (request, response) => isCompletion(request) && sendError(response, 404, 'NoSuchUpload'),
  )
  const hex = computeId(multipartFile.data).slice(7)
  await minio.request(
    'PUT',
    `/${s3.prefix}/file-objects/${hex.slice(0, 2)}/${hex}`,
    flipBit(multipartFile.data),
  )
  await assert.rejects(store.saveFile(multipartFile), matchError('ATTACHMENT_WRITE_FAILED', /NoSuchUpload/))
})

test('a read does not wait behind uploads', { timeout: 60_000 }, async (t) => {
  const uploadGate = Promise.withResolvers()
  const { store, createDirectStore, requests } = await createFaultyStore(
    t,
    minio,
    (request) => isPut(request) && uploadGate.promise,
  )
  const ref = await createDirectStore().saveImage(createUniqueImage('read'))
  const saves = Promise.all(
    Array.from({ length: 100 }, (_, index) => store.saveImage(createUniqueImage(index))),
  )
  await waitUntil('the uploads to queue', () => requests.filter(isPut).length >= 32)
  assert.deepEqual(await findUnreadableRefs(store, [ref]), [])
  uploadGate.resolve(false)
  assert.deepEqual(await findUnreadableRefs(createDirectStore(), await saves), [])
})
