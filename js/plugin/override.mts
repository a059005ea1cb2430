// Redirects the members of a running service to another object.
//
// Unregistering `attachments` would restart every plugin that injects it, which ends the turns in flight. The
// built-in backend's service object therefore stays registered, and only its members change.

/** Shared between copies of this module, since an upgrade loads a second one. */
const OVERRIDE = Symbol.for('dsh-attachment-native.override')

interface Override {
  source: object
  restore(): void
}

/** Makes each of `keys` on `target` forward to `source`. Returns a function that undoes it. */
export function overrideMembers(target: object, source: object, keys: readonly string[]): () => void {
  const getOverride = (): Override | undefined => Reflect.get(target, OVERRIDE)
  // An instance that is being disposed may still be waiting for its saves.
  getOverride()?.restore()

  const originals = Object.getOwnPropertyDescriptors(target)
  for (const key of keys) {
    const member: unknown = Reflect.get(source, key)
    const descriptor =
      typeof member === 'function'
        ? { value: member.bind(source), writable: true }
        : { get: () => Reflect.get(source, key) }
    Object.defineProperty(target, key, { ...descriptor, configurable: true })
  }

  function restore(): void {
    if (getOverride()?.source !== source) return
    for (const key of [...keys, OVERRIDE]) Reflect.deleteProperty(target, key)
    for (const key of keys) if (originals[key]) Object.defineProperty(target, key, originals[key])
  }
  Object.defineProperty(target, OVERRIDE, { value: { source, restore }, configurable: true })
  return restore
}
