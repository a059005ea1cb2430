// Conversations with recognizable attachments, for the page's tests and screenshots.

import sharp from 'sharp'
import { createScreenshot } from '../../support/images.mjs'
import { GPS_EXIF } from '../../support/metadata.mjs'
import { readEncodedFixture } from '../../support/converted.mjs'

/** A name that must show as text, in the page and in Markdown. */
export const MARKUP_NAME = '<img src=x onerror=alert(1)> **b** www.example.test.png'

/** Hills under a sky of the given hue. */
function drawLandscape(hue) {
  const hills = [0, 1, 2].map((layer) => {
    const peaks = [0, 1, 2, 3, 4, 5].map(
      (x) => `${x * 240},${430 + layer * 130 + 90 * Math.sin(hue + x * 2.1 + layer)}`,
    )
    return `<polygon points="0,900 ${peaks.join(' ')} 1200,900" fill="hsl(${hue + 30},35%,${52 - layer * 14}%)"/>`
  })
  const svg = `<svg xmlns="http://www.w3.org/2000/svg" width="1200" height="900">
    <linearGradient id="sky" x2="0" y2="0.6"><stop stop-color="hsl(${hue},70%,62%)"/><stop offset="1" stop-color="hsl(${hue + 40},85%,88%)"/></linearGradient>
    <rect width="1200" height="900" fill="url(#sky)"/><circle cx="${250 + hue * 2}" cy="220" r="80" fill="#fff8dc"/>${hills.join('')}</svg>`
  return sharp(Buffer.from(svg)).removeAlpha()
}

export async function createLandscapeUpload(name, hue) {
  return { name, mediaType: 'image/jpeg', data: await drawLandscape(hue).jpeg().toBuffer() }
}

export async function createScreenshotUpload(name, seed) {
  return {
    name,
    mediaType: 'image/png',
    data: await createScreenshot(640 + seed * 40, 480, { seed })
      .png()
      .toBuffer(),
  }
}

/** Returns the id of each conversation. */
export async function createSampleConversations(createConversation) {
  const login = await createConversation('Fix the login form', [
    await createScreenshotUpload('password.png', 1),
    await createScreenshotUpload('console.png', 2),
    { name: 'server.log', data: Buffer.from('401 Unauthorized\n'.repeat(4000)) },
    { name: 'scan.heic', data: readEncodedFixture('plain.heic') },
  ])
  const trip = await createConversation('Photos for the trip report', [
    await createLandscapeUpload('ridge.jpg', 200),
    await createLandscapeUpload('sunrise.jpg', 5),
    await createLandscapeUpload('valley.jpg', 130),
    // A file is stored unchanged, so it keeps its location.
    { name: 'IMG_0042.jpg', data: await drawLandscape(260).withExif(GPS_EXIF).jpeg().toBuffer() },
  ])
  return { login, trip }
}
