// The English text of the page and of the command.

import type { DoctorNote, Problem, ScopeGap } from '../../../../index.js'
import type { FallbackCause, SettingKey } from '../protocol.mjs'

const pluralize = (count: number, noun: string) =>
  `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`

export interface FieldText {
  label: string
  hint: string
}

export const en = {
  locale: 'en',
  cancel: 'Cancel',
  close: 'Close',
  retry: 'Retry',
  loading: 'Loading…',
  untitled: 'Untitled conversation',
  formatMore: (count: number) => `and ${count.toLocaleString('en')} more`,
  /** Markdown. */
  formatSection: (heading: string, items: string[]) => `**${heading}**: ${items.join('; ')}`,

  tabsLabel: 'Attachment management',
  tabs: { gallery: 'Gallery', storage: 'Storage', options: 'Options' },
  serving: 'This plugin is serving attachments',
  builtInServing: "The harness's built-in backend is serving attachments",
  otherServing: 'Another plugin is serving attachments',
  fallbackCauses: {
    disabled: 'The component “Attachment backend” is switched off. Switch it on under Components, below.',
    addon: 'This plugin cannot run here. It needs Node.js 26 and a binary for this machine.',
    config: "An option is invalid. Correct it below, or in the profile's cordis.patch.yml.",
    'other-provider': 'Only one plugin can serve attachments. Disable one of the two.',
    starting: 'This plugin is starting.',
  } satisfies Record<FallbackCause, string>,

  failed: 'The request failed.',
  refused: 'Nothing was changed.',
  gapCount: (count: number) => `${pluralize(count, 'warning')}: the result may be incomplete`,
  /** For the kinds whose own remedy is missing here, the page shows the one that the command line prints. */
  remedies: {
    'no-logs': 'Clean up needs at least one conversation, to tell which attachments are in use.',
    'unresolved-root':
      "Set that root to an absolute path in the profile's cordis.patch.yml, or run “dsh-attachments gc --keep PATH”.",
  } as Partial<Record<ScopeGap['kind'], string>>,

  search: 'Search by name',
  sortBy: 'Sort by',
  orders: { conversation: 'By conversation', date: 'Newest first', size: 'Largest first', name: 'By name' },
  hasLocation: 'Has a location',
  noConversation: 'Not in any conversation',
  refresh: 'Refresh',
  formatTotal: (count: number, size: string) => `${pluralize(count, 'attachment')}, ${size}`,
  emptyGallery: 'No attachments yet',
  emptyGalleryHint: 'Images and files that you add to a conversation appear here.',
  noMatches: 'No attachment matches',
  noMatchesHint: 'Try another name, or switch off a filter.',
  showMore: 'Show more',
  unnamed: 'Unnamed',
  noPreview: 'No preview',
  openItem: (name: string) => `Open ${name}`,
  selectItem: (name: string) => `Select ${name}`,
  selectLoaded: (count: number) => `Select ${count.toLocaleString('en')} shown`,
  selected: (count: number) => `${count.toLocaleString('en')} selected`,
  clearSelection: 'Clear',
  openConversation: 'Open conversation',
  enlarge: 'Enlarge',
  conversationLabels: {
    subagent: 'Subagent',
    fork: 'Fork',
    side: 'Side chat',
    rewind: 'Rewind',
    imported: 'Imported',
    archived: 'Archived',
  },

  erase: 'Erase',
  eraseMenu: 'Erase…',
  eraseTitle: (count: number) => `Erase ${pluralize(count, 'attachment')}?`,
  eraseWarning: 'This cannot be undone. If it showed a password or a key, change that too.',
  findingCopies: 'Finding copies…',
  erasing: 'Erasing…',
  erased: (count: number) => `Erased ${pluralize(count, 'attachment')}.`,
  nothingErased: 'Nothing was erased.',
  willBeErased: 'Will be erased',
  derivedTag: 'Another size or crop',
  alsoErased: 'Also erased',
  derivedCopies: 'Kept sources, cached request images and copies in the trash',
  erasedFromStores: 'From these stores',
  affectedConversations: 'These conversations continue without it',
  outOfReach: 'Out of reach',
  versionedBucket: (bucket: string) =>
    `Old versions in the versioned bucket ${bucket}, which Object Lock may keep from deletion`,
  providerUpload: (name: string, expiry: string) => `The provider's upload of ${name}, until ${expiry}`,
  unreachableCopies:
    "Exports, backups, other machines, what the model's provider received, and the name and any description in the conversation",

  categories: { images: 'Images', files: 'Files', sources: 'Sources', cache: 'Caches', trash: 'Trash' },
  formatUsage: (size: string) => `${size} on this machine`,
  formatItemCount: (count: number) => pluralize(count, 'item'),
  formatBucket: (bucket: string) => `Durable copies are in the bucket ${bucket}`,

  cleanUp: 'Clean up',
  cleanUpHint:
    'Moves attachments to the trash if nothing refers to them and they are over 35 days old. You see the plan first.',
  scanning: 'Reading conversations…',
  cleaning: 'Cleaning up…',
  nothingToClean: 'Nothing to clean up. Every attachment is in use, or was saved in the last 35 days.',
  willCollect: (count: number, size: string) =>
    `Move ${pluralize(count, 'attachment')} (${size}) to the trash`,
  willRestore: (count: number) => `Restore ${pluralize(count, 'attachment')} in use from the trash`,
  willDelete: (count: number) =>
    `Permanently delete ${pluralize(count, 'attachment')} moved to the trash over 30 days ago`,
  trashHint:
    'Space is freed when you clean up again in 30 days. Until then, using an attachment restores it.',
  collected: (count: number, size: string) =>
    `Moved ${pluralize(count, 'attachment')} (${size}) to the trash.`,
  restored: (count: number) => `Restored ${pluralize(count, 'attachment')}.`,
  deleted: (count: number) => `Deleted ${pluralize(count, 'attachment')} from the trash.`,

  check: 'Check',
  checkHint: 'Verifies that every attachment of every conversation is present and intact.',
  checking: 'Checking…',
  repair: 'Repair',
  repairing: 'Repairing…',
  repairHint:
    'Repair restores each one from an intact copy. Without a copy, its conversations continue with “image unavailable”.',
  checked: (conversationCount: number, problemCount: number) =>
    `Checked ${pluralize(conversationCount, 'conversation')}: ${problemCount > 0 ? pluralize(problemCount, 'problem') : 'no problems'}.`,
  markedUnavailable: (count: number) => `Marked ${pluralize(count, 'attachment')} as unavailable.`,
  withLocation: (count: number) =>
    `${pluralize(count, 'attachment')} with a location; the gallery has a filter for them.`,
  findings: {
    missing: 'Missing',
    damaged: 'Damaged or unreadable',
    mismatched: 'Differs from its reference',
    'stale-marker': 'Outdated erased marker',
    'incomplete-erasure': 'Erased, but a copy remains',
    'missing-file': 'Missing file',
    'in-other-store': "In another profile's store",
    'erased-in-bucket': 'Erased only in the bucket',
  } satisfies Record<(Problem | DoctorNote)['kind'], string>,

  groups: { limits: 'Limits', caches: 'Caches and sources', s3: 'S3 bucket' },
  fields: {
    maxImageBytes: { label: 'Largest image (MiB)', hint: 'A larger image is refused.' },
    maxImagesPerMessage: { label: 'Images per message', hint: 'The most images that one message may have.' },
    maxMessageImageBytes: {
      label: 'Image data per message (MiB)',
      hint: "The total size of one message's images.",
    },
    normalizedImageMaxPixels: { label: 'Pixels in a stored image', hint: 'A larger image is downscaled.' },
    allowWebp: { label: 'Allow WebP', hint: 'Switch off to store images as PNG or JPEG only.' },
    maxCacheBytes: { label: 'Request cache (MiB)', hint: 'Images that were resized for a model.' },
    keepSources: { label: 'Keep sources', hint: 'Lets the model zoom in on an image that was downscaled.' },
    maxSourceBytes: {
      label: 'Source cache (MiB)',
      hint: 'The least recently used sources are removed first.',
    },
    's3.bucket': {
      label: 'Bucket',
      hint: 'Credentials come from the standard AWS sources. Changing the bucket moves no attachment.',
    },
    's3.prefix': { label: 'Prefix', hint: 'Optional. Goes in front of every key.' },
    's3.endpoint': { label: 'Endpoint', hint: 'Optional. The URL of a server other than AWS.' },
    's3.region': { label: 'Region', hint: 'Optional.' },
    's3.addressingStyle': {
      label: 'Addressing style',
      hint: 'Optional: path, virtual, or custom-domain if the endpoint stands for the bucket itself.',
    },
  } satisfies Record<SettingKey, FieldText>,
  overridden: 'Overridden',
  reset: 'Reset to default',
  save: 'Save',
  saving: 'Saving…',
  saved: 'Settings saved.',
  notSaved: 'Nothing was saved.',
  readOnly: 'This harness does not allow editing settings.',
  invalidSize: 'Enter a number above 0, or leave it empty.',
  invalidCount: 'Enter a whole number above 0, or leave it empty.',
  invalidValue: 'This value is not valid.',
  formatMaximum: (maximum: number) => `The harness accepts at most ${maximum} MiB.`,
  unreachableBucket: 'The bucket cannot be listed. Check its name, the endpoint and the credentials.',

  commandDescription: "List this conversation's attachments, or erase one",
  commandListed: (count: number) =>
    count > 0
      ? `${pluralize(count, 'attachment')} in this conversation`
      : 'This conversation has no attachments.',
  commandHint: 'To erase one: /attachments erase ID. The first 12 digits of an id are enough.',
  commandUsage: 'Usage: /attachments, or /attachments erase ID',
}

export type Text = typeof en
