// The services of the harness's page that the client uses, and React's access to them.

import { createContext, type FC, use, useSyncExternalStore } from 'react'
import type { Text } from '../plugin/page/text/en.mjs'
import { selectText } from '../plugin/page/text/index.mjs'

type Dispose = () => void

export interface MenuAction {
  id: string
  label: string
  icon: { key: string }
  danger: boolean
  separatorBefore: boolean
  run(): void
}

export interface Host {
  effect(setUp: () => Dispose): void
  on(
    event: 'command/executed',
    listener: (sessionId: string, name: string, result: { text?: string }) => void,
  ): void
  slots: {
    /** Calls `register` whenever the slot is declared. */
    inject(name: string, register: () => Dispose): Dispose
    register<Props>(
      slot: { name: string; id?: string; key?: string; priority?: number },
      view: FC<Props>,
    ): Dispose
  }
  locale: { getLocale(): { active: string }; subscribe(listener: () => void): Dispose }
  contextMenus: {
    register(contribution: {
      id: string
      target: 'image'
      order: number
      resolve(image: { url: string }): MenuAction[]
    }): Dispose
    /** Shows a toast. */
    notify(message: string, isSuccess: boolean): void
  }
  uiWorkspace: { openSession(sessionId: string): void }
  uiConversation: {
    /** Not a public API: for each open session, the blob URL of each image by attachment id. */
    images?: { entries?: { values?: Iterable<Map<string, { current?: string }>> } }
  }
}

export const HostContext = createContext<Host | undefined>(undefined)

export const useHost = (): Host => use(HostContext)!

export const getText = (host: Host): Text => selectText(host.locale.getLocale().active)

export function useText(): Text {
  const host = useHost()
  return useSyncExternalStore(
    (listener) => host.locale.subscribe(listener),
    () => getText(host),
  )
}
