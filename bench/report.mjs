// Formats samples as Markdown.

import { BASELINE_BUILD } from './builds.mjs'
import { ANIMATED_WEBP, isScreenshot } from './inputs.mjs'
import { computeGeometricMean, computeMedian } from './timing.mjs'

const isCategory = (category) => (sample) => sample.category === category
/** The built-in backend validates only the first frame of an animated WebP. */
const isComparable = (sample) => sample.category !== ANIMATED_WEBP
const hasOverHalfTheBytes = ({ sentBytes }) => 2 * sentBytes.store > sentBytes.peer

/** The rows of the summary. Each covers the comparable samples of `workload` that `filter` accepts. */
const SUMMARY_ROWS = [
  { label: "Paste to first request, DeepSeek's target", workload: 'paste' },
  { label: 'The same, screenshots', workload: 'paste', filter: isScreenshot },
  { label: 'The same, files whose bytes are not halved', workload: 'paste', filter: hasOverHalfTheBytes },
  { label: 'A cached history of 40 requested again', workload: 'history' },
  { label: 'Shrinking to 1,640,000 pixels', workload: 'downscale', peerName: 'Bun.Image' },
  { label: 'Shrinking to 4.2 MP', workload: 'downscale4mp', peerName: 'Bun.Image' },
  { label: 'Converting TIFF', workload: 'tiffJxl', filter: isCategory('tiff'), peerName: 'sharp' },
  { label: 'Converting JPEG XL', workload: 'tiffJxl', filter: isCategory('jxl'), peerName: 'libjxl' },
  ...['heic', 'avif', 'bmp', 'ico'].map((format) => ({
    label: `Converting ${format.toUpperCase()}`,
    workload: 'otherFormats',
    filter: isCategory(format),
    peerName: 'sharp or vips',
  })),
  { label: "Paste to first request, other providers' target", workload: 'pastePiAi' },
  { label: 'Validate, then save', workload: 'validateSave' },
  { label: 'Save a capture, request it, save the result', workload: 'capture', filter: isScreenshot },
  { label: 'Request image, uncached', workload: 'uncached' },
  { label: 'Save with normalization', workload: 'normalize' },
  ...[
    { label: 'Validate', workload: 'validate' },
    { label: 'Save', workload: 'save' },
    { label: 'Save a duplicate', workload: 'resave' },
    { label: 'Save a batch of 10', workload: 'batch' },
    { label: 'Read', workload: 'read' },
    { label: 'Read 40 concurrently', workload: 'readMany' },
    { label: 'Import and first save', workload: 'startup' },
    { label: 'Peak memory, 48 MP JPEG', workload: 'memory', filter: isCategory('exact') },
  ].map((row) => ({ ...row, peerName: 'built-in rc.8' })),
  { label: 'Peak memory, 48 MP JPEG, normalized', workload: 'memory', filter: isCategory('normalized') },
]

const getUnit = (workload) => (workload === 'memory' ? 'MiB' : 'ms')
const formatRatio = (ratio) => (Number.isFinite(ratio) ? `${ratio.toFixed(ratio < 10 ? 2 : 1)}x` : '')
const formatAmount = (value, unit) => `${Number(value.toPrecision(3))} ${unit}`
const getRatio = ({ peer, store }) => peer.wall / store.wall

export function formatTable(header, rows) {
  const lines = [header, header.map((_, column) => (column === 0 ? '---' : '---:')), ...rows]
  return lines.map((cells) => `| ${cells.join(' | ')} |`).join('\n')
}

function summarizeSamples(samples) {
  const computeMean = (getValue) => computeGeometricMean(samples.map(getValue))
  return {
    peer: computeMean(({ peer }) => peer.wall),
    store: computeMean(({ store }) => store.wall),
    ratio: computeMean(getRatio),
    worstRatio: samples.length > 1 ? Math.min(...samples.map(getRatio)) : NaN,
    pluginRatio: computeMean(({ peer, peerPlugin = peer, plugin }) => peerPlugin.wall / plugin.wall),
    cpuRatio: computeMean(({ peer, store }) => peer.cpu / store.cpu),
  }
}

/** Returns the rows of the published table, for the workloads that `results` has. */
export function summarizeResults(results) {
  return SUMMARY_ROWS.flatMap(({ label, workload, filter = () => true, peerName = 'built-in' }) => {
    const samples = (results[workload] ?? []).filter(isComparable).filter(filter)
    return samples.length > 0
      ? { label, peerName, unit: getUnit(workload), ...summarizeSamples(samples) }
      : []
  })
}

/** Returns a row for each workload and each value of `key`, which is `category` or `name`. */
export function groupResults(results, key) {
  return Object.entries(results).flatMap(([workload, samples]) =>
    Object.entries(Object.groupBy(samples, (sample) => sample[key])).map(([value, members]) => ({
      label: `${workload}: ${value}`,
      peerName: '',
      unit: getUnit(workload),
      ...summarizeSamples(members),
    })),
  )
}

export function formatResults(rows) {
  return formatTable(
    ['Work', 'Peer', 'Its cost', 'This package', 'Ratio', 'Worst file', 'As a plugin', 'CPU time'],
    rows.map((row) => [
      row.label,
      BASELINE_BUILD ? 'baseline' : row.peerName,
      formatAmount(row.peer, row.unit),
      formatAmount(row.store, row.unit),
      ...[row.ratio, row.worstRatio, row.pluginRatio, row.cpuRatio].map(formatRatio),
    ]),
  )
}

export function describeHashOverhead({ read = [] }) {
  const overheads = read
    .filter(({ bytes }) => bytes >= 1e6)
    .map(({ store, hashOnly }) => store.wall / hashOnly.wall)
  if (overheads.length === 0) return ''
  return `Reading 1 MB or more takes ${formatRatio(computeGeometricMean(overheads))} the time of SHA-256 alone.`
}

export function describePhotoQuality({ downscale = [], downscale4mp = [] }) {
  const photos = [...downscale, ...downscale4mp].flatMap((sample) => sample.quality ?? [])
  if (photos.length === 0) return ''
  const gains = photos.map(({ gain }) => gain)
  const sizeRatios = photos.map(({ sizeRatio }) => sizeRatio)
  return (
    `Against sharp, ${photos.length} downscaled photographs differ in PSNR by ${computeMedian(gains).toFixed(2)} dB ` +
    `(median; worst ${Math.min(...gains).toFixed(2)}) and have ${formatRatio(computeGeometricMean(sizeRatios))} ` +
    `the bytes (worst ${formatRatio(Math.max(...sizeRatios))}).`
  )
}
