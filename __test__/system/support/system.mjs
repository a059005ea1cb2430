// Processes, mounts and tools for the system suites. A missing tool is a failure, never a skip.

import assert from 'node:assert/strict'
import { spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { createServer } from 'node:net'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { createTempDirectory } from '../../support/stores.mjs'

export const PROJECT_ROOT = fileURLToPath(new URL('../../..', import.meta.url))

/** Multiplies the number of iterations in the long suites. */
export const SCALE = Number(process.env.DSH_TEST_SCALE ?? 1)

export function getToolPath(...path) {
  const toolPath = join(PROJECT_ROOT, 'target', 'tools', ...path)
  assert.ok(existsSync(toolPath), `${toolPath} is missing; run __test__/system/tools/install`)
  return toolPath
}

export const getChildScript = (name) => fileURLToPath(new URL(`../children/${name}.mjs`, import.meta.url))

/** Runs a command that must succeed, and returns its standard output. */
export function runCommand([command, ...args], options) {
  const { status, stdout, stderr, error } = spawnSync(command, args, {
    encoding: 'utf8',
    maxBuffer: 1 << 28,
    ...options,
  })
  assert.equal(
    status,
    0,
    `${command} ${args.join(' ')}\n${error ?? ''}${stdout?.slice(-3000)}${stderr?.slice(-3000)}`,
  )
  return stdout
}

/** Compiles `name`.c in this directory, and returns the path of the shared library. */
export function compileSharedLibrary(name) {
  const library = join(createTempDirectory(), `${name}.so`)
  runCommand([
    'cc',
    '-shared',
    '-fPIC',
    '-o',
    library,
    fileURLToPath(new URL(`${name}.c`, import.meta.url)),
    '-ldl',
  ])
  return library
}

/** Runs a script from `children` under the command prefix `wrapper`, and returns the JSON that it prints. */
export function runChild(name, settings, { wrapper = [], ...options } = {}) {
  return JSON.parse(
    runCommand(
      [...wrapper, process.execPath, '--expose-gc', getChildScript(name), JSON.stringify(settings)],
      options,
    ),
  )
}

/** Starts a process. `output()` returns its standard output and error so far. */
export function startProcess([command, ...args], options) {
  const child = spawn(command, args, { stdio: ['ignore', 'pipe', 'pipe'], ...options })
  let output = ''
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (output += text))
  const exited = once(child, 'close')
  return {
    pid: child.pid,
    exited,
    output: () => output,
    stop: (signal = 'SIGKILL') => (child.kill(signal), exited),
  }
}

export async function waitUntil(description, predicate, timeoutSeconds = 60) {
  for (const deadline = Date.now() + timeoutSeconds * 1000; !(await predicate()); await setTimeout(20)) {
    assert.ok(
      Date.now() < deadline,
      `Timed out waiting for ${typeof description === 'function' ? description() : description}`,
    )
  }
}

/** Mounts a file system with `command`, runs `callback(directory)`, and unmounts it. */
export async function withMount(command, callback) {
  const directory = createTempDirectory()
  runCommand([...command, directory])
  try {
    return await callback(directory)
  } finally {
    runCommand(['umount', directory])
  }
}

export function createDiskImage(mkfsCommand, size) {
  const image = join(createTempDirectory(), 'disk.img')
  runCommand(['truncate', '-s', size, image])
  runCommand([...mkfsCommand, image])
  return image
}

export async function listenOnLoopback(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return server.address().port
}

export async function findFreePort() {
  const server = createServer()
  const port = await listenOnLoopback(server)
  await once(server.close(), 'close')
  return port
}
