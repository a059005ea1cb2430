// The published harness in a temporary home, talking to a mock model on loopback.

import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import { writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { json } from 'node:stream/consumers'
import { createTempDirectory } from '../../support/stores.mjs'
import { createUserEnv } from './package.mjs'
import { findFreePort, getToolPath, listenOnLoopback, startProcess, waitUntil } from './system.mjs'

/** Answers "read_image FILE" by calling that tool, and anything else with "Seen N images". */
async function startMockModel(t) {
  const turns = []
  const server = createServer(async (request, response) => {
    const { messages, tools } = await json(request)
    const parts = messages.flatMap(({ content }) => (Array.isArray(content) ? content : []))
    const images = parts
      .filter((part) => part.image_url)
      .map((part) => Buffer.from(part.image_url.url.split(',')[1], 'base64'))
    // A request without tools asks for the session's title.
    if (tools) turns.push(images)
    const file =
      tools &&
      !messages.some(({ role }) => role === 'tool') &&
      /read_image (\S+\.(?:jpg|png))/.exec(JSON.stringify(messages))?.[1]
    const call = {
      index: 0,
      id: 'call',
      type: 'function',
      function: { name: 'read_image', arguments: JSON.stringify({ file_path: file }) },
    }
    const choices = [
      {
        delta: file
          ? { tool_calls: [call] }
          : { content: tools ? `Seen ${images.length} images` : 'Mock title' },
      },
      { delta: {}, finish_reason: file ? 'tool_calls' : 'stop' },
    ]
    response.setHeader('content-type', 'text/event-stream')
    response.end(
      [...choices.map((choice) => JSON.stringify({ choices: [choice] })), '[DONE]']
        .map((event) => `data: ${event}\n\n`)
        .join(''),
    )
  })
  t.after(() => server.close())
  return { url: `http://127.0.0.1:${await listenOnLoopback(server)}`, turns }
}

export async function createHarness(t, extraEnv) {
  const home = createTempDirectory()
  const cwd = createTempDirectory()
  const model = await startMockModel(t)
  const settings = {
    'agent-default-model': { provider: 'deepseek-official', model: 'mock-vision' },
    'llm-deepseek': {
      baseURL: model.url,
      models: [{ id: 'mock-vision', inputModalities: ['text', 'image'] }],
    },
    'ui-onboarding': { welcomeNoticeVersion: '2026-08-13.1' },
  }
  writeFileSync(join(home, 'settings.yaml'), JSON.stringify(settings))
  const env = createUserEnv({
    DSH_HOME: home,
    DSH_TELEMETRY_DISABLED: '1',
    DEEPSEEK_API_KEY: 'mock',
    DEEPSEEK_BASE_URL: model.url,
    DEEPSEEK_SEARCH_BASE_URL: model.url,
    ...extraEnv,
  })
  const startDsh = (args) => {
    const child = startProcess([getToolPath('harness', 'node_modules', '.bin', 'dsh'), ...args], {
      cwd,
      env,
    })
    t.after(() => child.stop())
    return child
  }

  async function runDsh(...args) {
    const command = startDsh(args)
    assert.deepEqual(await command.exited, [0, null], command.output())
    return command.output()
  }

  async function startWeb() {
    const port = await findFreePort()
    const server = startDsh(['web', '--no-open', '--port', String(port)])
    await waitUntil(server.output, () => server.output().includes('dsh web: http://'))
    const url = `http://127.0.0.1:${port}`
    async function callRpc(method, payload) {
      const body = JSON.stringify({ type: 'client-request', rpcId: randomUUID(), method, payload })
      return (
        await (
          await fetch(`${url}/api/${method}`, {
            method: 'POST',
            headers: { 'content-type': 'application/json' },
            body,
          })
        ).json()
      ).result
    }
    return { url, callRpc, stop: () => server.stop('SIGTERM') }
  }

  return { home, cwd, turns: model.turns, runDsh, startWeb }
}

/**
 * Returns a function that starts the server, sends one JPEG in each named conversation, and stops it.
 * That function returns the images that the model received in each.
 */
export function createPromptSender({ cwd, turns, startWeb }) {
  const sessionIds = {}
  return async (prompts) => {
    const { callRpc, stop } = await startWeb()
    const imagesByName = {}
    for (const [name, data] of Object.entries(prompts)) {
      const sessionId = (sessionIds[name] ??= (await callRpc('session.create', { cwd })).value.sessionId)
      const turnCount = turns.length
      const result = await callRpc('session.prompt', {
        sessionId,
        mode: 'queue',
        content: [{ type: 'image', mediaType: 'image/jpeg', name: 'a.jpg', data: data.toString('base64') }],
      })
      assert.equal(result.ok, true, JSON.stringify(result))
      await waitUntil('the model to be asked', () => turns.length > turnCount)
      imagesByName[name] = turns.at(-1)
      await waitUntil('the answer', async () =>
        JSON.stringify(await callRpc('session.history', { sessionId })).includes(
          `Seen ${imagesByName[name].length} images`,
        ),
      )
    }
    await stop()
    return imagesByName
  }
}
