// Calls a running harness's web API as its page does.

import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'

export async function connectWebClient(loginUrl, { cwd, model }) {
  const login = await fetch(loginUrl, { redirect: 'manual' })
  const cookie = login.headers
    .getSetCookie()
    .map((header) => header.split(';')[0])
    .join('; ')

  async function post(path, contentType, body) {
    const headers = { cookie, 'content-type': contentType }
    const response = await fetch(new URL(`/api/${path}`, loginUrl), { method: 'POST', headers, body })
    if (!response.ok) assert.fail(`${path}: HTTP ${response.status} ${await response.text()}`)
    return response
  }

  /** Returns the method's value, or throws its error. */
  async function callMethod(method, args = {}) {
    const body = JSON.stringify({ type: 'client-request', rpcId: randomUUID(), method, payload: { args } })
    const { result } = await (await post(method, 'application/json', body)).json()
    assert.ok(result.ok, `${method}: ${JSON.stringify(result.error)}`)
    return result.value
  }

  async function createSession() {
    return (await callMethod('session/create', { request: { cwd, agentPreset: 'standard' } })).sessionId
  }

  /** Returns the content block that cites the upload. `mediaType` makes it an image. */
  async function uploadFile(sessionId, { data, name, mediaType }) {
    const query = new URLSearchParams({ sessionId, name, ...(mediaType && { mediaType }) })
    const result = await (
      await post(`session/uploadFileBinary?${query}`, 'application/octet-stream', data)
    ).json()
    assert.ok(result.ok, JSON.stringify(result.error))
    return { type: 'file', receiptId: result.value.receiptId }
  }

  /** Sends a prompt with `{ data, name, mediaType? }` attachments, and waits for the turn to end. */
  async function runTurn(sessionId, attachments = [], text = 'Describe the attachments.') {
    const content = [{ type: 'text', text }]
    for (const attachment of attachments) content.push(await uploadFile(sessionId, attachment))
    const requestCount = model.requests.length
    await callMethod('session/prompt', {
      request: { requestId: randomUUID(), sessionId, mode: 'queue', content },
    })
    const { output } = await callMethod('session/wait', { request: { sessionId } })
    assert.ok(model.requests.length > requestCount, `The model got no request: ${JSON.stringify(output)}`)
    return { images: model.requests.at(-1).images, output }
  }

  return { cookie, post, callMethod, createSession, uploadFile, runTurn }
}
