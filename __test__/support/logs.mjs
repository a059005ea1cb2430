// Conversation logs as the harness writes them.
//
// A conversation is `{ id, title?, cwd?, createdAt?, parentSession?, origin?, events }`, and an
// event is `{ type, data }`, as the functions below create it.

import { appendFileSync, mkdirSync, renameSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { DatabaseSync } from 'node:sqlite'
import { constants, gzipSync, zstdCompressSync } from 'node:zlib'

const DEFAULT_CREATED_AT = Date.UTC(2026, 8, 1, 9)

/** A string is a text block, and a reference an image or a file block. */
const createBlock = (part) =>
  typeof part === 'string'
    ? { type: 'text', text: part }
    : { type: part.mediaType ? 'image' : 'file', attachment: part }

const createMessage = (parts) => ({ content: parts.map(createBlock), source: { kind: 'user' }, role: 'user' })

export const createUserMessage = (...parts) => ({ type: 'user/message', data: createMessage(parts) })

/** A queued prompt, which no other event records. */
export const createQueuedPrompt = (...parts) => ({
  type: 'agent/inbox/spliced',
  data: { target: 'next-turn', start: 0, inserted: [createMessage(parts)] },
})

export const createToolResult = (...parts) => ({
  type: 'tool/result',
  data: {
    message: {
      source: { kind: 'tool', callId: 'call' },
      content: [{ type: 'tool-result', toolCallId: 'call', content: parts.map(createBlock), isError: false }],
      role: 'user',
    },
  },
})

/** A streamed part of the model's reply, the most frequent event in a real log. */
export const createAssistantChunk = (text) => ({
  type: 'assistant/chunk',
  data: { turn: 1, step: 1, chunk: { type: 'text-delta', index: 0, text } },
})

export const createTitleEvent = (title) => ({
  type: 'session/title',
  data: { title, messageSeqs: [], source: { kind: 'user' } },
})

function addEnvelopes(events, firstSeq, startTime) {
  return events.map(({ type, data }, index) => ({
    type,
    seq: firstSeq + index,
    time: startTime + firstSeq + index,
    data,
  }))
}

function createRecords({
  id,
  title,
  cwd = '/work/project',
  createdAt = DEFAULT_CREATED_AT,
  events = [],
  ...headerFields
}) {
  return {
    header: {
      type: 'session',
      version: 0,
      id,
      createdAt,
      cwd,
      ...headerFields,
      delegationDepth: headerFields.origin === 'subagent' ? 1 : 0,
    },
    events: addEnvelopes(title === undefined ? events : [...events, createTitleEvent(title)], 0, createdAt),
  }
}

export const createZstdFrame = (text) =>
  zstdCompressSync(text, { params: { [constants.ZSTD_c_checksumFlag]: 1 } })
const ENCODINGS = {
  zstd: { extension: '.zstd', encode: createZstdFrame },
  gzip: { extension: '.gz', encode: gzipSync },
  plain: { extension: '', encode: Buffer.from },
}

function encodeBatches(lines, encoding, eventsPerFrame) {
  const batches = Object.values(Object.groupBy(lines, (_, index) => Math.floor(index / eventsPerFrame)))
  const serializeBatch = (batch) => batch.map((line) => `${JSON.stringify(line)}\n`).join('')
  return Buffer.concat(batches.map((batch) => ENCODINGS[encoding].encode(serializeBatch(batch))))
}

/**
 * Writes a conversation under `root`, by default the home's `sessions`. `encoding` is `zstd`, `gzip`
 * or `plain`. Returns the log's `path`, and `append(...events)`, which adds one frame.
 */
export function writeLog(home, conversation, { encoding = 'zstd', eventsPerFrame = 1, root } = {}) {
  const { header, events } = createRecords(conversation)
  const projectKey = `--${header.cwd
    .split(/[/\\:]+/)
    .filter(Boolean)
    .join('-')}--`
  const path = join(
    root ?? join(home, 'sessions'),
    projectKey,
    header.id,
    `session.jsonl${ENCODINGS[encoding].extension}`,
  )
  mkdirSync(dirname(path), { recursive: true })
  // As in the harness, a concurrent scan never finds the log empty.
  writeFileSync(
    `${path}.tmp`,
    Buffer.concat([encodeBatches([header], encoding, 1), encodeBatches(events, encoding, eventsPerFrame)]),
  )
  renameSync(`${path}.tmp`, path)

  let seq = events.length
  function append(...newEvents) {
    appendFileSync(path, encodeBatches(addEnvelopes(newEvents, seq, header.createdAt), encoding, Infinity))
    seq += newEvents.length
  }
  return { path, append }
}

/**
 * Adds conversations to a database of the SQLite backend, as text or, with `compress`, as zstd blobs. The
 * tables have only the columns that a scan reads. Returns `path`.
 */
export function writeDatabase(path, conversations, { compress = false } = {}) {
  mkdirSync(dirname(path), { recursive: true })
  using database = new DatabaseSync(path)
  database.exec(`
    PRAGMA journal_mode = WAL;
    BEGIN;
    CREATE TABLE IF NOT EXISTS sessions (head_segment_id INTEGER PRIMARY KEY, session_id, header);
    CREATE TABLE IF NOT EXISTS events (
      segment_id INT, seq INT, type, time INT, codec INT, data, UNIQUE (segment_id, seq)
    )`)
  const insertSession = database.prepare('INSERT INTO sessions VALUES (NULL, ?, ?)')
  const insertEvent = database.prepare('INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)')
  for (const { header, events } of conversations.map(createRecords)) {
    const { lastInsertRowid } = insertSession.run(header.id, JSON.stringify({ ...header, type: undefined }))
    for (const { seq, type, time, data } of events) {
      const text = JSON.stringify(data)
      insertEvent.run(
        lastInsertRowid,
        seq,
        type,
        time,
        compress ? 1 : 0,
        compress ? createZstdFrame(text) : text,
      )
    }
  }
  database.exec('COMMIT')
  return path
}

/** Creates a profile whose own patch is `rows`, such as `[{ id: 'attachment-native', config }]`. */
export function writeProfile(home, name, rows) {
  const directory = join(home, 'profiles', name)
  mkdirSync(directory, { recursive: true })
  writeFileSync(join(directory, 'package.json'), JSON.stringify({ dsh: { profile: { bundles: [] } } }))
  writeFileSync(join(directory, 'cordis.patch.yml'), JSON.stringify(rows))
}
