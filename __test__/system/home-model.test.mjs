// Random sequences of saves, log changes, lost disks and maintenance over two homes, two profiles and a bucket.
// After each operation, no referenced object is lost, no erased one has a copy, and the report matches the disk.

import assert from 'node:assert/strict'
import { existsSync, readFileSync, renameSync, rmSync, statSync, utimesSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { after, test } from 'node:test'
import { createStore } from 'dsh-attachment-native'
import { createImageInput, getObjectPath, getSortedIds } from '../support/homes.mjs'
import { createRandom } from '../support/images.mjs'
import { createUserMessage, writeLog, writeProfile } from '../support/logs.mjs'
import { collectChunks, computeId, createTempDirectory, listFiles, replaceFile } from '../support/stores.mjs'
import { startMinio } from './support/minio.mjs'
import { SCALE } from './support/system.mjs'

const SEED_COUNT = 4 * SCALE
const OPERATION_COUNT = 150
const CONTENT_COUNT = 8

const minio = await startMinio()
after(() => minio.stop())

const toRelativePath = ({ attachmentId: id, mediaType }) =>
  `${mediaType ? 'objects' : 'file-objects'}/${id.slice(7, 9)}/${id.slice(7)}`
const toId = (path) => `sha256:${basename(path)}`
const toUniqueIds = (paths) => [...new Set(paths.map(toId))].toSorted()
const isObjectPath = (path) => /^(file-)?objects\//.test(path)
const isTrashPath = (path) => path.startsWith('trash/')
const subtract = (paths, excluded) => paths.filter((path) => !excluded.includes(path))

/** Home `b` keeps the objects of its profile `web` in `a`. Home `a` keeps those of `work`, and its logs, on `disk`. */
function createWorld(seed) {
  const base = createTempDirectory()
  const s3 = minio.createS3Options()
  const [a, b, disk] = ['a', 'b', 'disk'].map((name) => join(base, name))
  const profiles = [
    { home: a, profile: 'web', config: { s3 }, mounts: [] },
    { home: a, profile: 'work', config: { dshHome: disk }, logRoot: join(disk, 'logs'), mounts: [disk] },
    { home: b, profile: 'web', config: { dshHome: a }, mounts: [b] },
    { home: b, profile: 'work', config: { s3 }, mounts: [b] },
  ]
  for (const { home, profile, config, logRoot } of profiles) {
    const logRows = logRoot ? [{ id: 'session-persistence-jsonl', config: { root: logRoot } }] : []
    writeProfile(home, profile, [{ id: 'attachment-native', config }, ...logRows])
  }
  const clients = profiles.map((profile) => ({
    ...profile,
    storeHome: profile.config.dshHome ?? profile.home,
    store: createStore({ dshHome: profile.home, profile: profile.profile }),
  }))
  const random = createRandom(seed)
  return {
    paths: { a, b, disk },
    s3,
    clients,
    random,
    pickItem: (items) => items[random(items.length)],
    unmounted: new Set(),
    /** Every reference that a save has returned. */
    refs: [],
    /** Each has a `client`, a `ref`, a `logPath`, and `isPromised` while the object must be readable. */
    conversations: [],
    conversationCount: 0,
    erasedIds: new Set(),
    /** The source of each derived id. */
    sourceIds: new Map(),
  }
}

const getRoot = (world, home) =>
  join(world.unmounted.has(home) ? `${home}.unmounted` : home, 'attachments', 'v1')

async function takeSnapshot(world) {
  const keys = await minio.listKeys(world.s3.prefix)
  const directories = Object.values(world.paths).map((home) => [
    home,
    subtract(listFiles(getRoot(world, home)), ['gc.lock']),
  ])
  return {
    ...Object.fromEntries(directories),
    bucket: keys.map((key) => key.slice(world.s3.prefix.length + 1)),
  }
}

function isIntact(world, home, relativePath) {
  const path = join(getRoot(world, home), relativePath)
  return existsSync(path) && computeId(readFileSync(path)) === toId(path)
}

function hasCopy(world, snapshot, { client, ref }) {
  const path = toRelativePath(ref)
  return (
    isIntact(world, client.storeHome, path) || (Boolean(client.config.s3) && snapshot.bucket.includes(path))
  )
}

const findCopies = (snapshot, id) =>
  Object.values(snapshot)
    .flat()
    .filter((path) => path.includes(id.slice(7)) && (isObjectPath(path) || /^(trash|files)\//.test(path)))

const readObject = (store, ref) =>
  ref.mediaType ? store.readImage(ref) : collectChunks(store.readFileStream(ref))

function addConversation(world, client, ref, isPromised) {
  const isCitedByPath = world.random(4) === 0
  const event = createUserMessage(isCitedByPath ? `see ${getObjectPath(client.store, ref)}` : ref)
  const id = `chat-${world.conversationCount++}`
  const { path } = writeLog(client.home, { id, events: [event] }, { root: client.logRoot })
  world.conversations.push({ client, ref, logPath: path, isPromised })
}

function recordSave(world, client, ref) {
  world.refs.push(ref)
  world.erasedIds.delete(ref.attachmentId)
  if (world.random(3) > 0) addConversation(world, client, ref, true)
}

async function assertRefused(world, before, promise) {
  await assert.rejects(promise, { name: 'AttachmentError', message: /^Nothing was/ })
  assert.deepEqual(await takeSnapshot(world), before)
  return 'refused'
}

/** Each takes the world, a client whose disks are mounted, and a snapshot. It may return a label for the counts. */
const OPERATIONS = {
  async save(world, client) {
    const input = createImageInput(30 * world.random(CONTENT_COUNT), 'a.png')
    recordSave(world, client, await client.store[world.random(3) > 0 ? 'saveImage' : 'saveFile'](input))
  },

  async saveRequestImage(world, client) {
    const source = await client.store.saveImage(createImageInput(30 * world.random(CONTENT_COUNT)))
    world.erasedIds.delete(source.attachmentId)
    const { data } = await client.store.readImageRequest(source, { maxPixels: 400, maxBytes: 9999 })
    const derived = await client.store.saveImage({ data })
    world.sourceIds.set(derived.attachmentId, source.attachmentId)
    recordSave(world, client, derived)
  },

  attachEarlierObject(world, client) {
    const ref = world.pickItem(world.refs)
    addConversation(world, client, ref, isIntact(world, client.storeHome, toRelativePath(ref)))
  },

  deleteConversations(world, client) {
    const deleted = world.conversations.filter((chat) => chat.client === client && world.random(3) > 0)
    for (const { logPath } of deleted) rmSync(dirname(logPath), { recursive: true })
    world.conversations = subtract(world.conversations, deleted)
  },

  advanceTime(world) {
    for (const root of Object.values(world.paths).map((home) => getRoot(world, home))) {
      for (const path of listFiles(root).filter((name) => !name.startsWith('files/'))) {
        const time = new Date(statSync(join(root, path)).mtimeMs - 40 * 86_400_000)
        utimesSync(join(root, path), time, time)
      }
    }
  },

  toggleMount(world) {
    const [mountPoint = world.pickItem([world.paths.b, world.paths.disk])] = world.unmounted
    if (world.unmounted.delete(mountPoint)) return renameSync(`${mountPoint}.unmounted`, mountPoint)
    renameSync(mountPoint, `${mountPoint}.unmounted`)
    world.unmounted.add(mountPoint)
  },

  destroyCopy(world, client, before) {
    const path = world.pickItem(before[client.storeHome].filter(isObjectPath))
    if (!path) return 'skipped'
    if (world.random(2)) rmSync(join(client.store.root, path))
    else replaceFile(join(client.store.root, path), 'damaged')
    for (const chat of world.conversations) chat.isPromised &&= hasCopy(world, before, chat)
  },

  async gc(world, { store, storeHome }, before) {
    const { a, b, disk } = world.paths
    const requiredMounts = { [a]: [b, disk], [b]: [], [disk]: [disk] }[storeHome]
    const options = { emptyTrash: true, olderThan: world.pickItem([undefined, 1]) }
    if (requiredMounts.some((path) => world.unmounted.has(path)))
      return assertRefused(world, before, store.gc({ ...options, apply: true }))

    const plan = await store.gc(options)
    assert.deepEqual(await takeSnapshot(world), before)
    let details
    const report = await store.gc({ ...options, apply: true, onDetails: (value) => (details = value) })
    assert.deepEqual(report, { ...plan, applied: true })
    const snapshot = await takeSnapshot(world)
    const removed = subtract(before[storeHome], snapshot[storeHome])
    const added = subtract(snapshot[storeHome], before[storeHome])
    const collected = removed.filter(isObjectPath)
    assert.deepEqual(getSortedIds(report.collected), collected.map(toId).toSorted())
    for (const path of collected) assert.ok(snapshot[storeHome].includes(`trash/${path}`))
    assert.deepEqual(details.restored, toUniqueIds(added.filter(isObjectPath)))
    const deleted = removed.filter(
      (path) => isTrashPath(path) && !added.includes(path.slice('trash/'.length)),
    )
    // An expired entry may be deleted and then replaced by the object that this run collects.
    const isReplaced = (id) =>
      collected.some((path) => toId(path) === id && before[storeHome].includes(`trash/${path}`))
    assert.deepEqual(
      ...[details.dropped, toUniqueIds(deleted)].map((ids) => ids.filter((id) => !isReplaced(id))),
    )
    assert.deepEqual({ ...snapshot, [storeHome]: [] }, { ...before, [storeHome]: [] })
    return deleted.length > 0 ? 'deleted' : collected.length > 0 ? 'collected' : undefined
  },

  async erase(world, { store }, before) {
    const id = world.pickItem(world.refs).attachmentId
    const markerPaths = Object.values(before)
      .flat()
      .filter((path) => path.startsWith('erased'))
    const isKnown = (other) => findCopies(before, other).length > 0 || markerPaths.map(toId).includes(other)
    if (world.unmounted.size > 0 || !isKnown(id)) return assertRefused(world, before, store.erase([id]))

    const sourceId = world.sourceIds.get(id) ?? id
    const derivedIds = [...world.sourceIds].flatMap(([derived, source]) =>
      source === sourceId ? [derived] : [],
    )
    const expectedIds = [sourceId, ...derivedIds].filter(isKnown).toSorted()
    const plan = await store.erase([id], { dryRun: true })
    assert.deepEqual(await takeSnapshot(world), before)
    assert.deepEqual([await store.erase([id]), plan.erased], [plan, expectedIds])
    for (const erasedId of expectedIds) world.erasedIds.add(erasedId)
    for (const chat of world.conversations) chat.isPromised &&= !expectedIds.includes(chat.ref.attachmentId)
    const snapshot = await takeSnapshot(world)
    for (const [location, paths] of Object.entries(before)) {
      const removedIds = toUniqueIds(subtract(paths, snapshot[location]).filter(isObjectPath))
      assert.deepEqual(subtract(removedIds, expectedIds), [])
    }
    return expectedIds.length > 1 ? 'family' : undefined
  },

  async repair(world, { store, storeHome }, before) {
    let details
    const { problems } = await store.doctor({ repair: true, onDetails: (value) => (details = value) })
    assert.deepEqual(problems, [])
    const snapshot = await takeSnapshot(world)
    const added = subtract(snapshot[storeHome], before[storeHome])
    const markers = snapshot[storeHome].filter((path) => path.startsWith('unavailable/'))
    const newMarkers = added.filter((path) => markers.includes(path))
    assert.deepEqual(subtract(toUniqueIds(newMarkers), details.dropped), [])
    assert.deepEqual(subtract(details.dropped, toUniqueIds(markers)), [])
    for (const path of newMarkers) assert.ok(!isIntact(world, storeHome, path.slice('unavailable/'.length)))
    assert.deepEqual(subtract(toUniqueIds(added.filter(isObjectPath)), details.restored), [])
    assert.deepEqual(
      added.filter((path) => path.startsWith('erased')),
      [],
    )
    return details.restored.length > 0 ? 'restored' : details.dropped.length > 0 ? 'marked' : undefined
  },

  async push(world, { store, storeHome, config }, before) {
    if (!config.s3) return 'skipped'
    const report = await store.push()
    const { bucket } = await takeSnapshot(world)
    const uploaded = subtract(bucket, before.bucket).filter(isObjectPath)
    const sizes = uploaded.map((path) => statSync(join(store.root, path)).size)
    assert.equal(
      report.bytes,
      sizes.reduce((sum, size) => sum + size, 0),
    )
    const omittedIds = toUniqueIds(subtract(before[storeHome].filter(isObjectPath), bucket))
    assert.deepEqual(subtract(omittedIds, [...(report.erased ?? []), ...getSortedIds(report.damaged)]), [])
    return uploaded.length > 0 ? 'uploaded' : undefined
  },
}

const OPERATION_NAMES = [...Object.keys(OPERATIONS), 'save', 'gc']

function assertInvariants(world, snapshot) {
  const lost = world.conversations.filter((chat) => chat.isPromised && !hasCopy(world, snapshot, chat))
  assert.deepEqual(
    lost.map(({ logPath }) => logPath),
    [],
  )
  assert.deepEqual(
    [...world.erasedIds].flatMap((id) => findCopies(snapshot, id)),
    [],
  )
}

test('no sequence loses a referenced object, leaves an erased one readable, or misreports', async (t) => {
  const counts = {}
  for (let seed = 1; seed <= SEED_COUNT; seed++) {
    const world = createWorld(seed)
    for (const client of world.clients) {
      await OPERATIONS.save(world, client)
      writeLog(client.home, { id: `empty-${client.profile}` }, { root: client.logRoot })
    }
    let snapshot = await takeSnapshot(world)
    for (let index = 0; index < OPERATION_COUNT; index++) {
      const name = world.pickItem(OPERATION_NAMES)
      const client = world.pickItem(
        world.clients.filter(({ mounts }) => !mounts.some((path) => world.unmounted.has(path))),
      )
      try {
        const label = [name, await OPERATIONS[name](world, client, snapshot)].join(' ').trim()
        counts[label] = (counts[label] ?? 0) + 1
        snapshot = await takeSnapshot(world)
        assertInvariants(world, snapshot)
      } catch (cause) {
        throw new Error(`Seed ${seed}, operation ${index} (${name}): ${cause.message}`, { cause })
      }
    }

    // Reads fetch and restore objects, so they come last.
    if (world.unmounted.size > 0) OPERATIONS.toggleMount(world)
    for (const { client, ref, isPromised } of world.conversations)
      if (isPromised) await readObject(client.store, ref)
    for (const ref of world.refs.filter(({ attachmentId }) => world.erasedIds.has(attachmentId)))
      for (const { store } of world.clients) await assert.rejects(readObject(store, ref), /has been erased/)
  }
  t.diagnostic(JSON.stringify(counts))
  const requiredLabels = [
    'gc refused',
    'gc deleted',
    'erase refused',
    'erase family',
    'repair restored',
    'repair marked',
    'push uploaded',
  ]
  assert.deepEqual(subtract(requiredLabels, Object.keys(counts)), [])
})
