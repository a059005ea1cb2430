import assert from 'node:assert/strict'
import { globSync, readFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import { test } from 'node:test'
import { createStore, inspectImage } from 'dsh-attachment-native'
import sharp from 'sharp'
import { createPhoto } from '../support/images.mjs'
import { GPS_EXIF } from '../support/metadata.mjs'
import { assertNormalized, computePsnr } from '../support/pixels.mjs'
import { openPage, pasteImage } from '../system/support/browser.mjs'
import { createHarness } from './support/harness.mjs'
import { saveScreenshot } from './support/page.mjs'
import { getBackendName, tarballPath } from './support/plugin.mjs'

/** A generated photo that is rotated and has a location, and the corpus's camera photos if it is present. */
async function loadPhotos() {
  const generated = createPhoto(4032, 3024).withMetadata({ orientation: 6 }).withExif(GPS_EXIF).jpeg()
  const corpus = process.env.DSH_TEST_CORPUS
  const paths = corpus ? globSync(join(corpus, 'real', 'jpeg-{phone-*,*-orientation6}.jpg')) : []
  const files = [
    { name: 'generated.jpg', data: await generated.toBuffer() },
    ...paths.map((path) => ({ name: basename(path), data: readFileSync(path) })),
  ]
  return files.map((file) => ({ ...file, mediaType: 'image/jpeg' }))
}

test('after Add plugin and no restart, pasted photos reach the model upright and without a location', async (t) => {
  const harness = await createHarness(t)
  const web = await harness.startWeb()
  await web.callMethod('workspace/create', { request: { path: harness.cwd } })
  const page = await openPage(t, web.url)
  const clickButton = (name) => page.getByRole('button', { name, exact: true }).first().click()
  await clickButton('Continue')

  await clickButton('Plugins')
  await clickButton('Add plugin')
  await page.getByLabel('Package name or address').fill(tarballPath)
  await page.getByRole('dialog').getByRole('button', { name: 'Install', exact: true }).click()
  await page.getByRole('button', { name: 'Enable now' }).click({ timeout: 120_000 })
  await page.getByRole('dialog').waitFor({ state: 'hidden' })
  await saveScreenshot(page, 'plugins')

  await page.getByRole('treeitem', { name: 'New Session' }).click()
  const photos = await loadPhotos()
  assert.equal((await inspectImage(photos[0])).hasLocation, true)
  for (const photo of photos) await pasteImage(page.locator('[contenteditable=true]'), photo)
  await clickButton('Send message')
  await page.getByText(`Seen ${photos.length} images`).waitFor({ timeout: 120_000 })

  const { images } = harness.model.requests.at(-1)
  for (const [index, photo] of photos.entries()) {
    const data = images[index]
    const { width, height } = await sharp(data).metadata()
    await assertNormalized({ data, mediaType: 'image/jpeg', width, height, bytes: data.length })
    const upright = await sharp(photo.data).rotate().resize(width, height, { fit: 'fill' }).png().toBuffer()
    assert.ok((await computePsnr(data, upright)) > 28, photo.name)
  }
  const { items } = await web.callMethod('session/list', { _request: {} })
  assert.equal(await getBackendName(web, items[0].sessionId), 'native')

  const store = createStore({ dshHome: harness.home })
  await store.erase((await store.list()).map(({ attachmentId }) => attachmentId))
  await page.reload()
  const thumbnail = page.locator('img[alt="generated.jpg"]')
  const pixels = await thumbnail.evaluate((image) =>
    image.decode().then(() => image.naturalWidth * image.naturalHeight),
  )
  assert.ok(pixels < 1_000_000, 'the thumbnail is a placeholder')
  await saveScreenshot(page, 'erased')
})
