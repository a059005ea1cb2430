// Finds and loads the compiled addon.

import { createAttachmentError } from './errors.js'
import { assertRuntimeSupported } from './runtime.js'

type Addon = typeof import('../index.js')

const NAME = 'dsh-attachment-native'
// Trying both C libraries is quicker and surer than asking which one this is: the wrong one fails to load.
const ABIS: Partial<Record<NodeJS.Platform, string[]>> = { linux: ['-gnu', '-musl'], win32: ['-msvc'] }

function loadBinary(): Addon {
  const platform = `${process.platform}-${process.arch}`
  let cause: Error | undefined
  for (const abi of ABIS[process.platform] ?? ['']) {
    for (const binary of [`../${NAME}.${platform}${abi}.node`, `@${NAME}/binary-${platform}${abi}`]) {
      try {
        return require(binary) as Addon
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code !== 'MODULE_NOT_FOUND') cause ??= error as Error
      }
    }
  }
  const problem = cause
    ? `cannot load its binary for ${platform} (${cause.message})`
    : `has no binary for ${platform}`
  throw new Error(
    `${NAME} ${problem}. Install it again without --omit=optional or --ignore-scripts, or build it for this ` +
      'machine: with Rust and a C compiler, run "npm install && npm pack" in its source and install that tarball.',
    cause && { cause },
  )
}

assertRuntimeSupported()
export const addon = loadBinary()
addon.setErrorFactory(createAttachmentError)
