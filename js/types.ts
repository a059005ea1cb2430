// The argument types and the `Store` interface. ../index.d.ts declares the objects that the addon returns.

import type * as addon from '../index.js'

/** Accepted only with `normalize`. */
type ConvertedMediaType = `image/${
  | 'avif'
  | 'jxl'
  | `${'heic' | 'heif'}${'' | '-sequence'}`
  | `${'' | 'x-' | 'x-ms-'}bmp`
  | 'tiff'
  | 'tif'
  | 'x-tiff'
  | 'dng'
  | `x-${'adobe-dng' | 'canon-cr2' | 'nikon-nef' | 'pentax-pef' | 'sony-arw'}`
  | 'ico'
  | 'x-icon'
  | 'vnd.microsoft.icon'}`

type SupportedMediaType =
  | addon.ImageMediaType
  | ConvertedMediaType
  | `image/${'jpg' | 'pjpeg' | 'x-png' | 'apng'}`
  | 'application/octet-stream'
  | ''

/** Accepts the type `string`, which is validated at run time, but no unsupported string literal. */
type DeclaredMediaType<T extends string> = string extends T
  ? T
  : Lowercase<T> extends SupportedMediaType | `${SupportedMediaType};${string}`
    ? T
    : never

/** Lets each optional field be `undefined` too, under `exactOptionalPropertyTypes`. */
type AllowUndefined<T> = { [K in keyof T]: T[K] | (undefined extends T[K] ? undefined : never) }

export interface S3Options extends AllowUndefined<addon.S3Options> {}

/** Settings for `createStore` and for the plugin. Every count and size is a positive integer. */
export interface StoreOptions extends AllowUndefined<Omit<addon.StoreOptions, 's3'>> {
  /** Keep the durable copy in a bucket, with the home as its cache. Default: none. */
  s3?: S3Options | undefined
}

/** Bytes of any length, which are stored unchanged. */
export interface FileInput {
  /** A buffer is copied before the call returns, so it may be reused immediately. A `Blob` is read afterwards. */
  data: Uint8Array | ArrayBuffer | Blob
  /** Directories and control characters are removed. Default: a `File`'s own name. */
  name?: string | undefined
  signal?: AbortSignal | undefined
}

/** An image to inspect, validate or save. */
export interface ImageInput<T extends string = string> extends FileInput {
  /** Detected if omitted. If given, and `normalize` is off, data of another type is rejected. */
  mediaType?: (T & DeclaredMediaType<T>) | undefined
}

/** A file that arrives in chunks. A chunk is requested after the previous one is written. */
export interface FileStreamInput extends Omit<FileInput, 'data'> {
  data: AsyncIterable<Uint8Array>
}

/** A verified image. */
export interface StoredImage {
  /** The same object that was passed in. */
  ref: addon.ImageAttachmentRef
  data: Uint8Array<ArrayBuffer>
}

/**
 * The limits of a model route, in any of the harness's three shapes. Fields of several shapes may be
 * merged, and then all of their limits apply. Every limit is a positive integer.
 */
export type ImageRequestTarget = ImageRequestLimits & {
  /** The crop rectangle, in pixels of the upright stored image. It is applied before the other limits. */
  region?: { left: number; top: number; width: number; height: number } | undefined
}

type ImageRequestLimits =
  /** Both are hard limits. */
  | { maxPixels: number; maxBytes: number }
  /** The value on the image's long axis sets the size. `maxBytes` only lowers the quality. */
  | { width: number; height: number; maxBytes: number }
  /** Both sides and `maxImageBytes` are hard limits. `imageTargetBytes` only lowers the quality. */
  | { width: number; height: number; maxImageBytes: number; imageTargetBytes: number }

/** One upright 8-bit sRGB frame with no metadata, ready to send to a model. */
export interface RequestImage extends addon.NativeRequestImage {
  /** The same object that was passed in. */
  attachment: addon.ImageAttachmentRef
  depth: 'uchar'
  space: 'srgb'
}

/** A reference, of which only the id is read, or an input in any of the ten formats. */
export type ViewableImage =
  addon.ImageAttachmentRef | Pick<addon.ImageAttachmentRef, 'attachmentId'> | ImageInput

export interface ViewOptions extends AllowUndefined<addon.ViewOptions> {}
export interface InspectSourceOptions extends AllowUndefined<addon.InspectSourceOptions> {}

/** Settings for a pass over a whole store. */
export interface SweepOptions {
  /** Called as the work progresses. It must not throw. */
  onProgress?: ((done: number, total: number) => void) | undefined
}

/** Settings that `list`, `doctor`, `erase` and `gc` share. Their progress counts to 1,000. */
export interface HomeOptions extends SweepOptions {
  /** Called once, before the result, with the titles and names that go with its ids. */
  onDetails?: ((details: addon.HomeDetails) => void) | undefined
}

export interface ListOptions extends HomeOptions, AllowUndefined<addon.ListOptions> {}
export interface DoctorOptions extends HomeOptions, AllowUndefined<addon.DoctorOptions> {}
export interface EraseOptions extends HomeOptions, AllowUndefined<addon.EraseOptions> {}
export interface GcOptions extends HomeOptions, AllowUndefined<addon.GcOptions> {}

/** One configured store. Its methods need no `this`. */
export interface Store {
  /** The absolute path of `attachments/v1`. */
  readonly root: string
  /** The absolute path of the cache, which may be deleted at any time. */
  readonly cacheRoot: string
  readonly imageLimits: Readonly<addon.ImageLimits>

  /** Reads the headers of an image. It decodes nothing, writes nothing, and ignores `mediaType`. */
  inspectImage(this: void, input: ImageInput): Promise<addon.ImageInfo>
  /** Decodes every frame and checks the limits. Creates no file or directory. */
  validateImage<T extends string>(this: void, input: ImageInput<T>): Promise<void>
  /** Validates and stores an image. Resolves once it is durable across a power loss. */
  saveImage<T extends string>(this: void, input: ImageInput<T>): Promise<addon.ImageAttachmentRef>
  /** Validates every image before storing any. Returns all the references, in order, or none. */
  saveImages<T extends string>(
    this: void,
    inputs: readonly ImageInput<T>[],
  ): Promise<addon.ImageAttachmentRef[]>
  /** Reads an image, verifying digest, type, length and size. An abort rejects with `signal.reason` itself. */
  readImage(this: void, ref: addon.ImageAttachmentRef, signal?: AbortSignal): Promise<StoredImage>
  /** Verifies an image and fits it to `target`. An abort reason that is not an `Error` becomes the `cause` of one. */
  readImageRequest(
    ref: addon.ImageAttachmentRef,
    target: ImageRequestTarget,
    signal?: AbortSignal,
  ): Promise<RequestImage>
  /** Returns a region, or tiles, frames or pages, of an image's source. An abort rejects with `signal.reason` itself. */
  viewImage(image: ViewableImage, options?: ViewOptions, signal?: AbortSignal): Promise<addon.ImageViews>
  /** Describes what `viewImage` would read. It decodes nothing. */
  inspectSource(
    image: ViewableImage,
    options?: InspectSourceOptions,
    signal?: AbortSignal,
  ): Promise<addon.SourceInfo>
  /** The object's absolute path; with `s3`, an object that is only in the bucket is fetched in the background. Throws for a malformed id. */
  imageHostPath(ref: addon.ImageAttachmentRef): string | undefined

  /** Stores a file durably. */
  saveFile(input: FileInput): Promise<addon.FileAttachmentRef>
  /** Stores a file of any size durably, in bounded memory. A failed source or an abort leaves no file. */
  saveFileStream(input: FileStreamInput): Promise<addon.FileAttachmentRef>
  /** Yields 64 KiB chunks. They are verified only once the iteration ends without `ATTACHMENT_CORRUPT`. */
  readFileStream(ref: addon.FileAttachmentRef, signal?: AbortSignal): AsyncIterable<Uint8Array<ArrayBuffer>>
  /** As `imageHostPath`. The path ends in the file's name. */
  fileHostPath(ref: addon.FileAttachmentRef): string | undefined

  /** Yields an image's or a file's bytes by id alone. The digest is checked before the first chunk, and after the last. */
  readObjectStream(id: string, signal?: AbortSignal): AsyncIterable<Uint8Array<ArrayBuffer>>
  /** Re-hashes every local object. It is read-only. */
  verify(options?: SweepOptions, signal?: AbortSignal): Promise<addon.SweepReport>
  /** Downloads and re-hashes every object in the bucket, and lists local ones that it lacks. Needs `s3`. */
  verifyBucket(options?: SweepOptions, signal?: AbortSignal): Promise<addon.SweepReport>
  /** Uploads each intact local object that the bucket lacks. Needs `s3`. */
  push(options?: SweepOptions, signal?: AbortSignal): Promise<addon.SweepReport>
  /** Counts the local files and their bytes. */
  stats(): Promise<addon.StoreStats>

  /** Lists the objects, with the conversations that use each. */
  list(options?: ListOptions, signal?: AbortSignal): Promise<addon.ListedObject[]>
  /** Checks each reference in each conversation against the store. */
  doctor(options?: DoctorOptions, signal?: AbortSignal): Promise<addon.DoctorReport>
  /** Permanently deletes objects, with their sources and derivatives, from every store. Ids may be prefixes, as for `resolveId`. */
  erase(ids: readonly string[], options?: EraseOptions, signal?: AbortSignal): Promise<addon.EraseReport>
  /** Plans, or with `apply` executes, the move of unreferenced objects to the trash. */
  gc(options?: GcOptions, signal?: AbortSignal): Promise<addon.GcReport>
  /** The full id of the one object whose digest starts with these 8 or more digits. */
  resolveId(prefix: string): Promise<addon.AttachmentId>
}
