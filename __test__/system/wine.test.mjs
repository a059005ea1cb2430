// The API suites on Windows x64, under Wine.

import assert from 'node:assert/strict'
import { readdirSync } from 'node:fs'
import { availableParallelism } from 'node:os'
import { join } from 'node:path'
import { after, describe, test } from 'node:test'
import { createTempDirectory } from '../support/stores.mjs'
import { copyProjectForPlatform } from './support/cross.mjs'
import { CREDENTIALS, startMinio } from './support/minio.mjs'
import { createCertificateAuthority, startGateway } from './support/network.mjs'
import { assertSameIds } from './support/determinism.mjs'
import { PROJECT_ROOT } from './support/system.mjs'
import { buildForWindows, startWine } from './support/wine.mjs'

// The loader looks only for the name of the released (MSVC) binary.
const cwd = copyProjectForPlatform('win32-x64-msvc', buildForWindows())
const wine = startWine()
after(() => wine.stop())

async function runNode(args, env) {
  const { status, output } = await wine.runNode(args, { cwd, env })
  assert.equal(status, 0, output)
  return output
}

test('it normalizes to the same bytes as on Linux', () => assertSameIds(runNode))

test('it saves to a bucket over TLS, and another home reads from it', async (t) => {
  const minio = await startMinio()
  t.after(() => minio.stop())
  const authority = createCertificateAuthority()
  const { url } = await startGateway(t, minio.endpoint, { tls: authority.tls })
  const s3 = minio.createS3Options({ endpoint: url })
  const runSaveChild = async (settings) => {
    const options = { dshHome: createTempDirectory(), s3 }
    const args = ['__test__/system/children/save.mjs', JSON.stringify({ options, ...settings })]
    return JSON.parse(/\{.*/.exec(await runNode(args, { ...CREDENTIALS, AWS_CA_BUNDLE: authority.file }))[0])
  }
  const { refs } = await runSaveChild({
    steps: [
      ['single', 'a'],
      ['stream', 'a'],
    ],
  })
  assert.deepEqual(
    [(await minio.listKeys(s3.prefix)).length, (await runSaveChild({ read: refs })).unreadable],
    [2, []],
  )
})

/** Title patterns of the tests that create a symlink or a junction, which Wine 8 cannot do. */
const SYMLINK_TESTS = ['a symlink', 'refuses and names the missing one', 'with no binary']

/**
 * The page's suites use `fetch`, which cannot connect under Wine 8. The others are slow, and only vary the input
 * of the codecs, which have no code for Windows.
 */
const OMITTED_SUITES = /^(page-|corpus|nonconforming-input|properties)/

describe('the API suites', { concurrency: availableParallelism() }, () => {
  const isSuite = (name) => name.endsWith('.test.mjs') && !OMITTED_SUITES.test(name)
  for (const suite of readdirSync(join(PROJECT_ROOT, '__test__')).filter(isSuite)) {
    test(suite, async (t) => {
      const output = await runNode([
        '--test-reporter=tap',
        `--test-skip-pattern=${SYMLINK_TESTS.join('|')}`,
        `__test__/${suite}`,
      ])
      const passCount = Number(/^# pass (\d+)/m.exec(output)[1])
      assert.ok(passCount > 0)
      t.diagnostic(`${passCount} tests`)
    })
  }
})
