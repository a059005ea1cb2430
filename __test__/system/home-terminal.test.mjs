// `erase` on a terminal, which `script` provides.

import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { test } from 'node:test'
import { CLI_PATH } from '../support/cli.mjs'
import { createImageInput, createTestHome } from '../support/homes.mjs'
import { waitUntil } from './support/system.mjs'

const ANSWERS = {
  yes: ['y\r', true],
  no: ['n\r', false],
  'a bare Enter': ['\r', false],
  'Ctrl-C': ['\x03', false],
  'Ctrl-D': ['\x04', false],
}

for (const [answer, [keys, isConfirmed]] of Object.entries(ANSWERS)) {
  test(`erase shows what it will do and asks; ${answer} ${isConfirmed ? 'erases' : 'erases nothing'}`, async (t) => {
    const { store, home, writeConversation } = createTestHome()
    const ref = await store.saveImage(createImageInput(1, 'password.png'))
    writeConversation('chat', [ref], { title: 'Log in to staging' })
    const command = `exec "$NODE" "$CLI" erase ${ref.attachmentId.slice(7, 15)}`
    const terminal = spawn('script', ['--quiet', '--return', '--command', command, '/dev/null'], {
      env: {
        ...process.env,
        SHELL: '/bin/sh',
        TERM: 'xterm',
        NODE: process.execPath,
        CLI: CLI_PATH,
        DSH_HOME: home,
      },
    })
    t.after(() => terminal.kill())
    const closed = once(terminal, 'close')
    let output = ''
    terminal.stdout.on('data', (text) => (output += text))

    await waitUntil(
      () => output,
      () => output.includes('[y/N]'),
    )
    assert.match(output, /password\.png.*Log in to staging.*cannot be undone/s)
    assert.ok(existsSync(store.imageHostPath(ref)))
    terminal.stdin.write(keys)
    const [status] = await closed
    assert.match(output, isConfirmed ? /Erased 1 object/ : /\nNothing was erased/)
    assert.deepEqual([status, existsSync(store.imageHostPath(ref))], isConfirmed ? [0, false] : [1, true])
  })
}
