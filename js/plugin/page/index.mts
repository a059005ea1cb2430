// The row `attachment-native-page`: the routes, `/attachments` and the client. It runs without the addon, so that
// the page can report why the backend does not.

import type { Context } from '@deepseek-ai/cordis'
import { createCommand } from './command.mjs'
import type { Commands, Connection, MutableLoader } from './host.mjs'
import { createRoutes } from './routes.mjs'
import { en } from './text/en.mjs'
import { selectText } from './text/index.mjs'

export const name = 'attachment-native-page'

export function apply(ctx: Context): void {
  let text = en
  const commandFiber = ctx.inject(['commands'], (scope) => {
    scope.effect(() => (scope.get('commands') as Commands).register(createCommand(scope, text)))
  })
  // Only the browser knows the language of its page. A restart registers the command's description again.
  async function setLanguage(language: string): Promise<void> {
    if (text === selectText(language)) return
    text = selectText(language)
    await commandFiber.restart()
  }

  ctx.inject(['connection'], (scope) => {
    const registry = (scope.get('connection') as Connection).fetch
    if (!registry) return
    for (const route of createRoutes(scope, setLanguage)) scope.effect(() => registry.register(route))
    scope.effect(() => addClientEntry(scope.get('loader') as MutableLoader))
  })
}

/**
 * The harness serves a package's client only for an entry that names the bare package or a file in it. The bare
 * package is the library, which throws without the addon, and a patch cannot name a file on older hosts. An entry
 * of the root tree is never written to a file.
 */
async function addClientEntry(loader: MutableLoader): Promise<() => Promise<void>> {
  const id = await loader.create({ name: new URL('client-entry.mjs', import.meta.url).href })
  return async () => {
    // At shutdown the loader has removed it already.
    if (loader.store[id]) await loader.remove(id)
  }
}
