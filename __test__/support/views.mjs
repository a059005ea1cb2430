// Animations with known frames, and checks of a view against sharp's rendering of the same region.

import assert from 'node:assert/strict'
import { join } from 'node:path'
import sharp from 'sharp'
import { computePsnr } from './pixels.mjs'
import { listFiles } from './stores.mjs'

export const FRAME_WIDTH = 96
export const FRAME_HEIGHT = 48
export const WHOLE_IMAGE = { relativeRegion: { left: 0, top: 0, width: 1, height: 1 } }

/** A progress bar. Each frame's bar has the length at its index in `barLengths`. */
export function createProgressAnimation(barLengths) {
  const frames = barLengths.map((barLength) => {
    const pixels = Buffer.alloc(FRAME_WIDTH * FRAME_HEIGHT * 3, 255)
    for (let y = 8; y < 40; y++) pixels.fill(0, 3 * y * FRAME_WIDTH, 3 * (y * FRAME_WIDTH + barLength))
    return pixels
  })
  const raw = {
    width: FRAME_WIDTH,
    height: FRAME_HEIGHT * frames.length,
    channels: 3,
    pageHeight: FRAME_HEIGHT,
  }
  return sharp(Buffer.concat(frames), { raw })
}

export const createProgressGif = (barLengths) =>
  createProgressAnimation(barLengths).gif({ effort: 1, dither: 0, keepDuplicateFrames: true }).toBuffer()

/** The length of the bar in a view of a whole frame of `createProgressAnimation`. */
export async function measureBar({ data }) {
  const row = await sharp(data)
    .extract({ left: 0, top: 24, width: FRAME_WIDTH, height: 1 })
    .greyscale()
    .raw()
    .toBuffer()
  return row.filter((level) => level < 128).length
}

/** Asserts that `view` shows its own `region` and `frame` of `file`. */
export async function assertViewMatches(file, view, { minDecibels = 32, label = '' } = {}) {
  const frame = await sharp(file, { page: view.frame }).autoOrient().png({ compressionLevel: 0 }).toBuffer()
  const expected = await sharp(frame)
    .extract(view.region)
    .resize(view.width, view.height, { fit: 'fill' })
    .flatten({ background: '#fff' })
    .png({ compressionLevel: 0 })
    .toBuffer()
  const decibels = await computePsnr(expected, view.data)
  assert.ok(
    decibels >= minDecibels,
    `${label} ${JSON.stringify(view.region)} of frame ${view.frame}: ${decibels} dB`,
  )
}

export const getSourcePath = (store, { attachmentId }) =>
  join(store.cacheRoot, 'sources', attachmentId.slice('sha256:'.length))

export const listSourceIds = (store) =>
  listFiles(join(store.cacheRoot, 'sources')).map((name) => `sha256:${name}`)
