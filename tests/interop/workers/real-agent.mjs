// Takes one real agent, with aimock as its model, through `callboard serve`. It runs in a network namespace of its
// own, which keeps the agent from its vendor and shows which processes are left.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, readdirSync, readlinkSync, writeFileSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { LLMock } from '@copilotkit/aimock';
import { connect, home } from '../support.mjs';
import { sentToWorker, tapped, until, validate } from './support.mjs';

assert.deepEqual(Object.keys(networkInterfaces()), ['lo'], 'run this through workers-agents.test.mjs');

const agents = {
  gemini: (url) => ({
    command: ['gemini', '--acp'],
    shell: 'run_shell_command',
    model: ['gemini-2.5-pro', /gemini-2\.5-pro/],
    restore: 'LoadSessionRequest',
    env: {
      GEMINI_API_KEY: 'mock',
      GOOGLE_GEMINI_BASE_URL: url,
      GEMINI_CLI_TRUST_WORKSPACE: 'true',
      GEMINI_TELEMETRY_ENABLED: 'false',
      METADATA_SERVER_DETECTION: 'none',
      NO_BROWSER: '1',
    },
  }),
  claude: (url) => ({
    command: ['claude-agent-acp'],
    shell: 'Bash',
    model: ['haiku', /haiku/],
    restore: 'ResumeSessionRequest',
    env: {
      ANTHROPIC_API_KEY: 'mock',
      ANTHROPIC_BASE_URL: url,
      AWS_EC2_METADATA_DISABLED: 'true',
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1',
      CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: '1',
      DISABLE_AUTOUPDATER: '1',
      DISABLE_ERROR_REPORTING: '1',
      DISABLE_TELEMETRY: '1',
      NO_BROWSER: '1',
    },
  }),
};

/** The command lines of the other live processes in this namespace. */
function processes() {
  const own = readlinkSync('/proc/self/ns/net');
  return readdirSync('/proc').flatMap((pid) => {
    try {
      const ours = /^\d+$/.test(pid) && Number(pid) !== process.pid && readlinkSync(`/proc/${pid}/ns/net`) === own;
      return ours ? [readFileSync(`/proc/${pid}/cmdline`, 'utf8').replaceAll('\0', ' ').trim()] : [];
    } catch {
      return [];
    }
  });
}

const sleeping = () => processes().includes('sleep 600');
const id = process.argv[2];

test(id, async (t) => {
  const mock = new LLMock({ port: 0 });
  await mock.start();
  t.after(() => mock.stop());
  const agent = agents[id](mock.url);

  // The model calls the shell once for each "Step N." and otherwise says "Ready." Agents make extra calls for titles
  // and suggestions, so it goes by the conversation and not by counting.
  const commands = [];
  const requests = [];
  const offersShell = (request) => request.tools?.some((tool) => tool.function?.name === agent.shell);
  mock.on({ predicate: offersShell }, (request) => {
    requests.push(request);
    const [conversation, step] = [JSON.stringify(request.messages), commands.length];
    const isDue = conversation.includes(`Step ${step}.`) && !/Go on\.|Which word/.test(conversation.split(`Step ${step}.`).at(-1));
    if (!isDue || conversation.includes(`doing-step-${step}`)) return { content: 'Ready.' };
    const call = { command: commands.at(-1), description: `doing-step-${step}` };
    return { toolCalls: [{ name: agent.shell, arguments: JSON.stringify(call) }] };
  });
  mock.on({ predicate: () => true }, { content: 'a title' });

  const worker = { ...tapped(...agent.command), env: agent.env, startTimeoutMs: 120_000 };
  const place = home({ workers: { [id]: worker }, limits: { defaultWaitMs: null, cancelGraceMs: 30_000 } }, { CLAUDECODE: '1', CALLBOARD_LOG: 'error' });
  const cwd = join(place.path, 'project');
  execFileSync('git', ['init', '--quiet', cwd]);
  mkdirSync(join(place.path, '.gemini'));
  const settings = {
    security: { auth: { selectedType: 'gemini-api-key' } },
    model: { name: 'gemini-2.5-flash' },
    general: { enableAutoUpdate: false },
    privacy: { usageStatisticsEnabled: false },
    tools: { useRipgrep: false },
  };
  writeFileSync(join(place.path, '.gemini/settings.json'), JSON.stringify(settings));

  let { call, pid } = await connect(t, place);
  const { sessionId } = await call('sessions_create', { agentId: id, cwd });
  const prompt = (prompt, options) => call('sessions_prompt', { sessionId, prompt, ...options });
  const health = async () => (await call('bridge_health')).workers[0];
  const run = async (line, allow, options) => {
    const asked = await prompt(`Step ${commands.push(line)}.`);
    assert.equal(asked.stopReason, 'permission', JSON.stringify(asked));
    assert.deepEqual([asked.permission.title, asked.permission.kind], [line, 'execute']);
    return call('sessions_permit', { sessionId, permissionId: asked.permission.permissionId, allow, ...options });
  };
  const startLongCommand = async () => {
    await run('touch long.txt; sleep 600', true, { waitMs: 0 });
    await until('the command runs', sleeping);
  };
  const assertRemembers = async () => {
    requests.length = 0;
    const turn = await prompt('Which word was it?');
    assert.deepEqual([turn.text, turn.warnings, turn.receipt?.context], ['Ready.', undefined, 'restored']);
    assert.ok(requests.some(({ messages }) => /rhubarb.*Which word/.test(JSON.stringify(messages))));
  };

  await t.test('answers a prompt', async () => {
    const turn = await prompt('Remember the word rhubarb.');
    assert.deepEqual([turn.text, turn.stopReason, turn.warnings], ['Ready.', 'end_turn', undefined], JSON.stringify(turn));
  });

  await t.test('runs a command only when it is permitted, and the receipt has the file', async () => {
    const denied = await run('touch denied.txt', false);
    assert.deepEqual([denied.stopReason, denied.receipt.filesChanged], ['end_turn', []]);
    assert.deepEqual(denied.receipt.permissions.denied, [{ title: 'touch denied.txt', kind: 'execute' }]);
    const allowed = await run('touch allowed.txt', true);
    assert.deepEqual(allowed.receipt.filesChanged, [{ path: 'allowed.txt', change: 'added' }]);
    assert.deepEqual(allowed.receipt.toolCalls, [{ title: 'touch allowed.txt', kind: 'execute', status: 'completed' }]);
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
  await t.test('uses the model that a prompt names', async () => {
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
