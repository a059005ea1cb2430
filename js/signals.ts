// Connects abort signals to the addon's calls.

import { addAbortListener } from 'node:events'
import type { Call } from '../index.js'
import { addon } from './addon.js'

export type OptionalSignal = AbortSignal | null | undefined

const UNCANCELLABLE_CALL = new addon.Call()

interface AbortSubscription extends Disposable {
  call: Call
  referenceCount: number
}

const subscriptions = new WeakMap<AbortSignal, AbortSubscription>()

/**
 * Calls that share a signal share one listener. The harness reads all of a conversation's images under one
 * signal, and adding a listener takes time proportional to the number of existing ones.
 */
function subscribeToAbort(signal: AbortSignal): AbortSubscription {
  const subscription = subscriptions.getOrInsertComputed(signal, () => {
    const call = new addon.Call()
    const listener = addAbortListener(signal, () => call.cancel())
    return {
      call,
      referenceCount: 0,
      [Symbol.dispose]() {
        if (--this.referenceCount > 0) return
        subscriptions.delete(signal)
        listener[Symbol.dispose]()
      },
    }
  })
  subscription.referenceCount++
  return subscription
}

export function throwIfAborted(signals: readonly OptionalSignal[]): void {
  for (const signal of signals) if (signal?.aborted) throw signal.reason
}

/**
 * JavaScript can still run in a worker thread that is being terminated. Node-API then cannot throw, so every
 * addon method returns `undefined`, which must not pass for a result.
 */
async function awaitResult<T>(call: Call, startCall: (call: Call) => Promise<T>): Promise<T> {
  const result = await startCall(call)
  if (typeof call.isCancelled !== 'boolean') throw new Error('The worker thread is being terminated.')
  return result
}

/** Runs a call that any of `signals` cancels. If it fails after an abort, rejects with that signal's reason. */
export async function runCancellable<T>(
  signals: readonly OptionalSignal[],
  startCall: (call: Call) => Promise<T>,
): Promise<T> {
  const uniqueSignals = [...new Set(signals)].filter((signal) => signal !== undefined && signal !== null)
  const [firstSignal] = uniqueSignals
  if (firstSignal === undefined) return awaitResult(UNCANCELLABLE_CALL, startCall)
  throwIfAborted(uniqueSignals)
  using subscription = subscribeToAbort(
    uniqueSignals.length === 1 ? firstSignal : AbortSignal.any(uniqueSignals),
  )
  try {
    return await awaitResult(subscription.call, startCall)
  } catch (error) {
    throwIfAborted(uniqueSignals)
    throw error
  }
}

/** As `runCancellable`, but also rejects if the call succeeds after an abort. */
export async function runAbortable<T>(
  signals: readonly OptionalSignal[],
  startCall: (call: Call) => Promise<T>,
): Promise<T> {
  const result = await runCancellable(signals, startCall)
  throwIfAborted(signals)
  return result
}
