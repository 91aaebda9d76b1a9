// Both official TypeScript clients against `callboard serve`, with the ACP SDK's example agent as the worker.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { test } from 'node:test';
import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { ElicitRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import { connect, home, modules, unwrap } from './support.mjs';

const example = { command: process.execPath, args: [join(modules, 'acp-sdk-1/dist/examples/agent.js')] };
const config = { workers: { example } };
const allow = async () => ({ action: 'accept', content: { allow: true } });

/** A loopback model that answers with the conversation that it was sent. */
async function model(t) {
  const server = createServer(async (request, response) => {
    const content = (await json(request)).messages.map((message) => message.content).join('|');
    response.setHeader('content-type', 'text/event-stream');
    response.end(`data: ${JSON.stringify({ choices: [{ index: 0, delta: { content }, finish_reason: 'stop' }] })}\n\ndata: [DONE]\n\n`);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close());
  return { providers: { openai: { baseUrl: `http://127.0.0.1:${server.address().port}`, models: ['m'] } } };
}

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
  test(`the ${era} client lists the tools and holds a conversation with a model across a restart`, async (t) => {
    const place = home(await model(t));
    const first = await open(t, place);
    assert.match(first.client.getInstructions(), /tasks_delegate/);
    const { tools } = await first.client.listTools();
    assert.ok(tools.some((tool) => tool.name === 'sessions_prompt' && tool.annotations.readOnlyHint === false));
    const { sessionId } = await first.call('sessions_create');
    assert.equal((await first.call('sessions_prompt', { sessionId, prompt: 'one' })).text, 'one');
    await first.client.close();

    const { call } = await open(t, place);
    assert.equal((await call('sessions_list')).sessions[0].sessionId, sessionId);
    assert.equal((await call('sessions_prompt', { sessionId, prompt: 'two' })).text, 'one|one|two');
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
