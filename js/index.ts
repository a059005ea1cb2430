import { resolve } from 'node:path'
import { addon } from './addon.js'
import { wrapNativeStore } from './store.js'
import type { Store, StoreOptions } from './types.js'

export type {
  AttachmentErrorCode,
  AttachmentId,
  Conversation,
  DamagedObject,
  Dimensions,
  DoctorNote,
  DoctorReport,
  EraseReport,
  FileAttachmentRef,
  GcReport,
  HomeDetails,
  ImageAttachmentRef,
  ImageInfo,
  ImageLimits,
  ImageMediaType,
  ImageView,
  ImageViews,
  ListedObject,
  Problem,
  ProviderUpload,
  Region,
  ScopeGap,
  SourceInfo,
  StoreStats,
  SweepReport,
} from '../index.js'
export { AttachmentError } from './errors.js'
export type * from './types.js'

/** Makes a store, touching no file yet. Throws, naming the key, for a bad or unknown option. */
export function createStore(options: StoreOptions = {}): Store {
  return wrapNativeStore(new addon.NativeStore(options, process.env))
}

let cachedStore: { home: string; store: Store } | undefined

/** The store for whatever `DSH_HOME` means at the time of the call. */
function getDefaultStore(): Store {
  const home = [resolve(process.env.DSH_HOME ?? '/'), process.env.HOME].join('\0')
  if (cachedStore?.home !== home) cachedStore = { home, store: createStore() }
  return cachedStore.store
}

/** Reads the headers of an image. It decodes nothing, writes nothing, and ignores `mediaType`. */
export const inspectImage: Store['inspectImage'] = async (input) => getDefaultStore().inspectImage(input)

/** Decodes every frame and checks the limits. Writes nothing, not even a directory. */
export const validateImage: Store['validateImage'] = async (input) => getDefaultStore().validateImage(input)

/** Validates and stores an image. Resolves once it would survive a power cut. */
export const saveImage: Store['saveImage'] = async (input) => getDefaultStore().saveImage(input)

/** Validates every image before storing any. Gives all the references, in order, or none. */
export const saveImages: Store['saveImages'] = async (inputs) => getDefaultStore().saveImages(inputs)

/** Reads an image, verifying digest, type, length and size. An abort rejects with `signal.reason` itself. */
export const readImage: Store['readImage'] = async (ref, signal) => getDefaultStore().readImage(ref, signal)
