import { spawnSync } from 'node:child_process'
import { fileURLToPath } from 'node:url'

export const CLI_PATH = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url))

/** Runs the CLI. `bytes` is its raw standard output. */
export function runCli(args, options) {
  const { status, stdout, stderr } = spawnSync(process.execPath, [CLI_PATH, ...args], {
    maxBuffer: 1 << 26,
    ...options,
  })
  return { status, bytes: stdout, stdout: String(stdout), stderr: String(stderr) }
}
