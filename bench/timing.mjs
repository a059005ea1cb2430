// Times contenders in interleaved rounds, so that changes in machine load affect them equally.

const IS_QUICK = Boolean(process.env.DSH_BENCH_QUICK)
const MIN_ROUNDS = IS_QUICK ? 3 : 5
const MAX_ROUNDS = 101
const BUDGET_MS = IS_QUICK ? 100 : 500
/** For a row with one sample, whose noise no mean over files reduces. */
export const SINGLE_SAMPLE_BUDGET_MS = 16 * BUDGET_MS

export const computeMedian = (values) => values.toSorted((a, b) => a - b)[values.length >> 1]

export const computeGeometricMean = (values) =>
  Math.exp(values.reduce((sum, value) => sum + Math.log(value), 0) / values.length)

/** Returns the `result` of `operation`, and its `{ wall, cpu }` `times` in milliseconds. */
export async function measureOnce(operation) {
  const cpuBefore = process.cpuUsage()
  const start = performance.now()
  const result = await operation()
  const wall = performance.now() - start
  const { user, system } = process.cpuUsage(cpuBefore)
  return { result, times: { wall, cpu: (user + system) / 1000 } }
}

/**
 * Returns the order of `entries` in a round, from a balanced Latin square. A call's time depends on the call
 * before it, so each entry follows every other equally often.
 */
function orderEntries(entries, round) {
  const { length } = entries
  const getOffset = (position) => (position % 2 ? (position + 1) / 2 : length - position / 2)
  const order = entries.map((_, position) => entries[(round + getOffset(position)) % length])
  return length % 2 && round % 2 ? order.toReversed() : order
}

/**
 * Returns each contender's median `{ wall, cpu }` in milliseconds. `reset(name)` runs, untimed, before each
 * call. The first round is a warm-up. A contender in another process returns its own `times`.
 */
export async function measureInterleaved(contenders, reset = () => {}, budgetMs = BUDGET_MS) {
  const entries = Object.entries(contenders).map(([name, operation]) => ({
    name,
    operation,
    wall: [],
    cpu: [],
  }))
  globalThis.gc?.()
  const deadline = performance.now() + budgetMs
  for (let round = 0; round <= MIN_ROUNDS || (round <= MAX_ROUNDS && performance.now() < deadline); round++) {
    for (const entry of orderEntries(entries, round)) {
      await reset(entry.name)
      const { result, times } = await measureOnce(entry.operation)
      if (round === 0) continue
      const { wall, cpu } = result?.times ?? times
      entry.wall.push(wall)
      entry.cpu.push(cpu)
    }
  }
  return Object.fromEntries(
    entries.map(({ name, wall, cpu }) => [name, { wall: computeMedian(wall), cpu: computeMedian(cpu) }]),
  )
}
