// Cross-compiles the addon, with the newest Rust toolchain that has or can build each target's standard
// library.

import { copyFileSync, cpSync, existsSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { createTempDirectory } from '../../support/stores.mjs'
import { createUserEnv } from './package.mjs'
import { getToolPath, PROJECT_ROOT, runCommand } from './system.mjs'

const TARGET_DIRECTORY = join(PROJECT_ROOT, 'target', 'cross')

/** Without the `s3` feature, `cargo check` needs no C compiler for the target. */
const WITHOUT_S3 = ['--no-default-features', '--features=node']

/** The crates that the tests would spend more time in, unoptimized, than it takes to optimize them. */
const OPTIMIZED_CRATES = [
  'crc32fast',
  'fdeflate',
  'imaging',
  'libdeflate-sys',
  'libwebp-sys',
  'memchr',
  'png',
  'sha2',
  'simd-adler32',
  'twox-hash',
  'weezl',
  'zlib-rs',
]

/** Checks and builds share these settings, so that build scripts and procedural macros are compiled once. */
const PROFILE_ARGS = [
  ...OPTIMIZED_CRATES.map((name) => `package.${name}.opt-level=1`),
  // Otherwise they would call the other crates' unoptimized instances of generic functions.
  ...OPTIMIZED_CRATES.map((name) => `package.${name}.rustflags=["-Zshare-generics=no"]`),
  'codegen-units=1',
  'debug=false',
  'debug-assertions=false',
  'incremental=false',
].map((setting) => `--config=profile.dev.${setting}`)

function runCargo(args, target, extraEnv) {
  const env = {
    ...process.env,
    PATH: [getToolPath('rust', 'bin'), process.env.PATH].join(delimiter),
    CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER: 'cc',
    RUSTC_BOOTSTRAP: '1',
    ...extraEnv,
  }
  const hasStd = existsSync(join(getToolPath('rust', 'lib', 'rustlib'), target))
  const targetArgs = [
    `--target=${target}`,
    `--target-dir=${TARGET_DIRECTORY}`,
    ...(hasStd ? [] : ['-Zbuild-std']),
  ]
  runCommand(
    [
      getToolPath('rust', 'bin', 'cargo'),
      'rustc',
      ...args,
      '-Zprofile-rustflags',
      ...PROFILE_ARGS,
      '--lib',
      '--locked',
      '--ignore-rust-version',
      ...targetArgs,
    ],
    {
      cwd: PROJECT_ROOT,
      env,
    },
  )
}

/** Builds the addon for `target`, and returns the directory that contains the library. */
export function buildAddon(args, target, env) {
  runCargo(['--crate-type=cdylib', ...args], target, env)
  return join(TARGET_DIRECTORY, target, 'debug')
}

export function buildForLinuxArm64() {
  const env = { CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER: 'aarch64-linux-gnu-gcc' }
  return join(buildAddon(WITHOUT_S3, 'aarch64-unknown-linux-gnu', env), 'libdsh_attachment_native.so')
}

export const TYPE_CHECKED_TARGETS = [
  'aarch64-apple-darwin',
  'aarch64-linux-android',
  'aarch64-pc-windows-msvc',
]

export function checkTypes(target) {
  const stubCompiler = join(import.meta.dirname, 'stub-compiler')
  runCargo(['--profile=check', ...WITHOUT_S3], target, {
    TARGET_CC: stubCompiler,
    TARGET_AR: stubCompiler,
    ANDROID_NDK_LATEST_HOME: createTempDirectory(),
  })
}

/** A copy of the project with `library` as its addon, and with that platform's dependencies. */
export function copyProjectForPlatform(platform, library) {
  const cwd = createTempDirectory()
  const [os, cpu] = platform.split('-')
  for (const entry of ['package.json', 'package-lock.json', 'dist', 'docs', 'examples', '__test__'])
    cpSync(join(PROJECT_ROOT, entry), join(cwd, entry), { recursive: true })
  copyFileSync(library, join(cwd, `dsh-attachment-native.${platform}.node`))
  runCommand(['npm', 'ci', '--ignore-scripts', '--no-audit', `--cpu=${cpu}`, `--os=${os}`, '--libc=glibc'], {
    cwd,
    env: createUserEnv(),
  })
  return cwd
}
