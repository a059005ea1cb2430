// Conformance tests that every storage backend (local or S3) must pass.

import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import { test } from 'node:test'
import { samples } from './samples.mjs'
import { assertSameBytes, collectChunks, computeId, flipBit, listFiles, matchError } from './stores.mjs'

const data = samples['rgb.png']

/** `corruptObject(store, hostPath, content)` overwrites every copy of an object with `content`. */
export function defineConformanceTests(createStore, corruptObject) {
  test('every sample reads back byte for byte', async () => {
    const store = createStore()
    for (const file of Object.values(samples)) {
      const ref = await store.saveImage({ data: file })
      assertSameBytes((await store.readImage(ref)).data, file)
      assertSameBytes(readFileSync(store.imageHostPath(ref)), file)
      assertSameBytes(await collectChunks(store.readObjectStream(ref.attachmentId)), file)
    }
  })

  test('concurrent saves return the same reference and leave no staging files', async () => {
    const store = createStore()
    const refs = await Promise.all(Array.from({ length: 30 }, () => store.saveImage({ data })))
    assert.equal(new Set(refs.map((ref) => JSON.stringify(ref))).size, 1)
    const paths = listFiles(store.root).filter((path) => !path.startsWith('buckets'))
    assert.equal(paths.length, 1)
  })

  test('a malformed id is refused, and an unknown one is not found', async () => {
    const store = createStore()
    const ref = await store.saveImage({ data })
    const id = ref.attachmentId
    for (const attachmentId of [
      id.toUpperCase(),
      `sha256:${id.slice(7).toUpperCase()}`,
      id.slice(0, -1),
      `${id}\n`,
      `sha256:${'../'.repeat(21)}x`,
      5,
      undefined,
    ]) {
      await assert.rejects(store.readImage({ ...ref, attachmentId }), matchError('INVALID_ATTACHMENT_REF'))
      assert.throws(() => store.imageHostPath({ ...ref, attachmentId }), matchError('INVALID_ATTACHMENT_REF'))
    }
    const attachmentId = computeId('never saved')
    await assert.rejects(store.readImage({ ...ref, attachmentId }), matchError('ATTACHMENT_NOT_FOUND'))
    await assert.rejects(
      collectChunks(store.readFileStream({ attachmentId, name: 'a', bytes: 1 })),
      matchError('ATTACHMENT_NOT_FOUND'),
    )
    await assert.rejects(
      collectChunks(store.readObjectStream(attachmentId)),
      matchError('ATTACHMENT_NOT_FOUND'),
    )
  })

  test('every field of a reference is checked, and no number is coerced', async () => {
    const store = createStore()
    const ref = await store.saveImage({ data })
    const mismatches = ['bytes', 'width', 'height'].flatMap((key) =>
      [1, 0.5, 2 ** 32, NaN].map((delta) => ({ [key]: ref[key] + delta })),
    )
    for (const mismatch of [
      ...mismatches,
      { mediaType: 'image/jpeg' },
      { width: ref.height, height: ref.width },
    ]) {
      await assert.rejects(store.readImage({ ...ref, ...mismatch }), matchError('ATTACHMENT_CORRUPT'))
    }
  })

  test('corruption is detected on the next read, and saving again repairs it', async () => {
    const store = createStore()
    const ref = await store.saveImage({ data })
    for (const content of [
      flipBit(data),
      data.subarray(0, 100),
      Buffer.alloc(0),
      Buffer.concat([data, data]),
    ]) {
      await store.readImage(ref)
      await corruptObject(store, store.imageHostPath(ref), content)
      await assert.rejects(store.readImage(ref), matchError('ATTACHMENT_CORRUPT'))
      await assert.rejects(
        collectChunks(store.readObjectStream(ref.attachmentId)),
        matchError('ATTACHMENT_CORRUPT'),
      )
      assert.deepEqual(await store.saveImage({ data }), ref)
    }
    assertSameBytes((await store.readImage(ref)).data, data)
  })

  test('files of any length read back, whole or streamed', async () => {
    const store = createStore()
    for (const length of [0, 1, 65_536, 600_001, 17 << 20]) {
      const content = Buffer.alloc(length, data)
      const ref = await store.saveFile({ data: content, name: 'report.pdf' })
      assert.deepEqual(ref, { attachmentId: computeId(content), name: 'report.pdf', bytes: length })
      const chunkStream = (async function* () {
        yield* [content.subarray(0, length >> 1), new Uint8Array(), content.subarray(length >> 1)]
      })()
      assert.deepEqual(await store.saveFileStream({ data: chunkStream, name: 'report.pdf' }), ref)
      assertSameBytes(await collectChunks(store.readFileStream(ref)), content)
      assertSameBytes(readFileSync(store.fileHostPath(ref)), content)
      assert.equal(basename(store.fileHostPath(ref)), 'report.pdf')
    }
    assert.deepEqual(listFiles(join(store.root, 'tmp')), [])
  })

  test('a corrupt file fails its read stream, and saving again repairs it', async () => {
    const store = createStore()
    const ref = await store.saveFile({ data, name: 'a' })
    await assert.rejects(
      collectChunks(store.readFileStream({ ...ref, bytes: 1 })),
      matchError('ATTACHMENT_CORRUPT'),
    )
    await corruptObject(store, store.fileHostPath(ref), flipBit(data))
    await assert.rejects(collectChunks(store.readFileStream(ref)), matchError('ATTACHMENT_CORRUPT'))
    await store.saveFile({ data, name: 'a' })
    assertSameBytes(await collectChunks(store.readFileStream(ref)), data)
  })
}
