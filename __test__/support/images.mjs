// Generates seeded synthetic photos and screenshots as sharp pipelines.

import sharp from 'sharp'

/** Returns a seeded generator of integers in [0, limit). */
export function createRandom(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b1) | 1
  return (limit) => {
    state ^= state << 13
    state ^= state >>> 17
    state ^= state << 5
    return Math.floor(((state >>> 0) / 2 ** 32) * limit)
  }
}

export const fromPixels = (data, width, height, channels) =>
  sharp(data, { raw: { width, height, channels }, limitInputPixels: false })

/** Incompressible samples. */
export function createNoise(width, height, { channels = 3, seed = 1 } = {}) {
  const randomInt = createRandom(seed)
  const data = Buffer.alloc(width * height * channels)
  for (let index = 0; index < data.length; index++) data[index] = randomInt(256)
  return fromPixels(data, width, height, channels)
}

/** Smooth colour gradients, multi-scale brightness variation and light sensor noise. */
export function createPhoto(width, height, { seed = 1, alpha = false } = {}) {
  const randomInt = createRandom(seed)
  const createWave = (length, amplitude, period) => {
    const phase = randomInt(628) / 100
    const modulationPeriod = period * (1.3 + randomInt(100) / 100)
    return Float32Array.from(
      { length },
      (_, index) => amplitude * Math.sin(phase + index / period + 2 * Math.sin(index / modulationPeriod)),
    )
  }
  const colourPeriod = Math.max(width, height) / 9
  const [redX, blueX, coarseX, fineX] = [
    [50, colourPeriod],
    [50, colourPeriod],
    [6, 37],
    [4, 2.3],
  ].map((parameters) => createWave(width, ...parameters))
  const [greenY, blueY, coarseY, fineY] = [
    [40, colourPeriod],
    [20, colourPeriod],
    [6, 29],
    [4, 2.9],
  ].map((parameters) => createWave(height, ...parameters))
  const channels = alpha ? 4 : 3
  const data = new Uint8ClampedArray(width * height * channels)
  for (let y = 0, index = 0; y < height; y++) {
    for (let x = 0; x < width; x++, index += channels) {
      const brightness =
        122 + coarseX[x] * coarseY[y] + fineX[(x + (y >> 2)) % width] * fineY[y] + randomInt(9)
      data[index] = brightness + redX[x]
      data[index + 1] = brightness + greenY[y]
      data[index + 2] = brightness + blueX[x] + blueY[y]
      if (alpha) data[index + 3] = 2000 * (0.48 - Math.hypot(x / width - 0.5, y / height - 0.5))
    }
  }
  return fromPixels(data, width, height, channels)
}

/** Solid panels and lines of synthetic glyphs. `alpha` adds a transparent margin. */
export function createScreenshot(width, height, options = {}) {
  return fromPixels(renderScreenPixels(width, height, options), width, height, options.alpha ? 4 : 3)
}

/** Opaque strokes on a transparent background. Every pixel has the grey level `textColour`. */
export function createTransparentText(width, height, textColour) {
  const data = Buffer.alloc(width * height * 4, textColour)
  for (let index = 0; index < width * height; index++) {
    const x = index % width
    const y = Math.floor(index / width)
    data[index * 4 + 3] = x % 16 >= 10 && y % 20 >= 8 ? 255 : 0
  }
  return fromPixels(data, width, height, 4)
}

/** A screen recording in which each frame has more lines of text. */
export function createScreenRecording(width, height, frameCount, { seed = 1 } = {}) {
  const frameBuffers = Array.from({ length: frameCount }, (_, frame) =>
    renderScreenPixels(width, height, { seed, textFraction: (frame + 1) / frameCount }),
  )
  return sharp(Buffer.concat(frameBuffers), {
    raw: { width, height: height * frameCount, channels: 3, pageHeight: height },
  })
}

function renderScreenPixels(width, height, { seed = 1, alpha = false, textFraction = 1 }) {
  const randomInt = createRandom(seed)
  const channels = alpha ? 4 : 3
  const data = Buffer.alloc(width * height * channels)
  const margin = alpha ? Math.ceil(width / 40) : 0
  const setPixel = (x, y, colour) => data.set(colour, (y * width + x) * channels)
  const toOpaquePixel = (...colour) => Buffer.from(alpha ? [...colour, 255] : colour)
  const page = toOpaquePixel(250, 250, 250)
  const sidebar = toOpaquePixel(228, 232, 240)
  for (let y = margin; y < height - margin; y++) {
    const getOffset = (x) => (y * width + x) * channels
    data
      .fill(page, getOffset(margin), getOffset(width - margin))
      .fill(sidebar, getOffset(margin), getOffset(Math.max(margin, width >> 3)))
  }
  const textColours = [
    [30, 30, 36],
    [20, 80, 190],
    [170, 40, 60],
  ].map((textColour) =>
    [0.4, 0.75, 1].map((coverage) =>
      toOpaquePixel(...textColour.map((value) => 250 + (value - 250) * coverage)),
    ),
  )
  const glyphs = Array.from({ length: 40 }, () => Array.from({ length: 7 * 11 }, () => randomInt(7)))
  const bottom = (height - margin - 11) * textFraction
  for (let top = margin + 2; top < bottom; top += 24) {
    const textColour = textColours[randomInt(3)]
    const end = randomInt(width - margin - 7)
    for (let left = margin + 2; left < end; left += randomInt(6) ? 9 : 18) {
      glyphs[randomInt(40)].forEach(
        (coverageIndex, index) =>
          coverageIndex < 3 &&
          setPixel(left + (index % 7), top + Math.floor(index / 7), textColour[coverageIndex]),
      )
    }
  }
  return data
}
