// The types of the routes, which the page's row and the client share.

import type * as addon from '../../../index.js'

/** Relative, since the harness's page may be served under a path. */
export const ROUTE_PREFIX = 'api/attachment-native'

export type FallbackCause = 'disabled' | 'addon' | 'config' | 'other-provider' | 'starting'

export type Status =
  | { isServing: true; root: string; bucket?: string }
  /** `message` is the error of an `addon` or a `config` cause. */
  | { isServing: false; cause: FallbackCause; message?: string }

export type S3SettingKey = `s3.${keyof addon.S3Options}`
export type SettingKey = keyof addon.Settings | S3SettingKey
/** `null` removes a key from the row's config. */
export type SettingValues = Partial<Record<SettingKey, unknown>>

export interface SettingsState {
  /** What the row's config sets. */
  values: SettingValues
  /** What applies to a key that it does not set. */
  defaults: addon.Settings
  isWritable: boolean
}

export interface Detailed<Report> {
  report: Report
  details: addon.HomeDetails
}

/** The result of each GET route that returns JSON. */
export interface Queries {
  status: Status
  stats: addon.StoreStats
  settings: SettingsState
}

/** The JSON body and the result of each POST route. */
export interface Operations {
  gallery: { input: addon.GalleryQuery; output: addon.GalleryPage }
  'plan-erase': { input: { ids: string[] }; output: Detailed<addon.EraseReport> }
  erase: { input: { ids: string[]; confirmed: string[] }; output: Detailed<addon.EraseReport> }
  'plan-cleanup': { input: object; output: Detailed<addon.GcReport> }
  cleanup: { input: { confirmed: string[]; emptyTrash: boolean }; output: Detailed<addon.GcReport> }
  check: { input: object; output: Detailed<addon.DoctorReport> }
  repair: { input: object; output: Detailed<addon.DoctorReport> }
  /** Sets the language of `/attachments`. */
  'set-language': { input: { language: string }; output: null }
  'save-settings': { input: { changes: SettingValues }; output: SettingsState }
}

export interface Failure {
  message: string
  /** The causes of a refusal. */
  gaps?: addon.ScopeGap[]
  /** The rejected setting. `s3` means that the bucket cannot be listed. */
  field?: string
  /** The largest value of `field` that the host accepts. */
  maximum?: number
}

/** One line of a POST route's response. The last has `result` or `error`. `progress` is from 0 to 1. */
export type OperationEvent<Output> = { progress: number } | { result: Output } | { error: Failure }
