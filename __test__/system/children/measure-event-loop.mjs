// Saves `copies` copies of a file in one batch, and prints how that affects the event loop and libuv's thread
// pool. With `fifo`, the pool's first thread is blocked on opening that path until the batch is saved.

import { closeSync, constants, openSync, readFileSync } from 'node:fs'
import { open, stat } from 'node:fs/promises'
import { setTimeout } from 'node:timers/promises'
import { createStore } from 'dsh-attachment-native'
import { getCpuMs } from '../support/memory.mjs'

const TIMER_MS = 5
const { options, file, copies, fifo } = JSON.parse(process.argv[2])
const store = createStore(options)
const input = { data: readFileSync(file) }
const blockedOpen = fifo && open(fifo)

function getThreadCpuMs() {
  const { user, system } = process.threadCpuUsage()
  return (user + system) / 1000
}

const processCpuSamples = [getCpuMs()]
const state = { isBusy: true }
const batch = store.saveImages(Array(copies).fill(input)).finally(() => (state.isBusy = false))
// The call itself copies the inputs on this thread.
const threadCpuSamples = [getThreadCpuMs()]

const timerDelays = []
const poolDelays = []
while (state.isBusy) {
  const start = performance.now()
  await setTimeout(TIMER_MS)
  const firedAt = performance.now()
  timerDelays.push(firedAt - start - TIMER_MS)
  processCpuSamples.push(getCpuMs())
  threadCpuSamples.push(getThreadCpuMs())
  if (fifo) continue
  await stat(file)
  poolDelays.push(performance.now() - firedAt)
}
await batch
const totalCpuMs = processCpuSamples.at(-1) - processCpuSamples[0]

if (fifo) {
  closeSync(openSync(fifo, constants.O_WRONLY))
  await (await blockedOpen).close()
}

const getP99 = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length * 0.99)]
const getDeltas = (samples) => samples.slice(1).map((sample, index) => sample - samples[index])
console.log(
  JSON.stringify({
    threadCpuPerTickP99Ms: getP99(getDeltas(threadCpuSamples)),
    imagesPerTickP99: (copies * getP99(getDeltas(processCpuSamples))) / totalCpuMs,
    timerDelayP99Ms: getP99(timerDelays),
    poolDelayP99Ms: getP99(poolDelays),
  }),
)
