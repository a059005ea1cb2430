import { createReadStream } from 'node:fs'
import { readFile, stat } from 'node:fs/promises'
import { AttachmentError } from '../errors.js'
import type { ImageAttachmentRef, Store } from '../index.js'
import { formatBytes } from './format.js'
import { EXIT_CODES, type Invocation, escapeControls, printJson, UsageError } from './terminal.js'

/** Enough to keep every core busy without reading a whole directory into memory. */
const MAX_CONCURRENT_SAVES = 8

type SaveResult = ImageAttachmentRef | { file: string; error: { code: string | undefined; message: string } }

/** A file that is refused does not stop the others. */
export async function runSave({ store, operands: files, json }: Invocation): Promise<number> {
  if (files.length === 0) throw new UsageError('save needs at least one FILE.')
  const pendingSaves = files.slice(0, MAX_CONCURRENT_SAVES).map((file) => saveImageFile(store, file))
  const results: SaveResult[] = []
  for (const pendingSave of pendingSaves) {
    const result = await pendingSave
    const nextFile = files[pendingSaves.length]
    if (nextFile !== undefined) pendingSaves.push(saveImageFile(store, nextFile))
    results.push(result)
    if (!json) printResult(result)
  }
  if (json) printJson(results)
  return results.some((result) => 'error' in result) ? EXIT_CODES.failure : EXIT_CODES.success
}

async function saveImageFile(store: Store, file: string): Promise<SaveResult> {
  try {
    const data = await readInput(file, store.imageLimits.maxImageBytes)
    return await store.saveImage({ data, name: file === '-' ? undefined : file })
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException
    return { file, error: { code, message } }
  }
}

/** Refuses a file over `limit` bytes without reading it, and a pipe once it passes `limit`. */
export async function readInput(file: string, limit: number): Promise<Uint8Array> {
  if (file === '-') return readLimited(process.stdin, limit)
  const stats = await stat(file)
  if (!stats.isFile()) return readLimited(createReadStream(file), limit)
  if (stats.size > limit) throw createLimitError(String(stats.size), limit)
  return readFile(file)
}

export async function readLimited(stream: AsyncIterable<Uint8Array>, limit: number): Promise<Uint8Array> {
  const chunks: Uint8Array[] = []
  let bytes = 0
  for await (const chunk of stream) {
    if ((bytes += chunk.length) > limit) throw createLimitError(`more than ${limit}`, limit)
    chunks.push(chunk)
  }
  return Buffer.concat(chunks)
}

function createLimitError(bytes: string, limit: number): AttachmentError {
  return new AttachmentError(`The file has ${bytes} bytes; the limit is ${limit}.`, 'IMAGE_TOO_LARGE')
}

function printResult(result: SaveResult): void {
  if ('error' in result) return console.error(escapeControls(`${result.file}: ${result.error.message}`))
  const { attachmentId, mediaType, width, height, bytes, name = '' } = result
  console.log(
    escapeControls(
      [attachmentId, mediaType, `${width}x${height}`, formatBytes(bytes), name].join('  ').trimEnd(),
    ),
  )
}
