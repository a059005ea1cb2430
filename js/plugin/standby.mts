// Registers `attachments` for as long as no other plugin does.

import type { Context, Fiber, FiberState } from '@deepseek-ai/cordis'
import { AttachmentStore } from '@deepseek-ai/dsh-attachment'
import { waitForFiber } from './rows.mjs'

// The enum is `const`, so it has no run-time export.
const LOADING: FiberState.LOADING = 1
const UNLOADING: FiberState.UNLOADING = 5

export interface Standby {
  /** Resolves to the service to register, or to `undefined` if there is none. */
  loadService(): Promise<AttachmentStore | undefined>
  /** Whether this fiber registers `attachments` when it loads, and has priority. */
  hasPriority(fiber: Fiber): boolean
}

/** Whether the fiber's plugin is an attachment backend. */
export function isBackendFiber(fiber: Fiber): boolean {
  return Object.prototype.isPrototypeOf.call(AttachmentStore, fiber.runtime?.callback ?? {})
}

/** Resolves once a backend is registered, if `standby` has one to offer. */
export async function startStandby(ctx: Context, standby: Standby): Promise<void> {
  const startingFibers = new Set<Fiber>()
  let unregister: (() => void) | undefined
  let isStopped = false
  ctx.effect(() => () => void (isStopped = true))

  const isNeeded = () =>
    !isStopped &&
    ![ctx.fiber, ctx.fiber.parent.fiber].some(({ state }) => state === UNLOADING) &&
    !unregister &&
    startingFibers.size === 0 &&
    !ctx.get('attachments')

  async function registerIfNeeded(): Promise<void> {
    const service = isNeeded() ? await standby.loadService() : undefined
    if (service && isNeeded()) unregister = ctx.provide('attachments', service)
  }

  ctx.on('internal/status', (fiber) => {
    if (!standby.hasPriority(fiber)) return
    // A fiber constructs its service one microtask after this event, and the name is released synchronously.
    if (fiber.state === LOADING) {
      unregister?.()
      unregister = undefined
    }
    startingFibers.add(fiber)
    void waitForFiber(fiber)
      .then(() => startingFibers.delete(fiber))
      .then(registerIfNeeded)
      .catch((error) => ctx.logger.error(error))
  })
  await registerIfNeeded()
}
