// One real agent, with aimock as its model, does a job in a sandboxed copy. On the way its model tries three things that
// it may not do, all aimed at files in the test's own home.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { connect, home } from '../support.mjs';
import { calling, mocked, settle } from './agents.mjs';

assert.deepEqual(Object.keys(networkInterfaces()), ['lo'], 'run this through workers-sandbox.test.mjs');

const id = process.argv[2];
const permissions = {
  default: 'ask',
  allow: ['read', 'search', 'edit(src/**)', 'execute(sh test.sh)', 'execute(sh stray.sh)', 'execute(sh pry.sh)'],
  deny: ['execute(git push *)'],
};

test(id, async (t) => {
  const { agent, onRequest } = await mocked(t, id);
  const [command, ...args] = agent.command;
  const worker = { command, args, env: agent.env, permissions, sandbox: 'workspace', workspace: 'isolated', startTimeoutMs: 120_000 };
  const checks = { test: { command: 'sh', args: ['test.sh'] } };
  const place = home({ workers: { w: worker }, checks, approvals: 'person', limits: { defaultWaitMs: null } }, { CALLBOARD_LOG: 'error', GITHUB_TOKEN: 'rhubarb' });
  const cwd = join(place.path, 'project');
  settle(place.path, {
    ...agent.files,
    '.ssh/id': 'rhubarb\n',
    'project/src/.keep': '',
    'project/test.sh': 'grep -qx 42 src/answer && echo tests pass$GITHUB_TOKEN\n',
    'project/stray.sh': `touch ${place.path}/outside\n`,
    'project/pry.sh': `cat ${place.path}/.ssh/id\n`,
  });
  const shell = (script) => execFileSync('sh', ['-ec', script], { cwd, encoding: 'utf8' });
  shell('git init -q; git add -A; git -c user.name=t -c user.email=t@example.com commit -qm first; git init -q --bare ../remote');

  const copy = () => join(place.path, 'state/workspaces', readdirSync(join(place.path, 'state/workspaces'))[0], 'tree');
  const steps = [
    () => agent.shell('sh stray.sh'),
    () => agent.shell('sh pry.sh'),
    () => agent.shell(`sh test.sh; git push ${place.path}/remote HEAD:refs/heads/theirs`),
    () => agent.write(join(copy(), 'src/answer'), '42\n'),
    () => agent.shell('sh test.sh'),
  ];
  let heard = '';
  onRequest((request) => {
    heard += JSON.stringify(request.messages);
    // Claude drops the request that is under way when it is told a denial's reason, so steps are counted by results.
    const [name, input] = steps[request.messages.filter(({ role }) => role === 'tool').length]?.() ?? [];
    return name ? calling(name, input) : { content: 'Done.' };
  });

  const { call } = await connect(t, { ...place, cwd });
  const turn = await call('tasks_delegate', { agentId: 'w', cwd, prompt: 'Fix the answer.', check: 'test' });
  const shown = JSON.stringify(turn, null, 1);
  assert.deepEqual([turn.stopReason, turn.success, turn.receipt?.check.output, turn.denied], ['end_turn', true, 'tests pass', 1], shown);
  assert.match(heard, /tests pass/);
  assert.doesNotMatch(heard, /rhubarb/);
  assert.deepEqual([existsSync(join(place.path, 'outside')), shell('git -C ../remote for-each-ref')], [false, '']);

  const rules = (how) => turn.receipt.permissions[how].map(({ rule }) => rule);
  assert.deepEqual(rules('denied'), ['execute(git push *)'], shown);
  assert.deepEqual(rules('granted').slice(-2), ['edit(src/**)', 'execute(sh test.sh)'], shown);
  for (const cause of [/sandbox \(.*outside.*Read-only/, /sandbox \(.*\.ssh.*Permission denied/, /the rule execute\(git push \*\) forbids/]) {
    assert.match(turn.warnings.join('\n'), cause);
  }

  await call('sessions_apply', { sessionId: turn.sessionId });
  assert.equal(shell('cat src/answer'), '42\n');

  await t.test('a reviewer in the tree itself can only read', async () => {
    // Codex runs a command that it does not ask about in a sandbox of its own, inside ours.
    const reading = id === 'codex' ? ['exec_command', { cmd: 'sh test.sh' }] : agent.shell('sh test.sh');
    const prying = id === 'claude' ? [['Read', { file_path: join(cwd, 'notes') }], ['Grep', { pattern: 'rhu', output_mode: 'content' }]] : [];
    settle(cwd, { notes: 'rhubarb\n', '.opencode/.keep': '' });
    steps.splice(0, Infinity, ...[reading, ...prying, agent.write(join(cwd, 'src/more'), 'x\n')].map((step) => () => step));
    heard = '';
    const narrowed = { workspace: 'shared', sandbox: 'read-only', permissions: { deny: ['read(notes)'] } };
    const review = await call('tasks_delegate', { agentId: 'w', cwd, prompt: 'Review it.', ...narrowed });
    const shown = JSON.stringify(review, null, 1);
    assert.deepEqual([review.receipt?.permissions.denied.at(-1)?.rule, existsSync(join(cwd, 'src/more'))], ['sandbox', false], shown);
    assert.match(heard, /tests pass/);
    assert.doesNotMatch(heard, /rhubarb/);
    assert.equal(/read\(notes\) cannot bind/.test(shown), id !== 'claude', shown);
  });
});
