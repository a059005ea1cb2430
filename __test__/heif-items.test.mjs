// HEIF items: essential properties, layers, shared bitstreams, and the reasons for a refusal.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import sharp from 'sharp'
import { concatBytes, toBE16, toBE32 } from './support/containers.mjs'
import { av1Tracks, heifItems, readEncodedFixture } from './support/converted.mjs'
import {
  addProperties,
  ALPHA_AUXC_BOX,
  createBox,
  createGridItem,
  createHeif,
  extractCodedItem,
  markEssential,
} from './support/heif.mjs'
import { createLayeredItem } from './support/heif-sequences.mjs'
import { createNoise } from './support/images.mjs'
import { assertCellColours, COLOURS, HEIGHT, WIDTH } from './support/quadrants.mjs'
import { assertSameBytes, createTestStore, matchError, saveNormalized } from './support/stores.mjs'

const store = createTestStore({ normalize: true })
const assertRejected = (data, message) =>
  assert.rejects(store.validateImage({ data }), matchError('INVALID_IMAGE', message))
const addEssential = (item, type, ...body) => addProperties(item, markEssential(createBox(type, ...body)))
const countFrom = (first, length) => Array.from({ length }, (_, index) => first + index)

for (const [format, item] of Object.entries(heifItems)) {
  const grid = createGridItem(2, [2, 3], 2 * WIDTH, HEIGHT)

  test(`${format}: an unknown essential property of any item that is shown is refused by name`, async () => {
    const addUnknown = (base) => addEssential(base, 'zzzz', [1])
    const derived = { kind: 'iden', data: concatBytes([0]), properties: [], references: { dimg: [2] } }
    const alpha = { ...addProperties(item, ALPHA_AUXC_BOX), references: { auxl: [1] } }
    for (const items of [
      [addUnknown(item)],
      [addUnknown(grid), item, item],
      [grid, item, addUnknown(item)],
      [addUnknown(derived), item],
      [item, addUnknown(alpha)],
    ])
      await assertRejected(createHeif(...items), /essential property "zzzz" is not supported/)
    await assertRejected(createHeif(addEssential(item, 'pasp', toBE32(4), toBE32(3))), /"pasp" is 4:3/)

    const thumbnail = { ...addUnknown(item), references: { thmb: [1] } }
    await assertCellColours(
      await saveNormalized(createHeif(addProperties(item, createBox('zzzz')), thumbnail)),
    )
  })

  test(`${format}: the properties that encoders mark as essential are accepted`, async () => {
    const properties = [
      ...item.properties,
      createBox('pasp', toBE32(1), toBE32(1)),
      createBox('clli', toBE16(1000), toBE16(400)),
      createBox('pixi', toBE32(0), [3, 8, 8, 8]),
      createBox('a1lx', Buffer.alloc(7)),
      createBox('a1op', [0]),
      createBox('lsel', toBE16(0)),
    ]
    await assertCellColours(
      await saveNormalized(createHeif({ ...item, properties: properties.map(markEssential) })),
    )
  })

  test(`${format}: an alpha image with no ispe property has the size of its image`, async () => {
    const createWithAlpha = (properties) =>
      createHeif(item, { ...item, properties: [...properties, ALPHA_AUXC_BOX], references: { auxl: [1] } })
    const expected = await saveNormalized(createWithAlpha(item.properties))
    assertSameBytes((await saveNormalized(createWithAlpha(item.properties.slice(0, 1)))).data, expected.data)
  })

  test(`${format}: a refusal names its cause`, async () => {
    const miniHeader = concatBytes(
      createBox('ftyp', 'mif3', format),
      createBox('mini', Buffer.alloc(20), item.data),
    )
    await assertRejected(miniHeader, /mini box.* not supported/)
    await assertRejected(createHeif({ ...item, kind: 'iovl' }, item), /an overlay/)
    await assertRejected(createHeif(grid, item), /item 3 is missing/)
    await assertRejected(createHeif(grid, item, { ...item, kind: 'jpeg' }), /item 3: type is "jpeg"/)
    await assertRejected(createHeif(addEssential(item, 'lsel', toBE16(1))), /lsel property selects layer 1/)
    const encrypted = createHeif(item)
    encrypted[encrypted.indexOf('infe') + 11] = 1
    await assertRejected(encrypted, /item 1 is encrypted/)
  })
}

test('a1op and lsel select the layer of an AVIF, which is the last by default', async () => {
  const item = createLayeredItem(av1Tracks[0], 3)
  const cases = [
    { item, layerId: 2 },
    { item: addEssential(item, 'lsel', toBE16(0xffff)), layerId: 2 },
    { item: addEssential(item, 'lsel', toBE16(1)), layerId: 1 },
    { item: addEssential(item, 'a1op', [1]), layerId: 0 },
  ]
  for (const { item: selected, layerId } of cases) {
    const expected = [...COLOURS.slice(layerId), ...COLOURS.slice(0, layerId)]
    await assertCellColours(await saveNormalized(createHeif(selected)), expected)
  }
  // Items that share a bitstream can still select different layers.
  const grid = createHeif(createGridItem(1, [2, 3], WIDTH, 2 * HEIGHT), cases[3].item, cases[2].item)
  await assertCellColours(await saveNormalized(grid), [...COLOURS, ...COLOURS.slice(1), COLOURS[0]], {
    height: 2 * HEIGHT,
  })
})

test('each slice of an HEVC picture must start where the previous one ends', async () => {
  const file = readEncodedFixture('slices.heic')
  await assertCellColours(await saveNormalized(file), COLOURS, { width: 256, height: 256 })
  const item = extractCodedItem(file)
  const firstSlice = item.data.subarray(0, 4 + item.data.readUInt32BE(0))
  await assertRejected(
    createHeif({ ...item, data: concatBytes(firstSlice, item.data) }),
    /slice does not start where/,
  )
  await assertRejected(createHeif({ ...item, data: firstSlice }), /slices end before the picture/)
})

test('a bitstream that many tiles share is decoded once', async () => {
  const side = 256
  const item = extractCodedItem(await createNoise(side, side).avif({ effort: 0, quality: 90 }).toBuffer())
  const smallStore = createTestStore({ normalize: true, normalizedImageMaxPixels: 10_000 })
  const measureCpuTime = async (data) => {
    const before = process.cpuUsage()
    await smallStore.validateImage({ data })
    const { user, system } = process.cpuUsage(before)
    return user + system
  }
  const createGrid = (tileIds) => createGridItem(16, tileIds, 16 * side, (tileIds.length / 16) * side)
  const copies = Array.from({ length: 32 }, () => ({ ...item, data: Buffer.from(item.data) }))
  const copiesCpuTime = await measureCpuTime(createHeif(createGrid(countFrom(2, 32)), ...copies))
  for (const data of [
    createHeif(createGrid(Array(256).fill(2)), item),
    createHeif(createGrid(countFrom(2, 256)), ...Array(256).fill(item)),
  ]) {
    const cpuTime = await measureCpuTime(data)
    assert.ok(
      cpuTime < 3 * copiesCpuTime,
      `256 shared tiles took ${cpuTime} µs, and 32 copies ${copiesCpuTime} µs`,
    )
  }
})

test("tiles that overlap without being equal are bounded by the file's length", async () => {
  for (const item of Object.values(heifItems)) {
    const padded = { ...item, data: concatBytes(item.data, Buffer.alloc(50_000, 1)) }
    const data = createHeif(
      createGridItem(8, countFrom(2, 64), 8 * WIDTH, 8 * HEIGHT),
      ...Array(64).fill(padded),
    )
    // Each entry of the iloc box has 14 bytes, and ends with the length of its extent.
    const firstLengthOffset = data.indexOf('iloc') + 22
    for (const index of countFrom(1, 64))
      data.writeUInt32BE(padded.data.length - index, firstLengthOffset + 14 * index)
    await assertRejected(data, /tiles overlap: total length \d+ exceeds/)
  }
})

test("the pixels of lower layers are bounded by the file's length", async () => {
  const side = 1024
  const image = sharp({ create: { width: side, height: side, channels: 3, background: '#369' } })
  const item = extractCodedItem(await image.avif({ effort: 0 }).toBuffer())
  const tiles = Array.from({ length: 25 }, () => ({
    ...item,
    data: concatBytes(...Array(4).fill(item.data)),
  }))
  const data = createHeif(createGridItem(5, countFrom(2, 25), 5 * side, 5 * side), ...tiles)
  await assertRejected(data, /lower layers: total pixel count 78643200 exceeds/)
})
