// The HEIF container, with each of its two codecs (HEVC and AV1).

import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import { inspectImage } from 'dsh-attachment-native'
import sharp from 'sharp'
import {
  concatBytes,
  createIccProfile,
  createPngChunk,
  IHDR_END_OFFSET,
  insertBytes,
  toBE32,
} from './support/containers.mjs'
import { complexHeifFixtures, heifItems, readEncodedFixture } from './support/converted.mjs'
import {
  addProperties,
  ALPHA_AUXC_BOX,
  createBox,
  createClapBox,
  createGridItem,
  createHeif,
  createImirBox,
  createIrotBox,
  createIspeBox,
  createNclxBox,
  extractCodedItem,
} from './support/heif.mjs'
import { GPS_EXIF } from './support/metadata.mjs'
import { createPhoto } from './support/images.mjs'
import { assertNear, assertNormalized, computePsnr, readPixel } from './support/pixels.mjs'
import { assertCellColours, COLOURS, createQuadrants, HEIGHT, WIDTH } from './support/quadrants.mjs'
import { assertSameBytes, createTestStore, matchError, saveNormalized } from './support/stores.mjs'

const store = createTestStore({ normalize: true })
const assertRejected = (data, message) =>
  assert.rejects(store.validateImage({ data }), matchError('INVALID_IMAGE', message))
const selectColours = (...indices) => indices.map((index) => COLOURS[index])
const computeLuma = ([red, green, blue]) => 0.299 * red + 0.587 * green + 0.114 * blue
const ROTATED = { width: HEIGHT, height: WIDTH }
const { exif } = await sharp(
  await createQuadrants().withMetadata({ orientation: 6 }).withExif(GPS_EXIF).jpeg().toBuffer(),
).metadata()

for (const [format, item] of Object.entries(heifItems)) {
  const normalizeWith = (...properties) => saveNormalized(createHeif(addProperties(item, ...properties)))

  describe(format, () => {
    test('rotations and mirrors apply in their order', async () => {
      await assertCellColours(await normalizeWith(createIrotBox(1)), selectColours(1, 3, 0, 2), ROTATED)
      await assertCellColours(await normalizeWith(createIrotBox(2)), selectColours(3, 2, 1, 0))
      await assertCellColours(await normalizeWith(createIrotBox(3)), selectColours(2, 0, 3, 1), ROTATED)
      await assertCellColours(await normalizeWith(createImirBox(0)), selectColours(2, 3, 0, 1))
      await assertCellColours(await normalizeWith(createImirBox(1)), selectColours(1, 0, 3, 2))
      await assertCellColours(
        await normalizeWith(createIrotBox(1), createImirBox(1)),
        selectColours(3, 1, 2, 0),
        ROTATED,
      )
      await assertCellColours(
        await normalizeWith(createImirBox(1), createIrotBox(1)),
        selectColours(0, 2, 1, 3),
        ROTATED,
      )
    })

    test('a crop applies before or after a rotation, at even and odd offsets', async () => {
      const getSingleCellOptions = (width, height) => ({ width, height, columns: 1 })
      await assertCellColours(
        await normalizeWith(createClapBox(40, 20, 24, 16)),
        selectColours(3),
        getSingleCellOptions(40, 20),
      )
      await assertCellColours(
        await normalizeWith(createClapBox(41, 21, -24.5, 16.5), createIrotBox(1)),
        selectColours(2),
        getSingleCellOptions(21, 41),
      )
      await assertCellColours(
        await normalizeWith(createIrotBox(1), createClapBox(20, 40, -16, -24)),
        selectColours(1),
        getSingleCellOptions(20, 40),
      )
      await assertCellColours(await normalizeWith(createClapBox(0, 0, 0, 0)))
      const data = createHeif(addProperties(item, createClapBox(40, 20, 0, 0), createIrotBox(3)))
      const { width, height, orientation } = await inspectImage({ data })
      assert.deepEqual([width, height, orientation], [40, 20, 6])
    })

    test('the EXIF orientation is ignored, and the EXIF location is detected and removed', async () => {
      const metadata = { kind: 'Exif', data: concatBytes(toBE32(6), exif), references: { cdsc: [1] } }
      const data = createHeif(addProperties(item, createIrotBox(3)), metadata)
      assert.equal((await inspectImage({ data })).hasLocation, true)
      const image = await saveNormalized(data)
      await assertNormalized(image)
      await assertCellColours(image, selectColours(2, 0, 3, 1), ROTATED)
    })

    test('a multi-band grid is assembled and cropped identically at any thread count', async () => {
      const columns = 9
      const rows = 11
      const width = columns * WIDTH - 5
      const height = rows * HEIGHT - 3
      const data = createHeif(createGridItem(columns, Array(columns * rows).fill(2), width, height), item)
      const [image, multithreaded] = await Promise.all(
        [1, 4].map((threads) => saveNormalized(data, { imageCompressionConcurrency: threads })),
      )
      const colours = Array.from(
        { length: 4 * columns * rows },
        (_, index) => COLOURS[(index % 2) + 2 * (Math.floor(index / (2 * columns)) % 2)],
      )
      await assertCellColours(image, colours, { width, height, columns: 2 * columns })
      assertSameBytes(image.data, multithreaded.data)
    })

    test('alpha may belong to the whole grid or to each tile, and may be premultiplied', async () => {
      const createAlphaItem = (targetId) => ({
        ...addProperties(item, ALPHA_AUXC_BOX),
        references: { auxl: [targetId] },
      })
      const expected = COLOURS.map((colour) => [...colour, computeLuma(colour)])
      const gridItem = createGridItem(1, [2], WIDTH, HEIGHT)
      for (const targetId of [1, 2])
        await assertCellColours(
          await saveNormalized(createHeif(gridItem, item, createAlphaItem(targetId))),
          expected,
        )
      const { data } = await saveNormalized(
        createHeif({ ...item, references: { prem: [2] } }, createAlphaItem(1)),
      )
      assertNear(await readPixel(data, 72, 16), [(40 * 255) / 124, 255, (60 * 255) / 124, 124], 8)
      const image = await saveNormalized(complexHeifFixtures[`complex.${format}`])
      assert.deepEqual([image.width, image.height], [71, 101])
      assertNear(await readPixel(image.data, 16, 14), expected[3], 12)
    })

    test('only the primary item is decoded, including through a derived item', async () => {
      const derived = {
        kind: 'iden',
        data: concatBytes([0]),
        properties: [createIrotBox(1)],
        references: { dimg: [2] },
      }
      const rotated = addProperties(item, createIrotBox(1))
      await assertCellColours(await saveNormalized(createHeif(item, rotated)))
      await assertCellColours(await saveNormalized(createHeif(derived, rotated)), selectColours(3, 2, 1, 0))
      await assertRejected(createHeif({ ...derived, references: { dimg: [1] } }, item), /derived/)
    })

    test('nclx sets the matrix and the range', async () => {
      // The coded samples are those of BT.601 at full range.
      const toLimited709 = (colour) => {
        const luma = computeLuma(colour)
        const y = (luma - 16) / 219
        const cb = (colour[2] - luma) / 1.772 / 224
        const cr = (colour[0] - luma) / 1.402 / 224
        const rgb = [y + 1.5748 * cr, y - 0.1873 * cb - 0.4681 * cr, y + 1.8556 * cb]
        return rgb.map((value) => 255 * Math.min(1, Math.max(0, value)))
      }
      await assertCellColours(
        await normalizeWith(createNclxBox({ matrix: 1, fullRange: false })),
        COLOURS.map(toLimited709),
      )
    })

    test('nclx sets the primaries, and an ICC profile takes precedence', async () => {
      const { data } = await normalizeWith(createNclxBox({ primaries: 12 }))
      // Display P3's (200, 40, 40).
      assertNear(await readPixel(data, 24, 16), [218, 2, 26], 12)
      const linear = createBox('colr', 'prof', createIccProfile({ gamma: 1 }))
      assertNear(
        await readPixel((await normalizeWith(createNclxBox({ primaries: 12 }), linear)).data, 24, 16),
        [229, 110, 110],
        5,
      )
    })

    test('HDR samples are tone-mapped as in a PNG', async () => {
      for (const transfer of [16, 18]) {
        const png = insertBytes(
          await createQuadrants().png().toBuffer(),
          IHDR_END_OFFSET,
          createPngChunk('cICP', [1, transfer, 0, 1]),
        )
        const { data } = await saveNormalized(png)
        const expected = await Promise.all(
          [0, 1, 2, 3].map((index) => readPixel(data, 24 + 48 * (index % 2), 16 + 32 * (index >> 1))),
        )
        await assertCellColours(await normalizeWith(createNclxBox({ transfer })), expected)
      }
    })

    test('a bitstream much larger or smaller than its declared size is refused', async () => {
      const createWithDeclaredSize = (width, height) =>
        createHeif({ ...item, properties: [item.properties[0], createIspeBox(width, height)] })
      await assertRejected(createWithDeclaredSize(200, 200), /smaller than it declares/)
      await assertRejected(
        createHeif(createGridItem(1, [2], 8, 8), {
          ...item,
          properties: [item.properties[0], createIspeBox(9000, 9000)],
        }),
        /far larger/,
      )
      await assertRejected(createHeif(createGridItem(2, [2, 2], 200, 64), item), /do not cover/)
      const largeItem =
        format === 'heic'
          ? extractCodedItem(readEncodedFixture('large.heic'))
          : extractCodedItem(await createPhoto(640, 480).avif({ effort: 0 }).toBuffer())
      await assertRejected(
        createHeif({ ...largeItem, properties: [largeItem.properties[0], createIspeBox(8, 8)] }),
        /larger than it declares: size is 640x480, expected 8x8/,
      )
    })

    test('maxImagePixels applies to the size before cropping', async () => {
      const data = createHeif(addProperties(item, createClapBox(8, 8, 0, 0)))
      await assert.rejects(
        createTestStore({ normalize: true, maxImagePixels: 999 }).saveImage({ data }),
        matchError('IMAGE_TOO_MANY_PIXELS'),
      )
    })

    test('a truncated bitstream in a valid container is refused', async () => {
      await assertRejected(createHeif({ ...item, data: item.data.subarray(0, -9) }), /truncated/)
    })
  })
}

test("an AVIF photograph matches sharp's output", async () => {
  for (const chromaSubsampling of ['4:2:0', '4:4:4']) {
    const data = await createPhoto(641, 481).avif({ effort: 0, chromaSubsampling }).toBuffer()
    assert.ok((await computePsnr((await saveNormalized(data)).data, await sharp(data).png().toBuffer())) > 38)
  }
})
