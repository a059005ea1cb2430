// What the commands share: their input, exit codes, and printing that is safe for a terminal.

import type { Store, SweepOptions } from '../index.js'
import type { Flags } from './flags.js'

export interface Invocation extends Flags {
  store: Store
  operands: string[]
  /** Returns the shell command that runs `args` on the same store. */
  formatCommand: (...args: string[]) => string
}

export const EXIT_CODES = { success: 0, failure: 1, usage: 2, interrupted: 130 } as const

export class UsageError extends Error {}

const escapeCharacter = (character: string) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`

/** Escapes control and bidirectional characters, which a terminal would interpret. */
export const escapeControls = (text: string): string =>
  text.replace(/[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu, escapeCharacter)

export const printLine = (line: string, write = console.log): void => write(escapeControls(line))

export function printJson(value: unknown, write = console.log): void {
  write(JSON.stringify(value, null, 2).split('\n').map(escapeControls).join('\n'))
}

/** Quotes `argument` for this platform's shell, if it needs that. */
export function quoteArgument(argument: string): string {
  if (/^[\w./:=@+,-]+$/.test(argument)) return argument
  return `'${argument.replaceAll("'", process.platform === 'win32' ? "''" : "'\\''")}'`
}

type ProgressUnit = 'count' | 'percent'

interface ProgressBar extends Disposable {
  drawProgress: (done: number, total: number) => void
}

const BAR_WIDTH = 30
const REDRAW_INTERVAL_MS = 100

/** Draws only if standard error is a terminal, and clears its line when disposed. */
export function createProgressBar(unit: ProgressUnit): ProgressBar {
  let nextDrawTime = process.stderr.isTTY ? 0 : Infinity
  return {
    drawProgress(done, total) {
      if (Date.now() < nextDrawTime) return
      nextDrawTime = Date.now() + REDRAW_INTERVAL_MS
      const label = unit === 'count' ? `${done}/${total}` : `${Math.floor((100 * done) / total)}%`
      process.stderr.write(`\r[${'#'.repeat((BAR_WIDTH * done) / total).padEnd(BAR_WIDTH, '.')}] ${label}`)
    },
    [Symbol.dispose]() {
      nextDrawTime = Infinity
      if (process.stderr.isTTY) process.stderr.write('\r\x1b[K')
    },
  }
}

export async function runWithProgress<T>(
  startCall: (options: SweepOptions) => Promise<T>,
  unit: ProgressUnit = 'count',
): Promise<T> {
  using bar = createProgressBar(unit)
  return await startCall({ onProgress: bar.drawProgress })
}
