import { readFileSync } from 'node:fs'
import { readImage, saveImage } from 'dsh-attachment-native'

const { ref, data } = await readImage(await saveImage({ data: readFileSync('a.png') }))
console.log(process.versions.node, ref.attachmentId, data.length)
