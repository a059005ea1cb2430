// Renders the summary as an SVG bar chart.

const WIDTH = 860
const LABEL_WIDTH = 310
const HEADER_HEIGHT = 46
const ROW_HEIGHT = 24
const MAX_RATIO = 14

const ratioToX = (ratio) =>
  Math.round(LABEL_WIDTH + (Math.min(ratio, MAX_RATIO) / MAX_RATIO) * (WIDTH - LABEL_WIDTH - 60))

export function renderChart(rows) {
  const bottom = HEADER_HEIGHT + rows.length * ROW_HEIGHT
  const bars = rows.map(({ label, ratio }, index) => {
    const y = HEADER_HEIGHT + index * ROW_HEIGHT
    return [
      `<text x="12" y="${y + 15}">${label}</text>`,
      `<rect x="${LABEL_WIDTH}" y="${y + 3}" width="${ratioToX(ratio) - LABEL_WIDTH}" height="16" fill="#2f6fb7"/>`,
      `<text x="${ratioToX(Math.max(ratio, 1)) + 7}" y="${y + 15}">${ratio.toFixed(1)}x</text>`,
    ].join('')
  })
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${bottom + 30}" font-family="sans-serif" font-size="12" fill="#111">`,
    '<rect width="100%" height="100%" fill="#fff"/>',
    `<text x="12" y="24" font-size="14">The peer's cost divided by this package's. Longer is better.</text>`,
    ...bars,
    `<path d="M${ratioToX(1)} ${HEADER_HEIGHT}V${bottom}" stroke="#999" stroke-dasharray="3"/>`,
    `<text x="${ratioToX(1)}" y="${bottom + 16}" text-anchor="middle">equal</text>`,
    '</svg>\n',
  ].join('\n')
}
