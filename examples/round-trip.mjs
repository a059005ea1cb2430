// npm start [-- image]: saves an image to a temporary home, reads it back and prints its reference.

import { mkdtemp, readFile, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import { createStore } from 'dsh-attachment-native'
import { samplePng } from './sample-image.mjs'

const file = process.argv[2]
const dshHome = await mkdtemp(join(tmpdir(), 'dsh-example-'))
try {
  // npm runs scripts in the package's directory, and sets INIT_CWD to the user's.
  const data = file ? await readFile(resolve(process.env.INIT_CWD ?? '.', file)) : samplePng
  const store = createStore({ dshHome })
  const ref = await store.saveImage({ data, name: file ?? 'dot.png' })
  const stored = await store.readImage(ref)
  console.log(JSON.stringify(ref, null, 2))
  console.log(
    `Read back ${stored.data.length} bytes, ${data.equals(stored.data) ? 'identical' : 'different'}.`,
  )
} catch (error) {
  console.error(`${error.code}: ${error.message}`)
  process.exitCode = 1
} finally {
  await rm(dshHome, { recursive: true })
}
