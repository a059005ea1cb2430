// Saves until it is killed, and prints each returned reference.

import { writeSync } from 'node:fs'
import { createStore } from 'dsh-attachment-native'
import { saveOperations } from '../support/saves.mjs'

const { dshHome, generation } = JSON.parse(process.argv[2])
const store = createStore({ dshHome })

// Writers of the same generation save the same content, so they race.
await Promise.all(
  Object.entries(saveOperations).map(async ([kind, save]) => {
    for (let iteration = 0; ; iteration++)
      writeSync(1, `${JSON.stringify(await save(store, `${kind}-${generation}-${iteration}`))}\n`)
  }),
)
