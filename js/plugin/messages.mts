// Tells the user that the plugin is not running, and why.

import type { Context } from '@deepseek-ai/cordis'

/** The harness has no console logger, so `ctx.logger` would reach no one. */
export function printWarning(message: string): void {
  console.warn(`dsh-attachment-native: ${message}`)
}

export function describeFallback(causeAndRemedy: string): string {
  return `${causeAndRemedy} Until then, the harness's built-in backend serves attachments.`
}

/**
 * Current hosts show a failed row's error on the Plugins page, and print it if they are booting. Older ones, whose
 * fibers have no `settle`, may refuse to boot with a failed row, so there the row stays up and does nothing.
 */
export function reportStartFailure(ctx: Context, message: string): void {
  const canFail = 'settle' in ctx.fiber
  if (!canFail || hasBooted(ctx)) printWarning(message)
  if (canFail) throw Object.assign(new Error(message), { stack: message })
}

function hasBooted(ctx: Context): boolean {
  const appReady: { onReady(listener: () => void): () => void } | undefined = ctx.get('appReady')
  let isReady = appReady === undefined
  // After the boot, the listener is called synchronously.
  const removeListener = appReady?.onReady(() => (isReady = true))
  removeListener?.()
  return isReady
}
