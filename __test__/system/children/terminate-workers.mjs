// Terminates worker threads during calls. The main thread loads the addon only after the last worker ends.

import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { setTimeout } from 'node:timers/promises'
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads'
import { findUnreadableRefs, saveOperations } from '../support/saves.mjs'

const settings = isMainThread ? JSON.parse(process.argv[2]) : workerData
const openStore = async () =>
  (await import('dsh-attachment-native')).createStore({ dshHome: settings.dshHome, normalize: true })

if (isMainThread) {
  const refs = []
  for (let iteration = 0; iteration < settings.iterations; iteration++) {
    const workers = [0, 1].map(() =>
      new Worker(new URL(import.meta.url), { workerData: settings }).on('message', (saved) =>
        refs.push(...saved),
      ),
    )
    await Promise.all(workers.map((worker) => once(worker, 'message')))
    await setTimeout(iteration % 10)
    await Promise.all(workers.map((worker) => worker.terminate()))
  }
  console.log(
    JSON.stringify({ refs: refs.length, unreadable: await findUnreadableRefs(await openStore(), refs) }),
  )
} else {
  const store = await openStore()
  const data = readFileSync(settings.file)
  const [ref] = await saveOperations.single(store, 'read')
  const { signal } = new AbortController()
  const calls = [
    ...Object.values(saveOperations).map(
      (save) => async () => parentPort.postMessage(await save(store, String(Math.random()))),
    ),
    () => store.validateImage({ data }),
    () => store.readImage(ref, signal),
    () => store.readImageRequest(ref, { maxPixels: 9, maxBytes: 9999 }, signal),
    () => store.verify({ onProgress() {} }),
  ]
  await Promise.all(
    calls.map(async (call) => {
      for (;;) await call()
    }),
  )
}
