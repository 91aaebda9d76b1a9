// Takes one real agent, with aimock as its model, through `callboard serve`. It runs in a network namespace of its
// own, which keeps the agent from its vendor and shows which processes are left.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { join, resolve } from 'node:path';
import { test } from 'node:test';
import { connect, home } from '../support.mjs';
import { calling, mocked, settle } from './agents.mjs';
import { processes, sentToWorker, tapped, until, validate } from './support.mjs';

assert.deepEqual(Object.keys(networkInterfaces()), ['lo'], 'run this through workers-agents.test.mjs');

const sleeping = () => processes().includes('sleep 600');
const id = process.argv[2];

test(id, async (t) => {
  const { agent, onRequest } = await mocked(t, id);

  // The model makes one tool call for each "Step N." and otherwise says "Ready." Agents make extra calls for titles
  // and suggestions, so it goes by the conversation and not by counting.
  const steps = [];
  const requests = [];
  onRequest((request) => {
    requests.push(request);
    const [, ...after] = JSON.stringify(request.messages).split(`Step ${steps.length}.`);
    if (!after.length || /Go on\.|Which word/.test(after.at(-1)) || after.join().includes('"tool_calls"')) return { content: 'Ready.' };
    return calling(...steps.at(-1));
  });

  // Codex's sandbox leaves folders, `.git` among them, in the temporary folder.
  const worker = { ...tapped(...agent.command), env: { ...agent.env, TMPDIR: home().path }, startTimeoutMs: 120_000 };
  const place = home({ workers: { [id]: worker }, limits: { defaultWaitMs: null, cancelGraceMs: 30_000 } }, { CLAUDECODE: '1', CALLBOARD_LOG: 'error' });
  const cwd = join(place.path, 'project');
  execFileSync('git', ['init', '--quiet', cwd]);
  settle(place.path, agent.files);

  let { call, pid } = await connect(t, place);
  const { sessionId } = await call('sessions_create', { agentId: id, cwd });
  const prompt = (prompt, options) => call('sessions_prompt', { sessionId, prompt, ...options });
  const unexpected = ({ warnings = [] }) => warnings.filter((warning) => !agent.notice?.test(warning));
  const health = async () => (await call('bridge_health')).workers[0];
  const ask = async (step, kind) => {
    const asked = await prompt(`Step ${steps.push(step)}.`);
    assert.equal(asked.stopReason, 'permission', JSON.stringify(asked));
    assert.deepEqual([asked.permission.agentId, asked.permission.kind], [id, kind]);
    return asked.permission;
  };
  const permit = ({ permissionId }, allow, options) => call('sessions_permit', { sessionId, permissionId, allow, ...options });
  const run = async (line, allow, options) => {
    const permission = await ask(agent.shell(line), 'execute');
    assert.ok(permission.command.includes(line), JSON.stringify(permission));
    return permit(permission, allow, options);
  };
  const write = async (name, allow) => {
    const permission = await ask(agent.write(join(cwd, name), 'first line\nsecond line\n'), 'edit');
    assert.deepEqual(permission.paths.map((path) => resolve(cwd, path)), [join(cwd, name)]);
    assert.match(permission.diff, /^\+first line\n\+second line$/m);
    assert.ok(!existsSync(join(cwd, name)));
    return permit(permission, allow);
  };
  const startLongCommand = async () => {
    await run('touch long.txt; sleep 600', true, { waitMs: 0 });
    await until('the command runs', sleeping);
  };
  const assertRemembers = async () => {
    requests.length = 0;
    const turn = await prompt('Which word was it?');
    assert.deepEqual([turn.text, unexpected(turn), turn.receipt?.context], ['Ready.', [], 'restored']);
    assert.ok(requests.some(({ messages }) => /rhubarb.*Which word/.test(JSON.stringify(messages))));
  };

  await t.test('answers a prompt', async () => {
    const turn = await prompt('Remember the word rhubarb.');
    assert.deepEqual([turn.text, turn.stopReason, unexpected(turn)], ['Ready.', 'end_turn', []], JSON.stringify(turn));
  });

  await t.test('shows an edit as a path and a diff, and makes it when it is permitted', async () => {
    const allowed = await write('written.txt', true);
    assert.deepEqual(allowed.receipt.filesChanged.map((file) => [file.path, file.change]), [['written.txt', 'added']]);
    assert.equal(readFileSync(join(cwd, 'written.txt'), 'utf8'), 'first line\nsecond line\n');
  });

  await t.test('shows the whole of a long command, and runs it when it is permitted', async () => {
    const allowed = await run(`true ${'padding '.repeat(80)}&& touch allowed.txt`, true);
    assert.deepEqual(allowed.receipt.filesChanged.map((file) => [file.path, file.change]), [['allowed.txt', 'added']]);
    assert.deepEqual(allowed.receipt.toolCalls.map(({ kind, status }) => [kind, status]), [['execute', 'completed']]);
  });

  await t.test('does nothing that is denied, and the receipt says what was', async () => {
    for (const [kind, { done, receipt }] of [['execute', await run('touch denied.txt', false)], ['edit', await write('denied.txt', false)]]) {
      assert.deepEqual([done, receipt.filesChanged, receipt.permissions.denied.map((denied) => denied.kind)], [true, [], [kind]]);
    }
    assert.ok(!existsSync(join(cwd, 'denied.txt')));
  });

  await t.test('stops a running command on cancel, with no restart', async () => {
    await startLongCommand();
    assert.equal((await call('sessions_cancel', { sessionId })).cancelled, true);
    assert.equal((await call('sessions_status', { sessionId, waitMs: 30_000 })).stopReason, 'cancelled');
    await until('the command has stopped', () => !sleeping());
    assert.equal((await prompt('Go on.')).stopReason, 'end_turn');
    assert.equal((await health()).restarts, 0);
  });

  await t.test('is killed, loses its running command, and comes back with its context', async () => {
    await startLongCommand();
    process.kill((await health()).pid, 'SIGKILL');
    await until('the command is gone', () => !sleeping(), 5000);
    assert.equal((await call('sessions_status', { sessionId, waitMs: 30_000 })).failure.data.reason, 'worker_crashed');
    await assertRemembers();
    assert.equal((await health()).restarts, 1);
  });

  await t.test('leaves no process when Callboard is killed', async () => {
    await startLongCommand();
    process.kill(pid, 'SIGKILL');
    await until('every process is gone', () => processes().length === 0, 5000);
  });

  await t.test('goes on with its context under a new Callboard', async () => {
    ({ call, pid } = await connect(t, place));
    await assertRemembers();
  });

  await t.test('was sent only what the ACP schema allows', () => {
    const matched = validate(sentToWorker(place), () => 'session/request_permission');
    for (const name of ['CancelNotification', 'PromptRequest', 'RequestPermissionResponse', agent.restore]) {
      assert.ok(matched.includes(name), `${name} is missing from ${matched}`);
    }
  });

  // After the schema check, since Gemini CLI takes a model only through session/set_model, which ACP does not list.
  await t.test('uses the model that a prompt names', { skip: !agent.model && 'it offers only its vendor\'s models' }, async () => {
    const [model, requested] = agent.model;
    const turn = await call('tasks_delegate', { agentId: id, cwd, prompt: 'Hello.', runtimeParams: { model } });
    assert.deepEqual([turn.model, turn.warnings], [model, undefined]);
    assert.match(requests.findLast(({ messages }) => JSON.stringify(messages).includes('Hello.')).model, requested);
  });

  await t.test('leaves no process when Callboard stops', async () => {
    process.kill(pid, 'SIGTERM');
    await until('every process is gone', () => processes().length === 0, 10_000);
  });
});
