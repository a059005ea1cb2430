import assert from 'node:assert/strict'
import { readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { assertSameBytes, flipBit, listFiles } from '../support/stores.mjs'
import { waitUntil } from '../system/support/system.mjs'
import { createHarness, getOldNodeCommand } from './support/harness.mjs'
import {
  changeDuringTurn,
  createJpegUpload,
  getBackendName,
  getImageLimits,
  installPlugin,
  PACKAGE_NAME,
  tarballPath,
  waitForBackend,
} from './support/plugin.mjs'

const ROW_ID = 'attachment-native'

async function startSession(harness, options) {
  const web = await harness.startWeb(options)
  return { web, sessionId: await web.createSession() }
}

async function findPluginRow(web) {
  return (await web.callMethod('pluginManager/listPlugins')).find(({ patchId }) => patchId === ROW_ID)
}

test('each change swaps the backend live, and the turn in flight continues', async (t) => {
  const harness = await createHarness(t)
  const { web, sessionId } = await startSession(harness)
  const callManager = async (method, args) => {
    const result = await web.callMethod(`pluginManager/${method}`, args)
    assert.equal(result.application, 'applied', JSON.stringify(result))
  }
  const setRowEnabled = async (enabled) =>
    callManager('setPluginEnabled', { id: (await findPluginRow(web)).entryId, enabled })
  const setConfig = (config) => harness.writeProfilePatch([{ id: ROW_ID, config }])
  const changes = [
    ['dsh plugin add', 'native', () => installPlugin(harness)],
    ['Disable', 'built-in', () => callManager('setBundleEnabled', { name: PACKAGE_NAME, enabled: false })],
    ['Enable', 'native', () => callManager('setBundleEnabled', { name: PACKAGE_NAME, enabled: true })],
    ['switch the row off', 'built-in', () => setRowEnabled(false), /attachment-native is switched off/],
    ['switch the row on', 'native', () => setRowEnabled(true)],
    ['misspell an option', 'built-in', () => setConfig({ alowWebp: false }), /alowWebp is not a known/],
    [
      "copy the built-in backend's options",
      'native',
      () => setConfig({ requestImageMinShrinkFactor: 1.5, requestImageByteHeadroom: 0.8 }),
    ],
    ['Remove', 'built-in', () => callManager('removeBundle', { name: PACKAGE_NAME })],
    ['Add plugin', 'native', () => callManager('installBundle', { spec: tarballPath })],
  ]
  for (const [title, expectedBackend, change, expectedMessage] of changes) {
    await t.test(title, () =>
      changeDuringTurn(harness, web, sessionId, async () => {
        await change()
        await waitForBackend(web, sessionId, expectedBackend)
        if (expectedMessage) await waitUntil(web.getOutput, () => expectedMessage.test(web.getOutput()))
      }),
    )
  }
  assert.doesNotMatch(web.getOutput(), /has been registered/)
})

test('a conversation survives a restart with a row that cannot run, and the cause is printed once', async (t) => {
  const harness = await createHarness(t)
  await installPlugin(harness)
  const { web: firstWeb, sessionId } = await startSession(harness)
  assert.equal(await getBackendName(firstWeb, sessionId), 'native')
  const upload = await createJpegUpload(1)
  await firstWeb.runTurn(sessionId, [upload])
  await firstWeb.stop()

  const typoRow = { id: ROW_ID, config: { alowWebp: false } }
  const cases = [
    ['switched off', [{ id: ROW_ID, disabled: true }], /attachment-native is switched off/g],
    ['a misspelt option', [typoRow], /alowWebp is not a known option/g],
    ['an old runtime', [], /requires Node\.js 26/g, getOldNodeCommand()],
    ['the built-in row off too', [typoRow, { id: 'attachment-local', disabled: true }], /Neither the row/g],
  ]
  for (const [title, patch, expectedMessage, nodeCommand] of cases) {
    await t.test(title, async () => {
      harness.writeProfilePatch(patch)
      const web = await harness.startWeb({ nodeCommand })
      const { images } = await web.runTurn(sessionId)
      assertSameBytes(images[0], upload.data)
      assert.equal(await getBackendName(web, sessionId), 'built-in')
      assert.equal(web.getOutput().match(expectedMessage)?.length, 1, web.getOutput())
      await web.stop()
    })
  }
})

test("an edit of the built-in backend's row applies live", async (t) => {
  const harness = await createHarness(t)
  await installPlugin(harness)
  const { web, sessionId } = await startSession(harness)
  await changeDuringTurn(harness, web, sessionId, async () => {
    harness.writeProfilePatch([{ id: 'attachment-local', config: { maxImagesPerMessage: 7 } }])
    await waitUntil(
      'the new limit',
      async () => (await getImageLimits(web, sessionId)).maxImagesPerMessage === 7,
    )
  })
  assert.equal(await getBackendName(web, sessionId), 'native')
})

test('a missing or corrupt object becomes a placeholder, until the object is back', async (t) => {
  const harness = await createHarness(t)
  await installPlugin(harness)
  const { web, sessionId } = await startSession(harness)
  const [original] = (await web.runTurn(sessionId, [await createJpegUpload(1)])).images
  const objectsDirectory = join(harness.home, 'attachments', 'v1', 'objects')
  const objectPath = join(objectsDirectory, listFiles(objectsDirectory)[0])
  const stored = readFileSync(objectPath)

  await changeDuringTurn(harness, web, sessionId, async () => rmSync(objectPath))
  const [placeholder] = harness.model.requests.at(-1).images
  assert.notDeepEqual(placeholder, original)
  writeFileSync(objectPath, flipBit(stored))
  assertSameBytes((await web.runTurn(sessionId)).images[0], placeholder)
  writeFileSync(objectPath, stored)
  assertSameBytes((await web.runTurn(sessionId)).images[0], original)
})
