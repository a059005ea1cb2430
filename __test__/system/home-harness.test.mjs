// list, erase, doctor and gc on the home of a real harness, run as its user would run them.

import assert from 'node:assert/strict'
import { spawnSync } from 'node:child_process'
import { copyFileSync, globSync, readFileSync, rmSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { test } from 'node:test'
import { constants, zstdDecompressSync } from 'node:zlib'
import { createStore } from 'dsh-attachment-native'
import Plugin from 'dsh-attachment-native/plugin'
import { getSortedIds } from '../support/homes.mjs'
import { createPhoto } from '../support/images.mjs'
import { assertSameBytes, computeId, mountPlugin } from '../support/stores.mjs'
import { createHarness } from './support/harness.mjs'
import { createUserEnv, packProject } from './support/package.mjs'
import { getToolPath, runCommand, waitUntil } from './support/system.mjs'

const CLI_COMMAND = 'dsh plugin --profile web dsh-attachments'

/** Returns the files of a home that contain any of `samples`, also inside a log's frames. */
function findMatchingFiles(home, samples) {
  // `find` does not follow the symlinks to the harness's packages, and ignores files that are deleted meanwhile.
  const paths = runCommand(['find', home, '-ignore_readdir_race', '-type', 'f', '-print0'])
    .split('\0')
    .slice(0, -1)
  return paths.filter((path) => {
    try {
      const data = readFileSync(path)
      const content = path.endsWith('.zstd') ? Buffer.concat([...decompressFrames(data)]) : data
      return samples.some((sample) => content.includes(sample))
    } catch (error) {
      if (error.code !== 'ENOENT') throw error
      return false
    }
  })
}

/** Node may stop after one frame. The last frame may be truncated. */
function* decompressFrames(frames) {
  for (let offset = 0; offset < frames.length;) {
    const options = { info: true, finishFlush: constants.ZSTD_e_flush }
    const { buffer, engine } = zstdDecompressSync(frames.subarray(offset), options)
    yield buffer
    offset += engine.bytesWritten
  }
}

test('maintenance of the home of a running harness', async (t) => {
  const { home, cwd, turns, runDsh, startWeb } = await createHarness(t)
  copyFileSync(packProject(), join(cwd, 'x.tgz'))
  await runDsh('plugin', '--profile', 'web', 'add', './x.tgz')
  const store = createStore({ dshHome: home })
  let server = await startWeb()

  function runShell(commandLine, expectedStatus = 0) {
    const env = createUserEnv({ DSH_HOME: home, DSH_TELEMETRY_DISABLED: '1' })
    env.PATH = [getToolPath('harness', 'node_modules', '.bin'), env.PATH].join(delimiter)
    const { status, stdout, stderr } = spawnSync('sh', ['-c', commandLine], { cwd, env, encoding: 'utf8' })
    assert.equal(status, expectedStatus, `${commandLine}\n${stdout}${stderr}`)
    return stdout + stderr
  }
  const findSuggestedCommand = (output, label) => new RegExp(`${label}: +(.*)`).exec(output)[1]

  async function callMethod(method, payload) {
    const result = await server.callRpc(method, payload)
    assert.equal(result.ok, true, JSON.stringify(result))
    return result.value
  }
  const createSession = async () => (await callMethod('session.create', { cwd })).sessionId
  const countEndedTurns = async (sessionId) =>
    JSON.stringify(await callMethod('session.history', { sessionId })).split('"turn/end"').length

  /** Runs a turn with a new image for each name. Returns the images in the model's request, if there was one. */
  let seed = 0
  async function runTurn(sessionId, ...names) {
    const content = [{ type: 'text', text: 'Go on' }]
    for (const name of names) {
      const data = await createPhoto(800, 600, { seed: ++seed }).jpeg().toBuffer()
      content.push({ type: 'image', mediaType: 'image/jpeg', name, data: data.toString('base64') })
    }
    const requestCount = turns.length
    const endedTurnCount = await countEndedTurns(sessionId)
    await callMethod('session.prompt', { sessionId, mode: 'queue', content })
    await waitUntil('the turn to end', async () => (await countEndedTurns(sessionId)) > endedTurnCount)
    return turns.slice(requestCount).at(-1)
  }
  /** The harness writes its log a moment after the event. */
  const waitForLogEntry = (data, conversationCount = 1) =>
    waitUntil('the log', async () =>
      (await store.list()).some(
        ({ attachmentId, conversations }) =>
          attachmentId === computeId(data) && conversations.length === conversationCount,
      ),
    )

  const attachments = await mountPlugin(Plugin, { dshHome: home })
  async function assertPlaceholder(received, original) {
    const ref = {
      attachmentId: computeId(original),
      mediaType: 'image/jpeg',
      bytes: original.length,
      width: 800,
      height: 600,
    }
    assert.notEqual(computeId(received), ref.attachmentId)
    assertSameBytes(received, (await attachments.readImage(ref)).data)
  }

  const chat = await createSession()
  const [secret, other] = await runTurn(chat, 'password.jpg', 'other.jpg')
  await waitForLogEntry(secret)
  const listOutput = runShell(`${CLI_COMMAND} list`)

  await t.test(
    'list names the images, and the command that it prints writes the page to the working directory',
    () => {
      assert.match(listOutput, new RegExp(`\\(${cwd}, .*${chat}\\)\n(  .*\\.jpg.*\n){2}`))
      runShell(findSuggestedCommand(listOutput, 'To see the images'))
      assert.ok(
        readFileSync(join(cwd, 'images.html'), 'utf8').includes(
          `${CLI_COMMAND} erase ${computeId(secret).slice(7, 19)}`,
        ),
      )
      // The harness would leave this one in the profile's directory, where erase does not reach.
      assert.match(runShell(`${CLI_COMMAND} list --html page.html`, 2), /\.\/page\.html/)
      assert.deepEqual(globSync('profiles/web/*.html', { cwd: home }), [])
    },
  )

  await t.test('an erased image is nowhere under the home, and its conversation continues', async () => {
    const samples = [secret.subarray(2000, 2300), secret.toString('base64').slice(4000, 4300)]
    const findCopies = () => findMatchingFiles(home, samples)
    assert.match(findMatchingFiles(home, [computeId(secret)]).join(), /session\.jsonl\.zstd/)
    assert.deepEqual([findCopies().length, (await store.stats()).cache.count], [1, 2])
    const id = /(\w+) .*password\.jpg/.exec(listOutput)[1]
    assert.match(
      runShell(`${findSuggestedCommand(listOutput, 'To remove one').replace(/ID$/, id)} --yes`),
      new RegExp(chat),
    )

    const received = await runTurn(chat)
    await assertPlaceholder(received[0], secret)
    assertSameBytes(received[1], other)
    const served = await callMethod('session.attachment', {
      sessionId: chat,
      attachmentId: computeId(secret),
    })
    await assertPlaceholder(Buffer.from(served.data, 'base64'), secret)
    assert.deepEqual([findCopies(), (await store.stats()).cache.count], [[], 0])
  })

  await t.test(
    'a conversation whose object was deleted is named by doctor, and works after --repair',
    async () => {
      const broken = await createSession()
      const [deleted] = await runTurn(broken, 'deleted.jpg')
      await waitForLogEntry(deleted)
      rmSync(store.imageHostPath({ attachmentId: computeId(deleted) }))
      assert.equal(await runTurn(broken), undefined)

      const report = runShell(`${CLI_COMMAND} doctor`, 1)
      assert.match(
        report,
        new RegExp(`deleted\\.jpg is missing.*\n.*${broken}\\)\nChecked 2 conversations: 1 problem`),
      )
      runShell(findSuggestedCommand(report, 'To repair'))
      await assertPlaceholder((await runTurn(broken))[0], deleted)
    },
  )

  await t.test(
    "gc collects a deleted conversation's images, and keeps those that a fork still uses",
    async () => {
      const parent = await createSession()
      await runTurn(parent, 'shared.jpg')
      const fork = (await callMethod('session.fork', { sessionId: parent })).sessionId
      const [shared, parentOnly] = await runTurn(parent, 'own.jpg')
      await waitForLogEntry(shared, 2)
      await waitForLogEntry(parentOnly)
      await server.stop()
      const [directory] = globSync(`sessions/*/${parent}`, { cwd: home })
      rmSync(join(home, directory), { recursive: true })
      server = await startWeb()

      const plan = runShell(`${CLI_COMMAND} gc --older-than 0`)
      assert.match(
        runShell(findSuggestedCommand(plan, 'To go ahead')),
        new RegExp(`Moved 1 object.*\n  ${computeId(parentOnly).slice(7, 19)}`),
      )
      assert.deepEqual(getSortedIds(await store.list()), [other, shared].map(computeId).toSorted())
      assertSameBytes((await runTurn(fork))[0], shared)
      // An erasure persists across a restart.
      await assertPlaceholder((await runTurn(chat))[0], secret)
    },
  )
})
