// Runs the lifecycle suite again on the latest loader, which does not roll back or await edits as rc.8's does.

import assert from 'node:assert/strict'
import { test } from 'node:test'
import './support/latest-loader.mjs'

test('the loader is the latest published one', () => {
  assert.match(import.meta.resolve('@deepseek-ai/cordis-plugin-loader'), /tools\/loader\//)
})

await import('../lifecycle.test.mjs')
