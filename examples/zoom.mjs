// node examples/zoom.mjs [FILE]: requests a whole image, and then its top left quarter in more detail.

import { mkdtemp, readFile, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createStore } from 'dsh-attachment-native'

const dshHome = await mkdtemp(join(tmpdir(), 'dsh-example-'))
const store = createStore({ dshHome, normalize: true })
const file = process.argv[2] ?? new URL('../docs/list.png', import.meta.url)
const ref = await store.saveImage({ data: await readFile(file) })

// A normalized image is upright, so a region uses the same coordinates as its reference.
const region = { left: 0, top: 0, width: Math.ceil(ref.width / 2), height: Math.ceil(ref.height / 2) }
const limits = { maxPixels: 640_000, maxBytes: 1 << 20 }
for (const [name, target] of Object.entries({ whole: limits, quarter: { ...limits, region } })) {
  const { mediaType, width, height, bytes } = await store.readImageRequest(ref, target)
  console.log(`${name}: ${mediaType}, ${width}x${height}, ${bytes} bytes`)
}
await rm(dshHome, { recursive: true })
