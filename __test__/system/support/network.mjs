// Intermediaries between a store and its server, all on loopback: a fault-injecting gateway, TLS and
// proxies.

import { readFileSync } from 'node:fs'
import { createServer, request as sendRequest } from 'node:http'
import { createServer as createTlsServer } from 'node:https'
import { connect, createServer as createTcpServer } from 'node:net'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { createTempDirectory } from '../../support/stores.mjs'
import { listenOnLoopback, runCommand } from './system.mjs'

/** Starts a server that closes when the test ends. Returns the server and its URL. */
export async function startServer(t, handleRequest, tls) {
  const server = tls ? createTlsServer(tls, handleRequest) : createServer(handleRequest)
  t.after(() => server.close().closeAllConnections())
  return { server, url: `${tls ? 'https' : 'http'}://127.0.0.1:${await listenOnLoopback(server)}` }
}

/** Forwards `request` unchanged to the port of `target`, and returns the response. */
export function forwardRequest(request, target, body) {
  const { method, headers } = request
  const path = request.url.replace(/^http:\/\/[^/]+/, '')
  return new Promise((resolve, reject) => {
    const upstreamRequest = sendRequest(
      { host: '127.0.0.1', port: new URL(target).port, method, path, headers },
      resolve,
    )
    upstreamRequest.on('error', reject)
    if (body) upstreamRequest.end(body)
    else request.pipe(upstreamRequest)
  })
}

export const relayResponse = (reply, response) =>
  reply.pipe(response.writeHead(reply.statusCode, reply.headers))

export const sendError = (response, status, code, headers) =>
  response.writeHead(status, headers).end(`<Error><Code>${code}</Code></Error>`)

/** Starts a reverse proxy for `target`. `intercept` returns true for a request that it has handled. */
export async function startGateway(t, target, { tls, intercept } = {}) {
  const requests = []
  const handleRequest = async (request, response) => {
    requests.push(request)
    try {
      if (!(await intercept?.(request, response)))
        relayResponse(await forwardRequest(request, target), response)
    } catch {
      response.destroy()
    }
  }
  return { ...(await startServer(t, handleRequest, tls)), requests }
}

/** Starts a proxy that connects to `target` for any host. If `password` is set, CONNECT requires it. */
export async function startHttpProxy(t, target, password) {
  const { server, url, requests } = await startGateway(t, target)
  server.on('connect', (request, clientSocket) => {
    requests.push(request)
    clientSocket.on('error', () => {})
    if (password && request.headers['proxy-authorization'] !== `Basic ${btoa(`user:${password}`)}`)
      return clientSocket.end('HTTP/1.1 407 Proxy Authentication Required\r\n\r\n')
    openTunnel(t, clientSocket, target, 'HTTP/1.1 200 OK\r\n\r\n')
  })
  return { url, requests }
}

/** Starts a SOCKS5 proxy without authentication that connects to `target` for any host. */
export async function startSocksProxy(t, target) {
  const requests = []
  const server = createTcpServer((clientSocket) => {
    clientSocket.on('error', () => {})
    clientSocket.once('data', () => {
      clientSocket.write(Buffer.of(5, 0))
      clientSocket.once('data', (request) => {
        requests.push(request)
        openTunnel(t, clientSocket, target, Buffer.of(5, 0, 0, 1, 0, 0, 0, 0, 0, 0))
      })
    })
  })
  t.after(() => server.close())
  return { url: `socks5://127.0.0.1:${await listenOnLoopback(server)}`, requests }
}

/** Starts a TCP proxy to `target` that limits each connection to 320 KiB/s. */
export async function startThrottledProxy(t, target) {
  const sockets = new Set()
  const totals = { bytes: 0, delayMs: 0 }
  const forwardThrottled = async (source, destination) => {
    for await (const chunk of source) {
      const delayMs = chunk.length / 327
      await setTimeout(delayMs)
      destination.write(chunk)
      totals.bytes += chunk.length
      totals.delayMs += delayMs
    }
  }
  const proxy = createTcpServer((clientSocket) => {
    const serverSocket = connect(new URL(target).port, '127.0.0.1')
    sockets.add(clientSocket)
    Promise.race([forwardThrottled(clientSocket, serverSocket), forwardThrottled(serverSocket, clientSocket)])
      .catch(() => {})
      .then(() => [clientSocket.destroy(), serverSocket.destroy(), sockets.delete(clientSocket)])
  })
  t.after(() => [proxy.close(), ...[...sockets].map((socket) => socket.destroy())])
  return { endpoint: `http://127.0.0.1:${await listenOnLoopback(proxy)}`, sockets, totals }
}

function openTunnel(t, clientSocket, target, handshakeReply) {
  const serverSocket = connect(new URL(target).port, '127.0.0.1').on('error', () => clientSocket.destroy())
  t.after(() => [clientSocket.destroy(), serverSocket.destroy()])
  clientSocket.write(handshakeReply)
  clientSocket.pipe(serverSocket).pipe(clientSocket)
}

/**
 * Creates a CA. Returns its certificate `file`, a server certificate signed by it (`tls`), and its own key
 * pair.
 */
export function createCertificateAuthority(...hosts) {
  const cwd = createTempDirectory()
  const createCertificate = (name, ...extra) => {
    const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', `${name}.key`]
    runCommand(['openssl', 'req', '-x509', ...key, '-subj', `/CN=${name}`, '-out', `${name}.pem`, ...extra], {
      cwd,
    })
  }
  const altNames = ['IP:127.0.0.1', ...hosts.map((host) => `DNS:${host}`)]
  createCertificate('authority')
  createCertificate(
    'server',
    '-CA',
    'authority.pem',
    '-CAkey',
    'authority.key',
    `-addext=subjectAltName=${altNames}`,
    '-addext=basicConstraints=CA:FALSE',
  )
  const readKeyPair = (name) => ({
    key: readFileSync(join(cwd, `${name}.key`)),
    cert: readFileSync(join(cwd, `${name}.pem`)),
  })
  return {
    file: join(cwd, 'authority.pem'),
    tls: readKeyPair('server'),
    selfSignedTls: readKeyPair('authority'),
  }
}
