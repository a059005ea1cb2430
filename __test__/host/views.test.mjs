import assert from 'node:assert/strict'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { createStore } from 'dsh-attachment-native'
import sharp from 'sharp'
import { createPhoto, createScreenRecording } from '../support/images.mjs'
import { computePsnr } from '../support/pixels.mjs'
import { assertSameBytes, computeId } from '../support/stores.mjs'
import { createHarness } from './support/harness.mjs'
import { installPlugin, PACKAGE_NAME, waitForBackend } from './support/plugin.mjs'
import {
  assertIsPhonePhoto,
  collectText,
  findAttachmentId,
  longCapture,
  phoneHeic,
} from './support/views.mjs'

const NOT_ATTACHED = /is not an attachment of this conversation/

const POLICY_ROW = { id: 'read-policy', name: import.meta.resolve('./support/read-policy.mjs') }

test('views in the harness', async (t) => {
  const harness = await createHarness(t, { homePatch: [{ insert: [POLICY_ROW] }] })
  const { model } = harness
  await installPlugin(harness)
  const web = await harness.startWeb()
  const store = createStore({ dshHome: harness.home })
  const getLastRequest = () => model.requests.at(-1)

  async function createSession(attachments, agentPreset = 'standard') {
    const { sessionId } = await web.callMethod('session/create', {
      request: { cwd: harness.cwd, agentPreset },
    })
    await web.runTurn(sessionId, attachments)
    return sessionId
  }

  /** Makes the model call a tool in a new turn. Resolves to the text and the images that the call adds. */
  async function callTool(sessionId, tool, input) {
    model.replies.push(() => ({ tool, input }))
    await web.runTurn(sessionId)
    const [before, after] = model.requests.slice(-2)
    return {
      text: collectText(after.body.messages.slice(before.body.messages.length)),
      images: after.images.slice(before.images.length),
    }
  }
  const viewImage = (sessionId, input) => callTool(sessionId, 'view_image', input)
  const selectModel = (sessionId, modelId) =>
    web.callMethod('session/selectModel', {
      request: { sessionId, provider: 'deepseek-official', model: modelId },
    })

  await t.test('a long capture gets one note, and its tiles cover it at full resolution', async () => {
    const sessionId = await createSession([longCapture])
    const firstRequest = getLastRequest()
    const { width, height } = await sharp(firstRequest.images[0]).metadata()
    const note = `is 1440x9000 px; you received it at ${width}x${height} px.`
    assert.ok(collectText(firstRequest.body.messages).includes(note), collectText(firstRequest.body.messages))

    const image = findAttachmentId(firstRequest, longCapture.name)
    const first = await viewImage(sessionId, { image })
    assert.match(first.text, /\d more of \d+ views: repeat the call with offset 6/)
    const second = await viewImage(sessionId, { image, offset: 6 })
    assert.match(second.text, /no more views/)

    const tops = [...`${first.text}${second.text}`.matchAll(/top: ([\d.]+)/g)].map(([, top]) =>
      Math.round(top * 9000),
    )
    let coveredHeight = 0
    for (const [index, tile] of [...first.images, ...second.images].entries()) {
      const region = { left: 0, top: tops[index], width: 1440, height: (await sharp(tile).metadata()).height }
      assert.ok((await computePsnr(tile, await sharp(longCapture.data).extract(region).toBuffer())) > 30)
      assert.ok(region.top <= coveredHeight)
      coveredHeight = region.top + region.height
    }
    assert.equal(coveredHeight, 9000)

    const { messages } = getLastRequest().body
    const prefix = messages.slice(0, firstRequest.body.messages.length)
    assert.equal(
      collectText(prefix),
      collectText(firstRequest.body.messages),
      'the cached prefix is unchanged',
    )
    assert.equal(collectText(messages).split('you received').length, 2)
  })

  await t.test('a region of a rotated 12 MP photo is at full resolution', async () => {
    const data = await createPhoto(4032, 3024)
      .withMetadata({ orientation: 6 })
      .jpeg({ quality: 92 })
      .toBuffer()
    const sessionId = await createSession([{ data, name: 'photo.jpg', mediaType: 'image/jpeg' }])
    const image = findAttachmentId(getLastRequest(), 'photo.jpg')
    const { images } = await viewImage(sessionId, {
      image,
      region: { left: 0.5, top: 0.25, width: 0.25, height: 0.25 },
    })
    const expected = sharp(data).rotate().extract({ left: 1512, top: 1008, width: 756, height: 1008 })
    assert.equal(images.length, 1)
    assert.ok((await computePsnr(images[0], await expected.png().toBuffer())) > 33)

    const { text } = await viewImage(sessionId, {
      image,
      region: { left: 1512, top: 0, width: 9, height: 9 },
    })
    assert.match(text, /Error: .*region.*0.*1/)
  })

  await t.test(
    'a recording that read_image returned gets a note, and its views end with the last frame',
    async () => {
      const data = await createScreenRecording(640, 400, 10)
        .gif({ delay: Array(10).fill(100) })
        .toBuffer()
      writeFileSync(join(harness.cwd, 'demo.gif'), data)
      const sessionId = await createSession([])
      const read = await callTool(sessionId, 'read_image', { file_path: 'demo.gif' })
      assert.match(read.text, /has 10 frames; you received only the first/)

      const image = findAttachmentId(getLastRequest(), 'demo.gif')
      const lastFrame = await sharp(data, { page: 9 }).png().toBuffer()
      for (const input of [{ image }, { image, frame: 9 }, { image: 'demo.gif' }])
        assert.ok((await computePsnr((await viewImage(sessionId, input)).images.at(-1), lastFrame)) > 30)
      assert.ok((await computePsnr(read.images[0], lastFrame)) < 30)
      assert.match((await viewImage(sessionId, { image, frame: 10 })).text, /Error: .*frame.*0 to 9/)
    },
  )

  await t.test("a program of the default preset's run_code gets the views to the model", async () => {
    const sessionId = await createSession([longCapture], 'ptc')
    assert.deepEqual(
      getLastRequest().body.tools.map(({ name }) => name),
      ['run_code'],
    )
    assert.match(collectText(getLastRequest().body.messages), /call view_image/)
    const image = findAttachmentId(getLastRequest(), longCapture.name)
    writeFileSync(join(harness.cwd, 'photo.heic'), phoneHeic.data)
    const code = `
      const { remainingViewCount } = await tools.view_image({ image: '${image}' })
      await tools.view_image({ image: 'photo.heic' })
      inspect('remaining=' + remainingViewCount)`
    const { text, images } = await callTool(sessionId, 'run_code', { code, description: 'View the images' })
    assert.match(text, /remaining=(\d)[^]*\1 more of \d+ views/)
    assert.equal(images.length, 7)
    assert.equal((await sharp(images[0]).metadata()).width, 1440)
    await assertIsPhonePhoto(images[6])
  })

  await t.test('a preset that does not offer the tool gets a note that does not name it', async () => {
    await createSession([longCapture], 'chat')
    const { body } = getLastRequest()
    assert.match(collectText(body.messages), /is 1440x9000 px/)
    assert.doesNotMatch(JSON.stringify(body), /view_image/)
  })

  await t.test('a fork sees the attachments that it inherited, and another session sees none', async () => {
    const sessionId = await createSession([phoneHeic])
    const [imageId] = /sha256:\w{64}/.exec(collectText(getLastRequest().body.messages))
    const fileRef = {
      attachmentId: computeId(phoneHeic.data),
      name: phoneHeic.name,
      bytes: phoneHeic.data.length,
    }
    const selectors = [
      imageId,
      findAttachmentId(getLastRequest(), phoneHeic.name),
      store.imageHostPath({ attachmentId: imageId }),
      store.fileHostPath(fileRef),
    ]
    const fork = await web.callMethod('session/fork', { request: { sessionId } })
    const otherId = await createSession([])
    for (const image of selectors) {
      await assertIsPhonePhoto((await viewImage(fork.sessionId, { image })).images[0])
      const refusal = await viewImage(otherId, { image })
      assert.match(refusal.text, NOT_ATTACHED)
      assert.deepEqual(refusal.images, [])
    }
    assertSameBytes(readFileSync(store.fileHostPath(fileRef)), phoneHeic.data)
  })

  await t.test('a hook or a guard that denies a path to read_image denies it to view_image', async () => {
    const sessionId = await createSession([])
    for (const [path, expectedText, imageCount] of [
      ['allowed.heic', /480x640 px/, 1],
      ['hooked.heic', /Denied by the hook/, 0],
      ['guarded.heic', /Denied by the guard/, 0],
    ]) {
      writeFileSync(join(harness.cwd, path), phoneHeic.data)
      const { text, images } = await viewImage(sessionId, { image: path })
      assert.match(text, expectedText)
      assert.equal(images.length, imageCount)
    }
  })

  await t.test('a text-only model gets no image, also after a switch from a model that did', async () => {
    const truncated = { name: 'truncated.heic', data: phoneHeic.data.subarray(0, 700) }
    const sessionId = await createSession([phoneHeic, truncated])
    assert.equal(getLastRequest().images.length, 1)

    await selectModel(sessionId, 'deepseek-v4-pro')
    const scan = { name: 'scan.tif', data: await createPhoto(64, 48).tiff().toBuffer() }
    const { output } = await web.runTurn(sessionId, [scan])
    assert.match(JSON.stringify(output), /Seen 0 images/)
    assert.equal(collectText(getLastRequest().body.messages).split('image omitted').length, 2)
    const image = findAttachmentId(getLastRequest(), scan.name)
    assert.match((await viewImage(sessionId, { image })).text, /takes no images/)

    await selectModel(sessionId, 'deepseek-flash')
    assert.equal((await viewImage(sessionId, { image })).images.length, 1)
  })

  await t.test('the tool disappears and returns with the plugin, during a turn', async () => {
    const sessionId = await createSession([longCapture])
    const image = findAttachmentId(getLastRequest(), longCapture.name)
    async function setEnabled(enabled) {
      await web.callMethod('pluginManager/setBundleEnabled', { name: PACKAGE_NAME, enabled })
      await waitForBackend(web, sessionId, enabled ? 'native' : 'built-in')
    }
    model.replies.push(async () => {
      await setEnabled(false)
      return { tool: 'view_image', input: { image } }
    })
    const { output } = await web.runTurn(sessionId)
    assert.match(JSON.stringify(output), /Seen 1 images/)
    assert.match(collectText(getLastRequest().body.messages), /unknown tool "view_image"/)
    assert.equal((await web.runTurn(sessionId, [phoneHeic])).images.length, 1)

    await setEnabled(true)
    assert.equal((await viewImage(sessionId, { image })).images.length, 6)
  })

  await t.test(
    'erase takes the views with the image, and the conversation continues without them',
    async () => {
      const sessionId = await createSession([longCapture])
      const image = findAttachmentId(getLastRequest(), longCapture.name)
      const { text } = await viewImage(sessionId, { image })
      const viewIds = text.match(/sha256:\w{64}/g)
      assert.equal(viewIds.length, 6)
      const { erased } = await store.erase([image])
      assert.ok(viewIds.every((id) => erased.includes(id)))

      const refusal = await viewImage(sessionId, { image })
      assert.match(refusal.text, /Error: .*erased/)
      assert.deepEqual(refusal.images, [])
    },
  )

  await t.test(
    'after the plugin is removed, the built-in backend replays notes, added images and views',
    async () => {
      const scan = { name: 'scan.tif', data: await createPhoto(1400, 6000).tiff().toBuffer() }
      const sessionId = await createSession([scan])
      await viewImage(sessionId, { image: findAttachmentId(getLastRequest(), scan.name) })
      const imageCount = getLastRequest().images.length
      assert.ok(imageCount > 2)
      assert.doesNotMatch(web.getOutput(), /dsh-attachment-native:/)
      await web.stop()

      await harness.runDsh('plugin', '--profile', 'web', 'remove', PACKAGE_NAME)
      const { images } = await (await harness.startWeb()).runTurn(sessionId)
      assert.equal(images.length, imageCount)
      assert.match(collectText(getLastRequest().body.messages), /is 1400x6000 px; you received it/)
    },
  )
})
