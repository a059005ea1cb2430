// Runs one workload against a store, and prints the outcome.

import { readdirSync, readFileSync } from 'node:fs'
import { setTimeout } from 'node:timers/promises'
import { Context } from '@deepseek-ai/cordis'
import { createStore } from 'dsh-attachment-native'
import Plugin from 'dsh-attachment-native/plugin'
import { getCpuMs, measureUsage } from '../support/memory.mjs'
import { createUniqueImage } from '../support/saves.mjs'

const { workload, options, file, count, uid } = JSON.parse(process.argv[2])
const store = createStore(options)
const data = file && readFileSync(file)
const repeatCall = (call) => Array.from({ length: count }, (_, index) => call(index))

/** Counts the calls by outcome. */
async function countOutcomes(calls) {
  const outcomes = await Promise.all(
    calls.map((call) =>
      call.then(
        () => 'done',
        (error) => `${error.code} ${error.cause?.code}: ${error.message}`,
      ),
    ),
  )
  return Object.fromEntries(
    Object.entries(Object.groupBy(outcomes, String)).map(([outcome, group]) => [outcome, group.length]),
  )
}

/** Repeats a small save and a read until `load` settles. Progress is measured in CPU time. */
async function runSmallCallsDuring(load) {
  const latencies = { save: [], read: [] }
  const timeCall = async (kind, call) => {
    const start = performance.now()
    const result = await call()
    latencies[kind].push(performance.now() - start)
    return result
  }
  const state = { isBusy: true }
  const completion = load.finally(() => (state.isBusy = false))
  const cpuBefore = getCpuMs()
  const cpuAfterEachPair = []
  for (let index = 0; state.isBusy; index++) {
    const ref = await timeCall('save', () => store.saveImage(createUniqueImage(index)))
    await timeCall('read', () => store.readImage(ref))
    cpuAfterEachPair.push(getCpuMs())
  }
  await completion
  const cpuMidpoint = (cpuBefore + getCpuMs()) / 2
  return {
    pairsInFirstHalf: cpuAfterEachPair.filter((cpuMs) => cpuMs < cpuMidpoint).length,
    maxSaveMs: Math.max(...latencies.save),
    maxReadMs: Math.max(...latencies.read),
  }
}

const countThreads = (name) =>
  readdirSync('/proc/self/task').filter((id) => {
    try {
      return readFileSync(`/proc/self/task/${id}/comm`, 'utf8').trim() === name
    } catch {
      return false
    }
  }).length

const workloads = {
  saves: async () => ({
    burst: await countOutcomes(repeatCall(() => store.saveImage({ data }))),
    followUp: await countOutcomes([store.saveImage({ data })]),
  }),
  validations: () => countOutcomes(repeatCall(() => store.validateImage({ data }))),
  async requests() {
    const ref = await store.saveImage({ data })
    return countOutcomes(
      repeatCall((index) => store.readImageRequest(ref, { maxPixels: 10_000 + index, maxBytes: 1 << 20 })),
    )
  },
  async files() {
    const { promise: allStarted, resolve } = Promise.withResolvers()
    let startedCount = 0
    async function* generateChunks(index) {
      yield createUniqueImage(index).data
      if (++startedCount === count) resolve()
      await allStarted
    }
    const saves = [
      ...repeatCall((index) => store.saveFile(createUniqueImage(index))),
      ...repeatCall((index) => store.saveFileStream({ data: generateChunks(index) })),
    ]
    const refs = await Promise.all(saves)
    // No stream is read to its end or closed.
    return countOutcomes(refs.map((ref) => store.readFileStream(ref)[Symbol.asyncIterator]().next()))
  },
  batch: () => runSmallCallsDuring(store.saveImages(Array(count).fill({ data }))),
  singles: () => runSmallCallsDuring(Promise.all(repeatCall(() => store.saveImage({ data })))),
  verify: () => runSmallCallsDuring(store.verify()),
  async disposal() {
    const ctx = new Context()
    const fiber = await ctx.plugin(Plugin, options)
    const { attachments } = ctx
    await attachments.saveImage(createUniqueImage('a'))
    const mounted = countThreads('dsh-images')
    await fiber.dispose()
    await setTimeout(300)
    // The instance is still reachable, so garbage collection cannot be what ended the threads.
    return { mounted, disposed: countThreads('dsh-images'), root: attachments.root }
  },
  async threadLimit() {
    process.setuid(uid)
    // After a failure, the runtime must still handle the next call.
    const saves = []
    for (let iteration = 0; iteration < 4; iteration++) {
      saves.push(store.saveImage({ data }))
      await Promise.allSettled(saves)
    }
    return countOutcomes(saves)
  },
}

// An unprivileged process cannot reset its peak RSS.
console.log(JSON.stringify(await (uid ? workloads[workload]() : measureUsage(workloads[workload]))))
