// Workloads that exceed a process's memory, descriptor or thread limits, and competing callers.

import assert from 'node:assert/strict'
import { chmodSync } from 'node:fs'
import { dirname } from 'node:path'
import { test } from 'node:test'
import sharp from 'sharp'
import { concatBytes } from '../support/containers.mjs'
import { createPhoto } from '../support/images.mjs'
import { createTempDirectory, createTestStore, getHomeDirectory, writeInputFile } from '../support/stores.mjs'
import { createUniqueImage } from './support/saves.mjs'
import { runChild } from './support/system.mjs'

const MEMORY_LIMIT_WRAPPER = ['prlimit', `--data=${2 ** 31}`, '--core=0']

function runWorkload(t, workload, { options, wrapper, ...settings }) {
  const report = runChild(
    'overload',
    { workload, options: { dshHome: createTempDirectory(), ...options }, ...settings },
    { wrapper },
  )
  t.diagnostic(JSON.stringify(report))
  return report
}

const createSolidImage = (sideLength) =>
  sharp({ create: { width: sideLength, height: sideLength, channels: 3, background: '#c84' } })

test('5,000 concurrent saves settle under a 2 GiB limit, and those over the input budget fail with EBUSY', (t) => {
  assert.deepEqual(
    runWorkload(t, 'saves', {
      file: writeInputFile(createUniqueImage('a', 100_000).data),
      count: 5000,
      wrapper: MEMORY_LIMIT_WRAPPER,
    }).result.burst,
    { done: 5000 },
  )
  const { burst, followUp } = runWorkload(t, 'saves', {
    file: writeInputFile(createUniqueImage('a', 4 << 20).data),
    count: 5000,
    wrapper: MEMORY_LIMIT_WRAPPER,
  }).result
  const { done, ...refused } = burst
  assert.ok(done >= 190)
  assert.match(
    Object.keys(refused).join('\n'),
    /^ATTACHMENT_WRITE_FAILED EBUSY: .*768 MiB of input is waiting.*$/,
  )
  assert.deepEqual(followUp, { done: 1 })
})

test('500 concurrent request images keep few source objects in memory', async (t) => {
  const file = writeInputFile(
    concatBytes(await createPhoto(800, 600).jpeg().toBuffer(), Buffer.alloc(8 << 20)),
  )
  const { result, mib } = runWorkload(t, 'requests', { file, count: 500, wrapper: MEMORY_LIMIT_WRAPPER })
  assert.deepEqual(result, { done: 500 })
  assert.ok(mib < 400)
})

test('eight workers decoding the most memory-intensive files stay within the 1 GiB budget', async (t) => {
  const files = [
    createSolidImage(8000).webp({ lossless: true, effort: 0 }),
    createSolidImage(8000).toColourspace('cmyk').jpeg({ progressive: true }),
  ]
  for (const image of files) {
    const options = { normalize: true, imageCompressionConcurrency: 8 }
    const { result, mib } = runWorkload(t, 'validations', {
      file: writeInputFile(await image.toBuffer()),
      count: 8,
      options,
      wrapper: MEMORY_LIMIT_WRAPPER,
    })
    assert.deepEqual(result, { done: 8 })
    assert.ok(mib < 1024)
  }
})

test('thousands of files are saved and read concurrently with 256 descriptors', (t) => {
  assert.deepEqual(
    runWorkload(t, 'files', { count: 1000, wrapper: ['prlimit', '--nofile=256:256'] }).result,
    {
      done: 2000,
    },
  )
})

/** If small calls waited for a large job to end, at most `jobCount / 2` pairs would fit in half of the load. */
function assertNotBlocked({ pairsInFirstHalf }, jobCount) {
  assert.ok(pairsInFirstHalf > jobCount, `${pairsInFirstHalf} saves and reads in the first half of the load`)
}

test('a small save and a read do not wait for twenty 64 MP photos', async (t) => {
  const file = writeInputFile(await createPhoto(8000, 8000).jpeg({ quality: 60 }).toBuffer())
  for (const workload of ['batch', 'singles'])
    assertNotBlocked(runWorkload(t, workload, { file, count: 20, options: { normalize: true } }).result, 20)
})

test('a small save and a read do not wait for verify', async (t) => {
  const store = createTestStore()
  for (let index = 0; index < 8; index++) await store.saveFile({ data: Buffer.alloc(256 << 20, index) })
  assertNotBlocked(runWorkload(t, 'verify', { options: { dshHome: getHomeDirectory(store) } }).result, 8)
})

test('a disposed plugin ends its threads', (t) => {
  const { mounted, disposed } = runWorkload(t, 'disposal', {
    options: { imageCompressionConcurrency: 3 },
  }).result
  assert.deepEqual([mounted, disposed], [3, 0])
})

test('reaching the thread limit is reported as EAGAIN, whichever thread fails to start', async (t) => {
  const file = writeInputFile(await createPhoto(1000, 800).webp().toBuffer())
  const outcomes = new Set()
  // The limit applies only after the child drops root, and includes Node's own threads.
  for (let limit = 6; limit <= 22; limit++) {
    const dshHome = createTempDirectory()
    for (const directory of [dshHome, dirname(dshHome)]) chmodSync(directory, 0o777)
    const settings = {
      workload: 'threadLimit',
      options: { dshHome, imageCompressionConcurrency: 2 },
      file,
      uid: 54_321,
    }
    Object.keys(
      runChild('overload', settings, { wrapper: ['prlimit', `--nproc=${limit}`], timeout: 60_000 }),
    ).forEach((outcome) => outcomes.add(outcome))
  }
  t.diagnostic([...outcomes].join('; '))
  assert.ok(outcomes.delete('done') && outcomes.size > 0)
  for (const outcome of outcomes)
    assert.match(outcome, /^ATTACHMENT_WRITE_FAILED EAGAIN: No thread could be started/)
})
