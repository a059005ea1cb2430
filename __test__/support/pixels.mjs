// Checks output images with sharp, as an independent decoder.

import assert from 'node:assert/strict'
import sharp from 'sharp'

export const decodeRgba = (data) =>
  sharp(data, { failOn: 'error' }).toColourspace('srgb').ensureAlpha().raw().toBuffer()

export async function readPixel(data, x, y) {
  const offset = (y * (await sharp(data).metadata()).width + x) * 4
  return [...(await decodeRgba(data)).subarray(offset, offset + 4)]
}

/** The peak signal-to-noise ratio of two files in dB, after flattening on grey. */
export async function computePsnr(first, second) {
  const [a, b] = await Promise.all(
    [first, second].map((data) =>
      sharp(data).flatten({ background: '#888' }).toColourspace('srgb').raw().toBuffer(),
    ),
  )
  assert.equal(a.length, b.length)
  let squaredError = 0
  for (let offset = 0; offset < a.length; offset++) squaredError += (a[offset] - b[offset]) ** 2
  return 10 * Math.log10((255 ** 2 * a.length) / squaredError)
}

/** The difference between the 98th and 2nd percentiles of the green channel, ignoring alpha. */
export async function measureContrast(data) {
  const levels = (await sharp(data).removeAlpha().extractChannel(1).raw().toBuffer()).toSorted()
  return levels[Math.floor(levels.length * 0.98)] - levels[Math.floor(levels.length * 0.02)]
}

export function assertNear(actual, expected, tolerance) {
  assert.ok(
    expected.every((value, index) => Math.abs(actual[index] - value) <= tolerance),
    `${actual} is not near ${expected}`,
  )
}

/**
 * Asserts that `image.data` is one upright 8-bit sRGB frame with no metadata, and matches `image`'s fields.
 */
export async function assertNormalized(image, label = '') {
  const {
    format,
    width,
    height,
    depth,
    space,
    pages = 1,
    hasAlpha,
    ...rest
  } = await sharp(image.data).metadata()
  const metadata = ['exif', 'xmp', 'iptc', 'icc', 'orientation', 'comments'].filter(
    (key) => rest[key] !== undefined,
  )
  assert.deepEqual(
    {
      label,
      mediaType: `image/${format}`,
      width,
      height,
      bytes: image.data.length,
      depth,
      space,
      pages,
      hasAlpha,
      metadata,
    },
    {
      label,
      mediaType: image.mediaType,
      width: image.width,
      height: image.height,
      bytes: image.bytes,
      depth: 'uchar',
      space: 'srgb',
      pages: 1,
      hasAlpha: image.hasAlpha ?? hasAlpha,
      metadata: [],
    },
  )
  assert.notEqual(format, 'gif')
  await assert.doesNotReject(sharp(image.data, { failOn: 'warning' }).raw().toBuffer(), label)
}

/** Asserts that `image` is within 0.5 dB of sharp's output for `source`, and at most 10% larger, or 15% as PNG. */
export async function assertQualityMatchesSharp(source, image, label) {
  const { decibels, gain, sizeRatio } = await compareWithSharp(source, image)
  assert.ok(
    sizeRatio <= (image.mediaType === 'image/png' ? 1.15 : 1.1),
    `${label}: ${sizeRatio} times sharp's bytes`,
  )
  // A PNG differs from sharp's only by rounding in the colour conversion.
  assert.ok(
    image.mediaType === 'image/png' ? decibels >= 50 : gain >= -0.5,
    `${label}: ${decibels} dB, ${gain} over sharp's`,
  )
}

/**
 * Returns an output's PSNR against a Lanczos 3 resize, and its PSNR gain and size ratio relative to sharp.
 */
export async function compareWithSharp(source, { data, width, height, mediaType }) {
  const resizeImage = (image) => image.resize(width, height, { fit: 'fill' })
  const format = mediaType.slice('image/'.length)
  const sharpOutput = await resizeImage(sharp(source).rotate())
    .toFormat(format, format === 'png' ? {} : { quality: 85 })
    .toBuffer()
  // Decode first, to bypass sharp's JPEG shrink-on-load.
  const { data: pixels, info } = await sharp(source).rotate().raw().toBuffer({ resolveWithObject: true })
  const { premultiplied: _, ...raw } = info
  const reference = await resizeImage(sharp(pixels, { raw })).png({ compressionLevel: 0 }).toBuffer()
  const decibels = await computePsnr(reference, data)
  return {
    decibels,
    gain: decibels - (await computePsnr(reference, sharpOutput)),
    sizeRatio: data.length / sharpOutput.length,
  }
}

/**
 * Compares `data` with the baseline, a 4:2:0 JPEG at quality 85 of the image `reference`. Returns the ratio of
 * their lengths, and the difference of their PSNRs in dB.
 */
export async function compareWithBaseline(reference, data) {
  const baseline = await sharp(reference).toColourspace('srgb').jpeg({ quality: 85 }).toBuffer()
  const [psnr, baselinePsnr] = await Promise.all([data, baseline].map((file) => computePsnr(reference, file)))
  return { byteRatio: data.length / baseline.length, gain: psnr - baselinePsnr }
}
