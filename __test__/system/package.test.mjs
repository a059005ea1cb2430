import assert from 'node:assert/strict'
import { spawnSync } from 'node:child_process'
import { cpSync, mkdirSync, readFileSync, renameSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { fileURLToPath } from 'node:url'
import semver from 'semver'
import { CLI_PATH } from '../support/cli.mjs'
import { samples } from '../support/samples.mjs'
import {
  assertSameBytes,
  computeId,
  createTempDirectory,
  createTestStore,
  getHomeDirectory,
} from '../support/stores.mjs'
import { createUserEnv, packProject } from './support/package.mjs'
import { PROJECT_ROOT, runCommand } from './support/system.mjs'

const PACKAGE_NAME = 'dsh-attachment-native'
const BINARY_NAME = `${PACKAGE_NAME}.linux-x64-gnu.node`
const data = samples['rgb.png']
const manifest = JSON.parse(readFileSync(join(PROJECT_ROOT, 'package.json'), 'utf8'))
const tarball = packProject()

function installPackage(spec, env, extraArgs = []) {
  const cwd = createTempDirectory()
  writeFileSync(join(cwd, 'package.json'), '{}')
  runCommand(['npm', 'install', '--no-audit', '--no-fund', ...extraArgs, spec], { cwd, env })
  cpSync(fileURLToPath(new URL('consumer', import.meta.url)), cwd, { recursive: true })
  cpSync(join(cwd, 'typed.mts'), join(cwd, 'typed.cts'))
  writeFileSync(join(cwd, 'a.png'), data)
  return cwd
}

function assertPackageWorks(cwd) {
  const createOptions = () => ({ cwd, env: createUserEnv({ DSH_HOME: createTempDirectory() }) })
  for (const script of ['esm.mjs', 'commonjs.cjs']) {
    assert.equal(
      runCommand(['node', script], createOptions()),
      `${process.versions.node} ${computeId(data)} ${data.length}\n`,
    )
  }
  const command = join(cwd, 'node_modules/.bin/dsh-attachments')
  const sharedOptions = createOptions()
  runCommand(
    [command, 'get', runCommand([command, 'save', 'a.png'], sharedOptions).split(' ')[0], '-o', 'b.png'],
    sharedOptions,
  )
  assertSameBytes(readFileSync(join(cwd, 'b.png')), data)
  assertCompiles(cwd, 'typed.mts', 'typed.cts')
}

function assertCompiles(cwd, ...files) {
  const strictFlags = ['--noEmit', '--strict', '--exactOptionalPropertyTypes', '--module', 'nodenext']
  runCommand([join(PROJECT_ROOT, 'node_modules/.bin/tsc'), ...strictFlags, ...files], {
    cwd,
    env: createUserEnv(),
  })
}

test('the tarball is under 11 MB', (t) => {
  const { size } = statSync(tarball)
  t.diagnostic(`${size} bytes`)
  assert.ok(size < 11_000_000)
})

test('the tarball works with no install script', () =>
  assertPackageWorks(installPackage(tarball, createUserEnv(), ['--ignore-scripts'])))

test("references are assignable to and from the harness's types without a cast", () => {
  const { devDependencies, peerDependencies } = manifest
  const peers = Object.keys(peerDependencies).map((peer) => `${peer}@${devDependencies[peer]}`)
  assertCompiles(installPackage(tarball, createUserEnv(), peers), 'in-harness.mts', 'typed.mts', 'typed.cts')
})

test('a git URL builds on install', () => {
  // Compiled dependencies are reused. The workspace's crates are built from the clone.
  const env = createUserEnv({
    CARGO_TARGET_DIR: join(PROJECT_ROOT, 'target'),
    RUSTC_WORKSPACE_WRAPPER: fileURLToPath(new URL('support/unoptimized', import.meta.url)),
  })
  assertPackageWorks(installPackage(`git+file://${PROJECT_ROOT}`, env))
})

test('a per-platform package is found, and a missing or broken binary gives one message with the remedy', () => {
  const cwd = installPackage(tarball, createUserEnv())
  const bundledBinary = join(cwd, 'node_modules', PACKAGE_NAME, BINARY_NAME)
  const platformPackage = join(cwd, 'node_modules', `@${PACKAGE_NAME}/binary-linux-x64-gnu`)
  const getCliStderr = () =>
    String(spawnSync(join(cwd, 'node_modules/.bin/dsh-attachments'), ['stats', '--home', cwd]).stderr)
  mkdirSync(platformPackage, { recursive: true })
  renameSync(bundledBinary, join(platformPackage, BINARY_NAME))
  assert.match(getCliStderr(), /^dsh-attachments: .* has no binary for linux-x64\. Install it again .*\n$/)
  writeFileSync(bundledBinary, 'not a library')
  assert.match(
    getCliStderr(),
    /^dsh-attachments: .* cannot load its binary for linux-x64 \(.+\)\. Install it again .*\n$/,
  )

  runCommand([join(PROJECT_ROOT, 'node_modules/.bin/napi'), 'create-npm-dirs'], {
    cwd: join(cwd, 'node_modules', PACKAGE_NAME),
  })
  cpSync(join(cwd, 'node_modules', PACKAGE_NAME, 'npm/linux-x64-gnu'), platformPackage, { recursive: true })
  assertPackageWorks(cwd)
})

test('the binary needs only the C runtime, and exports only Node-API entry points', () => {
  const neededLibraries = [
    ...runCommand(['readelf', '-d', join(PROJECT_ROOT, BINARY_NAME)]).matchAll(/NEEDED.*\[(.*?)[.-]/g),
  ].map((match) => match[1])
  assert.deepEqual(
    neededLibraries.filter((name) => !['libc', 'libm', 'libgcc_s', 'ld'].includes(name)),
    [],
  )
  const exportedSymbols = runCommand(['nm', '-D', '--defined-only', '-j', join(PROJECT_ROOT, BINARY_NAME)])
    .trim()
    .split('\n')
  assert.deepEqual(
    exportedSymbols.filter((name) => name !== 'node_api_module_get_api_version_v1'),
    ['napi_register_module_v1'],
  )
})

test('the peer range admits every harness release, and no peer is a dependency', () => {
  const releases = [
    '0.0.1-rc.1',
    '0.1.0-rc.7',
    '0.1.0-rc.8',
    '0.1.1-rc.2',
    '0.1.2',
    '0.1.3-alpha.1',
    '0.1.5-rc.2',
    '0.1.6',
    '0.1.7-rc.1',
    '0.2.0-rc.1',
    '0.2.2-rc.5',
    '0.2.3-alpha',
    '0.3.0-rc.1',
    '0.3.7',
    '1.0.0',
  ]
  // The harness matches prereleases, and disables the plugin if either range excludes its version.
  for (const range of [manifest.engines.dsh, manifest.peerDependencies['@deepseek-ai/dsh-attachment']])
    for (const release of [...releases, '0.2.9-rc.1', '0.3.9-alpha.2', '0.5.0-rc.1'])
      assert.ok(semver.satisfies(release, range, { includePrerelease: true }), release)
  assert.deepEqual(
    releases.filter(
      (release) => !semver.satisfies(release, manifest.peerDependencies['@deepseek-ai/dsh-attachment']),
    ),
    [],
  )
  assert.deepEqual(
    Object.keys(manifest.peerDependencies).filter((peer) => manifest.dependencies?.[peer]),
    [],
  )
})

test('on a terminal, verify draws a progress bar and get refuses to write bytes', async () => {
  const store = createTestStore()
  const ref = await store.saveImage({ data })
  await store.saveFile({ data: Buffer.alloc(100 << 20) })
  const runOnTerminal = (args) =>
    String(
      spawnSync('script', [
        '-qc',
        `${process.execPath} ${CLI_PATH} ${args} --home ${getHomeDirectory(store)}`,
        '/dev/null',
      ]).stdout,
    )
  assert.match(runOnTerminal('verify'), /\[#{15}\.{15}\] 1\/2[^]*none damaged/)
  assert.match(runOnTerminal(`get ${ref.attachmentId}`), /does not write bytes to a terminal/)
})
