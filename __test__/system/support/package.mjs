import { delimiter, join } from 'node:path'
import { createTempDirectory } from '../../support/stores.mjs'
import { getToolPath, PROJECT_ROOT, runCommand } from './system.mjs'

/** Packs the project without rebuilding it, and returns the tarball's path. */
export function packProject() {
  const directory = createTempDirectory()
  return join(
    directory,
    runCommand(['npm', 'pack', '--silent', '--ignore-scripts', '--pack-destination', directory], {
      cwd: PROJECT_ROOT,
    })
      .trim()
      .split('\n')
      .at(-1),
  )
}

/**
 * The environment of a user's shell: pnpm is on PATH, and the variables of a running npm script are removed.
 */
export function createUserEnv(extraEnv) {
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/^npm_(package|lifecycle|command|config_(local|ignore_scripts))/.test(name),
  )
  const PATH = [getToolPath('pnpm', 'bin'), process.env.PATH].join(delimiter)
  return { ...Object.fromEntries(inherited), PATH, ...extraEnv }
}
