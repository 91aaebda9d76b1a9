// Measures what open event streams cost. On Linux: CALLBOARD_BIN=target/release/callboard node tests/interop/http/streams.mjs
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { Socket, connect } from 'node:net';
import { setTimeout as pause } from 'node:timers/promises';
import { home } from '../support.mjs';
import { serve } from './server.mjs';

/**
 * Opens a stream. It is read, and thrown away, only if `read` is set.
 * @param {string} url
 * @param {string} session
 * @param {boolean} read
 * @returns {Promise<Socket>}
 */
export async function open(url, session, read) {
  const { hostname, port, host } = new URL(url);
  const onread = { buffer: SCRAP, callback: () => read };
  const socket = connect({ host: hostname, port: Number(port), onread }).on('error', () => {});
  await once(socket, 'connect');
  socket.write(`GET /api/sessions/${session}/events HTTP/1.1\r\nhost: ${host}\r\n\r\n`);
  while (!socket.bytesRead && !socket.destroyed) await pause(5);
  return socket;
}
const SCRAP = Buffer.alloc(1 << 16);

/**
 * The memory that a process has allocated and touched, in MiB.
 * @param {number | undefined} pid
 * @returns {number}
 */
export function memory(pid) {
  return Number(/RssAnon:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]) / 1024;
}

/**
 * Times turns of `echo`, one every 50 ms, beside 1,000 streams of which every other one is never read.
 * @param {'no streams' | 'streams on other sessions' | 'streams on its session'} layout
 * @returns {Promise<Record<string, string | number>>}
 */
async function measure(layout) {
  const server = await serve(home());
  const create = async () => (await server.api('/sessions', { agentId: 'echo' })).sessionId;
  const session = await create();
  /** @type {Socket[]} */
  const sockets = [];
  while (layout !== 'no streams' && sockets.length < 1000) {
    sockets.push(await open(server.url, layout === 'streams on its session' ? session : await create(), sockets.length % 2 === 0));
  }
  /** @type {number[]} */
  const times = [];
  while (times.length < 200) {
    await pause(50);
    const start = performance.now();
    await server.api(`/sessions/${session}/prompts`, { prompt: 'x'.repeat(1000) });
    times.push(performance.now() - start);
  }
  times.sort((a, b) => a - b);
  const result = { layout, 'median ms': times[100].toFixed(1), 'p95 ms': times[190].toFixed(1), MiB: memory(server.pid).toFixed(0) };
  sockets.forEach((socket) => socket.destroy());
  await server.stop();
  return result;
}

if (import.meta.main) {
  console.table([await measure('no streams'), await measure('streams on other sessions'), await measure('streams on its session')]);
}
