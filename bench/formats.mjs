// Times a normalizing save of each HEIC, AVIF, BMP, TIFF, ICO and JPEG XL file, against a peer that produces
// the same size and format. The peer is sharp if it reads the file, and otherwise the `vips` command, which
// must have libheif, libjxl and ImageMagick.

import { execFile } from 'node:child_process'
import { mkdtempDisposableSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { promisify } from 'node:util'
import sharp from 'sharp'
import { opaqueFixtures } from '../__test__/support/converted.mjs'
import { createNativeBackends } from './backends.mjs'
import { BASELINE_BUILD } from './builds.mjs'
import { measureInterleaved } from './timing.mjs'
import { createContenders, measureEachFile } from './workloads.mjs'

/** A tiny fixture of each format, for timing the startup of `vips`. */
const TINY_FIXTURES = {
  heic: 'plain.heic',
  avif: 'plain.avif',
  bmp: 'top-down.bmp',
  tiff: 'lzw.tiff',
  ico: 'palette.ico',
  jxl: 'lossy.jxl',
}
/** Shorter times are within the noise of process startup. */
const MIN_VIPS_MS = 5

function convertWithSharp(data, { width, height, type }) {
  const resized = sharp(data).rotate().resize(width, height, { fit: 'fill' })
  return resized.toFormat(type, type === 'png' ? {} : { quality: 85 }).toBuffer()
}

function convertWithVips(path, { width, height, type }) {
  const output = `${path}.${type}[strip${type === 'png' ? '' : ',Q=85'}]`
  const flags = ['--height', height, '--size', 'down', '--export-profile', 'srgb']
  // sharp sets VIPSHOME to its own directory, where vips would not find its loaders.
  const { VIPSHOME: _, ...env } = process.env
  return promisify(execFile)('vips', ['thumbnail', path, output, width, ...flags], { env })
}

/** Returns nothing if the peer is `vips`, and that is missing or too quick to time. */
async function compareWithPeer({ name, data, category: format }, stores, directory) {
  const ref = await stores.store.saveImage({ data })
  const result = { ...ref, type: ref.mediaType.replace('image/', '') }
  const measureWithPeers = (peers) =>
    measureInterleaved(
      { ...createContenders(stores, (store) => store.saveImage({ data })), ...peers },
      (contender) => contender in stores && rmSync(stores[contender].imageHostPath(ref), { force: true }),
    )
  if (BASELINE_BUILD) return measureWithPeers({})
  if (await convertWithSharp(data, result).catch(() => false))
    return measureWithPeers({ peer: () => convertWithSharp(data, result) })

  const [path, tinyPath] = [name, TINY_FIXTURES[format]].map((fileName) => join(directory, fileName))
  writeFileSync(path, data)
  writeFileSync(tinyPath, opaqueFixtures[TINY_FIXTURES[format]])
  const startupError = await convertWithVips(tinyPath, result).catch((error) => error)
  if (startupError instanceof Error) return console.error(`Skipping ${name}: ${startupError.message.trim()}`)
  const { startup, peer, ...times } = await measureWithPeers({
    startup: () => convertWithVips(tinyPath, result),
    peer: () => convertWithVips(path, result),
  })
  const wall = peer.wall - startup.wall
  return wall < MIN_VIPS_MS ? undefined : { ...times, peer: { wall } }
}

async function measureConversion(inputs) {
  // sharp writes nothing, so the stores are on tmpfs.
  using tempDirectory = mkdtempDisposableSync('/dev/shm/dsh-bench-')
  const stores = await createNativeBackends(tempDirectory.path, { normalize: true })
  sharp.cache(false)
  try {
    return await measureEachFile(inputs, (input) => compareWithPeer(input, stores, tempDirectory.path))
  } finally {
    sharp.cache(true)
  }
}

const isTiffOrJxl = ({ category }) => category === 'tiff' || category === 'jxl'

export const formatWorkloads = {
  tiffJxl: ({ convertedInputs }) => measureConversion(convertedInputs.filter(isTiffOrJxl)),
  otherFormats: ({ convertedInputs }) =>
    measureConversion(convertedInputs.filter((input) => !isTiffOrJxl(input))),
}
