// Plans a `gc`, and prints what it would collect and the memory that it used.

import { createStore } from 'dsh-attachment-native'
import { getSortedIds } from '../../support/homes.mjs'
import { measureUsage } from '../support/memory.mjs'

const store = createStore(JSON.parse(process.argv[2]))
const { result, mib } = await measureUsage(() => store.gc({ olderThan: 0 }))
console.log(JSON.stringify({ collected: getSortedIds(result.collected), mib }))
