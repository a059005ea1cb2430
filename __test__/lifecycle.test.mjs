import assert from 'node:assert/strict'
import { spawnSync } from 'node:child_process'
import { cpSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { fileURLToPath, pathToFileURL } from 'node:url'
import { AttachmentStore } from '@deepseek-ai/dsh-attachment'
import { createPhoto, createRandom } from './support/images.mjs'
import { startLoader } from './support/loader.mjs'
import { assertSameBytes, createTempDirectory, listFiles } from './support/stores.mjs'

const NATIVE = 'attachment-native'
const BUILT_IN = 'attachment-local'
const FALLBACK = 'attachment-native-fallback'

const rotatedPhoto = {
  data: await createPhoto(64, 48).withMetadata({ orientation: 6 }).jpeg().toBuffer(),
  mediaType: 'image/jpeg',
}

/** Saves and reads a rotated photo, which only the plugin stores upright. */
async function identifyBackend({ attachments }) {
  assert.ok(attachments, 'no backend is mounted')
  const ref = await attachments.saveImage(rotatedPhoto)
  assert.equal((await attachments.readImage(ref)).data.length, ref.bytes)
  return ref.width === 48 ? NATIVE : BUILT_IN
}

async function createHost(t) {
  const dshHome = createTempDirectory()
  const warn = t.mock.method(console, 'warn', () => {})
  const { ctx, consumer, applyRows } = await startLoader()
  return {
    ctx,
    consumer,
    dshHome,
    applyRows,
    getWarnings: () => warn.mock.calls.map((call) => call.arguments[0]),
    removePlugin: () => applyRows({ [BUILT_IN]: { config: { dshHome } } }),
    applyPlugin: (nativeRow = {}, builtInRow = {}) =>
      applyRows({
        [BUILT_IN]: { ...builtInRow, config: { dshHome, ...builtInRow.config } },
        [NATIVE]: nativeRow,
        [FALLBACK]: {},
      }),
  }
}

test('adding, reconfiguring, disabling and removing the plugin swap the backend and restart no consumer', async (t) => {
  const { consumer, applyPlugin, removePlugin } = await createHost(t)
  await removePlugin()
  assert.equal(await identifyBackend(consumer), BUILT_IN)
  const builtInLimits = consumer.attachments.imageLimits

  await applyPlugin()
  assert.equal(await identifyBackend(consumer), NATIVE)
  await applyPlugin({ config: { maxImagesPerMessage: 3 } })
  assert.equal(consumer.attachments.imageLimits.maxImagesPerMessage, 3)
  await applyPlugin({ disabled: true })
  assert.equal(await identifyBackend(consumer), BUILT_IN)
  await applyPlugin()
  assert.equal(await identifyBackend(consumer), NATIVE)
  await removePlugin()
  assert.equal(await identifyBackend(consumer), BUILT_IN)

  assert.equal(consumer.attachments.imageLimits, builtInLimits)
  assert.equal('inspectImage' in consumer.attachments, false)
  assert.equal(consumer.startCount, 1)
})

test('a disabled row is reported once, with the remedy, and a removed one is not', async (t) => {
  const { consumer, applyPlugin, removePlugin, getWarnings } = await createHost(t)
  await applyPlugin({ disabled: true })
  assert.equal(await identifyBackend(consumer), BUILT_IN)
  await applyPlugin({ disabled: true }, { config: { maxImageBytes: 1 << 20 } })
  assert.equal(getWarnings().length, 1)
  assert.match(getWarnings()[0], /attachment-native is switched off\. Switch it on.*built-in backend serves/)

  await applyPlugin()
  await applyPlugin({ disabled: true })
  assert.equal(getWarnings().length, 2)
  await applyPlugin()
  await removePlugin()
  assert.equal(getWarnings().length, 2)
})

for (const [config, cause] of [
  [{ normalise: true }, /normalise is not a known option/],
  [{ maxImageBytes: 0 }, /maxImageBytes must be a positive integer/],
  [{ maxImageBytes: '5 MB' }, /maxImageBytes/],
  [{ s3: { prefix: 'a' } }, /bucket/],
]) {
  test(`the built-in backend serves while the config is ${JSON.stringify(config)}`, async (t) => {
    const { consumer, applyPlugin, getWarnings } = await createHost(t)
    // First at boot, then as a live edit.
    for (const warningCount of [1, 2]) {
      await applyPlugin({ config })
      assert.equal(await identifyBackend(consumer), BUILT_IN)
      assert.equal(getWarnings().length, warningCount)
      assert.match(getWarnings().at(-1), cause)
      assert.match(getWarnings().at(-1), /Correct the config.*built-in backend serves/)
      await applyPlugin()
      assert.equal(await identifyBackend(consumer), NATIVE)
    }
    assert.equal(consumer.startCount, 1)
  })
}

for (const disabled of [false, true]) {
  test(`an edit of the built-in row applies live while that row is ${disabled ? 'off' : 'on'}`, async (t) => {
    const { consumer, applyPlugin } = await createHost(t)
    const nativeRow = { config: { maxImagePixels: 9000, maxImageBytes: null } }
    await applyPlugin(nativeRow, { disabled })
    const otherHome = createTempDirectory()
    const dshHome = { __jsExpr: JSON.stringify(otherHome) }
    const builtInRow = { disabled, config: { dshHome, maxImageBytes: 50_000, maxImagePixels: 7000 } }
    await applyPlugin(nativeRow, builtInRow)

    assert.equal(await identifyBackend(consumer), NATIVE)
    const { root, imageLimits } = consumer.attachments
    assert.equal(root, join(otherHome, 'attachments', 'v1'))
    assert.deepEqual([imageLimits.maxImageBytes, imageLimits.maxImagePixels], [50_000, 9000])
    assert.equal(consumer.startCount, 1)

    await applyPlugin({ disabled: true }, builtInRow)
    assert.equal(await identifyBackend(consumer), BUILT_IN)
    assert.equal(consumer.attachments.root, root)
  })
}

test("an invalid or unknown key on the built-in row leaves that row's other keys in force", async (t) => {
  const { consumer, dshHome, applyPlugin } = await createHost(t)
  const config = {
    maxImageBytes: 0,
    maxImagePixels: { __jsExpr: 'null.a' },
    other: 1,
    maxImagesPerMessage: 4,
  }
  await applyPlugin({}, { disabled: true, config })
  assert.equal(await identifyBackend(consumer), NATIVE)
  assert.equal(consumer.attachments.root, join(dshHome, 'attachments', 'v1'))
  assert.equal(consumer.attachments.imageLimits.maxImagesPerMessage, 4)
})

test('a backend serves from the same home after any sequence of edits', async (t) => {
  const { consumer, dshHome, applyPlugin, removePlugin } = await createHost(t)
  const nativeRows = [{}, { config: { allowWebp: false } }, { disabled: true }, { config: { typo: 1 } }]
  const builtInRows = [{}, { config: { maxImagesPerMessage: 5 } }, { disabled: true }]
  const pickIndex = createRandom(7)
  const steps = []
  for (let stepIndex = 0; stepIndex < 120; stepIndex++) {
    const nativeRow = nativeRows[pickIndex(nativeRows.length + 1)]
    const builtInRow = builtInRows[pickIndex(builtInRows.length)]
    steps.push({ nativeRow, builtInRow })
    await (nativeRow ? applyPlugin(nativeRow, builtInRow) : removePlugin())

    const expected = nativeRows.slice(0, 2).includes(nativeRow) ? NATIVE : BUILT_IN
    const description = JSON.stringify(steps.slice(-3))
    assert.equal(await identifyBackend(consumer).catch(String), expected, description)
    assert.equal(consumer.attachments.root, join(dshHome, 'attachments', 'v1'), description)
  }
})

test('a save that is in flight when the row is disabled completes', async (t) => {
  const { consumer, applyPlugin } = await createHost(t)
  await applyPlugin()
  const lastChunk = Promise.withResolvers()
  async function* generateChunks() {
    yield Buffer.from('first ')
    yield await lastChunk.promise
  }
  const { root } = consumer.attachments
  const save = consumer.attachments.saveFileStream({ data: generateChunks(), name: 'a.txt' })
  const edit = applyPlugin({ disabled: true })
  assert.equal(await identifyBackend(consumer), NATIVE)
  lastChunk.resolve(Buffer.from('last'))
  assert.equal((await save).bytes, 10)
  await edit
  assert.equal(await identifyBackend(consumer), BUILT_IN)
  assert.ok(listFiles(root).some((path) => path.endsWith('a.txt')))
})

test("another plugin's backend is left in place", async (t) => {
  const { ctx, consumer, applyRows, getWarnings } = await createHost(t)
  ctx.loader.builtins.other = class extends AttachmentStore {
    readImage = async () => ({ data: Buffer.from('other') })
  }
  const rows = { [BUILT_IN]: { disabled: true }, other: { name: 'cordis:other' } }
  await applyRows(rows)
  await applyRows({ ...rows, [NATIVE]: {}, [FALLBACK]: {} })
  assertSameBytes((await consumer.attachments.readImage({})).data, Buffer.from('other'))
  assert.match(getWarnings().join(), /Another plugin provides the attachments service/)
})

/** Boots the rows in a new process, and returns what it printed. */
function bootInChild(nodeArguments, pluginUrl) {
  const script = `
    import { startLoader } from ${JSON.stringify(import.meta.resolve('./support/loader.mjs'))}
    const { consumer, applyRows } = await startLoader()
    await applyRows({ '${BUILT_IN}': {}, '${NATIVE}': { name: ${JSON.stringify(pluginUrl)} }, '${FALLBACK}': {} })
    console.log('inspectImage' in consumer.attachments ? '${NATIVE}' : '${BUILT_IN}')`
  const env = { ...process.env, DSH_HOME: createTempDirectory() }
  const args = [...nodeArguments, '--input-type=module', '--eval', script]
  const { status, stdout, stderr } = spawnSync(process.execPath, args, { env, encoding: 'utf8' })
  assert.equal(status, 0, stderr)
  return { backend: stdout.trim(), stderr }
}

test('on a runtime that lacks a feature, one message names it and the built-in backend serves', () => {
  const pluginUrl = import.meta.resolve('dsh-attachment-native/plugin')
  assert.deepEqual(bootInChild([], pluginUrl), { backend: NATIVE, stderr: '' })
  const preload = ['--import', import.meta.resolve('./support/old-runtime.mjs')]
  const { backend, stderr } = bootInChild(preload, pluginUrl)
  assert.equal(backend, BUILT_IN)
  assert.match(
    stderr,
    /^[^\n]*requires Node\.js 26[^\n]*getOrInsertComputed[^\n]*built-in backend serves[^\n]*\n$/,
  )
})

test('with no binary, one message gives the remedy and the built-in backend serves', () => {
  const directory = createTempDirectory()
  const getProjectPath = (name) => fileURLToPath(new URL(`../${name}`, import.meta.url))
  cpSync(getProjectPath('dist'), join(directory, 'dist'), { recursive: true })
  symlinkSync(getProjectPath('node_modules'), join(directory, 'node_modules'), 'junction')
  const { backend, stderr } = bootInChild([], pathToFileURL(join(directory, 'dist/plugin/index.mjs')).href)
  assert.equal(backend, BUILT_IN)
  assert.match(stderr, /^[^\n]*has no binary[^\n]*Install it again[^\n]*built-in backend serves[^\n]*\n$/)
})
