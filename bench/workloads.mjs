// Workloads of one storage call. Each returns samples of `{ name, category }` with the times of each contender.

import { createHash } from 'node:crypto'
import { readdirSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import sharp from 'sharp'
import { BASELINE_BUILD } from './builds.mjs'
import { ANIMATED_WEBP } from './inputs.mjs'
import { measureInterleaved, SINGLE_SAMPLE_BUDGET_MS } from './timing.mjs'

export const createContenders = (stores, call) =>
  Object.fromEntries(Object.entries(stores).map(([name, store]) => [name, () => call(store, name)]))

/** Removes the files but keeps the directories, as in a store that has been in use. */
function removeFiles(property) {
  for (const entry of readdirSync(property, { recursive: true, withFileTypes: true })) {
    if (entry.isFile()) rmSync(join(entry.parentPath, entry.name))
  }
}

export function createFileRemover(stores, property) {
  return (name) => {
    try {
      removeFiles(stores[name][property])
    } catch (error) {
      if (error.code !== 'ENOENT') throw error
    }
  }
}

export async function measureEachFile(inputs, measure) {
  const samples = []
  for (const input of inputs) {
    const times = await measure(input)
    if (times)
      samples.push({ name: input.name, category: input.category, bytes: input.data.length, ...times })
  }
  return samples
}

/** Saves the same bytes in every store. */
async function saveToAllStores(stores, input) {
  const refs = await Promise.all(Object.values(stores).map((store) => store.saveImage(input)))
  return refs[0]
}

/** Selects `count` inputs of at most 13 MP, round-robin across categories. */
export function selectMixedInputs(inputs, count) {
  const candidates = inputs
    .filter((input) => input.category !== ANIMATED_WEBP)
    .filter(({ metadata }) => metadata.width * metadata.height <= 13e6)
  const getRank = (input) =>
    candidates.filter((candidate) => candidate.category === input.category).indexOf(input)
  const interleaved = candidates.toSorted((a, b) => getRank(a) - getRank(b))
  return Array.from({ length: count }, (_, index) => interleaved[index % interleaved.length])
}

export const workloads = {
  validate: ({ inputs, exactStores }) =>
    measureEachFile(inputs, (input) => {
      const contenders = createContenders(exactStores, (store) => store.validateImage(input))
      // The built-in backend decodes only the first frame.
      if (input.category === ANIMATED_WEBP && !BASELINE_BUILD)
        contenders.peer = () => sharp(input.data, { animated: true }).raw().toBuffer()
      return measureInterleaved(contenders)
    }),

  save: ({ inputs, exactStores }) =>
    measureEachFile(inputs, (input) =>
      measureInterleaved(
        createContenders(exactStores, (store) => store.saveImage(input)),
        createFileRemover(exactStores, 'root'),
      ),
    ),

  resave: ({ inputs, exactStores }) =>
    measureEachFile(inputs, (input) =>
      measureInterleaved(createContenders(exactStores, (store) => store.saveImage(input))),
    ),

  read: ({ inputs, exactStores }) =>
    measureEachFile(inputs, async (input) => {
      const ref = await saveToAllStores(exactStores, input)
      return measureInterleaved({
        ...createContenders(exactStores, (store) => store.readImage(ref)),
        hashOnly: () => createHash('sha256').update(input.data).digest(),
      })
    }),

  async batch({ inputs, exactStores }) {
    const batch = selectMixedInputs(inputs, 10)
    return [
      {
        name: '10 images',
        category: 'mixed',
        ...(await measureInterleaved(
          createContenders(exactStores, (store) => store.saveImages(batch)),
          createFileRemover(exactStores, 'root'),
          SINGLE_SAMPLE_BUDGET_MS,
        )),
      },
    ]
  },

  async readMany({ inputs, exactStores }) {
    const history = selectMixedInputs(inputs, 40)
    const refs = []
    for (const input of history) refs.push(await saveToAllStores(exactStores, input))
    const readHistory = (store) => Promise.all(refs.map((ref) => store.readImage(ref)))
    return [
      {
        name: '40 images',
        category: 'mixed',
        ...(await measureInterleaved(
          createContenders(exactStores, readHistory),
          undefined,
          SINGLE_SAMPLE_BUDGET_MS,
        )),
      },
    ]
  },

  normalize: ({ inputs, normalizingStores }) =>
    measureEachFile(inputs, (input) =>
      measureInterleaved(
        createContenders(normalizingStores, (store) => store.saveImage(input)),
        createFileRemover(normalizingStores, 'root'),
      ),
    ),
}
