// Parses the command line, and formats commands that repeat its flags.

import { existsSync } from 'node:fs'
import { basename, dirname, isAbsolute, resolve, sep } from 'node:path'
import { parseArgs } from 'node:util'
import type { S3Options, StoreOptions } from '../index.js'
import { quoteArgument, UsageError } from './terminal.js'

const STRING = { type: 'string' } as const
const BOOLEAN = { type: 'boolean' } as const

const STORE_FLAGS = {
  home: STRING,
  profile: STRING,
  s3: STRING,
  endpoint: STRING,
  region: STRING,
  'addressing-style': STRING,
}
const GLOBAL_FLAGS = { ...STORE_FLAGS, json: BOOLEAN, help: { ...BOOLEAN, short: 'h' }, version: BOOLEAN }
const RETENTION_FLAGS = { 'older-than': STRING, keep: { ...STRING, multiple: true } } as const
const OUTPUT_FLAG = { ...STRING, short: 'o' } as const
const ID_PATTERN = /^(sha256:)?[0-9a-f]{8,64}$/i

const COMMAND_FLAGS = {
  list: {
    html: STRING,
    sort: STRING,
    conversation: STRING,
    unreferenced: BOOLEAN,
    'with-location': BOOLEAN,
    ...RETENTION_FLAGS,
  },
  doctor: { repair: BOOLEAN },
  erase: { yes: BOOLEAN },
  gc: { apply: BOOLEAN, 'empty-trash': BOOLEAN, ...RETENTION_FLAGS },
  save: { normalize: BOOLEAN },
  get: { output: OUTPUT_FLAG },
  view: {
    output: OUTPUT_FLAG,
    crop: STRING,
    frame: STRING,
    'max-pixels': STRING,
    offset: STRING,
    limit: STRING,
  },
  verify: { bucket: BOOLEAN },
} as const

export function parseCommandLine() {
  const { list, doctor, erase, gc, save, get, view, verify } = COMMAND_FLAGS
  const options = {
    ...GLOBAL_FLAGS,
    ...list,
    ...doctor,
    ...erase,
    ...gc,
    ...save,
    ...get,
    ...view,
    ...verify,
  }
  return parseArgs({ options, allowPositionals: true })
}

export type Flags = ReturnType<typeof parseCommandLine>['values']

export function validateUsage(commandName: string, operands: string[], flags: Flags): void {
  for (const flag of Object.keys(flags)) {
    const owners = Object.entries(COMMAND_FLAGS).flatMap(([name, options]) => (flag in options ? [name] : []))
    if (owners.length > 0 && !owners.includes(commandName))
      throw new UsageError(`--${flag} is an option of ${owners.join(' and ')}.`)
  }
  const mayHaveBucket = flags.s3 !== undefined || toStoreOptions(flags).profile !== undefined
  if (
    (!mayHaveBucket && (commandName === 'push' || flags.bucket)) ||
    (!flags.s3 && (flags.endpoint || flags.region || flags['addressing-style']))
  ) {
    throw new UsageError('Name the bucket with --s3 BUCKET[/PREFIX].')
  }
  if (!['save', 'get', 'view', 'erase'].includes(commandName) && operands.length > 0)
    throw new UsageError(`${commandName} takes no argument.`)
  // `dsh plugin` changes the working directory, and resolves only the arguments that start with a dot.
  const paths = [
    flags.html,
    flags.output,
    flags.home,
    ...(flags.keep ?? []),
    ...(commandName === 'save' ? operands : []),
    ...(commandName === 'view' ? operands.filter((operand) => !isIdOperand(operand)) : []),
  ]
  if (commandName === 'view' && flags.output === undefined && findHostProfile())
    throw new UsageError("The views would be in the profile's directory. Give --output ./DIRECTORY.")
  const relativePath = paths.find((path) => path && !isAbsolute(path) && !/^(-$|~)/.test(path))
  if (relativePath && findHostProfile())
    throw new UsageError(
      `${relativePath} would be in the profile's directory. Write ./${relativePath}, as a separate argument.`,
    )
}

/** Whether `operand` names a stored object. An existing file takes precedence. */
export function isIdOperand(operand: string): boolean {
  return ID_PATTERN.test(operand) && !existsSync(operand)
}

export function parseAgeInDays({ 'older-than': days }: Flags): number | undefined {
  if (days === undefined) return undefined
  if (!/^\d+(\.\d+)?$/.test(days)) throw new UsageError(`--older-than takes a number of days, not "${days}".`)
  return Number(days)
}

/** `dsh plugin --profile NAME dsh-attachments` runs that profile's copy of the package, in its directory. */
function findHostProfile(): { dshHome: string; profile: string } | undefined {
  const directory = process.cwd()
  if (basename(dirname(directory)) !== 'profiles' || !__dirname.startsWith(directory + sep)) return undefined
  return { dshHome: dirname(dirname(directory)), profile: basename(directory) }
}

export function toStoreOptions(flags: Flags): StoreOptions {
  const { home, profile, normalize, s3, endpoint, region } = flags
  // The addon validates the value.
  const addressingStyle = flags['addressing-style'] as S3Options['addressingStyle']
  const [bucket, ...prefix] = s3?.replace(/^s3:\/\//, '').split('/') ?? []
  const host = home === undefined ? findHostProfile() : undefined
  return {
    dshHome: home ?? host?.dshHome,
    profile: profile ?? host?.profile,
    normalize,
    s3:
      bucket === undefined
        ? undefined
        : { bucket, prefix: prefix.join('/'), endpoint, region, addressingStyle },
  }
}

/** Returns the arguments that repeat the flags `names`. Paths become absolute, so they work in any directory. */
export function repeatFlags(flags: Flags, names: readonly (keyof Flags)[]): string[] {
  return names.flatMap((name) =>
    [flags[name] ?? []].flat().flatMap((value) => {
      if (typeof value === 'boolean') return [`--${name}`]
      const isPath = (name === 'home' && !value.startsWith('~')) || name === 'keep'
      if (isPath) return [`--${name}`, resolve(value)]
      return value.startsWith('-') ? [`--${name}=${value}`] : [`--${name}`, value]
    }),
  )
}

/** Returns the shell command that runs `args` on the store of `flags`, through the same launcher. */
export function formatCommandLine(flags: Flags, args: string[]): string {
  const hostProfile = findHostProfile()?.profile
  const launcher = hostProfile ? ['dsh', 'plugin', '--profile', hostProfile] : []
  const storeArgs = repeatFlags(flags, Object.keys(STORE_FLAGS) as (keyof typeof STORE_FLAGS)[])
  return [...launcher, 'dsh-attachments', ...args, ...storeArgs].map(quoteArgument).join(' ')
}
