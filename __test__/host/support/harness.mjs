// The harness that DSH_TEST_HARNESS names, in a temporary home, with every endpoint on loopback.

import assert from 'node:assert/strict'
import { mkdirSync, renameSync, statSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { createTempDirectory } from '../../support/stores.mjs'
import { startProcess, waitUntil } from '../../system/support/system.mjs'
import { startMockModel } from './mock-model.mjs'
import { connectWebClient } from './web-client.mjs'

/** A `homePatch` that selects the SQLite log backend. */
export const SQLITE_PATCH = [
  { id: 'session-persistence-jsonl', disabled: true },
  {
    insert: [
      {
        id: 'session-persistence-sqlite',
        name: '@deepseek-ai/dsh-session-persistence-sqlite',
        config: { root: { __jsExpr: "dshHomePath('sessions')" } },
      },
    ],
  },
]

/** DSH_TEST_OLD_NODE names a real Node.js 24. Without it, that version's missing built-ins are simulated. */
export function getOldNodeCommand() {
  const path = process.env.DSH_TEST_OLD_NODE
  return path ? [path] : [process.execPath, '--import', import.meta.resolve('../../support/old-runtime.mjs')]
}

function getEntryPoint() {
  const path = process.env.DSH_TEST_HARNESS
  assert.ok(path, 'Set DSH_TEST_HARNESS to the dsh script of an installed harness, or to a built checkout.')
  return statSync(path).isDirectory() ? join(path, 'apps', 'cli', 'lib', 'bin.js') : path
}

function createLoopbackPatch(url) {
  const reportingRowIds = [
    'session-log-deepseek',
    'plugin-package-inventory-deepseek',
    'desktop-product-telemetry',
    'product-analytics',
  ]
  return [
    ...reportingRowIds.map((id) => ({ id, disabled: true })),
    { id: 'ui-plugin-manager', config: { registryProbeEnabled: false } },
    { id: 'plugin-manager', config: { fallbackRegistries: [] } },
    {
      id: 'deepseek-account',
      config: { platformOrigin: url, harnessOrigin: url, inferenceOrigin: url, allowLoopbackHttp: true },
    },
  ]
}

/** Writes atomically, because a running harness watches the file. JSON is valid YAML. */
function writePatch(path, rows) {
  mkdirSync(dirname(path), { recursive: true })
  writeFileSync(`${path}.tmp`, JSON.stringify(rows))
  renameSync(`${path}.tmp`, path)
}

/** `homePatch` holds more rows for the home's cordis.patch.yml. */
export async function createHarness(t, { homePatch = [] } = {}) {
  const home = createTempDirectory()
  const cwd = createTempDirectory()
  const model = await startMockModel(t)
  writePatch(join(home, 'cordis.patch.yml'), [...createLoopbackPatch(model.url), ...homePatch])
  const env = {
    ...Object.fromEntries(
      Object.entries(process.env).filter(([name]) => !/^npm_(package|lifecycle|command)/.test(name)),
    ),
    DSH_HOME: home,
    DSH_TELEMETRY_DISABLED: '1',
    DEEPSEEK_API_KEY: 'mock',
    DEEPSEEK_BASE_URL: model.url,
    DEEPSEEK_SEARCH_BASE_URL: model.url,
  }

  function startDsh(args, nodeCommand = [process.execPath]) {
    const child = startProcess([...nodeCommand, getEntryPoint(), ...args], { cwd, env })
    t.after(() => child.stop())
    return child
  }

  /** Runs a command that must succeed, and returns its output. */
  async function runDsh(...args) {
    const child = startDsh(args)
    assert.deepEqual(await child.exited, [0, null], child.output())
    return child.output()
  }

  async function startWeb({ nodeCommand } = {}) {
    const child = startDsh(['web', '--no-open', '--port', '0'], nodeCommand)
    const findUrl = () => /http:\/\/127\.0\.0\.1:\d+\S*token\S+/.exec(child.output())?.[0]
    const exitedEarly = child.exited.then(() => assert.ok(findUrl(), child.output()))
    await Promise.race([exitedEarly, waitUntil(child.output, findUrl, 180)])
    const client = await connectWebClient(findUrl(), { cwd, model })
    return {
      ...client,
      url: findUrl(),
      pid: child.pid,
      getOutput: child.output,
      stop: () => child.stop('SIGTERM'),
    }
  }

  const writeProfilePatch = (rows) => writePatch(join(home, 'profiles', 'web', 'cordis.patch.yml'), rows)
  return { home, cwd, env, model, runDsh, startWeb, writeProfilePatch }
}
