// Saves `copies` copies of a file in one batch, and prints the outcome and resource usage.

import { readFileSync } from 'node:fs'
import { createStore } from 'dsh-attachment-native'
import { measureUsage } from '../support/memory.mjs'

const { options, file, copies = 1 } = JSON.parse(process.argv[2])
const store = createStore(options)
const inputs = Array(copies).fill({ data: readFileSync(file) })
console.log(
  JSON.stringify(
    await measureUsage(() =>
      store.saveImages(inputs).then(
        () => 'saved',
        (error) => `${error.code}: ${error.message}`,
      ),
    ),
  ),
)
