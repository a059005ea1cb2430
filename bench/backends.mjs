// The contenders, each with its own home and equal limits.

import { join } from 'node:path'
import ExactBuiltIn from '@deepseek-ai/dsh-attachment-local'
import { createStore } from 'dsh-attachment-native'
import { mountPlugin } from '../__test__/support/stores.mjs'
import { BASELINE_BUILD, BUILDS, loadBackend } from './builds.mjs'
import { HAS_HARNESS, loadBuiltInBackend } from './harness.mjs'
import { createSharpBackend, NORMALIZED_LIMITS } from './sharp-backend.mjs'

const { mediaTypes: _, ...LIMITS } = createStore().imageLimits

/** Returns an instance of each entry of `BUILDS`, with `options` and a home under `directory`. */
export async function createNativeBackends(directory, options) {
  const backends = {}
  for (const [name, build] of Object.entries(BUILDS))
    backends[name] = await loadBackend(build, { ...options, dshHome: join(directory, name) })
  return backends
}

/**
 * Adds the built-in backend as `peer`, unless the peer is a baseline build. That of 0.4 always normalizes, so
 * without `normalize` it is the development dependency.
 */
export async function createBackends(directory, normalize) {
  const backends = await createNativeBackends(directory, {
    ...LIMITS,
    normalize,
    normalizedImageMaxDimension: 8192,
    normalizedImageMaxBytes: NORMALIZED_LIMITS.maxBytes,
  })
  if (BASELINE_BUILD) return backends
  const config = { ...LIMITS, dshHome: join(directory, 'peer') }
  if (normalize && HAS_HARNESS) return { peer: await loadBuiltInBackend(config), ...backends }
  const builtIn = await mountPlugin(ExactBuiltIn, config)
  const peer = normalize
    ? { root: builtIn.root, ...createSharpBackend(builtIn, join(directory, 'sharp-cache')) }
    : builtIn
  return { peer, ...backends }
}
