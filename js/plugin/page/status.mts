// Finds which backend serves attachments, and why it is not this plugin.

import type { Context } from '@deepseek-ai/cordis'
import type { Settings } from '../../../index.js'
import { type Backend, createPluginContext, loadAddon } from '../backend.mjs'
import { BUILT_IN_ROW_ID, evaluateConfig, findRow, getLoader, NATIVE_ROW_ID } from '../rows.mjs'
import type { FallbackCause, Status } from './protocol.mjs'

/** An error with the HTTP status of its response. */
export class RequestError extends Error {
  readonly status: number

  constructor(status: number, message: string) {
    super(message)
    this.status = status
  }
}

function findBackend(ctx: Context): Backend | undefined {
  return (ctx.get('attachments') as { nativeBackend?: Backend } | undefined)?.nativeBackend
}

/** The built-in backend fails on an object that is erased or in the trash, so no maintenance runs beside it. */
export function requireBackend(ctx: Context): Backend {
  const backend = findBackend(ctx)
  if (backend) return backend
  throw new RequestError(
    503,
    `The row ${NATIVE_ROW_ID} is not serving attachments. The plugin's page says why.`,
  )
}

/** Throws, naming the key, if the plugin would not start with `config`. */
export function resolveSettings(ctx: Context, config: Record<string, unknown>): Settings {
  const inherited = evaluateConfig(findRow(getLoader(ctx), BUILT_IN_ROW_ID))
  return loadAddon().resolveSettings(config, createPluginContext(inherited))
}

export function getStatus(ctx: Context): Status {
  const native = findBackend(ctx)?.native
  if (native) return { isServing: true, root: native.root, bucket: native.bucketName ?? undefined }

  const row = findRow(getLoader(ctx), NATIVE_ROW_ID)
  if (!row || row.disabled) return { isServing: false, cause: 'disabled' }
  let cause: FallbackCause = 'addon'
  try {
    loadAddon()
    cause = 'config'
    resolveSettings(ctx, evaluateConfig(row))
  } catch (error) {
    return { isServing: false, cause, message: (error as Error).message }
  }
  if (!row.fiber || row.fiber.inertia) return { isServing: false, cause: 'starting' }
  return { isServing: false, cause: 'other-provider' }
}
