import assert from 'node:assert/strict'
import { fork } from 'node:child_process'
import { createHash } from 'node:crypto'
import { once } from 'node:events'
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { after, test } from 'node:test'
import { createTempDirectory, createTestStore, matchError } from '../support/stores.mjs'
import { createStoreWithEnv, CREDENTIALS, startMinio } from './support/minio.mjs'
import { startGateway, startServer } from './support/network.mjs'
import { createUniqueImage, findUnreadableRefs } from './support/saves.mjs'
import { compileSharedLibrary, getChildScript } from './support/system.mjs'

const minio = await startMinio()
after(() => minio.stop())
const { closedEndpoint, createS3Options } = minio
const NO_CREDENTIALS = { AWS_ACCESS_KEY_ID: '', AWS_SECRET_ACCESS_KEY: '' }
// The SSO token cache is under HOME.
process.env.HOME = createTempDirectory()

function writeTempFile(content) {
  const file = join(createTempDirectory(), 'a file')
  writeFileSync(file, content)
  return file
}

const formatProfile = (keys) =>
  Object.entries(keys)
    .map(([name, value]) => `${name.toLowerCase()} = ${value}\n`)
    .join('')

/** A `credential_process` that prints `credentials`, and counts its runs. */
function createCredentialProcess(credentials) {
  const output = writeTempFile(JSON.stringify({ Version: 1, ...credentials }))
  const log = writeTempFile('')
  const script = writeTempFile('echo >> "$2"; cat "$1"')
  return {
    setting: `credential_process = sh "${script}" "${output}" "${log}"\n`,
    setCredentials: (nextCredentials) =>
      writeFileSync(output, JSON.stringify({ Version: 1, ...nextCredentials })),
    getRunCount: () => readFileSync(log).length,
  }
}

/** Empties `requests`, and returns the distinct access key ids that signed them. */
function takeAccessKeyIds(requests) {
  const signatures = requests.splice(0).flatMap(({ headers }) => headers.authorization ?? [])
  return [...new Set(signatures.map((signature) => /Credential=(.*?)\//.exec(signature)[1]))]
}

/** Returns a function that saves an image, and returns the access key ids that signed its requests. */
async function createKeyRecordingSave(t, env) {
  const { url, requests } = await startGateway(t, minio.endpoint)
  // The proxy is a closed port, so a request that misses a mock cannot reach AWS.
  const store = createStoreWithEnv(
    { ...NO_CREDENTIALS, HTTPS_PROXY: closedEndpoint, ...env },
    createS3Options({ endpoint: url }),
  )
  return async () => {
    await store.saveImage(createUniqueImage('a'))
    return takeAccessKeyIds(requests)
  }
}

test('a wrong bucket or key is named in the error, without credentials and not as ATTACHMENT_NOT_FOUND', async () => {
  const ref = await createTestStore().saveImage(createUniqueImage('a'))
  const cases = [
    [{ bucket: 'no-such-bucket' }, {}, /bucket does not exist/],
    [{}, { AWS_ACCESS_KEY_ID: 'wrong-access-key' }, /access key is not known/],
    [{}, { AWS_SECRET_ACCESS_KEY: 'wrong-secret-key' }, /secret key is wrong/],
    [{}, { AWS_ACCESS_KEY_ID: '', AWS_SECRET_ACCESS_KEY: '' }, /no AWS credentials/],
    [{ endpoint: minio.endpoint.replace('http', 'https') }, {}, /cannot be reached/],
  ]
  for (const [s3Overrides, env, message] of cases) {
    const store = createStoreWithEnv(env, createS3Options(s3Overrides))
    const calls = [store.readImage(ref), store.saveImage(createUniqueImage('b'))]
    const errors = await Promise.all(calls.map((call) => call.catch((error) => error)))
    assert.deepEqual(
      errors.map(({ code }) => code),
      ['ATTACHMENT_READ_FAILED', 'ATTACHMENT_WRITE_FAILED'],
    )
    for (const error of errors) {
      assert.match(error.message, message)
      assert.doesNotMatch(error.message + error.cause.message, /-access-key|-secret-key/)
    }
  }
})

test('keys are also read from a profile in the shared credentials file', async () => {
  const file = join(createTempDirectory(), 'credentials')
  writeFileSync(
    file,
    `[default]\naws_access_key_id = no\n\n[team]\n${Object.entries(CREDENTIALS)
      .map(([name, value]) => `${name.toLowerCase()} = ${value}\n`)
      .join('')}`,
  )
  const env = {
    AWS_ACCESS_KEY_ID: '',
    AWS_SECRET_ACCESS_KEY: '',
    AWS_SHARED_CREDENTIALS_FILE: file,
    AWS_PROFILE: 'team',
  }
  const s3 = createS3Options()
  await createStoreWithEnv(env, s3).saveImage(createUniqueImage('a'))
  assert.equal((await minio.listKeys(s3.prefix)).length, 1)
})

test('an endpoint that only the AWS profile gives is used', async () => {
  const createConfiguredStore = (config, extraEnv) => {
    const file = join(createTempDirectory(), 'config')
    const s3 = createS3Options({ endpoint: undefined })
    writeFileSync(file, config)
    // The proxy is a closed port, so a request that ignores the endpoint cannot reach AWS.
    const env = {
      AWS_CONFIG_FILE: file,
      HTTPS_PROXY: closedEndpoint,
      ...extraEnv,
    }
    return { s3, store: createStoreWithEnv(env, s3) }
  }
  const cases = [
    [`[default]\nendpoint_url = ${minio.endpoint}\n`],
    [
      `[default]\nendpoint_url = ${closedEndpoint}\n[profile team]\r\nendpoint_url=${minio.endpoint}\r\n`,
      { AWS_PROFILE: 'team' },
    ],
    [
      `[default]\nendpoint_url = ${closedEndpoint}\nservices = own\n[services own]\ns3 =\n  endpoint_url = ${minio.endpoint}\n`,
    ],
    [`[default]\nendpoint_url = ${closedEndpoint}\n`, { AWS_ENDPOINT_URL: minio.endpoint }],
  ]
  for (const [config, extraEnv] of cases) {
    const { s3, store } = createConfiguredStore(config, extraEnv)
    await store.saveImage(createUniqueImage('a'))
    assert.equal((await minio.listKeys(s3.prefix)).length, 1)
  }
  await assert.rejects(
    createConfiguredStore(cases[0][0], { AWS_PROFILE: 'misspelt' }).store.saveImage(createUniqueImage('a')),
    matchError('ATTACHMENT_WRITE_FAILED', /profile "misspelt" does not exist/),
  )
})

test('environment variables that the AWS tools do not define are ignored', async () => {
  const s3 = createS3Options()
  const env = {
    AWS_BUCKET: 'other',
    AWS_SKIP_SIGNATURE: 'true',
    AWS_TIMEOUT: 'soon',
    AWS_PROXY_URL: closedEndpoint,
    AWS_VIRTUAL_HOSTED_STYLE_REQUEST: 'true',
  }
  await createStoreWithEnv(env, s3).saveImage(createUniqueImage('a'))
  assert.equal((await minio.listKeys(s3.prefix)).length, 1)
})

test('each credential source works, and takes precedence in the documented order', async (t) => {
  const names = ['instance', 'container', 'process', 'keys', 'sso', 'identity', 'variables']
  const sessions = Object.fromEntries(
    await Promise.all(names.map(async (name) => [name, await minio.createSession()])),
  )
  const toEnv = ({ AccessKeyId, SecretAccessKey, SessionToken }) => ({
    AWS_ACCESS_KEY_ID: AccessKeyId,
    AWS_SECRET_ACCESS_KEY: SecretAccessKey,
    AWS_SESSION_TOKEN: SessionToken,
  })
  const toRoleResponse = (keys) => JSON.stringify({ ...keys, Code: 'Success', Token: keys.SessionToken })
  const {
    AccessKeyId: accessKeyId,
    SecretAccessKey: secretAccessKey,
    SessionToken: sessionToken,
  } = sessions.sso
  const fields = Object.entries(sessions.identity).map(([name, value]) => `<${name}>${value}</${name}>`)
  const replies = {
    '/latest/api/token': 'token',
    '/latest/meta-data/iam/security-credentials/': 'role',
    '/latest/meta-data/iam/security-credentials/role': toRoleResponse(sessions.instance),
    '/container': toRoleResponse(sessions.container),
    '/federation/credentials': JSON.stringify({
      roleCredentials: { accessKeyId, secretAccessKey, sessionToken, expiration: Date.now() + 3_600_000 },
    }),
    '/': `<R><AssumeRoleWithWebIdentityResult><Credentials>${fields.join('')}</Credentials></AssumeRoleWithWebIdentityResult></R>`,
  }
  const { url } = await startServer(t, (request, response) =>
    response.end(replies[request.url.split('?')[0]]),
  )
  const cache = join(process.env.HOME, '.aws', 'sso', 'cache')
  mkdirSync(cache, { recursive: true })
  writeFileSync(
    join(cache, `${createHash('sha1').update('work').digest('hex')}.json`),
    JSON.stringify({ accessToken: 'token', expiresAt: '2100-01-01T00:00:00Z' }),
  )

  const sources = {
    instance: [{ AWS_EC2_METADATA_SERVICE_ENDPOINT: url }],
    container: [{ AWS_CONTAINER_CREDENTIALS_FULL_URI: `${url}/container` }],
    process: [{}, createCredentialProcess(sessions.process).setting],
    keys: [{}, formatProfile(toEnv(sessions.keys))],
    sso: [{ AWS_ENDPOINT_URL_SSO: url }, 'sso_session = work\nsso_account_id = 1\nsso_role_name = r\n'],
    identity: [
      {
        AWS_ENDPOINT_URL_STS: url,
        AWS_WEB_IDENTITY_TOKEN_FILE: writeTempFile('token'),
        AWS_ROLE_ARN: 'arn:aws:iam::123456789012:role/r',
      },
    ],
    variables: [toEnv(sessions.variables)],
  }
  const env = { AWS_PROFILE: 'team' }
  let config = `[sso-session work]\nsso_region = eu-west-1\nsso_start_url = ${url}\n[profile team]\n`
  for (const name of names) {
    config += sources[name][1] ?? ''
    Object.assign(env, sources[name][0], { AWS_CONFIG_FILE: writeTempFile(config) })
    const saveAndGetKeys = await createKeyRecordingSave(t, env)
    assert.deepEqual(await saveAndGetKeys(), [sessions[name].AccessKeyId], name)
  }
})

test('a failing credential source is named, and later sources are not tried', async (t) => {
  const laterSource = await startGateway(t, closedEndpoint)
  const failingServer = await startServer(t, (_, response) => response.writeHead(403).end('the-secret'))
  const cases = [
    [
      `credential_process = sh "${writeTempFile('echo the-secret; echo the-secret >&2; exit 3')}"`,
      /credential_process .*status 3/,
    ],
    ['credential_process = echo the-secret', /credential_process .*failed to parse/],
    ['credential_process = no-such-helper', /credential_process .*No such file/],
    [
      `sso_start_url = ${closedEndpoint}\nsso_region = eu-west-1\nsso_account_id = 1\nsso_role_name = r`,
      /aws sso login/,
    ],
    [
      'role_arn = arn:aws:iam::123456789012:role/r\nsource_profile = gone',
      /role_arn .*missing source profile 'gone'/,
    ],
    [
      '  role_arn = arn:aws:iam::123456789012:role/r\n  source_profile = other',
      /invalid AWS shared configuration/,
    ],
    ['role_arn: arn:aws:iam::123456789012:role/r', /role_arn .* cannot be parsed|invalid AWS shared/],
    ['aws_access_key_id = a', /profile "default" has aws_access_key_id without aws_secret_access_key/],
    ['aws_secret_access_key = the-secret', /has aws_secret_access_key without aws_access_key_id/],
    ['sso_session = work', /has sso_session without sso_account_id/],
    ['source_profile = other', /has source_profile without role_arn/],
    ['web_identity_token_file = token', /has web_identity_token_file without role_arn/],
    ['', /AWS_ACCESS_KEY_ID is set without AWS_SECRET_ACCESS_KEY/, { AWS_ACCESS_KEY_ID: 'a' }],
    ['', /container's role .*not authorized/, { AWS_CONTAINER_CREDENTIALS_FULL_URI: failingServer.url }],
  ]
  for (const [settings, message, env] of cases) {
    const AWS_CONFIG_FILE = writeTempFile(`[default]\n${settings}\n`)
    const saveAndGetKeys = await createKeyRecordingSave(t, {
      AWS_CONFIG_FILE,
      AWS_EC2_METADATA_SERVICE_ENDPOINT: laterSource.url,
      ...env,
    })
    await assert.rejects(saveAndGetKeys, (error) => {
      assert.match(error.message, message)
      return !error.message.includes('the-secret')
    })
  }
  assert.equal(laterSource.requests.length, 0)
})

test('a profile of aws login gets its keys from the AWS CLI, and never from a role', async (t) => {
  const keys = await minio.createSession()
  const roleService = await startGateway(t, closedEndpoint)
  const env = {
    AWS_CONFIG_FILE: writeTempFile(
      '[profile my team]\nlogin_session = arn:aws:iam::123456789012:user/a\n' +
        '[profile admin]\nrole_arn = arn:aws:iam::123456789012:role/r\nsource_profile = my team\n',
    ),
    AWS_EC2_METADATA_SERVICE_ENDPOINT: roleService.url,
    AWS_CONTAINER_CREDENTIALS_FULL_URI: roleService.url,
  }
  const saveWithProfile = async (AWS_PROFILE) => (await createKeyRecordingSave(t, { ...env, AWS_PROFILE }))()
  const { PATH } = process.env
  t.after(() => Object.assign(process.env, { PATH }))
  process.env.PATH = createTempDirectory()
  const writeMockCli = (script) =>
    writeFileSync(join(process.env.PATH, 'aws'), `#!/bin/sh\n${script}\n`, { mode: 0o755 })

  await assert.rejects(
    saveWithProfile('my team'),
    /login_session .*No such file.*AWS CLI 2.32 or later on PATH/,
  )
  writeMockCli('exit 255')
  await assert.rejects(saveWithProfile('my team'), /login_session .*status 255.*run "aws login"/)

  const log = writeTempFile('')
  writeMockCli(
    `printf '%s\\n' "$@" "$AWS_CONFIG_FILE" "$AWS_EC2_METADATA_DISABLED" "$AWS_CONTAINER_CREDENTIALS_FULL_URI" > "${log}"\n` +
      `echo '${JSON.stringify({ Version: 1, ...keys })}'`,
  )
  for (const name of ['my team', 'admin']) {
    assert.deepEqual(await saveWithProfile(name), [keys.AccessKeyId])
    const args = ['configure', 'export-credentials', '--format=process', `--profile=${name}`]
    assert.equal(readFileSync(log, 'utf8'), [...args, env.AWS_CONFIG_FILE, 'true', '', ''].join('\n'))
  }
  assert.equal(roleService.requests.length, 0)
})

test("a role's credentials are fetched without the proxy", async (t) => {
  const keys = await minio.createSession()
  const { url } = await startServer(t, (_, response) =>
    response.end(JSON.stringify({ ...keys, Token: keys.SessionToken })),
  )
  const proxy = await startGateway(t, minio.endpoint)
  const roleEnv = {
    AWS_CONTAINER_CREDENTIALS_FULL_URI: `${url}/role`,
    AWS_CONTAINER_AUTHORIZATION_TOKEN: 'token',
  }
  await createStoreWithEnv(
    { ...NO_CREDENTIALS, ...roleEnv, HTTP_PROXY: proxy.url },
    createS3Options(),
  ).saveImage(createUniqueImage('a'))
  assert.deepEqual(
    [...new Set(proxy.requests.map((request) => new URL(request.url).origin))],
    [minio.endpoint],
  )
})

test('credential_process uses shell quoting', async (t) => {
  const keys = await minio.createSession()
  const output = writeTempFile(JSON.stringify({ Version: 1, ...keys }))
  const config = `[default]\ncredential_process = sh -c 'true ; cat "${output}"'\n`
  const saveAndGetKeys = await createKeyRecordingSave(t, { AWS_CONFIG_FILE: writeTempFile(config) })
  assert.deepEqual(await saveAndGetKeys(), [keys.AccessKeyId])
})

test('credentials are cached while valid, and refreshed before they expire', async (t) => {
  const first = await minio.createSession()
  const second = await minio.createSession()
  // The clock offsets below stay within the 15 minutes of skew that the server allows.
  const source = createCredentialProcess({
    ...first,
    Expiration: new Date(Date.now() + 800_000).toISOString(),
  })
  const { url, requests } = await startGateway(t, minio.endpoint)
  const clockOffsetFile = writeTempFile('0')
  const options = { dshHome: createTempDirectory(), s3: createS3Options({ endpoint: url }) }
  const child = fork(getChildScript('save-on-message'), [JSON.stringify(options)], {
    env: {
      ...process.env,
      ...NO_CREDENTIALS,
      AWS_CONFIG_FILE: writeTempFile(`[default]\n${source.setting}`),
      HTTPS_PROXY: closedEndpoint,
      LD_PRELOAD: compileSharedLibrary('clock-offset'),
      CLOCK_OFFSET_FILE: clockOffsetFile,
    },
  })
  t.after(() => child.kill())
  async function saveAtOffset(offsetSeconds, saveCount = 1) {
    writeFileSync(clockOffsetFile, String(offsetSeconds))
    child.send(saveCount)
    const [errors] = await Promise.race([once(child, 'message'), once(child, 'exit')])
    assert.deepEqual(errors, [])
    return takeAccessKeyIds(requests)
  }

  await saveAtOffset(0, 10)
  assert.equal(source.getRunCount(), 1)

  source.setCredentials({ Version: 'broken' })
  assert.deepEqual(await saveAtOffset(520), [first.AccessKeyId])
  assert.ok(source.getRunCount() > 1)
  source.setCredentials(second)
  assert.deepEqual(await saveAtOffset(700), [second.AccessKeyId])
})

test('rotated keys are used without a restart or a failed call', async () => {
  const file = writeTempFile(`[default]\n${formatProfile(CREDENTIALS)}`)
  const s3 = createS3Options()
  const [writer, uploader, reader] = [0, 1, 2].map(() =>
    createStoreWithEnv({ ...NO_CREDENTIALS, AWS_SHARED_CREDENTIALS_FILE: file }, s3),
  )
  for (const store of [writer, uploader, reader]) await store.saveImage(createUniqueImage('before'))

  for (const keys of [
    { AWS_ACCESS_KEY_ID: 'next-access-key', AWS_SECRET_ACCESS_KEY: 'next-secret-key' },
    { ...CREDENTIALS, AWS_SECRET_ACCESS_KEY: 'last-secret-key' },
    CREDENTIALS,
  ]) {
    writeFileSync(file, `[default]\n${formatProfile(keys)}`)
    await minio.stop()
    await minio.start(keys)
    const label = keys.AWS_SECRET_ACCESS_KEY
    const refs = [
      await writer.saveImage(createUniqueImage(label, 5 << 20)),
      await uploader.saveFile({ data: Buffer.alloc(9 << 20, label) }),
    ]
    assert.deepEqual(await findUnreadableRefs(reader, refs), [])
  }
})
