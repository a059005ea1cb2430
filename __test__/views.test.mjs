import assert from 'node:assert/strict'
import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { deflateSync } from 'node:zlib'
import sharp from 'sharp'
import { runCli } from './support/cli.mjs'
import {
  concatBytes,
  createPng,
  createPngChunk,
  createPngHeader,
  PNG_END,
  toBE32,
} from './support/containers.mjs'
import { heifItems, opaqueFixtures, readEncodedFixture } from './support/converted.mjs'
import { createGridItem, createHeif } from './support/heif.mjs'
import { createPhoto, createScreenshot, fromPixels } from './support/images.mjs'
import { assertNear, assertNormalized, readPixel } from './support/pixels.mjs'
import { assertCellColours, COLOURS, HEIGHT, WIDTH } from './support/quadrants.mjs'
import { createTiff } from './support/rasters.mjs'
import {
  createTempDirectory,
  createTestStore,
  getHomeDirectory,
  matchError,
  writeInputFile,
} from './support/stores.mjs'
import {
  assertViewMatches,
  createProgressAnimation,
  createProgressGif,
  measureBar,
  WHOLE_IMAGE,
} from './support/views.mjs'

const store = createTestStore()
const capture = await createScreenshot(400, 3000).png().toBuffer()
const TILE_OPTIONS = { maxPixels: 400 * 400 }

const createGreyPage = (width, height, level, tags) => [
  [Buffer.alloc(width * height, level)],
  { 256: width, 257: height, 258: 8, 262: 1, ...tags },
]
const matchRangeError = (message) => matchError('INVALID_ATTACHMENT_REF', message)

test('a long capture is split into overlapping tiles of its full width, at full resolution', async () => {
  const { views, ...summary } = await store.viewImage({ data: capture }, { ...TILE_OPTIONS, limit: Infinity })
  assert.deepEqual(summary, { width: 400, height: 3000, frameCount: 1, viewCount: 9 })
  let coveredRows = 64
  for (const view of views) {
    assert.deepEqual(view.region, { left: 0, top: view.region.top, width: 400, height: view.height })
    assert.ok(view.region.top <= coveredRows - 64)
    coveredRows = view.region.top + view.height
    await assertNormalized({ ...view, bytes: view.data.length })
    await assertViewMatches(capture, view)
  }
  assert.equal(coveredRows, 3000)
  assert.deepEqual((await store.viewImage({ data: capture }, TILE_OPTIONS)).views, views.slice(0, 6))
  assert.deepEqual(
    (await store.viewImage({ data: capture }, { ...TILE_OPTIONS, offset: 8 })).views,
    views.slice(8),
  )
  assert.deepEqual(await store.viewImage({ data: capture }, { ...TILE_OPTIONS, limit: 0 }), {
    ...summary,
    views: [],
  })
})

test('regions and tiles are in upright coordinates, in every orientation', async () => {
  const region = { left: 131, top: 117, width: 91, height: 75 }
  for (let orientation = 1; orientation <= 8; orientation++) {
    const data = await createPhoto(333, 251).withMetadata({ orientation }).jpeg({ quality: 95 }).toBuffer()
    const crop = await store.viewImage({ data }, { region })
    assert.deepEqual([crop.width, crop.height], orientation < 5 ? [333, 251] : [251, 333])
    assert.deepEqual(
      crop.views.map((view) => [view.region, view.width, view.height]),
      [[region, 91, 75]],
    )
    const tiles = await store.viewImage({ data }, { maxPixels: 6400, offset: 9, limit: 2 })
    for (const view of [...crop.views, ...tiles.views])
      await assertViewMatches(data, view, { label: `orientation ${orientation}` })
  }
})

test('a region of a JPEG is right at every decoding scale, coding and subsampling', async () => {
  const photo = createPhoto(801, 603)
  const files = {
    baseline: await photo.clone().jpeg().toBuffer(),
    progressive: await photo.clone().jpeg({ progressive: true }).toBuffer(),
    fullChroma: await photo.clone().jpeg({ chromaSubsampling: '4:4:4' }).toBuffer(),
    grey: await photo.clone().toColourspace('b-w').jpeg().toBuffer(),
  }
  const region = { left: 205, top: 111, width: 596, height: 447 }
  for (const [label, data] of Object.entries(files)) {
    for (const maxPixels of [3000, 20_000, 70_000, 300_000]) {
      const [view] = (await store.viewImage({ data }, { region, maxPixels })).views
      assert.ok(
        view.width * view.height <= maxPixels &&
          view.width * view.height > 0.9 * Math.min(maxPixels, 596 * 447),
      )
      await assertViewMatches(data, view, { label: `${label} at ${maxPixels}`, minDecibels: 30 })
    }
  }
})

test('a region is clamped to the image, and may be given in fractions', async () => {
  const getRegion = async (options) => (await store.viewImage({ data: capture }, options)).views[0].region
  assert.deepEqual(await getRegion({ region: { left: -10, top: 2900, width: 60, height: 1e9 } }), {
    left: 0,
    top: 2900,
    width: 50,
    height: 100,
  })
  assert.deepEqual(await getRegion({ relativeRegion: { left: 0.7, top: 0.1, width: 0.5, height: 0.2 } }), {
    left: 280,
    top: 300,
    width: 120,
    height: 600,
  })
  const [pixel] = (
    await store.viewImage({ data: capture }, { region: { left: 399, top: 0, width: 1, height: 1 } })
  ).views
  assert.deepEqual([pixel.width, pixel.height], [32, 32], 'a view is padded as a request image is')
})

test('decoding stops after the last row of a region, and damage above it is an error', async () => {
  const jpeg = await createPhoto(640, 2400).jpeg().toBuffer()
  const data = concatBytes(jpeg.subarray(0, jpeg.length * 0.8), [0xff, 0xd9])
  const region = { left: 0, top: 0, width: 640, height: 100 }
  await assertViewMatches(jpeg, (await store.viewImage({ data }, { region })).views[0])
  for (const image of [{ data }, { data: capture.subarray(0, capture.length >> 1) }])
    await assert.rejects(store.viewImage(image, WHOLE_IMAGE), matchError('INVALID_IMAGE'))
})

test('every converted format has views, even in a store that does not normalize', async () => {
  for (const [name, data] of Object.entries(opaqueFixtures)) {
    const [whole] = (await store.viewImage({ data }, WHOLE_IMAGE)).views
    await assertCellColours(whole, COLOURS, { tolerance: 10 })
    const region = { left: WIDTH / 2 + 1, top: HEIGHT / 2 + 1, width: 40, height: 40 }
    const [corner] = (await store.viewImage({ data }, { region })).views
    assert.equal(corner.width, 40, name)
    assertNear(await readPixel(corner.data, 20, 15), COLOURS[3], 10)
  }
})

test('only the tiles of a HEIF grid or a TIFF that a region overlaps are decoded', async () => {
  const damagedItem = { ...heifItems.heic, data: heifItems.heic.data.subarray(0, 9) }
  const inputs = [
    createHeif(createGridItem(2, [2, 3, 3, 2], 2 * WIDTH, 2 * HEIGHT), heifItems.heic, damagedItem),
  ]
  const strip = deflateSync(Buffer.alloc(2 * WIDTH * 60 * 3, Buffer.from(COLOURS[3])))
  const tags = { 256: 2 * WIDTH, 257: 180, 258: 8, 259: 8, 262: 2, 277: 3, 278: 60 }
  inputs.push(createTiff([[strip.subarray(0, 9), strip, strip], tags]))
  const region = { left: 1.5 * WIDTH + 2, top: 1.5 * HEIGHT + 2, width: 40, height: 28 }
  for (const data of inputs) {
    const [view] = (await store.viewImage({ data }, { region })).views
    assertNear(await readPixel(view.data, 20, 15), COLOURS[3], 10)
    await assert.rejects(store.viewImage({ data }), matchError('INVALID_IMAGE'))
  }
})

test('a crop does not reveal colours under transparency, unless the whole image is transparent', async () => {
  const createImage = async (bottomAlpha) => {
    const pixels = await createPhoto(400, 1200).ensureAlpha(0).raw().toBuffer()
    pixels[pixels.length - 1] = bottomAlpha
    return { data: await fromPixels(pixels, 400, 1200, 4).png().toBuffer() }
  }
  for (const options of [
    { region: { left: 0, top: 0, width: 99, height: 99 } },
    { maxPixels: 40_000, limit: 2 },
  ]) {
    const isBlank = async (image) => {
      const { channels } = await sharp((await store.viewImage(image, options)).views[0].data).stats()
      return channels.every(({ min, max }) => min === max)
    }
    assert.deepEqual(
      [await isBlank(await createImage(255)), await isBlank(await createImage(0))],
      [true, false],
    )
  }
})

test('an animation gives evenly spread frames that end with the last', async () => {
  const barLengths = Array.from({ length: 41 }, (_, index) => 4 + 2 * index)
  const webp = await createProgressAnimation(barLengths).webp({ lossless: true, effort: 0 }).toBuffer()
  for (const data of [await createProgressGif(barLengths), webp]) {
    const { views, ...summary } = await store.viewImage({ data })
    assert.deepEqual(summary, { width: 96, height: 48, frameCount: 41, viewCount: 6 })
    assert.deepEqual(
      views.map((view) => view.frame),
      [0, 8, 16, 24, 32, 40],
    )
    assert.deepEqual(await Promise.all(views.map(measureBar)), [4, 20, 36, 52, 68, 84])
    assert.deepEqual((await store.viewImage({ data }, { offset: 4, limit: 1 })).views, [views[4]])
    assert.equal(await measureBar((await store.viewImage({ data }, { frame: 13 })).views[0]), 30)
    const region = { left: 20, top: 4, width: 40, height: 40 }
    await assertViewMatches(data, (await store.viewImage({ data }, { frame: 13, region })).views[0])
  }
})

test('the frames of a summary all differ, and short changes are not missed', async () => {
  const summarize = async (barLengths) => {
    const { views } = await store.viewImage({ data: await createProgressGif(barLengths) })
    assert.equal(views.at(-1).frame, barLengths.length - 1)
    return Promise.all(views.map(measureBar))
  }
  assert.deepEqual(await summarize(Array(20).fill(9)), [9])
  assert.deepEqual(await summarize([5, 9, 5, 9, 5, 9, 5]), [9, 5])
  assert.deepEqual(await summarize([5, 5, 20, 30, ...Array(40).fill(5), 60, 60]), [5, 20, 30, 60])
  const burst = await summarize([
    ...Array.from({ length: 30 }, (_, index) => index + 1),
    ...Array(200).fill(90),
  ])
  assert.equal(new Set(burst).size, 6)
  assert.ok(
    burst.some((length) => length > 15 && length <= 30),
    String(burst),
  )
})

test('frames are composited with their offsets, blending and disposal', async () => {
  const RED = [255, 0, 0, 255]
  const BLUE = [0, 0, 255, 255]
  const WHITE = [255, 255, 255, 255]
  const frames = [
    { left: 0, width: 96, colour: RED, disposal: 0, blend: 0 },
    { left: 0, width: 32, colour: BLUE, disposal: 2, blend: 1 },
    { left: 32, width: 32, colour: [0, 0, 255, 128], disposal: 1, blend: 1 },
    { left: 64, width: 32, colour: [0, 0, 0, 0], disposal: 0, blend: 0 },
  ]
  const chunks = frames.flatMap(({ left, width, colour, disposal, blend }, index) => {
    const row = concatBytes([0], Buffer.alloc(4 * width, Buffer.from(colour)))
    const stream = deflateSync(Buffer.alloc(32 * row.length, row))
    const fields = [Math.max(0, 2 * index - 1), width, 32, left, 0, 0].map(toBE32)
    return [
      createPngChunk('fcTL', ...fields, [disposal, blend]),
      index === 0 ? createPngChunk('IDAT', stream) : createPngChunk('fdAT', toBE32(2 * index), stream),
    ]
  })
  const control = createPngChunk('acTL', toBE32(frames.length), toBE32(0))
  const data = concatBytes(createPngHeader(96, 32, { colour: 6 }), control, ...chunks, PNG_END)
  const expected = [
    [RED, RED, RED],
    [BLUE, RED, RED],
    [RED, [127, 0, 128], RED],
    [RED, WHITE, WHITE],
  ]
  const { views } = await store.viewImage({ data })
  assert.equal(views.length, 4)
  for (const view of views) await assertCellColours(view, expected[view.frame], { height: 32, columns: 3 })
  const [defaultView] = (await store.viewImage({ data }, WHOLE_IMAGE)).views
  assert.equal(defaultView.frame, 1, 'a region defaults to the frame that a save stores')
})

test('an animated JPEG XL gives its frames', async () => {
  const { frameCount, views } = await store.viewImage({ data: readEncodedFixture('animated.jxl') })
  assert.deepEqual([frameCount, views.map((view) => view.frame)], [2, [0, 1]])
  assert.notDeepEqual(await readPixel(views[1].data, 5, 5), await readPixel(views[0].data, 5, 5))
})

test('a TIFF gives its pages, and frame selects one to tile', async () => {
  const data = createTiff(
    createGreyPage(64, 40, 10),
    createGreyPage(32, 20, 10, { 254: 1 }),
    createGreyPage(400, 100, 120, { 274: 6 }),
    createGreyPage(50, 50, 240),
  )
  const { views, ...summary } = await store.viewImage({ data }, { maxPixels: 10_000 })
  assert.deepEqual(summary, { width: 64, height: 40, frameCount: 3, viewCount: 3 })
  assert.deepEqual(
    views.map(({ frame, width, height, region }) => [frame, width, height, region.height]),
    [
      [0, 64, 40, 40],
      [1, 50, 200, 400],
      [2, 50, 50, 50],
    ],
  )
  for (const view of views) assertNear(await readPixel(view.data, 9, 9), [[10, 120, 240][view.frame]], 2)
  assert.deepEqual((await store.viewImage({ data }, { maxPixels: 10_000, offset: 2 })).views, [views[2]])
  const page = await store.viewImage({ data }, { frame: 1, maxPixels: 20_000 })
  assert.deepEqual([page.width, page.height, page.viewCount, page.views[2].frame], [100, 400, 3, 1])
})

test('the limits apply to every page, and an invalid page fails alone', async () => {
  const data = createTiff(
    createGreyPage(40, 40, 0),
    createGreyPage(100, 100, 0),
    createGreyPage(40, 40, 0, { 259: 99 }),
  )
  const limitedStore = createTestStore({ maxImagePixels: 5000 })
  await assert.rejects(limitedStore.viewImage({ data }, { frame: 1 }), matchError('IMAGE_TOO_MANY_PIXELS'))
  await assert.rejects(limitedStore.viewImage({ data: capture }), matchError('IMAGE_TOO_MANY_PIXELS'))
  await assert.rejects(store.viewImage({ data }), matchError('INVALID_IMAGE', /frame 2: compression 99/))
  assert.equal((await store.viewImage({ data }, { limit: 2 })).views.length, 2)
})

test('an option that is out of range gets an error with the valid range', async () => {
  const recording = { data: await createProgressGif([1, 2, 3]) }
  const image = { data: capture }
  const square = { left: 0, top: 0, width: 1, height: 1 }
  for (const [input, options, message] of [
    [
      image,
      { region: { ...square, left: 400 } },
      /400x3000, so left must be from 0 to 399, top from 0 to 2999/,
    ],
    [image, { region: { ...square, height: 0 } }, /width and height above 0/],
    [image, { region: { ...square, top: NaN } }, /top from 0 to 2999/],
    [image, { relativeRegion: { ...square, width: 300 } }, /^region .* fractions .* at most 1\.$/],
    [image, { relativeRegion: { ...square, top: 1 } }, /below 1/],
    [image, { frame: 1 }, /^frame 1 is out of range: the image has 1 frame, so frame must be 0\.$/],
    [image, { ...TILE_OPTIONS, offset: 9 }, /9 views, so offset must be an integer from 0 to 8/],
    [image, { maxPixels: 100, limit: 5000 }, /limit from 0 to 1000/],
    [recording, { frame: -1 }, /3 frames, so frame must be an integer from 0 to 2/],
    [recording, { frame: 0.5 }, /from 0 to 2/],
    [recording, { offset: 3 }, /3 views, so offset must be an integer from 0 to 2/],
  ]) {
    await assert.rejects(store.viewImage(input, options), matchRangeError(message))
  }
  for (const options of [{ maxPixels: 0 }, { limit: -1 }])
    await assert.rejects(store.viewImage(image, options), RangeError)
  for (const options of [
    { page: 1 },
    { frame: '1' },
    { region: { left: 0 } },
    { region: square, relativeRegion: square },
  ])
    await assert.rejects(store.viewImage(image, options), TypeError)
  await assert.rejects(store.viewImage(null), TypeError)
  await assert.rejects(store.viewImage({ attachmentId: 'x' }), matchRangeError(/attachmentId/))
  await assert.rejects(
    store.viewImage({ attachmentId: `sha256:${'0'.repeat(64)}` }),
    matchError('ATTACHMENT_NOT_FOUND'),
  )
  assert.equal(existsSync(getHomeDirectory(store)), false, 'a view writes nothing')
})

test('an abort rejects with its reason, and frees the worker before the job would end', async () => {
  const serialStore = createTestStore({ imageCompressionConcurrency: 1 })
  const data = createPng(1000, 40_000, await createPhoto(1000, 1).raw().toBuffer())
  const measureCpu = async (operation) => {
    const before = process.cpuUsage()
    await operation()
    // Queued behind the first job, so it ends after that job has.
    await serialStore.viewImage({ data }, { maxPixels: 100_000, limit: 1 })
    const { user, system } = process.cpuUsage(before)
    return user + system
  }
  const options = { maxPixels: 100_000, limit: Infinity }
  const completeCpu = await measureCpu(() => serialStore.viewImage({ data }, options))
  const abortedCpu = await measureCpu(async () => {
    const controller = new AbortController()
    const call = serialStore.viewImage({ data }, options, controller.signal)
    setTimeout(() => controller.abort('stop'), 5)
    await assert.rejects(call, (reason) => reason === 'stop')
  })
  assert.ok(abortedCpu < completeCpu / 2, `${abortedCpu} of ${completeCpu} microseconds`)
  await assert.rejects(store.viewImage({ data, signal: AbortSignal.abort(7) }), (reason) => reason === 7)
})

test('the view command writes the views of a file, an image or an attached file', async () => {
  const cliStore = createTestStore({ normalize: true, normalizedImageMaxPixels: 10_000 })
  const output = join(createTempDirectory(), 'new')
  const runView = (...args) => runCli(['view', ...args, '--home', getHomeDirectory(cliStore), '-o', output])
  const { attachmentId } = await cliStore.saveImage({ data: capture })
  const tiles = runView(attachmentId.slice(7, 17), '--max-pixels', '160000', '--offset', '1', '--json')
  assert.equal(tiles.stderr, '')
  const { viewCount, views } = JSON.parse(tiles.stdout)
  assert.deepEqual([viewCount, views.length], [9, 8])
  await assertViewMatches(capture, { ...views[7], data: readFileSync(views[7].file) })

  const crop = runView(writeInputFile(capture), '--crop', '10,20,300,40')
  assert.match(
    crop.stdout,
    /input-view-0\.\w+ {2}300x40 .* crop 10,20,300,40\nWrote 1 of 1 view of the 400x3000/,
  )
  const file = await cliStore.saveFile({ data: opaqueFixtures['plain.heic'], name: 'a.heic' })
  assert.match(runView(file.attachmentId).stdout, /96x64 image/)
  assert.match(runView(attachmentId, '--frame', '3').stderr, /frame must be 0/)
  assert.deepEqual([runView().status, runView(attachmentId, '--crop', '1,2').status], [2, 2])
})
