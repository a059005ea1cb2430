// The addon's store for one instance of the plugin, kept in step with the built-in backend's row.

import { createRequire } from 'node:module'
import { isDeepStrictEqual } from 'node:util'
import { AttachmentStore } from '@deepseek-ai/dsh-attachment'
import type { Call, NativeStore, PluginContext } from '../../index.js'
import type { Store, StoreOptions } from '../types.js'
import { printWarning } from './messages.mjs'
import { BUILT_IN_ROW_ID, evaluateConfig, findRow, type Loader } from './rows.mjs'

// Required on use: a failed import of the plugin stops older hosts from booting. The paths are relative to
// dist/plugin/, where every bundle that includes this file is.
const require = createRequire(import.meta.url)

/** Throws, with the remedy, if there is no binary or the runtime is too old. */
export function loadAddon(): (typeof import('../addon.js'))['addon'] {
  return (require('../addon.js') as typeof import('../addon.js')).addon
}

function loadStoreModule(): typeof import('../store.js') {
  return require('../store.js')
}

/** Calls a method of the addon that `signal` cancels. */
export function runNativeCall<T>(signal: AbortSignal, startCall: (call: Call) => Promise<T>): Promise<T> {
  return loadStoreModule().runAbortable([signal], startCall)
}

export function createPluginContext(inherited: Record<string, unknown>): PluginContext {
  return { requestImages: 'readImageRequest' in AttachmentStore.prototype, inherited }
}

interface OpenStore {
  native: NativeStore
  store: Store
  inherited: Record<string, unknown>
}

export class Backend {
  readonly #options: StoreOptions
  readonly #loader: Loader | undefined
  readonly #pendingSaves = new Set<Promise<unknown>>()
  #current: OpenStore
  #builtInConfig: unknown

  /** Throws, naming the key, for a bad or unknown option. */
  constructor(options: StoreOptions, loader: Loader | undefined) {
    this.#options = options
    this.#loader = loader
    this.#current = this.#openStore(evaluateConfig(findRow(loader, BUILT_IN_ROW_ID)))
  }

  get store(): Store {
    return this.#getCurrent().store
  }

  /** For the methods that only the page calls. */
  get native(): NativeStore {
    return this.#getCurrent().native
  }

  /** The loader has no event for an edit of a row that is off, so each use compares the row's config. */
  #getCurrent(): OpenStore {
    const row = findRow(this.#loader, BUILT_IN_ROW_ID)
    if (row && row.options.config !== this.#builtInConfig) {
      this.#builtInConfig = row.options.config
      this.#applyInherited(evaluateConfig(row))
    }
    return this.#current
  }

  trackSave<T>(save: Promise<T>): Promise<T> {
    this.#pendingSaves.add(save)
    return save.finally(() => this.#pendingSaves.delete(save))
  }

  /** Waits for pending saves, and ends the worker threads. */
  async drain(): Promise<void> {
    while (this.#pendingSaves.size > 0) await Promise.allSettled(this.#pendingSaves)
    this.#current.native.releaseThreads()
  }

  #applyInherited(inherited: Record<string, unknown>): void {
    if (isDeepStrictEqual(inherited, this.#current.inherited)) return
    try {
      this.#current = this.#openStore(inherited)
    } catch (error) {
      printWarning(`The edit of the row ${BUILT_IN_ROW_ID} was not applied: ${(error as Error).message}`)
    }
  }

  #openStore(inherited: Record<string, unknown>): OpenStore {
    const native = new (loadAddon().NativeStore)(this.#options, process.env, createPluginContext(inherited))
    return { native, store: loadStoreModule().wrapNativeStore(native), inherited }
  }
}
