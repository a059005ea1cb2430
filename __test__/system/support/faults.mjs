import { compileSharedLibrary } from './system.mjs'

const library = compileSharedLibrary('faults')

/** Returns a command prefix that preloads faults.c with `settings` as its environment. */
export const createFaultWrapper = (settings) => [
  'env',
  `LD_PRELOAD=${library}`,
  ...Object.entries(settings).map((entry) => entry.join('=')),
]
