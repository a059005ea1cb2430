import assert from 'node:assert/strict'
import { existsSync, readFileSync, rmSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import {
  concatBytes,
  createJpegSegment,
  createPngChunk,
  IHDR_END_OFFSET,
  insertBytes,
  toBE16,
  toBE32,
} from './support/containers.mjs'
import { convertedFixtures, heifItems, readEncodedFixture } from './support/converted.mjs'
import { addProperties, createBox, createHeif } from './support/heif.mjs'
import {
  createTestHome,
  findFilesContaining,
  moveToTrash,
  setFileAge,
  writeFixture,
} from './support/homes.mjs'
import { createNoise, createPhoto, createScreenshot } from './support/images.mjs'
import { GPS_EXIF } from './support/metadata.mjs'
import { assertNormalized, decodeRgba } from './support/pixels.mjs'
import { createIco } from './support/rasters.mjs'
import { samples } from './support/samples.mjs'
import {
  assertSameBytes,
  computeId,
  createTestStore,
  flipBit,
  matchError,
  replaceFile,
} from './support/stores.mjs'
import {
  createProgressAnimation,
  createProgressGif,
  getSourcePath,
  listSourceIds,
  measureBar,
} from './support/views.mjs'

const OPTIONS = { normalize: true, normalizedImageMaxPixels: 200 }
const SECRET = 'CONFIDENTIAL-NOTE'
const photo = await createPhoto(120, 80).jpeg().toBuffer()

const getViewWidth = async (store, ref) => (await store.viewImage(ref)).width
const getViewBytes = ({ views, ...summary }) => ({
  ...summary,
  views: views.map((view) => ({ ...view, data: computeId(view.data) })),
})

async function assertSourceMatchesInput(store, data, label) {
  const ref = await store.saveImage({ data })
  assert.equal((await store.inspectSource(ref)).hasSource, true, label)
  const [actual, expected] = await Promise.all(
    [ref, { data }].map((image) => store.viewImage(image).then(getViewBytes)),
  )
  assert.deepEqual({ label, ...actual }, { label, ...expected })
  return ref
}

test('the kept source of every format gives the same views as its input', async () => {
  const store = createTestStore(OPTIONS)
  for (const [name, data] of Object.entries({ ...samples, ...convertedFixtures }))
    await assertSourceMatchesInput(store, data, name)
})

test('a source has no location or other metadata, and keeps its orientation and colours', async () => {
  const store = createTestStore(OPTIONS)
  const addMetadata = (image) =>
    image
      .withMetadata({ orientation: 6 })
      .withIccProfile('p3')
      .withExifMerge({ ...GPS_EXIF, IFD0: { Artist: SECRET } })
      .withXmp(`<x:xmpmeta xmlns:x="adobe:ns:meta/">${SECRET}</x:xmpmeta>`)
  const encodePhoto = (format, options) =>
    addMetadata(createPhoto(64, 48)).toFormat(format, options).toBuffer()
  const gif = await createProgressGif([3, 9])
  const png = insertBytes(
    await encodePhoto('png'),
    IHDR_END_OFFSET,
    createPngChunk('tEXt', `Comment\0${SECRET}`),
  )
  const jxlHeader = concatBytes(createBox('JXL ', '\r\n\x87\n'), createBox('ftyp', 'jxl \0\0\0\0jxl '))
  const inputs = {
    jpeg: concatBytes(insertBytes(await encodePhoto('jpeg'), 2, createJpegSegment(0xfe, SECRET)), SECRET),
    png: concatBytes(png, SECRET),
    webp: await encodePhoto('webp'),
    animatedWebp: await createProgressAnimation([3, 9])
      .withExif({ IFD0: { Artist: SECRET } })
      .webp()
      .toBuffer(),
    gif: insertBytes(gif, gif.length - 1, [0x21, 0xfe, SECRET.length], SECRET, [0]),
    tiff: await encodePhoto('tiff', { compression: 'lzw' }),
    avif: await encodePhoto('avif', { effort: 0 }),
    heic: concatBytes(
      createHeif(addProperties(heifItems.heic, createBox('udes', SECRET)), {
        kind: 'Exif',
        data: Buffer.from(SECRET),
        properties: [],
      }),
      createBox('mpvd', SECRET),
    ),
    jxl: concatBytes(
      jxlHeader,
      createBox('xml ', SECRET),
      createBox('jxlc', readEncodedFixture('lossy.jxl')),
    ),
    bmp: concatBytes(convertedFixtures['2-bit.bmp'], SECRET),
    ico: createIco(png),
  }
  for (const [name, data] of Object.entries(inputs)) {
    assert.ok(data.includes(SECRET), name)
    const source = readFileSync(getSourcePath(store, await assertSourceMatchesInput(store, data, name)))
    assert.equal((await store.inspectImage({ data: source })).hasLocation, false, name)
  }
  for (const text of [SECRET, 'Exif']) assert.deepEqual(findFilesContaining(store.cacheRoot, text), [])
})

test('a source keeps the Adobe RGB declaration of its EXIF', async () => {
  const createIfd = (tag, type, value) =>
    concatBytes(toBE16(1), toBE16(tag), toBE16(type), toBE32(1), toBE32(value), toBE32(0))
  const exif = concatBytes(
    'Exif\0\0MM\0*',
    toBE32(8),
    createIfd(0x8769, 4, 26),
    createIfd(0xa001, 3, 2 << 16),
  )
  const store = createTestStore(OPTIONS)
  const ref = await assertSourceMatchesInput(store, insertBytes(photo, 2, createJpegSegment(0xe1, exif)))
  assert.notDeepEqual(await store.viewImage(ref), await store.viewImage({ data: photo }))
})

test('a source is kept only if pixels or frames are dropped', async () => {
  const store = createTestStore({ normalize: true, normalizedImageMaxBytes: 6000 })
  const whole = await store.saveImage({ data: photo })
  const recording = await store.saveImage({ data: await createProgressGif([3, 9]) })
  const overByteLimit = await store.saveImage({ data: await createNoise(300, 200).png().toBuffer() })
  await store.validateImage({ data: await createProgressGif([4, 9]) })
  assert.deepEqual(listSourceIds(store), [recording, overByteLimit].map((ref) => ref.attachmentId).toSorted())
  assert.deepEqual(await store.inspectSource(whole, { sentWidth: 60 }), {
    width: 120,
    height: 80,
    frameCount: 1,
    isAnimated: false,
    hasSource: false,
    isPartial: false,
  })
  assert.equal((await store.inspectSource(whole, { sentWidth: 59 })).isPartial, true)
  assert.deepEqual(await store.inspectSource(recording), {
    width: 96,
    height: 48,
    frameCount: 2,
    isAnimated: true,
    hasSource: true,
    isPartial: true,
  })
  assert.equal(await getViewWidth(store, overByteLimit), 300)
})

test('inputs that normalize to the same pixels each get their own views, from an id alone', async () => {
  const store = createTestStore({ normalize: true })
  const inputs = await Promise.all(
    [[5, 20], [5, 70], [5]].map(async (bars) => ({ data: await createProgressGif(bars), name: 'demo.gif' })),
  )
  const refs = await store.saveImages(inputs)
  const measureLastBar = async ({ attachmentId }) =>
    measureBar((await store.viewImage({ attachmentId })).views.at(-1))
  assert.deepEqual(await Promise.all(refs.map(measureLastBar)), [20, 70, 5])
  const [first, second] = await Promise.all(
    refs.map(async (ref) => decodeRgba((await store.readImage(ref)).data)),
  )
  assertSameBytes(first, second)
  assert.deepEqual(await store.saveImage(inputs[0]), refs[0])
})

test('a tagged object is valid, has no metadata, and is saved again unchanged', async () => {
  const store = createTestStore({ normalize: true, normalizedImageMaxPixels: 4000 })
  const inputs = {
    'image/jpeg': createPhoto(160, 120).jpeg(),
    'image/png': createScreenshot(160, 120).png(),
    'image/webp': createPhoto(160, 120, { alpha: true }).webp(),
  }
  for (const [mediaType, image] of Object.entries(inputs)) {
    const ref = await store.saveImage({ data: await image.toBuffer() })
    const { data } = await store.readImage(ref)
    assert.deepEqual([ref.mediaType, await getViewWidth(store, ref)], [mediaType, 160])
    await assertNormalized({ ...ref, data })
    assert.equal((await store.saveImage({ data })).attachmentId, ref.attachmentId)

    const limitedStore = createTestStore({
      normalize: true,
      normalizedImageMaxPixels: 4000,
      normalizedImageMaxBytes: ref.bytes - 1,
    })
    const limitedRef = await limitedStore.saveImage({ data: await image.toBuffer() })
    assert.ok(limitedRef.bytes < ref.bytes, 'the tag counts towards the byte limit')
    assert.equal(await getViewWidth(limitedStore, limitedRef), 160)
  }
})

test('without an intact source a view comes from the stored image, and a save restores the source', async () => {
  const store = createTestStore(OPTIONS)
  const ref = await store.saveImage({ data: photo })
  const otherRef = await store.saveImage({ data: await createPhoto(90, 60).jpeg().toBuffer() })
  const path = getSourcePath(store, ref)
  for (const damageSource of [
    () => replaceFile(path, flipBit(readFileSync(path))),
    () => replaceFile(path, ''),
    () => replaceFile(path, readFileSync(getSourcePath(store, otherRef))),
    () => rmSync(store.cacheRoot, { recursive: true }),
  ]) {
    damageSource()
    assert.equal(await getViewWidth(store, ref), ref.width)
    assert.deepEqual(await store.saveImage({ data: photo }), ref)
    assert.equal(await getViewWidth(store, ref), 120)
  }

  const disabledStore = createTestStore({ ...OPTIONS, keepSources: false })
  assert.deepEqual(await disabledStore.saveImage({ data: photo }), ref)
  assert.deepEqual([listSourceIds(disabledStore), await getViewWidth(disabledStore, ref)], [[], ref.width])
  const blockedStore = createTestStore(OPTIONS)
  writeFixture(blockedStore.cacheRoot, 'not a directory')
  assert.deepEqual(await blockedStore.saveImage({ data: photo }), ref)
})

test('maxSourceBytes evicts the least recently used sources, and stats counts the rest', async () => {
  const inputs = await Promise.all(
    [1, 2, 3].map(async (seed) => ({ data: await createNoise(60, 60, { seed }).png().toBuffer() })),
  )
  const store = createTestStore({ ...OPTIONS, maxSourceBytes: Math.round(2.5 * inputs[0].data.length) })
  const userFile = writeFixture(join(store.cacheRoot, 'sources', 'notes.txt'), 'kept')
  const [viewed, unused] = await store.saveImages(inputs.slice(0, 2))
  setFileAge(getSourcePath(store, viewed), 2)
  setFileAge(getSourcePath(store, unused), 1)
  await store.viewImage(viewed)
  const newest = await store.saveImage(inputs[2])
  const oversized = await store.saveImage({ data: await createNoise(120, 120).png().toBuffer() })
  const paths = [viewed, unused, newest, oversized].map((ref) => getSourcePath(store, ref))
  assert.deepEqual([...paths, userFile].map(existsSync), [true, false, true, false, true])
  const { sources, cache } = await store.stats()
  assert.deepEqual(
    [sources, cache.count],
    [{ count: 2, bytes: statSync(paths[0]).size + statSync(paths[2]).size }, 0],
  )
})

test('erase takes the source and the saved views with the original', async () => {
  const { store } = createTestHome({ normalize: true, normalizedImageMaxPixels: 5000 })
  const ref = await store.saveImage({ data: photo })
  const otherRef = await store.saveImage({ data: await createProgressGif([3, 9]) })
  const { views } = await store.viewImage(ref, { maxPixels: 4800 })
  const viewRefs = await store.saveImages(views.map(({ data }) => ({ data })))
  assertSameBytes((await store.readImage(viewRefs[0])).data, views[0].data)
  const source = readFileSync(getSourcePath(store, ref))

  const { erased } = await store.erase([ref.attachmentId])
  assert.deepEqual(erased.toSorted(), [ref, ...viewRefs].map(({ attachmentId }) => attachmentId).toSorted())
  assert.deepEqual(listSourceIds(store), [otherRef.attachmentId])
  writeFixture(getSourcePath(store, ref), source)
  await assert.rejects(store.viewImage(ref), matchError('ATTACHMENT_NOT_FOUND', /erased/))
  rmSync(getSourcePath(store, ref))
  await store.saveImage({ data: photo })
  assert.equal(await getViewWidth(store, ref), 120)

  rmSync(store.imageHostPath(otherRef))
  await store.erase([otherRef.attachmentId])
  assert.deepEqual(
    listSourceIds(store),
    [ref.attachmentId],
    'a source is erased even if its object is missing',
  )
})

test('erase takes the image, source and views that were made from an attached file', async () => {
  const { store } = createTestHome({ normalize: true, normalizedImageMaxPixels: 2000 })
  const data = readEncodedFixture('plain.heic')
  const file = await store.saveFile({ data, name: 'photo.heic' })
  const image = await store.saveImage({ data })
  const { views } = await store.viewImage({ data }, { region: { left: 20, top: 9, width: 40, height: 40 } })
  const view = await store.saveImage(views[0])
  const { erased } = await store.erase([file.attachmentId])
  assert.deepEqual(erased.toSorted(), [file, image, view].map(({ attachmentId }) => attachmentId).toSorted())
  assert.deepEqual(listSourceIds(store), [])
})

test('gc removes a source when it deletes the object, and not before', async () => {
  const { store, writeConversation } = createTestHome(OPTIONS)
  writeConversation('empty', ['hello'])
  const [expired, recent] = await store.saveImages([
    { data: photo },
    { data: await createProgressGif([3, 9]) },
  ])
  moveToTrash(store, expired, 31)
  moveToTrash(store, recent, 1)
  await store.gc({ emptyTrash: true })
  assert.equal(listSourceIds(store).length, 2)
  await store.gc({ apply: true, emptyTrash: true })
  assert.deepEqual(listSourceIds(store), [recent.attachmentId])
})
