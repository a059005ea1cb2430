// A home with objects and conversations in it.

import { mkdirSync, readFileSync, renameSync, utimesSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { createPng } from './containers.mjs'
import { createUserMessage, writeLog } from './logs.mjs'
import { createTestStore, getHomeDirectory, listFiles } from './stores.mjs'

/** A distinct, valid image for each number below 65,536. */
export const createImageInput = (number, name) => ({
  data: createPng(40, 40, Buffer.alloc(120, Buffer.of(number, number >> 8, 99))),
  name,
})

export function setFileAge(path, days) {
  const modifiedAt = new Date(Date.now() - days * 86_400_000)
  utimesSync(path, modifiedAt, modifiedAt)
}

export const setAllFileAges = (directory, days) =>
  listFiles(directory).forEach((path) => setFileAge(join(directory, path), days))

export const getSortedIds = (objects) => objects.map(({ attachmentId }) => attachmentId).toSorted()

export function createTestHome(options) {
  const store = createTestStore(options)
  const home = getHomeDirectory(store)
  const writeConversation = (id, parts, fields) =>
    writeLog(home, { id, events: [createUserMessage(...parts)], ...fields })
  return { store, home, writeConversation }
}

export function writeFixture(path, content) {
  mkdirSync(dirname(path), { recursive: true })
  writeFileSync(path, content)
  return path
}

/** Returns the path of the object of a reference, in `subdirectory` of the store. */
export function getObjectPath(store, { attachmentId, mediaType }, subdirectory = '') {
  const hex = attachmentId.slice('sha256:'.length)
  return join(store.root, subdirectory, mediaType ? 'objects' : 'file-objects', hex.slice(0, 2), hex)
}

export const getTrashPath = (store, ref) => getObjectPath(store, ref, 'trash')

/** Simulates a `gc` that collected the object `days` ago. */
export function moveToTrash(store, ref, days) {
  const path = getTrashPath(store, ref)
  mkdirSync(dirname(path), { recursive: true })
  renameSync(getObjectPath(store, ref), path)
  setFileAge(path, days)
}

/** Returns the files under `directory` that contain `bytes`. */
export const findFilesContaining = (directory, bytes) =>
  listFiles(directory).filter((path) => readFileSync(join(directory, path)).includes(bytes))
