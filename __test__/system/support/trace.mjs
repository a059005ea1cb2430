// Parses a system call trace of children/save.mjs into each save's file operations.

import assert from 'node:assert/strict'
import { readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { createTempDirectory } from '../../support/stores.mjs'
import { runChild } from './system.mjs'

/** For each step, its successful calls in order, as `[call, ...paths]`. */
export function traceSaves(settings, wrapper = []) {
  const tracePath = join(createTempDirectory(), 'trace')
  const calls = 'trace=fsync,fdatasync,write,mkdir,mkdirat,rename,renameat,renameat2,link,linkat'
  const result = runChild('save', settings, {
    wrapper: ['strace', '-f', '-y', '-z', '-qq', '-o', tracePath, '-e', calls, ...wrapper],
  })
  const steps = readFileSync(tracePath, 'utf8').split('"BEGIN\\n"').slice(1)
  return {
    ...result,
    steps: steps.map((step) => step.split('"END\\n"')[0].split('\n').flatMap(parseTraceLine)),
  }
}

/**
 * Runs children/save.mjs, and counts its system calls on paths under `dshHome` by name. For `getdents64`
 * it counts the bytes returned, which grow with the size of a listed directory.
 */
export function countFileOperations(dshHome, settings) {
  const tracePath = join(createTempDirectory(), 'trace')
  const wrapper = [
    'strace',
    '-f',
    '-y',
    '-qq',
    '-o',
    tracePath,
    '-e',
    'trace=%file,%desc',
    '-e',
    'status=!unfinished',
  ]
  const { unreadable } = runChild('save', { options: { dshHome }, ...settings }, { wrapper })
  assert.deepEqual(unreadable, [])
  const counts = {}
  for (const line of readFileSync(tracePath, 'utf8').split('\n')) {
    const [, call, result] = /^\d+\s+(\w+)\(.* = (-?\d+)/.exec(line) ?? []
    if (!call || !line.includes(dshHome)) continue
    counts[call] = (counts[call] ?? 0) + (call === 'getdents64' ? Number(result) : 1)
  }
  return counts
}

function parseTraceLine(line) {
  const [, call, args] = /^\d+\s+(fsync|write|mkdir|rename|link)\w*\((.*)/.exec(line) ?? []
  if (!call) return []
  const paths =
    call === 'fsync' || call === 'write'
      ? [/^\d+<(.*?)>/.exec(args)[1]]
      : [...args.matchAll(/"(.*?)"/g)].map((match) => match[1])
  return paths[0].startsWith('/') ? [[call, ...paths]] : []
}

/** Returns the changes in `calls` that POSIX allows a power loss to undo. */
export function findUnsyncedChanges(calls) {
  const dirtyPaths = new Set()
  const problems = []
  for (const [call, path, target] of calls) {
    if (call === 'fsync') dirtyPaths.delete(path)
    else if (call === 'write') dirtyPaths.add(path)
    else dirtyPaths.add(dirname(target ?? path))
    if (call === 'rename' && dirtyPaths.delete(path))
      problems.push(`${target} was published before its bytes were synced`)
  }
  return [
    ...problems,
    ...[...dirtyPaths]
      .filter((path) => !/\/tmp\/\w{24}$/.test(path))
      .map((directory) => `${directory} was not synced`),
  ]
}
