// A binary may depend only on system libraries that Node itself requires.

/** The oldest glibc that Node 26 supports. */
export const MIN_GLIBC = '2.28'

/**
 * Returns the glibc symbol versions above `MIN_GLIBC`, and the Visual C++ libraries, that `binary`
 * references.
 */
export function findUnsupportedDependencies(binary) {
  const text = binary.toString('latin1')
  const isNewer = (version) => version.localeCompare(`GLIBC_${MIN_GLIBC}`, 'en', { numeric: true }) > 0
  const glibcVersions = (text.match(/GLIBC_[\w.]+/g) ?? []).filter(isNewer)
  return [...new Set([...glibcVersions, ...(text.match(/(vcruntime|msvcp)\d\w*\.dll/gi) ?? [])])]
}
