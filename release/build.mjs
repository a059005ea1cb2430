// node release/build.mjs TARGET: builds one platform's binary, and checks its runtime dependencies.

import { execSync } from 'node:child_process'
import { globSync, readFileSync } from 'node:fs'
import { findUnsupportedDependencies, MIN_GLIBC } from './dependencies.mjs'

const [target] = process.argv.slice(2)
const glibcSuffix = target.endsWith('-linux-gnu') ? `.${MIN_GLIBC}` : ''
const crossCompileFlag = target.includes('-unknown-linux-') ? '--cross-compile' : ''
execSync(
  `npx napi build --platform --release --no-js --target ${target}${glibcSuffix} ${crossCompileFlag} -- --locked`,
  {
    stdio: 'inherit',
  },
)

for (const binary of globSync('*.node')) {
  const dependencies = findUnsupportedDependencies(readFileSync(binary))
  if (dependencies.length > 0)
    throw new Error(`${binary} depends on ${dependencies.join(', ')}, which Node does not require.`)
}
