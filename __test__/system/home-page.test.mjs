// The page of `list --html`, in Chromium.

import assert from 'node:assert/strict'
import { existsSync, statSync } from 'node:fs'
import { createServer } from 'node:http'
import { createRequire } from 'node:module'
import { join } from 'node:path'
import { test } from 'node:test'
import { pathToFileURL } from 'node:url'
import { createStore } from 'dsh-attachment-native'
import { CLI_PATH, runCli } from '../support/cli.mjs'
import { createUserMessage, writeLog } from '../support/logs.mjs'
import { GPS_EXIF } from '../support/metadata.mjs'
import { createPhoto, createScreenshot } from '../support/images.mjs'
import { createTempDirectory, replaceFile } from '../support/stores.mjs'
import { getToolPath, listenOnLoopback, PROJECT_ROOT, runCommand } from './support/system.mjs'

test('the page shows each image, keeps names and titles as text, and loads nothing', async (t) => {
  const serverRequests = []
  const server = createServer((request, response) => response.end(String(serverRequests.push(request.url))))
  t.after(() => server.close())
  const serverUrl = `http://127.0.0.1:${await listenOnLoopback(server)}`
  const name = `"><img src=${serverUrl}/name onerror="document.title='ran'">&amp;`
  const title = `</h2><script>document.title='ran'</script><link rel=stylesheet href=${serverUrl}/title>`
  const cwd = `/work/<iframe src="${serverUrl}">`

  const home = join(createTempDirectory(), `it's a <b>"home"`)
  const store = createStore({ dshHome: home })
  const [wide, rotated, broken] = await store.saveImages([
    { data: await createScreenshot(1440, 900).png().toBuffer() },
    {
      data: await createPhoto(1200, 900)
        .withMetadata({ orientation: 6 })
        .withExif(GPS_EXIF)
        .jpeg()
        .toBuffer(),
      name: 'holiday.jpg',
    },
    { data: await createPhoto(64, 48).jpeg().toBuffer(), name: 'broken.jpg' },
  ])
  await store.saveFile({ data: Buffer.from('a file'), name: 'report.pdf' })
  replaceFile(store.imageHostPath(broken), 'damaged')
  // A log may hold any name, even one that a save would sanitize.
  writeLog(home, { id: 'hostile', title, cwd, events: [createUserMessage({ ...wide, name })] })
  writeLog(home, {
    id: 'plain',
    title: 'Holiday',
    createdAt: Date.UTC(2026, 0),
    events: [createUserMessage(rotated, broken)],
  })

  const file = join(createTempDirectory(), 'images.html')
  assert.equal(runCli(['list', '--html', file, '--home', home]).status, 0)
  assert.equal(statSync(file).mode & 0o777, 0o600)

  const { chromium } = createRequire(getToolPath('harness', 'package.json'))('playwright-core')
  const browser = await chromium.launch({ executablePath: runCommand(['which', 'chromium']).trim() })
  t.after(() => browser.close())
  // The content security policy is bypassed, so that it cannot hide a fault in the escaping.
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, bypassCSP: true })
  const requests = []
  page.on('request', (request) => requests.push(request.url()))
  await page.goto(pathToFileURL(file).href)

  const findFigure = (ref) => page.locator(`[id="${ref.attachmentId}"]`)
  assert.deepEqual(await page.locator('h2').allTextContents(), [title, 'Holiday', 'In no conversation'])
  assert.ok((await page.locator('section').first().innerText()).includes(cwd))
  assert.deepEqual(
    [
      await findFigure(wide).locator('b').textContent(),
      await findFigure(wide).locator('img').getAttribute('alt'),
    ],
    [name, name],
  )
  assert.deepEqual(
    [await page.title(), await page.locator('script, link, iframe').count()],
    ['Attachments', 0],
  )

  const sizes = await page.locator('img').evaluateAll(async (images) => {
    for (const image of images) {
      image.scrollIntoView()
      await image.decode()
    }
    return images.map((image) => [image.naturalWidth, image.naturalHeight])
  })
  assert.deepEqual(sizes, [
    [560, 350],
    [315, 420],
  ])
  assert.match(await findFigure(rotated).innerText(), /Has a location/)
  assert.match(await findFigure(broken).innerText(), /cannot be read/)
  assert.deepEqual([requests, serverRequests], [[page.url()], []])
  await page.screenshot({ path: join(PROJECT_ROOT, 'target', 'list.png'), fullPage: true })

  await page.setViewportSize({ width: 360, height: 700 })
  assert.equal(await page.evaluate('document.documentElement.scrollWidth <= innerWidth'), true)

  // One click selects the whole command, which a shell runs unchanged.
  await findFigure(wide).locator('code').click()
  const command = await page.evaluate('getSelection().toString()')
  runCommand(['bash', '-c', `dsh-attachments() { "$NODE" "$CLI" "$@" --yes; }; ${command}`], {
    env: { ...process.env, NODE: process.execPath, CLI: CLI_PATH },
  })
  assert.deepEqual(
    [wide, rotated].map((ref) => existsSync(store.imageHostPath(ref))),
    [false, true],
  )
})
