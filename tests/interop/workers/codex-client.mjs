// `codex exec`, which declines every form by itself, gives a job to the ACP SDK's example agent through
// `callboard serve`. It runs in a network namespace of its own.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { home, modules } from '../support.mjs';
import { agents, settle } from './agents.mjs';

assert.deepEqual(Object.keys(networkInterfaces()), ['lo'], 'run this through agent-clients.test.mjs');

test('its model gets the request as a result, and nothing was denied', async (t) => {
  // aimock cannot call a tool in a namespace, which is where Codex puts a server's tools.
  const call = { type: 'function_call', call_id: '1', namespace: 'mcp__callboard', name: 'tasks_delegate', arguments: '{"prompt": "Go.", "waitMs": 30000.0}' };
  let output;
  const model = createServer(async (request, response) => {
    output = (await json(request)).input.find(({ type }) => type === 'function_call_output')?.output;
    const item = output ? { type: 'message', role: 'assistant', content: [{ type: 'output_text', text: 'Done.' }] } : call;
    const events = [{ type: 'response.output_item.done', item }, { type: 'response.completed', response: { id: 'r' } }];
    response.setHeader('content-type', 'text/event-stream');
    response.end(events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join(''));
  });
  await once(model.listen(0, '127.0.0.1'), 'listening');
  t.after(() => model.close());

  const codex = agents.codex(`http://127.0.0.1:${model.address().port}`);
  const place = home({ workers: { example: { command: process.execPath, args: [join(modules, 'acp-sdk-1/dist/examples/agent.js')] } } });
  const server = `
    [mcp_servers.callboard]
    command = ${JSON.stringify(place.command)}
    args = ${JSON.stringify(['serve', '--config', place.env.CALLBOARD_CONFIG])}
    required = true
    default_tools_approval_mode = "approve"
  `;
  settle(place.path, { '.codex/config.toml': codex.files['.codex/config.toml'] + server });
  const env = { ...place.env, ...codex.env, TMPDIR: home().path };
  const running = promisify(execFile)('codex', ['exec', '--skip-git-repo-check', 'Have it done.'], { cwd: place.path, env });
  running.child.stdin.end();
  await running;

  const result = JSON.parse(output.match(/\{.*\}/)[0]);
  assert.deepEqual([result.stopReason, result.permission.agentId, result.denied], ['permission', 'example', undefined]);
  assert.match(result.warnings.join(), /no person has seen it/);
});
