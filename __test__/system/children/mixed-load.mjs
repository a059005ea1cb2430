// Makes `callCount` mixed calls, 1,000 at a time, and prints the process's resource usage before and after.

import { getEventListeners } from 'node:events'
import { readdirSync } from 'node:fs'
import { setTimeout } from 'node:timers/promises'
import { createStore } from 'dsh-attachment-native'
import { createUniqueImage, saveOperations } from '../support/saves.mjs'

const { dshHome, callCount, mallocAddon } = JSON.parse(process.argv[2])
const store = createStore({ dshHome })
const [ref] = await saveOperations.single(store, 'read')
const [file] = await saveOperations.stream(store, 'read')
const { signal } = new AbortController()
const outcomes = {}

function callAndAbort(call) {
  const controller = new AbortController()
  setImmediate(() => controller.abort(Object.assign(new Error(), { code: 'aborted' })))
  return call(controller.signal)
}

const operations = [
  (index) => store.validateImage(createUniqueImage(index)),
  (index) => store.saveImage(createUniqueImage(index % 500)),
  (index) => saveOperations.batch(store, String(index % 100)),
  (index) => saveOperations.stream(store, String(index % 100)),
  () => store.saveImage({ data: createUniqueImage(0).data.subarray(0, 50) }),
  () => store.readImage(ref, signal),
  () => callAndAbort((callSignal) => store.readImage(ref, callSignal)),
  (index) => store.readImageRequest(ref, { maxPixels: 9 + (index % 7), maxBytes: 9999 }, signal),
  (index) =>
    callAndAbort((callSignal) =>
      store.readImageRequest(ref, { maxPixels: 30 + (index % 7), maxBytes: 9999 }, callSignal),
    ),
  async () => {
    for await (const _ of store.readFileStream(file, signal)) break
  },
]

async function runBurst(count) {
  let nextIndex = 0
  const runWorker = async () => {
    while (nextIndex < count) {
      const index = nextIndex++
      const outcome = await operations[index % operations.length](index).then(
        () => 'done',
        (error) => error.code ?? String(error),
      )
      outcomes[outcome] = (outcomes[outcome] ?? 0) + 1
    }
  }
  await Promise.all(Array.from({ length: 1000 }, runWorker))
  for (let iteration = 0; iteration < 5; iteration++) await setTimeout(50, globalThis.gc())
  const { rss, heapUsed } = process.memoryUsage()
  const [descriptors, threads] = ['fd', 'task'].map(
    (directory) => readdirSync(`/proc/self/${directory}`).length,
  )
  const mallocUsage = { exports: {} }
  process.dlopen(mallocUsage, mallocAddon)
  return {
    rss: rss / 2 ** 20,
    heap: heapUsed / 2 ** 20,
    allocated: mallocUsage.exports,
    descriptors,
    threads,
  }
}

const warnings = []
process.on('warning', (warning) => warnings.push(warning.name))
const before = await runBurst(30_000)
const after = await runBurst(callCount)
console.log(
  JSON.stringify({ before, after, outcomes, warnings, listeners: getEventListeners(signal, 'abort').length }),
)
