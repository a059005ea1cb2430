// Saves target/host-*.png for review. docs/page.png is a crop of host-en-light-wide-gallery.png.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import {
  getButton,
  openHarnessPage,
  openPluginPage,
  saveScreenshot,
  selectTab,
  startPluginHarness,
  waitForThumbnails,
} from './support/page.mjs'
import { createSampleConversations } from './support/samples.mjs'

const LABELS = {
  en: {
    storage: 'Storage',
    options: 'Options',
    open: 'Open ridge.jpg',
    erase: 'Erase…',
    plan: 'Out of reach',
    save: 'Save',
  },
  zh: {
    storage: '存储',
    options: '选项',
    open: '打开 ridge.jpg',
    erase: '抹除…',
    plan: '无法触及',
    save: '保存',
  },
}
const VIEWPORTS = { wide: { width: 1280, height: 900 }, narrow: { width: 390, height: 800 } }

/** Returns the classes of the page's elements that extend past the viewport or scroll sideways. */
function findOverflows() {
  const elements = [...document.querySelectorAll('.dan-page, .dan-page *, .dan-dialog, .dan-dialog *')]
  const isOverflowing = (element) =>
    element.getBoundingClientRect().right > innerWidth ||
    (element.matches('.dan-stack') && element.scrollWidth > element.clientWidth + 1)
  return elements.filter(isOverflowing).map((element) => element.className)
}

test('the page fits in both themes and languages, and in a narrow window', async (t) => {
  const { web, createConversation } = await startPluginHarness(t)
  await createSampleConversations(createConversation)
  const firstPage = await openHarnessPage(t, web)
  for (const [locale, colorScheme, size] of [
    ['en', 'light', 'wide'],
    ['zh', 'dark', 'wide'],
    ['en', 'dark', 'narrow'],
    ['zh', 'light', 'narrow'],
  ]) {
    await t.test(`${locale}, ${colorScheme}, ${size}`, async () => {
      await using page = await firstPage
        .context()
        .browser()
        .newPage({ locale, colorScheme, viewport: VIEWPORTS[size] })
      page.setDefaultTimeout(90_000)
      const labels = LABELS[locale]
      async function checkView(name) {
        await saveScreenshot(page, [locale, colorScheme, size, name].join('-'))
        assert.deepEqual(await page.evaluate(findOverflows), [], name)
      }
      await page.goto(web.url)
      if (size === 'narrow') await getButton(page, /^(Open sidebar|打开侧边栏)$/).click()
      await openPluginPage(page)
      await getButton(page, labels.open).waitFor()
      await page
        .getByRole('tab', { selected: true })
        .first()
        .evaluate((tab) => tab.scrollIntoView({ block: 'start' }))
      await waitForThumbnails(page)
      await checkView('gallery')
      await getButton(page, labels.open).click()
      await page.locator('.dan-stage img').waitFor()
      await checkView('viewer')
      await getButton(page, labels.erase).click()
      await page.getByRole('heading', { name: labels.plan }).waitFor()
      await checkView('erase')
      for (const key of ['Escape', 'Escape']) await page.keyboard.press(key)
      await selectTab(page, labels.storage)
      await page.locator('.dan-legend').waitFor()
      await checkView('storage')
      await selectTab(page, labels.options)
      await getButton(page, labels.save).waitFor()
      await checkView('options')
    })
  }
})
