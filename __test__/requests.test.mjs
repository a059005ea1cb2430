import assert from 'node:assert/strict'
import { getEventListeners } from 'node:events'
import { mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { test } from 'node:test'
import { concatBytes, createPng, JPEG_END } from './support/containers.mjs'
import { createNoise, createPhoto, createScreenshot } from './support/images.mjs'
import { assertNormalized } from './support/pixels.mjs'
import { getMediaType, samples } from './support/samples.mjs'
import {
  assertSameBytes,
  createTestStore,
  flipBit,
  getHomeDirectory,
  listFiles,
  matchError,
  mountBuiltInBackend,
  replaceFile,
  saveNormalized,
} from './support/stores.mjs'

const LARGE_BYTE_LIMIT = 1e7
const SMALL_TARGET = { maxPixels: 600, maxBytes: LARGE_BYTE_LIMIT }
const createBlankPng = (width, height) => createPng(width, height, Buffer.alloc(width * 3))
const createBoxTarget = (width, height) => ({
  width,
  height,
  maxImageBytes: LARGE_BYTE_LIMIT,
  imageTargetBytes: LARGE_BYTE_LIMIT,
})
const listCacheEntries = (store) => listFiles(store.cacheRoot).map((path) => join(store.cacheRoot, path))

async function saveToNewStore(data, options) {
  const store = createTestStore(options)
  return { store, ref: await store.saveImage({ data }) }
}

const geometryCases = [
  [[1920, 1080], { maxPixels: 640_000, maxBytes: LARGE_BYTE_LIMIT }, [1066, 600]],
  [[1179, 2556], { maxPixels: 640_000, maxBytes: LARGE_BYTE_LIMIT }, [543, 1177]],
  [[8000, 40], { maxPixels: 262_144, maxBytes: LARGE_BYTE_LIMIT }, [4096, 32]],
  [[900, 1], { maxPixels: 10, maxBytes: LARGE_BYTE_LIMIT }, [10, 1]],
  [[2048, 2048], { width: 1302, height: 1302, maxBytes: LARGE_BYTE_LIMIT }, [1302, 1302]],
  [[64, 32], { width: 33, height: 4, maxBytes: LARGE_BYTE_LIMIT }, [33, 32]],
  [[32, 64], { width: 4, height: 32, maxBytes: LARGE_BYTE_LIMIT }, [32, 32]],
  [[64, 32], createBoxTarget(64, 4), [8, 4]],
  [[8000, 40], createBoxTarget(4096, 20), [4096, 20]],
  [[1920, 1080], createBoxTarget(1708, 961), [1708, 961]],
  [[1224, 1429], createBoxTarget(1187, 1386), [1187, 1386]],
  [[8000, 40], createBoxTarget(9000, 45), [8000, 40]],
  [[64, 32], { ...createBoxTarget(60, 60), maxPixels: 200, maxBytes: LARGE_BYTE_LIMIT }, [20, 10]],
  [[64, 32], { ...createBoxTarget(10, 60), maxPixels: 200, maxBytes: LARGE_BYTE_LIMIT }, [10, 5]],
]

test("sizes follow the harness's geometry for every shape of target", async () => {
  for (const [source, target, expected] of geometryCases) {
    const { store, ref } = await saveToNewStore(createBlankPng(...source))
    const image = await store.readImageRequest(ref, target)
    assert.deepEqual([image.width, image.height], expected)
    await assertNormalized(image)
  }
  const dimensionLimited = await saveNormalized(createBlankPng(4032, 3024), {
    normalizedImageMaxDimension: 2000,
  })
  assert.deepEqual([dimensionLimited.width, dimensionLimited.height], [2000, 1500])
})

test('an image within the target is returned unchanged, and not cached', async () => {
  const opaque = await createScreenshot(48, 32).ensureAlpha().png().toBuffer()
  const { store, ref } = await saveToNewStore(opaque)
  const { variantId, attachment, data, ...rest } = await store.readImageRequest(ref, createBoxTarget(99, 99))
  assert.match(variantId, /^sha256:[0-9a-f]{64}$/)
  assert.equal(attachment, ref)
  assertSameBytes(data, opaque)
  assert.deepEqual(rest, {
    mediaType: 'image/png',
    bytes: ref.bytes,
    width: 48,
    height: 32,
    depth: 'uchar',
    space: 'srgb',
    hasAlpha: true,
  })
  assert.deepEqual(listCacheEntries(store), [])
})

test('a hard byte limit downscales the image, and a soft one only lowers its quality', async () => {
  const { store, ref } = await saveToNewStore(await createNoise(200, 200).png().toBuffer())
  const dimensions = { width: 200, height: 200 }
  for (const target of [
    { maxPixels: 1e6, maxBytes: 2000 },
    { ...dimensions, maxImageBytes: 2000, imageTargetBytes: 1000 },
    { ...dimensions, maxPixels: 1e6, maxBytes: 2000 },
  ]) {
    const image = await store.readImageRequest(ref, target)
    assert.ok(image.bytes <= 2000 && image.width < 200)
  }
  const bestQuality = await store.readImageRequest(ref, { ...dimensions, maxBytes: 100_000 })
  for (const target of [
    { ...dimensions, maxBytes: 2000 },
    { ...dimensions, maxImageBytes: LARGE_BYTE_LIMIT, imageTargetBytes: 2000 },
  ]) {
    const image = await store.readImageRequest(ref, target)
    assert.ok(image.bytes < bestQuality.bytes && image.width === 200)
  }
  await assert.rejects(
    store.readImageRequest(ref, { maxPixels: 99, maxBytes: 9 }),
    matchError('IMAGE_TOO_LARGE'),
  )
  await assert.rejects(
    store.readImageRequest(ref, { ...dimensions, maxImageBytes: 9, imageTargetBytes: 9 }),
    matchError('IMAGE_REQUEST_TOO_LARGE'),
  )
})

test('the error for an invalid target names the field', async () => {
  const { store, ref } = await saveToNewStore(samples['rgb.png'])
  const targets = [
    ...[0, -1, 1.5, NaN, '5', null, 2 ** 53].map((maxPixels) => [
      { ...SMALL_TARGET, maxPixels },
      /maxPixels/,
    ]),
    [{}, /maxPixels/],
    [{ maxPixels: 5 }, /maxBytes/],
    [{ width: 5, maxBytes: 5 }, /height/],
    [{ width: 5, height: 5, maxImageBytes: 5 }, /imageTargetBytes/],
    [{ ...createBoxTarget(5, 5), maxImageBytes: 5 }, /imageTargetBytes is above maxImageBytes/],
  ]
  for (const [target, message] of targets)
    await assert.rejects(store.readImageRequest(ref, target), matchError('INVALID_ATTACHMENT_REF', message))
})

test('a variant id depends on the image, the target and the shrink policy, and on nothing else', async () => {
  const getVariantId = async (data, target, options) => {
    const { store, ref } = await saveToNewStore(data, options)
    return (await store.readImageRequest(ref, target)).variantId
  }
  const data = samples['rgba-p3.png']
  const baseId = await getVariantId(data, SMALL_TARGET)
  assert.equal(
    await getVariantId(data, SMALL_TARGET, { imageCompressionConcurrency: 1, allowWebp: false }),
    baseId,
  )
  const otherResults = [
    getVariantId(samples['rgb.png'], SMALL_TARGET),
    getVariantId(data, { ...SMALL_TARGET, maxBytes: 9999 }),
    getVariantId(data, SMALL_TARGET, { requestImageMinShrinkFactor: 2 }),
  ]
  assert.equal(new Set([baseId, ...(await Promise.all(otherResults))]).size, 4)
})

test('the cache is used, and a truncated, damaged or misplaced entry is rebuilt', async () => {
  const { store, ref } = await saveToNewStore(samples['rgb.png'])
  const { data } = await store.readImageRequest(ref, SMALL_TARGET)
  const [path] = listCacheEntries(store)
  const entry = readFileSync(path)
  const { ino } = statSync(path)
  assertSameBytes((await store.readImageRequest(ref, SMALL_TARGET)).data, data)
  assert.equal(statSync(path).ino, ino)

  await store.readImageRequest(ref, { ...SMALL_TARGET, maxPixels: 300 })
  const otherEntry = readFileSync(listCacheEntries(store).find((otherPath) => otherPath !== path))
  for (const content of [entry.subarray(0, -40), flipBit(entry), '', otherEntry]) {
    replaceFile(path, content)
    assertSameBytes((await store.readImageRequest(ref, SMALL_TARGET)).data, data)
    assertSameBytes(readFileSync(path), entry)
  }
})

test('the object is verified even on a cache hit', async () => {
  const { store, ref } = await saveToNewStore(samples['rgb.png'])
  await store.readImageRequest(ref, SMALL_TARGET)
  replaceFile(store.imageHostPath(ref), flipBit(samples['rgb.png']))
  await assert.rejects(store.readImageRequest(ref, SMALL_TARGET), matchError('ATTACHMENT_CORRUPT'))
})

test('a cache that cannot be written does not fail the request', async () => {
  const { store, ref } = await saveToNewStore(samples['rgb.png'])
  mkdirSync(dirname(store.cacheRoot))
  writeFileSync(store.cacheRoot, '')
  await assertNormalized(await store.readImageRequest(ref, SMALL_TARGET))
})

const slowJpeg = await createPhoto(2400, 1800).jpeg({ progressive: true }).toBuffer()

test('equal requests share one job', async () => {
  const { store, ref } = await saveToNewStore(slowJpeg)
  // The cache is unwritable, so only job sharing can reduce the CPU time.
  mkdirSync(dirname(store.cacheRoot))
  writeFileSync(store.cacheRoot, '')
  const measureCpuTime = async (count) => {
    const before = process.cpuUsage()
    const images = await Promise.all(
      Array.from({ length: count }, () => store.readImageRequest(ref, SMALL_TARGET)),
    )
    assert.equal(new Set(images.map(({ data }) => data.buffer)).size, count)
    const { user, system } = process.cpuUsage(before)
    return user + system
  }
  const singleRequestCpuTime = await measureCpuTime(1)
  assert.ok((await measureCpuTime(100)) < 25 * singleRequestCpuTime)
})

test('waiters abort independently, and a job with no waiters is not joined', async () => {
  const { store, ref } = await saveToNewStore(slowJpeg)
  const first = new AbortController()
  const second = new AbortController()
  const [abortedRequest, survivingRequest] = [first, second].map(({ signal }) =>
    store.readImageRequest(ref, SMALL_TARGET, signal),
  )
  const reason = new Error('gone')
  first.abort(reason)
  await assert.rejects(abortedRequest, (error) => error === reason)
  await assertNormalized(await survivingRequest)
  assert.deepEqual(getEventListeners(second.signal, 'abort'), [])

  const target = { ...SMALL_TARGET, maxPixels: 999 }
  const soleRequest = store.readImageRequest(ref, target, second.signal)
  second.abort('not an error')
  const laterRequest = store.readImageRequest(ref, target)
  await assert.rejects(soleRequest, (error) => error instanceof Error && error.cause === 'not an error')
  await assertNormalized(await laterRequest)
})

test('anything that the built-in backend stored gives a normalized request image, even if saving would refuse it', async () => {
  const store = createTestStore()
  const builtIn = await mountBuiltInBackend(store)
  const truncateScan = (data) => concatBytes(data.subarray(0, -150), JPEG_END)
  const damaged = {
    'truncated.jpeg': truncateScan(samples['full-chroma.jpeg']),
    'truncated-progressive.jpeg': truncateScan(samples['progressive.jpeg']),
    'truncated.gif': samples['animated.gif'].subarray(0, -150),
    'truncated.png': samples['animated.png'].subarray(0, -150),
  }
  for (const [name, data] of Object.entries({ ...samples, ...damaged })) {
    const ref = await builtIn.saveImage({ data, mediaType: getMediaType(name) })
    const image = await createTestStore({ dshHome: getHomeDirectory(store) }).readImageRequest(ref, {
      width: 48,
      height: 32,
      maxBytes: LARGE_BYTE_LIMIT,
    })
    await assertNormalized(image, name)
    assert.deepEqual([image.width, image.height], name.startsWith('rotated') ? [32, 48] : [48, 32])
  }
})

test('a request ignores mismatched reference fields when the digest matches', async () => {
  const { store, ref } = await saveToNewStore(samples['rgb.png'])
  const expected = await store.readImageRequest(ref, SMALL_TARGET)
  for (const mismatch of [{ mediaType: 'image/jpeg' }, { width: 1, height: 9 }, { bytes: 5 }]) {
    const uncached = await saveToNewStore(samples['rgb.png'])
    const image = await uncached.store.readImageRequest({ ...ref, ...mismatch }, SMALL_TARGET)
    assert.deepEqual([image.variantId, image.data], [expected.variantId, expected.data])
  }
})

test('the cache respects maxCacheBytes, and evicts the least recently used entry first', async () => {
  const { store: probeStore, ref } = await saveToNewStore(samples['rgb.png'])
  const createTarget = (index) => ({ ...SMALL_TARGET, maxBytes: LARGE_BYTE_LIMIT + index })
  const entryBytes = (await probeStore.readImageRequest(ref, SMALL_TARGET)).bytes + 32
  const { store } = await saveToNewStore(samples['rgb.png'], { maxCacheBytes: entryBytes * 10 })
  const requestVariant = async (index) =>
    (await store.readImageRequest(ref, createTarget(index))).variantId.slice(7)
  const ids = []
  for (let index = 0; index < 40; index++) {
    ids.push(await requestVariant(index))
    const cached = listCacheEntries(store).map((path) => basename(path))
    assert.ok(cached.length <= 10 && cached.includes(ids[0]) && cached.includes(ids[index]))
    assert.ok(index < 10 || !cached.includes(ids[1]))
    await requestVariant(0)
  }
  assert.ok(listCacheEntries(store).length >= 9)
})
