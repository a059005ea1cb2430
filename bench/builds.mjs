// Loads this build of the package, and the one in the directory DSH_BENCH_BASELINE if that is set.

import { createRequire } from 'node:module'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { mountInHarness, resolveUserPath } from './harness.mjs'

export const BASELINE_BUILD = resolveUserPath(process.env.DSH_BENCH_BASELINE)
const CURRENT_BUILD = join(import.meta.dirname, '..')

/** The contenders that are builds of this package, by name. */
export const BUILDS = {
  store: { directory: CURRENT_BUILD, isPlugin: false },
  plugin: { directory: CURRENT_BUILD, isPlugin: true },
  ...(BASELINE_BUILD && {
    peer: { directory: BASELINE_BUILD, isPlugin: false },
    peerPlugin: { directory: BASELINE_BUILD, isPlugin: true },
  }),
}

/** Returns a store of the build in `directory`, or `ctx.attachments` with its plugin mounted. */
export async function loadBackend({ directory, isPlugin }, options) {
  const require = createRequire(join(directory, 'package.json'))
  const importModule = (name) => import(pathToFileURL(require.resolve(name)))
  if (!isPlugin) return (await importModule('dsh-attachment-native')).createStore(options)
  return mountInHarness((await importModule('dsh-attachment-native/plugin')).default, options)
}
