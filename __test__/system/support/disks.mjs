// Loop-mounted ext4 images. A copy of a mounted image contains only what was written to the device, which is
// the state after a power loss at that moment.

import { rmSync } from 'node:fs'
import { createDiskImage, runCommand, withMount } from './system.mjs'

export const createExt4Image = () =>
  createDiskImage(
    ['mkfs.ext4', '-q', '-b', '4096', '-N', '2048', '-E', 'lazy_itable_init=0,lazy_journal_init=0'],
    '16M',
  )

/** Mounts `image` so that the journal commits only on a sync, and a rename does not flush the file's data. */
export const withMountedImage = (image, callback) =>
  withMount(['mount', '-o', 'loop,commit=300,noauto_da_alloc', image], callback)

/** Mounts a snapshot of `image`, and runs `callback(directory, snapshot)`. */
export async function withPowerLossSnapshot(image, callback) {
  const snapshot = `${image}.cut`
  runCommand(['cp', '--sparse=always', image, snapshot])
  try {
    return await withMountedImage(snapshot, (directory) => callback(directory, snapshot))
  } finally {
    rmSync(snapshot)
  }
}
