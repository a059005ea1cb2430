// A store whose requests to MinIO can be intercepted.

import { createTestStore } from '../../support/stores.mjs'
import { startGateway } from './network.mjs'

export const isPut = ({ method }) => method === 'PUT'

/** `store` connects through a gateway that runs `intercept`. `createDirectStore()` bypasses the gateway. */
export async function createFaultyStore(t, minio, intercept) {
  const s3 = minio.createS3Options()
  const { url, requests } = await startGateway(t, minio.endpoint, { intercept })
  return {
    s3,
    url,
    requests,
    store: createTestStore({ s3: { ...s3, endpoint: url } }),
    createDirectStore: () => createTestStore({ s3 }),
  }
}

/** Returns an interceptor that applies `injectFault` to the first request that satisfies `predicate`. */
export function interceptOnce(predicate, injectFault) {
  let hasFired = false
  return async (request, response) => {
    if (hasFired || !predicate(request)) return false
    hasFired = true
    await injectFault(request, response)
    return true
  }
}
