#!/usr/bin/env node

import { runDoctor } from './doctor.js'
import { runErase } from './erase.js'
import { formatCommandLine, parseCommandLine, toStoreOptions, validateUsage } from './flags.js'
import { runGc } from './gc.js'
import { runGet } from './get.js'
import { HELP_TEXT } from './help.js'
import { runList } from './list.js'
import { runSave } from './save.js'
import { runPush, runStats, runVerify } from './sweep.js'
import { EXIT_CODES, type Invocation, printJson, printLine, UsageError } from './terminal.js'
import { runView } from './view.js'

const COMMANDS = new Map([
  ['list', runList],
  ['doctor', runDoctor],
  ['erase', runErase],
  ['gc', runGc],
  ['stats', runStats],
  ['save', runSave],
  ['get', runGet],
  ['view', runView],
  ['verify', runVerify],
  ['push', runPush],
])

/** The command that the addon's messages suggest. It lacks the flags that select the store. */
const DEFAULT_DOCTOR_COMMAND = 'dsh-attachments doctor'
let doctorCommand = DEFAULT_DOCTOR_COMMAND

function rethrowAsUsageError<T>(action: () => T): T {
  try {
    return action()
  } catch (error) {
    throw new UsageError((error as Error).message)
  }
}

async function main(): Promise<number> {
  const { values: flags, positionals } = rethrowAsUsageError(parseCommandLine)
  if (flags.help || flags.version) {
    console.log(flags.help ? HELP_TEXT : (require('../../package.json') as { version: string }).version)
    return EXIT_CODES.success
  }
  const [commandName = '', ...operands] = positionals
  const runCommand = COMMANDS.get(commandName)
  if (!runCommand)
    throw new UsageError(commandName ? `There is no command "${commandName}".` : 'Give a command.')
  validateUsage(commandName, operands, flags)
  // Loaded here, so that a missing binary is reported like any other failure.
  const { createStore } = require('../index.js') as typeof import('../index.js')
  const { expandPath } = (require('../addon.js') as typeof import('../addon.js')).addon
  flags.html &&= expandPath(flags.html)
  flags.output &&= expandPath(flags.output)
  flags.keep &&= flags.keep.map((path) => expandPath(path))
  const invocation: Invocation = {
    ...flags,
    operands,
    formatCommand: (...args) => formatCommandLine(flags, args),
    store: rethrowAsUsageError(() => createStore(toStoreOptions(flags))),
  }
  doctorCommand = invocation.formatCommand('doctor')
  return runCommand(invocation)
}

/** Returns the exit code. */
function reportError(error: NodeJS.ErrnoException): number {
  const message = error.message.replace(DEFAULT_DOCTOR_COMMAND, () => doctorCommand)
  const isUsageError = error instanceof UsageError
  // Standard output may be the destination of an object's bytes.
  if (process.argv.includes('--json')) printJson({ error: { code: error.code, message } }, console.error)
  else
    printLine(
      `dsh-attachments: ${message}${isUsageError ? ' See dsh-attachments --help.' : ''}`,
      console.error,
    )
  return isUsageError ? EXIT_CODES.usage : EXIT_CODES.failure
}

// A reader that closes the pipe early, such as `head`, must not stop the work or change the exit code.
process.stdout.on(
  'error',
  (error: NodeJS.ErrnoException) => error.code === 'EPIPE' || process.exit(reportError(error)),
)

void main()
  .catch(reportError)
  .then((exitCode) => (process.exitCode = exitCode))
