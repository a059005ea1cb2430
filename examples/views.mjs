// node examples/views.mjs [FILE]: saves an image, and then reads the detail that the stored image lost.

import { mkdtemp, readFile, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createStore } from 'dsh-attachment-native'

const dshHome = await mkdtemp(join(tmpdir(), 'dsh-example-'))
// The limit is low so that the sample image is downscaled too.
const store = createStore({ dshHome, normalize: true, normalizedImageMaxPixels: 100_000 })
const file = process.argv[2] ?? new URL('../docs/list.png', import.meta.url)
const ref = await store.saveImage({ data: await readFile(file) })
console.log(`stored: ${ref.width}x${ref.height}`)

const { width, height, viewCount, views } = await store.viewImage(ref)
console.log(`source: ${width}x${height}, ${views.length} of ${viewCount} views`)
const centre = await store.viewImage(ref, {
  relativeRegion: { left: 0.25, top: 0.25, width: 0.5, height: 0.5 },
})
for (const { mediaType, data, frame, region } of [...views, ...centre.views])
  console.log(`${mediaType}, ${data.length} bytes, frame ${frame}:`, region)
await rm(dshHome, { recursive: true })
