// Starts `callboard serve` in a scratch home and connects an official MCP client to it.
import assert from 'node:assert/strict';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';

export const binary = process.env.CALLBOARD_BIN;
export const modules = join(import.meta.dirname, 'node_modules');

const homes = [];
process.on('exit', () => homes.forEach((path) => rmSync(path, { recursive: true, force: true })));

/** A scratch home with `config`, and the parameters that start a server in it. Servers of one home share a store. */
export function home(config = {}, env = {}) {
  const path = mkdtempSync(join(tmpdir(), 'callboard-'));
  homes.push(path);
  writeFileSync(join(path, 'callboard.json'), JSON.stringify(config));
  const own = { CALLBOARD_CONFIG: join(path, 'callboard.json'), CALLBOARD_STATE_DIR: join(path, 'state') };
  return { path, command: binary, args: ['serve'], cwd: path, env: { PATH: process.env.PATH, HOME: path, ...own, ...env } };
}

/** Polls `check` until it holds. */
export async function until(check) {
  for (const deadline = Date.now() + 60_000; !(await check()); await pause(50)) assert.ok(Date.now() < deadline, `never: ${check}`);
}

/** The one object that a tool result carries twice. */
export function unwrap(result) {
  assert.deepEqual(JSON.parse(result.content[0].text), result.structuredContent);
  assert.equal(result.isError === true, 'error' in result.structuredContent);
  return result.structuredContent;
}

/** Connects the handshake-era client to a server started from `home`, and closes it after the test `t`. */
export async function connect(t, { path, ...server }, capabilities = {}) {
  const client = new Client({ name: 'interop', version: '0' }, { capabilities });
  const transport = new StdioClientTransport(server);
  await client.connect(transport);
  t.after(() => client.close());
  const call = async (name, args = {}, options = {}) =>
    unwrap(await client.callTool({ name, arguments: args }, undefined, { timeout: 120_000, ...options }));
  return { client, call, pid: transport.pid };
}
