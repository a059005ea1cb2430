import assert from 'node:assert/strict'
import { test } from 'node:test'
import { createImageInput, getSortedIds } from './support/homes.mjs'
import { startPageHost } from './support/page-host.mjs'

test('/attachments lists only the current conversation, one object on each line', async (t) => {
  const { store, writeConversation, runCommand } = await startPageHost(t)
  const [own, other] = await store.saveImages([createImageInput(1), createImageInput(2, 'other.png')])
  writeConversation('chat-1', [{ ...own, name: 'a.png\nb\tc.png' }])
  writeConversation('chat-10', [other])

  const { kind, text } = await runCommand('chat-1', ' ')
  assert.equal(kind, 'success')
  const [heading, ...lines] = text.split('\n')
  assert.equal(heading, '1 attachment in this conversation')
  assert.deepEqual(lines.slice(0, -1), [
    `${own.attachmentId}\ta.png\u{FFFD}b\u{FFFD}c.png\t40×40, ${own.bytes} B`,
  ])
  assert.deepEqual(await runCommand('new', ''), {
    kind: 'success',
    text: 'This conversation has no attachments.',
  })
})

test('/attachments erase asks first, and erases only on the answer Erase', async (t) => {
  const host = await startPageHost(t)
  const { store, writeConversation, runCommand, questions } = host
  const [secret, kept] = await store.saveImages([createImageInput(1, '![a](b).png'), createImageInput(2)])
  writeConversation('chat', [secret, kept], { title: 'Login' })
  const input = ` erase ${secret.attachmentId.slice(7, 19)}`

  for (host.answer of [undefined, 'Cancel'])
    assert.equal((await runCommand('chat', input)).text, 'Nothing was erased.')
  assert.equal((await store.list()).length, 2)
  assert.ok(questions[0].detail.includes('!&#91;a&#93;(b).png'), questions[0].detail)
  assert.match(questions[0].detail, /Login[^]*Out of reach/)

  host.answer = 'Erase'
  assert.equal(
    (await runCommand('chat', input)).text,
    `Erased 1 attachment.\n${secret.attachmentId}\t![a](b).png`,
  )
  assert.deepEqual(getSortedIds(await store.list()), [kept.attachmentId])
})

test('/attachments reports bad input and a fallback as errors, and asks nothing', async (t) => {
  const { runCommand, applyNativeRow, questions } = await startPageHost(t)
  async function assertError(input, message) {
    const { kind, text } = await runCommand('chat', input)
    assert.equal(kind, 'error', input)
    assert.match(text, message)
  }
  for (const input of ['erase', 'delete 12345678', 'erase 12345678 12345679'])
    await assertError(input, /^Usage/)
  await assertError('erase 12345678', /12345678/)
  await assertError('erase ../objects', /\bid\b/)
  await applyNativeRow({ disabled: true })
  await assertError('', /is not serving/)
  assert.deepEqual(questions, [])
})

test('/attachments uses the language of the page', async (t) => {
  const { post, commands, runCommand } = await startPageHost(t)
  await post('set-language', { language: 'zh-CN' })
  assert.match(commands.get('attachments').description, /附件/)
  assert.equal((await runCommand('chat', '')).text, '此对话没有附件。')
})
