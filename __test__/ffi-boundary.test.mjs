// Conversion of arguments and results between JavaScript and the addon.

import assert from 'node:assert/strict'
import { createRequire } from 'node:module'
import { homedir } from 'node:os'
import { join, resolve } from 'node:path'
import { test } from 'node:test'
import { runInNewContext } from 'node:vm'
import { createStore, readImage, saveImage, saveImages, validateImage } from 'dsh-attachment-native'
import { createNoise } from './support/images.mjs'
import { samples } from './support/samples.mjs'
import {
  assertSameBytes,
  computeId,
  createTempDirectory,
  createTestStore,
  listFiles,
  matchError,
} from './support/stores.mjs'

const data = samples['rgb.png']
const store = createTestStore()
const ref = await store.saveImage({ data })

test('the top-level functions resolve DSH_HOME on each call', async () => {
  for (const home of [createTempDirectory(), createTempDirectory()]) {
    process.env.DSH_HOME = home
    await validateImage({ data })
    assert.deepEqual(await saveImages([{ data }]), [await saveImage({ data })])
    assertSameBytes((await readImage(ref)).data, data)
    assert.equal(listFiles(join(home, 'attachments', 'v1', 'objects')).length, 1)
  }
  assert.equal(createRequire(import.meta.url)('dsh-attachment-native').saveImage, saveImage)
})

test('the home is resolved as the harness resolves it', () => {
  const getStoreRoot = (...home) => join(...home, 'attachments', 'v1')
  process.env.DSH_HOME = '  '
  assert.equal(createStore().root, getStoreRoot(homedir(), '.dsh'))
  assert.equal(createStore({ dshHome: '~/elsewhere' }).root, getStoreRoot(homedir(), 'elsewhere'))
  assert.equal(createStore({ dshHome: 'a/../b/' }).root, getStoreRoot(resolve('b')))
  assert.equal(createStore({ dshHome: 'b' }).cacheRoot, resolve('b', 'cache', 'attachments'))
})

test('the error for an invalid or unknown option names it', () => {
  const invalidOptions = {
    maxImageBytes: [0, -1, 1.5, NaN, Infinity, '5', 5n, null, 2 ** 53],
    imageCompressionConcurrency: [0, 9],
    normalize: ['yes', 1],
    dshHome: ['', 5],
    maxImagebytes: [5],
    s3: [
      {},
      { bucket: 'a/b' },
      { bucket: 'b', secretAccessKey: 'x' },
      { bucket: 'b', endpoint: 'host:9000' },
      { bucket: 'b', endpoint: 'https://u:p@host' },
    ],
  }
  for (const [key, values] of Object.entries(invalidOptions)) {
    for (const value of values)
      assert.throws(() => createStore({ [key]: value }), { message: new RegExp(`options\\.${key}`) })
  }
  assert.equal(
    createStore({ maxImageBytes: 2 ** 32 + 1, normalize: undefined }).imageLimits.maxImageBytes,
    2 ** 32 + 1,
  )
})

test('wrong types reject with a TypeError, and never throw', async () => {
  const calls = [
    ...[
      undefined,
      null,
      'a.png',
      data,
      {},
      { data: [...data] },
      { data: new DataView(data.buffer) },
      { data: new Uint16Array(4) },
      { data, name: 5 },
      { data, mediaType: 5 },
    ].flatMap((input) => [store.validateImage(input), store.saveImage(input), store.saveImages([input])]),
    store.saveImages({ data }),
    store.readImage(),
    store.readImage(ref.attachmentId),
    store.readImage({ ...ref, bytes: String(ref.bytes) }),
    store.readImage(ref, new AbortController()),
    store.readImageRequest(ref),
    store.saveFile({ data: 'text' }),
    store.saveFileStream(),
    store.saveFileStream({ data: 5 }),
  ]
  await Promise.all(calls.map((call) => assert.rejects(call, TypeError)))
})

test("a getter's exception becomes the rejection", async () => {
  const getterError = new RangeError('from a getter')
  const input = {
    get data() {
      throw getterError
    },
  }
  await assert.rejects(store.saveImage(input), (error) => error === getterError)
})

test('a buffer may be reused or transferred as soon as the call returns', async () => {
  const reused = Uint8Array.from(data)
  const transferred = Uint8Array.from(data)
  const saves = [
    store.saveImage({ data: reused }),
    store.saveImages([{ data: transferred }]).then(([firstRef]) => firstRef),
  ]
  reused.fill(0)
  structuredClone(transferred.buffer, { transfer: [transferred.buffer] })
  assert.deepEqual(await Promise.all(saves), [ref, ref])
  await assert.rejects(store.saveImage({ data: transferred }), matchError('INVALID_IMAGE', /empty/))
})

test('a buffer that a later getter detaches is treated as empty', async () => {
  const first = Uint8Array.from(data)
  const second = {
    data,
    get name() {
      return String(structuredClone(first.buffer, { transfer: [first.buffer] }))
    },
  }
  await assert.rejects(
    store.saveImages([{ data: first }, second]),
    matchError('INVALID_IMAGE', /^Image 1 .*empty/),
  )
})

test('subarrays, shared memory and cross-realm arrays are accepted', async () => {
  const shared = new Uint8Array(new SharedArrayBuffer(data.length + 20), 7, data.length)
  const crossRealm = runInNewContext(`new Uint8Array(${data.length})`)
  for (const view of [shared, crossRealm]) view.set(data)
  for (const view of [
    shared,
    crossRealm,
    Buffer.concat([Buffer.alloc(3), data, data]).subarray(3, 3 + data.length),
  ]) {
    assert.equal((await store.saveImage({ data: view })).attachmentId, computeId(data))
  }
})

test('results are plain objects, and methods do not depend on `this`', async () => {
  const result = await new Proxy(store, {}).readImage(Object.freeze(ref))
  assert.equal(result.ref, ref)
  assert.equal(Object.getPrototypeOf(result.data), Uint8Array.prototype)
  assert.deepEqual(JSON.parse(JSON.stringify(ref)), ref)
  assert.deepEqual(Object.keys(ref), ['attachmentId', 'mediaType', 'bytes', 'width', 'height'])
})

test('an image name is sanitized, and does not affect the id', async () => {
  const names = [
    ['C:\\Users\\me\\Pictures\\cat.png', 'cat.png'],
    ['../../etc/passwd', 'passwd'],
    ['\ufeff a\0b\x1b\x7f\n.png\u3000', 'ab.png'],
    ['截图 2027.png', '截图 2027.png'],
    ['x'.repeat(300), 'x'.repeat(255)],
    ['😀'.repeat(200), '😀'.repeat(127)],
    ['lone\ud800', 'lone\ufffd'],
    ['folder/', undefined],
    [' \t', undefined],
  ]
  for (const [name, expected] of names)
    assert.deepEqual(await store.saveImage({ data, name }), expected ? { ...ref, name: expected } : ref)
})

test('a read does not wait behind decodes', async () => {
  const busyStore = createTestStore({ imageCompressionConcurrency: 1 })
  await busyStore.saveImage({ data })
  const slowInput = { data: await createNoise(1500, 1000).webp({ effort: 0 }).toBuffer() }
  const completionOrder = []
  const decodes = [0, 1, 2, 3, 4, 5].map((index) =>
    busyStore.validateImage(slowInput).then(() => completionOrder.push(index)),
  )
  await Promise.all([...decodes, busyStore.readImage(ref).then(() => completionOrder.push('read'))])
  assert.notEqual(completionOrder.at(-1), 'read')
})
