// Pages of known text, and their screenshots as Chromium renders them.

import { execFileSync } from 'node:child_process'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { createRandom } from '../__test__/support/images.mjs'

const WORDS = `request image store digest thread buffer limit error warning module bucket prefix header pixel
  window profile session upload failed passed running commit branch merge object length format quality
  network timeout reading written between without after before should never always because`.split(/\s+/)

/** Sizes are in CSS pixels, and `scale` is the device pixel ratio. Each word has one of `textColours`. */
export const PAGES = {
  terminal: {
    width: 1440,
    height: 900,
    scale: 2,
    font: '13px monospace',
    background: '#1e1e1e',
    textColours: ['#ccc', '#f14c4c', '#23d18b', '#3b8eea', '#d670d6'],
  },
  editor: {
    width: 1920,
    height: 1080,
    scale: 1,
    font: '16px monospace',
    background: '#fff',
    textColours: ['#00f', '#a31515', '#008000', '#000', '#af00db'],
  },
  article: {
    width: 1280,
    height: 800,
    scale: 2,
    font: '14px serif',
    background: '#fdfdf8',
    textColours: ['#222', '#222', '#222', '#0645ad'],
  },
  dashboard: {
    width: 1366,
    height: 768,
    scale: 1,
    font: '12px sans-serif',
    background: '#0b2545',
    textColours: ['#eef4ed', '#ff5c5c', '#ffd166'],
  },
}

/** Returns the page's `text`, and its screenshot as `data`. Writes temporary files to `directory`. */
export function renderPage({ width, height, scale, font, background, textColours }, directory) {
  const randomInt = createRandom(width)
  const pickWord = () => (randomInt(6) ? WORDS[randomInt(WORDS.length)] : String(randomInt(100_000)))
  const fontSize = parseInt(font)
  // The margins allow for the widest font, and for the window area outside the viewport.
  const lines = Array.from({ length: Math.floor((height - 180) / (1.5 * fontSize)) }, () =>
    Array.from({ length: Math.floor(width / (6 * fontSize)) }, pickWord),
  )
  const htmlLines = lines.map((line) =>
    line
      .map((text) => `<span style="color:${textColours[randomInt(textColours.length)]}">${text}</span>`)
      .join(' '),
  )
  const [pagePath, screenshotPath] = ['page.html', 'page.png'].map((name) => join(directory, name))
  writeFileSync(
    pagePath,
    `<body style="margin:16px;background:${background};font:${font};line-height:1.5;white-space:pre">${htmlLines.join('\n')}`,
  )
  execFileSync(
    'chromium',
    [
      '--headless',
      '--no-sandbox',
      '--disable-background-networking',
      '--host-resolver-rules=MAP * ~NOTFOUND',
      '--hide-scrollbars',
      `--user-data-dir=${join(directory, 'chromium')}`,
      `--window-size=${width},${height}`,
      `--force-device-scale-factor=${scale}`,
      `--screenshot=${screenshotPath}`,
      pathToFileURL(pagePath).href,
    ],
    { stdio: 'ignore' },
  )
  return { text: lines.flat().join(' '), data: readFileSync(screenshotPath) }
}
