import assert from 'node:assert/strict'
import { execFileSync, spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { linkSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { Readable } from 'node:stream'
import { text } from 'node:stream/consumers'
import { pipeline } from 'node:stream/promises'
import { test } from 'node:test'
import { fileURLToPath } from 'node:url'
import { CLI_PATH, runCli } from './support/cli.mjs'
import { samples } from './support/samples.mjs'
import {
  assertSameBytes,
  computeId,
  createTempDirectory,
  createTestStore,
  flipBit,
  getHomeDirectory,
  listFiles,
  replaceFile,
} from './support/stores.mjs'

const data = samples['rgb.png']

function createFixture(files = {}) {
  const store = createTestStore()
  const cwd = createTempDirectory()
  for (const [name, content] of Object.entries(files)) writeFileSync(join(cwd, name), content)
  return {
    store,
    cwd,
    runInHome: (args, options) => runCli([...args, '--home', getHomeDirectory(store)], { cwd, ...options }),
  }
}

test('save prints a reference for each file, in order, and continues after a refusal', () => {
  const { runInHome } = createFixture({ ...samples, 'short.png': data.subarray(0, 99) })
  const names = Object.keys(samples)
  const { status, stdout, stderr } = runInHome(['save', 'short.png', ...names, 'absent.png'])
  assert.equal(status, 1)
  assert.deepEqual(
    stdout
      .trimEnd()
      .split('\n')
      .map((line) => line.split('  ')[0]),
    names.map((name) => computeId(samples[name])),
  )
  assert.match(stderr, /^short\.png: .*truncated.*\nabsent\.png: ENOENT/)
})

test('save takes --json, --normalize and standard input', () => {
  const { status, stdout } = createFixture().runInHome(['save', '--json', '--normalize', '-'], {
    input: samples['rotated-p3.jpeg'],
  })
  assert.deepEqual([status, ...JSON.parse(stdout).map(({ width, height }) => [width, height])], [0, [32, 48]])
})

test('control characters in a name are escaped', () => {
  const name = 'a\u009b2J\u202eb.png'
  const { runInHome } = createFixture({ [name]: data })
  for (const args of [['save', name], ['save', name, '--json'], ['save', '\x1b[2J'], ['\x1b[2J']]) {
    const { stdout, stderr } = runInHome(args)
    assert.match(stdout + stderr, /^[\n -~]+2J[\n -~]+$/)
  }
  assert.equal(JSON.parse(runInHome(['save', name, '--json']).stdout)[0].name, name)
})

test('get writes verified bytes to a pipe or a file, and nothing if they are damaged', async () => {
  const { store, cwd, runInHome } = createFixture()
  const image = await store.saveImage({ data })
  const file = await store.saveFile({ data: Buffer.alloc(3 << 20, data) })
  assertSameBytes(runInHome(['get', file.attachmentId]).bytes, Buffer.alloc(3 << 20, data))
  assert.equal(runInHome(['get', image.attachmentId.slice(7), '-o', 'out.png']).status, 0)
  replaceFile(store.imageHostPath(image), flipBit(data))
  for (const destination of [[], ['-o', 'out.png']]) {
    const { status, stdout, stderr } = runInHome(['get', image.attachmentId, ...destination])
    assert.deepEqual([status, stdout], [1, ''])
    assert.match(stderr, /failed verification/)
  }
  assertSameBytes(readFileSync(join(cwd, 'out.png')), data)
})

test('get never damages what is at its output, even when that is an object', async () => {
  const { store, cwd, runInHome } = createFixture({ 'notes.txt': 'my notes' })
  const content = Buffer.alloc(3 << 20, data)
  const file = await store.saveFile({ data: content })
  const image = await store.saveImage({ data })
  for (const path of [store.fileHostPath(file), store.imageHostPath(image)])
    assert.match(runInHome(['get', file.attachmentId, '-o', path]).stderr, /inside the store/)
  linkSync(store.fileHostPath(file), join(cwd, 'link'))
  assert.equal(runInHome(['get', image.attachmentId, '-o', 'link']).status, 0)
  assertSameBytes(readFileSync(join(cwd, 'link')), data)
  assert.deepEqual((await store.verify()).damaged, [])

  if (process.platform === 'win32') return
  const args = [
    process.execPath,
    CLI_PATH,
    'get',
    file.attachmentId,
    '-o',
    'notes.txt',
    '--home',
    getHomeDirectory(store),
  ]
  const { status, stderr } = spawnSync('sh', ['-c', 'ulimit -f 100; exec "$@"', 'sh', ...args], { cwd })
  assert.deepEqual([status, /EFBIG/.test(stderr)], [1, true])
  assert.equal(readFileSync(join(cwd, 'notes.txt'), 'utf8'), 'my notes')
  assert.deepEqual(readdirSync(cwd), ['link', 'notes.txt'])
})

test('save stops reading a pipe at the limit', async () => {
  const child = spawn(process.execPath, [CLI_PATH, 'save', '-', '--home', createTempDirectory()], {
    stdio: ['pipe', 'ignore', 'pipe'],
  })
  const infiniteStream = Readable.from(
    (function* () {
      for (;;) yield Buffer.alloc(1 << 20)
    })(),
  )
  pipeline(infiniteStream, child.stdin).catch(() => {})
  const [message, [status]] = await Promise.all([text(child.stderr), once(child, 'exit')])
  assert.deepEqual(
    [status, message],
    [1, '-: The file has more than 52428800 bytes; the limit is 52428800.\n'],
  )
})

test('verify lists a damaged object with a remedy that works, and deletes nothing', async () => {
  const { store, runInHome } = createFixture({ 'a.png': data })
  assert.match(runInHome(['verify']).stdout, /Checked 0 objects/)
  const ref = await store.saveImage({ data })
  replaceFile(store.imageHostPath(ref), 'damaged')
  const { status, stdout } = runInHome(['verify'])
  assert.equal(status, 1)
  assert.match(
    stdout,
    new RegExp(`^${ref.attachmentId} \\(image\\)\n.*\n.*dsh-attachments save.*\n.*1 damaged`),
  )
  assert.equal(JSON.parse(runInHome(['verify', '--json']).stdout).damaged[0].code, 'ATTACHMENT_CORRUPT')
  assert.equal(listFiles(store.root).length, 1)
  runInHome(['save', 'a.png'])
  assert.equal(runInHome(['verify']).status, 0)
})

test('a reader that closes the pipe early changes neither the work nor the exit code', async () => {
  const { store, cwd } = createFixture({ ...samples, 'short.png': data.subarray(0, 99) })
  const args = [CLI_PATH, 'save', ...Object.keys(samples), 'short.png', '--home', getHomeDirectory(store)]
  const child = spawn(process.execPath, args, { cwd, stdio: ['ignore', 'pipe', 'ignore'] })
  child.stdout.destroy()
  assert.deepEqual(await once(child, 'exit'), [1, null])
  assert.equal(listFiles(store.root).length, Object.keys(samples).length)
})

test('stats counts each kind', async () => {
  const { store, runInHome } = createFixture()
  const request = await store.readImageRequest(await store.saveImage({ data }), {
    maxPixels: 99,
    maxBytes: 9999,
  })
  for (const name of ['a', 'b']) await store.saveFile({ data: Buffer.from('12345'), name })
  writeFileSync(join(store.root, 'tmp', 'left'), '123')
  assert.deepEqual(JSON.parse(runInHome(['stats', '--json']).stdout), {
    root: store.root,
    images: { count: 1, bytes: data.length },
    files: { count: 1, bytes: 5 },
    aliases: { count: 2, bytes: 10 },
    cache: { count: 1, bytes: request.bytes + 16 },
    sources: { count: 0, bytes: 0 },
    staging: { count: 1, bytes: 3 },
    trash: { count: 0, bytes: 0 },
  })
  assert.match(runInHome(['stats']).stdout, /^staging +1 +3 B$/m)
})

test('a wrong command line exits with 2, and --help with 0', () => {
  const { runInHome } = createFixture()
  for (const args of [
    [],
    ['frob'],
    ['save'],
    ['get'],
    ['stats', 'extra'],
    ['stats', '--normalize'],
    ['stats', '--frob'],
    ['push'],
  ]) {
    const { status, stderr } = runInHome(args)
    assert.deepEqual([args, status, /--help/.test(stderr)], [args, 2, true])
  }
  const { status, stdout } = runInHome(['--help'])
  assert.deepEqual([status, /Exit codes/.test(stdout)], [0, true])
})

test('the examples run', () => {
  const runExample = (name) =>
    String(execFileSync(process.execPath, [fileURLToPath(new URL(`../examples/${name}`, import.meta.url))]))
  assert.match(runExample('round-trip.mjs'), /"attachmentId": "sha256:[^]*identical/)
  const [, whole, quarter] = /^whole: \S+ (\d+)x.*\nquarter: \S+ (\d+)x/
    .exec(runExample('zoom.mjs'))
    .map(Number)
  assert.ok(quarter > whole / 2, 'the quarter has more detail')
  const [, storedWidth, sourceWidth] = /^stored: (\d+)x.*\nsource: (\d+)x/
    .exec(runExample('views.mjs'))
    .map(Number)
  assert.ok(sourceWidth > storedWidth, 'the views have more detail')
  assert.match(
    runExample('gallery/run.mjs'),
    /^dot\.png: image\/png, 32x32, \d+ bytes read back\nnotes\.txt: refused \(INVALID_IMAGE\)/,
  )
})
