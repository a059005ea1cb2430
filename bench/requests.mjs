// Workloads that end in a request image, as harness 0.4 makes its calls. Each store computes its target from
// its own reference.

import { isScreenshot } from './inputs.mjs'
import { computeDeepSeekTarget, computePiAiTarget } from './targets.mjs'
import { measureInterleaved, SINGLE_SAMPLE_BUDGET_MS } from './timing.mjs'
import { createContenders, createFileRemover, measureEachFile, selectMixedInputs } from './workloads.mjs'

const HISTORY_LENGTH = 40

const requestImage = (store, ref) => store.readImageRequest(ref, computeDeepSeekTarget(ref))

/** Returns an object with the result of `call(store, name)` for each store's name. */
async function mapStores(stores, call) {
  const results = {}
  for (const [name, store] of Object.entries(stores)) results[name] = await call(store, name)
  return results
}

/** Times `call(store, input)` on a store that has no object and no cache entry. */
function measureFromEmpty(inputs, stores, call) {
  const removers = ['root', 'cacheRoot'].map((property) => createFileRemover(stores, property))
  return measureEachFile(inputs, async (input) => {
    const sentBytes = {}
    const contenders = createContenders(stores, async (store, name) => {
      sentBytes[name] = (await call(store, input)).data?.length
    })
    const times = await measureInterleaved(contenders, (name) => removers.forEach((remove) => remove(name)))
    return { ...times, sentBytes }
  })
}

const measurePaste = ({ inputs, normalizingStores }, computeTarget) =>
  measureFromEmpty(inputs, normalizingStores, async (store, input) => {
    const [ref] = await store.saveImages([input])
    return store.readImageRequest(ref, computeTarget(ref))
  })

export const requestWorkloads = {
  paste: (context) => measurePaste(context, computeDeepSeekTarget),
  pastePiAi: (context) => measurePaste(context, computePiAiTarget),

  validateSave: ({ inputs, normalizingStores }) =>
    measureFromEmpty(inputs, normalizingStores, async (store, input) => {
      await store.validateImage(input)
      return store.saveImage(input)
    }),

  capture: ({ inputs, normalizingStores }) =>
    measureFromEmpty(inputs.filter(isScreenshot), normalizingStores, async (store, input) => {
      const { data, mediaType } = await requestImage(store, await store.saveImage(input))
      return store.saveImage({ data, mediaType })
    }),

  /** The warm-up consumes whatever the save left in memory. */
  uncached: ({ inputs, normalizingStores: stores }) =>
    measureEachFile(inputs, async (input) => {
      const refs = await mapStores(stores, (store) => store.saveImage(input))
      return measureInterleaved(
        createContenders(stores, (store, name) => requestImage(store, refs[name])),
        createFileRemover(stores, 'cacheRoot'),
      )
    }),

  async history({ inputs, normalizingStores: stores }) {
    if (inputs.length === 0) return []
    // Equal concurrent requests share one job, so each repetition of an input has its own target.
    const history = selectMixedInputs(inputs, HISTORY_LENGTH)
    const requests = await mapStores(stores, async (store) => {
      const refs = await Promise.all(history.map((input) => store.saveImage(input)))
      return refs.map((ref, index) => {
        const target = computeDeepSeekTarget(ref)
        return { ref, target: { ...target, maxImageBytes: target.maxImageBytes - index } }
      })
    })
    const requestHistory = (store, name) =>
      Promise.all(requests[name].map(({ ref, target }) => store.readImageRequest(ref, target)))
    await mapStores(stores, requestHistory)
    const times = await measureInterleaved(
      createContenders(stores, requestHistory),
      undefined,
      SINGLE_SAMPLE_BUDGET_MS,
    )
    return [{ name: `${HISTORY_LENGTH} images`, category: 'mixed', ...times }]
  },
}
