import assert from 'node:assert/strict'
import { getEventListeners } from 'node:events'
import { chmodSync, mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { Readable } from 'node:stream'
import { test } from 'node:test'
import {
  assertSameBytes,
  collectChunks,
  createTestStore,
  flipBit,
  listFiles,
  matchError,
  replaceFile,
} from './support/stores.mjs'

const data = Buffer.alloc(700_000, 'some bytes')

test("a file is an object and a named alias, in the harness's layout", async () => {
  const store = createTestStore()
  const ref = await store.saveFileStream({ data: Readable.from([data]), name: 'a.txt' })
  const hex = ref.attachmentId.slice('sha256:'.length)
  assert.deepEqual(listFiles(store.root), [
    join('file-objects', hex.slice(0, 2), hex),
    join('files', hex.slice(0, 2), hex, 'a.txt'),
  ])
  const lengths = []
  for await (const chunk of store.readFileStream(ref)) lengths.push(chunk.length)
  assert.deepEqual(lengths, [...Array(10).fill(65_536), 44_640])
})

test('a file name is sanitized for every platform, and the result is a valid reference name', async () => {
  const store = createTestStore()
  const names = [
    ['C:\\Users\\me\\report.pdf', 'report.pdf'],
    ['a<b>:"c|d?e*.txt', 'a_b___c_d_e_.txt'],
    [' notes\x07. . ', 'notes'],
    ['CON .tar.gz', '_CON .tar.gz'],
    ['lpt9', '_lpt9'],
    ['com10', 'com10'],
    ['.bashrc', '.bashrc'],
    ['é'.repeat(200), 'é'.repeat(127)],
    [`${'x'.repeat(254)}.y`, 'x'.repeat(254)],
    ['a\u3000.', 'a'],
    ['lone\udc00', 'lone\ufffd'],
    ['..', 'file'],
    [undefined, 'file'],
  ]
  for (const [name, expected] of names) {
    const ref = await store.saveFile({ data: Buffer.from('x'), name })
    assert.equal(ref.name, expected)
    assert.equal(String(await collectChunks(store.readFileStream(ref))), 'x')
  }
})

test('a reference whose name could escape its directory is refused', async () => {
  const store = createTestStore()
  const ref = await store.saveFile({ data })
  for (const name of ['../x', '..', 'a\\b', '', 'nul', 'a.', undefined]) {
    assert.throws(() => store.fileHostPath({ ...ref, name }), matchError('INVALID_ATTACHMENT_REF'))
    await assert.rejects(
      collectChunks(store.readFileStream({ ...ref, name })),
      matchError('INVALID_ATTACHMENT_REF'),
    )
  }
})

test('a repair restores every alias of the file', async () => {
  const store = createTestStore()
  const first = await store.saveFile({ data, name: 'first' })
  chmodSync(store.fileHostPath(first), 0o600)
  writeFileSync(store.fileHostPath(first), flipBit(data))
  await store.saveFile({ data, name: 'second' })
  assertSameBytes(await collectChunks(store.readFileStream(first)), data)
})

test('other files in an alias directory are preserved, and not reported as damage', async () => {
  const store = createTestStore()
  const ref = await store.saveFile({ data, name: 'report.pdf' })
  const getSiblingPath = (...path) => join(store.fileHostPath(ref), '..', ...path)
  mkdirSync(getSiblingPath('pages'))
  for (const path of [getSiblingPath('report.txt'), getSiblingPath('pages', '1.txt')])
    writeFileSync(path, 'text')
  assert.deepEqual((await store.verify()).damaged, [])
  chmodSync(store.fileHostPath(ref), 0o600)
  writeFileSync(store.fileHostPath(ref), 'damaged')
  await store.saveFile({ data, name: 'report.pdf' })
  assert.equal(readFileSync(getSiblingPath('report.txt'), 'utf8'), 'text')
})

test('each chunk is written before the next is requested, so its buffer may be reused', async () => {
  const store = createTestStore()
  const buffer = Buffer.alloc(1000)
  async function* generateChunks() {
    for (let index = 0; index < 3; index++) {
      assert.equal((await store.stats()).staging.bytes, index * 1000)
      yield buffer.fill(index)
    }
  }
  const ref = await store.saveFileStream({ data: generateChunks() })
  assertSameBytes(
    await collectChunks(store.readFileStream(ref)),
    Buffer.concat([0, 1, 2].map((index) => Buffer.alloc(1000, index))),
  )
})

test('a source that throws or yields a string leaves no files', async () => {
  const store = createTestStore()
  const sourceError = new Error('the upload broke')
  async function* generateThenThrow() {
    yield data
    throw sourceError
  }
  await assert.rejects(store.saveFileStream({ data: generateThenThrow() }), (error) => error === sourceError)
  await assert.rejects(store.saveFileStream({ data: Readable.from([data, 'text']) }), TypeError)
  assert.deepEqual(listFiles(store.root), [])
})

test('an abort ends a save whose source has stalled, and leaves no files', async () => {
  const store = createTestStore()
  const controller = new AbortController()
  async function* generateThenStall() {
    yield data
    setImmediate(() => controller.abort('abort reason'))
    await new Promise(() => {})
  }
  await assert.rejects(
    store.saveFileStream({ data: generateThenStall(), signal: controller.signal }),
    (reason) => reason === 'abort reason',
  )
  assert.deepEqual(listFiles(store.root), [])
  assert.deepEqual(getEventListeners(controller.signal, 'abort'), [])
})

test('an abort ends a read at the next chunk', async () => {
  const store = createTestStore()
  const controller = new AbortController()
  const chunks = store
    .readFileStream(await store.saveFile({ data }), controller.signal)
    [Symbol.asyncIterator]()
  await chunks.next()
  controller.abort('abort reason')
  await assert.rejects(chunks.next(), (reason) => reason === 'abort reason')
})

test('an aborted stream is either stored completely or leaves no files', async () => {
  const outcomes = new Set()
  for (const delay of [0, 0, 1, 2, 4, 8, 16, 32]) {
    const store = createTestStore()
    const controller = new AbortController()
    async function* generateChunks() {
      yield Buffer.alloc(16 << 20, delay)
      if (delay === 0) controller.abort('abort reason')
      else setTimeout(() => controller.abort('abort reason'), delay)
    }
    const outcome = await store
      .saveFileStream({ data: generateChunks(), signal: controller.signal })
      .catch(String)
    outcomes.add(outcome)
    assert.equal(listFiles(store.root).length, outcome === 'abort reason' ? 0 : 2)
  }
  assert.ok(outcomes.has('abort reason'))
})

test('streams beyond the open-descriptor limit are stored correctly', async () => {
  const store = createTestStore()
  const { promise: allStarted, resolve } = Promise.withResolvers()
  let startedCount = 0
  async function* generateChunks(index) {
    yield Buffer.from(`${index} `)
    if (++startedCount === 50) resolve()
    await allStarted
    yield Buffer.from('end')
  }
  const refs = await Promise.all(
    [...Array(50).keys()].map((index) => store.saveFileStream({ data: generateChunks(index) })),
  )
  for (const [index, ref] of refs.entries()) {
    assert.equal(String(await collectChunks(store.readFileStream(ref))), `${index} end`)
    assert.equal(statSync(store.fileHostPath(ref)).mode & 0o222, 0)
  }
})

test('verify checks the recorded aliases of a file, and ignores other files in their directory', async () => {
  const store = createTestStore()
  const saveAs = (name) => store.saveFile({ data, name })
  const path = store.fileHostPath(await saveAs('first'))
  await saveAs('second')
  writeFileSync(join(path, '..', 'edited copy'), flipBit(data))
  const listDamage = async () =>
    (await store.verify()).damaged.map(({ code, message }) => [code, /"first"/.test(message)])
  assert.deepEqual(await listDamage(), [])
  for (const content of [flipBit(data), data.subarray(0, 99), '']) {
    replaceFile(path, content)
    assert.deepEqual(await listDamage(), [['ATTACHMENT_CORRUPT', true]])
    await saveAs('first')
    assert.deepEqual(await listDamage(), [])
  }
  const ref = await saveAs('first')
  rmSync(path)
  assert.deepEqual(await listDamage(), [['ATTACHMENT_NOT_FOUND', true]])
  // The object is intact, so a read recreates the alias.
  assertSameBytes(await collectChunks(store.readFileStream(ref)), data)
  assert.deepEqual(await listDamage(), [])
})
