// Kills or pauses a process just before its nth file operation under a directory.

import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { constants } from 'node:os'
import { createFaultWrapper } from './faults.mjs'
import { startProcess, waitUntil } from './system.mjs'

const MUTATING_CALLS = 'create,write,touch,mkdir,rename,link,unlink,rmdir,fsync'

function startNode(args, directory, step, signal, calls, env) {
  const faults = createFaultWrapper({
    FAULT_PATH: directory,
    FAULT_CALL: calls,
    FAULT_AT: step,
    FAULT_SIGNAL: constants.signals[signal],
    FAULT_TRACE: 1,
    ...env,
  })
  return startProcess([...faults, process.execPath, ...args])
}

/**
 * Runs Node with `args`, and kills it before mutating call number `step`, if it makes that many. Returns
 * whether it was `killed`, and its `changes` as `[call, path]` pairs.
 */
export async function killAtStep(step, directory, args, env) {
  const child = startNode(args, directory, step, 'SIGKILL', MUTATING_CALLS, env)
  const [status, signal] = await child.exited
  const killed = signal === 'SIGKILL'
  assert.ok(killed || status === 0, child.output())
  return {
    killed,
    changes: [...child.output().matchAll(/^CALL (\w+) (.*)/gm)].map((match) => match.slice(1)),
  }
}

/**
 * Runs Node with `args`, stops it before call number `step`, and runs `whilePaused`. Returns whether it
 * reached that call. The process must succeed either way.
 */
export async function pauseAtStep(step, directory, args, whilePaused) {
  // A sync changes nothing that another process can see.
  const child = startNode(args, directory, step, 'SIGSTOP', MUTATING_CALLS.replace('fsync', 'open'))
  let hasExited = false
  void child.exited.then(() => (hasExited = true))
  await waitUntil(child.output, () => hasExited || isStopped(child.pid))
  const paused = !hasExited
  if (paused) {
    try {
      await whilePaused()
    } finally {
      process.kill(child.pid, 'SIGCONT')
    }
  }
  assert.deepEqual(await child.exited, [0, null], child.output())
  return paused
}

function isStopped(pid) {
  try {
    return /^State:\sT/m.test(readFileSync(`/proc/${pid}/status`, 'utf8'))
  } catch {
    return false
  }
}

/** Calls `attempt(step)` for step 1, 2, ... until it returns false. Returns the number of steps. */
export async function forEachStep(attempt) {
  for (let step = 1; ; step++) {
    const hasStep = await attempt(step).catch((cause) => {
      throw new Error(`At step ${step}: ${cause.message}`, { cause })
    })
    if (!hasStep) return step - 1
  }
}
