// Preloaded to remove the built-ins that Node.js 24 lacks.

delete Map.prototype.getOrInsertComputed
delete WeakMap.prototype.getOrInsertComputed
delete Uint8Array.prototype.toBase64
