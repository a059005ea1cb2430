// Makes a service answer as `ctx.attachments` in a harness, whatever the state of the built-in backend's row.

import type { Context, Fiber, FiberState } from '@deepseek-ai/cordis'
import type { AttachmentStore } from '@deepseek-ai/dsh-attachment'
import { reportStartFailure } from './messages.mjs'
import { overrideMembers } from './override.mjs'
import { BUILT_IN_ROW_ID, findRow, type Loader, waitForRow } from './rows.mjs'
import { isBackendFiber, startStandby } from './standby.mjs'

const ACTIVE: FiberState.ACTIVE = 2

export interface Mount {
  service: AttachmentStore
  /** The members of `service` that replace the built-in backend's. */
  memberKeys: readonly string[]
  /** Awaited before the built-in backend serves again, so that a restart of the row leaves no gap. */
  drain(): Promise<void>
}

export async function mountService(ctx: Context, loader: Loader, mount: Mount): Promise<void> {
  const findBuiltInRow = () => findRow(loader, BUILT_IN_ROW_ID)
  const isBuiltInActive = () => findBuiltInRow()?.fiber?.state === ACTIVE
  let restoreMembers: (() => void) | undefined
  let staleFiber: Fiber | undefined

  function overrideBuiltIn(): void {
    const builtIn = isBuiltInActive() && ctx.get('attachments')
    if (builtIn) restoreMembers = overrideMembers(builtIn, mount.service, mount.memberKeys)
  }

  ctx.effect(() => async () => {
    await mount.drain()
    restoreMembers?.()
    if (staleFiber?.state === ACTIVE) staleFiber.restart().catch(() => {})
  })
  // The service reads the built-in row's config itself, so that row's restart, which would end the turns in
  // flight, is deferred until it serves again.
  ctx.on(
    'internal/update',
    function (this: Fiber, ...args: unknown[]) {
      const builtInFiber = findBuiltInRow()?.fiber
      if (!restoreMembers || this.uid !== builtInFiber?.uid) return (args.at(-1) as () => void)()
      staleFiber = builtInFiber
    },
    { global: true },
  )
  // The event precedes the start of the plugins that inject the service.
  ctx.on('internal/status', (fiber) => void (isBackendFiber(fiber) && overrideBuiltIn()))
  overrideBuiltIn()

  await waitForRow(findBuiltInRow())
  if (!isBuiltInActive() && ctx.get('attachments'))
    return reportStartFailure(
      ctx,
      'Another plugin provides the attachments service, and continues to. Disable one of the two.',
    )
  await startStandby(ctx, {
    hasPriority: (fiber) => isBackendFiber(fiber) && fiber.runtime?.callback !== mount.service.constructor,
    loadService: async () => mount.service,
  })
}
