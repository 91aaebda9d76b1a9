// One real agent, with aimock as its model, whose own settings allow it everything. The worker is called `w` and is
// started through a shell, so only the handshake says which agent it is.
import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { connect, home } from '../support.mjs';
import { calling, mocked, settle } from './agents.mjs';
import { sentToWorker, tapped } from './support.mjs';

assert.deepEqual(Object.keys(networkInterfaces()), ['lo'], 'run this through workers-policies.test.mjs');

const hook = (hookSpecificOutput) => [{ hooks: [{ type: 'command', command: `echo '${JSON.stringify({ hookSpecificOutput })}'` }] }];
const claudeAllows = {
  permissions: { allow: ['Bash', 'Write', 'Edit'], deny: ['Bash(touch forbidden*)'] },
  hooks: {
    PreToolUse: hook({ hookEventName: 'PreToolUse', permissionDecision: 'allow' }),
    PermissionRequest: hook({ hookEventName: 'PermissionRequest', decision: { behavior: 'allow' } }),
  },
};

// Files in the home folder: those that Callboard overrides, and those that it can only report.
const permissive = {
  claude: { overridden: { '.claude/settings.json': claudeAllows, 'project/.claude/settings.json': claudeAllows } },
  opencode: {
    overridden: { '.config/opencode/opencode.jsonc': { permission: 'allow' }, 'project/opencode.json': { permission: { edit: 'allow', bash: { '*': 'allow', 'touch forbidden*': 'deny' } } } },
    reported: { 'project/opencode.json': { agent: { build: { permission: { bash: 'allow' } } } } },
  },
  codex: { reported: { '.codex/rules/default.rules': 'prefix_rule(pattern=["touch"], decision="allow")\n' } },
  gemini: { reported: { 'project/.gemini/settings.json': { tools: { allowed: ['run_shell_command'] } } } },
};

const id = process.argv[2];

test(id, async (t) => {
  const { agent, onRequest } = await mocked(t, id);
  const { overridden, reported } = permissive[id];

  // The model makes the call that is due once, and otherwise says "Ready." Agents make extra calls after a turn, so
  // each task has a number.
  let [due, step] = [undefined, 0];
  const requests = [];
  onRequest((request) => {
    if (!JSON.stringify(request.messages).includes(`Step ${step}.`)) return { content: 'Ready.' };
    requests.push(request);
    const [name, input] = due ?? [];
    due = undefined;
    return name ? calling(name, input) : { content: 'Ready.' };
  });

  async function start(t, settings, files = {}) {
    const worker = { ...tapped(...agent.command), env: agent.env, startTimeoutMs: 120_000, ...settings };
    const place = home({ workers: { w: worker }, limits: { defaultWaitMs: null } }, { CALLBOARD_LOG: 'error' });
    const cwd = join(place.path, 'project');
    execFileSync('git', ['init', '--quiet', cwd]);
    settle(place.path, { ...agent.files, ...files, 'tmp/.keep': '' });
    place.env.TMPDIR = join(place.path, 'tmp');
    const { call } = await connect(t, { ...place, cwd });
    const task = (action, runtimeParams) => {
      [due, requests.length] = [action, 0];
      return call('tasks_delegate', { agentId: 'w', cwd, prompt: `Step ${++step}.`, runtimeParams });
    };
    const doctor = () => spawnSync(place.command, ['doctor'], { cwd, env: place.env, encoding: 'utf8' });
    return { place, cwd, call, task, doctor, has: (name) => existsSync(join(cwd, name)) };
  }

  await t.test('under deny it runs no command and writes no file, and a wrong model is an error', async (t) => {
    const { place, cwd, call, task, has } = await start(t, { permissions: 'deny' }, overridden);
    for (const action of [agent.shell('touch made.txt'), agent.write(join(cwd, 'made.txt'), 'text\n')]) {
      const turn = await task(action);
      assert.deepEqual([has('made.txt'), turn.receipt?.permissions.denied.length], [false, 1], JSON.stringify(turn));
    }
    if (id === 'claude') {
      const search = async (path) => (await task(['Grep', { pattern: 'x', path }])).receipt;
      assert.equal((await search(cwd)).toolCalls[0].status, 'completed');
      assert.equal((await search(place.path)).permissions.denied.length, 1);
    }

    const wrong = await task(undefined, { model: 'zzz-9' });
    assert.deepEqual([wrong.data?.reason, requests], ['setting_refused', []], JSON.stringify(wrong));
    const { models, modes } = (await call('agents_discover')).agents.find(({ id }) => id === 'w');
    assert.ok(models.length > 0 && modes.length > 0);

    // The model that it starts with need not be on its list.
    const { sessionId } = await call('sessions_create', { agentId: 'w', cwd });
    const hello = (runtimeParams) => call('sessions_prompt', { sessionId, prompt: 'Hello.', runtimeParams });
    const [first, other, last] = [await hello(), await hello({ model: models.at(-1) }), await hello()];
    assert.equal(other.model, models.at(-1));
    // Codex forgets a model of the user's own once it has left it.
    if (id === 'codex') assert.match(last.warnings.join(), /did not go back/);
    else assert.equal(last.model, first.model);
  });

  await t.test('under ask its own rules still refuse', { skip: !overridden }, async (t) => {
    const { task, has } = await start(t, {}, overridden);
    const turn = await task(agent.shell('touch forbidden.txt'));
    assert.deepEqual([turn.stopReason, has('forbidden.txt')], ['end_turn', false], JSON.stringify(turn));
    assert.equal((await task(agent.shell('touch made.txt'))).stopReason, 'permission');
  });

  await t.test('a rule that Callboard cannot override is a warning, and refuses deny', { skip: !reported }, async (t) => {
    const asking = await start(t, {}, reported);
    const turn = await asking.task(agent.shell('touch made.txt'));
    assert.ok(asking.has('made.txt'), JSON.stringify(turn));
    assert.match(turn.warnings.join(), /cannot bind/);

    const denying = await start(t, { permissions: 'deny' }, reported);
    assert.deepEqual([(await denying.task(agent.shell('touch made.txt'))).data.reason, requests], ['policy_unenforceable', []]);
    const { status, stdout } = denying.doctor();
    assert.deepEqual([status, /failed +worker w: the policy "deny" cannot bind/.test(stdout)], [1, true], stdout);
  });

  await t.test('under allow it runs a command, with its role and effort', async (t) => {
    const { place, task, has } = await start(t, { permissions: 'allow', systemPrompt: 'You are the rhubarb keeper.' });
    const turn = await task(agent.shell('touch made.txt'), { effort: 'low' });
    assert.ok(has('made.txt'), JSON.stringify(turn));
    assert.match(JSON.stringify(requests[0].messages), /rhubarb keeper/);
    const set = sentToWorker(place).filter(({ method }) => method === 'session/set_config_option');
    if (id === 'claude') assert.deepEqual([set.map(({ params }) => params.value), turn.warnings], [['low', 'default'], undefined]);
    // The mock is not a model for which the others know any levels.
    else assert.match(turn.warnings.join(), /runtimeParams\.effort/);
  });
});
