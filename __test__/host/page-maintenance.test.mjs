import assert from 'node:assert/strict'
import { existsSync, readFileSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import {
  createImageInput,
  getObjectPath,
  getTrashPath,
  moveToTrash,
  setFileAge,
  writeFixture,
} from '../support/homes.mjs'
import { waitUntil } from '../system/support/system.mjs'
import { getOldNodeCommand } from './support/harness.mjs'
import {
  delayRoute,
  getButton,
  openHarnessPage,
  openPluginPage,
  saveScreenshot,
  selectTab,
  startPluginHarness,
} from './support/page.mjs'
import { getImageLimits } from './support/plugin.mjs'
import { createLandscapeUpload } from './support/samples.mjs'

test('storage, Clean up, Check, the options and the fallback notice', async (t) => {
  const { harness, web, store, createConversation } = await startPluginHarness(t)
  const sessionId = await createConversation('Trip', [await createLandscapeUpload('ridge.jpg', 200)])
  const [attached] = await store.list()
  const [unused, expired] = await store.saveImages([createImageInput(1), createImageInput(2)])
  setFileAge(getObjectPath(store, unused), 40)
  moveToTrash(store, expired, 31)
  const page = await openHarnessPage(t, web)
  const dialog = page.getByRole('dialog')
  await openPluginPage(page, 'Storage')

  await t.test('the figures cover every category', async () => {
    const legend = await page.locator('.dan-legend').innerText()
    assert.match(
      legend,
      /Images\s.*\s+2 items\s+Files\s.*\s+0 items\s+Sources\s[^]*Caches\s[^]*Trash\s.*\s+1 item/,
    )
  })

  await t.test('Clean up and Check show progress, and Cancel aborts the request', async () => {
    for (const [label, route] of [
      ['Clean up', 'plan-cleanup'],
      ['Check', 'check'],
    ]) {
      await delayRoute(page, route)
      await getButton(page, label).click()
      await dialog.getByRole('progressbar').waitFor()
      await saveScreenshot(page, `${route}-progress`)
      const aborted = page.waitForEvent('requestfailed', (request) => request.url().endsWith(route))
      await getButton(dialog, 'Cancel').click()
      await aborted
    }
  })

  await t.test(
    'Clean up refuses with a cause and a remedy, then applies its plan on confirmation',
    async () => {
      const damagedLog = writeFixture(join(harness.home, 'sessions', 'p', 's', 'session.v4.jsonl.zstd'), '')
      await getButton(page, 'Clean up').click()
      assert.match(
        await dialog.getByRole('alert').innerText(),
        /Nothing was changed[^]*session\.v4[^]*move it elsewhere/,
      )
      await saveScreenshot(page, 'cleanup-refusal')
      rmSync(damagedLog)
      await getButton(dialog, 'Retry').click()
      await dialog.getByText(/^Move 1 attachment/).waitFor()
      assert.ok(existsSync(getObjectPath(store, unused)))
      await dialog.getByText(/^Permanently delete 1 attachment/).click()
      await saveScreenshot(page, 'cleanup-plan')
      await getButton(dialog, 'Clean up').click()
      await dialog.getByText('Deleted 1 attachment from the trash.').waitFor()
      assert.deepEqual(
        [unused, expired].map((ref) => existsSync(getTrashPath(store, ref))),
        [true, false],
      )
      await page.keyboard.press('Escape')
    },
  )

  await t.test('Check finds a missing image, and Repair restores it', async () => {
    moveToTrash(store, attached, 1)
    await getButton(page, 'Check').click()
    await dialog.getByText('Missing', { exact: true }).waitFor()
    await saveScreenshot(page, 'check')
    await getButton(dialog, 'Repair').click()
    await dialog.getByText('Restored 1 attachment.').waitFor()
    assert.ok(existsSync(getObjectPath(store, attached)))
    await page.keyboard.press('Escape')
  })

  await t.test('a bad option is not saved, and a good one applies immediately', async () => {
    const readPatch = () => readFileSync(join(harness.home, 'profiles', 'web', 'cordis.patch.yml'), 'utf8')
    const patchBefore = readPatch()
    await selectTab(page, 'Options')
    const field = page.getByLabel('Images per message')
    await field.fill('2.5')
    await getButton(page, 'Save').click()
    await page.locator('[aria-invalid=true]:focus').waitFor()
    await saveScreenshot(page, 'options-invalid')
    assert.equal(readPatch(), patchBefore)

    await field.fill('7')
    await page.getByRole('switch', { name: 'Keep sources' }).click()
    await getButton(page, 'Save').click()
    await page.getByText('Settings saved.').waitFor()
    assert.match(readPatch(), /maxImagesPerMessage: 7\s+keepSources: false/)
    assert.equal((await getImageLimits(web, sessionId)).maxImagesPerMessage, 7)
  })

  await t.test('deleting a conversation collects nothing', async () => {
    setFileAge(getObjectPath(store, attached), 40)
    await web.callMethod('workspace/deleteSession', { request: { sessionId } })
    await waitUntil('the deletion', async () => (await store.list())[0].conversations.length === 0)
    assert.ok(existsSync(getObjectPath(store, attached)))
  })

  await t.test('after a fallback the page says why', async () => {
    await page.getByRole('switch', { name: /Attachment backend/ }).click()
    await page.getByText(/“Attachment backend” is switched off/).waitFor()
    harness.writeProfilePatch([{ id: 'attachment-native', config: { alowWebp: false } }])
    await page.locator('.dan-notice').getByText('options.alowWebp is not a known option.').waitFor()
    await web.stop()

    harness.writeProfilePatch([])
    await page.goto((await harness.startWeb({ nodeCommand: getOldNodeCommand() })).url)
    await getButton(page, 'Continue').click()
    await openPluginPage(page)
    assert.match(
      await page.locator('.dan-notice').innerText(),
      /built-in backend is serving[^]*requires Node\.js 26/,
    )
    await saveScreenshot(page, 'fallback')
  })
})
