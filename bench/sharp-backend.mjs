// A sharp-based backend that normalizes and makes request images: decode, convert, decode the result, store.
// It stands in for the built-in backend of harness 0.4, which cannot be installed beside this package. Decoding
// and storing use that of 0.1.0-rc.8.

import { createHash, randomUUID } from 'node:crypto'
import { mkdir, readFile, rename, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import sharp from 'sharp'

export const NORMALIZED_LIMITS = { maxPixels: 4_194_304, maxBytes: 4 << 20 }

export function createSharpBackend(builtIn, cacheRoot) {
  async function saveImage(input) {
    const metadata = await sharp(input.data).metadata()
    if (isNormalized(metadata) && fitsLimits(metadata, NORMALIZED_LIMITS)) return builtIn.saveImage(input)
    await builtIn.validateImage(input)
    return builtIn.saveImage(await convertImage(input.data, metadata, NORMALIZED_LIMITS))
  }

  return {
    cacheRoot,
    saveImage,
    saveImages: (inputs) => Promise.all(inputs.map(saveImage)),

    async readImageRequest(ref, target) {
      const { data } = await builtIn.readImage(ref)
      const limits = { maxPixels: target.width * target.height, maxBytes: target.imageTargetBytes }
      if (fitsLimits({ ...ref, size: ref.bytes }, limits)) return { data }
      const path = join(
        cacheRoot,
        createHash('sha256')
          .update(JSON.stringify([ref.attachmentId, target]))
          .digest('hex'),
      )
      const cached = await readFile(path).catch(() => undefined)
      if (cached) return { data: cached, ...(await sharp(cached).metadata()) }
      const result = await convertImage(data, await sharp(data).metadata(), limits)
      await builtIn.validateImage(result)
      const stagingPath = `${path}.${randomUUID()}`
      await mkdir(cacheRoot, { recursive: true })
      await writeFile(stagingPath, result.data)
      await rename(stagingPath, path)
      return result
    },
  }
}

const fitsLimits = ({ width, height, size }, { maxPixels, maxBytes }) =>
  width * height <= maxPixels && size <= maxBytes

function isNormalized({ format, pages = 1, depth, space, exif, xmp, iptc, icc, comments }) {
  return (
    format !== 'gif' &&
    pages === 1 &&
    depth === 'uchar' &&
    space === 'srgb' &&
    !(exif || xmp || iptc || icc || comments)
  )
}

async function convertImage(source, { autoOrient: { width, height }, hasAlpha }, { maxPixels, maxBytes }) {
  const scale = Math.min(1, Math.sqrt(maxPixels / (width * height)))
  const pipeline = sharp(source)
    .rotate()
    .resize(Math.floor(width * scale), Math.floor(height * scale), { fit: 'inside' })
  let data
  for (const quality of [85, 75, 60]) {
    data = await (hasAlpha ? pipeline.webp({ quality, effort: 0 }) : pipeline.jpeg({ quality })).toBuffer()
    if (data.length <= maxBytes) break
  }
  return { data, mediaType: hasAlpha ? 'image/webp' : 'image/jpeg' }
}
