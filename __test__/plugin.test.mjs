import assert from 'node:assert/strict'
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { Readable } from 'node:stream'
import { test } from 'node:test'
import { setTimeout } from 'node:timers/promises'
import { Context } from '@deepseek-ai/cordis'
import { admitEncodedImages, AttachmentError, AttachmentStore } from '@deepseek-ai/dsh-attachment'
import sharp from 'sharp'
import Plugin from 'dsh-attachment-native/plugin'
import { GPS_EXIF } from './support/metadata.mjs'
import { createPhoto, createScreenshot } from './support/images.mjs'
import { assertNormalized, computePsnr } from './support/pixels.mjs'
import {
  assertSameBytes,
  collectChunks,
  computeId,
  createTempDirectory,
  createTestStore,
  getHomeDirectory,
  listFiles,
  mountBuiltInBackend,
  mountPlugin,
} from './support/stores.mjs'

// This host sends stored images to the model, so only a file within the request byte limit is stored unchanged.
const data = await createScreenshot(48, 32).png().toBuffer()
const input = { data, mediaType: 'image/png', name: 'a.png' }
const wideInput = { data: await createPhoto(3000, 120).jpeg().toBuffer(), mediaType: 'image/jpeg' }
const matchHostError = (code) => (error) => error instanceof AttachmentError && error.code === code

test('another plugin can validate, save and read through ctx.attachments', async () => {
  const ctx = new Context()
  await ctx.plugin(Plugin, { dshHome: createTempDirectory() })
  let read
  await ctx.plugin({
    inject: ['attachments'],
    async apply({ attachments }) {
      assert.ok(attachments instanceof AttachmentStore)
      await attachments.validateImage(input)
      read = await attachments.readImage(Object.freeze(await attachments.saveImage(input)))
    },
  })
  assert.deepEqual(read.ref, {
    attachmentId: computeId(data),
    mediaType: 'image/png',
    bytes: data.length,
    width: 48,
    height: 32,
    name: 'a.png',
  })
  assertSameBytes(read.data, data)
})

test("failures are the host's own AttachmentError, from every method", async () => {
  const attachments = await mountPlugin(Plugin, { dshHome: createTempDirectory() })
  const truncated = { ...input, data: data.subarray(0, 99) }
  const invalidRef = { attachmentId: 'bad' }
  await assert.rejects(
    admitEncodedImages(attachments, [{ ...truncated, data: truncated.data.toString('base64') }]),
    matchHostError('INVALID_IMAGE'),
  )
  for (const method of ['validateImage', 'saveImage'])
    await assert.rejects(
      attachments[method](truncated),
      (error) => matchHostError('INVALID_IMAGE')(error) && 'cause' in error,
    )
  for (const method of ['readImage', 'readImageRequest'])
    await assert.rejects(attachments[method](invalidRef), matchHostError('INVALID_ATTACHMENT_REF'))
  for (const method of ['imageHostPath', 'fileHostPath'])
    assert.throws(() => attachments[method](invalidRef), matchHostError('INVALID_ATTACHMENT_REF'))
  await assert.rejects(
    collectChunks(attachments.readFileStream(invalidRef)),
    matchHostError('INVALID_ATTACHMENT_REF'),
  )
  await assert.rejects(
    attachments.readImage(invalidRef, AbortSignal.abort('reason')),
    (reason) => reason === 'reason',
  )
})

test('a host without request images gets images that it can send as they are', async () => {
  const attachments = await mountPlugin(Plugin, { dshHome: createTempDirectory() })
  assert.equal(attachments.imageLimits.maxMessageImageBytes, 100 << 20)
  assert.equal((await attachments.saveImage(wideInput)).width, 2000)
})

test('a later host gets the full defaults, and every call that it makes', async (t) => {
  AttachmentStore.prototype.readImageRequest = () => Promise.reject(new Error('the base version'))
  t.after(() => delete AttachmentStore.prototype.readImageRequest)
  const dshHome = createTempDirectory()
  const attachments = await mountPlugin(Plugin, { dshHome })
  assert.equal(attachments.imageLimits.maxMessageImageBytes, 200 << 20)
  assert.deepEqual(
    [attachments.root, attachments.cacheRoot],
    [join(dshHome, 'attachments', 'v1'), join(dshHome, 'cache', 'attachments')],
  )

  const [ref] = await attachments.saveImages([wideInput])
  assert.equal(ref.width, 3000)
  assertSameBytes(readFileSync(attachments.imageHostPath(ref)), wideInput.data)
  const targets = [
    { maxPixels: 90_000, maxBytes: 1 << 20 },
    { width: 1500, height: 60, maxBytes: 2 << 20 },
    { width: 1500, height: 60, maxImageBytes: 32 << 20, imageTargetBytes: 2 << 20 },
  ]
  for (const target of targets) {
    const image = await attachments.readImageRequest(Object.freeze(ref), target, new AbortController().signal)
    assert.deepEqual([image.width, image.height], [1500, 60])
    await assertNormalized(image)
  }

  const file = await attachments.saveFile({ data, name: 'a.bin' })
  assert.deepEqual(await attachments.saveFileStream({ data: Readable.from([data]), name: 'a.bin' }), file)
  assertSameBytes(
    await collectChunks(attachments.readFileStream(file)),
    readFileSync(attachments.fileHostPath(file)),
  )
})

test('config overrides the defaults, and a bad key stops the plugin', async () => {
  const attachments = await mountPlugin(Plugin, {
    dshHome: createTempDirectory(),
    normalize: false,
    maxMessageImageBytes: 5,
    maxImageBytes: null,
  })
  assert.equal(attachments.imageLimits.maxMessageImageBytes, 5)
  assert.equal((await attachments.saveImage(wideInput)).attachmentId, computeId(wideInput.data))
  await assert.rejects(mountPlugin(Plugin, { maxImageBytes: 0 }), /maxImageBytes/)
  await assert.rejects(mountPlugin(Plugin, { normalise: true }), /normalise/)
})

test('disposal waits for pending saves', async () => {
  const ctx = new Context()
  const fiber = await ctx.plugin(Plugin, { dshHome: createTempDirectory() })
  const { root } = ctx.attachments
  async function* generateDelayedChunks() {
    await setTimeout(100)
    yield data
  }
  const saves = [
    ctx.attachments.saveImage(wideInput),
    ctx.attachments.saveFileStream({ data: generateDelayedChunks() }),
  ]
  await fiber.dispose()
  assert.equal(listFiles(root).length, 3)
  await Promise.all(saves)
})

test('on a host without request images, an old photo is served without its location', async () => {
  const library = createTestStore()
  const builtIn = await mountBuiltInBackend(library)
  const attachments = await mountPlugin(Plugin, { dshHome: getHomeDirectory(library) })
  for (const format of ['jpeg', 'png', 'webp']) {
    for (const orientation of [1, 6]) {
      const locatedPhoto = await createPhoto(64, 48)
        .withMetadata({ orientation })
        .withExif(GPS_EXIF)
        .toFormat(format)
        .toBuffer()
      const ref = await builtIn.saveImage({ data: locatedPhoto, mediaType: `image/${format}`, name: 'old' })
      const served = await attachments.readImage(Object.freeze(ref))
      await assertNormalized({ ...served.ref, data: served.data })
      assert.deepEqual([served.ref.attachmentId, served.ref.name], [computeId(served.data), 'old'])
      assert.ok((await computePsnr(await sharp(locatedPhoto).rotate().png().toBuffer(), served.data)) > 30)
      assertSameBytes((await library.readImage(ref)).data, locatedPhoto)
      await assert.rejects(attachments.readImage({ ...ref, width: 1 }), matchHostError('ATTACHMENT_CORRUPT'))
    }
  }
  const photoWithoutLocation = await createPhoto(64, 48)
    .withExif({ IFD0: { Make: 'Maker' } })
    .jpeg()
    .toBuffer()
  const ref = await builtIn.saveImage({ data: photoWithoutLocation, mediaType: 'image/jpeg' })
  const read = await attachments.readImage(ref)
  assert.equal(read.ref, ref)
  assertSameBytes(read.data, photoWithoutLocation)
})

test('a stored image that does not decode gives the host a placeholder, and the library an error', async () => {
  const library = createTestStore()
  const broken = data.subarray(0, 40)
  const ref = { attachmentId: computeId(broken), mediaType: 'image/png', bytes: 40, width: 48, height: 32 }
  mkdirSync(dirname(library.imageHostPath(ref)), { recursive: true })
  writeFileSync(library.imageHostPath(ref), broken)
  const target = { maxPixels: 640_000, maxBytes: 1 << 20 }
  await assert.rejects(library.readImageRequest(ref, target), {
    code: 'INVALID_IMAGE',
    attachmentId: ref.attachmentId,
  })
  await assertNormalized(
    await (await mountPlugin(Plugin, { dshHome: getHomeDirectory(library) })).readImageRequest(ref, target),
  )
})
