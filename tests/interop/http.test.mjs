// `serve --http` against the conformance suite, the inspector and the official clients.
import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { globSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer, request } from 'node:http';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { Client as StatelessClient, StreamableHTTPClientTransport as StatelessTransport } from '@modelcontextprotocol/client';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { serve } from './http/server.mjs';
import { memory, open } from './http/streams.mjs';
import { binary, home, until, unwrap } from './support.mjs';

const run = promisify(execFile);
const token = 'interop';
const allTools = ['--tools', 'core,specialists'];
const coder = { command: process.execPath, args: [join(import.meta.dirname, 'http/agent.mjs')] };

async function started(t, place, options) {
  const server = await serve(place, options);
  t.after(server.stop);
  return server;
}

function withCoder(config = {}) {
  const place = home({ workers: { coder }, ...config });
  writeFileSync(join(place.path, 'upload.toml'), 'retries = 1\n');
  return place;
}

test('the server conformance scenarios pass', async (t) => {
  // The suite calls tools of these names to watch a real reply. Here each is a turn that asks for permission.
  const asking = { prompt: 'go', agentId: 'coder', input: {}, output: {} };
  const specialists = { test_streaming_elicitation: asking, test_logging_tool: asking };
  const place = withCoder({ specialists, workers: { coder: { ...coder, start: 'eager' } }, http: { drainMs: 0 } });
  const { url, api } = await started(t, place, { args: allTools });
  await until(async () => (await api('/health')).workers[0].state === 'ready');
  const both = ['tools-list', 'dns-rebinding-protection', 'server-sse-multiple-streams'];
  const scenarios = {
    '2025-11-25': [...both, 'server-initialize', 'server-session-lifecycle', 'ping'],
    '2026-07-28': [...both, 'http-header-validation', 'caching', 'server-stateless'],
  };
  // These two need a tool that demands a capability of the client, and none of Callboard's does.
  const needFixture = { 'server-stateless': ['sep-2575-server-rejects-undeclared-capability', 'sep-2575-missing-capability-http-400'] };
  for (const [version, names] of Object.entries(scenarios)) {
    for (const name of names) {
      await t.test(`${name} (${version})`, async () => {
        const folder = join(place.path, `${name}-${version}`);
        const args = ['server', '--url', `${url}/mcp`, '--scenario', name, '--spec-version', version, '--output-dir', folder];
        const { stdout } = await run('conformance', args, { env: place.env }).catch((failed) => failed);
        const checks = globSync(`${folder}/**/checks.json`).flatMap((file) => JSON.parse(readFileSync(file, 'utf8')));
        assert.ok(checks.some((check) => check.status === 'SUCCESS'), stdout);
        const faults = checks.filter((check) => ['FAILURE', 'WARNING'].includes(check.status));
        assert.deepEqual(faults.map((check) => check.id), needFixture[name] ?? [], JSON.stringify(faults, null, 1));
      });
    }
  }
});

test("the inspector's strict check finds nothing in any tool's schema", async (t) => {
  const place = home();
  const { url } = await started(t, place, { token, args: allTools });
  const args = ['--cli', `${url}/mcp`, '--method', 'tools/list', '--strict', '--header', `Authorization: Bearer ${token}`];
  const { stdout, stderr } = await run('mcp-inspector', args, { env: place.env });
  assert.ok(JSON.parse(stdout).tools.some((tool) => tool.name === 'tasks_delegate'));
  assert.equal(stderr, '');
});

test('a handshake-era client works through a balancer that alternates between two servers', async (t) => {
  const place = withCoder();
  const nodes = [await started(t, place, { token }), await started(t, place, { token })];
  let sent = 0;
  const balancer = createServer((incoming, outgoing) => {
    const { method, headers } = incoming;
    const onward = request(nodes[sent++ % 2].url + incoming.url, { method, headers }, (reply) => reply.pipe(outgoing.writeHead(reply.statusCode, reply.headers)));
    incoming.pipe(onward.on('error', () => outgoing.destroy()));
  }).listen(0, '127.0.0.1');
  await once(balancer, 'listening');
  t.after(() => balancer.close().closeAllConnections());

  const client = new Client({ name: 'interop', version: '0' }, { capabilities: { elicitation: {} } });
  const requestInit = { headers: nodes[0].headers };
  await client.connect(new StreamableHTTPClientTransport(new URL(`http://127.0.0.1:${balancer.address().port}/mcp`), { requestInit }));
  t.after(() => client.close());
  const progress = [];
  const call = async (name, args) => unwrap(await client.callTool({ name, arguments: args }, undefined, { onprogress: (note) => progress.push(note) }));

  const { sessionId } = await call('sessions_create', { agentId: 'coder' });
  const { permission } = await call('sessions_prompt', { sessionId, prompt: 'go' });
  assert.match(progress[0].message, new RegExp(sessionId));
  const turn = await call('sessions_permit', { sessionId, permissionId: permission.permissionId, allow: true });
  assert.match(turn.text, /tried five times/);
  assert.equal((await call('sessions_status', { sessionId })).text, turn.text);
});

test('both official clients cancel a call, and the stateless one is asked for permission', async (t) => {
  const server = await started(t, withCoder(), { token });
  const [url, requestInit] = [new URL(`${server.url}/mcp`), { headers: server.headers }];
  const older = new Client({ name: 'interop', version: '0' });
  await older.connect(new StreamableHTTPClientTransport(url, { requestInit }));
  const newer = new StatelessClient({ name: 'interop', version: '0' }, { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode: { pin: '2026-07-28' } } });
  newer.setRequestHandler('elicitation/create', () => ({ action: 'accept', content: { allow: true } }));
  await newer.connect(new StatelessTransport(url, { requestInit }));
  t.after(() => Promise.all([older.close(), newer.close()]));

  for (const callTool of [(params, options) => older.callTool(params, undefined, options), (params, options) => newer.callTool(params, options)]) {
    const { sessionId } = await server.api('/sessions', { agentId: 'coder' });
    const abort = new AbortController();
    const refused = assert.rejects(callTool({ name: 'sessions_prompt', arguments: { sessionId, prompt: 'wait' } }, { signal: abort.signal }));
    await until(async () => (await server.api(`/sessions/${sessionId}`)).text === 'Waiting');
    abort.abort();
    await refused;
    assert.equal((await server.api(`/sessions/${sessionId}?waitMs=30000`)).stopReason, 'cancelled');
  }
  assert.match(unwrap(await newer.callTool({ name: 'tasks_delegate', arguments: { agentId: 'coder', prompt: 'go' } })).text, /tried five times/);
});

test('1,000 event streams, most never read, take no more memory as the journal grows', { skip: process.platform !== 'linux' && 'it reads /proc' }, async (t) => {
  const server = await started(t, home({ http: { clientTimeoutMs: 600_000 } }));
  const { sessionId } = await server.api('/sessions', { agentId: 'echo' });
  const sockets = [];
  t.after(() => sockets.forEach((socket) => socket.destroy()));
  while (sockets.length < 1000) sockets.push(await open(server.url, sessionId, sockets.length % 250 === 0));
  const prompt = 'x'.repeat(16 << 10);
  // Each turn adds its prompt and its answer. A server that buffered for the unread streams would need 32 MiB a turn.
  for (let turns = 1; turns <= 300; turns++) {
    assert.equal((await server.api(`/sessions/${sessionId}/prompts`, { prompt })).text, prompt);
    assert.ok(memory(server.pid) < 400, `${memory(server.pid)} MiB after ${turns} turns`);
  }
  await until(() => sockets.filter((socket) => socket.bytesRead > 600 * prompt.length).length === 4);
  assert.match(await (await fetch(`${server.url}/metrics`)).text(), /^callboard_event_streams 1000$/m);
  t.diagnostic(`${memory(server.pid).toFixed(0)} MiB`);
  assert.ok(memory(server.pid) < 400);
});

test('the example service does what its header says', async (t) => {
  const env = { SERVICE_KEY: token, ADMIN_KEY: 'admin' };
  const service = spawn(join(dirname(binary), 'examples/service'), ['127.0.0.1:0'], { env, stdio: ['ignore', 'pipe', 'inherit'] });
  t.after(() => service.kill('SIGKILL'));
  const lines = createInterface(service.stdout)[Symbol.asyncIterator]();
  const url = (await lines.next()).value.split(' ').at(-1);
  const send = (key, method, path, body) => fetch(url + path, { method, headers: { 'x-api-key': key }, body: JSON.stringify(body) });
  const greet = () => send(token, 'POST', '/agents/api/tasks', { agentId: 'hello', prompt: 'Ada' });

  assert.equal((await fetch(`${url}/agents/api/health`)).status, 401);
  assert.equal((await send('admin', 'PUT', '/greeters/hello')).status, 201);
  assert.equal((await (await greet()).json()).text, 'hello, Ada');
  assert.partialDeepStrictEqual(JSON.parse((await lines.next()).value), { caller: 'user', agent: 'hello' });
  assert.equal((await send('admin', 'DELETE', '/greeters/hello')).status, 204);
  assert.equal((await greet()).status, 404);
  service.kill('SIGINT');
  assert.deepEqual(await once(service, 'exit'), [0, null]);
});
