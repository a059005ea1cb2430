// Fixtures for the tool view_image, and readers of the mock model's requests.

import sharp from 'sharp'
import { concatBytes, toBE32 } from '../../support/containers.mjs'
import { readEncodedFixture } from '../../support/converted.mjs'
import { addProperties, createHeif, createIrotBox, extractCodedItem } from '../../support/heif.mjs'
import { createScreenshot } from '../../support/images.mjs'
import { GPS_EXIF } from '../../support/metadata.mjs'
import { assertNormalized } from '../../support/pixels.mjs'
import { assertCellColours, COLOURS, createQuadrants } from '../../support/quadrants.mjs'

export const longCapture = {
  data: await createScreenshot(1440, 9000).png().toBuffer(),
  name: 'page.png',
  mediaType: 'image/png',
}

const { exif } = await sharp(await createQuadrants().withExif(GPS_EXIF).jpeg().toBuffer()).metadata()

/** As a phone stores a portrait photo: on its side, with a rotation property and a location. */
export const phoneHeic = {
  name: 'IMG_0001.HEIC',
  data: createHeif(addProperties(extractCodedItem(readEncodedFixture('large.heic')), createIrotBox(3)), {
    kind: 'Exif',
    data: concatBytes(toBE32(6), exif),
    references: { cdsc: [1] },
  }),
}

/** Asserts that `data` shows `phoneHeic` upright, and has no metadata. */
export async function assertIsPhonePhoto(data) {
  const { format, width, height } = await sharp(data).metadata()
  const image = { data, mediaType: `image/${format}`, width, height, bytes: data.length }
  await assertNormalized(image)
  const rotatedColours = [2, 0, 3, 1].map((index) => COLOURS[index])
  await assertCellColours(image, rotatedColours, { width: 480, height: 640 })
}

/** The text of a list of messages or blocks, that of tool results included. */
export function collectText(blocks) {
  if (typeof blocks === 'string') return blocks
  return (blocks ?? []).map((block) => block.text ?? collectText(block.content)).join('\n')
}

/** The id that the harness shows the model beside the attachment `name`. */
export function findAttachmentId({ body }, name) {
  const pattern = new RegExp(`"${RegExp.escape(name)}" \\((?:\\d+ bytes, )?(sha256:\\w+)\\)`)
  return pattern.exec(collectText(body.messages))[1]
}
