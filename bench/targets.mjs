// The request targets that harness 0.4 computes for a stored image on each route.

const MIB = 1 << 20
/** DeepSeek spends a token on each square cell, one on each row of cells, and two on the image. */
const CELL_SIDE = 42
const PATCH_SIDE = 14
const MAX_GRID_TOKENS = 1024 - 2

function scaleToLongSide({ width, height }, longSide) {
  const scale = Math.min(1, longSide / Math.max(width, height))
  return { width: Math.max(1, Math.round(width * scale)), height: Math.max(1, Math.round(height * scale)) }
}

function computeDeepSeekLongSide({ width, height }) {
  const longSide = Math.max(width, height)
  if (Math.ceil(height / CELL_SIDE) * (Math.ceil(width / CELL_SIDE) + 1) <= MAX_GRID_TOKENS) return longSide
  const columnCount = Math.sqrt((MAX_GRID_TOKENS * width) / height + 1 / 4) - 1 / 2
  const rowCount = (columnCount * height) / width
  const scale = CELL_SIDE * Math.min(Math.floor(columnCount) / width, Math.floor(rowCount) / height)
  return Math.floor((longSide * scale) / PATCH_SIDE) * PATCH_SIDE
}

export const computeDeepSeekTarget = (ref) => ({
  ...scaleToLongSide(ref, Math.min(4096, computeDeepSeekLongSide(ref))),
  imageTargetBytes: 2 * MIB,
  maxImageBytes: 32 * MIB,
})

/** The route of the other providers. */
export const computePiAiTarget = (ref) => ({
  ...scaleToLongSide(ref, 2000),
  imageTargetBytes: 0.75 * MIB,
  maxImageBytes: 0.75 * MIB,
})
