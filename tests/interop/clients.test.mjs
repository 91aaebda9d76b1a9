// Both official TypeScript clients against `callboard serve`, with the ACP SDK's example agent as the worker.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { ElicitRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import { connect, home, modules, unwrap } from './support.mjs';

const example = { command: process.execPath, args: [join(modules, 'acp-sdk-1/dist/examples/agent.js')] };
const config = { workers: { example } };
const allow = async () => ({ action: 'accept', content: { allow: true } });

async function stateless(t, { path, ...server }, capabilities = {}) {
  const versionNegotiation = { mode: { pin: '2026-07-28' } };
  const client = new Client({ name: 'interop', version: '0' }, { capabilities, versionNegotiation });
  await client.connect(new StdioClientTransport(server));
  t.after(() => client.close());
  assert.equal(client.getNegotiatedProtocolVersion(), '2026-07-28');
  return { client, call: async (name, args = {}, options = {}) => unwrap(await client.callTool({ name, arguments: args }, options)) };
}

for (const [era, open, elicitation] of [
  ['handshake', connect, ElicitRequestSchema],
  ['stateless', stateless, 'elicitation/create'],
]) {
  test(`the ${era} client lists the tools and holds a conversation across a restart`, async (t) => {
    const place = home();
    const first = await open(t, place);
    assert.match(first.client.getInstructions(), /tasks_delegate/);
    const { tools } = await first.client.listTools();
    assert.ok(tools.some((tool) => tool.name === 'sessions_prompt' && tool.annotations.readOnlyHint === false));
    const { sessionId } = await first.call('sessions_create', { agentId: 'echo' });
    assert.equal((await first.call('sessions_prompt', { sessionId, prompt: 'one' })).text, 'one');
    await first.client.close();

    const { call } = await open(t, place);
    assert.equal((await call('sessions_list')).sessions[0].sessionId, sessionId);
    assert.equal((await call('sessions_prompt', { sessionId, prompt: 'two' })).text, 'two');
    assert.equal((await call('sessions_prompt', { sessionId: 'none', prompt: 'x' })).data.reason, 'session_not_found');
  });

  test(`the ${era} client delegates to an ACP agent, with progress and an elicited permission`, async (t) => {
    const { client, call } = await open(t, home(config), { elicitation: { form: {} } });
    let asked = 0;
    client.setRequestHandler(elicitation, () => (asked++, allow()));
    const progress = [];
    const turn = await call('tasks_delegate', { prompt: 'hello' }, { onprogress: ({ message }) => progress.push(message) });
    assert.deepEqual([turn.success, turn.stopReason, asked], [true, 'end_turn', 1]);
    assert.match(turn.text, /successfully updated/);
    assert.ok(progress.some((message) => message.length > 10 && turn.text.startsWith(message)), progress.join('\n'));
  });

  test(`the ${era} client's abort cancels the turn`, async (t) => {
    const { call } = await open(t, home(config));
    const { sessionId } = await call('sessions_create');
    const abort = new AbortController();
    await assert.rejects(call('sessions_prompt', { sessionId, prompt: 'hello' }, { signal: abort.signal, onprogress: () => abort.abort() }));
    assert.equal((await call('sessions_status', { sessionId, waitMs: 30_000 })).stopReason, 'cancelled');
  });
}
