// The maintenance commands, through the command line.

import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, readdirSync, readFileSync, rmSync, statSync, watch, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { CLI_PATH, runCli } from './support/cli.mjs'
import { createImageInput, createTestHome, setAllFileAges, writeFixture } from './support/homes.mjs'
import { createPhoto } from './support/images.mjs'
import { assertSameBytes, createTempDirectory, replaceFile } from './support/stores.mjs'

async function createFixture({ title = 'Fix the login page', name = 'login.png' } = {}) {
  const { store, home, writeConversation } = createTestHome()
  const [used, unused] = await store.saveImages([createImageInput(1, name), createImageInput(2)])
  writeConversation('chat-1', [used], {
    title,
    cwd: '/work/shop',
    createdAt: new Date(2026, 8, 1, 12).getTime(),
  })
  const runInHome = (...args) => runCli(args, { env: { ...process.env, DSH_HOME: home } })
  /** Runs the command that ends a line of `output`. A Windows path is quoted, and no path has a space. */
  const runSuggestion = (output, label) =>
    runInHome(...new RegExp(`${label}: +dsh-attachments (.*)`).exec(output)[1].replaceAll("'", '').split(' '))
  return {
    store,
    home,
    writeConversation,
    used,
    unused,
    runInHome,
    runSuggestion,
    shortId: used.attachmentId.slice(7, 19),
  }
}

const CHAT_PATTERN = String.raw`Fix the login page \(/work/shop, 2026-09-01, chat-1\)`

test('list shows images by name under their conversations, and --json the result of the method', async () => {
  const { store, runInHome, shortId } = await createFixture()
  const { status, stdout } = runInHome('list')
  assert.equal(status, 0)
  assert.match(
    stdout,
    new RegExp(
      `^${CHAT_PATTERN}\n  ${shortId}  \\S+  login.png \\(40x40, \\d+ B\\)\nIn no conversation\n  .*unnamed image`,
    ),
  )
  assert.match(runInHome('list', '--sort', 'size').stdout, new RegExp(`login.png .*  in ${CHAT_PATTERN}\n`))
  assert.deepEqual(
    JSON.parse(runInHome('list', '--json', '--unreferenced').stdout),
    await store.list({ unreferenced: true }),
  )
  assert.match(
    runInHome('list', '--unreferenced').stdout,
    /images: +dsh-attachments list --unreferenced --html/,
  )
  assert.match(runInHome('list', '--with-location').stdout, /^No object in .* matches/)
  assertSameBytes(runInHome('get', shortId).bytes, createImageInput(1).data)
})

test('doctor exits with 1 until the command that it suggests has run', async () => {
  const { store, used, runInHome, runSuggestion, shortId } = await createFixture()
  assert.deepEqual(
    [runInHome('doctor').status, runInHome('doctor').stdout],
    [0, 'Checked 1 conversation: no problem.\n'],
  )
  rmSync(store.imageHostPath(used))
  const { status, stdout } = runInHome('doctor')
  assert.equal(status, 1)
  assert.match(stdout, new RegExp(`^${shortId}  login.png is missing. It affects:\n  ${CHAT_PATTERN}\n`))
  assert.match(runSuggestion(stdout, 'To repair').stdout, /login.png had no good copy/)
  assert.equal(runInHome('doctor', '--json').status, 0)
  assert.match(runInHome('doctor', '--home', createTempDirectory()).stderr, /Is this the right home/)
})

test('erase needs --yes when it cannot ask, and says what it cannot reach', async () => {
  const { store, used, runInHome, shortId } = await createFixture()
  assert.deepEqual([runInHome('erase', shortId).status, existsSync(store.imageHostPath(used))], [2, true])
  const { status, stdout } = runInHome('erase', shortId, '--yes')
  assert.deepEqual([status, existsSync(store.imageHostPath(used))], [0, false])
  assert.match(stdout, new RegExp(`login.png\n.*\n  ${CHAT_PATTERN}\n.*exports.*provider.*other machines`))
})

test('gc prints a plan, and the command that applies it', async () => {
  const { store, unused, runInHome, runSuggestion } = await createFixture()
  setAllFileAges(store.root, 3)
  assert.match(runInHome('gc').stdout, /Nothing to collect/)
  const { stdout } = runInHome('gc', '--older-than', '2')
  assert.match(stdout, new RegExp(`Would move 1 object, ${unused.bytes} B`))
  assert.ok(existsSync(store.imageHostPath(unused)))
  assert.match(runSuggestion(stdout, 'To go ahead').stdout, /Moved 1 object/)
  assert.match(runInHome('stats').stdout, /^trash +1 /m)
  for (const args of [
    ['gc', '--older-than', 'soon'],
    ['gc', '--older-than='],
    ['list', '--sort', 'name'],
    ['erase'],
    ['doctor', '--apply'],
    ['list', '--profile', 'none'],
  ])
    assert.equal(runInHome(...args).status, 2, args.join(' '))
})

test('titles and names stay text, in the terminal and on an owner-only page', async () => {
  const markup = '"><script>alert(1)<script>\u009b2J\u202e'
  const { store, used, runInHome, shortId } = await createFixture({
    title: `\x1b[2J\n${markup}`,
    name: markup,
  })
  const page = join(createTempDirectory(), 'page.html')
  writeFileSync(page, '', { mode: 0o644 })
  assert.equal(runInHome('list', '--html', page).status, 0)
  assert.doesNotMatch(readFileSync(page, 'utf8'), /<script|\u202e/)
  assert.equal(readFileSync(page, 'utf8').match(/<img [^>]*src="data:image/g).length, 2)
  if (process.platform !== 'win32') assert.equal(statSync(page).mode & 0o777, 0o600)

  const listing = runInHome('list').stdout
  replaceFile(store.imageHostPath(used), 'damaged')
  for (const output of [listing, runInHome('doctor').stdout, runInHome('erase', shortId, '--yes').stdout])
    assert.match(output, /^[\n -~]+2J[\n -~]+$/)
})

test('a suggested command carries the flags that were given', async () => {
  const { store, home, unused, runInHome, runSuggestion } = await createFixture()
  const kept = await store.saveImage(createImageInput(3))
  setAllFileAges(store.root, 40)
  await store.saveImage(createImageInput(4))
  const keepArgs = ['--keep', writeFixture(join(createTempDirectory(), 'refs.json'), JSON.stringify(kept))]
  for (const ageArgs of [[], ['--older-than', '39']]) {
    const { stdout } = runInHome('gc', ...keepArgs, ...ageArgs, '--empty-trash', '--home', home)
    assert.deepEqual(runSuggestion(stdout, 'To see them').stdout.match(/\b[0-9a-f]{12}\b/g), [
      unused.attachmentId.slice(7, 19),
    ])
    for (const argument of [...keepArgs, ...ageArgs, '--empty-trash', home])
      assert.ok(/To go ahead.*/.exec(stdout)[0].includes(argument), argument)
  }
  replaceFile(store.imageHostPath(unused), 'damaged')
  assert.match(runInHome('verify', '--home', home).stdout, /doctor --repair --home /)
  assert.match(runInHome('get', unused.attachmentId, '--home', home).stderr, /doctor --home /)
})

test('subagents and forks are labelled, and the page holds each thumbnail once', async () => {
  const { used, writeConversation, runInHome } = await createFixture()
  writeConversation('child', [used], { title: 'Search', parentSession: 'chat-1', origin: 'subagent' })
  writeConversation('copy', [used], { title: 'Retry', parentSession: 'chat-1' })
  const page = join(createTempDirectory(), 'page.html')
  runInHome('list', '--html', page)
  const html = readFileSync(page, 'utf8')
  for (const output of [runInHome('list').stdout, html])
    for (const label of ['Search [subagent]', 'Retry [fork]']) assert.ok(output.includes(label), label)
  assert.equal(html.match(/src="data:image/g).length, 2)
  assert.equal(html.split(`href="#${used.attachmentId}"`).length - 1, 2)
})

for (const signal of process.platform === 'win32' ? [] : ['SIGHUP', 'SIGQUIT', 'SIGKILL']) {
  test(`list --html leaves no temporary file on ${signal}`, async () => {
    const { store, home } = createTestHome()
    const photo = await createPhoto(1600, 1200).jpeg().toBuffer()
    for (let index = 0; index < 40; index++)
      await store.saveImage({ data: Buffer.concat([photo, Buffer.of(index)]) })
    const directory = createTempDirectory()
    // The creation of the cache shows that thumbnails are being rendered.
    const watcher = watch(home)
    const child = spawn(process.execPath, [
      CLI_PATH,
      'list',
      '--html',
      join(directory, 'page.html'),
      '--home',
      home,
    ])
    await once(watcher, 'change')
    watcher.close()
    child.kill(signal)
    assert.notEqual((await once(child, 'exit'))[0], 0)
    assert.deepEqual(readdirSync(directory), [])
  })
}
