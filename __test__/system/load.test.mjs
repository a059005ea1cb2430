import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { setTimeout } from 'node:timers/promises'
import { createPhoto } from '../support/images.mjs'
import { createTempDirectory, createTestStore, getHomeDirectory, writeInputFile } from '../support/stores.mjs'
import { createUniqueImage, populateStore } from './support/saves.mjs'
import { compileSharedLibrary, runChild, runCommand, SCALE } from './support/system.mjs'
import { countFileOperations } from './support/trace.mjs'

const formatReport = (value) =>
  JSON.stringify(value, (_, number) => (typeof number === 'number' ? Number(number.toFixed(2)) : number))

const hugeJpegPath = writeInputFile(await createPhoto(8000, 8000).jpeg({ quality: 60 }).toBuffer())

test('mixed calls with aborts leak no memory, descriptors, threads or listeners', (t) => {
  const settings = {
    dshHome: createTempDirectory(),
    callCount: 100_000 * SCALE,
    mallocAddon: compileSharedLibrary('malloc-usage'),
  }
  // Blocks in malloc's per-thread caches would count as allocated.
  const env = { ...process.env, GLIBC_TUNABLES: 'glibc.malloc.tcache_count=0' }
  const report = runChild('mixed-load', settings, { env })
  t.diagnostic(formatReport(report))
  const { before, after, outcomes, warnings, listeners } = report
  assert.deepEqual(Object.keys(outcomes).toSorted(), ['INVALID_IMAGE', 'aborted', 'done'])
  assert.deepEqual([after.descriptors, listeners, warnings], [before.descriptors, 0, []])
  assert.ok(after.threads < 80)
  assert.ok(after.heap - before.heap < 2 && after.allocated - before.allocated < 1)
  // RSS also counts memory that the allocator retains for reuse, which is bounded.
  assert.ok(after.rss - before.rss < 64)
})

test('a batch of twenty 64 MP images uses only the memory of the jobs in flight', (t) => {
  const copiesMib = (20 * readFileSync(hugeJpegPath).length) / 2 ** 20
  for (const normalize of [false, true]) {
    const options = { dshHome: createTempDirectory(), normalize, imageCompressionConcurrency: 2 }
    const [single, batch] = [1, 20].map((copies) =>
      runChild('save-copies', { options, file: hugeJpegPath, copies }),
    )
    t.diagnostic(formatReport({ normalize, single, batch, copiesMib }))
    assert.equal(batch.result, 'saved')
    // The encoded inputs are copied at the call, and the results wait for the last member.
    assert.ok(batch.mib < copiesMib + 2 * single.mib + 40)
  }
})

test("a batch uses neither the event loop's thread nor libuv's thread pool", (t) => {
  const fifo = join(createTempDirectory(), 'fifo')
  runCommand(['mkfifo', fifo])
  const options = { dshHome: createTempDirectory(), normalize: true }
  // The pool's only thread is blocked, so a batch that needed it would never finish.
  const report = runChild(
    'measure-event-loop',
    { options, file: hugeJpegPath, copies: 20, fifo },
    { env: { ...process.env, UV_THREADPOOL_SIZE: '1' }, timeout: 300_000 },
  )
  t.diagnostic(formatReport(report))
  // Between two timer ticks, the main thread computes little, and does not wait for an image's worth of work.
  assert.ok(report.threadCpuPerTickP99Ms < 10 && report.imagesPerTickP99 < 0.75)
})

test('a 2 GiB stream is saved and read back in under 64 MiB', (t) => {
  const { save, read, digests } = runChild('stream-file', {
    options: { dshHome: createTempDirectory() },
    mib: 2048,
  })
  t.diagnostic(`save ${save.mib} MiB, ${save.ms} ms; read ${read.mib} MiB, ${read.ms} ms`)
  assert.deepEqual(
    [save.result.bytes, ...digests],
    [2 ** 31, save.result.attachmentId, save.result.attachmentId],
  )
  assert.ok(save.mib < 64 && read.mib < 64)
})

test('an abort stops the native read', async (t) => {
  const store = createTestStore({ maxImageBytes: 1 << 30 })
  const ref = await store.saveImage(createUniqueImage('large', 500 << 20))
  const getBytesRead = () => Number(/rchar: (\d+)/.exec(readFileSync('/proc/self/io', 'utf8'))[1])
  const before = getBytesRead()
  await assert.rejects(store.readImage(ref, AbortSignal.timeout(10)), { name: 'TimeoutError' })
  await setTimeout(500)
  t.diagnostic(`${getBytesRead() - before} of ${ref.bytes} bytes read`)
  assert.ok(getBytesRead() - before < ref.bytes / 2)
})

test('a save and a read make the same system calls in a store of 20,000 objects as in one of 2,000', (t) => {
  const [smallCounts, largeCounts] = [2000, 20_000].map((objectCount) => {
    const store = createTestStore()
    populateStore(store, objectCount)
    return countFileOperations(getHomeDirectory(store), { steps: [['single', 'new']] })
  })
  t.diagnostic(JSON.stringify(largeCounts))
  assert.ok(smallCounts.fsync > 0 && smallCounts.read > 0)
  assert.deepEqual(largeCounts, smallCounts)
})

test('worker threads can load the addon and be terminated mid-call', async (t) => {
  const file = writeInputFile(await createPhoto(3000, 2000).jpeg().toBuffer())
  const report = runChild('terminate-workers', {
    dshHome: createTempDirectory(),
    file,
    iterations: 50 * SCALE,
  })
  t.diagnostic(JSON.stringify(report))
  assert.deepEqual(report.unreadable, [])
})
