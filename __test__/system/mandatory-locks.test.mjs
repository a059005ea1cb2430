// Windows and SMB mounts enforce locks, which neither Linux nor Wine does.

import assert from 'node:assert/strict'
import { after, test } from 'node:test'
import { CLI_PATH } from '../support/cli.mjs'
import {
  computeId,
  createTempDirectory,
  createTestStore,
  getHomeDirectory,
  listFiles,
  matchError,
  writeInputFile,
} from '../support/stores.mjs'
import { startMinio } from './support/minio.mjs'
import { SAVE_STEPS } from './support/saves.mjs'
import { compileSharedLibrary, runChild, runCommand } from './support/system.mjs'

const minio = await startMinio()
after(() => minio.stop())
const wrapper = ['env', `LD_PRELOAD=${compileSharedLibrary('mandatory-locks')}`]

test('the preloaded library fails a read of a file that another descriptor has locked', () => {
  const path = writeInputFile('content')
  assert.throws(() => runCommand(['flock', path, ...wrapper, 'head', path]), /Permission denied/)
  assert.equal(runCommand([...wrapper, 'head', path]), 'content')
})

test('every kind of save works with a bucket', async () => {
  const s3 = minio.createS3Options()
  const options = { dshHome: createTempDirectory(), s3 }
  const { outcomes, unreadable } = runChild('save', { options, steps: SAVE_STEPS }, { wrapper })
  assert.deepEqual([outcomes.flatMap(({ message }) => message ?? []), unreadable], [[], []])
  assert.equal((await minio.listKeys(s3.prefix)).length, 5)
})

test('erase removes the staging file of a stream that is still open', async () => {
  const store = createTestStore()
  const data = Buffer.from('secret')
  async function* eraseAfterWrite() {
    yield data
    assert.equal(listFiles(store.root).length, 1)
    runCommand([
      ...wrapper,
      process.execPath,
      CLI_PATH,
      'erase',
      computeId(data),
      '--yes',
      '--home',
      getHomeDirectory(store),
    ])
  }
  await assert.rejects(
    store.saveFileStream({ data: eraseAfterWrite() }),
    matchError('ATTACHMENT_WRITE_FAILED', /No such file/),
  )
  assert.deepEqual(
    listFiles(store.root).map((path) => path.split('/')[0]),
    ['erased-files', 'erased'],
  )
})
