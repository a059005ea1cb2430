// libjpeg-turbo, through sharp, for the Rust tests of the JPEG codec.
//   node libjpeg.mjs draw OPTIONS > file    node libjpeg.mjs decode < file > rgb

import { buffer } from 'node:stream/consumers'
import sharp from 'sharp'
import { createPhoto } from './images.mjs'

const [command, json = '{}'] = process.argv.slice(2)
const { width, height, ...options } = JSON.parse(json)
const image =
  command === 'draw'
    ? createPhoto(width, height).jpeg(options)
    : sharp(await buffer(process.stdin), { failOn: 'warning' }).raw()
process.stdout.write(await image.toBuffer())
