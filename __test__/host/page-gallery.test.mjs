import assert from 'node:assert/strict'
import { test } from 'node:test'
import { createImageInput, findFilesContaining } from '../support/homes.mjs'
import { collectChunks } from '../support/stores.mjs'
import { waitUntil } from '../system/support/system.mjs'
import {
  delayRoute,
  getButton,
  openHarnessPage,
  openPluginPage,
  saveScreenshot,
  selectTab,
  startPluginHarness,
  waitForThumbnails,
} from './support/page.mjs'
import { createSampleConversations, createScreenshotUpload, MARKUP_NAME } from './support/samples.mjs'

test('the gallery, erase and /attachments', async (t) => {
  const { harness, web, store, createConversation } = await startPluginHarness(t)
  const page = await openHarnessPage(t, web)
  const pageErrors = []
  page.on('pageerror', (error) => pageErrors.push(error))
  const dialog = page.getByRole('dialog').last()
  const gallery = page.locator('.dan-page')
  const findObject = async (name) => (await store.list()).find(({ names }) => names.includes(name))
  async function waitForNames(expected) {
    const getNames = async () => String(await page.locator('.dan-tile bdi').allTextContents())
    await waitUntil(`the tiles ${expected}`, async () => (await getNames()) === String(expected))
  }
  async function runCommand(line) {
    await page.locator('[contenteditable=true]').fill(line)
    await getButton(page, 'Send message').click()
  }
  const isBlobAlive = (url) =>
    page.evaluate(
      (url) =>
        fetch(url).then(
          () => true,
          () => false,
        ),
      url,
    )
  async function waitForPlaceholder(image, originalUrl) {
    await waitUntil('the placeholder', async () => (await image.getAttribute('src')) !== originalUrl)
    await image.evaluate((element) => element.decode())
    assert.equal(await isBlobAlive(originalUrl), false)
  }

  await t.test('the loading, error and empty states, and the overview', async () => {
    await page.route('**/attachment-native/gallery', (route) => route.fulfill({ status: 502 }), { times: 1 })
    await openPluginPage(page)
    await gallery.getByRole('alert').getByText('HTTP 502').waitFor()
    await saveScreenshot(page, 'gallery-error')
    const resumeRequest = await delayRoute(page, 'gallery')
    await getButton(gallery, 'Retry').click()
    await gallery.getByRole('progressbar').waitFor()
    await saveScreenshot(page, 'gallery-loading')
    resumeRequest()
    await page.getByText('No attachments yet').waitFor()
    for (const text of [
      'This plugin is serving attachments',
      'Attachment backend',
      'Fallback',
      'Management page',
    ])
      await page.getByText(text, { exact: true }).waitFor()
    await selectTab(page, 'Overview')
    await page.getByRole('heading', { name: 'What you can do' }).waitFor()
    await saveScreenshot(page, 'overview')
    await selectTab(page, 'Settings')
  })

  const { login } = await createSampleConversations(createConversation)
  await store.saveFile({ data: Buffer.from('draft'), name: 'draft.txt' })

  await t.test('groups, thumbnails, search, order and filters', async () => {
    await getButton(gallery, 'Refresh').click()
    // The attached file is older than the image that was made from it.
    const heicTile = getButton(page, 'Open scan.heic').last()
    await heicTile.scrollIntoViewIfNeeded()
    await heicTile.locator('img').waitFor()
    const headings = await gallery.getByRole('heading').allTextContents()
    assert.match(
      String(headings),
      /^Photos for the trip report.*,Fix the login form.*,Not in any conversation$/,
    )

    for (const [filter, expected] of [
      ['Has a location', 'IMG_0042.jpg'],
      ['Not in any conversation', 'draft.txt'],
    ]) {
      await getButton(gallery, filter).click()
      await waitForNames([expected])
      await getButton(gallery, filter).click()
    }
    await page.getByLabel('Search by name').fill('nothing')
    await page.getByText('No attachment matches').waitFor()
    await page.getByLabel('Search by name').fill('.JPG')
    await getButton(gallery, 'By conversation').click()
    await page
      .getByRole('menuitem', { name: 'By name' })
      .or(page.getByRole('menuitemradio', { name: 'By name' }))
      .click()
    await waitForNames(['IMG_0042.jpg', 'ridge.jpg', 'sunrise.jpg', 'valley.jpg'])
  })

  await t.test('a selection is erased from the keyboard, and its thumbnails are freed', async () => {
    await waitForThumbnails(page)
    const thumbnailUrl = await getButton(page, 'Open sunrise.jpg').locator('img').getAttribute('src')
    await getButton(page, 'Open sunrise.jpg').focus()
    for (const key of ['Tab', 'Space', 'Tab', 'Tab', 'Space']) await page.keyboard.press(key)
    await page.getByText('2 selected').waitFor()
    await getButton(gallery, 'Erase…').press('Enter')
    await dialog.getByText('Out of reach').waitFor()
    await page.keyboard.press('Escape')
    assert.ok(await findObject('sunrise.jpg'))

    await getButton(gallery, 'Erase…').press('Enter')
    await dialog.getByText('Photos for the trip report').waitFor()
    await getButton(dialog, 'Erase').press('Enter')
    await waitForNames(['IMG_0042.jpg', 'ridge.jpg'])
    assert.equal(await findObject('valley.jpg'), undefined)
    assert.equal(await isBlobAlive(thumbnailUrl), false)
  })

  await t.test('an item opens at full size, and leads to its conversation', async () => {
    await page.getByLabel('Search by name').fill('password')
    await getButton(page, 'Open password.png').click()
    const image = dialog.getByRole('img', { name: 'password.png' })
    assert.equal(await image.evaluate((element) => element.decode().then(() => element.naturalWidth)), 680)
    await image.click()
    await waitUntil('the lightbox', async () => (await page.getByRole('dialog').count()) === 2)
    await saveScreenshot(page, 'lightbox')
    await page.keyboard.press('Escape')
    await getButton(dialog, 'Open conversation').click()
    await page.getByText(/^Seen \d images$/).waitFor()
  })

  await t.test('the context menu erases an image, and every tab updates without a reload', async () => {
    const otherPage = await page.context().newPage()
    await otherPage.goto(web.url)
    await otherPage.getByRole('treeitem', { name: /Fix the login form/ }).click()
    const images = [page, otherPage].map((tab) => tab.locator('img[alt="password.png"]'))
    const urls = await Promise.all(images.map((image) => image.getAttribute('src')))
    const stored = await collectChunks(
      store.readObjectStream((await findObject('password.png')).attachmentId),
    )
    await page.evaluate(() => (window.isSameDocument = true))
    // The harness's own lightbox has the menu too, and must not cover the dialog.
    await images[0].click()
    await dialog.getByRole('img').first().click({ button: 'right' })
    await page.getByRole('menuitem', { name: 'Erase…' }).click()
    await getButton(dialog, 'Cancel').click()
    await page.keyboard.press('Escape')
    await images[0].click({ button: 'right' })
    await page.getByRole('menuitem', { name: 'Erase…' }).click()
    await dialog.getByText('Fix the login form').waitFor()
    await getButton(dialog, 'Erase').click()
    await waitForPlaceholder(images[0], urls[0])
    await waitForPlaceholder(images[1], urls[1])
    await otherPage.close()
    assert.equal(await page.evaluate(() => window.isSameDocument), true)
    assert.deepEqual(findFilesContaining(harness.home, stored), [])
    await web.runTurn(login)
  })

  await t.test('/attachments lists and erases, and names stay text', async () => {
    await createConversation('<b>Markup</b>', [await createScreenshotUpload(MARKUP_NAME, 5)])
    await page.getByRole('treeitem', { name: '<b>Markup</b>' }).click()
    const image = page.getByRole('img', { name: MARKUP_NAME })
    const url = await image.getAttribute('src')
    await runCommand('/attachments ')
    const listing = page.getByRole('region', { name: '/attachments' })
    await listing.getByText(MARKUP_NAME).waitFor()
    await listing.locator('img').waitFor()

    const eraseLine = `/attachments erase ${(await findObject(MARKUP_NAME)).attachmentId.slice(7, 19)}`
    const question = page.getByRole('region', { name: 'Erase 1 attachment?' })
    await runCommand(eraseLine)
    assert.ok((await question.innerText()).replaceAll('\u2060', '').includes(MARKUP_NAME))
    assert.equal(await question.getByRole('link').count(), 0)
    await saveScreenshot(page, 'command')
    await getButton(question, 'Dismiss all questions').click()
    await page.getByText('Nothing was erased.').waitFor()
    assert.ok(await findObject(MARKUP_NAME))

    await runCommand(eraseLine)
    await question.getByRole('radio', { name: 'Erase' }).click()
    await getButton(question, 'Submit').click()
    await waitForPlaceholder(image, url)
    assert.equal(await findObject(MARKUP_NAME), undefined)
    assert.equal(await listing.locator('img').count(), 0)
    await saveScreenshot(page, 'command-erased')
  })

  await t.test('pages and thumbnails load as they scroll into view', async () => {
    for (let number = 0; number < 150; number++) await store.saveImage(createImageInput(number))
    let previewCount = 0
    page.on('request', (request) => (previewCount += request.url().includes('/preview?')))
    await openPluginPage(page)
    await waitForThumbnails(page)
    assert.ok(previewCount < 25, String(previewCount))
    const tiles = page.locator('.dan-tile')
    assert.equal(await tiles.count(), 48)
    const objectCount = (await store.list()).length
    await waitUntil('the last page', async () => {
      await tiles.last().scrollIntoViewIfNeeded()
      return (await tiles.count()) === objectCount
    })
  })
  assert.deepEqual(pageErrors, [])
})
