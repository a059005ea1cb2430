// The row `attachment-native-fallback`, which runs while `attachment-native` is off or has failed.
// It does not load the addon.

import type { Context } from '@deepseek-ai/cordis'
import type { AttachmentStore } from '@deepseek-ai/dsh-attachment'
import { describeFallback, printWarning } from './messages.mjs'
import { BUILT_IN_ROW_ID, evaluateConfig, findRow, getLoader, NATIVE_ROW_ID, waitForRow } from './rows.mjs'
import { isBackendFiber, startStandby } from './standby.mjs'

interface BuiltInModule {
  default: new (ctx: Context, config: { dshHome?: string }) => AttachmentStore
}

export const name = 'attachment-native-fallback'

export async function apply(ctx: Context): Promise<void> {
  const loader = getLoader(ctx)
  await Promise.all([BUILT_IN_ROW_ID, NATIVE_ROW_ID].map((id) => waitForRow(findRow(loader, id))))
  warnWhenDisabled(ctx)
  await startStandby(ctx, { hasPriority: isBackendFiber, loadService: () => createBuiltInBackend(ctx) })
}

function warnWhenDisabled(ctx: Context): void {
  let wasDisabled = false
  function checkRow(): void {
    const isDisabled = findRow(getLoader(ctx), NATIVE_ROW_ID)?.disabled ?? false
    if (isDisabled && !wasDisabled)
      printWarning(
        describeFallback(
          `The row ${NATIVE_ROW_ID} is switched off. Switch it on in the plugin's page, or remove ` +
            `"disabled" from it in the profile's cordis.patch.yml.`,
        ),
      )
    wasDisabled = isDisabled
  }
  // Deferred, because the harness also marks a row as disabled just before it removes it.
  ctx.on('internal/status', (fiber) => void (isBackendFiber(fiber) && setImmediate(checkRow)))
  checkRow()
}

/** For when the built-in backend's own row is off or invalid too. Only its `dshHome` is trusted. */
async function createBuiltInBackend(ctx: Context): Promise<AttachmentStore | undefined> {
  const row = findRow(getLoader(ctx), BUILT_IN_ROW_ID)
  if (!row) return undefined
  const { default: BuiltInStore } = (await row.parent.tree.import(row.options.name)) as BuiltInModule
  const { dshHome } = evaluateConfig(row)
  printWarning(
    `Neither the row ${NATIVE_ROW_ID} nor ${BUILT_IN_ROW_ID} is running, so the built-in backend serves ` +
      'attachments with its default limits. Switch one of them on, or correct its config.',
  )
  return new BuiltInStore(ctx.isolate('attachments'), typeof dshHome === 'string' ? { dshHome } : {})
}
