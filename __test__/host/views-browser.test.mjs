import assert from 'node:assert/strict'
import { join } from 'node:path'
import { test } from 'node:test'
import { inspectImage } from 'dsh-attachment-native'
import sharp from 'sharp'
import { openPage, pasteImage } from '../system/support/browser.mjs'
import { PROJECT_ROOT } from '../system/support/system.mjs'
import { createHarness } from './support/harness.mjs'
import { installPlugin } from './support/plugin.mjs'
import { assertIsPhonePhoto, findAttachmentId, longCapture, phoneHeic } from './support/views.mjs'

async function dropFile(composer, { name, data }, mediaType) {
  const dataTransfer = await composer.evaluateHandle(
    (_, file) => {
      const transfer = new DataTransfer()
      transfer.items.add(new File([Uint8Array.fromBase64(file.base64)], file.name, { type: file.mediaType }))
      return transfer
    },
    { name, mediaType, base64: data.toBase64() },
  )
  for (const type of ['dragenter', 'dragover', 'drop']) await composer.dispatchEvent(type, { dataTransfer })
  await composer.page().getByText(name).waitFor()
}

test('in the default preset, a dropped HEIC and the tiles of a pasted capture reach the model', async (t) => {
  const harness = await createHarness(t)
  const { model } = harness
  await installPlugin(harness)
  const web = await harness.startWeb()
  await web.callMethod('workspace/create', { request: { path: harness.cwd } })
  const page = await openPage(t, web.url)
  page.setDefaultTimeout(60_000)
  await page.getByRole('button', { name: 'Continue', exact: true }).click()
  // The page ignores a drop while a dialog is open.
  await page.getByRole('dialog').waitFor({ state: 'hidden' })
  await page.getByRole('treeitem', { name: 'New Session' }).click()
  const composer = page.locator('[contenteditable=true]')
  async function sendMessage(expectedReply) {
    await page.getByRole('button', { name: 'Send message', exact: true }).click()
    await page.getByText(expectedReply).first().waitFor()
  }

  assert.equal((await inspectImage(phoneHeic)).hasLocation, true)
  await dropFile(composer, phoneHeic, 'image/heic')
  await sendMessage('Seen 1 images')
  await assertIsPhonePhoto(model.requests.at(-1).images[0])
  const thumbnail = page.locator(`img[alt="${phoneHeic.name}"]`)
  assert.equal(await thumbnail.evaluate((image) => image.decode().then(() => image.naturalWidth)), 480)
  await page.screenshot({ path: join(PROJECT_ROOT, 'target', 'host-heic.png') })

  model.replies.push((request) => {
    const image = findAttachmentId(request, longCapture.name)
    const code = `await tools.view_image({ image: '${image}' })`
    return { tool: 'run_code', input: { code, description: 'Read the page' } }
  })
  await pasteImage(composer, longCapture)
  await sendMessage('Seen 8 images')
  for (const tile of model.requests.at(-1).images.slice(2))
    assert.equal((await sharp(tile).metadata()).width, 1440)
  for (const rowText of [/Completed in/, 'Ran code', 'Read the page', 'view_image'])
    await page.getByText(rowText).filter({ visible: true }).last().click()
  await page.getByText('page.png (view 1 of').first().waitFor()
  await page.screenshot({ path: join(PROJECT_ROOT, 'target', 'host-views.png') })
})
