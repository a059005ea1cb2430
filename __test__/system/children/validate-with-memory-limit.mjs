// Validates two copies of a file with each of `freeMibs` left to allocate, and prints the outcomes.

import { execFileSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { createStore } from 'dsh-attachment-native'

const { options, warmUpFile, file, freeMibs } = JSON.parse(process.argv[2])
const store = createStore(options)
const data = readFileSync(file)
const validate = () =>
  store.validateImage({ data }).then(
    () => 'valid',
    (error) => error.code,
  )

// The threads start before the limit applies.
await store.validateImage({ data: readFileSync(warmUpFile) })
const outcomes = []
for (const freeMib of freeMibs) {
  const usedBytes = /VmData:\s+(\d+)/.exec(readFileSync('/proc/self/status', 'utf8'))[1] * 1024
  execFileSync('prlimit', ['--pid', String(process.pid), `--data=${usedBytes + freeMib * 2 ** 20}:`])
  outcomes.push(await Promise.all([validate(), validate()]))
}
console.log(JSON.stringify(outcomes))
