// node bench/gallery.mjs: times the first screen of the gallery with 3,000 images, in harness 0.4 and Chromium.
// It needs what the host suites need; see docs/testing.md.

import assert from 'node:assert/strict'
import { availableParallelism, cpus } from 'node:os'
import { crc32 } from 'node:zlib'
import {
  getButton,
  openHarnessPage,
  openPluginPage,
  selectTab,
  startPluginHarness,
  waitForThumbnails,
} from '../__test__/host/support/page.mjs'
import { getObjectPath, writeFixture } from '../__test__/support/homes.mjs'
import { createPhoto, createScreenshot } from '../__test__/support/images.mjs'
import { createToolResult, createUserMessage, writeLog } from '../__test__/support/logs.mjs'
import { createPageClient } from '../__test__/support/page-host.mjs'
import { computeId } from '../__test__/support/stores.mjs'
import { computeMedian } from './timing.mjs'

const CONVERSATION_COUNT = 100
const IMAGES_PER_CONVERSATION = 30
const TEXT_BYTES_PER_IMAGE = 16_000
const ROUND_COUNT = 5
const TARGET_MS = 1000

/** The largest photo that the plugin stores by default, and a desktop screenshot. */
const templates = [
  {
    mediaType: 'image/jpeg',
    width: 2364,
    height: 1773,
    data: await createPhoto(2364, 1773).jpeg({ quality: 85 }).toBuffer(),
  },
  {
    mediaType: 'image/png',
    width: 1920,
    height: 1080,
    data: await createScreenshot(1920, 1080).png().toBuffer(),
  },
]

/** Writes the images and their logs directly. Trailing bytes give each copy of a template its own id. */
function writeHome(home, store) {
  let totalBytes = 0
  for (let conversation = 0; conversation < CONVERSATION_COUNT; conversation++) {
    const events = Array.from({ length: IMAGES_PER_CONVERSATION }, (_, index) => {
      const { data: template, ...fields } = templates[index % templates.length]
      const name = `image-${conversation}-${index}`
      const data = Buffer.concat([template, Buffer.from(name)])
      const ref = { ...fields, name, attachmentId: computeId(data), bytes: data.length }
      writeFixture(getObjectPath(store, ref), data)
      totalBytes += data.length
      const words = Array.from({ length: TEXT_BYTES_PER_IMAGE / 8 }, (_, word) =>
        crc32(name + (word % 500)).toString(36),
      )
      return [createUserMessage(ref), createToolResult(words.join(' '))]
    })
    writeLog(home, {
      id: `chat-${conversation}`,
      title: `Conversation ${conversation}`,
      events: events.flat(),
    })
  }
  return totalBytes
}

/** From the click on the tab, which scans the logs and the store again, until each visible thumbnail is loaded. */
async function measureFirstScreen(page) {
  await selectTab(page, 'Storage')
  await getButton(page, 'Check').waitFor()
  const startTime = await page
    .getByRole('tab', { name: 'Gallery' })
    .evaluate((tab) => (tab.click(), Date.now()))
  const thumbnailCount = await waitForThumbnails(page)
  const milliseconds = Date.now() - startTime
  assert.ok((await page.locator('.dan-thumbnail img').count()) >= thumbnailCount)
  await page.getByText('3,000 attachments').waitFor()
  return { milliseconds, thumbnailCount }
}

/** The slowest answer of the harness to a trivial request, while Check hashes every image. */
async function measureLatencyDuringCheck(client) {
  let isChecking = true
  const check = client.post('check').finally(() => (isChecking = false))
  const latencies = []
  do {
    const startTime = performance.now()
    await client.get('status')
    latencies.push(performance.now() - startTime)
    // oxlint-disable-next-line no-unmodified-loop-condition -- The promise above clears it.
  } while (isChecking)
  await check
  return { median: computeMedian(latencies), maximum: Math.max(...latencies) }
}

await using cleanups = new AsyncDisposableStack()
const context = { after: (cleanup) => cleanups.defer(cleanup) }
const { harness, web, store } = await startPluginHarness(context)
const page = await openHarnessPage(context, web)
// The plugin's heading takes 540 pixels, and the rest is a full screen of tiles.
await page.setViewportSize({ width: 1280, height: 1440 })
await openPluginPage(page)
const totalBytes = writeHome(harness.home, store)

const rounds = []
for (let round = 0; round < ROUND_COUNT; round++) rounds.push(await measureFirstScreen(page))
const times = rounds.map(({ milliseconds }) => milliseconds)
const latency = await measureLatencyDuringCheck(createPageClient(web.url, { cookie: web.cookie }))
console.log(`${cpus()[0].model}, ${availableParallelism()} cores, Node ${process.version}, files in the page cache
${CONVERSATION_COUNT * IMAGES_PER_CONVERSATION} images (${Math.round(totalBytes / 2 ** 20)} MiB) in ${CONVERSATION_COUNT} conversations
The first ${rounds[0].thumbnailCount} thumbnails show in ${computeMedian(times)} ms (median of ${times.join(', ')}; the target is ${TARGET_MS} ms)
During Check, the harness answers in ${latency.median.toFixed(1)} ms, and at worst in ${latency.maximum.toFixed(0)} ms`)
