// Loads the attachment packages of the harness 0.4 that DSH_TEST_HARNESS names. The harness itself never runs.

import { realpathSync, statSync } from 'node:fs'
import { createRequire, registerHooks } from 'node:module'
import { join, resolve } from 'node:path'
import { pathToFileURL } from 'node:url'

const BUILT_IN_PACKAGE = '@deepseek-ai/dsh-attachment-local'
/** The packages that a harness provides to a plugin. */
const HOST_PACKAGES = ['@deepseek-ai/cordis', '@deepseek-ai/dsh-attachment']

/** npm runs scripts in the package's directory, and sets INIT_CWD to the user's. */
export const resolveUserPath = (path) => path && resolve(process.env.INIT_CWD ?? '.', path)

/** `harnessPath` is a built checkout or the `dsh` script of an installation. */
function findBuiltInManifest(harnessPath) {
  return statSync(harnessPath).isDirectory()
    ? join(harnessPath, 'packages', 'attachment', 'attachment-local', 'package.json')
    : createRequire(realpathSync(harnessPath)).resolve(`${BUILT_IN_PACKAGE}/package.json`)
}

const HARNESS_PATH = resolveUserPath(process.env.DSH_TEST_HARNESS)
const require = createRequire(HARNESS_PATH ? findBuiltInManifest(HARNESS_PATH) : import.meta.url)
const resolveUrl = (name) => pathToFileURL(require.resolve(name)).href

/** If false, the built-in backend is the development dependency, which neither normalizes nor resizes. */
export const HAS_HARNESS = Boolean(HARNESS_PATH)
export const BUILT_IN_VERSION = require(`${BUILT_IN_PACKAGE}/package.json`).version

if (HAS_HARNESS) {
  // The plugin chooses its behaviour by the methods of the host's base class.
  const hostUrls = new Map(HOST_PACKAGES.map((name) => [name, resolveUrl(name)]))
  registerHooks({
    resolve: (specifier, context, nextResolve) =>
      hostUrls.has(specifier) && context.parentURL?.includes('/dist/plugin')
        ? { url: hostUrls.get(specifier), shortCircuit: true }
        : nextResolve(specifier, context),
  })
}

/** Returns `ctx.attachments` of a new context of the harness in which `plugin` is mounted. */
export async function mountInHarness(plugin, config) {
  const { Context } = await import(resolveUrl('@deepseek-ai/cordis'))
  const ctx = new Context()
  await ctx.plugin(plugin, config)
  return ctx.attachments
}

/** Returns the harness's own backend. `config` must have `dshHome`. */
export async function loadBuiltInBackend(config) {
  return mountInHarness((await import(resolveUrl(BUILT_IN_PACKAGE))).default, config)
}
