// The tool view_image, the note and images from attached files, with stand-ins for the harness's services.

import assert from 'node:assert/strict'
import { symlinkSync, writeFileSync } from 'node:fs'
import { join, relative } from 'node:path'
import { describe, test } from 'node:test'
import { createStore } from 'dsh-attachment-native'
import sharp from 'sharp'
import { PIXEL_BUDGET, startAgentHost } from './support/agent-host.mjs'
import { readEncodedFixture } from './support/converted.mjs'
import { createScreenRecording, createScreenshot } from './support/images.mjs'
import { computePsnr } from './support/pixels.mjs'
import { assertCellColours, COLOURS, createQuadrantRows, createQuadrants } from './support/quadrants.mjs'
import { createBmp, createTiff, packBgra } from './support/rasters.mjs'
import { listFiles, matchError } from './support/stores.mjs'

const capture = await createScreenshot(300, 4000).png().toBuffer()
const recording = await createScreenRecording(160, 120, 3)
  .gif({ delay: [100, 100, 100] })
  .toBuffer()
const quadrants = await createQuadrants().png().toBuffer()
const heic = readEncodedFixture('plain.heic')
const tiff = await createQuadrants().tiff({ compression: 'lzw' }).toBuffer()
const bmp = createBmp(createQuadrantRows(COLOURS.map(packBgra)), { bits: 32 })

const NOT_ATTACHED = /is not an attachment of this conversation/

const getText = ({ content }) => content.flatMap((block) => block.text ?? []).join('\n')
const getImages = ({ content }) =>
  content.filter(({ type }) => type === 'image').map((block) => block.attachment)
const getTypes = ({ content }) => content.map(({ type }) => type)
const selectImage = ({ attachment }) => ({ image: attachment.attachmentId })

async function readImage(host, ref) {
  return { ...ref, data: (await host.consumer.attachments.readImage(ref)).data }
}

/** A host with one session, in which `capture` is attached. */
async function startWithCapture(options) {
  const host = await startAgentHost(options)
  const session = host.createSession()
  const block = await host.attachImage(capture, 'page.png')
  await session.sendPrompt(block)
  return { host, session, block, image: block.attachment.attachmentId }
}

describe('view_image', () => {
  test("pages through full-resolution tiles that fit the model's pixel budget", async () => {
    const { session, image } = await startWithCapture()
    const first = await session.viewImage({ image })
    const [, remainingCount, viewCount] = /(\d+) more of (\d+) views: .* offset 6\./
      .exec(getText(first))
      .map(Number)
    assert.equal(getImages(first).length, 6)
    assert.equal(remainingCount, viewCount - 6)

    const second = await session.viewImage({ image, offset: 6 })
    assert.match(getText(second), /^The image is 300x4000 px\. There are no more views\.\nView 7 of /)
    assert.equal(getImages(second).length, remainingCount)
    for (const { width, height } of [first, second].flatMap(getImages))
      assert.ok(width === 300 && width * height <= PIXEL_BUDGET, `${width}x${height}`)
  })

  test('returns no more views than maxImagesPerMessage', async () => {
    const { session, image } = await startWithCapture({ config: { maxImagesPerMessage: 2 } })
    const result = await session.viewImage({ image })
    assert.equal(getImages(result).length, 2)
    assert.match(getText(result), /offset 2\./)
  })

  test('crops a region in fractions, and says when it is reduced', async () => {
    const { host, session, image } = await startWithCapture()
    const crop = await session.viewImage({ image, region: { left: 0, top: 0.5, width: 0.5, height: 0.05 } })
    assert.match(
      getText(crop),
      /region \{ left: 0, top: 0.5, width: 0.5, height: 0.05 \}, at full resolution/,
    )
    const expected = await sharp(capture).extract({ left: 0, top: 2000, width: 150, height: 200 }).toBuffer()
    assert.ok((await computePsnr((await readImage(host, getImages(crop)[0])).data, expected)) > 30)

    const whole = await session.viewImage({ image, region: { left: 0, top: 0, width: 1, height: 1 } })
    assert.match(getText(whole), /reduced from 300x4000 px/)
  })

  test('lists the pages of a TIFF, whose sizes differ, and takes null as an omitted argument', async () => {
    const host = await startAgentHost()
    const session = host.createSession()
    const createPage = (width, height) => [
      [Buffer.alloc(width * height)],
      { 256: width, 257: height, 258: 8, 262: 1 },
    ]
    const file = await host.attachFile(createTiff(createPage(40, 30), createPage(600, 800)), 'scan.tif')
    const [, note] = await session.sendPrompt(file)
    assert.match(getText(note), /has 2 pages/)
    const result = await session.viewImage({ ...selectImage(file), region: null, frame: null, offset: null })
    assert.deepEqual(getText(result).split('\n').slice(1), [
      'View 1 of 2: frame 0, at full resolution.',
      'View 2 of 2: frame 1, reduced from 600x800 px; pass frame 1 for its tiles.',
    ])
  })

  test('a bad argument gets an error with the valid range or form', async () => {
    const { session, image } = await startWithCapture()
    for (const [args, message] of [
      [{ image, frame: 1 }, /frame.*\b0\b/],
      [{ image, offset: 99 }, /offset.*0 to \d+/],
      [{ image, region: { left: 100, top: 0, width: 50, height: 50 } }, /region.*0.*1/],
      [{ image, page: 2 }, /"page" is not a parameter\. Use image, region, frame, offset\./],
      [{ image, region: [0, 0, 1, 1] }, /^region must be \{ left, top, width, height \}, each .* 0 to 1/],
      [{ image, frame: 'last' }, /^frame must be an integer from 0, not "last"/],
      [{}, /image must be the "sha256:" id/],
      [{ image: 'sha256:' }, /under 8 digits/],
      [{ image: 'page.png' }, /not found\. Pass the "sha256:" id/],
      [{ image: '.' }, /not a regular file/],
    ])
      await assert.rejects(session.viewImage(args), { message }, JSON.stringify(args))
  })

  test('erase takes the views and the source with the image, which then gives no views', async () => {
    const { host, session, image } = await startWithCapture()
    const viewIds = getImages(await session.viewImage({ image })).map(({ attachmentId }) => attachmentId)
    const store = createStore({ dshHome: host.dshHome })
    assert.equal((await store.stats()).sources.count, 1)

    const { erased } = await store.erase([image])
    assert.deepEqual(new Set(erased), new Set([image, ...viewIds]))
    assert.equal((await store.stats()).sources.count, 0)
    for (const id of [image, viewIds[0]])
      await assert.rejects(session.viewImage({ image: id }), matchError('ATTACHMENT_NOT_FOUND'))
  })

  test('erase takes the image and the views of an attached file', async () => {
    const host = await startAgentHost()
    const session = host.createSession()
    const file = await host.attachFile(heic, 'photo.heic')
    const [prompt] = await session.sendPrompt(file)
    const crop = await session.viewImage({
      ...selectImage(file),
      region: { left: 0, top: 0, width: 0.75, height: 0.75 },
    })
    const { erased } = await createStore({ dshHome: host.dshHome }).erase([file.attachment.attachmentId])
    const refs = [file.attachment, ...getImages(prompt), ...getImages(crop)]
    assert.deepEqual(erased.toSorted(), refs.map(({ attachmentId }) => attachmentId).toSorted())
    await assert.rejects(session.viewImage(selectImage(file)), matchError('ATTACHMENT_NOT_FOUND'))
  })
})

describe('access', () => {
  test("an id must be in the session's own log, tool results and inherited events included", async () => {
    const { host, session, image } = await startWithCapture()
    const viewId = getImages(await session.viewImage({ image }))[0].attachmentId
    const fork = host.createSession({ events: [...session.events] })
    const other = host.createSession()
    await other.sendPrompt({ type: 'text', text: `Look at ${image} and ${viewId}.` })

    for (const id of [image, viewId, image.slice('sha256:'.length), image.slice(0, 'sha256:'.length + 8)]) {
      await session.viewImage({ image: id })
      await fork.viewImage({ image: id })
      await assert.rejects(other.viewImage({ image: id }), NOT_ATTACHED)
    }
  })

  test("a path into the store gives only the session's own attachments, from their source", async () => {
    const { host, session, block } = await startWithCapture()
    const { attachments } = host.consumer
    const file = await host.attachFile(heic, 'photo.heic')
    await session.sendPrompt(file)
    const imagePath = attachments.imageHostPath(block.attachment)
    const filePath = attachments.fileHostPath(file.attachment)
    assert.match(getText(await session.viewImage({ image: imagePath })), /300x4000 px/)
    assert.match(getText(await session.viewImage({ image: filePath })), /96x64 px/)

    const other = host.createSession()
    const { root, cacheRoot } = attachments
    const cachePaths = listFiles(cacheRoot).map((path) => join(cacheRoot, path))
    assert.notEqual(cachePaths.length, 0)
    for (const image of [imagePath, filePath, relative(host.cwd, imagePath), root, ...cachePaths])
      await assert.rejects(other.viewImage({ image }), NOT_ATTACHED, image)
  })

  test("a symlink into the store does not give another session's attachment", async () => {
    const { host, block } = await startWithCapture()
    symlinkSync(host.consumer.attachments.imageHostPath(block.attachment), join(host.cwd, 'link.png'))
    await assert.rejects(host.createSession().viewImage({ image: 'link.png' }), NOT_ATTACHED)
  })

  test('a path is refused wherever read_image would be, and an id still works', async (t) => {
    const { host, session, image } = await startWithCapture()
    for (const name of ['open', 'hooked', 'asked', 'guarded', 'unreadable'])
      writeFileSync(join(host.cwd, `${name}.heic`), heic)
    const readsFile = ({ name, arguments: args }, path) => name === 'read_image' && args.file_path === path
    host.ctx.on('tools/pre-execute', async (execution, next) => {
      if (readsFile(execution, 'hooked.heic')) return { kind: 'deny', reason: 'a hook' }
      return readsFile(execution, 'asked.heic') ? { kind: 'ask', reason: 'a hook' } : next()
    })
    const { tools, fs } = host.services
    tools.checkGuards = (execution) =>
      readsFile(execution, 'guarded.heic') ? { reason: 'a guard' } : undefined

    await assertCellColours(
      await readImage(host, getImages(await session.viewImage({ image: 'open.heic' }))[0]),
    )
    await assert.rejects(session.viewImage({ image: 'hooked.heic' }), /deny: a hook/)
    await assert.rejects(session.viewImage({ image: 'asked.heic' }), /ask: a hook/)
    await assert.rejects(session.viewImage({ image: 'guarded.heic' }), /a guard/)
    t.mock.method(fs, 'readBytes', () => Promise.reject(new Error('the file system')), { times: 1 })
    await assert.rejects(session.viewImage({ image: 'unreadable.heic' }), /the file system/)

    const remoteCall = { host: { id: 'remote' } }
    await assert.rejects(session.viewImage({ image: 'open.heic' }, remoteCall), /another execution host/)
    await session.viewImage({ image }, remoteCall)
    const restricted = host.createSession({ events: session.events, deniedTools: ['read_image'] })
    await assert.rejects(restricted.viewImage({ image: 'open.heic' }), /may not read image files/)
    await restricted.viewImage({ image })
  })
})

describe('the note', () => {
  test('names each image that was sent at under half of its width or has more frames', async () => {
    const host = await startAgentHost()
    const blocks = [
      await host.attachImage(capture, 'a "page".png'),
      await host.attachImage(recording, 'demo.gif'),
      await host.attachImage(quadrants, 'small.png'),
    ]
    const [captureId, recordingId] = blocks.map(({ attachment }) => attachment.attachmentId)
    const [prompt, note] = await host.createSession().sendPrompt(...blocks)
    assert.deepEqual(prompt.content, blocks)
    assert.deepEqual(getText(note).split('\n').slice(0, -1), [
      `Image "a \\"page\\".png" (${captureId}) is 300x4000 px; you received it at 110x1461 px.`,
      `Image "demo.gif" (${recordingId}) is 160x120 px and has 3 frames; you received only the first, at 160x120 px.`,
    ])
    assert.match(getText(note), /call view_image/)

    assert.equal((await host.createSession().sendPrompt(blocks[2])).length, 1)
    const [, noteWithoutTool] = await host
      .createSession({ deniedTools: ['view_image'] })
      .sendPrompt(blocks[0])
    assert.doesNotMatch(getText(noteWithoutTool), /view_image/)
  })

  test("follows another tool's result, but not a call from a program", async () => {
    const { host, session, block } = await startWithCapture()
    host.services.tools.definitions.set('capture', { execute() {}, output: { render: () => [block] } })
    assert.match(getText((await session.callTool('capture', {})).additionalContexts[0]), /is 300x4000 px/)
    assert.equal((await session.callTool('capture', {}, { parent: {} })).additionalContexts, undefined)
  })
})

describe('attached files', () => {
  test('each of the five formats is followed by its image, whatever the name', async () => {
    const host = await startAgentHost()
    const avif = await createQuadrants().avif({ effort: 0, quality: 90 }).toBuffer()
    for (const data of [heic, avif, tiff, bmp, readEncodedFixture('lossy.jxl')]) {
      const file = await host.attachFile(data, 'upload')
      const [prompt] = await host.createSession().sendPrompt(file)
      assert.deepEqual(prompt.content[0], file)
      await assertCellColours(await readImage(host, prompt.content[1].attachment))
      const [resent] = await host.createSession().sendPrompt(...prompt.content)
      assert.deepEqual(resent.content, prompt.content)
    }
  })

  test('a file that does not decode, is missing or is a PNG stays only a file', async (t) => {
    const warn = t.mock.method(console, 'warn', () => {})
    const host = await startAgentHost()
    const files = [
      await host.attachFile(heic.subarray(0, -20), 'truncated.heic'),
      await host.attachFile(Buffer.from('BMW parts list'), 'list.bmp'),
      await host.attachFile(Buffer.alloc(0), 'empty.tif'),
      await host.attachFile(quadrants, 'logo.png'),
      { type: 'file', attachment: { attachmentId: `sha256:${'1'.repeat(64)}`, name: 'gone.heic', bytes: 9 } },
    ]
    const [prompt] = await host
      .createSession()
      .sendPrompt(...files, await host.attachFile(heic, 'photo.heic'))
    assert.deepEqual(prompt.content.slice(0, files.length), files)
    assert.deepEqual(getTypes(prompt).slice(files.length), ['file', 'image'])
    assert.equal(warn.mock.callCount(), 0)
  })

  test('added images stay within the limits of a message', async () => {
    for (const config of [
      { maxImagesPerMessage: 1 },
      { maxImageBytes: bmp.length - 1 },
      { maxMessageImageBytes: bmp.length + heic.length - 1 },
    ]) {
      const host = await startAgentHost({ config })
      const files = [await host.attachFile(heic, 'a.heic'), await host.attachFile(bmp, 'b.bmp')]
      const [prompt] = await host.createSession().sendPrompt(...files)
      assert.deepEqual(getTypes(prompt), ['file', 'image', 'file'], JSON.stringify(config))
    }
  })
})

test('a text-only model gets no image, no note and no view', async () => {
  const host = await startAgentHost()
  const session = host.createSession({ model: 'text-only' })
  const blocks = [await host.attachFile(heic, 'photo.heic'), await host.attachImage(capture)]
  assert.deepEqual(
    (await session.sendPrompt(...blocks)).map(({ content }) => content),
    [blocks],
  )
  for (const block of blocks) await assert.rejects(session.viewImage(selectImage(block)), /takes no images/)
})

describe('lifecycle', () => {
  async function listExtras({ services, createSession }, block) {
    const hasNote = (await createSession().sendPrompt(block)).length === 2
    return [services.tools?.definitions.has('view_image') && 'tool', hasNote && 'note'].filter(Boolean)
  }

  test('the extras exist only while the plugin serves, and restart no consumer', async (t) => {
    t.mock.method(console, 'warn', () => {})
    const { host, block } = await startWithCapture()
    for (const [row, expected] of [
      [{ disabled: true }, []],
      [{}, ['tool', 'note']],
      [{ config: { maxImagesPerMessage: 3 } }, ['tool', 'note']],
      [{ config: { unknownOption: 1 } }, []],
      [{}, ['tool', 'note']],
    ]) {
      await host.applyPlugin(row)
      assert.deepEqual(await listExtras(host, block), expected, JSON.stringify(row))
    }
    assert.equal(host.consumer.startCount, 1)

    await host.applyRows({ 'attachment-native': { config: { dshHome: host.dshHome } } })
    assert.deepEqual(await listExtras(host, block), ['tool', 'note'], "without the built-in backend's row")
    await host.applyRows({})
    assert.deepEqual(await listExtras(host, block), [])
  })

  test('there are no extras while another plugin provides attachments', async (t) => {
    t.mock.method(console, 'warn', () => {})
    const { ctx, services, dshHome, applyRows } = await startAgentHost()
    await applyRows({})
    ctx.provide('attachments', { imageLimits: {} })
    await applyRows({ 'attachment-native': { config: { dshHome } } })
    assert.equal(services.tools.definitions.has('view_image'), false)
  })

  test('the backend works on a host that lacks an extension point, or on which one fails', async (t) => {
    const warn = t.mock.method(console, 'warn', () => {})
    const throwError = () => {
      throw new Error('injected failure')
    }
    for (const [editServices, expected, warningCount] of [
      [(services) => delete services.tools, [], 0],
      [(services) => delete services.workingDirectory, [], 0],
      [({ llm }) => delete llm.imageRequestTarget, [], 0],
      [({ tools }) => (tools.register = throwError), ['note'], 1],
      [({ llm }) => (llm.resolveModelInfo = throwError), ['tool'], 1],
    ]) {
      const { host, block } = await startWithCapture({ editServices })
      assert.deepEqual(block.attachment.originalDimensions, { width: 300, height: 4000 })
      assert.equal(warn.mock.callCount(), warningCount, String(editServices))
      assert.deepEqual(await listExtras(host, block), expected, String(editServices))
      warn.mock.resetCalls()
    }
  })
})
