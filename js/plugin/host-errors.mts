// Converts the library's errors to the host's class, which the host tests with `instanceof`.

import * as host from '@deepseek-ai/dsh-attachment'
import { AttachmentError } from '../errors.js'

export function throwHostError(error: unknown): never {
  if (!(error instanceof AttachmentError)) throw error
  const { message, name: _, code, cause, ...details } = error
  // Older hosts' types lack the codes that only newer hosts' calls can give.
  throw Object.assign(
    new host.AttachmentError(message, code as host.AttachmentError['code'], cause && { cause }),
    details,
  )
}

export function callWithHostErrors<T>(call: () => T): T {
  try {
    return call()
  } catch (error) {
    throwHostError(error)
  }
}
