// Writes a command's result to a file atomically, and leaves no temporary file if the process is signalled.

import { randomUUID } from 'node:crypto'
import { createWriteStream, rmSync } from 'node:fs'
import { lchown, open, realpath, rename, stat } from 'node:fs/promises'
import { constants } from 'node:os'
import { basename, dirname, join, sep } from 'node:path'
import { pipeline } from 'node:stream/promises'
import type { Store } from '../index.js'
import { EXIT_CODES, UsageError } from './terminal.js'

type Content = AsyncIterable<Uint8Array | string>

/** The signals that end a Node.js process by default and that it can safely handle. */
const FATAL_SIGNALS = 'HUP INT QUIT ABRT USR2 ALRM TERM XCPU VTALRM IO PWR BREAK'
  .split(' ')
  .map((name) => `SIG${name}`)
  .filter((signal) => signal in constants.signals)

const temporaryPaths: string[] = []

function removeOnExit(paths: string[]): void {
  if (temporaryPaths.length === 0) {
    process.once('exit', () => temporaryPaths.forEach((path) => rmSync(path, { force: true })))
    for (const signal of FATAL_SIGNALS) process.once(signal, () => process.exit(EXIT_CODES.interrupted))
  }
  temporaryPaths.push(...paths)
}

/** Writes to standard output if `path` is undefined. An existing file keeps its permissions unless `mode` is set. */
export async function writeOutput(store: Store, path: string | undefined, content: Content, mode?: number) {
  const existing = path === undefined ? undefined : await stat(path).catch(() => undefined)
  if (path === undefined || existing?.isFile() === false) {
    // A pipe or a device has no content to preserve, and a reader that closes it early is not an error.
    return pipeline(content, path === undefined ? process.stdout : createWriteStream(path)).catch(
      (error: NodeJS.ErrnoException) => (error.code === 'EPIPE' ? undefined : Promise.reject(error)),
    )
  }
  const targetPath = existing ? await realpath(path) : join(await realpath(dirname(path)), basename(path))
  if (targetPath.startsWith((await realpath(store.root).catch(() => store.root)) + sep)) {
    throw new UsageError('The output cannot be inside the store.')
  }
  const createTemporaryPath = () => join(dirname(targetPath), `.dsh-${randomUUID()}.tmp`)
  const spoolPath = createTemporaryPath()
  const temporaryPath = createTemporaryPath()
  removeOnExit([spoolPath, temporaryPath])

  // SIGKILL cannot be handled, so the content, which may take minutes to produce, goes to an unlinked file first.
  await using spool = await open(spoolPath, 'wx+', 0o600)
  rmSync(spoolPath)
  await spool.writeFile(content)
  await pipeline(
    spool.createReadStream({ start: 0 }),
    createWriteStream(temporaryPath, { flags: 'wx', mode: mode ?? existing?.mode, flush: true }),
  )
  // Under sudo, a file in a directory of the store's owner must stay readable by that user's `gc`.
  if (process.getuid?.() === 0) {
    const { uid, gid } = existing ?? (await stat(dirname(targetPath)))
    const storeDirectory = await stat(store.root).catch(() => undefined)
    if (uid !== 0 && uid === storeDirectory?.uid) await lchown(temporaryPath, uid, gid)
  }
  await rename(temporaryPath, targetPath)
}
