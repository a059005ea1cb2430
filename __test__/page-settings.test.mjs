import assert from 'node:assert/strict'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { test } from 'node:test'
import { startPageHost } from './support/page-host.mjs'

test('a saved setting reaches the plugin, and keeps the other keys and their expressions', async (t) => {
  const { applyNativeRow, consumer, savedConfigs, get, post } = await startPageHost(t)
  const expression = { __jsExpr: '1000 + 24' }
  await applyNativeRow({ config: { maxImageBytes: expression, maxImageDimension: 900, allowWebp: false } })
  const { values, defaults } = await get('settings')
  assert.deepEqual(values, { maxImageBytes: 1024, allowWebp: false })
  assert.deepEqual([defaults.maxImagesPerMessage, defaults.keepSources], [20, true])

  const saved = await post('save-settings', { changes: { maxImagesPerMessage: 3, allowWebp: null } })
  assert.deepEqual(savedConfigs, [
    { maxImageBytes: expression, maxImageDimension: 900, maxImagesPerMessage: 3 },
  ])
  assert.deepEqual(saved.values, { maxImageBytes: 1024, maxImagesPerMessage: 3 })
  assert.equal(consumer.attachments.imageLimits.maxImagesPerMessage, 3)
})

test('a bad value is never written, and the error names its field', async (t) => {
  const { savedConfigs, postEvents } = await startPageHost(t)
  for (const [changes, field, message] of [
    [{ maxImageBytes: 0 }, 'maxImageBytes', /positive integer, got 0/],
    [{ maxImagesPerMessage: 3, maxCacheBytes: 'large' }, 'maxCacheBytes', /must be a number/],
    [{ keepSources: 'no' }, 'keepSources', /true or false/],
    // The harness's web server would not start again.
    [{ maxMessageImageBytes: 225 * 2 ** 20 }, 'maxMessageImageBytes', /at most 235143168/],
    [{ 's3.prefix': 'a' }, 's3.bucket', /is missing/],
    [{ 's3.bucket': 'a', 's3.endpoint': 'ftp://127.0.0.1' }, 's3.endpoint', /must be an https/],
    [{ dshHome: '/elsewhere' }, undefined, /not a setting of the form/],
    [{ maxImageBytes: { __jsExpr: '1' } }, undefined, /must be a string, a number/],
  ]) {
    const { error } = await postEvents('save-settings', { changes })
    assert.match(error.message, message)
    assert.equal(error.field, field)
  }
  assert.deepEqual(savedConfigs, [])
})

test('a bucket is saved only if it can be listed', async (t) => {
  const server = createServer(({ url }, response) => {
    if (url.startsWith('/present'))
      response.end('<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>')
    else response.writeHead(404).end('<Error><Code>NoSuchBucket</Code></Error>')
  }).listen(0, '127.0.0.1')
  await once(server, 'listening')
  t.after(() => server.close().closeAllConnections())
  Object.assign(process.env, {
    AWS_ACCESS_KEY_ID: 'test',
    AWS_SECRET_ACCESS_KEY: 'test',
    NO_PROXY: '127.0.0.1',
  })
  const endpoint = `http://127.0.0.1:${server.address().port}`
  const { savedConfigs, get, post, postEvents } = await startPageHost(t)

  const { error } = await postEvents('save-settings', {
    changes: { 's3.bucket': 'absent', 's3.endpoint': endpoint },
  })
  assert.equal(error.field, 's3')
  await post('save-settings', { changes: { 's3.bucket': 'present', 's3.endpoint': endpoint } })
  assert.equal((await get('status')).bucket, 'present')
  await post('save-settings', { changes: { 's3.bucket': null, 's3.endpoint': null } })
  assert.deepEqual(savedConfigs, [{ s3: { bucket: 'present', endpoint } }, {}])
})

test('the form can correct the option that caused a fallback', async (t) => {
  const { applyNativeRow, get, post } = await startPageHost(t)
  await applyNativeRow({ config: { maxImageBytes: -1 } })
  assert.equal((await get('status')).cause, 'config')
  await post('save-settings', { changes: { maxImageBytes: null } })
  assert.equal((await get('status')).isServing, true)
})
