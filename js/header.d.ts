// Generated from the `#[napi]` items in src/node, after js/header.d.ts, by `npm run build`. Do not edit.

// @ts-ignore: the harness is an optional peer.
import type { AttachmentIdType as HostId } from '@deepseek-ai/dsh-attachment' with {
  'resolution-mode': 'import',
}

/**
 * `sha256:` and 64 lowercase hex digits: the digest of the stored bytes. Treat it as opaque.
 * If the harness is installed, this is its id type, so references are assignable in both directions.
 */
export type AttachmentId = [unknown] extends [HostId] ? string & { readonly __brand: 'AttachmentId' } : HostId

/** The four formats that can be stored. */
export type ImageMediaType = 'image/png' | 'image/jpeg' | 'image/webp' | 'image/gif'

/** Backed by native memory: copy it with `slice()` before transferring it to a worker. */
export type ImageBytes = Uint8Array<ArrayBuffer>

/** Why a call failed. docs/api.md lists the conditions for each. */
export type AttachmentErrorCode =
  | 'TOO_MANY_IMAGES'
  | 'IMAGES_TOO_LARGE'
  | 'UNSUPPORTED_IMAGE_TYPE'
  | 'IMAGE_TOO_LARGE'
  | 'INVALID_IMAGE'
  | 'IMAGE_TOO_MANY_PIXELS'
  | 'IMAGE_DIMENSION_TOO_LARGE'
  | 'IMAGE_TYPE_MISMATCH'
  | 'IMAGE_REQUEST_TOO_LARGE'
  | 'INVALID_ATTACHMENT_REF'
  | 'ATTACHMENT_WRITE_FAILED'
  | 'ATTACHMENT_NOT_FOUND'
  | 'ATTACHMENT_READ_FAILED'
  | 'ATTACHMENT_CORRUPT'
