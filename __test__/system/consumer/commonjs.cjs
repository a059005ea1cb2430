const { readFileSync } = require('node:fs')
const { readImage, saveImage } = require('dsh-attachment-native')

saveImage({ data: readFileSync('a.png') })
  .then(readImage)
  .then(({ ref, data }) => console.log(process.versions.node, ref.attachmentId, data.length))
