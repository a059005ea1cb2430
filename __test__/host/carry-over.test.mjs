import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { createPhoto, createScreenshot } from '../support/images.mjs'
import { computePsnr } from '../support/pixels.mjs'
import { listFiles } from '../support/stores.mjs'
import { createHarness } from './support/harness.mjs'
import { getBackendName, installPlugin, PACKAGE_NAME } from './support/plugin.mjs'

/** A large rotated photo, a screenshot and a file, which differ for each `seed`. */
async function createAttachments(seed) {
  const photo = createPhoto(3000, 2000, { seed }).withMetadata({ orientation: 6 }).jpeg()
  return [
    { data: await photo.toBuffer(), name: 'photo.jpg', mediaType: 'image/jpeg' },
    {
      data: await createScreenshot(800 + seed, 600)
        .png()
        .toBuffer(),
      name: 'a.png',
      mediaType: 'image/png',
    },
    { data: Buffer.from(`notes ${seed}`), name: `notes-${seed}.txt` },
  ]
}

test('a conversation carries over from the built-in backend to the plugin, and back', async (t) => {
  const harness = await createHarness(t)
  const steps = [
    ['built-in', () => {}],
    ['native', () => installPlugin(harness)],
    ['built-in', () => harness.runDsh('plugin', '--profile', 'web', 'remove', PACKAGE_NAME)],
  ]
  let sessionId
  let previousImages = []
  for (const [stepIndex, [expectedBackend, switchBackend]] of steps.entries()) {
    await switchBackend()
    const web = await harness.startWeb()
    sessionId ??= await web.createSession()
    const { images } = await web.runTurn(sessionId, await createAttachments(stepIndex))
    assert.equal(await getBackendName(web, sessionId), expectedBackend)
    await web.stop()

    assert.equal(images.length, previousImages.length + 2)
    for (const [index, previous] of previousImages.entries())
      assert.ok((await computePsnr(images[index], previous)) > 30, `image ${index} in step ${stepIndex}`)
    previousImages = images

    const filesDirectory = join(harness.home, 'attachments', 'v1', 'files')
    const requestText = JSON.stringify(harness.model.requests.at(-1).body)
    const filePaths = listFiles(filesDirectory).map((path) => join(filesDirectory, path))
    assert.equal(filePaths.length, stepIndex + 1)
    for (const path of filePaths) {
      assert.ok(requestText.includes(path), `the model is not given ${path}`)
      assert.match(readFileSync(path, 'utf8'), /^notes \d$/)
    }
  }
})
