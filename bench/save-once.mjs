// Loads one backend in a new process and saves one file. Prints, as JSON, the `times` of both steps together,
// and the increase in peak RSS during the save.

import { readFileSync } from 'node:fs'
import { BUILDS, loadBackend } from './builds.mjs'
import { HAS_HARNESS, loadBuiltInBackend } from './harness.mjs'
import { measureOnce } from './timing.mjs'

const { backend, dshHome, file, mediaType, normalize } = JSON.parse(process.argv[2])
const options = { dshHome, maxImageBytes: 50 << 20, maxImagePixels: 64e6, maxImageDimension: 65_535 }

async function loadPeer() {
  if (normalize && HAS_HARNESS) return loadBuiltInBackend(options)
  const { Context } = await import('@deepseek-ai/cordis')
  const ctx = new Context()
  await ctx.plugin((await import('@deepseek-ai/dsh-attachment-local')).default, options)
  return normalize
    ? (await import('./sharp-backend.mjs')).createSharpBackend(ctx.attachments)
    : ctx.attachments
}

function readPeakRss() {
  // On Linux, maxRSS starts at the parent's value.
  if (process.platform !== 'linux') return process.resourceUsage().maxRSS * 1024
  return /VmHWM:\s*(\d+)/.exec(readFileSync('/proc/self/status', 'utf8'))[1] * 1024
}

const data = readFileSync(file)
const { result: rssBefore, times } = await measureOnce(async () => {
  const store = await (backend in BUILDS
    ? loadBackend(BUILDS[backend], { ...options, normalize, normalizedImageMaxDimension: 8192 })
    : loadPeer())
  const rss = process.memoryUsage.rss()
  await store.saveImage({ data, mediaType })
  return rss
})
console.log(JSON.stringify({ times, addedMib: (readPeakRss() - rssBefore) / 2 ** 20 }))
