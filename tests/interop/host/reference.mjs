import assert from 'node:assert/strict';
import { existsSync, readFileSync, realpathSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { home, until } from '../support.mjs';
import { agent, callboard, listening } from './rig.mjs';

const EVERYTHING = 'mcp-server-everything';

for (const [transport, path] of [['stdio'], ['streamableHttp', '/mcp'], ['sse', '/sse']]) {
  test(`server-everything on ${transport}: lists, calls, and comes back after a kill in mid-call`, async (t) => {
    const remote = path && (await listening(t, EVERYTHING, [transport]));
    const servers = { everything: remote ? { url: remote.base + path } : { command: EVERYTHING, args: [transport] } };
    const { tools } = JSON.parse(await callboard(servers, 'tools', '--json'));
    assert.deepEqual(tools.find((tool) => tool.name === 'get-sum').inputSchema.required, ['a', 'b']);
    assert.match(await callboard(servers, 'call', 'get-tiny-image'), /\[image: image\/png\]/);

    const { call, use, health } = await agent(t, servers);
    assert.equal((await use('echo', { message: 'héllo 漢' })).text, 'Echo: héllo 漢');
    assert.match((await use('get-resource-reference', { resourceType: 'Blob', resourceId: 2 })).text, /\[blob resource: demo:/);

    const { sessionId, done } = await use('trigger-long-running-operation', { duration: 600, steps: 1 }, { waitMs: 2000 });
    assert.equal(done, false);
    if (remote) await remote.kill().then(remote.start);
    else process.kill((await health()).pid, 'SIGKILL');
    assert.match((await call('sessions_status', { sessionId, waitMs: 60_000 })).text, /was not repeated/);

    await until(async () => (await use('get-sum', { a: 2, b: 3 })).text.includes('is 5'));
    assert.ok((await health()).restarts >= 1);
  });
}

test('a client calls Callboard, whose agent calls the filesystem server', async (t) => {
  const folder = realpathSync(home().path);
  const [source, copy] = [join(folder, 'cue.txt'), join(folder, 'copy.txt')];
  writeFileSync(source, 'Places, please.');
  const files = { command: 'mcp-server-filesystem', args: [folder], prefix_tools: true };
  const { call, use } = await agent(t, { files }, { permissions: 'allow-reads' });

  const read = await use('files__read_text_file', { path: source });
  assert.deepEqual([read.success, read.text], [true, 'Places, please.']);
  assert.match((await use('files__read_text_file', { path: join(folder, 'none.txt') })).text, /ENOENT/);

  const { sessionId, permission } = await use('files__write_file', { path: copy, content: 'Curtain.' });
  assert.equal(existsSync(copy), false);
  const written = await call('sessions_permit', { sessionId, permissionId: permission.permissionId, allow: true });
  assert.equal(written.done, true);
  assert.equal(readFileSync(copy, 'utf8'), 'Curtain.');
});

test("a model follows server-everything's resource link, runs its task, and has its question answered", async (t) => {
  const { call, use } = await agent(t, { everything: { command: EVERYTHING } });
  const links = (await use('get-resource-links', { count: 2 })).text;
  const [, uri] = links.match(/\[resource link: (\S*text\S*)\]/);
  assert.match((await use('everything__read_resource', { uri })).text, /plaintext resource/);
  assert.match((await use('simulate-research-query', { topic: 'cues' })).text, /Research Report: cues/);

  const { sessionId, permission } = await use('trigger-elicitation-request');
  assert.equal(permission.kind, 'input');
  const { text } = await call('sessions_permit', { sessionId, permissionId: permission.permissionId, allow: true, values: { name: 'Ada' } });
  assert.match(text, /Name: Ada/);
});
