import assert from 'node:assert/strict'
import { copyFileSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import sharp from 'sharp'
import { GPS_EXIF } from '../support/metadata.mjs'
import { createPhoto, createScreenshot, createTransparentText } from '../support/images.mjs'
import { assertNormalized, computePsnr, measureContrast } from '../support/pixels.mjs'
import { assertCellColours, COLOURS, createQuadrantRows } from '../support/quadrants.mjs'
import { createBmp, packBgra } from '../support/rasters.mjs'
import { assertSameBytes, computeId, createTempDirectory, listFiles } from '../support/stores.mjs'
import { openPage, pasteImage } from './support/browser.mjs'
import { createHarness, createPromptSender } from './support/harness.mjs'
import { packProject } from './support/package.mjs'
import { PROJECT_ROOT } from './support/system.mjs'

const tarballPath = packProject()
const phonePhoto = await createPhoto(4032, 3024)
  .withMetadata({ orientation: 6 })
  .withExif(GPS_EXIF)
  .jpeg({ quality: 92 })
  .toBuffer()

function getObjectPath(home, data) {
  const hex = computeId(data).slice('sha256:'.length)
  return join(home, 'attachments', 'v1', 'objects', hex.slice(0, 2), hex)
}

function installPlugin({ cwd, runDsh }, profile) {
  copyFileSync(tarballPath, join(cwd, 'x.tgz'))
  return runDsh('plugin', '--profile', profile, 'add', './x.tgz')
}

test('headless: read_image sends a 12 MP phone photo to the model upright and without metadata', async (t) => {
  const { orientation, exif } = await sharp(phonePhoto).metadata()
  assert.ok(
    orientation === 6 && exif.includes(Buffer.from([0x25, 0x88])),
    'the photo is rotated and has GPS tags',
  )
  const harness = await createHarness(t)
  await installPlugin(harness, 'headless')
  writeFileSync(join(harness.cwd, 'photo.jpg'), phonePhoto)
  await harness.runDsh('--profile', 'headless', 'Please read_image photo.jpg now')

  const [data] = harness.turns.at(-1)
  await assertNormalized({ data, mediaType: 'image/jpeg', width: 1500, height: 2000, bytes: data.length })
  assert.ok((await computePsnr(data, await sharp(phonePhoto).rotate().resize(1500).png().toBuffer())) > 30)
})

test('headless: dark text on a transparent background reaches the model opaque and legible', async (t) => {
  const harness = await createHarness(t)
  await installPlugin(harness, 'headless')
  await createTransparentText(480, 200, 20).toFile(join(harness.cwd, 'text.png'))
  await harness.runDsh('--profile', 'headless', 'Please read_image text.png now')

  const [data] = harness.turns.at(-1)
  assert.equal((await sharp(data).metadata()).hasAlpha, false)
  assert.ok((await measureContrast(data)) >= 200)
})

test("headless: a clipboard's BMP that is named .png goes through read_image", async (t) => {
  const harness = await createHarness(t)
  await installPlugin(harness, 'headless')
  writeFileSync(
    join(harness.cwd, 'clipboard.png'),
    createBmp(createQuadrantRows(COLOURS.map(packBgra)), { bits: 32 }),
  )
  await harness.runDsh('--profile', 'headless', 'Please read_image clipboard.png now')

  const [data] = harness.turns.at(-1)
  const { format, width, height } = await sharp(data).metadata()
  assert.match(format, /^(png|jpeg)$/)
  await assertCellColours({ data, width, height })
})

test('browser: pasted images are sent and survive a reload, and a truncated file is refused as an image', async (t) => {
  const harness = await createHarness(t)
  await installPlugin(harness, 'web')
  const { url, callRpc } = await harness.startWeb()
  await callRpc('workspace.create', { path: harness.cwd })

  const page = await openPage(t, url)
  await page.getByRole('button', { name: /Select model, current mock-vision/ }).waitFor()

  async function sendImages(files) {
    for (const [name, mediaType, data] of files)
      await pasteImage(page.locator('textarea'), { name, mediaType, data })
    await page.getByRole('button', { name: 'Send message' }).click()
  }

  await sendImages([
    ['photo.jpg', 'image/jpeg', phonePhoto],
    [
      'retina.png',
      'image/png',
      await createScreenshot(2880, 1800, { alpha: true }).withIccProfile('p3').png().toBuffer(),
    ],
    ['misnamed.png', 'image/png', await createPhoto(800, 600, { seed: 5 }).jpeg().toBuffer()],
  ])
  await page.getByText('Seen 3 images').waitFor()
  await page.reload()
  await page.getByText('Seen 3 images').waitFor()
  const getNaturalSize = (name) =>
    page
      .locator(`img[alt="${name}"]`)
      .evaluate((image) => image.decode().then(() => [image.naturalWidth, image.naturalHeight]))
  assert.deepEqual(await Promise.all(['photo.jpg', 'retina.png', 'misnamed.png'].map(getNaturalSize)), [
    [1500, 2000],
    [2000, 1250],
    [800, 600],
  ])

  const promptResponse = page.waitForResponse(/session\.prompt/)
  await sendImages([['truncated.jpg', 'image/jpeg', phonePhoto.subarray(0, 500_000)]])
  const refusal = JSON.stringify(await (await promptResponse).json())
  assert.match(refusal, /INVALID_IMAGE/)
  assert.doesNotMatch(refusal + (await page.getByRole('alert').innerText()), /agent-busy|prompt rejected/)
  await page.screenshot({ path: join(PROJECT_ROOT, 'target', 'harness.png') })
})

test('a conversation continues when the backend is switched, either way', async (t) => {
  const harness = await createHarness(t)
  const sendPrompts = createPromptSender(harness)
  const smallPhoto = await createPhoto(640, 480).withMetadata({ orientation: 6 }).jpeg().toBuffer()

  await sendPrompts({ startedOnBuiltIn: smallPhoto })
  await installPlugin(harness, 'web')
  const nativeImages = await sendPrompts({ startedOnBuiltIn: phonePhoto, startedOnNative: phonePhoto })
  assert.equal(nativeImages.startedOnBuiltIn.length, 2)
  assertSameBytes(nativeImages.startedOnBuiltIn[0], smallPhoto)

  await harness.runDsh('plugin', '--profile', 'web', 'remove', 'dsh-attachment-native')
  const { startedOnNative } = await sendPrompts({ startedOnNative: smallPhoto })
  assertSameBytes(startedOnNative[0], nativeImages.startedOnNative[0])
  // Only the built-in backend passes a rotated photo through unchanged.
  assertSameBytes(startedOnNative[1], smallPhoto)
})

test('an old photo that the built-in backend stored reaches the model without its location', async (t) => {
  const harness = await createHarness(t)
  const sendPrompts = createPromptSender(harness)
  const locatedPhoto = await createPhoto(640, 480).withExif(GPS_EXIF).jpeg().toBuffer()
  const builtInImages = await sendPrompts({ holiday: locatedPhoto })
  assertSameBytes(
    builtInImages.holiday[0],
    locatedPhoto,
    'the built-in backend must send the location for this test to apply',
  )

  await installPlugin(harness, 'web')
  const [data] = (await sendPrompts({ holiday: await createPhoto(64, 48).jpeg().toBuffer() })).holiday
  await assertNormalized({ data, mediaType: 'image/jpeg', width: 640, height: 480, bytes: data.length })
  assert.equal(await computePsnr(data, locatedPhoto), Infinity)
  assertSameBytes(readFileSync(getObjectPath(harness.home, locatedPhoto)), locatedPhoto)
})

test("a home that is set on the built-in backend's row is used", async (t) => {
  const harness = await createHarness(t)
  const dshHome = createTempDirectory()
  const sendPrompts = createPromptSender(harness)
  const firstPhoto = await createPhoto(64, 48).jpeg().toBuffer()
  await harness.runDsh('--profile', 'web', '--dump-config')
  writeFileSync(
    join(harness.home, 'profiles', 'web', 'cordis.patch.yml'),
    JSON.stringify([{ id: 'attachment-local', config: { dshHome } }]),
  )
  await sendPrompts({ moved: firstPhoto })

  await installPlugin(harness, 'web')
  // Only the plugin takes a photo this large.
  const { moved } = await sendPrompts({ moved: phonePhoto })
  assertSameBytes(moved[0], firstPhoto)
  assertSameBytes(readFileSync(getObjectPath(dshHome, moved[1])), moved[1])
  assert.deepEqual(listFiles(join(harness.home, 'attachments')), [])
})

test('with a misspelt option the harness boots, prints the cause and uses the built-in backend', async (t) => {
  const harness = await createHarness(t)
  await installPlugin(harness, 'headless')
  writeFileSync(
    join(harness.home, 'profiles', 'headless', 'cordis.patch.yml'),
    JSON.stringify([{ id: 'attachment-native', config: { alowWebp: false } }]),
  )
  const rotatedPhoto = await createPhoto(64, 48).withMetadata({ orientation: 6 }).jpeg().toBuffer()
  writeFileSync(join(harness.cwd, 'photo.jpg'), rotatedPhoto)
  const output = await harness.runDsh('--profile', 'headless', 'Please read_image photo.jpg now')

  assert.match(output, /alowWebp is not a known option.*built-in backend serves/)
  assertSameBytes(harness.turns.at(-1)[0], rotatedPhoto)
})
