// The images that conversations show. The harness gives a menu only an image's blob URL, and has no call that
// reloads one, so this reads its cache. If a release changes that, the menu item is absent, and a conversation
// shows an erased image until it is reloaded.

import type { Host } from './host.js'

const IMAGE_SLOTS = [
  'conversation.chat.user.images',
  'conversation.chat.message.images',
  'conversation.trajectory.images',
  'tool.call.images',
]

const listCaches = (host: Host) => [...(host.uiConversation.images?.entries?.values ?? [])]

export function findAttachmentId(host: Host, url: string): string | undefined {
  return listCaches(host)
    .flatMap((cache) => [...cache])
    .find(([, { current }]) => current === url)?.[0]
}

/** Frees the browser's copies of these images, and makes the conversations read them again. */
export function reloadImages(host: Host, ids: string[]): void {
  let wasCached = false
  for (const cache of listCaches(host)) {
    for (const id of ids) {
      const url = cache.get(id)?.current
      if (url) URL.revokeObjectURL(url)
      if (cache.delete(id)) wasCached = true
    }
  }
  if (!wasCached) return
  // A mounted image keeps its URL in its state. Shadowing its slot for one render remounts it.
  const disposers = IMAGE_SLOTS.map((name) =>
    host.slots.inject(name, () =>
      host.slots.register({ name, priority: Number.MIN_SAFE_INTEGER }, () => null),
    ),
  )
  setTimeout(() => disposers.forEach((dispose) => dispose()))
}
