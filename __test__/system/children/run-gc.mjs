// Runs `gc` with no minimum age in a loop, until its standard input ends.

import { createStore } from 'dsh-attachment-native'

const store = createStore(JSON.parse(process.argv[2]))
const report = { runs: 0, collected: 0, deleted: 0 }
const onDetails = ({ dropped }) => (report.deleted += dropped.length)
for (process.stdin.resume(); !process.stdin.readableEnded; report.runs++) {
  const { collected } = await store.gc({ apply: true, olderThan: 0, emptyTrash: true, onDetails })
  report.collected += collected.length
}
console.log(JSON.stringify(report))
