// Saves a stream of `mib` MiB, reads it back through a store with `readOptions`, and prints the resource
// usage of each.

import { createHash } from 'node:crypto'
import { createStore } from 'dsh-attachment-native'
import { measureUsage } from '../support/memory.mjs'

const { options, readOptions = options, mib } = JSON.parse(process.argv[2])
const sentHash = createHash('sha256')
const receivedHash = createHash('sha256')

async function* generateChunks() {
  const chunk = Buffer.alloc(64 << 10, 'a file')
  for (let index = 0; index < mib * 16; index++) {
    chunk.writeUInt32BE(index)
    sentHash.update(chunk)
    yield chunk
  }
}

const save = await measureUsage(() => createStore(options).saveFileStream({ data: generateChunks() }))
const read = await measureUsage(async () => {
  for await (const chunk of createStore(readOptions).readFileStream(save.result)) receivedHash.update(chunk)
})
console.log(
  JSON.stringify({
    save,
    read,
    digests: [sentHash, receivedHash].map((hash) => `sha256:${hash.digest('hex')}`),
  }),
)
