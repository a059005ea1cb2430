import assert from 'node:assert/strict'
import { mkdirSync, readFileSync, rmSync, symlinkSync } from 'node:fs'
import { createServer } from 'node:http'
import { once } from 'node:events'
import { test } from 'node:test'
import { AttachmentError, AttachmentStore } from '@deepseek-ai/dsh-attachment'
import sharp from 'sharp'
import Plugin from 'dsh-attachment-native/plugin'
import { createTestHome, writeFixture } from './support/homes.mjs'
import { createPhoto } from './support/images.mjs'
import { assertNormalized } from './support/pixels.mjs'
import {
  assertSameBytes,
  computeId,
  flipBit,
  listFiles,
  matchError,
  mountPlugin,
  replaceFile,
} from './support/stores.mjs'

// The plugin detects a host that uses request images by this method.
AttachmentStore.prototype.readImageRequest = () => Promise.reject(new Error('the base implementation'))

const photo = await createPhoto(400, 300).jpeg().toBuffer()
const createTarget = (width, height) => ({
  width,
  height,
  maxImageBytes: 32 << 20,
  imageTargetBytes: 2 << 20,
})
const matchHostError = (code) => (error) => error instanceof AttachmentError && error.code === code

async function createFixture() {
  const { store, home } = createTestHome()
  const ref = await store.saveImage({ data: photo })
  const attachments = await mountPlugin(Plugin, { dshHome: home })
  return { store, home, ref, attachments, path: store.imageHostPath(ref) }
}

/** Returns `{ start, end }` for each run of `true` in `flags`. */
const findRuns = (flags) =>
  Array.from(flags.map(Number).join('').matchAll(/1+/g), (match) => ({
    start: match.index,
    end: match.index + match[0].length,
  }))

/** Segments dark text into glyph bitmaps in reading order, without hyphens. */
async function extractGlyphs(pipeline) {
  const { data, info } = await pipeline.greyscale().raw().toBuffer({ resolveWithObject: true })
  const rows = Array.from({ length: info.height }, (_, y) =>
    Array.from(data.subarray(y * info.width, (y + 1) * info.width), (grey) => grey < 128),
  )
  const bands = findRuns(rows.map((row) => row.includes(true)))
  const minHeight = Math.max(...bands.map(({ start, end }) => end - start)) / 3
  return bands.flatMap(({ start, end }, index) => {
    // A short band holds the dot of an "i", and belongs to the next line.
    if (end - start < minHeight) return []
    const previous = bands[index - 1]
    const line = rows.slice(
      previous && previous.end - previous.start < minHeight ? previous.start : start,
      end,
    )
    const columns = findRuns(line[0].map((_, x) => line.some((row) => row[x])))
    return columns
      .map((column) => line.map((row) => row.slice(column.start, column.end).map(Number).join('')))
      .map((bitmap) => bitmap.filter((row) => row.includes('1')))
      .filter((bitmap) => bitmap.length >= minHeight)
  })
}

/** Asserts one glyph for each letter of `text`, equal glyphs for exactly the equal letters, and their height. */
async function assertShowsText(pipeline, text, minGlyphHeight, label) {
  const glyphs = await extractGlyphs(pipeline)
  const toPattern = (items) => items.map((item) => items.indexOf(item))
  assert.deepEqual(toPattern(glyphs.map(String)), toPattern(text.match(/\w/g)), label)
  assert.ok(Math.min(...glyphs.map((bitmap) => bitmap.length)) >= minGlyphHeight, label)
}

function cropCentreSquare({ data, width, height }) {
  const side = Math.min(width, height)
  return sharp(data).extract({
    left: (width - side) >> 1,
    top: (height - side) >> 1,
    width: side,
    height: side,
  })
}

const objectFaults = {
  missing: { code: 'ATTACHMENT_NOT_FOUND', inject: (path) => rmSync(path) },
  corrupt: { code: 'ATTACHMENT_CORRUPT', inject: (path) => replaceFile(path, flipBit(photo)) },
  empty: { code: 'ATTACHMENT_CORRUPT', inject: (path) => replaceFile(path, '') },
}

for (const [fault, { code, inject }] of Object.entries(objectFaults)) {
  test(`while an object is ${fault}, a request for it gets "image unavailable"`, async () => {
    const { store, home, ref, attachments, path } = await createFixture()
    // One result is in the disk cache, and the other is the stored object itself.
    const targets = [createTarget(300, 225), createTarget(400, 300)]
    const requestAll = () => Promise.all(targets.map((target) => attachments.readImageRequest(ref, target)))
    const originals = await requestAll()
    inject(path)
    const filesBefore = listFiles(home)

    for (const [index, placeholder] of (await requestAll()).entries()) {
      await assertNormalized(placeholder)
      await assertShowsText(sharp(placeholder.data), 'image unavailable', 15)
      assert.notEqual(placeholder.variantId, originals[index].variantId)
      assert.equal(placeholder.attachment, ref)
    }
    assert.deepEqual(listFiles(home), filesBefore)
    await assert.rejects(attachments.readImage(ref), matchHostError(code))
    await assert.rejects(store.readImage(ref), matchError(code))
    await assert.rejects(store.readImageRequest(ref, targets[0]), matchError(code))

    rmSync(path, { force: true })
    writeFixture(path, photo)
    assert.deepEqual(await requestAll(), originals)
  })
}

test('an I/O error stays an error', async () => {
  const { ref, attachments, path } = await createFixture()
  const replacements = [() => mkdirSync(path)]
  if (process.platform !== 'win32') replacements.push(() => symlinkSync(path, path))
  for (const createReplacement of replacements) {
    rmSync(path, { recursive: true })
    createReplacement()
    await assert.rejects(
      attachments.readImageRequest(ref, createTarget(400, 300)),
      matchHostError('ATTACHMENT_READ_FAILED'),
    )
  }
})

test('a bucket gives a placeholder only if it reports that the key does not exist', async (t) => {
  const { home, ref, path } = await createFixture()
  rmSync(path)
  let s3Error
  const server = createServer((_, response) => {
    response
      .writeHead(s3Error.status, { connection: 'close' })
      .end(`<Error><Code>${s3Error.code}</Code></Error>`)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  t.after(() => server.close())
  for (const name of Object.keys(process.env)) if (/^AWS_|_proxy$/i.test(name)) delete process.env[name]
  Object.assign(process.env, {
    AWS_ACCESS_KEY_ID: 'test-access-key',
    AWS_SECRET_ACCESS_KEY: 'test-secret-key',
    AWS_CONFIG_FILE: `${home}/absent`,
    AWS_SHARED_CREDENTIALS_FILE: `${home}/absent`,
  })
  const s3 = { bucket: 'bucket', endpoint: `http://127.0.0.1:${server.address().port}` }
  const attachments = await mountPlugin(Plugin, { dshHome: home, s3 })
  const requestImage = () => attachments.readImageRequest(ref, createTarget(400, 300))

  s3Error = { status: 404, code: 'NoSuchKey' }
  await assertShowsText(sharp((await requestImage()).data), 'image unavailable', 15)
  for (s3Error of [
    { status: 404, code: 'NoSuchBucket' },
    { status: 403, code: 'AccessDenied' },
  ])
    await assert.rejects(requestImage, matchHostError('ATTACHMENT_READ_FAILED'))
  await once(server.close(), 'close')
  await assert.rejects(requestImage, matchHostError('ATTACHMENT_READ_FAILED'))
})

/** Returns a reference for each placeholder text. */
async function createPlaceholderFixture() {
  const { store, ref, attachments, path } = await createFixture()
  const truncated = readFileSync(path).subarray(0, 40)
  const undecodableRef = { ...ref, attachmentId: computeId(truncated), bytes: truncated.length }
  writeFixture(store.imageHostPath(undecodableRef), truncated)
  await store.erase([ref.attachmentId])
  const refs = {
    'image removed': ref,
    'image unreadable': undecodableRef,
    'image unavailable': { ...ref, attachmentId: computeId('never stored') },
  }
  return { attachments, refs }
}

test('each placeholder is within the target, and its centre square has the whole text', async () => {
  const { attachments, refs } = await createPlaceholderFixture()
  const sizes = [
    [1708, 961, 15],
    [1302, 1302, 15],
    [400, 4096, 15],
    [200, 150, 10],
    [2000, 100, 5],
    [60, 1500, 5],
    [64, 48, 5],
    [32, 32, 5],
    [24, 24, 5],
  ]
  const bytesByVariantId = new Map()
  for (const [text, ref] of Object.entries(refs)) {
    for (const [width, height, minGlyphHeight] of sizes) {
      for (const target of [createTarget(width, height), { width, height, maxBytes: 1 << 20 }]) {
        const label = `${text} at ${JSON.stringify(target)}`
        const image = await attachments.readImageRequest({ ...ref, width, height }, target)
        assert.ok(image.width <= width && image.height <= height, label)
        await assertShowsText(cropCentreSquare(image), text, minGlyphHeight, label)
        assertSameBytes(image.data, bytesByVariantId.getOrInsert(image.variantId, image.data), label)
      }
    }
  }
})

test('a thin target gets text along its long axis, and a tiny one is never exceeded', async () => {
  const { attachments, refs } = await createPlaceholderFixture()
  for (const [text, ref] of Object.entries(refs)) {
    const requestImage = (width, height) =>
      attachments.readImageRequest({ ...ref, width, height }, createTarget(width, height))
    await assertShowsText(sharp((await requestImage(4096, 14)).data), text, 5)
    await assertShowsText(sharp((await requestImage(14, 4096)).data).rotate(-90), text, 5)
    const strip = await requestImage(2000, 60)
    const leftEnd = { left: 0, top: 0, width: (strip.width - 60) / 2, height: 60 }
    await assertShowsText(sharp(strip.data).extract(leftEnd), text, 10)
    for (const side of [1, 2, 16]) {
      const { width, height } = await requestImage(side, side)
      assert.deepEqual([width, height], [side, side])
    }
  }
})

test('a placeholder meets pixel and byte limits, and ignores the position of a region', async () => {
  const { attachments, refs } = await createPlaceholderFixture()
  const region = { left: 300, top: 200, width: 100, height: 100 }
  for (const [text, ref] of Object.entries(refs)) {
    for (const target of [
      { maxPixels: 10_000, maxBytes: 1 << 20 },
      { maxPixels: 640_000, maxBytes: 250 },
      { maxPixels: 640_000, maxBytes: 1 << 20, region },
    ]) {
      const image = await attachments.readImageRequest(ref, target)
      assert.ok(image.width * image.height <= target.maxPixels && image.bytes <= target.maxBytes)
      await assertShowsText(cropCentreSquare(image), text, 5, `${text} at ${JSON.stringify(target)}`)
    }
  }
})

test("an erased image's thumbnail has the whole text, in a square and in a box of the image's shape", async () => {
  const { attachments, refs } = await createPlaceholderFixture()
  for (const [width, height] of [
    [4000, 3000],
    [1179, 2556],
    [500, 500],
    [3000, 120],
    [300, 8000],
    [16, 16],
  ]) {
    const { data, ref } = await attachments.readImage({ ...refs['image removed'], width, height })
    await assertShowsText(cropCentreSquare({ data, ...ref }), 'image removed', 20)
    // The web UI clamps the box's aspect ratio, and anchors the crop of a very tall image at the top.
    const aspectRatio = Math.min(4, Math.max(0.25, width / height))
    const box = {
      width: Math.min(ref.width, Math.round(ref.height * aspectRatio)),
      height: Math.min(ref.height, Math.round(ref.width / aspectRatio)),
    }
    const top = width / height < 0.25 ? 0 : (ref.height - box.height) >> 1
    const left = width / height > 4 ? 0 : (ref.width - box.width) >> 1
    await assertShowsText(sharp(data).extract({ left, top, ...box }), 'image removed', 20)
  }
})
