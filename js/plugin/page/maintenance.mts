// Calls a store's maintenance method, and returns its report with its details.

import type { HomeDetails } from '../../../index.js'
import type { HomeOptions } from '../../types.js'
import type { Detailed } from './protocol.mjs'

export async function collectDetails<Report>(
  startCall: (options: HomeOptions) => Promise<Report>,
  onProgress?: HomeOptions['onProgress'],
): Promise<Detailed<Report>> {
  const { promise: details, resolve: onDetails } = Promise.withResolvers<HomeDetails>()
  return { report: await startCall({ onProgress, onDetails }), details: await details }
}
