// One real agent, with aimock as its model, asks for an edit and a long command, which are decided in Chromium.
import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { serve } from '../http/server.mjs';
import { home } from '../support.mjs';
import { calling, mocked, settle } from '../workers/agents.mjs';
import { inspect, launch } from './browser.mjs';
import { workshop } from './project.mjs';

assert.deepEqual(Object.keys(networkInterfaces()), ['lo'], 'run this through dashboard.test.mjs');

const id = process.argv[2];

test(id, async (t) => {
  const { agent, onRequest } = await mocked(t, id);
  const [command, ...args] = agent.command;
  const [work, env] = [workshop().project, { ...agent.env, TMPDIR: home().path }];
  const place = home({ workers: { [id]: { command, args, env, cwd: work, startTimeoutMs: 120_000 } } });
  settle(place.path, agent.files);

  const line = `true ${'padding '.repeat(80)}&& touch ran.txt`;
  const steps = [agent.write(join(work, 'notes.txt'), 'first line\nsecond line\n'), agent.shell(line)];
  onRequest(({ messages }) => {
    const [name, input] = steps[messages.filter((message) => message.tool_calls?.length).length] ?? [];
    return name ? calling(name, input) : { content: 'All **done**.' };
  });

  const server = await serve(place);
  t.after(() => server.stop());
  const { sessionId } = await server.api('/tasks', { agentId: id, prompt: 'Take notes.', waitMs: 0 });
  const { context, faults, close } = await launch(server.url);
  t.after(close);
  const page = await context.newPage();
  await page.goto(`${server.url}/#session=${sessionId}`);
  const request = page.getByRole('region', { name: 'Request' });

  await request.locator('.add').first().waitFor();
  assert.deepEqual(await request.locator('.add').allTextContents(), ['+first line', '+second line']);
  assert.deepEqual(await page.locator('.line .state').allTextContents(), ['waiting', 'waiting']);
  if (process.env.CALLBOARD_SCREENSHOTS) await inspect(page, `${id}-edit`);
  await request.getByRole('button', { name: 'Allow', exact: true }).click();

  await request.locator('pre', { hasText: line }).first().waitFor();
  if (process.env.CALLBOARD_SCREENSHOTS) await inspect(page, `${id}-command`);
  await request.getByRole('button', { name: 'Deny' }).click();
  await page.locator('.receipt').waitFor();
  assert.deepEqual(await page.locator('.request .state').allTextContents(), ['granted', 'denied']);
  assert.deepEqual([readFileSync(join(work, 'notes.txt'), 'utf8'), existsSync(join(work, 'ran.txt'))], ['first line\nsecond line\n', false]);
  assert.deepEqual(faults, []);
});
