// Usage: node bench/quality.mjs [--files DIRECTORY] [--crop CROP.png]
// Compares the request images of screenshots with the built-in backend's, on each route of harness 0.4. Without
// --files it renders pages of known text, which needs chromium and tesseract on PATH.

import { execFileSync } from 'node:child_process'
import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { parseArgs } from 'node:util'
import sharp from 'sharp'
import { computePsnr } from '../__test__/support/pixels.mjs'
import { createTempDirectory } from '../__test__/support/stores.mjs'
import { createBackends } from './backends.mjs'
import { BUILT_IN_VERSION, HAS_HARNESS, resolveUserPath } from './harness.mjs'
import { PAGES, renderPage } from './pages.mjs'
import { formatTable } from './report.mjs'
import { computeDeepSeekTarget, computePiAiTarget } from './targets.mjs'

/** Past either limit of a request, the harness drops the oldest images. pi-ai counts 20 MiB of base64. */
const ROUTES = [
  { name: 'DeepSeek', computeTarget: computeDeepSeekTarget, maxBytes: 128 << 20, maxImageCount: 600 },
  { name: 'pi-ai', computeTarget: computePiAiTarget, maxBytes: 15 << 20, maxImageCount: 50 },
]
/** A lossless image counts as this, so that a mean exists. */
const MAX_PSNR = 50
const CROP = { left: 8, top: 8, width: 130, height: 70 }
const ZOOM = 4

const { values: flags } = parseArgs({ options: { files: { type: 'string' }, crop: { type: 'string' } } })

const computeMean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length

function loadScreenshots() {
  if (!flags.files)
    return Object.entries(PAGES).map(([name, page]) => ({ name, ...renderPage(page, createTempDirectory()) }))
  const directory = resolveUserPath(flags.files)
  return readdirSync(directory)
    .filter((name) => name.includes('screenshot'))
    .map((name) => ({ name, data: readFileSync(join(directory, name)) }))
}

/** Saves `screenshot` in `backend`, and returns its request image on `route` with the measurements. */
async function measureRequestImage(backend, route, { data, text }) {
  const ref = await backend.saveImage({ data, mediaType: `image/${(await sharp(data).metadata()).format}` })
  const image = Buffer.from((await backend.readImageRequest(ref, route.computeTarget(ref))).data)
  const { width, height } = await sharp(image).metadata()
  const encodeOnWhite = (pipeline) =>
    pipeline.flatten({ background: '#fff' }).png({ compressionLevel: 0 }).toBuffer()
  const reference = await encodeOnWhite(
    sharp(data).resize(width, height, { fit: 'fill', fastShrinkOnLoad: false }),
  )
  return {
    image,
    psnr: Math.min(MAX_PSNR, await computePsnr(reference, await encodeOnWhite(sharp(image)))),
    errorRate: text && (100 * computeEditDistance(text, await recognizeText(image))) / text.length,
  }
}

/** Tesseract is trained on larger glyphs, so every image is first upscaled by the same factor. */
async function recognizeText(data) {
  const { width } = await sharp(data).metadata()
  const input = await sharp(data)
    .resize(width * 3)
    .png({ compressionLevel: 1 })
    .toBuffer()
  const env = { ...process.env, OMP_THREAD_LIMIT: '1' }
  const text = execFileSync('tesseract', ['-', '-', '--psm', '6'], {
    input,
    env,
    stdio: ['pipe', 'pipe', 'ignore'],
  })
  return String(text).trim().replaceAll(/\s+/g, ' ')
}

function computeEditDistance(first, second) {
  let previousRow = Uint32Array.from({ length: second.length + 1 }, (_, index) => index)
  for (let y = 0; y < first.length; y++) {
    const row = new Uint32Array(previousRow.length).fill(y + 1)
    for (let x = 0; x < second.length; x++)
      row[x + 1] = Math.min(
        row[x] + 1,
        previousRow[x + 1] + 1,
        previousRow[x] + Number(first[y] !== second[x]),
      )
    previousRow = row
  }
  return previousRow.at(-1)
}

/** Writes the same crop of two images side by side, upscaled without smoothing. */
async function writeComparison(images, path) {
  const upscaleCrop = (data) =>
    sharp(data)
      .extract(CROP)
      .resize(CROP.width * ZOOM, null, { kernel: 'nearest' })
      .png()
      .toBuffer()
  await sharp(await Promise.all(images.map(upscaleCrop)), {
    join: { across: 2, shim: 8, background: '#fff' },
  })
    .png({ compressionLevel: 9, adaptiveFiltering: true })
    .toFile(path)
}

/** How many images with the mean length of `measurements` one request holds. */
function countKeptImages({ maxBytes, maxImageCount }, measurements) {
  const meanLength = computeMean(measurements.map(({ image }) => image.length))
  return Math.min(maxImageCount, Math.floor(maxBytes / meanLength))
}

function formatRouteTable(route, results) {
  const formatPair = (pair, formatValue) => pair.map(formatValue).join(' / ')
  const rows = results.map(({ name, pair }) => [
    name,
    formatPair(pair, ({ image }) => Math.round(image.length / 1000)),
    formatPair(pair, ({ psnr }) => psnr.toFixed(1)),
    formatPair(pair, (measurement) => countKeptImages(route, [measurement])),
    ...(flags.files ? [] : [formatPair(pair, ({ errorRate }) => errorRate.toFixed(2))]),
  ])
  const header = [route.name, 'kB', 'PSNR, dB', 'Images kept', ...(flags.files ? [] : ['OCR errors, %'])]
  const pairs = results.map(({ pair }) => pair)
  const logRatios = pairs.map(([peer, ours]) => Math.log(ours.image.length / peer.image.length))
  const gain = computeMean(pairs.map(([peer, ours]) => ours.psnr - peer.psnr))
  const keptCounts = formatPair([0, 1], (side) =>
    countKeptImages(
      route,
      pairs.map((pair) => pair[side]),
    ),
  )
  const summary = `${Math.exp(computeMean(logRatios)).toFixed(2)} times the bytes, ${gain.toFixed(1)} dB better`
  return `${formatTable(header, rows)}\n\n${summary}; a conversation keeps ${keptCounts} of these images.\n`
}

const { peer, store } = await createBackends(createTempDirectory(), true)
const screenshots = loadScreenshots()
console.log(`${HAS_HARNESS ? `The built-in backend of ${BUILT_IN_VERSION}` : 'sharp'} / this package\n`)
for (const route of ROUTES) {
  const results = []
  for (const screenshot of screenshots) {
    const pair = []
    for (const backend of [peer, store]) pair.push(await measureRequestImage(backend, route, screenshot))
    results.push({ name: screenshot.name, pair })
  }
  console.log(formatRouteTable(route, results))
  if (flags.crop && route === ROUTES[0])
    await writeComparison(
      results[0].pair.map(({ image }) => image),
      resolveUserPath(flags.crop),
    )
}
