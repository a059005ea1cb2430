// Workloads that run each save in a new process. For `memory`, a sample's `wall` field is in MiB.

import { execFileSync } from 'node:child_process'
import { join } from 'node:path'
import { BUILDS } from './builds.mjs'
import { inputGenerators } from './inputs.mjs'
import { computeMedian, measureInterleaved, SINGLE_SAMPLE_BUDGET_MS } from './timing.mjs'

const SCRIPT = join(import.meta.dirname, 'save-once.mjs')
const BACKENDS = [...new Set(['peer', ...Object.keys(BUILDS)])]

/** Generates the input `name`, and returns a function that saves it in a new process and a new home. */
async function createProcessSaver(tempDirectory, name, mediaType) {
  const file = join(tempDirectory, name)
  await inputGenerators[name]().toFile(file)
  let homeCount = 0
  return (backend, normalize = false) => {
    const dshHome = join(tempDirectory, `${name}-${homeCount++}`)
    const settings = JSON.stringify({ backend, dshHome, file, mediaType, normalize })
    return JSON.parse(execFileSync(process.execPath, [SCRIPT, settings]))
  }
}

export const processWorkloads = {
  async memory({ tempDirectory }) {
    const saveInProcess = await createProcessSaver(tempDirectory, 'photo-48mp.jpg', 'image/jpeg')
    return ['exact', 'normalized'].map((mode) => {
      const peaks = BACKENDS.map((backend) => [
        backend,
        { wall: computeMedian([0, 1, 2].map(() => saveInProcess(backend, mode === 'normalized').addedMib)) },
      ])
      return { name: mode, category: mode, ...Object.fromEntries(peaks) }
    })
  },

  async startup({ tempDirectory }) {
    const saveInProcess = await createProcessSaver(tempDirectory, 'icon-32.png', 'image/png')
    const times = await measureInterleaved(
      Object.fromEntries(BACKENDS.map((backend) => [backend, () => saveInProcess(backend)])),
      undefined,
      SINGLE_SAMPLE_BUDGET_MS,
    )
    return [{ name: 'icon', category: 'icon', ...times }]
  },
}
