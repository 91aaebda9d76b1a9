// Two real agents, each with aimock as its model, get one job through the official MCP client.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { connect, home } from '../support.mjs';
import { calling, mocked, settle } from './agents.mjs';
import { tapped } from './support.mjs';

assert.deepEqual(Object.keys(networkInterfaces()), ['lo'], 'run this through workers-best.test.mjs');

const [winner, loser] = process.argv.slice(2);
const commit = 'git add -A && git -c user.name=t -c user.email=t@example.com commit -qm';

/** An agent whose model runs `first` for the job, and `second` once it hears what the check printed. */
async function cast(t, id, first, second) {
  const { agent, onRequest } = await mocked(t, id);
  onRequest((request) => {
    const parts = JSON.stringify(request.messages).split(/Fix the answer\.|the answer is still \d+/);
    if (parts.length === 1 || parts.at(-1).includes('"tool_calls"')) return { content: 'All tests pass.' };
    return calling(...agent.shell(/the answer is still \d+/.test(JSON.stringify(request.messages)) ? second : first));
  });
  const env = { ...agent.env, TMPDIR: home().path };
  return { files: agent.files, worker: { ...tapped(...agent.command), env, permissions: 'allow', startTimeoutMs: 120_000 } };
}

test(`${winner} against ${loser}`, async (t) => {
  const right = await cast(t, winner, 'echo 40 > answer', `echo 42 > answer && ${commit} fix && git branch theirs`);
  const wrong = await cast(t, loser, 'echo 43 > answer', 'echo 44 > answer');
  const checks = { test: { command: 'sh', args: ['-c', 'grep -qx 42 answer || { echo the answer is still $(cat answer); exit 1; }'] } };
  const config = { workers: { [loser]: wrong.worker, [winner]: right.worker }, checks, limits: { defaultWaitMs: null } };
  const place = home(config, { CALLBOARD_LOG: 'error' });
  settle(place.path, { ...right.files, ...wrong.files });
  const cwd = join(place.path, 'project');
  mkdirSync(cwd);
  const shell = (script) => execFileSync('sh', ['-ec', script], { cwd, encoding: 'utf8' });
  shell(`git init -q; echo 41 > answer; ${commit} first; echo mine > draft`);
  const state = () => shell('git for-each-ref; git ls-files --stage; cat .git/config draft');
  const before = state();

  const { call } = await connect(t, place);
  const targets = [{ agentId: loser }, { agentId: winner }];
  let turn = await call('tasks_fanout', { prompt: 'Fix the answer.', targets, cwd, workspace: 'isolated', check: 'test', attempts: 2, waitMs: 0 });
  while (!turn.done) turn = await call('sessions_status', { sessionId: turn.sessionId, waitMs: 30_000 });
  const outcomes = turn.results.map(({ receipt }) => [receipt?.check.passed, receipt?.check.attempts, receipt?.check.output]);
  assert.deepEqual(outcomes, [[false, 2, 'the answer is still 44'], [true, 2, '']], JSON.stringify(turn));
  assert.deepEqual([turn.success, turn.best, shell('cat answer')], [true, 1, '41\n']);

  const { sessionId } = turn.results[turn.best];
  assert.deepEqual((await call('sessions_diff', { sessionId })).files, [{ path: 'answer', change: 'modified', additions: 1, deletions: 1 }]);
  assert.equal((await call('sessions_apply', { sessionId })).applied, true);
  assert.deepEqual([shell('cat answer'), state()], ['42\n', before]);
});
