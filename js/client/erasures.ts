// Connects whatever asks for an erasure to its dialog, and a completed erasure to whatever shows the images.

import { useEffect, useEffectEvent } from 'react'

type Listener = (ids: string[]) => void

class IdsEvent {
  readonly #listeners = new Set<Listener>()

  subscribe(listener: Listener): () => void {
    this.#listeners.add(listener)
    return () => void this.#listeners.delete(listener)
  }

  emit(ids: string[]): void {
    for (const listener of this.#listeners) listener(ids)
  }
}

export const erasureRequested = new IdsEvent()
export const erasureCompleted = new IdsEvent()

export function useIdsEvent(event: IdsEvent, listener: Listener): void {
  const onEvent = useEffectEvent(listener)
  useEffect(() => event.subscribe((ids) => onEvent(ids)), [event])
}

/** Repeats `erasureCompleted` in the browser's other tabs. Returns a function that stops it. */
export function shareErasures(): () => void {
  const channel = new BroadcastChannel('dsh-attachment-native')
  let receivedIds: string[] | undefined
  channel.addEventListener('message', ({ data }: MessageEvent<string[]>) => {
    receivedIds = data
    erasureCompleted.emit(data)
  })
  const unsubscribe = erasureCompleted.subscribe((ids) => {
    if (ids !== receivedIds) channel.postMessage(ids)
  })
  return () => {
    unsubscribe()
    channel.close()
  }
}
