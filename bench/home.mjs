// node bench/home.mjs: times the plan of `gc` on a home of 100,000 objects and 1 GiB of logs.

import assert from 'node:assert/strict'
import { spawnSync } from 'node:child_process'
import { appendFileSync, globSync, readFileSync, statSync } from 'node:fs'
import { availableParallelism, cpus } from 'node:os'
import { fileURLToPath } from 'node:url'
import { CLI_PATH } from '../__test__/support/cli.mjs'
import {
  createTestHome,
  getObjectPath,
  getSortedIds,
  setFileAge,
  writeFixture,
} from '../__test__/support/homes.mjs'
import {
  createAssistantChunk,
  createToolResult,
  createUserMessage,
  createZstdFrame,
  writeLog,
} from '../__test__/support/logs.mjs'
import { createRandom } from '../__test__/support/images.mjs'
import { computeId } from '../__test__/support/stores.mjs'
import { computeMedian } from './timing.mjs'

const OBJECT_COUNT = 100_000
const CONVERSATION_COUNT = 1000
const IMAGES_PER_CONVERSATION = 90
const LOG_BYTES = 2 ** 30
const ROUND_COUNT = 5
const TARGET_SECONDS = 5

const random = createRandom(1)
/** This project's source substitutes for the text of a conversation, since it compresses similarly. */
const source = globSync(fileURLToPath(new URL('../src/**/*.rs', import.meta.url)))
  .toSorted()
  .map((path) => readFileSync(path, 'utf8'))
  .join('')

function pickExcerpt(length) {
  const start = random(source.length - length)
  return source.slice(start, start + length)
}

/** The harness writes one frame every 200 ms: many small ones as a model answers, then a tool's result. */
function createTurnFrames() {
  const answer = Array.from({ length: 1 + random(20) }, () => [
    createAssistantChunk(pickExcerpt(20 + random(200))),
  ])
  const batches = [...answer, [createToolResult(pickExcerpt(200 + random(16_000)))]]
  const lines = batches.map(
    ([event]) => `${JSON.stringify({ seq: random(9999), time: 1.79e12 + random(1e9), ...event })}\n`,
  )
  return {
    data: Buffer.concat(lines.map(createZstdFrame)),
    bytes: Buffer.byteLength(lines.join('')),
    frames: lines.length,
  }
}

const { store, home } = createTestHome()
// A plan never opens an object, so these need not be images.
const refs = Array.from({ length: OBJECT_COUNT }, (_, number) => {
  const data = `object ${number}`
  const ref = {
    attachmentId: computeId(data),
    mediaType: 'image/png',
    bytes: data.length,
    width: 1,
    height: 1,
    name: `${number}.png`,
  }
  setFileAge(writeFixture(getObjectPath(store, ref), data), 40)
  return ref
})

const turns = Array.from({ length: 2000 }, createTurnFrames)
const logs = { bytes: 0, frames: 0, diskBytes: 0 }
for (let count = 1; count <= CONVERSATION_COUNT; count++) {
  const events = refs.splice(0, IMAGES_PER_CONVERSATION).map((ref) => createUserMessage(ref))
  const { path } = writeLog(home, { id: `chat-${count}`, title: `Conversation ${count}`, events })
  const chunks = []
  while (logs.bytes < (LOG_BYTES * count) / CONVERSATION_COUNT) {
    const { data, bytes, frames } = turns[random(turns.length)]
    chunks.push(data)
    logs.bytes += bytes
    logs.frames += frames
  }
  appendFileSync(path, Buffer.concat(chunks))
  logs.diskBytes += statSync(path).size
}

/** The whole command, from the start of Node to its exit. */
function measureGcPlan() {
  const usage =
    'data:text/javascript,process.on("exit", () => console.error(JSON.stringify(process.resourceUsage())))'
  const startTime = performance.now()
  const { status, stdout, stderr } = spawnSync(
    process.execPath,
    ['--import', usage, CLI_PATH, 'gc', '--json', '--home', home],
    {
      encoding: 'utf8',
      maxBuffer: 1 << 26,
    },
  )
  const wall = (performance.now() - startTime) / 1000
  assert.equal(status, 0, stderr)
  assert.deepEqual(getSortedIds(JSON.parse(stdout).collected), getSortedIds(refs))
  const { userCPUTime, systemCPUTime } = JSON.parse(stderr)
  return { wall, cpu: (userCPUTime + systemCPUTime) / 1e6 }
}

const rounds = Array.from({ length: ROUND_COUNT }, measureGcPlan)
const [wall, cpu] = ['wall', 'cpu'].map((key) => computeMedian(rounds.map((round) => round[key])))
const formatMib = (bytes) => `${Math.round(bytes / 2 ** 20)} MiB`
console.log(`${cpus()[0].model}, ${availableParallelism()} cores, Node ${process.version}, files in the page cache
${OBJECT_COUNT} objects, of which ${refs.length} are unused, and ${CONVERSATION_COUNT} conversations
${formatMib(logs.bytes)} of events in ${logs.frames} zstd frames, ${formatMib(logs.diskBytes)} on disk
gc plans in ${wall.toFixed(2)} s, with ${cpu.toFixed(2)} s of CPU time (median of ${ROUND_COUNT}; the target is ${TARGET_SECONDS} s)`)
