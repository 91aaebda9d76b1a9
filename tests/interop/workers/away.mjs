// A real agent, with aimock as its model, behind the official MCP client.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { connect, home } from '../support.mjs';
import { calling, mocked, settle } from './agents.mjs';
import { messagesIn, processes, until } from './support.mjs';

assert.deepEqual(Object.keys(networkInterfaces()), ['lo'], 'run this through workers-away.test.mjs');

const [id, only] = process.argv.slice(2);

/** A home with the agent, whose model gives `reply` the conversation as text: a string to say, or `{run}`. */
async function stage(t, permissions, reply) {
  const { agent, onRequest } = await mocked(t, id);
  onRequest((request) => {
    const next = reply(JSON.stringify(request.messages));
    if (!next.run) return { content: next };
    return calling(...agent.shell(next.run));
  });
  const [command, ...args] = agent.command;
  const worker = { command, args, env: { ...agent.env, TMPDIR: home().path }, permissions, startTimeoutMs: 120_000 };
  const notify = [{ command: ['sh', '-c', 'cat >> "$HOME/notices"'] }];
  const place = home({ workers: { [id]: worker }, notify, limits: { defaultWaitMs: 110_000 } }, { CALLBOARD_LOG: 'error' });
  settle(place.path, agent.files);
  const cwd = join(place.path, 'project');
  mkdirSync(cwd);
  writeFileSync(join(place.path, 'notices'), '');
  const terminal = async (...words) => (await promisify(execFile)(place.command, words, { env: place.env, cwd })).stdout;
  return { place, cwd, terminal, notices: () => messagesIn(readFileSync(join(place.path, 'notices'), 'utf8')) };
}

if (!only) {
  test('a job outlives its client, is allowed from a terminal, and is followed up', async (t) => {
    const { place, cwd, terminal, notices } = await stage(t, 'ask', (said) => {
      if (said.includes('What did you write?')) return said.includes('It is written.') ? 'I wrote 42.' : 'I forget.';
      return said.includes('"tool_calls"') ? 'It is written.' : { run: 'echo 42 > answer' };
    });
    const first = await connect(t, place);
    const { sessionId } = await first.call('tasks_delegate', { prompt: 'Write the answer.', cwd, background: true, waitMs: 0 });
    process.kill(first.pid, 'SIGKILL');

    await until('a notice arrives', () => notices().length > 0, 120_000);
    assert.deepEqual(notices().map((notice) => [notice.type, notice.sessionId, notice.title]), [['permission', sessionId, 'Write the answer.']]);
    assert.match(await terminal('sessions', 'show', 'last'), /echo 42 > answer/);
    await terminal('sessions', 'permit', 'last', '--allow');

    const { call, client } = await connect(t, place);
    const [waited] = (await call('sessions_wait', { sessionIds: [sessionId] })).sessions;
    assert.deepEqual([waited.done, waited.stopReason, waited.success], [true, 'end_turn', true]);
    assert.equal((await call('sessions_status', { sessionId })).answer, 'It is written.');
    assert.equal(readFileSync(join(cwd, 'answer'), 'utf8'), '42\n');
    const more = await call('tasks_delegate', { prompt: 'What did you write?', fromSessionId: sessionId });
    assert.deepEqual([more.answer, more.warnings], ['I wrote 42.', undefined], JSON.stringify(more));

    await client.close();
    await until('no process is left', () => processes().length === 0);
    assert.deepEqual(notices().map((notice) => notice.type), ['permission', 'finished', 'finished']);
  });
}

test('a running turn is steered from a terminal', async (t) => {
  const { place, cwd, terminal } = await stage(t, 'allow', (said) => {
    if (said.includes('Make it blue.')) return said.includes('Paint the fence.') ? 'It is blue.' : 'Make what blue?';
    return said.includes('"tool_calls"') ? 'It is red.' : { run: 'touch begun; until test -e go; do sleep 0.1; done' };
  });
  const { call } = await connect(t, place);
  const { sessionId, requestId } = await call('tasks_delegate', { prompt: 'Paint the fence.', cwd, waitMs: 0 });
  await until('the agent is at work', () => existsSync(join(cwd, 'begun')), 120_000);
  await terminal('sessions', 'steer', sessionId, 'Make it blue.');
  const steered = async () => JSON.parse(await terminal('sessions', 'export', sessionId, '--json')).journal.map((entry) => entry.event).find((event) => event.type === 'steered');
  await until('the agent has been told', steered);
  writeFileSync(join(cwd, 'go'), '');

  const turn = await call('sessions_status', { sessionId, requestId, waitMs: 110_000 });
  assert.deepEqual([turn.success, turn.answer], [true, 'It is blue.'], JSON.stringify(turn));
  assert.equal((await steered()).through, id === 'gemini' ? 'cancel_and_prompt' : 'steering_method');
});
