// Usage: npm run bench -- [DIRECTORY...] [--all | --only paste,read] [--match REGEX] [--by category|name] [--chart FILE.svg]

import { writeFileSync } from 'node:fs'
import { availableParallelism, cpus } from 'node:os'
import { parseArgs } from 'node:util'
import sharp from 'sharp'
import { createTempDirectory } from '../__test__/support/stores.mjs'
import { createBackends } from './backends.mjs'
import { BASELINE_BUILD } from './builds.mjs'
import { renderChart } from './chart.mjs'
import { downscaleWorkloads } from './downscale.mjs'
import { formatWorkloads } from './formats.mjs'
import { BUILT_IN_VERSION, HAS_HARNESS, resolveUserPath } from './harness.mjs'
import { loadConvertedInputs, loadInputs } from './inputs.mjs'
import { processWorkloads } from './processes.mjs'
import {
  describeHashOverhead,
  describePhotoQuality,
  formatResults,
  groupResults,
  summarizeResults,
} from './report.mjs'
import { requestWorkloads } from './requests.mjs'
import { workloads } from './workloads.mjs'

/** What the users of a harness wait for. */
const DEFAULT_WORKLOADS = ['paste', 'history', 'downscale', 'downscale4mp', 'tiffJxl']

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    all: { type: 'boolean' },
    only: { type: 'string' },
    match: { type: 'string', default: '' },
    by: { type: 'string' },
    chart: { type: 'string' },
  },
})
if (![undefined, 'category', 'name'].includes(values.by))
  throw new Error(`--by is "${values.by}", expected category or name.`)

const allWorkloads = {
  ...requestWorkloads,
  ...downscaleWorkloads,
  ...formatWorkloads,
  ...workloads,
  ...processWorkloads,
}
const selectedNames = values.only?.split(',') ?? (values.all ? Object.keys(allWorkloads) : DEFAULT_WORKLOADS)
const unknownName = selectedNames.find((name) => !Object.hasOwn(allWorkloads, name))
if (unknownName)
  throw new Error(`--only has "${unknownName}", expected any of ${Object.keys(allWorkloads).join(', ')}.`)
const directories = positionals.map(resolveUserPath)
const pattern = new RegExp(values.match)
const loadEachDirectory = async (load) =>
  (await Promise.all(directories.map((directory) => load(directory, pattern)))).flat()
const inputs = await (directories.length > 0 ? loadEachDirectory(loadInputs) : loadInputs(undefined, pattern))
const convertedInputs = await loadEachDirectory(loadConvertedInputs)
if (inputs.length + convertedInputs.length === 0) throw new Error('No image file was found.')

const context = {
  inputs,
  convertedInputs,
  tempDirectory: createTempDirectory(),
  exactStores: await createBackends(createTempDirectory(), false),
  normalizingStores: await createBackends(createTempDirectory(), true),
}
const results = {}
for (const name of selectedNames) {
  console.error(`Timing ${name}`)
  results[name] = await allWorkloads[name](context)
}

const summary = summarizeResults(results)
const builtInName = HAS_HARNESS
  ? `built-in ${BUILT_IN_VERSION}`
  : `built-in ${BUILT_IN_VERSION} with a sharp pipeline`
const peerDescription = BASELINE_BUILD ? `every peer is ${BASELINE_BUILD}` : builtInName
const machineDescription = `${availableParallelism()} cores of ${cpus()[0].model}, Node ${process.version}, sharp ${sharp.versions.sharp}`
const sections = [
  `${inputs.length} files, and ${convertedInputs.length} in converted formats; ${machineDescription}; ${peerDescription}.`,
  formatResults(summary),
  describeHashOverhead(results),
  describePhotoQuality(results),
  values.by && formatResults(groupResults(results, values.by)),
]
console.log(sections.filter(Boolean).join('\n\n'))
if (values.chart) writeFileSync(resolveUserPath(values.chart), renderChart(summary))
