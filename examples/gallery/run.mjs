// node examples/gallery/run.mjs: mounts the backend and the example plugin, as the harness would.

import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { Context } from '@deepseek-ai/cordis'
import NativeAttachmentStore from 'dsh-attachment-native/plugin'
import { samplePng } from '../sample-image.mjs'
import * as gallery from './plugin.mjs'

const dshHome = await mkdtemp(join(tmpdir(), 'dsh-example-'))
const ctx = new Context()
await ctx.plugin(NativeAttachmentStore, { dshHome })
await ctx.plugin(gallery, {
  images: [
    { data: samplePng, mediaType: 'image/png', name: 'dot.png' },
    { data: Buffer.from('not an image'), mediaType: 'image/png', name: 'notes.txt' },
  ],
})
await rm(dshHome, { recursive: true })
