// Runs the release workflow's steps against a registry on loopback.

import assert from 'node:assert/strict'
import { execFile, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { mkdirSync, readFileSync, renameSync, symlinkSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { basename, join } from 'node:path'
import { json } from 'node:stream/consumers'
import { test } from 'node:test'
import { promisify } from 'node:util'
import { findUnsupportedDependencies } from '../../release/dependencies.mjs'
import { createPhoto } from '../support/images.mjs'
import { createTempDirectory, listFiles } from '../support/stores.mjs'
import { createHarness, createPromptSender } from './support/harness.mjs'
import { createUserEnv } from './support/package.mjs'
import { buildForRelease, copySourceTree } from './support/rehearsal.mjs'
import { createRegistryEnv, startRegistry } from './support/registry.mjs'
import { getToolPath, PROJECT_ROOT, runCommand } from './support/system.mjs'

const PACKAGE_NAME = 'dsh-attachment-native'
const BINARY_NAME = `${PACKAGE_NAME}.linux-x64-gnu.node`
const manifest = JSON.parse(readFileSync(join(PROJECT_ROOT, 'package.json'), 'utf8'))
const OTHER_PLATFORMS = [
  'android-arm64',
  'darwin-arm64',
  'darwin-x64',
  'linux-arm64-gnu',
  'linux-arm64-musl',
  'linux-x64-musl',
  'win32-arm64-msvc',
  'win32-x64-msvc',
]
const PLATFORM_PACKAGES = [...OTHER_PLATFORMS, 'linux-x64-gnu'].map(
  (platform) => `@${PACKAGE_NAME}/binary-${platform}`,
)

test('the workflow passes actionlint, and builds every target with the pinned Rust', () => {
  const workflow = join(PROJECT_ROOT, '.github/workflows/release.yml')
  runCommand([getToolPath('servers', 'bin', 'actionlint'), workflow])
  const text = readFileSync(workflow, 'utf8')
  assert.deepEqual(
    [...text.matchAll(/ target: ([\w-]+)/g)].map((match) => match[1]),
    manifest.napi.targets,
  )
  assert.doesNotMatch(text, /secrets\./)
  const [, rustVersion] = /rust-version = "(.*)"/.exec(readFileSync(join(PROJECT_ROOT, 'Cargo.toml'), 'utf8'))
  assert.match(text, new RegExp(`RUSTUP_TOOLCHAIN: ${rustVersion}\\.\\d+\n`))
})

test("a binary with runtime dependencies beyond Node's is detected", () => {
  assert.ok(findUnsupportedDependencies(readFileSync(join(PROJECT_ROOT, BINARY_NAME))).includes('GLIBC_2.34'))
  const names = 'GLIBC_2.3.4 GLIBC_2.28 GLIBC_2.29 GLIBC_ABI_DT_RELR KERNEL32.dll VCRUNTIME140.dll'.split(' ')
  assert.deepEqual(findUnsupportedDependencies(Buffer.from(names.join('\0'))), [
    'GLIBC_2.29',
    'GLIBC_ABI_DT_RELR',
    'VCRUNTIME140.dll',
  ])
})

test('release/register creates each package, and then lets the workflow publish it', async (t) => {
  const requests = []
  const server = createServer(async (request, response) => {
    if (request.method === 'GET') return response.writeHead(404).end('{}')
    const body = await json(request)
    const summary = request.method === 'PUT' ? Object.keys(body.versions) : body
    requests.push([decodeURIComponent(request.url), summary])
    response.setHeader('content-type', 'application/json').end(JSON.stringify(body))
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  t.after(() => server.close())
  const env = createUserEnv(createRegistryEnv(`127.0.0.1:${server.address().port}`))
  await promisify(execFile)('release/register', ['owner/repository'], { cwd: copySourceTree(), env })

  const claims = { repository: 'owner/repository', workflow_ref: { file: 'release.yml' } }
  assert.deepEqual(
    requests,
    [PACKAGE_NAME, ...PLATFORM_PACKAGES.toSorted()].flatMap((name) => [
      [`/${name}`, ['0.0.0']],
      [`/-/package/${name}/trust`, [{ type: 'github', claims, permissions: ['createPackage'] }]],
    ]),
  )
})

test('a published release installs into the harness without a compiler, and accepts an image', async (t) => {
  const cwd = copySourceTree()
  const registry = await startRegistry(t, [PACKAGE_NAME, `@${PACKAGE_NAME}/*`])
  buildForRelease(cwd)
  const versions = runCommand(['readelf', '--version-info', join(cwd, BINARY_NAME)]).match(
    /(?<=Name: GLIBC_2\.)\d+/g,
  )
  assert.ok(Math.max(...versions) <= 28, versions.join())

  // The other platforms' binaries are placeholders, and must not be installed on this one.
  mkdirSync(join(cwd, 'artifacts'))
  renameSync(join(cwd, BINARY_NAME), join(cwd, 'artifacts', BINARY_NAME))
  for (const platform of OTHER_PLATFORMS)
    writeFileSync(join(cwd, 'artifacts', `${PACKAGE_NAME}.${platform}.node`), platform)
  const github = { GITHUB_SERVER_URL: 'https://git.test', GITHUB_REPOSITORY: `owner/${PACKAGE_NAME}` }
  const createTagOptions = (tag) => ({
    cwd,
    env: createUserEnv({ ...registry.env, ...github, GITHUB_REF_NAME: tag }),
  })
  assert.match(String(spawnSync('release/publish', createTagOptions('v9.9.9')).stderr), /The tag is v9.9.9/)
  runCommand(['release/publish'], createTagOptions(`v${manifest.version}`))

  const mainPackage = await registry.fetchLatest(PACKAGE_NAME)
  assert.deepEqual(
    mainPackage.optionalDependencies,
    Object.fromEntries(PLATFORM_PACKAGES.map((name) => [name, manifest.version])),
  )
  for (const { scripts, repository, version } of [
    mainPackage,
    ...(await Promise.all(PLATFORM_PACKAGES.map(registry.fetchLatest))),
  ])
    assert.deepEqual(
      [scripts, repository.url, version],
      [undefined, `git+https://git.test/owner/${PACKAGE_NAME}.git`, manifest.version],
    )

  for (const name of [PACKAGE_NAME, ...PLATFORM_PACKAGES]) {
    const input = await registry.fetchTarball(name)
    for (const file of ['LICENSE', 'THIRD-PARTY-NOTICES']) {
      const published = runCommand(['tar', 'xzO', `package/${file}`], { input })
      assert.ok(published === readFileSync(join(PROJECT_ROOT, file), 'utf8'), `${file} in ${name}`)
    }
  }

  const binDirectory = createTempDirectory()
  for (const program of ['sh', 'sed', 'dirname', 'uname', 'readlink', 'node', 'pnpm'])
    symlinkSync(runCommand(['which', program], { env: createUserEnv() }).trim(), join(binDirectory, program))
  const harness = await createHarness(t, { ...registry.env, PATH: binDirectory })
  assert.doesNotMatch(
    await harness.runDsh('plugin', '--profile', 'web', 'add', PACKAGE_NAME),
    /build script|warn/i,
  )
  const installed = listFiles(join(harness.home, 'profiles', 'web')).filter((file) => file.endsWith('.node'))
  assert.deepEqual(
    installed.map((file) => basename(file)),
    [BINARY_NAME],
  )

  // The built-in backend would send this image with its EXIF.
  const image = await createPhoto(64, 48)
    .withExif({ IFD0: { Artist: 'a photographer' } })
    .jpeg()
    .toBuffer()
  const { pasted } = await createPromptSender(harness)({ pasted: image })
  assert.deepEqual(
    [image, ...pasted].map((sent) => sent.includes('a photographer')),
    [true, false],
  )
})
