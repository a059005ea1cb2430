// The row `attachment-native`: the addon as `ctx.attachments`.

import type { Context } from '@deepseek-ai/cordis'
import { AttachmentStore } from '@deepseek-ai/dsh-attachment'
import type * as native from '../index.js'
import { Backend, loadAddon } from './backend.mjs'
import { callWithHostErrors, throwHostError } from './host-errors.mjs'
import { describeFallback, reportStartFailure } from './messages.mjs'
import { mountService } from './mount.mjs'
import { getLoader, NATIVE_ROW_ID } from './rows.mjs'
import { mountViews } from './views/index.mjs'

// Cordis calls methods on a proxy, so there are no `#private` members.
export default class NativeAttachmentStore extends AttachmentStore {
  private backend!: Backend
  private readonly options: native.StoreOptions
  /** `this.ctx` is the caller's context. */
  private readonly pluginContext: Context

  constructor(ctx: Context, options?: native.StoreOptions | null) {
    const loader = getLoader(ctx)
    // Under the loader, the built-in backend may hold the name. `mountService` decides who registers it.
    super(loader ? ctx.isolate('attachments') : ctx)
    this.pluginContext = ctx
    this.options = options ?? {}
    if (loader) return
    this.backend = new Backend(this.options, undefined)
    ctx.effect(() => () => this.backend.drain())
  }

  async [AttachmentStore.init](): Promise<void> {
    const ctx = this.pluginContext
    const loader = getLoader(ctx)
    if (!loader) return mountViews(ctx, this.backend)
    let remedy = ''
    try {
      loadAddon()
      remedy = ` Correct the config of the row ${NATIVE_ROW_ID} in the profile's cordis.patch.yml.`
      this.backend = new Backend(this.options, loader)
    } catch (error) {
      return reportStartFailure(ctx, describeFallback((error as Error).message + remedy))
    }
    await mountService(ctx, loader, {
      service: this,
      memberKeys: MEMBER_KEYS,
      drain: () => this.backend.drain(),
    })
    mountViews(ctx, this.backend)
  }

  /** @internal Tells the page's row that this plugin is the one that serves. */
  get nativeBackend(): Backend {
    return this.backend
  }

  get root(): string {
    return this.backend.store.root
  }

  get cacheRoot(): string {
    return this.backend.store.cacheRoot
  }

  get imageLimits(): native.ImageLimits {
    return this.backend.store.imageLimits
  }

  inspectImage(input: native.ImageInput): Promise<native.ImageInfo> {
    return this.backend.store.inspectImage(input).catch(throwHostError)
  }

  validateImage(input: native.ImageInput): Promise<void> {
    return this.backend.store.validateImage(input).catch(throwHostError)
  }

  saveImage(input: native.ImageInput): Promise<native.ImageAttachmentRef> {
    return this.backend.trackSave(this.backend.store.saveImage(input)).catch(throwHostError)
  }

  override saveImages(inputs: readonly native.ImageInput[]): Promise<native.ImageAttachmentRef[]> {
    return this.backend.trackSave(this.backend.store.saveImages(inputs)).catch(throwHostError)
  }

  readImage(ref: native.ImageAttachmentRef, signal?: AbortSignal): Promise<native.StoredImage> {
    return this.backend.store.readImage(ref, signal).catch(throwHostError)
  }

  readImageRequest(
    ref: native.ImageAttachmentRef,
    target: native.ImageRequestTarget,
    signal?: AbortSignal,
  ): Promise<native.RequestImage> {
    return this.backend.store.readImageRequest(ref, target, signal).catch(throwHostError)
  }

  imageHostPath(ref: native.ImageAttachmentRef): string | undefined {
    return callWithHostErrors(() => this.backend.store.imageHostPath(ref))
  }

  saveFile(input: native.FileInput): Promise<native.FileAttachmentRef> {
    return this.backend.trackSave(this.backend.store.saveFile(input)).catch(throwHostError)
  }

  saveFileStream(input: native.FileStreamInput): Promise<native.FileAttachmentRef> {
    return this.backend.trackSave(this.backend.store.saveFileStream(input)).catch(throwHostError)
  }

  async *readFileStream(ref: native.FileAttachmentRef, signal?: AbortSignal): AsyncIterable<Uint8Array> {
    try {
      yield* this.backend.store.readFileStream(ref, signal)
    } catch (error) {
      throwHostError(error)
    }
  }

  fileHostPath(ref: native.FileAttachmentRef): string | undefined {
    return callWithHostErrors(() => this.backend.store.fileHostPath(ref))
  }
}

const MEMBER_KEYS = Object.getOwnPropertyNames(NativeAttachmentStore.prototype).filter(
  (key) => key !== 'constructor',
)
