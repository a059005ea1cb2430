// Usage: DSH_TEST_HARNESS=PATH node bench/view-quality.mjs [CROP.png]
// Counts the words of a long page that Tesseract recovers from what a model is sent: the built-in backend's
// request image, or the views. Needs chromium and tesseract on PATH.

import { execFileSync } from 'node:child_process'
import sharp from 'sharp'
import { createTempDirectory, createTestStore } from '../__test__/support/stores.mjs'
import { HAS_HARNESS, loadBuiltInBackend } from './harness.mjs'
import { renderPage } from './pages.mjs'
import { formatTable } from './report.mjs'
import { computeDeepSeekTarget } from './targets.mjs'

const PAGE = {
  width: 1440,
  height: 14_000,
  scale: 1,
  font: '16px sans-serif',
  background: '#fff',
  textColours: ['#222', '#222', '#222', '#0645ad'],
}
/** Tesseract is trained on larger glyphs, so every image is first scaled to this multiple of the page's size. */
const RECOGNITION_SCALE = 1.5
const CROP = { left: 8, top: 12, width: 340, height: 124 }

/** Saves `input` and returns the request image that the harness's DeepSeek route asks for. */
async function sendImage(backend, { data, mediaType }) {
  const ref = await backend.saveImage({ data, mediaType })
  return backend.readImageRequest(ref, computeDeepSeekTarget(ref))
}

/** `rows` selects a part of an image of the whole page, in the page's pixels. */
async function recognizeWords({ data }, rows) {
  const size = { width: RECOGNITION_SCALE * PAGE.width, height: rows && RECOGNITION_SCALE * PAGE.height }
  const image = sharp(data)
    .resize({ ...size, fit: 'fill' })
    .greyscale()
  if (rows) {
    const [top, height] = [rows.top, rows.height].map((value) => Math.floor(RECOGNITION_SCALE * value))
    image.extract({ left: 0, top, width: size.width, height })
  }
  const input = await image.png({ compressionLevel: 1 }).toBuffer()
  const options = { input, env: { ...process.env, OMP_THREAD_LIMIT: '1' }, stdio: ['pipe', 'pipe', 'ignore'] }
  return String(execFileSync('tesseract', ['-', '-', '--psm', '6'], options)).split(/\s+/)
}

/** The length of the longest common subsequence, so a word counts once, and only in its position. */
function countRecoveredWords(expectedWords, actualWords) {
  const lengths = new Uint32Array(actualWords.length + 1)
  for (const expected of expectedWords) {
    let diagonal = 0
    for (let index = 0; index < actualWords.length; index++) {
      const above = lengths[index + 1]
      lengths[index + 1] = expected === actualWords[index] ? diagonal + 1 : Math.max(above, lengths[index])
      diagonal = above
    }
  }
  return lengths.at(-1)
}

/** Writes the same part of the page from two images, side by side at the page's scale. */
async function writeComparison(images, path) {
  const cropImage = ({ data }) => sharp(data).resize(PAGE.width).extract(CROP).png().toBuffer()
  await sharp(await Promise.all(images.map(cropImage)), { join: { across: 2, shim: 8, background: '#999' } })
    .png({ palette: true, colours: 128, dither: 0 })
    .toFile(path)
}

const { text, data } = renderPage(PAGE, createTempDirectory())
const capture = { data, mediaType: 'image/png' }
const store = createTestStore({ normalize: true })
const { views } = await store.viewImage(await store.saveImage(capture), { limit: Infinity })
const peer = HAS_HARNESS ? await loadBuiltInBackend({ dshHome: createTempDirectory() }) : store
const contenders = {
  [HAS_HARNESS ? "The built-in backend's request image" : "This package's request image"]: [
    await sendImage(peer, capture),
  ],
  Views: await Promise.all(views.map((view) => sendImage(store, view))),
}
if (process.argv[2])
  await writeComparison(
    Object.values(contenders).map(([first]) => first),
    process.argv[2],
  )

const expectedWords = text.split(' ')
const rows = []
for (const [name, images] of Object.entries(contenders)) {
  // Tesseract's time grows faster than the page, so it gets the whole page in the same strips as the views.
  const strips = views.map(({ region }, index) =>
    images.length > 1 ? recognizeWords(images[index]) : recognizeWords(images[0], region),
  )
  const actualWords = (await Promise.all(strips)).flat()
  const percentage = (100 * countRecoveredWords(expectedWords, actualWords)) / expectedWords.length
  const kibibytes = images.reduce((sum, image) => sum + image.data.length, 0) / 1024
  rows.push([
    name,
    `${images.length} of ${images[0].width}x${images[0].height}`,
    Math.round(kibibytes),
    `${percentage.toFixed(1)}%`,
  ])
}
console.log(formatTable(['Sent', 'Images', 'KiB', `Words recovered, of ${expectedWords.length}`], rows))
