// Saves image 1 as an image or as a file, or reads the reference that it is given.

import assert from 'node:assert/strict'
import { createStore } from 'dsh-attachment-native'
import { createImageInput } from '../../support/homes.mjs'
import { findUnreadableRefs } from '../support/saves.mjs'

const { dshHome, method, ref } = JSON.parse(process.argv[2])
const store = createStore({ dshHome })
if (method) await store[method](createImageInput(1, 'a.png'))
else assert.deepEqual(await findUnreadableRefs(store, [ref]), [])
