// The module of the loader entry that carries the client; see index.mts.

export const name = 'attachment-native-client'

export function apply(): void {}
