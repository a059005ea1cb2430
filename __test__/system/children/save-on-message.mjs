// For each IPC message, makes that many concurrent saves, and replies with the messages of any errors.

import { createStore } from 'dsh-attachment-native'
import { createUniqueImage } from '../support/saves.mjs'

const store = createStore(JSON.parse(process.argv[2]))

process.on('message', async (count) => {
  const saves = Array.from({ length: count }, () => store.saveImage(createUniqueImage('a')))
  const outcomes = await Promise.allSettled(saves)
  process.send(outcomes.flatMap(({ reason }) => reason?.message ?? []))
})
