// Claude Code, with aimock as its model, gives a job to Gemini CLI through `callboard serve`. It runs in a network
// namespace of its own.
import assert from 'node:assert/strict';
import { execFile, execFileSync, spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { home } from '../support.mjs';
import { agents, calling, claudeCode, mocked, offers, settle } from './agents.mjs';
import { processes, until } from './support.mjs';

assert.deepEqual(Object.keys(networkInterfaces()), ['lo'], 'run this through agent-clients.test.mjs');

const CONTENT = Array.from({ length: 6 }, (_, index) => `line ${index + 1}\n`).join('');
const toolResults = (request) => request.messages.filter(({ role }) => role === 'tool').map(({ content }) => content);

/** Everything for one job. The calling model allows a request that comes back to it, and `results` has what it saw. */
async function job(t) {
  const { agent: claude, mock } = await mocked(t, 'claude');
  const gemini = agents.gemini(mock.url);
  const [command, ...args] = gemini.command;
  const { path, cwd, ...server } = home({ workers: { gemini: { command, args, env: gemini.env, startTimeoutMs: 120_000 } } });
  const file = join(path, 'project/notes.txt');
  execFileSync('git', ['init', '--quiet', join(path, 'project')]);
  const onboarded = { hasCompletedOnboarding: true, customApiKeyResponses: { approved: ['mock'] }, projects: { [path]: { hasTrustDialogAccepted: true } } };
  settle(path, { ...gemini.files, '.claude.json': onboarded });

  const results = [];
  mock.on({ predicate: offers('mcp__callboard__tasks_delegate') }, (request) => {
    if (!toolResults(request).length) return calling('mcp__callboard__tasks_delegate', { prompt: 'Write the notes.', agentId: '', cwd: join(path, 'project'), waitMs: '120000' });
    // With a person there it takes the call as a task, whose result comes in a later message.
    const latest = request.messages.slice(request.messages.findLastIndex(({ role }) => role === 'assistant') + 1);
    const result = JSON.parse(latest.map(({ content }) => content).join('\n').match(/\{.*"requestId".*\}/)?.[0] ?? 'null');
    if (!result) return { content: 'Waiting.' };
    results.push(result);
    if (!result.permission) return { content: `The worker said: ${result.text}` };
    return calling('mcp__callboard__sessions_permit', { sessionId: result.sessionId, permissionId: result.permission.permissionId, allow: true });
  });
  mock.on({ predicate: offers('write_file') }, (request) => (toolResults(request).length ? { content: 'Written.' } : calling(...gemini.write(file, CONTENT))));
  mock.on({ predicate: () => true }, { content: 'a title' });

  const flags = ['--permission-mode', 'default', '--allowedTools', 'mcp__callboard', '--mcp-config', JSON.stringify({ mcpServers: { callboard: server } })];
  const env = { PATH: process.env.PATH, HOME: path, LANG: 'C.UTF-8', ENABLE_TOOL_SEARCH: 'false', ...claude.env };
  return { path, file, results, flags, how: { cwd, env, encoding: 'utf8' } };
}

const allGone = () => until('every process is gone', () => processes().length === 0);

test('unattended, its model gets the request as a result, allows it, and reads the answer', async (t) => {
  const { file, results, flags, how } = await job(t);
  const running = promisify(execFile)(claudeCode, ['-p', 'Have the notes written.', ...flags], how);
  running.child.stdin.end();
  assert.match((await running).stdout, /The worker said: Written\./, JSON.stringify(results));
  const [{ permission, warnings }, { receipt }] = results;
  assert.deepEqual([permission.agentId, permission.kind], ['gemini', 'edit']);
  assert.match(permission.diff, /^\+line 6$/m);
  assert.match(warnings.join(), /no person has seen it/);
  assert.deepEqual(receipt.filesChanged.map((file) => [file.path, file.change]), [['notes.txt', 'added']]);
  assert.equal(readFileSync(file, 'utf8'), CONTENT);
  await allGone();
});

const skip = spawnSync('tmux', ['-V']).status !== 0 && 'tmux is not installed';

test('a person reads the whole edit in its form, and accepts it with Enter alone', { skip }, async (t) => {
  const { path, file, results, flags, how } = await job(t);
  const tmux = (...args) => execFileSync('tmux', ['-u', '-f', '/dev/null', '-S', join(path, 'tmux'), ...args], how);
  const screen = () => tmux('capture-pane', '-p');
  const shows = (pattern) => until(`${pattern} is shown`, () => pattern.test(screen())).catch((error) => assert.fail(`${error.message}:\n${screen()}`));
  /** It drops a key that comes just after a dialog opens. */
  const press = async (key, outcome) => {
    const taken = () => until(`${key} is taken`, () => outcome.test(screen()), 2000).then(() => true, () => false);
    await until(`${key} shows ${outcome}`, () => (tmux('send-keys', key), taken()), 20_000).catch((error) => assert.fail(`${error.message}:\n${screen()}`));
  };
  tmux('new', '-d', '-x', '80', '-y', '50', claudeCode, ...flags);
  try {
    // A prompt that is sent before the server has connected goes without its tools.
    await shows(/for shortcuts/);
    tmux('send-keys', '-l', '/mcp');
    await press('Enter', /callboard.*\d+ tools/);
    await press('Escape', /for shortcuts/);
    tmux('send-keys', '-l', 'Have the notes written.');
    await shows(/❯.Have the notes written/);
    tmux('send-keys', 'Enter');

    await shows(/gemini asks for permission \(edit\)[^]*❯ Whole request/);
    await press('Right', /notes\.txt[^]*\+line 1[^]*\+line 6/);
    assert.ok(!existsSync(file));
    await press('Left', /▸/);
    await press('Enter', /❯.*Allow this once/);
    await press('Enter', /❯ Accept/);
    tmux('send-keys', 'Enter');
    await shows(/The worker said: Written\./);
    assert.deepEqual([results[0].success, readFileSync(file, 'utf8')], [true, CONTENT]);
  } finally {
    tmux('kill-server');
    await allGone();
  }
});
