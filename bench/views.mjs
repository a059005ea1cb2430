// Usage: node --expose-gc bench/views.mjs [PHOTO.jpg CAPTURE.png]
// Times views against sharp making the same ones, and saves with and without a kept source.

import { readFile, rm } from 'node:fs/promises'
import { basename } from 'node:path'
import sharp from 'sharp'
import { createScreenshot } from '../__test__/support/images.mjs'
import { createTestStore } from '../__test__/support/stores.mjs'
import { getSourcePath } from '../__test__/support/views.mjs'
import { resolveUserPath } from './harness.mjs'
import { inputGenerators } from './inputs.mjs'
import { formatTable } from './report.mjs'
import { computeMedian, measureInterleaved } from './timing.mjs'

const RUN_COUNT = 3
const SAVE_RUN_COUNT = 7

sharp.cache(false)

const loadInput = async (path, name, generate) =>
  path
    ? { name: basename(path), data: await readFile(resolveUserPath(path)) }
    : { name, data: await generate().toBuffer() }

/** Encodes `image` at the size and in the format of `view`. A JPEG has the quality and subsampling of the built-in backend. */
function encodeLike(image, { region, width, height, mediaType }) {
  const resized = image.extract(region).resize(width, height, { fit: 'fill' }).removeAlpha()
  return (mediaType === 'image/png' ? resized.png() : resized.jpeg({ quality: 85 })).toBuffer()
}

/** sharp's two ways to make several views. The table reports the faster. */
const SHARP_STRATEGIES = {
  separate: (data, views) => Promise.all(views.map((view) => encodeLike(sharp(data).autoOrient(), view))),
  async shared(data, views) {
    const bottom = Math.max(...views.map(({ region }) => region.top + region.height))
    const right = Math.max(...views.map(({ region }) => region.left + region.width))
    const { data: pixels, info } = await sharp(data)
      .autoOrient()
      .extract({ left: 0, top: 0, width: right, height: bottom })
      .raw()
      .toBuffer({ resolveWithObject: true })
    const raw = { width: info.width, height: info.height, channels: info.channels }
    return Promise.all(views.map((view) => encodeLike(sharp(pixels, { raw }), view)))
  },
}

/** The median of several runs, since one has few rounds at these durations. */
async function measureRepeatedly(contenders, reset) {
  const runs = []
  while (runs.length < RUN_COUNT) runs.push(await measureInterleaved(contenders, reset))
  const computeWall = (name) => computeMedian(runs.map((run) => run[name].wall))
  return Object.fromEntries(Object.keys(contenders).map((name) => [name, { wall: computeWall(name) }]))
}

const formatTime = ({ wall }) => wall.toFixed(1)
const sumKibibytes = (files) => Math.round(files.reduce((sum, file) => sum + file.length, 0) / 1024)

/** The store reads and verifies its source in each call, while sharp gets the file in memory. */
async function measureViews(label, { name, data }, options) {
  const store = createTestStore({ normalize: true })
  const ref = await store.saveImage({ data })
  const { views } = await store.viewImage(ref, options)
  const strategies = Object.entries(SHARP_STRATEGIES).slice(0, views.length)
  const { native, ...peers } = await measureRepeatedly({
    native: () => store.viewImage(ref, options),
    ...Object.fromEntries(
      strategies.map(([strategy, createViews]) => [strategy, () => createViews(data, views)]),
    ),
  })
  const [peer] = Object.values(peers).toSorted((first, second) => first.wall - second.wall)
  const sizes = [await SHARP_STRATEGIES.separate(data, views), views.map((view) => view.data)].map(
    sumKibibytes,
  )
  return [
    `${label} of ${name}`,
    formatTime(peer),
    formatTime(native),
    (native.wall / peer.wall).toFixed(2),
    ...sizes,
  ]
}

/** Each run has new stores, because the threads and heap of one store bias it by more than the difference. */
async function measureSaves({ name, data }) {
  const runs = []
  while (runs.length < SAVE_RUN_COUNT) {
    const stores = {
      without: createTestStore({ normalize: true, keepSources: false }),
      kept: createTestStore({ normalize: true }),
    }
    const ref = await stores.kept.saveImage({ data })
    const contenders = Object.entries(stores).map(([key, store]) => [key, () => store.saveImage({ data })])
    const removeSavedFiles = (key) =>
      Promise.all(
        [stores[key].imageHostPath(ref), getSourcePath(stores[key], ref)].map((path) =>
          rm(path, { force: true }),
        ),
      )
    runs.push(await measureInterleaved(Object.fromEntries(contenders), removeSavedFiles))
  }
  const [without, kept] = ['without', 'kept'].map((key) => computeMedian(runs.map((run) => run[key].wall)))
  return [name, without.toFixed(1), kept.toFixed(1), `${(100 * (kept / without - 1)).toFixed(1)}%`]
}

const photo = await loadInput(process.argv[2], 'a 12 MP JPEG', inputGenerators['photo-12mp-rotated.jpg'])
const capture = await loadInput(process.argv[3], 'a 1440x14000 PNG', () =>
  createScreenshot(1440, 14_000).png({ adaptiveFiltering: true }),
)
const createCentredRegion = (side) => ({
  relativeRegion: { left: (1 - side) / 2, top: (1 - side) / 2, width: side, height: side },
})

const viewRows = [
  await measureViews('Central ninth', photo, createCentredRegion(1 / 3)),
  await measureViews('Central quarter', photo, createCentredRegion(1 / 2)),
  await measureViews('First six tiles', capture, {}),
]
console.log(
  formatTable(['Views', 'sharp, ms', 'Native, ms', 'Ratio', 'sharp, KiB', 'Native, KiB'], viewRows),
  '\n',
)
const saveRows = [await measureSaves(photo), await measureSaves(capture)]
console.log(formatTable(['Save', 'keepSources: false, ms', 'Default, ms', 'Added'], saveRows))
