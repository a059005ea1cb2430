// AVIF animations and HEVC image sequences.

import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { test } from 'node:test'
import { inspectImage } from 'dsh-attachment-native'
import sharp from 'sharp'
import { concatBytes, toBE32 } from './support/containers.mjs'
import { av1Tracks, heifItems, readEncodedFixture } from './support/converted.mjs'
import { createBox, createFullBox, extractCodedItem } from './support/heif.mjs'
import { createSequence, repeatItem } from './support/heif-sequences.mjs'
import { createNoise } from './support/images.mjs'
import {
  assertCellColours,
  COLOURS,
  createQuadrants,
  HEIGHT,
  TRANSLUCENT_COLOURS,
  WIDTH,
} from './support/quadrants.mjs'
import { createTestStore, matchError, saveNormalized } from './support/stores.mjs'
import { getSourcePath } from './support/views.mjs'

const store = createTestStore({ normalize: true })
const [colourTrack, alphaTrack] = av1Tracks
const rotateColours = (colours, count) => [...colours.slice(count), ...colours.slice(0, count)]
const blendWithWhite = ([red, green, blue, alpha]) =>
  [red, green, blue].map((value) => 255 - ((255 - value) * alpha) / 255)
const assertRejected = (data, message) =>
  assert.rejects(store.validateImage({ data }), matchError('INVALID_IMAGE', message))
const encodeItem = async (image) => extractCodedItem(await image.avif({ effort: 0 }).toBuffer())

test('a sequence with no still image is saved as its first frame', async () => {
  await assertCellColours(await saveNormalized(createSequence(colourTrack)))
  await assertCellColours(await saveNormalized(createSequence(colourTrack, alphaTrack)), TRANSLUCENT_COLOURS)
  await assertCellColours(await saveNormalized(createSequence(repeatItem(heifItems.heic, 3))))
  const emptyMetaBox = createFullBox('meta', 0, createFullBox('hdlr', 0, toBE32(0), 'pict', Buffer.alloc(13)))
  await assertCellColours(await saveNormalized(concatBytes(createSequence(colourTrack), emptyMetaBox)))
})

test('thumbnail, audio and depth tracks are skipped', async () => {
  const thumbnail = { ...colourTrack, samples: [Buffer.from('damaged')], references: { thmb: 3 } }
  const audio = { kind: 'mp4a', handler: 'soun', samples: [Buffer.from('audio')], properties: [] }
  const depthType = createFullBox('auxi', 0, 'urn:mpeg:mpegB:cicp:systems:auxiliary:depth\0')
  const depth = { ...alphaTrack, references: { auxl: 3 }, properties: [alphaTrack.properties[0], depthType] }
  await assertCellColours(await saveNormalized(createSequence(thumbnail, audio, colourTrack, depth)))
})

test("a track's matrix rotates and mirrors it", async () => {
  const cases = [
    { matrix: [0, 1, -1, 0], order: [2, 0, 3, 1] },
    { matrix: [-1, 0, 0, -1], order: [3, 2, 1, 0] },
    { matrix: [0, -1, 1, 0], order: [1, 3, 0, 2] },
    { matrix: [-1, 0, 0, 1], order: [1, 0, 3, 2] },
    { matrix: [1, 0, 0, -1], order: [2, 3, 0, 1] },
    { matrix: [0, 1, 1, 0], order: [0, 2, 1, 3] },
  ]
  for (const { matrix, order } of cases)
    await assertCellColours(
      await saveNormalized(createSequence({ ...colourTrack, matrix })),
      order.map((index) => COLOURS[index]),
      matrix[0] === 0 ? { width: HEIGHT, height: WIDTH } : {},
    )
})

test('a blank first frame is replaced by the first that is not blank', async () => {
  const items = await Promise.all(
    [Array(4).fill([0, 0, 0]), COLOURS].map((colours) => encodeItem(createQuadrants(colours))),
  )
  const data = createSequence({ ...items[0], samples: items.map((item) => item.data) })
  await assertCellColours(await saveNormalized(data), COLOURS, { tolerance: 8 })
})

test('the views of an AVIF animation are its frames, with or without a still image', async () => {
  for (const data of [readEncodedFixture('animated.avif'), createSequence(colourTrack, alphaTrack)]) {
    assert.equal((await inspectImage({ data })).frames, 4)
    const ref = await store.saveImage({ data })
    const { frameCount, views } = await store.viewImage(ref)
    assert.deepEqual([frameCount, views.map((view) => view.frame)], [4, [0, 1, 2, 3]])
    const [thirdFrame] = (await store.viewImage(ref, { frame: 2 })).views
    for (const view of [...views, thirdFrame])
      await assertCellColours(view, rotateColours(TRANSLUCENT_COLOURS, view.frame).map(blendWithWhite), {
        tolerance: 8,
      })
  }
})

test("a sequence's source has no location, names or audio", async () => {
  const SECRET = 'CONFIDENTIAL-NOTE'
  const location = createBox('udta', createBox('\xa9xyz', [0, 18, 0x15, 0xc7], '+48.8584+002.2945/'))
  const audio = {
    kind: 'mp4a',
    handler: 'soun',
    samples: [Buffer.from(SECRET)],
    properties: [],
    name: SECRET,
  }
  const smallStore = createTestStore({ normalize: true, normalizedImageMaxPixels: 200 })
  for (const track of [colourTrack, repeatItem(heifItems.heic, 2)]) {
    const data = createSequence(
      {
        ...track,
        name: SECRET,
        properties: [...track.properties, createBox('udes', SECRET)],
        extraBoxes: [location],
      },
      audio,
    )
    assert.equal((await inspectImage({ data })).hasLocation, true)
    const ref = await smallStore.saveImage({ data })
    const source = readFileSync(getSourcePath(smallStore, ref))
    assert.deepEqual([source.includes(SECRET), source.includes('48.8584')], [false, false])
    await assertCellColours((await smallStore.viewImage(ref, { frame: 0 })).views[0], COLOURS, {
      tolerance: 8,
    })
  }
})

test('a video, or a sequence with no image track, is refused as such', async () => {
  const video = createSequence({ ...colourTrack, handler: 'vide' })
  await assertRejected(video, /is a video/)
  await assertRejected(
    concatBytes(createBox('ftyp', 'isom', toBE32(0), 'av01', 'mp41'), video.subarray(24)),
    /is a video/,
  )
  await assertRejected(createSequence({ ...colourTrack, handler: 'soun' }), /no image track/)
  await assertRejected(createSequence({ ...colourTrack, samples: [] }), /fragmented/)
})

test('a sequence whose later samples are out of bounds is refused as truncated', async () => {
  const data = createSequence(colourTrack)
  data.writeUInt32BE(data.length - 1, data.length - 4)
  await assertRejected(data, /sample 3 is truncated/)
})

test("the frames that views decode are bounded by the file's length", async () => {
  const noise = await encodeItem(createNoise(WIDTH, HEIGHT))
  const overlapping = createSequence(repeatItem(noise, Math.ceil(2e6 / noise.data.length)))
  await assert.rejects(store.viewImage({ data: overlapping }), matchError('INVALID_IMAGE', /samples overlap/))

  const [width, height] = [1024, 1024]
  const solid = await encodeItem(sharp({ create: { width, height, channels: 3, background: '#369' } }))
  const long = createSequence({ ...repeatItem(solid, 1000), width, height })
  await assert.rejects(store.viewImage({ data: long }), matchError('IMAGE_TOO_MANY_PIXELS'))

  const largerFrame = createSequence({ ...noise, samples: [noise.data, solid.data] })
  await assert.rejects(
    store.viewImage({ data: largerFrame }),
    matchError('INVALID_IMAGE', /1024x1024 exceeds/),
  )
})
