// Temporary homes and stores, and helpers to inspect them.

import assert from 'node:assert/strict'
import { createHash } from 'node:crypto'
import { existsSync, mkdtempSync, readdirSync, realpathSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join, relative } from 'node:path'
import { Context } from '@deepseek-ai/cordis'
import { createStore } from 'dsh-attachment-native'

const tempRoot = realpathSync(mkdtempSync(join(tmpdir(), 'dsh-test-')))
// Under Wine, removing a directory can briefly fail with ENOTEMPTY. A leaked handle fails every retry.
process.on('exit', () => rmSync(tempRoot, { recursive: true, force: true, maxRetries: 5 }))

export const createTempDirectory = () => mkdtempSync(join(tempRoot, 'case-'))

/** Writes `data` to a new temporary file, and returns its path. */
export function writeInputFile(data) {
  const path = join(createTempDirectory(), 'input')
  writeFileSync(path, data)
  return path
}

/** A store in a home that does not exist yet. */
export const createTestStore = (options) =>
  createStore({ dshHome: join(createTempDirectory(), 'home'), ...options })

export const getHomeDirectory = (store) => join(store.root, '..', '..')

export async function mountPlugin(plugin, config) {
  const ctx = new Context()
  await ctx.plugin(plugin, config)
  return ctx.attachments
}

/** Mounts the harness's built-in backend on `store`'s home, with the same limits. */
export async function mountBuiltInBackend(store) {
  const { mediaTypes: _, ...limits } = store.imageLimits
  return mountPlugin((await import('@deepseek-ai/dsh-attachment-local')).default, {
    dshHome: getHomeDirectory(store),
    ...limits,
  })
}

export const computeId = (data) => `sha256:${createHash('sha256').update(data).digest('hex')}`

/** Lists the files under `directory` recursively, as sorted relative paths. */
export function listFiles(directory) {
  const entries = existsSync(directory)
    ? readdirSync(directory, { recursive: true, withFileTypes: true })
    : []
  return entries
    .filter((entry) => entry.isFile())
    .map((entry) => relative(directory, join(entry.parentPath, entry.name)))
    .toSorted()
}

/** Objects are read-only, so tests corrupt one by replacing the file. */
export function replaceFile(path, data) {
  rmSync(path)
  writeFileSync(path, data)
}

export function flipBit(data, offset = data.length >> 1) {
  const copy = Buffer.from(data)
  copy[offset] ^= 1
  return copy
}

export async function collectChunks(chunks) {
  const parts = []
  for await (const chunk of chunks) parts.push(chunk)
  return Buffer.concat(parts)
}

export const matchError = (code, message = /./) => ({ name: 'AttachmentError', code, message })

export function assertSameBytes(actual, expected, message = 'the bytes differ') {
  assert.ok(Buffer.compare(actual, expected) === 0, message)
}

/** Saves `data` with normalization, and returns the reference's fields with the stored `data`. */
export async function saveNormalized(data, options) {
  const store = createTestStore({ normalize: true, ...options })
  const ref = await store.saveImage({ data })
  return { ...ref, data: Buffer.from((await store.readImage(ref)).data) }
}
