// Distinct images and files to save, and checks that they are still readable.

import { createHash } from 'node:crypto'
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { concatBytes, createPng } from '../../support/containers.mjs'

const BASE_PNG = createPng(8, 8, Buffer.alloc(24, 90))

const computeDigest = (data) => createHash('sha256').update(data).digest('hex')

/** A valid image, made unique by trailing bytes. */
export const createUniqueImage = (id, padding = 5000) => ({
  data: concatBytes(BASE_PNG, String(id), Buffer.alloc(padding, 7)),
})

/** Writes `count` unique images directly to their object paths in `store`. */
export function populateStore(store, count) {
  for (let index = 0; index < count; index++) {
    const { data } = createUniqueImage(index, 0)
    const path = store.imageHostPath({ attachmentId: `sha256:${computeDigest(data)}` })
    mkdirSync(dirname(path), { recursive: true })
    writeFileSync(path, data)
  }
}

async function* generateChunks(id) {
  for (let index = 0; index < 3; index++) yield concatBytes(String(id), Buffer.alloc(6000, index))
}

/** Each save method, as a function of a store and an id that returns an array of references. */
export const saveOperations = {
  single: async (store, id) => [await store.saveImage(createUniqueImage(id))],
  batch: (store, id) => store.saveImages(['a', 'b', 'c'].map((member) => createUniqueImage(id + member))),
  stream: async (store, id) => [await store.saveFileStream({ data: generateChunks(id), name: `${id}.bin` })],
}

/** Steps for children/save.mjs: each save method, plus a duplicate image and a duplicate file. */
export const SAVE_STEPS = [
  ['single', 'a'],
  ['single', 'a'],
  ['batch', 'b'],
  ['stream', 'c'],
  ['stream', 'c'],
]

/** Returns the references that fail to read, each with its error code. */
export async function findUnreadableRefs(store, refs) {
  const failures = []
  for (const ref of refs) {
    try {
      if (ref.mediaType) await store.readImage(ref)
      else for await (const _ of store.readFileStream(ref));
    } catch (error) {
      failures.push({ ...ref, code: error.code })
    }
  }
  return failures
}

/** Returns the objects and aliases among `files` whose content does not match the digest in their path. */
export function findPartialFiles(root, files) {
  return files
    .filter(
      (file) => !file.startsWith('tmp/') && !file.includes(computeDigest(readFileSync(join(root, file)))),
    )
    .map((file) => basename(file))
}
