// Checks the runtime by feature, not by version: Electron pairs an older Node.js with a newer V8.

/** The newest built-ins that the package calls. */
const REQUIRED_FEATURES = {
  'Map.prototype.getOrInsertComputed': Map.prototype.getOrInsertComputed,
  'WeakMap.prototype.getOrInsertComputed': WeakMap.prototype.getOrInsertComputed,
  'Uint8Array.prototype.toBase64': Uint8Array.prototype.toBase64,
}

export function assertRuntimeSupported(): void {
  const missingFeature = Object.entries(REQUIRED_FEATURES).find(([, method]) => method === undefined)?.[0]
  if (missingFeature)
    throw new Error(
      `dsh-attachment-native requires Node.js 26, but this is Node.js ${process.versions.node}, which lacks ` +
        `${missingFeature}. Run it on Node.js 26 or later.`,
    )
}
