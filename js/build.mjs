// Bundles each entry point into dist/, since loading a file takes longer than running it. tsc adds the types.

import { basename, join } from 'node:path'
import { build } from 'esbuild'

const COMMON_OPTIONS = {
  absWorkingDir: join(import.meta.dirname, '..'),
  bundle: true,
  packages: 'external',
  charset: 'utf8',
  logLevel: 'warning',
}

/** The library's entry points are never inlined, so a process has one addon and one `AttachmentError` class. */
function buildNodeEntries(format, libraryPath, options) {
  const resolveLibraryModule = ({ kind, path }) =>
    kind === 'entry-point' ? undefined : { path: `${libraryPath}/${basename(path)}`, external: true }
  const setup = ({ onResolve }) =>
    onResolve({ filter: /\/(addon|errors|index|store)\.js$/ }, resolveLibraryModule)
  return build({
    ...COMMON_OPTIONS,
    platform: 'node',
    format,
    plugins: [{ name: 'library', setup }],
    ...options,
  })
}

await buildNodeEntries('cjs', '.', {
  entryPoints: ['js/addon.ts', 'js/errors.ts', 'js/index.ts', 'js/store.ts'],
  outdir: 'dist',
})

await buildNodeEntries('cjs', '..', {
  entryPoints: ['js/cli/main.ts'],
  outdir: 'dist/cli',
  external: ['../../package.json'],
})

await buildNodeEntries('esm', '..', {
  entryPoints: {
    index: 'js/plugin/index.mts',
    fallback: 'js/plugin/fallback.mts',
    page: 'js/plugin/page/index.mts',
    'client-entry': 'js/plugin/page/client-entry.mts',
  },
  outdir: 'dist/plugin',
  outExtension: { '.js': '.mjs' },
})

// The harness loads the client as a CommonJS module inside a named factory, and supplies React and its components.
await build({
  ...COMMON_OPTIONS,
  entryPoints: ['js/client/index.tsx'],
  outfile: 'dist/client.js',
  format: 'cjs',
  loader: { '.css': 'text' },
  banner: {
    js: 'window.__ModuleLoader__.load({ id: "dsh-attachment-native", factory(require) { const module = {};',
  },
  footer: { js: 'return module.exports; } });' },
})
