// Headless Chromium, for the harness's page.

import { createRequire } from 'node:module'
import { getToolPath, runCommand } from './system.mjs'

export async function openPage(t, url) {
  const { chromium } = createRequire(getToolPath('harness', 'package.json'))('playwright-core')
  const browser = await chromium.launch({
    executablePath: runCommand(['which', 'chromium']).trim(),
    args: ['--disable-quic'],
  })
  t.after(() => browser.close())
  const context = await browser.newContext({ locale: 'en-US', viewport: { width: 1280, height: 900 } })
  const page = await context.newPage()
  await page.goto(url, { timeout: 120_000 })
  return page
}

/** Pastes an image into the `composer` locator, and waits for its preview. */
export async function pasteImage(composer, { name, mediaType, data }) {
  await composer.evaluate(
    (element, file) => {
      const clipboardData = new DataTransfer()
      clipboardData.items.add(new File([Uint8Array.fromBase64(file.base64)], file.name, { type: file.type }))
      element.dispatchEvent(new ClipboardEvent('paste', { clipboardData, bubbles: true, cancelable: true }))
    },
    { name, type: mediaType, base64: data.toBase64() },
  )
  await composer.page().locator(`img[alt="${name}"]`).waitFor()
}
