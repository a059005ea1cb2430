import type { AttachmentErrorCode, AttachmentId, ErrorFields, ScopeGap } from '../index.js'

/** What calls reject with, except for wrong types (`TypeError`) and aborts (the signal's reason). */
export class AttachmentError extends Error {
  override readonly name = 'AttachmentError'
  readonly code: AttachmentErrorCode
  /** The stored object that the call failed on, if any. */
  declare readonly attachmentId?: AttachmentId
  /** The zero-based index of the batch member that failed. */
  declare readonly index?: number
  /** If a maintenance method refused: each cause, with its remedy. */
  declare readonly gaps?: ScopeGap[]
  /** The underlying error. A system error has Node's `code`, such as `ENOSPC`. */
  declare readonly cause?: Error & { code?: string }

  constructor(message: string, code: AttachmentErrorCode, options?: ErrorOptions) {
    super(message, options)
    this.code = code
  }
}

/** The addon's error factory. */
export function createAttachmentError(fields: ErrorFields): AttachmentError {
  const { message, code, causeMessage, causeCode, ...properties } = fields
  const cause = causeMessage && Object.assign(new Error(causeMessage), causeCode && { code: causeCode })
  return Object.assign(new AttachmentError(message, code, cause ? { cause } : {}), properties)
}

/** Returns `value` if it is a string or `undefined`. `name` is the argument's name in the `TypeError`. */
export function validateOptionalString(value: string | undefined, name: string): string | undefined {
  if (value === undefined || typeof value === 'string') return value
  throw new TypeError(`${name} must be a string.`)
}
