import { readFileSync, writeFileSync } from 'node:fs'

const readStatusMib = (field) =>
  new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync('/proc/self/status', 'utf8'))[1] / 1024

/** The CPU time that all threads of this process have used, in milliseconds. */
export function getCpuMs() {
  const { user, system } = process.cpuUsage()
  return (user + system) / 1000
}

/** Runs `operation`, and returns its result, its wall and CPU time, and the increase in peak RSS. */
export async function measureUsage(operation) {
  globalThis.gc()
  // Resets VmHWM, the peak RSS.
  writeFileSync('/proc/self/clear_refs', '5')
  const rssBefore = readStatusMib('VmRSS')
  const cpuBefore = getCpuMs()
  const start = performance.now()
  const result = await operation()
  return {
    result,
    ms: Math.round(performance.now() - start),
    cpuMs: Math.round(getCpuMs() - cpuBefore),
    mib: Math.round(readStatusMib('VmHWM') - rssBefore),
  }
}
