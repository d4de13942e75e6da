// Loaded into every Node program that a command runs.
'use strict';

// Node asks /proc for its size, which a command cannot read, and build tools stop at the error. Its peak stands in.
try {
  process.memoryUsage();
} catch {
  const rss = () => process.resourceUsage().maxRSS * 1024;
  const usage = () => {
    const heap = require('node:v8').getHeapStatistics();
    const external = heap.external_memory || 0;
    return { rss: rss(), heapTotal: heap.total_heap_size, heapUsed: heap.used_heap_size, external, arrayBuffers: 0 };
  };
  process.memoryUsage = Object.assign(usage, { rss });
}

// Node's own fetch, http and net ignore HTTPS_PROXY, so the rest carries their connections through the service's
// proxy. One that the command has set itself is left to its programs.
const net = require('node:net');
const proxy = /^http:\/\/command:\w+@127\.0\.0\.1:\d+$/.test(process.env.HTTPS_PROXY) && new URL(process.env.HTTPS_PROXY);
const direct = ['', '0.0.0.0', '::', ...(process.env.NO_PROXY || '').split(',')];
const connect = net.Socket.prototype.connect;

function optionsOf([first, second]) {
  if (typeof first === 'object') return first;
  return Number.isNaN(Number(first)) ? { path: first } : { port: first, host: typeof second === 'string' ? second : '' };
}

// A TLS socket cannot speak plain text first, so the caller's socket connects to a relay that serves it alone.
function relay(socket, tunnel, ready) {
  const server = net.createServer({ allowHalfOpen: true }, (near) => {
    if (near.remotePort !== socket.localPort) return near.destroy();
    server.close();
    near.on('error', () => tunnel.destroy()).pipe(tunnel).pipe(near).unref();
    tunnel.unref();
  });
  tunnel.allowHalfOpen = true;
  tunnel.on('error', (error) => socket.destroy(error));
  server.on('error', (error) => socket.destroy(error)).listen(0, '127.0.0.1', () => {
    server.unref();
    if (socket.destroyed) return tunnel.destroy();
    ready(server.address().port);
  });
}

net.Socket.prototype.connect = function (...given) {
  const args = Array.isArray(given[0]) ? given[0] : given;
  const options = optionsOf(args) || {};
  const host = options.host || 'localhost';
  if (!proxy || options.path || direct.includes(host) || Number(options.port) === Number(proxy.port)) {
    return connect.apply(this, given);
  }
  const target = `${net.isIPv6(host) ? `[${host}]` : host}:${options.port}`;
  const login = Buffer.from(`${proxy.username}:${proxy.password}`).toString('base64');
  const request = require('node:http').request({
    createConnection: () => net.connect(proxy.port, proxy.hostname),
    method: 'CONNECT',
    path: target,
    headers: { host: target, 'proxy-authorization': `Basic ${login}` },
  });
  const abandon = () => request.destroy();
  this.connecting = true;
  this.once('close', abandon);
  request.on('error', (error) => this.destroy(error)).on('connect', (response, tunnel, head) => {
    this.off('close', abandon);
    if (response.statusCode !== 200) {
      tunnel.destroy();
      const error = new Error(`connect ${target}: the proxy answered ${response.statusCode} ${response.statusMessage}`);
      return this.destroy(Object.assign(error, { code: 'ECONNREFUSED' }));
    }
    if (head.length) tunnel.unshift(head);
    const connected = args.find((arg) => typeof arg === 'function');
    relay(this, tunnel, (port) => {
      connect.call(this, { ...options, host: '127.0.0.1', port, localAddress: undefined }, ...(connected ? [connected] : []));
    });
  }).end();
  return this;
};
