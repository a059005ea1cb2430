// A model on loopback that speaks the Messages protocol, and records the images in each request.

import { createServer } from 'node:http'
import { json } from 'node:stream/consumers'
import { listenOnLoopback } from '../../system/support/system.mjs'

function collectImages(blocks) {
  return (Array.isArray(blocks) ? blocks : []).flatMap((block) =>
    block.type === 'image' ? [Buffer.from(block.source.data, 'base64')] : collectImages(block.content),
  )
}

/** `reply` is `{ text }` or `{ tool, input }`. */
function createEvents(reply, requestIndex) {
  const block = reply.tool
    ? { type: 'tool_use', id: `call_${requestIndex}`, name: reply.tool, input: {} }
    : { type: 'text', text: '' }
  const delta = reply.tool
    ? { type: 'input_json_delta', partial_json: JSON.stringify(reply.input) }
    : { type: 'text_delta', text: reply.text }
  const usage = { input_tokens: 1, output_tokens: 1 }
  return [
    {
      type: 'message_start',
      message: { id: `message_${requestIndex}`, role: 'assistant', content: [], usage },
    },
    { type: 'content_block_start', index: 0, content_block: block },
    { type: 'content_block_delta', index: 0, delta },
    { type: 'content_block_stop', index: 0 },
    { type: 'message_delta', delta: { stop_reason: reply.tool ? 'tool_use' : 'end_turn' }, usage },
    { type: 'message_stop' },
  ]
}

/**
 * Each request with tools is appended to `requests` as `{ body, images }`. It is answered by the next function
 * in `replies`, which may be async, or else with "Seen N images".
 */
export async function startMockModel(t) {
  const requests = []
  const replies = []
  const server = createServer(async (request, response) => {
    // A 404 for /v1/files makes the harness send images inline.
    if (!request.url.endsWith('/messages'))
      return request.resume().on('end', () => response.writeHead(404).end())
    const body = await json(request)
    // A request without tools asks for the session's title.
    let reply = { text: 'Mock title' }
    if (body.tools?.length) {
      const images = collectImages(body.messages)
      requests.push({ body, images })
      reply = (await replies.shift()?.({ body, images })) ?? { text: `Seen ${images.length} images` }
    }
    response.setHeader('content-type', 'text/event-stream')
    const events = createEvents(reply, requests.length)
    response.end(events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join(''))
  })
  t.after(() => server.close().closeAllConnections())
  return { url: `http://127.0.0.1:${await listenOnLoopback(server)}`, requests, replies }
}
