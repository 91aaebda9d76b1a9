// `callboard acp` in front of the real Claude, with the reference filesystem server named by the client. It runs in a
// network namespace of its own.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { Readable, Writable } from 'node:stream';
import { test } from 'node:test';
import { ClientSideConnection, ndJsonStream } from 'acp-sdk-1';
import { home, modules } from '../support.mjs';
import { calling, mocked, offers } from './agents.mjs';
import { processes, until } from './support.mjs';

assert.deepEqual(Object.keys(networkInterfaces()), ['lo'], 'run this through workers-agents.test.mjs');

test("the worker uses the client's server, which ends with the session", async (t) => {
  const { agent: { command: [command], env }, mock } = await mocked(t, 'claude');
  const place = home({ workers: { claude: { command, env: { ...env, ENABLE_TOOL_SEARCH: 'false' }, startTimeoutMs: 120_000 } } });
  const [name, path] = ['mcp__files__read_text_file', join(place.path, 'word.txt')];
  writeFileSync(path, 'rhubarb');
  mock.on({ predicate: () => true }, (request) => {
    const result = request.messages.find(({ role }) => role === 'tool');
    if (result) return { content: result.content };
    return offers(name)(request) ? calling(name, { path }) : { content: 'none' };
  });

  const child = spawn(place.command, ['acp'], { cwd: place.path, env: place.env, stdio: ['pipe', 'pipe', 'inherit'] });
  t.after(async () => {
    child.stdin.end();
    await until('every process is gone', () => processes().length === 0);
  });
  let [text, asked] = ['', ''];
  const editor = {
    sessionUpdate: async ({ update }) => void (text += update.sessionUpdate === 'agent_message_chunk' ? update.content.text : ''),
    requestPermission: async ({ toolCall }) => {
      asked = toolCall.content[0].content.text;
      return { outcome: { outcome: 'selected', optionId: 'allow' } };
    },
  };
  const agent = new ClientSideConnection(() => editor, ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)));
  await agent.initialize({ protocolVersion: 1 });
  const files = { name: 'files', command: join(modules, '.bin/mcp-server-filesystem'), args: [place.path], env: [] };
  const { sessionId } = await agent.newSession({ cwd: place.path, mcpServers: [files] });
  // Claude connects in the background, and a prompt that comes first goes without the tools.
  await until('the word is read', async () => {
    await agent.prompt({ sessionId, prompt: [{ type: 'text', text: 'Read the word.' }] });
    return text.includes('rhubarb');
  });
  assert.match(asked, /claude asks for permission[^]*word\.txt/);

  const isRunning = () => processes().some((line) => line.startsWith(`node ${files.command}`));
  assert.ok(isRunning(), processes().join('\n'));
  await agent.closeSession({ sessionId });
  await until('the server has ended', () => !isRunning());
});
