// The plugin's tarball, and ways to tell which backend a running harness uses.

import assert from 'node:assert/strict'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { createPhoto } from '../../support/images.mjs'
import { packProject } from '../../system/support/package.mjs'
import { waitUntil } from '../../system/support/system.mjs'

export const PACKAGE_NAME = 'dsh-attachment-native'
export const tarballPath = packProject()

export const installPlugin = (harness) => harness.runDsh('plugin', '--profile', 'web', 'add', tarballPath)

export async function createJpegUpload(seed) {
  const data = await createPhoto(640, 480, { seed }).jpeg().toBuffer()
  return { data, name: `photo-${seed}.jpg`, mediaType: 'image/jpeg' }
}

export async function getImageLimits(web, sessionId) {
  const { values } = await web.callMethod('session/projections', { request: { sessionId } })
  return values.imageLimits
}

/** The two backends differ in their default limit on pixels. */
export async function getBackendName(web, sessionId) {
  return (await getImageLimits(web, sessionId)).maxImagePixels === 2 ** 28 ? 'native' : 'built-in'
}

export function waitForBackend(web, sessionId, name) {
  return waitUntil(`the ${name} backend`, async () => (await getBackendName(web, sessionId)) === name)
}

/**
 * Runs `change` while the model is answering a prompt with an image. The model then calls read_image, so the
 * same turn saves one image and requests the whole history after the change.
 */
export async function changeDuringTurn(harness, web, sessionId, change) {
  const seed = harness.model.requests.length
  const filePath = join(harness.cwd, `${seed}.jpg`)
  writeFileSync(filePath, (await createJpegUpload(1000 + seed)).data)
  const upload = await createJpegUpload(seed)
  const changed = Promise.withResolvers()
  let imageCountBefore
  harness.model.replies.push(async ({ images }) => {
    imageCountBefore = images.length
    await change().then(changed.resolve, changed.reject)
    return { tool: 'read_image', input: { file_path: filePath } }
  })
  const [{ output }] = await Promise.all([web.runTurn(sessionId, [upload]), changed.promise])
  assert.match(JSON.stringify(output), new RegExp(`Seen ${imageCountBefore + 1} images`))
}
