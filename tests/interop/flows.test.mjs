// Specialists and workflows with outside programs: the official client, server-filesystem and Chromium.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { test } from 'node:test';
import { launch, skip } from './dashboard/browser.mjs';
import { serve } from './http/server.mjs';
import { connect, home } from './support.mjs';

const tools = ['--tools', 'core,specialists'];

/**
 * A config whose model is a mock that summarizes a text as its first line.
 * @param {import('node:test').TestContext} t
 * @returns {Promise<object>}
 */
async function summarizer(t) {
  const server = createServer(async (request, response) => {
    const [, summary] = (await json(request)).messages.at(-1).content.match(/<text>\n(.*)/);
    const chunk = { choices: [{ index: 0, delta: { content: JSON.stringify({ summary }) }, finish_reason: 'stop' }] };
    response.writeHead(200, { 'content-type': 'text/event-stream' }).end(`data: ${JSON.stringify(chunk)}\n\ndata: [DONE]\n\n`);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close().closeAllConnections());
  const baseUrl = `http://127.0.0.1:${server.address().port}/v1`;
  return { providers: { openai: { baseUrl, apiKey: 'mock', models: ['m'] } }, agents: { assistant: {} } };
}

test('a client reads a file through mcp_call and server-filesystem, and has it summarized', async (t) => {
  const place = home({ ...(await summarizer(t)), mcpServers: { files: { command: 'mcp-server-filesystem', args: ['.'] } } });
  const [path, text] = [join(place.path, 'notes.txt'), 'The curtain rises at eight.\nBring your own props.\n'];
  writeFileSync(path, text);
  const { call, client } = await connect(t, { ...place, args: ['serve', ...tools] });
  assert.equal((await client.listTools()).tools.length, 32);

  const read = { server: 'files', tool: 'read_text_file', arguments: { path } };
  const { result } = await call('mcp_call', { input: read });
  assert.equal(result, text);
  assert.equal((await call('summarize', { input: { text: result, brief: 'one line' } })).summary, 'The curtain rises at eight.');

  const steps = [
    { id: 'read', specialist: 'mcp_call', inputs: read },
    { id: 'short', specialist: 'summarize', inputs: { text: 'read.result', brief: 'one line' } },
  ];
  assert.deepEqual((await call('workflow_run', { recipe: { name: 'digest', steps } })).result, { summary: 'The curtain rises at eight.' });
  const missing = await call('mcp_call', { input: { ...read, arguments: { path: join(place.path, 'none') } } });
  assert.equal(missing.data.reason, 'tool_failed');
});

test('over HTTP, the dashboard shows a run step by step', { skip }, async (t) => {
  const place = home(await summarizer(t));
  let server = await serve(place, { args: tools });
  t.after(() => server.stop());
  assert.equal((await server.api('/tools/summarize', { input: { text: 'Act one', brief: 'short' } })).summary, 'Act one');
  const steps = [
    { id: 'scenes', specialist: 'summarize', for_each: 'payload.scenes', inputs: { text: 'item', brief: 'short' }, gate: 'Print it?' },
    { id: 'programme', agentId: 'echo', inputs: { prompt: 'scenes.items.*.summary' } },
  ];
  const run = await server.api('/tools/workflow_run', { recipe: { name: 'programme', steps }, input: { scenes: ['Storm', '<b>Calm</b>'] } });

  const { context, faults, close } = await launch(server.url);
  t.after(close);
  const page = await context.newPage();
  await page.goto(`${server.url}/#session=${run.run_id}`);
  const button = (/** @type {string} */ name) => page.getByRole('button', { name, exact: true });
  await page.locator('.items summary', { hasText: 'scenes[1]' }).getByText('completed').waitFor();
  await page.locator('.graph .node', { hasText: 'scenes' }).getByText('waiting').waitFor();
  await page.getByRole('region', { name: 'Graph' }).getByText('"<b>Calm</b>"').waitFor();

  // The gate is still there after a restart, and a run that was denied can be continued.
  await server.stop();
  server = await serve(place, { args: tools, port: new URL(server.url).port });
  await button('Deny').click();
  await button('Continue run').dblclick();
  await button('Allow').click();
  await page.locator('.graph .node', { hasText: 'programme' }).getByText('completed').waitFor();
  await page.locator('.answer').getByText('["Storm","<b>Calm</b>"]').waitFor();
  assert.deepEqual([await page.locator('.step').count(), await page.locator('.turn').count()], [4, 2]);
  assert.equal(await page.getByLabel('Prompt').count(), 0);
  await page.getByRole('link', { name: 'Session of programme' }).click();
  await page.getByRole('link', { name: 'Part of a larger job' }).waitFor();
  assert.deepEqual(faults, []);
});
