// Seeded property tests. DSH_TEST_SCALE multiplies the number of cases.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import { crc32 } from 'node:zlib'
import sharp from 'sharp'
import { concatBytes, createWebp, JPEG_END, PNG_END } from './support/containers.mjs'
import { createPhoto, createRandom } from './support/images.mjs'
import { assertNormalized, computePsnr } from './support/pixels.mjs'
import { samples, uncommonSamples } from './support/samples.mjs'
import { assertSameBytes, createTestStore, matchError, saveNormalized } from './support/stores.mjs'

const SCALE = Number(process.env.DSH_TEST_SCALE ?? 1)
const exactStore = createTestStore()
const normalizingStore = createTestStore({ normalize: true })

/**
 * Whether `offset` is at a frame or scan boundary. An animation or progressive JPEG that is truncated there
 * and then terminated is a valid, shorter file.
 */
const isAtFrameBoundary = (data, offset) =>
  [
    [0, /^(!\xf9|ANMF|\xff\xc4)/],
    [1, /^\xff\xc4/],
    [8, /^!\xf9/],
  ].some(
    ([lookbehind, pattern]) =>
      offset >= lookbehind && pattern.test(data.toString('latin1', offset - lookbehind, offset + 4)),
  )

/** For each format: the length of its trailer, and a function that terminates a truncated file. */
const trailers = {
  jpeg: [2, (prefix) => concatBytes(prefix, JPEG_END)],
  png: [12, (prefix) => concatBytes(prefix, PNG_END)],
  gif: [4, (prefix) => concatBytes(prefix, ';')],
  webp: [0, (prefix) => createWebp([prefix.subarray(12)])],
}

for (const [name, data] of Object.entries(samples)) {
  const format = name.split('.').at(-1)

  test(`${name} is refused wherever it is truncated, with or without an end marker`, async () => {
    const [trailerLength, appendTrailer] = trailers[format]
    const randomInt = createRandom(1)
    const lastOffset = data.length - trailerLength - 1
    // Normalization accepts a PNG whose image data is whole, and whose last CRC is wrong.
    const lastDataOffset = format === 'png' ? lastOffset - 4 : lastOffset
    const randomOffsets = Array.from({ length: 150 * SCALE }, () => randomInt(lastOffset))
    for (const offset of [lastOffset, lastDataOffset, ...randomOffsets]) {
      if (isAtFrameBoundary(data, offset)) continue
      const prefix = data.subarray(0, offset)
      for (const store of offset > lastDataOffset ? [exactStore] : [exactStore, normalizingStore]) {
        for (const file of [prefix, appendTrailer(prefix)])
          await assert.rejects(
            store.validateImage({ data: file }),
            matchError('INVALID_IMAGE'),
            `truncated at ${offset}`,
          )
      }
    }
  })
}

for (const [name, data] of Object.entries({ ...samples, ...uncommonSamples })) {
  test(`an accepted mutation of ${name} reads back, and its request images pass a strict decoder`, async () => {
    const randomInt = createRandom(2)
    let acceptedCount = 0
    for (let iteration = 0; iteration < 120 * SCALE; iteration++) {
      const file = mutateBytes(data, randomInt)
      const ref = await exactStore
        .saveImage({ data: file })
        .catch((error) => assert.match(error.code, /^(INVALID_IMAGE|IMAGE_)/))
      if (!ref || ref.width * ref.height > 1e6) continue
      acceptedCount++
      assertSameBytes((await exactStore.readImage(ref)).data, file)
      await assert.doesNotReject(normalizingStore.validateImage({ data: file }), `round ${iteration}`)
      // The large budget allows passthrough, and the small one forces re-encoding.
      for (const maxPixels of [1e7, 500])
        await assertNormalized(
          await exactStore.readImageRequest(ref, { maxPixels, maxBytes: 1e7 }),
          `round ${iteration}`,
        )
    }
    assert.ok(acceptedCount > 0)
  })
}

/** Changes, inserts or removes a byte, often in the headers. A PNG's checksums are then repaired. */
function mutateBytes(data, randomInt) {
  const offset = randomInt(randomInt(2) ? data.length : Math.min(data.length, 200))
  const byte = [randomInt(256), data[offset] ^ (1 << randomInt(8)), 0, 255][randomInt(4)]
  const [added, removed] = [
    [[byte], 1],
    [[byte], 1],
    [[byte], 0],
    [[], 1],
  ][randomInt(4)]
  const file = concatBytes(data.subarray(0, offset), added, data.subarray(offset + removed))
  for (
    let start = 8, end;
    file[0] === 0x89 &&
    start + 12 <= file.length &&
    (end = start + 8 + file.readUInt32BE(start)) + 4 <= file.length;
    start = end + 4
  ) {
    file.writeUInt32BE(crc32(file.subarray(start + 4, end)), end)
  }
  return file
}

test('normalization preserves content, respects its limits and is idempotent', async () => {
  const randomInt = createRandom(3)
  const pickRandom = (...choices) => choices[randomInt(choices.length)]
  for (let iteration = 0; iteration < 60 * SCALE; iteration++) {
    const [width, height] = [0, 1].map(() => 1 + randomInt(pickRandom(3, 40, 300, 900)))
    const [format, options] = pickRandom(
      ['jpeg', {}],
      ['jpeg', { chromaSubsampling: '4:4:4' }],
      ['jpeg', { progressive: true }],
      ['png', {}],
      ['webp', {}],
      ['gif', { effort: 1 }],
    )
    const data = await createPhoto(width, height, { seed: iteration, alpha: pickRandom(false, false, true) })
      .withMetadata({ orientation: 1 + randomInt(8) })
      .toFormat(format, options)
      .toBuffer()
    const limits = {
      normalizedImageMaxPixels: 1 + randomInt(pickRandom(50, 5000, 1e6)),
      normalizedImageMaxDimension: 1 + randomInt(1000),
      normalizedImageMaxBytes: pickRandom(1500, 1e7, 1e7),
      allowWebp: pickRandom(true, false),
    }
    const label = `round ${iteration}: ${width}x${height} ${format} ${JSON.stringify(limits)}`
    const normalized = await saveNormalized(data, limits)
    await assertNormalized(normalized, label)
    assert.ok(
      normalized.width * normalized.height <= limits.normalizedImageMaxPixels &&
        normalized.bytes <= limits.normalizedImageMaxBytes,
      label,
    )
    assert.ok(Math.max(normalized.width, normalized.height) <= limits.normalizedImageMaxDimension, label)
    assertSameBytes((await saveNormalized(normalized.data, limits)).data, normalized.data, label)
    if (Math.min(normalized.width, normalized.height) < 30) continue
    const expected = await sharp(data)
      .rotate()
      .resize(normalized.width, normalized.height, { fit: 'fill', fastShrinkOnLoad: false })
      .png()
      .toBuffer()
    assert.ok((await computePsnr(expected, normalized.data)) > 26, label)
  }
})
