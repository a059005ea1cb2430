// The plugin's rows and the built-in backend's, under the Cordis loader.

import { setImmediate } from 'node:timers/promises'
import { Context } from '@deepseek-ai/cordis'
import Loader from '@deepseek-ai/cordis-plugin-loader'

export const ROW_MODULES = {
  'attachment-local': import.meta.resolve('@deepseek-ai/dsh-attachment-local'),
  'attachment-native': import.meta.resolve('dsh-attachment-native/plugin'),
  'attachment-native-fallback': import.meta.resolve('dsh-attachment-native/fallback'),
  'attachment-native-page': import.meta.resolve('dsh-attachment-native/page'),
}

/**
 * `applyRows({ id: options })` replaces the loader's rows, as an edit of a patch does. `consumer` counts the starts
 * of a plugin that injects `attachments`, as the harness's session controller does.
 */
export async function startLoader() {
  const ctx = new Context()
  const loaderFiber = ctx.plugin(Loader)
  await loaderFiber
  const consumer = { startCount: 0, attachments: undefined }
  ctx.inject(['attachments'], ({ attachments }) => {
    consumer.startCount++
    consumer.attachments = attachments
    return () => (consumer.attachments = undefined)
  })

  async function applyRows(rows) {
    const entries = Object.entries(rows).map(([id, options]) => ({ id, name: ROW_MODULES[id], ...options }))
    await ctx.loader.root.update(structuredClone(entries))
    await ctx.loader.await()
    // The standby registration and the warning about a disabled row follow the loader's own tasks.
    await setImmediate()
    await setImmediate()
  }
  return { ctx, consumer, applyRows }
}
