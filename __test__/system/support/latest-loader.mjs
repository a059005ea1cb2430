// Preloaded to resolve the harness's packages from target/tools/loader instead of node_modules.

import { registerHooks } from 'node:module'

const toolsUrl = new URL('../../../target/tools/loader/', import.meta.url).href

registerHooks({
  resolve(specifier, context, nextResolve) {
    const isRedirected =
      specifier.startsWith('@deepseek-ai/') && !context.parentURL.includes('/node_modules/')
    return nextResolve(specifier, isRedirected ? { ...context, parentURL: toolsUrl } : context)
  },
})
