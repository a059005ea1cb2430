// One small, valid file of each kind that takes its own path through the code. All are 48x32.

import { deflateSync } from 'node:zlib'
import sharp from 'sharp'
import { concatBytes, createApng } from './containers.mjs'
import { createNoise, createPhoto } from './images.mjs'

export const [WIDTH, HEIGHT] = [48, 32]

const picture = (options) => createPhoto(WIDTH, HEIGHT, options)

async function apngFrame(seed) {
  const pixels = await createNoise(WIDTH, HEIGHT, { seed }).greyscale().raw().toBuffer()
  return deflateSync(
    concatBytes(
      ...Array.from({ length: HEIGHT }, (_, y) =>
        concatBytes([0], pixels.subarray(y * WIDTH, (y + 1) * WIDTH)),
      ),
    ),
  )
}

const pages = await Promise.all([1, 2, 3].map((seed) => picture({ seed }).png().toBuffer()))
const animation = () => sharp(pages, { join: { animated: true } })

const pipelines = {
  'baseline.jpeg': picture().jpeg(),
  'full-chroma.jpeg': picture().jpeg({ chromaSubsampling: '4:4:4', quality: 98, optimizeCoding: false }),
  'progressive.jpeg': picture().jpeg({ progressive: true, quality: 95 }),
  'mozjpeg.jpeg': picture().jpeg({ mozjpeg: true }),
  'grey.jpeg': picture().toColourspace('b-w').jpeg(),
  'cmyk.jpeg': picture().toColourspace('cmyk').jpeg(),
  'turned-p3.jpeg': picture().withMetadata({ orientation: 6 }).withIccProfile('p3').jpeg(),
  'rgb.png': picture().png({ adaptiveFiltering: true }),
  'rgba-p3.png': picture({ alpha: true }).withIccProfile('p3').png(),
  'palette.png': picture({ alpha: true }).png({ colours: 16 }),
  'interlaced.png': picture().png({ progressive: true }),
  'deep.png': picture().toColourspace('rgb16').png(),
  'grey-alpha.png': picture({ alpha: true }).toColourspace('b-w').png(),
  'lossy.webp': picture().webp(),
  'lossy-alpha.webp': picture({ alpha: true }).withIccProfile('p3').webp(),
  'lossless.webp': picture().webp({ lossless: true }),
  'animated.webp': animation().webp(),
  'animated.gif': animation().gif(),
  'still.gif': picture({ alpha: true }).gif(),
  'interlaced.gif': picture().gif({ progressive: true }),
}

const encoded = Object.entries(pipelines).map(async ([name, image]) => [name, await image.toBuffer()])

/** By name; the extension is the media type's second half. */
export const samples = {
  ...Object.fromEntries(await Promise.all(encoded)),
  'animated.png': createApng(WIDTH, HEIGHT, await Promise.all([1, 2, 3].map(apngFrame)), { colour: 0 }),
}

export const getMediaType = (name) => `image/${name.split('.').at(-1)}`

/** The same picture in codings that sharp cannot write, made by libjpeg-turbo's cjpeg with these options. */
const fromCjpeg = {
  // -arithmetic -restart 1
  'arithmetic.jpeg': `
    /9j/4AAQSkZJRgABAQAAAQABAAD/2wBDAAgGBgcGBQgHBwcJCQgKDBQNDAsLDBkSEw8UHRofHh0aHBwgJC4nICIsIxwcKDcpLDAxNDQ0
    Hyc5PTgyPC4zNDL/2wBDAQkJCQwLDBgNDRgyIRwhMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIy
    MjL/yQARCAAgADADASIAAhEBAxEB/8wACgAQEAUBEBEF/90ABAAD/9oADAMBAAIRAxEAPwD+GuSwONUBekSMZjeEtXlAK+PdLLeeCl1L
    ZA2O2yoRGE2Ihf8AoHgd+2RrSQcTc2evcHgNQjk9SGqprdYLdhBFIlLRlQ40LBa2k1lduNe0XpyW6lbUK/2GTPc44WZQLAcal6Vo16gv
    pnQTZImdfSemfdc81k8FraX/0P8APqFbw5LVdLA08SEG4BD+Xg9lsVGn2/k27v0x/wDRyk4zBGQs3tTMUcaueGFaAejvTuUMzoC09wpI
    hINPw5Kkq1fMgOL5TMyr/wB6jERSqukEMKigamUN976pvHzzRBf2ecw7UL73fnw/gUxaLOe2D/WieWkH1sfTjP/Z`,
  // -arithmetic -progressive
  'arithmetic-progressive.jpeg': `
    /9j/4AAQSkZJRgABAQAAAQABAAD/2wBDAAgGBgcGBQgHBwcJCQgKDBQNDAsLDBkSEw8UHRofHh0aHBwgJC4nICIsIxwcKDcpLDAxNDQ0
    Hyc5PTgyPC4zNDL/2wBDAQkJCQwLDBgNDRgyIRwhMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIy
    MjL/ygARCAAgADADASIAAhEBAxEB/8wABgAQARD/2gAMAwEAAhADEAAAAfv4XxGQQInO0ELRn6ybVxNiHkzC2CGCFX6wH7cK2P/MAAQQ
    Bf/aAAgBAQABBQIX3Zg5hfB8b4UQtDrnLdcTrp1fNZPaZPi2nVS5SRw3wLFEzFkFTYD/zAAEEQX/2gAIAQMBAT8BE4/8S/VrFXr43Mgw
    /8wABBEF/9oACAECAQE/ARrtIDELr6SrKyCbNdX/zAAEEAX/2gAIAQEABj8CmaA6XiK7mOpp/8wABBAF/9oACAEBAAE/IUvsoowb6lwy
    6h8liGJuJuiDalk38poOfrGse7QKpZt7qpgYgpqA/9oADAMBAAIAAwAAABCfU6BHoP/MAAQRBf/aAAgBAwEBPxDq78+nJfIDgP/MAAQR
    Bf/aAAgBAgEBPxCHCJiMUOHg/8wABBAF/9oACAEBAAE/EAGSlsHfI8qU4Zb9mhLGh+Px723CO4JNc4sf4HJSTk3Q44VTtLfGs8YuSlv4
    SmuUqgRhVtsNJyZaeHhf3XzxI2762+49fuzGkP/Z`,
  // -sample 3x1 -progressive
  'thirds-progressive.jpeg': `
    /9j/4AAQSkZJRgABAQAAAQABAAD/2wBDAAgGBgcGBQgHBwcJCQgKDBQNDAsLDBkSEw8UHRofHh0aHBwgJC4nICIsIxwcKDcpLDAxNDQ0
    Hyc5PTgyPC4zNDL/2wBDAQkJCQwLDBgNDRgyIRwhMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIy
    MjL/wgARCAAgADADATEAAhEBAxEB/8QAGAABAQEBAQAAAAAAAAAAAAAABAIBAwX/xAAXAQEBAQEAAAAAAAAAAAAAAAAEAwIF/9oADAMB
    AAIQAxAAAAE6QnnHXTzMsHWbHbDTQwadxcGn6TjbxGczz//EABsQAAMBAAMBAAAAAAAAAAAAAAABAhEDEiET/9oACAEBAAEFAoSpvjnK
    SkxI6JnzkimNsqvXT3WOmQvevj48fzx4ONImd6LHJ0Okjk//xAAaEQADAAMBAAAAAAAAAAAAAAAAAQIRISMT/9oACAEDAQE/AZb8ym8E
    xzKjRNcyq0S+ZT0f/8QAGxEAAgIDAQAAAAAAAAAAAAAAAAECEhETIyL/2gAIAQIBAT8BdtZ6HBayiHLmWG+Zk//EAB0QAAEDBQEAAAAA
    AAAAAAAAAAAQESESICIwMWH/2gAIAQEABj8CZatbj2QT0yTw/8QAGxAAAwEBAQEBAAAAAAAAAAAAAAERIRBBYTH/2gAIAQEAAT8h8ASP
    QHFQ4PTFvb3hYRDsEBCkJITgdjcciCXOO/oF/wA/BD4YPB//2gAMAwEAAgADAAAAED1x4hnJ/8QAFxEBAAMAAAAAAAAAAAAAAAAAAQAQ
    IP/aAAgBAwEBPxCoEoDPOH//xAAXEQADAQAAAAAAAAAAAAAAAAAAAREh/9oACAECAQE/EGgJ0RBWMAtGAWj/xAAcEAEAAgMBAQEAAAAA
    AAAAAAABABEhMUFRkeH/2gAIAQEAAT8QWqlYhKkUdtiWB4Q+oLyI9ly25iu4kp78liXc7TEauKgM2RhUAXHpKOTYlDLz8lkDWY4p7A4r
    jLyDSbW/DyJkug127n//2Q==`,
}

/** Valid files that few programs write. */
export const uncommonSamples = Object.fromEntries(
  Object.entries(fromCjpeg).map(([name, text]) => [name, Buffer.from(text, 'base64')]),
)
