// Maintenance by root, as under `sudo`, in a home that another user owns.

import assert from 'node:assert/strict'
import { lstatSync, readdirSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'node:test'
import { runCli } from '../support/cli.mjs'
import { createImageInput, createTestHome, setAllFileAges } from '../support/homes.mjs'
import { writeProfile } from '../support/logs.mjs'
import { createTempDirectory, listFiles, replaceFile } from '../support/stores.mjs'
import { runCommand } from './support/system.mjs'

const OWNER = '12345:23456'

test("every file and directory that root creates gets the store's owner", async () => {
  const { store, home, writeConversation } = createTestHome()
  const [secret, missing, damaged] = await store.saveImages(
    [1, 2, 3, 4].map((number) => createImageInput(number)),
  )
  const file = await store.saveFile({ data: Buffer.from('a file'), name: 'a.txt' })
  writeConversation('chat', [secret, missing, damaged, file])
  rmSync(store.imageHostPath(missing))
  rmSync(join(store.root, 'files'), { recursive: true })
  replaceFile(store.imageHostPath(damaged), 'damaged')
  setAllFileAges(store.root, 40)
  runCommand(['chown', '-R', OWNER, home])

  for (const args of [
    ['gc', '--apply'],
    ['doctor', '--repair'],
    ['erase', secret.attachmentId, '--yes'],
    ['save', '-'],
    ['list', '--html', join(home, 'images.html')],
  ])
    assert.equal(runCli([...args, '--home', home], { input: createImageInput(5).data }).status, 0, args[0])
  const directories = new Set(listFiles(store.root).map((path) => path.split('/')[0]))
  assert.ok(directories.isSupersetOf(new Set(['trash', 'erased', 'unavailable', 'files', 'gc.lock'])))
  const hasOtherOwner = (path) => `${lstatSync(path).uid}:${lstatSync(path).gid}` !== OWNER
  assert.deepEqual(
    readdirSync(home, { recursive: true }).filter((path) => hasOtherOwner(join(home, path))),
    [],
  )
})

test("erase refuses a dshHome that starts with ~ in another user's home", async () => {
  const { store, home } = createTestHome()
  const { attachmentId } = await store.saveImage(createImageInput(1))
  writeProfile(home, 'web', [{ id: 'attachment-native', config: { dshHome: '~/media' } }])
  const env = { ...process.env, HOME: createTempDirectory() }
  await createTestHome({ dshHome: join(env.HOME, 'media') }).store.saveImage(createImageInput(2))
  const runErase = () => runCli(['erase', attachmentId, '--yes', '--home', home], { env })
  runCommand(['chown', '-R', OWNER, home])
  assert.match(runErase().stderr, /Nothing was erased.*belongs to another user/)
  runCommand(['chown', '-R', OWNER, env.HOME])
  assert.equal(runErase().status, 0)
})
