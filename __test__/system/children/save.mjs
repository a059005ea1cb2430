// Runs the saves in `steps` sequentially, and prints each outcome. Markers on standard error delimit each
// save in a system call trace.

import { existsSync, readdirSync, writeSync } from 'node:fs'
import { join } from 'node:path'
import { createStore } from 'dsh-attachment-native'
import { findUnreadableRefs, saveOperations } from '../support/saves.mjs'

const { options, steps = [], read = [], uid } = JSON.parse(process.argv[2])
const store = createStore(options)
if (uid) {
  process.setgid(uid)
  process.setuid(uid)
}

const outcomes = []
for (const [kind, id] of steps) {
  writeSync(2, 'BEGIN\n')
  const outcome = await saveOperations[kind](store, id).then(
    (refs) => ({ refs }),
    ({ code, message, cause }) => ({ code, message, cause: cause?.code }),
  )
  writeSync(2, 'END\n')
  const stagingDirectory = join(store.root, 'tmp')
  outcomes.push({
    ...outcome,
    stagingFiles: existsSync(stagingDirectory) ? readdirSync(stagingDirectory) : [],
  })
}
writeSync(2, 'DONE\n')
const refs = [...read, ...outcomes.flatMap((outcome) => outcome.refs ?? [])]
console.log(JSON.stringify({ outcomes, refs, unreadable: await findUnreadableRefs(store, refs) }))
