// Other platforms, by cross-compilation and emulation on Linux x64. wine.test.mjs covers Windows x64.

import assert from 'node:assert/strict'
import { availableParallelism } from 'node:os'
import { describe, test, before } from 'node:test'
import {
  buildForLinuxArm64,
  checkTypes,
  copyProjectForPlatform,
  TYPE_CHECKED_TARGETS,
} from './support/cross.mjs'
import { assertSameIds } from './support/determinism.mjs'
import { getToolPath, PROJECT_ROOT, runCommand, startProcess } from './support/system.mjs'

for (const target of TYPE_CHECKED_TARGETS)
  test(`the Rust code type-checks for ${target}`, () => checkTypes(target))

for (const cpu of ['Nehalem', 'Haswell']) {
  test(`an older x64 processor, ${cpu}, normalizes to the same bytes`, () =>
    assertSameIds((args) =>
      runCommand(['qemu-x86_64', '-cpu', cpu, process.execPath, ...args], { cwd: PROJECT_ROOT }),
    ))
}

describe('on Linux arm64, under qemu', { concurrency: availableParallelism() }, () => {
  const qemu = ['qemu-aarch64', '-cpu', 'cortex-a72', '-L', '/usr/aarch64-linux-gnu']
  let cwd

  before(() => {
    cwd = copyProjectForPlatform('linux-arm64-gnu', buildForLinuxArm64())
  })

  test('it normalizes to the same bytes', () =>
    assertSameIds((args) =>
      runCommand([...qemu, getToolPath('node-arm64', 'bin', 'node'), ...args], { cwd }),
    ))

  // The suites that run architecture-specific code: codecs, resizing, hashing, system calls and Node-API.
  // None may spawn Node, because qemu-user does not follow exec.
  for (const suite of ['normalize', 'requests', 'admission', 'storage', 'files', 'ffi-boundary']) {
    test(`the ${suite} tests pass`, async (t) => {
      const { NODE_TEST_CONTEXT: _, ...env } = process.env
      const child = startProcess(
        [
          ...qemu,
          getToolPath('node-arm64', 'bin', 'node'),
          '--test-reporter=tap',
          `__test__/${suite}.test.mjs`,
        ],
        { cwd, env },
      )
      assert.deepEqual(await child.exited, [0, null], child.output())
      const passCount = Number(/^# pass (\d+)/m.exec(child.output())[1])
      assert.ok(passCount > 0)
      t.diagnostic(`${passCount} tests`)
    })
  }
})
