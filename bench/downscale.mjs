// Times a normalizing save against Bun.Image, the fastest peer, downscaling to the same size and format.

import { spawn } from 'node:child_process'
import { mkdtempDisposableSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import sharp from 'sharp'
import { compareWithSharp } from '../__test__/support/pixels.mjs'
import { createNativeBackends } from './backends.mjs'
import { BASELINE_BUILD } from './builds.mjs'
import { measureInterleaved } from './timing.mjs'
import { createContenders, createFileRemover, measureEachFile } from './workloads.mjs'

const BUN_PACKAGE = 'bun@1.5.0'
const BUN_SCRIPT = join(import.meta.dirname, 'bun-peer.mjs')
/** Bun writes nothing, so the stores are in memory. */
const TMPFS = '/dev/shm'

function startBun() {
  const child = spawn('npx', ['--yes', '--loglevel=error', BUN_PACKAGE, BUN_SCRIPT], {
    env: { ...process.env, DO_NOT_TRACK: '1' },
    stdio: ['pipe', 'pipe', 'inherit'],
  })
  const replies = createInterface(child.stdout)[Symbol.asyncIterator]()
  return {
    async downscale(job) {
      child.stdin.write(`${JSON.stringify(job)}\n`)
      return JSON.parse((await replies.next()).value)
    },
    [Symbol.dispose]: () => child.stdin.end(),
  }
}

async function measureDownscaling(inputs, maxPixels) {
  using bun = BASELINE_BUILD ? undefined : startBun()
  using tempDirectory = mkdtempDisposableSync(join(TMPFS, 'dsh-bench-'))
  const stores = await createNativeBackends(tempDirectory.path, {
    normalize: true,
    normalizedImageMaxPixels: maxPixels,
    normalizedImageMaxDimension: 8192,
  })
  const removeObjects = createFileRemover(stores, 'root')
  const largerInputs = inputs.filter(({ metadata }) => metadata.width * metadata.height > maxPixels)
  return await measureEachFile(largerInputs, async (input) => {
    const contenders = createContenders(stores, (store) => store.saveImage(input))
    if (!bun) return measureInterleaved(contenders, removeObjects)

    const path = join(tempDirectory.path, 'input')
    writeFileSync(path, input.data)
    const { ref, data } = await stores.store.readImage(await stores.store.saveImage(input))
    const job = { path, width: ref.width, height: ref.height, format: ref.mediaType.replace('image/', '') }
    const times = await measureInterleaved(
      { peer: () => bun.downscale(job), ...contenders },
      (name) => name in stores && removeObjects(name),
    )
    const isPhoto = (await sharp(data).metadata()).chromaSubsampling === '4:2:0'
    return { ...times, quality: isPhoto ? await compareWithSharp(input.data, { ...ref, data }) : undefined }
  })
}

export const downscaleWorkloads = {
  downscale: ({ inputs }) => measureDownscaling(inputs, 1_640_000),
  downscale4mp: ({ inputs }) => measureDownscaling(inputs, 4_194_304),
}
