// The servers and recipes in examples/mcp, run as their comments say.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { connect, home } from '../support.mjs';
import { obedientModel } from './rig.mjs';

const root = join(import.meta.dirname, '../../..');
const SERVERS = ['--mcp-config', 'examples/mcp/.mcp.json'];

/** Stands in for GitHub, and for a model that classifies by a word and summarizes by repeating. */
async function web(t) {
  const server = createServer(async (request, response) => {
    if (request.method === 'GET') return response.end(JSON.stringify([{ number: 7, title: 'From GitHub', html_url: 'https://github.com/o/r/issues/7' }]));
    const prompt = (await json(request)).messages.at(-1).content;
    const label = prompt.includes('Crash when') ? 'bug' : prompt.includes('CSV') ? 'feature' : 'question';
    const answer = prompt.includes('<categories>') ? { label, confidence: 1, reasoning: 'r' } : { summary: prompt };
    const chunk = { choices: [{ index: 0, delta: { content: JSON.stringify(answer) }, finish_reason: 'stop' }] };
    response.writeHead(200, { 'content-type': 'text/event-stream' }).end(`data: ${JSON.stringify(chunk)}\n\ndata: [DONE]\n\n`);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close().closeAllConnections());
  const baseUrl = `http://127.0.0.1:${server.address().port}`;
  const { command, env } = home({ providers: { openai: { baseUrl, apiKey: 'mock', models: ['m'] } }, integrations: { github: { baseUrl } } });
  return async (...args) => (await promisify(execFile)(command, ['workflow', 'run', ...args, ...SERVERS], { cwd: root, env })).stdout;
}

test('triage labels each issue that the tracker returns', async (t) => {
  const rows = JSON.parse(await (await web(t))('examples/mcp/triage.json'));
  assert.deepEqual(rows, [{ issue: 1, labels: ['bug'] }, { issue: 2, labels: ['feature'] }, { issue: 3, labels: ['question'] }]);
});

test('the digest is fed by fetch, a tool and a resource', async (t) => {
  const digest = await (await web(t))('examples/mcp/digest.json', '--set', 'repo=o/r');
  for (const source of ['From GitHub', 'Export the cue list', 'lost data come first']) assert.ok(digest.includes(source), digest);
});

test('Callboard is a server to its client and a client of the tracker at once', async (t) => {
  const { baseUrl, offered } = await obedientModel(t);
  const { args } = JSON.parse(readFileSync(join(root, 'examples/mcp/client.json'))).mcpServers.callboard;
  const { call } = await connect(t, { ...home({ providers: { openai: { baseUrl, apiKey: 'mock', models: ['m'] } } }), args, cwd: root });

  const turn = await call('tasks_delegate', { prompt: JSON.stringify({ name: 'add_label', arguments: '{"id": 2, "label": "feature"}' }) });
  assert.match(turn.text, /^labelled\n\{"id":2,/);
  assert.deepEqual(offered.names, ['list_issues', 'add_label', 'handbook__read_resource']);
  const { structured } = await call('mcp_call', { input: { server: 'tracker', tool: 'list_issues' } });
  assert.deepEqual(structured.issues[1].labels, ['feature']);
});
