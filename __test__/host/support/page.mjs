// The plugin's page in Chromium.

import { join } from 'node:path'
import { createStore } from 'dsh-attachment-native'
import { openPage } from '../../system/support/browser.mjs'
import { PROJECT_ROOT, waitUntil } from '../../system/support/system.mjs'
import { createHarness } from './harness.mjs'
import { installPlugin } from './plugin.mjs'

/** A running harness with the plugin, and a workspace for its conversations. */
export async function startPluginHarness(t, options) {
  const harness = await createHarness(t, options)
  await installPlugin(harness)
  const web = await harness.startWeb()
  const { workspace } = await web.callMethod('workspace/create', { request: { path: harness.cwd } })
  const store = createStore({ dshHome: harness.home })

  /** Sends `attachments` in a new conversation, and returns its id. */
  async function createConversation(title, attachments) {
    const request = { workspaceId: workspace.workspaceId, agentPreset: 'standard' }
    const { sessionId } = await web.callMethod('session/create', { request })
    await web.runTurn(sessionId, attachments)
    await web.callMethod('session/rename', { request: { sessionId, title } })
    // The harness appends to the log after it has answered.
    await waitUntil('the title in the log', async () => {
      let conversations
      await store.list({ onDetails: (details) => ({ conversations } = details) })
      return conversations.some(
        (conversation) => conversation.id === sessionId && conversation.title === title,
      )
    })
    return sessionId
  }
  return { harness, web, store, createConversation }
}

export const getButton = (scope, name) => scope.getByRole('button', { name, exact: true })

export async function openHarnessPage(t, web) {
  const page = await openPage(t, web.url)
  page.context().setDefaultTimeout(90_000)
  await getButton(page, 'Continue').click()
  return page
}

/** Opens the Settings tab of the plugin's page, in either language, and then its tab `name`. */
export async function openPluginPage(page, name) {
  await getButton(page, /^(Plugins|插件)$/)
    .first()
    .click()
  await page
    .getByText(/^(Native attachments|原生附件)$/)
    .first()
    .click()
  await selectTab(page, /^(Settings|设置)$/)
  if (name) await selectTab(page, name)
}

export const selectTab = (page, name) => page.getByRole('tab', { name, exact: true }).click()

/** Holds the next request to `route` until the returned function is called. */
export async function delayRoute(page, route) {
  const { promise, resolve } = Promise.withResolvers()
  await page.route(`**/api/attachment-native/${route}`, (request) => promise.then(() => request.continue()), {
    times: 1,
  })
  return resolve
}

/** Resolves once every thumbnail in the viewport is decoded, with their number. */
export async function waitForThumbnails(page) {
  const handle = await page.waitForFunction(() => {
    const visible = [...document.querySelectorAll('.dan-thumbnail')].filter((element) => {
      const { top, bottom } = element.getBoundingClientRect()
      return top < innerHeight && bottom > 0
    })
    const isLoaded = (element) =>
      element.ariaBusy === 'false' && element.querySelector('img')?.complete !== false
    return visible.every(isLoaded) && visible.length
  })
  return handle.jsonValue()
}

export const saveScreenshot = (page, name) =>
  page.screenshot({ path: join(PROJECT_ROOT, 'target', `host-${name}.png`), animations: 'disabled' })
