// Usage: npm run bench:s3 -- [DIRECTORY]
// Times saves and cold reads against a bare PUT and GET of the same bytes, on the system suites' MinIO.

import assert from 'node:assert/strict'
import { rmSync } from 'node:fs'
import { createTestStore } from '../__test__/support/stores.mjs'
import { BUCKET, startMinio } from '../__test__/system/support/minio.mjs'
import { resolveUserPath } from './harness.mjs'
import { loadInputs } from './inputs.mjs'
import { formatTable } from './report.mjs'
import { computeGeometricMean, computeMedian, measureInterleaved, measureOnce } from './timing.mjs'

const directory = resolveUserPath(process.argv[2])
const inputs = await loadInputs(directory, /./)
const minio = await startMinio()
const samples = []
let timeoutMs
try {
  const store = createTestStore({ s3: { bucket: BUCKET, endpoint: minio.endpoint } })
  for (const input of inputs) {
    const ref = await store.saveImage(input)
    const path = store.imageHostPath(ref)
    const times = await measureInterleaved(
      {
        put: () => minio.request('PUT', '/bare', input.data),
        get: () => minio.request('GET', '/bare'),
        validate: () => store.validateImage(input),
        save: () => store.saveImage(input),
        read: () => store.readImage(ref),
      },
      () => rmSync(path, { force: true }),
    )
    samples.push({
      category: input.category,
      ...Object.fromEntries(Object.entries(times).map(([name, { wall }]) => [name, wall])),
    })
  }
  minio.sendSignal('SIGSTOP')
  const { times } = await measureOnce(() => assert.rejects(store.saveImage(inputs[0]), /no answer/))
  timeoutMs = times.wall
} finally {
  await minio.stop()
}

const RATIOS = [
  (sample) => sample.save / (sample.put + sample.validate),
  (sample) => sample.read / sample.get,
  (sample) => sample.read / (sample.get + sample.validate),
]
function formatRow(label, members) {
  const times = ['put', 'validate', 'save', 'get', 'read'].map((name) =>
    computeMedian(members.map((sample) => sample[name])).toFixed(1),
  )
  return [
    label,
    ...times,
    ...RATIOS.map((ratio) => `${computeGeometricMean(members.map(ratio)).toFixed(2)}x`),
  ]
}

const categories = [...new Set(samples.map((sample) => sample.category))].toSorted()
console.log(
  formatTable(
    [
      'Category',
      'PUT',
      'Validate',
      'Save',
      'GET',
      'Cold read',
      'Save / (PUT + validate)',
      'Read / GET',
      'Read / (GET + validate)',
    ],
    [
      ...categories.map((name) =>
        formatRow(
          name,
          samples.filter((sample) => sample.category === name),
        ),
      ),
      formatRow('All files', samples),
    ],
  ),
)
console.log(`\nA save to an unresponsive server fails after ${(timeoutMs / 1000).toFixed(1)} s.`)
