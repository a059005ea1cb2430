// Fills the build caches of the platforms, release and wine suites, in the order in which they run.

import { buildForLinuxArm64, checkTypes, TYPE_CHECKED_TARGETS } from '../support/cross.mjs'
import { buildForRelease, copySourceTree } from '../support/rehearsal.mjs'
import { buildForWindows } from '../support/wine.mjs'

for (const target of TYPE_CHECKED_TARGETS) checkTypes(target)
buildForLinuxArm64()
buildForRelease(copySourceTree())
buildForWindows()
