// Benchmark inputs, loaded from a directory or generated, each with a category.

import { readdir, readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { inspectImage } from 'dsh-attachment-native'
import sharp from 'sharp'
import { createPhoto, createScreenRecording, createScreenshot } from '../__test__/support/images.mjs'

export const ANIMATED_WEBP = 'animated WebP'

const addCameraExif = (image) => image.withExif({ IFD0: { Make: 'Bench' } })

export const inputGenerators = {
  'photo-vga.jpg': () => addCameraExif(createPhoto(640, 480)).jpeg({ quality: 92 }),
  'photo-3mp.jpg': () => addCameraExif(createPhoto(2048, 1536)).jpeg({ quality: 92 }),
  'photo-12mp-rotated.jpg': () =>
    createPhoto(4032, 3024).withMetadata({ orientation: 6 }).jpeg({ quality: 90 }),
  'photo-12mp-p3.jpg': () =>
    addCameraExif(createPhoto(4032, 3024)).withIccProfile('p3').jpeg({ quality: 90 }),
  'photo-48mp.jpg': () => addCameraExif(createPhoto(8000, 6000)).jpeg({ quality: 90 }),
  'photo-64mp.jpg': () => addCameraExif(createPhoto(9248, 6920)).jpeg({ quality: 90 }),
  'progressive-1mp.jpg': () => createPhoto(1280, 853).jpeg({ mozjpeg: true, quality: 85 }),
  'progressive-12mp.jpg': () => createPhoto(4000, 3000).jpeg({ progressive: true, quality: 88 }),
  'icon-32.png': () => createPhoto(32, 32, { alpha: true }).png(),
  'icon-256.png': () => createPhoto(256, 256, { alpha: true }).png(),
  'photo-2mp.png': () => createPhoto(1600, 1200).png({ adaptiveFiltering: true }),
  'screen-1080p.png': () => createScreenshot(1920, 1080).png({ adaptiveFiltering: true }),
  'screen-retina-window.png': () => createScreenshot(2880, 1800, { alpha: true }).withIccProfile('p3').png(),
  'screen-5k.png': () => createScreenshot(5120, 2880).png(),
  'screen-64mp.png': () => createScreenshot(8000, 8000).png({ adaptiveFiltering: true }),
  'recording.gif': () => createScreenRecording(1280, 720, 40).gif({ effort: 1 }),
  'photo.gif': () => createPhoto(800, 600).gif({ effort: 1 }),
  'photo-1mp.webp': () => createPhoto(1200, 800).webp(),
  'photo-12mp.webp': () => createPhoto(4000, 3000).webp({ effort: 2 }),
  'screen-lossless.webp': () => createScreenshot(2560, 1440).webp({ lossless: true }),
  'photo-lossless.webp': () => createPhoto(1024, 768).webp({ lossless: true, effort: 2 }),
  'recording.webp': () => createScreenRecording(960, 540, 20).webp({ effort: 2 }),
}

/** Loads the images whose names match `pattern` from `directory`, or generates them if it is undefined. */
export async function loadInputs(directory, pattern) {
  const inputs = []
  for (const name of directory ? (await readdir(directory)).toSorted() : Object.keys(inputGenerators)) {
    if (!/\.(png|jpe?g|webp|gif)$/i.test(name) || !pattern.test(name)) continue
    const data = await (directory ? readFile(join(directory, name)) : inputGenerators[name]().toBuffer())
    const metadata = await sharp(data).metadata()
    inputs.push({
      name,
      data,
      mediaType: `image/${metadata.format}`,
      metadata,
      category: getCategory(data, metadata),
    })
  }
  return inputs
}

/** Loads the files of `directory` that are in a converted format. Their category is the format's name. */
export async function loadConvertedInputs(directory, pattern) {
  const inputs = []
  for (const name of (await readdir(directory)).toSorted()) {
    if (!/\.(hei[cf]|avif|bmp|tiff?|ico|jxl)$/i.test(name) || !pattern.test(name)) continue
    const data = await readFile(join(directory, name))
    inputs.push({ name, data, category: (await inspectImage({ data })).format })
  }
  return inputs
}

/** Whether `sample` is a still image of a screen, by its category or its name. */
export const isScreenshot = ({ name, category }) => category === 'PNG screenshot' || /screenshot/.test(name)

function getCategory(data, { format, width, height, pages, isProgressive }) {
  if (format === 'jpeg') return isProgressive ? 'progressive JPEG' : 'baseline JPEG'
  if (format === 'gif') return 'GIF'
  if (format === 'webp')
    return pages > 1 ? ANIMATED_WEBP : data.includes('VP8L') ? 'lossless WebP' : 'lossy WebP'
  if (width === height && width <= 1024) return 'PNG icon'
  return data.length > 0.8 * width * height ? 'PNG photo' : 'PNG screenshot'
}
