// One self-contained page of thumbnails. It has no script, and its content security policy blocks every request.

import type { ListedObject, Store } from '../index.js'
import {
  formatDate,
  formatProperties,
  formatSubtitle,
  formatTitle,
  formatTotal,
  type IdFormatter,
  shortenId,
} from './format.js'
import { createProgressBar, escapeControls, type Invocation } from './terminal.js'

/** Large enough to distinguish two screenshots. */
const THUMBNAIL_TARGET = { width: 560, height: 420, maxImageBytes: 150_000, imageTargetBytes: 40_000 }
const MAX_CONCURRENT_THUMBNAILS = 16

const HTML_HEAD = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Attachments</title>
<style>
:root { color-scheme: light dark; font: 15px/1.4 system-ui, sans-serif; --border: #8884; --fill: #8881 }
body { margin: 2rem auto; max-width: 80rem; padding: 0 1.5rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem; margin: 0 }
h2 { font-size: 1.15rem; margin: 2rem 0 0 }
p, small { margin: .1rem 0 .7rem; color: light-dark(#555, #aaa) }
section > div { display: grid; grid-template-columns: repeat(auto-fill, minmax(17rem, 1fr)); gap: 1rem }
figure { position: relative; display: grid; grid-template-rows: auto 1fr; grid-template-columns: 100%; margin: 0; border: 1px solid var(--border); border-radius: 8px; overflow: hidden }
figure > img, figure > span { display: grid; place-content: center; width: 100%; aspect-ratio: 16 / 10; border-bottom: 1px solid var(--border); object-fit: scale-down; background: var(--fill) }
figcaption { display: grid; grid-template-rows: auto 1fr; gap: .2rem; padding: .6rem .75rem .75rem }
figure.repeat { align-self: start }
figcaption small { margin: 0 }
mark { position: absolute; top: .5rem; left: .5rem; padding: .1rem .5rem; border-radius: 4px; background: #fde3b0; font-size: .85rem }
code { padding: .35rem .5rem; border-radius: 4px; background: var(--fill); font-size: .8rem; user-select: all }
</style>
`

const escapeHtml = (text: string) =>
  escapeControls(text).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`)

/** An object's thumbnail is in the first conversation that has it. The others link to that one. */
export async function* renderPage(
  invocation: Invocation,
  objects: ListedObject[],
  formatter: IdFormatter,
): AsyncGenerator<string> {
  yield `${HTML_HEAD}<h1>Attachments</h1>
<p>${formatTotal(objects)}. Click a command to select it. This page holds copies of the images, so delete it afterwards.</p>\n`
  using bar = createProgressBar('count')
  const renderedObjects = new Set<ListedObject>()
  for (const { conversation, objects: members } of formatter.groupByConversation(objects)) {
    const title = conversation ? formatTitle(conversation) : 'In no conversation'
    yield `<section><h2>${escapeHtml(title)}</h2><p>${conversation ? escapeHtml(formatSubtitle(conversation)) : ''}</p><div>\n`
    for (let start = 0; start < members.length; start += MAX_CONCURRENT_THUMBNAILS) {
      const batch = members.slice(start, start + MAX_CONCURRENT_THUMBNAILS)
      yield* await Promise.all(
        batch.map((object) => renderFigure(invocation, object, renderedObjects.has(object))),
      )
      for (const object of batch) renderedObjects.add(object)
      bar.drawProgress(renderedObjects.size, objects.length)
    }
    yield '</div></section>\n'
  }
}

async function renderFigure(
  { store, formatCommand }: Invocation,
  object: ListedObject,
  isRepeat: boolean,
): Promise<string> {
  const { attachmentId, kind, names, savedAt, hasLocation } = object
  const name = escapeHtml(names.join(', ') || `Unnamed ${kind}`)
  // An image and a file can have the same id.
  const anchor = kind === 'image' ? attachmentId : `file-${attachmentId}`
  if (isRepeat)
    return `<figure class="repeat"><figcaption><b>${name}</b><a href="#${anchor}">Shown above</a></figcaption></figure>\n`
  return `<figure id="${anchor}">${await renderThumbnail(store, object, name)}<figcaption><b>${name}</b>
<small>${formatProperties({ ...object, hasLocation: false })}, ${formatDate(savedAt)}</small>${hasLocation ? '<mark>Has a location</mark>' : ''}
<code title="${attachmentId}">${escapeHtml(formatCommand('erase', shortenId(attachmentId)))}</code></figcaption></figure>\n`
}

async function renderThumbnail(store: Store, object: ListedObject, altText: string): Promise<string> {
  if (object.kind === 'file') return '<span>File</span>'
  // `readImageRequest` verifies only the digest, so these defaults need not be right.
  const ref = { mediaType: 'image/png' as const, width: 1, height: 1, ...object }
  return store.readImageRequest(ref, THUMBNAIL_TARGET).then(
    ({ data, mediaType }) =>
      `<img alt="${altText}" loading="lazy" src="data:${mediaType};base64,${data.toBase64()}">`,
    () => '<span>This image cannot be read</span>',
  )
}
