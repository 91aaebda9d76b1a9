// The ACP SDK's example agent and the Python example as workers, and the SDK's client against `callboard acp`.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { PassThrough, Readable, Writable } from 'node:stream';
import { describe, test } from 'node:test';
import { ClientSideConnection, ndJsonStream } from 'acp-sdk-1';
import { binary, connect, home, modules } from '../support.mjs';
import { messagesIn, sentToWorker, tapped, until, validate } from './support.mjs';

const example = [process.execPath, join(modules, 'acp-sdk-1/dist/examples/agent.js')];
const scripted = join(binary, '../examples/scripted-worker');

describe('workers', { concurrency: true }, () => {
  test("the SDK's example agent is allowed, denied and cancelled side by side", async (t) => {
    const place = home({ workers: { example: tapped(...example) } });
    const { call } = await connect(t, place);
    const decide = async (allow) => {
      const { sessionId, permission } = await call('tasks_delegate', { agentId: 'example', prompt: 'Go.' });
      assert.equal(permission.kind, 'edit');
      return call('sessions_permit', { sessionId, permissionId: permission.permissionId, allow });
    };
    const cancel = async () => {
      const { sessionId } = await call('tasks_delegate', { agentId: 'example', prompt: 'Go.', waitMs: 0 });
      await until('it answers', async () => (await call('sessions_status', { sessionId })).text);
      await call('sessions_cancel', { sessionId });
      return call('sessions_status', { sessionId, waitMs: 30_000 });
    };
    const [allowed, denied, cancelled] = await Promise.all([decide(true), decide(false), cancel()]);
    assert.match(allowed.text, /^I'll help you.*changes have been applied\.$/s);
    assert.deepEqual(allowed.receipt.toolCalls.map((call) => [call.kind, call.status]), [['read', 'completed'], ['edit', 'completed']]);
    assert.match(denied.text, /skip the configuration update\.$/);
    assert.equal(cancelled.stopReason, 'cancelled');
    assert.deepEqual(
      validate(sentToWorker(place), () => 'session/request_permission'),
      ['CancelNotification', 'InitializeRequest', 'NewSessionRequest', 'PromptRequest', 'RequestPermissionResponse'],
    );
  });

  test('every request that Callboard can send a worker matches the schema', async (t) => {
    const flags = ['--rich', '--load', '--resume', '--close'];
    const mcpServers = { local: { command: 'sh', env: { A: 'b' } }, web: { url: 'http://127.0.0.1:1/mcp', headers: { A: 'b' } } };
    const shared = { mcpServers: ['local', 'web'], authMethod: 'browser' };
    const workers = {
      newer: { ...tapped(scripted, ...flags, '--options', '--forget'), ...shared, model: 'large' },
      older: { ...tapped(scripted, ...flags, '--old-options'), ...shared },
    };
    const place = home({ workers, mcpServers });
    const { call } = await connect(t, place);
    const attachments = [
      { type: 'image_url', image_url: { url: 'data:image/png;base64,AAAA' } },
      { type: 'image_url', image_url: { url: 'http://127.0.0.1:1/a.png' } },
      { type: 'file', file: { filename: 'a.pdf', file_data: 'AAAA' } },
    ];
    await call('tasks_delegate', { agentId: 'older', prompt: 'noise', attachments, runtimeParams: { systemPrompt: 'Be brief.' } });
    await until('the session is closed', () => sentToWorker(place).some((message) => message.method === 'session/close'));
    const { sessionId } = await call('sessions_create', { agentId: 'newer' });
    await call('sessions_prompt', { sessionId, prompt: 'crash' });
    await call('sessions_prompt', { sessionId, prompt: 'again' });
    assert.deepEqual(validate(sentToWorker(place)), [
      'AuthenticateRequest',
      'CloseSessionRequest',
      'Error',
      'InitializeRequest',
      'LoadSessionRequest',
      'NewSessionRequest',
      'PromptRequest',
      'ResumeSessionRequest',
      'SetSessionConfigOptionRequest',
      'SetSessionModeRequest',
    ]);
  });

  test('the schema check refuses a wrong message', () => {
    const wrong = { jsonrpc: '2.0', id: 1, method: 'session/prompt', params: { sessionId: 's', prompt: [{ type: 'image' }] } };
    assert.throws(() => validate([wrong]), /PromptRequest/);
  });

  test('the Python example holds a conversation and obeys a cancel', async (t) => {
    const python = { command: 'python3', args: [join(import.meta.dirname, '../../../examples/python_worker.py')] };
    const { call } = await connect(t, home({ workers: { python } }));
    const { sessionId } = await call('sessions_create', { agentId: 'python' });
    assert.equal((await call('sessions_prompt', { sessionId, prompt: 'héllo 😀' })).text, '1: héllo 😀');
    await call('sessions_prompt', { sessionId, prompt: 'word '.repeat(10_000), waitMs: 0 });
    await until('it answers', async () => (await call('sessions_status', { sessionId })).text);
    await call('sessions_cancel', { sessionId });
    assert.equal((await call('sessions_prompt', { sessionId, prompt: 'again' })).text, '3: again');
  });

  test("the SDK's client uses `callboard acp`, and all that it is sent matches the schema", async (t) => {
    const place = home({ workers: { w: { command: scripted } } });
    const server = spawn(binary, ['acp', '--agent', 'w'], { cwd: place.cwd, env: place.env, stdio: ['pipe', 'pipe', 'inherit'] });
    t.after(() => server.kill());
    const [toServer, fromServer, log] = [new PassThrough(), new PassThrough(), { asked: '', sent: '' }];
    toServer.on('data', (bytes) => (log.asked += bytes)).pipe(server.stdin);
    server.stdout.on('data', (bytes) => (log.sent += bytes)).pipe(fromServer);
    const updates = [];
    const editor = {
      sessionUpdate: async ({ update }) => void updates.push(update),
      requestPermission: async ({ options }) => ({
        outcome: { outcome: 'selected', optionId: options.find((option) => option.kind === 'allow_once').optionId },
      }),
    };
    const agent = new ClientSideConnection(() => editor, ndJsonStream(Writable.toWeb(toServer), Readable.toWeb(fromServer)));
    const said = (kind) => updates.filter((update) => update.sessionUpdate === kind).map((update) => update.content.text);

    await agent.initialize({ protocolVersion: 1, clientCapabilities: {} });
    const where = { cwd: place.path, mcpServers: [] };
    const { sessionId } = await agent.newSession(where);
    const prompt = (text) => agent.prompt({ sessionId, prompt: [{ type: 'text', text }] });
    assert.equal((await prompt('report')).stopReason, 'end_turn');
    await prompt('ask edit');
    const waiting = prompt('wait');
    await until('it waits', () => said('agent_message_chunk').includes('waiting'));
    assert.deepEqual(said('agent_message_chunk'), ['reported', '<allow_once>', 'waiting']);
    await agent.cancel({ sessionId });
    assert.equal((await waiting).stopReason, 'cancelled');
    await assert.rejects(prompt('fail'), /the model is busy/);
    await agent.loadSession({ sessionId, ...where });
    await until('the replay is in', () => said('user_message_chunk').length === 4);
    assert.deepEqual(said('user_message_chunk'), ['report', 'ask edit', 'wait', 'fail']);
    assert.equal((await agent.listSessions({ cwd: place.path })).sessions[0].sessionId, sessionId);
    toServer.end();
    assert.deepEqual(await once(server, 'exit'), [0, null]);

    const asked = (id) => messagesIn(log.asked).find((message) => message.id === id && message.method).method;
    assert.deepEqual(validate(messagesIn(log.sent), asked), [
      'Error',
      'InitializeResponse',
      'ListSessionsResponse',
      'LoadSessionResponse',
      'NewSessionResponse',
      'PromptResponse',
      'RequestPermissionRequest',
      'SessionNotification',
    ]);
  });
});
