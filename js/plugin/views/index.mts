// The tool `view_image`, the note to the model, and images from attached files.

import type { Context } from '@deepseek-ai/cordis'
import type { Backend } from '../backend.mjs'
import { printWarning } from '../messages.mjs'
import { registerHooks } from './hooks.mjs'
import { HOST_SERVICE_NAMES, toHost } from './host.mjs'
import { TOOL_NAME } from './schema.mjs'
import { registerTool } from './tool.mjs'

/** Uses a child fiber, which waits for the host's services and restarts with them, so the backend does neither. */
export function mountViews(ctx: Context, backend: Backend): void {
  ctx.inject(['attachments', ...HOST_SERVICE_NAMES], (child) => {
    const host = toHost(child)
    // The service may be the built-in backend's object, whose members forward to `backend`.
    const isServing = child.attachments.imageLimits === backend.store.imageLimits
    if (!host || !isServing) return
    registerHooks(host, backend)
    try {
      registerTool(host, backend)
    } catch (error) {
      printWarning(`The tool ${TOOL_NAME} was not registered: ${(error as Error).message}`)
    }
  })
}
