// The addon for Windows x64, and Node for Windows to run it under Wine.

import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { closeSync, mkdirSync, openSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { createTempDirectory } from '../../support/stores.mjs'
import { buildAddon } from './cross.mjs'
import { getToolPath, PROJECT_ROOT, runCommand } from './system.mjs'

/** Compiles `name`.c in this directory for Windows. */
export function compileForWindows(name, output, ...flags) {
  const source = fileURLToPath(new URL(`${name}.c`, import.meta.url))
  runCommand(['x86_64-w64-mingw32-gcc', '-o', output, source, ...flags])
}

/** Uses the GNU ABI, because Microsoft's linker and libraries are unavailable on Linux. */
export function buildForWindows() {
  // napi-build links against a DLL of this name, and imports nothing from it.
  const libnode = join(PROJECT_ROOT, 'target', 'libnode')
  mkdirSync(libnode, { recursive: true })
  runCommand(['x86_64-w64-mingw32-gcc', '-shared', '-o', join(libnode, 'libnode.dll'), '-xc', '/dev/null'])
  const directory = buildAddon([], 'x86_64-pc-windows-gnu', { LIBNODE_PATH: libnode })
  return join(directory, 'dsh_attachment_native.dll')
}

export function startWine() {
  const prefix = createTempDirectory()
  const directory = createTempDirectory()
  const wineEnv = {
    WINEPREFIX: prefix,
    WINEDEBUG: '-all',
    WINEDLLOVERRIDES: 'mscoree,mshtml=',
    LANG: 'C.UTF-8',
  }
  const options = { env: { PATH: process.env.PATH, HOME: directory, ...wineEnv }, stdio: 'ignore' }
  runCommand(['wine', 'wineboot', '-i'], options)
  runCommand(['wine', 'winecfg', '-v', 'win10'], options)
  compileForWindows(
    'bcryptprimitives',
    join(prefix, 'drive_c/windows/system32/bcryptprimitives.dll'),
    '-shared',
  )

  // Wine 8's VirtualAlloc2 lacks features that V8 uses. Patch the symbol name, so that V8 uses its fallback.
  const nodePath = join(directory, 'node.exe')
  const executable = readFileSync(getToolPath('node-windows', 'bin', 'node.exe'))
  executable.write('W', executable.indexOf('VirtualAlloc2'))
  writeFileSync(nodePath, executable)

  return {
    /**
     * Returns Node's exit status and output. The output goes through a file, because Node under Wine cannot
     * use a Unix pipe.
     */
    async runNode(args, { cwd, env }) {
      const logPath = join(createTempDirectory(), 'output')
      const output = openSync(logPath, 'w')
      const stdio = ['ignore', output, output]
      const [status] = await once(
        spawn('wine', [nodePath, ...args], { cwd, env: { ...options.env, ...env }, stdio }),
        'exit',
      )
      closeSync(output)
      return { status, output: readFileSync(logPath, 'utf8') }
    },
    stop: () => runCommand(['sh', '-c', 'wineserver -k; wineserver -w'], options),
  }
}
