// Builds a copy of the project as the release workflow does.

import { cpSync, symlinkSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { createTempDirectory } from '../../support/stores.mjs'
import { createUserEnv } from './package.mjs'
import { getToolPath, PROJECT_ROOT, runCommand } from './system.mjs'

/** Copies the project's source files and links its node_modules, without build outputs. */
export function copySourceTree() {
  const cwd = createTempDirectory()
  const files = runCommand(['git', 'ls-files', '--cached', '--others', '--exclude-standard'], {
    cwd: PROJECT_ROOT,
  })
  for (const file of files.trim().split('\n')) cpSync(join(PROJECT_ROOT, file), join(cwd, file))
  symlinkSync(join(PROJECT_ROOT, 'node_modules'), join(cwd, 'node_modules'))
  return cwd
}

/** Uses the release's compilers, linker and dependency check, with optimization disabled. */
export function buildForRelease(cwd) {
  const env = createUserEnv({
    CARGO_TARGET_DIR: join(PROJECT_ROOT, 'target', 'rehearsal'),
    CFLAGS: '-O0',
    RUSTC_WRAPPER: join(import.meta.dirname, 'unoptimized'),
  })
  env.PATH = [getToolPath('zig', 'bin'), env.PATH].join(delimiter)
  runCommand([process.execPath, 'release/build.mjs', 'x86_64-unknown-linux-gnu'], { cwd, env })
}
