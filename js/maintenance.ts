// The maintenance methods of a store.

import type { Call, ErrorFields, HomeDetails, NativeStore, OnProgress } from '../index.js'
import { createAttachmentError, validateOptionalString } from './errors.js'
import { runAbortable } from './signals.js'
import type { HomeOptions, Store, SweepOptions } from './types.js'

type SweepMethod = 'verify' | 'verifyBucket' | 'push'
type MaintenanceMethods = Pick<
  Store,
  SweepMethod | 'stats' | 'list' | 'doctor' | 'erase' | 'gc' | 'resolveId'
>

export function createMaintenanceMethods(native: NativeStore): MaintenanceMethods {
  const createSweepMethod =
    (method: SweepMethod) =>
    async (options: SweepOptions = {}, signal?: AbortSignal) => {
      validateOptions(options, [], ['onProgress'])
      return runAbortable([signal], (call) => native[method](call, options.onProgress ?? ignoreProgress))
    }

  return {
    verify: createSweepMethod('verify'),
    verifyBucket: createSweepMethod('verifyBucket'),
    push: createSweepMethod('push'),
    stats: () => runAbortable([], (call) => native.stats(call)),
    list: (options = {}, signal) =>
      runCommand(
        options,
        ['sort', 'conversation', 'unreferenced', 'withLocation', 'olderThan', 'keep'],
        signal,
        (call, onProgress) => native.list(call, options, onProgress),
      ),
    doctor: (options = {}, signal) =>
      runCommand(options, ['repair'], signal, (call, onProgress) => native.doctor(call, options, onProgress)),
    async erase(ids, options = {}, signal) {
      if (!Array.isArray(ids) || ids.some((id) => typeof id !== 'string'))
        throw new TypeError('ids must be an array of strings.')
      return runCommand(options, ['dryRun', 'confirmed'], signal, (call, onProgress) =>
        native.erase(call, ids, options, onProgress),
      )
    },
    gc: (options = {}, signal) =>
      runCommand(
        options,
        ['apply', 'olderThan', 'keep', 'emptyTrash', 'confirmed'],
        signal,
        (call, onProgress) => native.gc(call, options, onProgress),
      ),
    resolveId: (prefix) =>
      runAbortable([], (call) => native.resolveId(call, validateOptionalString(prefix, 'prefix') ?? '')),
  }
}

const ignoreProgress = () => {}

async function runCommand<Options extends HomeOptions, Report>(
  options: Options,
  optionKeys: (keyof Options & string)[],
  signal: AbortSignal | undefined,
  startCall: (call: Call, onProgress: OnProgress) => Promise<[Report, HomeDetails] | ErrorFields>,
): Promise<Report> {
  validateOptions(options, optionKeys, ['onProgress', 'onDetails'])
  const result = await runAbortable([signal], (call) => startCall(call, options.onProgress ?? ignoreProgress))
  if (!Array.isArray(result)) throw createAttachmentError(result)
  const [report, details] = result
  options.onDetails?.(details)
  return report
}

/** Rejects a misspelt key, since ignoring `dry_run` would erase. The addon checks the values of `valueKeys`. */
function validateOptions(options: unknown, valueKeys: string[], callbackKeys: string[]): void {
  if (!isPlainObject(options)) throw new TypeError('options must be a plain object.')
  for (const [key, value] of Object.entries(options)) {
    if (valueKeys.includes(key)) continue
    if (!callbackKeys.includes(key)) throw new TypeError(`options.${key} is not a known option.`)
    if (value !== undefined && typeof value !== 'function')
      throw new TypeError(`options.${key} must be a function.`)
  }
}

/** An `AbortSignal`, a `Promise` or a `Map` has no own key to reject. An object may come from another realm. */
function isPlainObject(value: unknown): value is object {
  if (typeof value !== 'object' || value === null) return false
  const prototype: unknown = Object.getPrototypeOf(value)
  return prototype === null || Object.getPrototypeOf(prototype) === null
}
