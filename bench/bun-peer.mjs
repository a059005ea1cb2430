// Runs in Bun. For each line of JSON on standard input, downscales a file and prints the time taken.

import { readFileSync } from 'node:fs'
import { createInterface } from 'node:readline'
import { measureOnce } from './timing.mjs'

for await (const line of createInterface(process.stdin)) {
  const { path, width, height, format } = JSON.parse(line)
  const data = readFileSync(path)
  const { times } = await measureOnce(() =>
    new Bun.Image(data).resize(width, height)[format]({ quality: 85 }).bytes(),
  )
  console.log(JSON.stringify({ times }))
}
