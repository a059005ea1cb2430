// The I/O threads serve every conversation's reads, so no call may decode or inflate on them.

import assert from 'node:assert/strict'
import { readdirSync, readFileSync } from 'node:fs'
import { test } from 'node:test'
import { deflateSync } from 'node:zlib'
import { createPng, createPngChunk } from '../support/containers.mjs'
import { readEncodedFixture } from '../support/converted.mjs'
import { createTestStore } from '../support/stores.mjs'

const CALL_COUNT = 4

/** The CPU time of this process's threads that have `threadName`, in nanoseconds. */
function readCpuTime(threadName) {
  const readTaskFile = (id, name) => readFileSync(`/proc/self/task/${id}/${name}`, 'latin1')
  return readdirSync('/proc/self/task')
    .filter((id) => readTaskFile(id, 'comm').trim() === threadName)
    .reduce((sum, id) => sum + Number.parseInt(readTaskFile(id, 'schedstat')), 0)
}

const store = createTestStore({ normalize: true })
const createTinyPng = (chunk) => createPng(1, 1, [1, 2, 3], { chunks: [chunk] })
const jxl = { data: readEncodedFixture('large-profile.jxl') }
const text = deflateSync(Buffer.alloc(7 << 20, 'compressed text '))
const pngWithText = { data: createTinyPng(createPngChunk('zTXt', 'XML:com.adobe.xmp\0\0', text)) }
await store.saveFile(pngWithText)

const calls = {
  'validateImage of a JPEG XL': () => store.validateImage(jxl),
  'inspectSource of a JPEG XL': () => store.inspectSource(jxl),
  'viewImage of a JPEG XL': () => store.viewImage(jxl, { limit: 0 }),
  'inspectImage of a PNG with compressed text': () => store.inspectImage(pngWithText),
  'list with such a PNG': () => store.list(),
}

for (const [name, call] of Object.entries(calls)) {
  test(`${name} decodes on a worker thread`, async (t) => {
    await call()
    const readCpuTimes = () => ['dsh-attachments', 'dsh-images'].map(readCpuTime)
    const initialTimes = readCpuTimes()
    for (let index = 0; index < CALL_COUNT; index++) await call()
    const [ioTime, workerTime] = readCpuTimes().map((time, index) => time - initialTimes[index])
    t.diagnostic(`I/O threads: ${ioTime} ns, workers: ${workerTime} ns`)
    assert.ok(ioTime < workerTime / 2)
  })
}
