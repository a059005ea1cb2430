// The client: registers the page, the erase dialog, the menu item and the command's view with the harness.

import { IconTrashOutlineRegular } from '@deepseek-ai/dsh-client-ui-primitives/client'
import type { FC } from 'react'
import { COMMAND_NAME, parseObjectLines } from '../plugin/page/command-output.mjs'
import { runOperation } from './api.js'
import { CommandView } from './command-view.js'
import { findAttachmentId, reloadImages } from './conversation-images.js'
import { EraseOverlay } from './erase-dialog.js'
import { erasureCompleted, erasureRequested, shareErasures } from './erasures.js'
import { getText, type Host, HostContext, type MenuAction } from './host.js'
import { Page } from './page.js'
import styles from './styles.css'

const PACKAGE_NAME = 'dsh-attachment-native'

export const inject = ['slots', 'locale', 'contextMenus', 'uiConversation', 'uiWorkspace']

export function apply(host: Host): void {
  function registerView<Props extends object>(
    slot: { name: string; id?: string; key?: string },
    View: FC<Props>,
  ) {
    const ViewWithHost = (props: Props) => (
      <HostContext value={host}>
        <View {...props} />
      </HostContext>
    )
    host.slots.inject(slot.name, () => host.slots.register(slot, ViewWithHost))
  }

  host.effect(addStyles)
  registerView({ name: 'plugins.bundle.config', key: PACKAGE_NAME }, Page)
  registerView({ name: 'shell.overlay', id: PACKAGE_NAME }, EraseOverlay)
  registerView({ name: 'conversation.chat.commandview', key: COMMAND_NAME }, CommandView)
  registerView({ name: 'contextMenu.icon', key: PACKAGE_NAME }, () => <IconTrashOutlineRegular />)
  host.effect(() =>
    host.contextMenus.register({
      id: PACKAGE_NAME,
      target: 'image',
      order: 1000,
      resolve: ({ url }) => createMenuActions(host, url),
    }),
  )

  host.effect(shareErasures)
  host.effect(() => erasureCompleted.subscribe((ids) => reloadImages(host, ids)))
  host.on('command/executed', (_, name, { text = '' }) => {
    const erased = parseObjectLines(text).filter(({ properties }) => properties === '')
    if (name === COMMAND_NAME && erased.length > 0)
      erasureCompleted.emit(erased.map((line) => line.attachmentId))
  })
  host.effect(() => reportLanguage(host))
}

function addStyles(): () => void {
  const element = Object.assign(document.createElement('style'), { textContent: styles })
  document.head.append(element)
  return () => element.remove()
}

function createMenuActions(host: Host, url: string): MenuAction[] {
  const id = findAttachmentId(host, url)
  if (id === undefined) return []
  const run = () => erasureRequested.emit([id])
  const label = getText(host).eraseMenu
  return [{ id: 'erase', label, icon: { key: PACKAGE_NAME }, danger: true, separatorBefore: true, run }]
}

function reportLanguage(host: Host): () => void {
  let reportedLanguage: string | undefined
  function sendLanguage(): void {
    const language = getText(host).locale
    // After a failure the command keeps its language, which is harmless.
    if (language !== reportedLanguage) runOperation('set-language', { language }).catch(() => {})
    reportedLanguage = language
  }
  sendLanguage()
  return host.locale.subscribe(sendLanguage)
}
