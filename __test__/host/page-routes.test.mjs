import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { test } from 'node:test'
import { createPageClient } from '../support/page-host.mjs'
import { SQLITE_PATCH } from './support/harness.mjs'
import { startPluginHarness } from './support/page.mjs'
import { createJpegUpload } from './support/plugin.mjs'

test('the routes in a harness with SQLite logs', async (t) => {
  const { web, store, createConversation } = await startPluginHarness(t, { homePatch: SQLITE_PATCH })
  const sessionId = await createConversation('Chat', [await createJpegUpload(1)])
  const ids = (await store.list()).map(({ attachmentId }) => attachmentId)
  const client = createPageClient(web.url, { cookie: web.cookie })

  await t.test('a request without credentials, or from another origin, is rejected', async () => {
    for (const [headers, expectedStatus] of [
      [{}, 401],
      [{ cookie: web.cookie, origin: 'http://127.0.0.1:1' }, 403],
    ]) {
      const { request } = createPageClient(web.url, headers)
      assert.equal((await request(`preview?id=${ids[0]}`)).status, expectedStatus)
      assert.equal((await request('erase', { ids, confirmed: ids })).status, expectedStatus)
    }
    assert.equal((await client.request(`erase?ids=${ids[0]}&confirmed=${ids[0]}`)).status, 404)
    assert.equal((await client.request(`preview?id=${ids[0]}`)).status, 200)
  })

  await t.test("scans leave the harness's SQLite locks in place", async () => {
    // Each line of /proc/locks starts with its index.
    const readLocks = () =>
      readFileSync('/proc/locks', 'utf8')
        .split('\n')
        .filter((line) => line.includes(` ${web.pid} `))
        .map((line) => line.replace(/^\d+: /, ''))
    const locksBefore = readLocks().filter((lock) => /^POSIX.* READ /.test(lock))
    assert.notDeepEqual(locksBefore, [])
    assert.equal((await client.post('gallery', { rescan: true })).rows[0].group, sessionId)
    for (const route of ['check', 'plan-cleanup', 'plan-erase']) await client.post(route, { ids })
    assert.deepEqual(new Set(locksBefore).difference(new Set(readLocks())), new Set())
    assert.equal((await web.runTurn(sessionId)).images.length, 1)
  })
})
