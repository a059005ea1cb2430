// Usage: node print-normalized-ids.mjs HOME FILE...
// Prints each file's id after normalization to several sizes, and the digest of its request image.

import { hash } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { createStore } from 'dsh-attachment-native'

const [dshHome, ...files] = process.argv.slice(2)
for (const normalizedImageMaxPixels of [9000, 90_000, 400_000]) {
  const store = createStore({ dshHome, normalize: true, normalizedImageMaxPixels })
  for (const file of files) {
    const ref = await store.saveImage({ data: readFileSync(file) })
    const { data } = await store.readImageRequest(ref, { maxPixels: 300_000, maxBytes: 1 << 20 })
    console.log(ref.attachmentId, hash('sha256', data))
  }
}
