// Reads and writes the config of the row `attachment-native` for the settings form.

import type { Context } from '@deepseek-ai/cordis'
import type { StoreOptions } from '../../types.js'
import { Backend, runNativeCall } from '../backend.mjs'
import { evaluateConfig, findRow, getLoader, NATIVE_ROW_ID } from '../rows.mjs'
import type { ConfigEditor } from './host.mjs'
import type { SettingKey, SettingsState, SettingValues } from './protocol.mjs'
import { RequestError, resolveSettings } from './status.mjs'

type Config = Record<string, unknown>

const S3_FIELDS = ['bucket', 'prefix', 'endpoint', 'region', 'addressingStyle']
const MIB = 2 ** 20
/** The defaults of the harness's `connection` row. */
const DEFAULT_MAX_REQUEST_BODY_BYTES = 300 * MIB
const REQUEST_ENVELOPE_BYTES = MIB

export function readSettings(ctx: Context): SettingsState {
  const config = evaluateConfig(findRow(getLoader(ctx), NATIVE_ROW_ID))
  const defaults = resolveSettings(ctx, {})
  const entries = [
    ...Object.keys(defaults).map((key) => [key, config[key]]),
    ...S3_FIELDS.map((field) => [`s3.${field}`, (config.s3 as Config | undefined)?.[field]]),
  ]
  return { values: Object.fromEntries(entries), defaults, isWritable: Boolean(ctx.get('configEditor')) }
}

/** Writes nothing unless the plugin accepts the whole new config, and its bucket can be listed. */
export async function saveSettings(
  ctx: Context,
  changes: SettingValues,
  signal: AbortSignal,
): Promise<SettingsState> {
  const editor = ctx.get('configEditor') as ConfigEditor | undefined
  const row = findRow(getLoader(ctx), NATIVE_ROW_ID)
  if (!editor || !row) throw new RequestError(503, `This harness cannot edit the row ${NATIVE_ROW_ID}.`)
  const knownKeys = Object.keys(readSettings(ctx).values)
  for (const [key, value] of Object.entries(changes)) {
    if (!knownKeys.includes(key)) throw new RequestError(400, `changes.${key} is not a setting of the form.`)
    // The loader would evaluate an object with the key `__jsExpr`.
    if (typeof value === 'object' && value !== null)
      throw new RequestError(400, `changes.${key} must be a string, a number, a boolean or null.`)
  }

  const evaluated = evaluateConfig(row)
  const candidate = applyChanges(evaluated, changes)
  validateConfig(ctx, candidate)
  if (Object.keys(changes).some(isS3Key)) await probeBucket(ctx, candidate, signal)
  await editor.editRow(row, (config) => {
    // A field of an `s3` that is one expression can be changed only by replacing that with its value.
    const isExpression = Object.keys(changes).some(isS3Key) && '__jsExpr' in Object(config.s3)
    return applyChanges(isExpression ? { ...config, s3: evaluated.s3 } : config, changes)
  })
  return readSettings(ctx)
}

const isS3Key = (key: string) => key.startsWith('s3.')

/** Keeps the other keys, and their `!!js` expressions, as they are. */
function applyChanges(config: Config, changes: SettingValues): Config {
  const result = { ...config }
  const s3 = { ...(config.s3 as Config | undefined) }
  for (const [key, value] of Object.entries(changes)) {
    const parent = isS3Key(key) ? s3 : result
    const field = key.replace('s3.', '')
    if (value === null) delete parent[field]
    else parent[field] = value
  }
  if (Object.keys(s3).length > 0) result.s3 = s3
  else delete result.s3
  return result
}

function validateConfig(ctx: Context, config: Config): void {
  let maxMessageImageBytes: number
  try {
    maxMessageImageBytes = resolveSettings(ctx, config).maxMessageImageBytes
  } catch (error) {
    throw Object.assign(error as Error, { field: /^options\.([\w.]+)/.exec((error as Error).message)?.[1] })
  }
  // The harness's web server does not start unless a message fits in a request as base64.
  const { maxRequestBodyBytes = DEFAULT_MAX_REQUEST_BODY_BYTES } = evaluateConfig(
    findRow(getLoader(ctx), 'connection'),
  )
  const maximum = Math.floor(((Number(maxRequestBodyBytes) - REQUEST_ENVELOPE_BYTES) * 3) / 4)
  if (maxMessageImageBytes <= maximum) return
  const field: SettingKey = 'maxMessageImageBytes'
  const message =
    `options.${field} must be at most ${maximum} while the harness's maxRequestBodyBytes is ` +
    `${maxRequestBodyBytes}, got ${maxMessageImageBytes}.`
  throw Object.assign(new RangeError(message), { field, maximum })
}

/** With a bucket that cannot be reached, the plugin would start, and then fail every save. */
async function probeBucket(ctx: Context, config: Config, signal: AbortSignal): Promise<void> {
  try {
    const { native } = new Backend(config as StoreOptions, getLoader(ctx))
    await runNativeCall(signal, (call) => native.probeBucket(call))
  } catch (error) {
    throw Object.assign(error as Error, { field: 's3' })
  }
}
