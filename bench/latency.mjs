// Usage: node bench/latency.mjs [SECTION...]
// Wall times for the scenarios in which the system suites assert only on work done. Linux only.

import { createPhoto } from '../__test__/support/images.mjs'
import {
  createTempDirectory,
  createTestStore,
  getHomeDirectory,
  writeInputFile,
} from '../__test__/support/stores.mjs'
import { createUniqueImage, populateStore } from '../__test__/system/support/saves.mjs'
import { runChild, runCommand } from '../__test__/system/support/system.mjs'
import { formatTable } from './report.mjs'
import { measureInterleaved } from './timing.mjs'

/** Each section returns rows of a label and milliseconds. */
const sections = {
  async contention() {
    const file = writeInputFile(await createPhoto(8000, 8000).jpeg({ quality: 60 }).toBuffer())
    const createOptions = () => ({ dshHome: createTempDirectory(), normalize: true })
    const { timerDelayP99Ms, poolDelayP99Ms } = runChild(
      'measure-event-loop',
      { options: createOptions(), file, copies: 20 },
      { env: { ...process.env, UV_THREADPOOL_SIZE: '1' } },
    )
    const rows = [
      ['Timer delay during a batch, p99', timerDelayP99Ms],
      ['libuv pool delay during a batch, p99', poolDelayP99Ms],
    ]
    const store = createTestStore()
    for (let index = 0; index < 8; index++) await store.saveFile({ data: Buffer.alloc(256 << 20, index) })
    const loads = {
      'a batch of twenty 64 MP photos': { workload: 'batch', options: createOptions(), file, count: 20 },
      'twenty 64 MP saves': { workload: 'singles', options: createOptions(), file, count: 20 },
      'verify of 2 GiB': { workload: 'verify', options: { dshHome: getHomeDirectory(store) } },
    }
    for (const [label, settings] of Object.entries(loads)) {
      const { maxSaveMs, maxReadMs } = runChild('overload', settings).result
      rows.push(
        [`Slowest small save during ${label}`, maxSaveMs],
        [`Slowest read during ${label}`, maxReadMs],
      )
    }
    return rows
  },

  async scaling() {
    const contenders = {}
    let saveCount = 0
    for (const objectCount of [1000, 100_000]) {
      const store = createTestStore()
      populateStore(store, objectCount)
      runCommand(['sync'])
      // A process syncs each directory's parent on first use, so use them all before timing.
      const refs = []
      for (let index = 0; index < 1000; index++) refs.push(await store.saveImage(createUniqueImage(index, 0)))
      contenders[`Save, ${objectCount} objects`] = () =>
        store.saveImage(createUniqueImage(`new-${saveCount++}`))
      contenders[`Read, ${objectCount} objects`] = () => store.readImage(refs[0])
    }
    return Object.entries(await measureInterleaved(contenders)).map(([label, { wall }]) => [label, wall])
  },

  async limits() {
    const { expensiveInputs } = await import('../__test__/system/support/expensive-inputs.mjs')
    return Object.entries(expensiveInputs).map(([label, [data, , limits]]) => {
      const file = writeInputFile(data)
      const times = [false, true].map(
        (normalize) =>
          runChild('save-copies', { options: { dshHome: createTempDirectory(), normalize, ...limits }, file })
            .ms,
      )
      return [`Save or refuse ${label}`, Math.max(...times)]
    })
  },
}

const selectedNames = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(sections)
const rows = []
for (const name of selectedNames) {
  if (!Object.hasOwn(sections, name))
    throw new Error(`The section is "${name}", expected any of ${Object.keys(sections).join(', ')}.`)
  rows.push(...(await sections[name]()))
}
console.log(
  formatTable(
    ['Scenario', 'ms'],
    rows.map(([label, ms]) => [label, ms.toFixed(2)]),
  ),
)
