// list, doctor, erase and gc on homes that the harness wrote, with each of its log backends.

import assert from 'node:assert/strict'
import { existsSync, globSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { createStore } from 'dsh-attachment-native'
import { runCli } from '../support/cli.mjs'
import { getSortedIds, writeFixture } from '../support/homes.mjs'
import { createTempDirectory } from '../support/stores.mjs'
import { runCommand, waitUntil } from '../system/support/system.mjs'
import { createHarness, SQLITE_PATCH } from './support/harness.mjs'
import { createJpegUpload, installPlugin } from './support/plugin.mjs'

/** The SQLite backend archives a session that has been idle for 30 days. */
const NODE_31_DAYS_LATER = [
  process.execPath,
  '--import',
  'data:text/javascript,const now = Date.now; Date.now = () => now() + 31 * 86400000',
]

/** Imports a chat with one attached file. An export has the file's name but not its bytes. */
async function importChat(harness, web) {
  const time = new Date().toISOString()
  const createMessage = (id, role, fragments) => ({
    id,
    parent_id: id - 1 || null,
    role,
    status: 'FINISHED',
    inserted_at: time,
    fragments,
  })
  const file = { id: 'file-1', file_name: 'report.pdf', file_size: 9, is_image: false, export_path: null }
  const messages = [
    createMessage(1, 'USER', [
      { type: 'FILE', files: [file] },
      { type: 'REQUEST', content: 'Summarize it.' },
    ]),
    createMessage(2, 'ASSISTANT', [{ type: 'RESPONSE', content: 'A summary.' }]),
  ]
  const entries = {
    'manifest.json': { export_format_version: 3 },
    'chat_session_index.json': [{ id: 'chat', inserted_at: time, updated_at: time }],
    'chat_sessions/chat.json': {
      id: 'chat',
      title: 'Imported',
      current_message_id: 2,
      inserted_at: time,
      messages,
    },
  }
  const directory = createTempDirectory()
  for (const [name, content] of Object.entries(entries))
    writeFixture(join(directory, name), JSON.stringify(content))
  runCommand(['zip', '-q', 'export.zip', ...Object.keys(entries)], { cwd: directory })
  const { workspace } = await web.callMethod('workspace/create', { request: { path: harness.cwd } })
  const route = `deepseek-chat-import/archive?workspaceId=${workspace.workspaceId}`
  const response = await web.post(
    route,
    'application/octet-stream',
    readFileSync(join(directory, 'export.zip')),
  )
  // The response ends when the import does.
  await response.text()
}

/** Runs the conversations, and returns their ids. Each image has a distinct name. */
async function runConversations(harness, web) {
  const parent = await web.createSession()
  await web.runTurn(parent, [await createJpegUpload(1), { data: Buffer.from('a,b'), name: 'table.csv' }])
  const { sessionId: fork } = await web.callMethod('session/fork', { request: { sessionId: parent } })
  await web.runTurn(parent, [await createJpegUpload(2)])
  await web.runTurn(fork, [await createJpegUpload(3)])

  const archived = await web.createSession()
  await web.runTurn(archived, [await createJpegUpload(5)])
  await web.callMethod('workspace/archiveSession', { request: { sessionId: archived } })

  const idle = await web.createSession()
  await web.runTurn(idle, [await createJpegUpload(6)])

  const imagePath = join(harness.cwd, 'photo-4.jpg')
  writeFileSync(imagePath, (await createJpegUpload(4)).data)
  // The subagent runs concurrently with its parent, so either request may arrive first.
  const replyToSubagent = ({ body }) =>
    JSON.stringify(body.messages).includes('tool_use')
      ? undefined
      : { tool: 'read_image', input: { file_path: imagePath } }
  const requestCount = harness.model.requests.length
  harness.model.replies.push(
    () => ({ tool: 'subagent', input: { description: 'Read an image', prompt: 'Read it.' } }),
    replyToSubagent,
    replyToSubagent,
  )
  await web.runTurn(await web.createSession())
  await waitUntil(
    'the subagent to read the image',
    () => harness.model.requests.slice(requestCount).some(({ images }) => images.length > 0),
    60,
  )
  return { parent, fork, archived, idle }
}

for (const [backend, homePatch] of Object.entries({ JSONL: [], SQLite: SQLITE_PATCH })) {
  test(`maintenance of a home with ${backend} logs`, async (t) => {
    const harness = await createHarness(t, { homePatch })
    const { home } = harness
    await installPlugin(harness)
    const store = createStore({ dshHome: home, profile: 'web' })
    let web = await harness.startWeb()
    const sessionIds = await runConversations(harness, web)
    await importChat(harness, web)
    // An upload that is never sent has no reference.
    await web.uploadFile(sessionIds.idle, await createJpegUpload(7))
    await web.stop()

    const findColdArchives = () => globSync('sessions/.segments/*.cold/*.jsonl.zst', { cwd: home })
    web = await harness.startWeb({ nodeCommand: backend === 'SQLite' ? NODE_31_DAYS_LATER : undefined })
    // The backend starts to archive when it opens the database. It skips the fork and its parent.
    await web.callMethod('session/list', { _request: {} })
    if (backend === 'SQLite') await waitUntil('the cold archives', () => findColdArchives().length === 5, 60)

    const objects = await store.list()
    const findObject = (name) => objects.find(({ names }) => names.includes(name))
    const unreferenced = objects.filter(({ conversations }) => conversations.length === 0)
    function assertCliStatus(expectedStatus, ...args) {
      const { status, stdout, stderr } = runCli([...args, '--home', home])
      assert.equal(status, expectedStatus, stdout + stderr)
      return stdout + stderr
    }

    await t.test('list gives each object its conversations, and labels them', () => {
      const { parent, fork, archived, idle } = sessionIds
      const expected = {
        'photo-1.jpg': [parent, fork],
        'table.csv': [parent, fork],
        'photo-2.jpg': [parent],
        'photo-3.jpg': [fork],
        'photo-5.jpg': [archived],
        'photo-6.jpg': [idle],
      }
      for (const [name, ids] of Object.entries(expected))
        assert.deepEqual(findObject(name).conversations.toSorted(), ids.toSorted(), name)
      assert.deepEqual([objects.length, unreferenced.length], [8, 1])

      const output = assertCliStatus(0, 'list')
      const findHeading = (id) => output.split('\n').find((line) => line.includes(id))
      assert.doesNotMatch(output, /Warning/)
      assert.match(findHeading(parent), /^Mock title/)
      assert.doesNotMatch(findHeading(parent), /fork|subagent|archived/)
      assert.match(findHeading(fork), /fork/)
      assert.match(findHeading(findObject('photo-4.jpg').conversations[0]), /subagent/)
      assert.match(findHeading(archived), /archived/)
      assert.equal(/archived/.test(findHeading(idle)), backend === 'SQLite')
    })

    await t.test('gc collects only the upload that was never sent', async () => {
      const { collected } = await store.gc({ apply: true, olderThan: 0 })
      assert.deepEqual(getSortedIds(collected), getSortedIds(unreferenced))
    })

    await t.test('gc refuses when a log is damaged or a cold archive is missing', async () => {
      const [name] =
        backend === 'SQLite'
          ? findColdArchives()
          : globSync(`sessions/*/${sessionIds.idle}/*.zstd`, { cwd: home })
      const backupPath = join(harness.cwd, 'backup')
      renameSync(join(home, name), backupPath)
      if (backend === 'JSONL') writeFileSync(join(home, name), '')
      assert.match(assertCliStatus(1, 'gc'), /\.jsonl\.zst/)
      renameSync(backupPath, join(home, name))
    })

    await t.test(
      'doctor ignores an imported file card, and names the conversation of a missing image',
      async () => {
        const output = assertCliStatus(0, 'doctor')
        assert.match(output, /Checked 7 conversations/)
        assert.doesNotMatch(output, /report\.pdf/)
        const { attachmentId } = findObject('photo-6.jpg')
        rmSync(store.imageHostPath({ attachmentId }))
        const { problems } = await store.doctor()
        assert.deepEqual(problems, [{ attachmentId, kind: 'missing', conversations: [sessionIds.idle] }])
      },
    )

    await t.test('erase removes an image that a fork shares, and names both conversations', () => {
      const { attachmentId } = findObject('photo-1.jpg')
      const output = assertCliStatus(0, 'erase', attachmentId, '--yes')
      assert.ok(output.includes(sessionIds.parent) && output.includes(sessionIds.fork), output)
      assert.ok(!existsSync(store.imageHostPath({ attachmentId })))
    })
  })
}
