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

/** The first argument of each method that returns a promise. An `AbortSignal`'s listener cancels it. */
export declare class Call {
  constructor()
  cancel(): void
  get isCancelled(): boolean
}

export declare class FileWriter {
  writeChunk(call: Call, chunk: Uint8Array): Promise<undefined>
  commit(call: Call, lastChunk: Uint8Array): Promise<FileAttachmentRef>
  discard(call: Call): Promise<undefined>
}

/** The internal class that `js/store.ts` wraps as a `Store`. */
export declare class NativeStore {
  resolveFileHostPath(reference: unknown): string | null
  createFileWriter(name?: string | undefined | null): FileWriter
  createFileReader(reference: unknown): ObjectReader
  createObjectReader(id: string): ObjectReader
  createUpload(inputs: Array<InputDescriptor>, isBatch: boolean): Upload
  inspectImage(call: Call, upload: Upload): Promise<ImageInfo>
  validateImage(call: Call, upload: Upload): Promise<undefined>
  saveImages(call: Call, upload: Upload): Promise<Array<ImageAttachmentRef>>
  readImage(call: Call, reference: unknown): Promise<NativeStoredImage>
  readImageRequest(call: Call, reference: unknown, target: unknown): Promise<NativeRequestImage>
  resolveImageHostPath(reference: unknown): string | null
  list(call: Call, options: unknown, onProgress: OnProgress): Promise<[ListedObject[], HomeDetails] | ErrorFields>
  doctor(call: Call, options: unknown, onProgress: OnProgress): Promise<[DoctorReport, HomeDetails] | ErrorFields>
  erase(call: Call, ids: Array<string>, options: unknown, onProgress: OnProgress): Promise<[EraseReport, HomeDetails] | ErrorFields>
  gc(call: Call, options: unknown, onProgress: OnProgress): Promise<[GcReport, HomeDetails] | ErrorFields>
  verify(call: Call, onProgress: OnProgress): Promise<SweepReport>
  verifyBucket(call: Call, onProgress: OnProgress): Promise<SweepReport>
  push(call: Call, onProgress: OnProgress): Promise<SweepReport>
  stats(call: Call): Promise<StoreStats>
  resolveId(call: Call, prefix: string): Promise<AttachmentId>
  get imageLimits(): ImageLimits
  get bucketName(): string | null
  probeBucket(call: Call): Promise<undefined>
  readGallery(call: Call, query: unknown, onProgress: OnProgress): Promise<GalleryPage>
  readPreview(call: Call, id: string, isThumbnail: boolean): Promise<Preview>
  /** `upload` holds the image if it is an input. Otherwise `reference` names it. */
  viewImage(call: Call, reference: unknown, upload: Upload | undefined | null, options: unknown): Promise<ImageViews>
  inspectSource(call: Call, reference: unknown, upload: Upload | undefined | null, options: unknown): Promise<SourceInfo>
  /** Only the plugin passes `pluginContext`; `options` is then the config of its row. */
  constructor(options: unknown, variables: object, pluginContext?: PluginContext | undefined | null)
  get root(): string
  get cacheRoot(): string
  releaseThreads(): void
}

export declare class ObjectReader {
  /** An empty array means that the object has ended and is verified. */
  readChunks(call: Call): Promise<Uint8Array<ArrayBuffer>[]>
}

/** Buffers for the images of one call. The method that it is passed to takes them. */
export declare class Upload {
  /** Returns whether the member at `index` needs more bytes. */
  appendBytes(index: number, bytes: Uint8Array): boolean
  discard(): void
}

export interface CollectedObject {
  attachmentId: AttachmentId
  bytes: number
}

export interface Conversation {
  id: string
  title?: string
  /** The working directory. */
  folder?: string
  /** Milliseconds since 1970. */
  updatedAt?: number
  labels?: ('subagent' | 'fork' | 'side' | 'rewind' | 'imported' | 'archived')[]
}

/** An object that a read would fail on. */
export interface DamagedObject {
  attachmentId: AttachmentId
  kind: 'image' | 'file'
  code: AttachmentErrorCode
  message: string
}

/** A size in pixels. */
export interface Dimensions {
  width: number
  height: number
}

/** A finding of `doctor` that is not a problem. */
export interface DoctorNote {
  attachmentId: AttachmentId
  kind: 'missing-file' | 'in-other-store' | 'erased-in-bucket'
  conversations: Array<string>
}

export interface DoctorOptions {
  /** Restore each object from the trash or the bucket, or else mark it as unavailable. */
  repair?: boolean
}

export interface DoctorReport {
  /** The problems that remain, after the repair if there was one. */
  problems: Array<Problem>
  /** The images and attached files on this machine that carry coordinates. */
  withLocation: Array<AttachmentId>
  notes?: Array<DoctorNote>
}

export interface EraseOptions {
  /** Only report what would be erased. */
  dryRun?: boolean
  /** The `erased` ids of a dry run. The call fails rather than erase any other object. */
  confirmed?: Array<string>
}

export interface EraseReport {
  /** The named objects and their families. */
  erased: Array<AttachmentId>
  conversations: Array<string>
  /** The members of `erased` that were not named. */
  related?: Array<AttachmentId>
  /** The buckets that keep deleted objects as old versions. */
  versionedBuckets?: Array<string>
  /** The uploads that have not expired yet. */
  providerUploads?: Array<ProviderUpload>
}

/** The argument of the error factory. */
export interface ErrorFields {
  message: string
  code: AttachmentErrorCode
  attachmentId?: AttachmentId
  index?: number
  causeMessage?: string
  causeCode?: string
  gaps?: Array<ScopeGap>
}

/** Expands a leading `~`, which a shell leaves in `--flag=~/path`. */
export declare function expandPath(path: string): string

/** A plain JSON reference to a stored file. */
export interface FileAttachmentRef {
  attachmentId: AttachmentId
  name: string
  bytes: number
}

export interface GalleryPage {
  rows: Array<GalleryRow>
  /** The conversations that `rows` name. */
  conversations: Array<Conversation>
  /** This, `objectCount` and `bytes` cover all pages. */
  rowCount: number
  objectCount: number
  bytes: number
  gaps: Array<ScopeGap>
}

/** Selects one page of the gallery. */
export interface GalleryQuery {
  /** Part of a name, in any case, or 8 or more digits of an id. */
  search?: string
  withLocation?: boolean
  withoutConversation?: boolean
  /** Default: `conversation`, which repeats an object under each of its conversations. */
  order?: 'conversation' | 'date' | 'size' | 'name'
  offset?: number
  /** At most 200, which is the default. */
  limit?: number
  /** Scan the logs and the store again, instead of reusing a recent scan. */
  rescan?: boolean
}

export interface GalleryRow {
  object: ListedObject
  /** The id of the conversation that the row is listed under. */
  group?: string
}

export interface GcOptions {
  /** Execute the plan. Without it, nothing changes. */
  apply?: boolean
  /** The minimum number of days since an object was last saved. Default: 35. */
  olderThan?: number
  /** More files and directories to search for references. */
  keep?: Array<string>
  /** Also delete what has been in the trash for 30 days. */
  emptyTrash?: boolean
  /** The `collected` and `dropped` ids of a dry run. No other object is moved or deleted. */
  confirmed?: Array<string>
}

export interface GcReport {
  applied: boolean
  /** What moved to the trash or, in a dry run, would. */
  collected: Array<CollectedObject>
  bytes: number
}

/** What a user needs to interpret a method's result. */
export interface HomeDetails {
  conversations: Array<Conversation>
  /** By id, for the objects that `doctor` and `erase` report. */
  names: Record<string, string>
  /** The harness homes that were searched. */
  homes: Array<string>
  /** The directories and buckets that the method covered. */
  stores: Array<string>
  /** What could not be seen, but did not block the method. */
  gaps: Array<ScopeGap>
  /** The text of each gap, and of each repair that failed. */
  warnings: Array<string>
  /** What `doctor` repaired, or `gc` takes out of the trash. */
  restored: Array<AttachmentId>
  /** What `doctor` marked as unavailable, or `gc` deletes from the trash. */
  dropped: Array<AttachmentId>
  /** The members of `dropped` that are intact: `doctor` marked only their mismatched references. */
  mismatched: Array<AttachmentId>
}

/** A plain JSON reference to a stored image. `width` and `height` are before any EXIF orientation. */
export interface ImageAttachmentRef {
  attachmentId: AttachmentId
  mediaType: ImageMediaType
  /** The stored length, which normalization makes different from the input's. */
  bytes: number
  width: number
  height: number
  name?: string
  /** The upright source's size; present only if normalization downscaled it. */
  originalDimensions?: Dimensions
}

/** The properties in an image's headers. `width` and `height` are before any orientation. */
export interface ImageInfo {
  /** In lower case, such as `jpeg`. */
  format: string
  width: number
  height: number
  /** 1 for a still image. */
  frames: number
  /** The header declares transparency, whether or not a pixel uses it. */
  hasAlpha: boolean
  /** The EXIF or XMP metadata contains GPS coordinates. */
  hasLocation: boolean
  /** The EXIF value, from 1 to 8. */
  orientation: number
}

/** The admission limits; see `StoreOptions`. A value equal to a limit passes. */
export interface ImageLimits {
  maxImageBytes: number
  maxImagesPerMessage: number
  maxMessageImageBytes: number
  maxImagePixels: number
  maxImageDimension: number
  mediaTypes: readonly ImageMediaType[]
}

/** The fields of a caller's image reference that `readImage` verifies, besides the id. */
export interface ImageRefFields {
  mediaType: string
  bytes: number
  width: number
  height: number
}

/** A part of a source, encoded as a request image is. */
export interface ImageView {
  data: ImageBytes
  mediaType: Exclude<ImageMediaType, 'image/gif'>
  width: number
  height: number
  /** What the view shows, in the source's pixels. */
  region: Region
  /** The frame or page, counted from 0. */
  frame: number
}

/** `width` and `height` are the upright source's; for a TIFF, those of the page that `frame` selects. */
export interface ImageViews {
  width: number
  height: number
  /** The number of frames or pages. */
  frameCount: number
  /** The number of views before `offset` and `limit` apply. */
  viewCount: number
  views: Array<ImageView>
}

/** What is known of an input before its bytes are copied. */
export interface InputDescriptor {
  bytes: number
  mediaType?: string | undefined
  name?: string | undefined
}

/** The options of `inspectSource`. */
export interface InspectSourceOptions {
  /** The width at which a model gets the image. Default: the full width. */
  sentWidth?: number
}

export interface ListedObject {
  attachmentId: AttachmentId
  kind: 'image' | 'file'
  bytes: number
  /** When it was last saved, as ISO 8601. */
  savedAt: string
  names: Array<string>
  /** The ids of the conversations that attach or mention it. */
  conversations: Array<string>
  mediaType?: ImageMediaType
  width?: number
  height?: number
  /** Set for an image, or a file that is one, on this machine. */
  hasLocation?: boolean
}

/** An object is listed if it passes every filter that is set. */
export interface ListOptions {
  /** Newest or largest first. Default: `date`. */
  sort?: 'date' | 'size'
  /** Only objects of the conversations whose id contains this. */
  conversation?: string
  /** Only objects that nothing refers to. */
  unreferenced?: boolean
  /** Only images and attached files that carry coordinates. */
  withLocation?: boolean
  /** Only objects that were last saved more than this many days ago. */
  olderThan?: number
  /** More files and directories to search for references. */
  keep?: Array<string>
}

/** One upright 8-bit sRGB frame with no metadata, ready to send to a model. */
export interface NativeRequestImage {
  /** Has the format of an attachment id. Equal ids always have equal bytes. */
  variantId: string
  data: ImageBytes
  mediaType: Exclude<ImageMediaType, 'image/gif'>
  bytes: number
  width: number
  height: number
  hasAlpha: boolean
}

export interface NativeStoredImage {
  data: ImageBytes
  /** Describes `data` if it is not the stored object. */
  substitute?: ImageAttachmentRef
}

export type OnProgress = (arg0: number, arg1: number) => void

/** What the plugin knows about its host. */
export interface PluginContext {
  /** Whether the host calls `readImageRequest`. */
  requestImages: boolean
  /** The evaluated config of the built-in backend's row. */
  inherited?: unknown
}

/** An image that a browser can decode. */
export interface Preview {
  data: ImageBytes
  mediaType: ImageMediaType
}

export interface Problem {
  attachmentId: AttachmentId
  kind: 'missing' | 'damaged' | 'mismatched' | 'stale-marker' | 'incomplete-erasure'
  conversations: Array<string>
}

/** An upload that the model's provider keeps. */
export interface ProviderUpload {
  attachmentId: AttachmentId
  fileId: string
  /** Milliseconds since 1970. */
  expiresAt: number
}

/** A rectangle of an upright image. */
export interface Region {
  left: number
  top: number
  width: number
  height: number
}

/** Validates `config` as the plugin does when it starts, and opens no store. */
export declare function resolveSettings(config: unknown, pluginContext: PluginContext): Settings

/** The location of a bucket. Credentials come from the standard AWS sources, never from here. */
export interface S3Options {
  bucket: string
  /** The key prefix in front of `objects/` and `file-objects/`. Default: none. */
  prefix?: string
  /** For a server other than AWS. Default: `$AWS_ENDPOINT_URL`, else the AWS profile's. */
  endpoint?: string
  /** Default: `$AWS_REGION`, else the AWS profile's, else `us-east-1`. */
  region?: string
  /**
   * Whether the bucket's name goes in the path or in the host name, or `endpoint` stands for the bucket
   * itself. Default: what the provider needs.
   */
  addressingStyle?: 'path' | 'virtual' | 'custom-domain'
}

/** A store, home or file that a command could not see. */
export interface ScopeGap {
  kind: 'unreadable-file' | 'unresolved-root' | 'no-logs' | 'unresolved-store' | 'unreachable-store' | 'unreadable-configuration' | 'unreachable-home' | 'unselected-store' | 'skipped-path'
  message: string
  remedy: string
}

/** Registers the function that creates an `AttachmentError` on this thread. */
export declare function setErrorFactory(factory: (fields: ErrorFields) => Error): void

/** The effective values of the options that the settings form has, except `s3`. */
export interface Settings {
  maxImageBytes: number
  maxImagesPerMessage: number
  maxMessageImageBytes: number
  normalizedImageMaxPixels: number
  allowWebp: boolean
  maxCacheBytes: number
  keepSources: boolean
  maxSourceBytes: number
}

/** Describes what views are made from. `width` and `height` are upright. */
export interface SourceInfo {
  width: number
  height: number
  /** The number of frames or pages. */
  frameCount: number
  /** Whether there are several frames, as opposed to one frame or several pages. */
  isAnimated: boolean
  /** Whether a source is kept. If not, the other fields describe the stored image or the input. */
  hasSource: boolean
  /** Whether there are more frames or pages, or `sentWidth` is under half of `width`. */
  isPartial: boolean
}

/** Settings for `createStore` and for the plugin. Every count and size is a positive integer. */
export interface StoreOptions {
  /** Objects are stored in `attachments/v1` under it. Default: `$DSH_HOME`, else `~/.dsh`. */
  dshHome?: string
  /** Read `dshHome` and `s3` from this harness profile, when the store is created. Default: none. */
  profile?: string
  /** Maximum bytes in one image. Default: 50 MiB. */
  maxImageBytes?: number
  /** Maximum images in one `saveImages` call. Default: 20. */
  maxImagesPerMessage?: number
  /** Maximum bytes in one `saveImages` call. Default: 200 MiB. */
  maxMessageImageBytes?: number
  /** Maximum width times height. Default: 64,000,000, or 268,435,456 when normalizing. */
  maxImagePixels?: number
  /** Maximum length of the longer side. Default: 65,535. */
  maxImageDimension?: number
  /** Large images decoded concurrently, from 1 to 8. Default: the cores available, at most 8. */
  imageCompressionConcurrency?: number
  /** Store one upright 8-bit sRGB frame with no metadata. Default: `false`; `true` in the plugin. */
  normalize?: boolean
  /** Maximum pixels in a normalized image. Default: 4,194,304. */
  normalizedImageMaxPixels?: number
  /** Maximum length of the longer side of a normalized image. Default: 8,192. */
  normalizedImageMaxDimension?: number
  /** Maximum bytes in a normalized image. Default: 4 MiB. */
  normalizedImageMaxBytes?: number
  /** `false` makes normalized images PNG or JPEG only, as request images always are. Default: `true`. */
  allowWebp?: boolean
  /** Minimum divisor of a request image's long side each time it exceeds the hard byte limit. Above 1. Default: 1.1. */
  requestImageMinShrinkFactor?: number
  /** Fraction of the hard byte limit that the next, smaller size aims for. Above 0 and at most 1. Default: 0.95. */
  requestImageByteHeadroom?: number
  /** Maximum bytes of cached request images, with LRU eviction. Default: 1 GiB. */
  maxCacheBytes?: number
  /** Keep the source of an image that normalization drops pixels or frames from, for views. Default: `true`. */
  keepSources?: boolean
  /** Maximum bytes of kept sources, with LRU eviction. Default: 2 GiB. */
  maxSourceBytes?: number
  /** Keep the durable copy in a bucket, with the home as its cache. Default: none. */
  s3?: S3Options
}

/** The disk usage of the store on this machine. */
export interface StoreStats {
  images: Tally
  files: Tally
  /** File names. Most are hard links, which take no space of their own. */
  aliases: Tally
  /** Request images, the built-in backend's included. */
  cache: Tally
  /** Sources that are kept for views. */
  sources: Tally
  staging: Tally
  trash: Tally
}

/** What a pass over every object found. */
export interface SweepReport {
  /** The number of objects in the pass. */
  checked: number
  /** The bytes that were found intact or, by `push`, uploaded. */
  bytes: number
  damaged: Array<DamagedObject>
  /** The objects that `push` kept out of the bucket because they are erased. */
  erased?: Array<AttachmentId>
}

/** A number of files and their total length. */
export interface Tally {
  count: number
  bytes: number
}

/** Selects the views of one call. */
export interface ViewOptions {
  /** One view of this rectangle, in the source's pixels. It is clamped to the image. */
  region?: Region
  /** As `region`, in fractions of the image's width and height. */
  relativeRegion?: Region
  /** The frame or page to tile or crop, counted from 0. */
  frame?: number
  /** Maximum width times height of each view. Default: 1,640,000. */
  maxPixels?: number
  /** The index of the first view. Default: 0. */
  offset?: number
  /** Maximum views in the result. Default: 6. */
  limit?: number
}
