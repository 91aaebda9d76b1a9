// A real agent, with aimock as its model, goes through examples/implement.json under the official MCP client.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { connect, home } from '../support.mjs';
import { calling, mocked, settle } from './agents.mjs';
import { tapped } from './support.mjs';

assert.deepEqual(Object.keys(networkInterfaces()), ['lo'], 'run this through workers-recipe.test.mjs');

const [id] = process.argv.slice(2);
/** What the model runs once it has heard each of these, which come in this order. */
const rounds = [['Fix the answer.', 'echo 40 > answer'], ['the answer is still 40', 'echo 42 > answer'], ['Say why in NOTES', 'echo because > NOTES']];

test(`${id} implements, fixes and reworks a change in one conversation`, async (t) => {
  const { agent, onRequest } = await mocked(t, id);
  onRequest((request) => {
    const heard = JSON.stringify(request.messages);
    // A round comes only if the model still has the calls of all those before it.
    const next = rounds.find(([, command]) => !heard.includes(command));
    if (!next || !heard.includes(next[0])) return { content: 'Done.' };
    return calling(...agent.shell(next[1]));
  });
  const worker = { ...tapped(...agent.command), env: { ...agent.env, TMPDIR: home().path }, permissions: 'allow', startTimeoutMs: 120_000 };
  const checks = { test: { command: 'sh', args: ['-c', 'grep -qx 42 answer || { echo the answer is still $(cat answer); exit 1; }'] } };
  const workflows = { implement: join(import.meta.dirname, '../../../examples/implement.json') };
  const place = home({ workers: { claude: worker }, checks, workflows }, { CALLBOARD_LOG: 'error' });
  settle(place.path, agent.files);
  const repo = join(place.path, 'project');
  mkdirSync(repo);
  const shell = (script) => execFileSync('sh', ['-ec', script], { cwd: repo, encoding: 'utf8' });
  shell('git init -q; echo 41 > answer; git add -A; git -c user.name=t -c user.email=t@example.com commit -qm first');

  const { call } = await connect(t, { ...place, args: ['serve', '--tools', 'core,specialists'] });
  const settled = async (turn) => {
    while (turn.stopReason === 'running') turn = await call('sessions_status', { sessionId: turn.sessionId, waitMs: 30_000 });
    return turn;
  };
  const answer = async ({ sessionId, permission }, allow, reason) =>
    settled(await call('sessions_permit', { sessionId, permissionId: permission.permissionId, allow, reason, waitMs: 0 }));

  let turn = await settled(await call('workflow_run', { name: 'implement', input: { repo, task: 'Fix the answer.' }, waitMs: 0 }));
  assert.match(turn.permission?.diff ?? '', /-41\n\+42/, JSON.stringify(turn));
  turn = await answer(turn, false, 'Say why in NOTES');
  assert.match(turn.permission?.diff ?? '', /\+because/, JSON.stringify(turn));
  turn = await answer(turn, true);
  assert.deepEqual([turn.result.approved, turn.warnings, shell('cat answer')], [true, undefined, '41\n']);
  await call('sessions_apply', { sessionId: turn.result.session });
  assert.equal(shell('cat answer NOTES'), '42\nbecause\n');
});
