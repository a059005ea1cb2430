// Formats ids and sizes for the command line and for the page. It uses no Node.js API.

/** 12 digits are unique in any real home. */
export const shortenId = (id: string): string => id.slice('sha256:'.length).slice(0, 12)

export function formatBytes(bytes: number): string {
  const exponent = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10))
  return exponent === 0 ? `${bytes} B` : `${(bytes / 1024 ** exponent).toFixed(1)} ${'KMGT'[exponent - 1]}iB`
}
