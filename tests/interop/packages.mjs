// The packages in target/dist, in an empty home with no Rust and no registry. `packaging/check` builds them and runs this.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, readdirSync, readlinkSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { binary, connect, home } from './support.mjs';

const top = join(import.meta.dirname, '../..');
const file = (pattern) => join(top, 'target/dist', readdirSync(join(top, 'target/dist')).find((name) => pattern.test(name)));
const worker = join(dirname(binary), 'examples/scripted-worker');
const stat = (pid) => { try { return readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1).split(' '); } catch { return ['Z']; } };
const parent = (pid) => Number(stat(pid)[1]);
const gone = async (pids) => { while (pids.some((pid) => stat(pid)[0] !== 'Z')) await sleep(20); };

const npx = ['npx', '--yes', '--offline', `--package=${file(/\d\.tgz$/)}`, 'callboard', 'serve'];
const ways = {
  uvx: ['uvx', '--offline', '--from', file(/linux.*x86_64\.whl$/), 'callboard', 'serve'],
  npx,
  'npx on a Node with no execve': npx,
};

function machine(way) {
  const place = home({ workers: { w: { command: worker } }, checks: { test: { command: 'grep', args: ['-qx', '42', 'answer'] } } });
  const [bin, project] = ['bin', 'project'].map((name) => join(place.path, name));
  [bin, project].forEach((folder) => mkdirSync(folder));
  for (const name of ['node', 'npx', 'uv', 'uvx', 'git', 'sh', 'grep']) {
    symlinkSync(execFileSync('which', [name], { encoding: 'utf8' }).trim(), join(bin, name));
  }
  symlinkSync('/usr/bin/python3', join(bin, 'python3'));
  writeFileSync(join(project, 'answer'), '41\n');
  execFileSync('sh', ['-ec', 'git init -q; git add -A; git -c user.name=t -c user.email=t@example.com commit -qm first'], { cwd: project });
  writeFileSync(join(place.path, 'old.cjs'), 'delete process.execve;');
  const old = way.endsWith('execve') ? { NODE_OPTIONS: `--require ${join(place.path, 'old.cjs')}` } : {};
  const [command, ...args] = ways[way];
  return [{ ...place, command: join(bin, command), args, env: { ...place.env, PATH: bin, ...old } }, project];
}

for (const way of Object.keys(ways)) {
  test(`${way} does the main job, with a reaper and a runner`, async (t) => {
    const [place, cwd] = machine(way);
    const started = performance.now();
    const first = await connect(t, place);
    const job = { prompt: 'write answer 42', cwd, workspace: 'isolated', check: 'test', background: true, waitMs: 0 };
    const { sessionId } = await first.call('tasks_delegate', job);
    await first.client.close();

    const { call } = await connect(t, place);
    assert.equal((await call('sessions_status', { sessionId, waitMs: 25_000 })).receipt.check.passed, true);
    assert.match((await call('sessions_diff', { sessionId })).text, /-41\n\+42/);
    await call('sessions_apply', { sessionId });
    assert.equal(readFileSync(join(cwd, 'answer'), 'utf8'), '42\n');
    t.diagnostic(`${Math.round(performance.now() - started)} ms from an empty home to the applied change`);
    const pid = Number((await call('tasks_delegate', { prompt: 'pid' })).text);
    assert.equal(readFileSync(`/proc/${parent(pid)}/comm`, 'utf8'), 'cb-reaper\n');
  });

  for (const signal of ['SIGTERM', 'SIGKILL']) {
    test(`after ${signal} to ${way}, nothing is left`, async (t) => {
      const { call, pid: wrapper } = await connect(t, machine(way)[0]);
      const pids = [Number((await call('tasks_delegate', { prompt: 'pid' })).text)];
      while (pids.at(-1) !== wrapper) pids.push(parent(pids.at(-1)));
      t.diagnostic(pids.map((pid) => readlinkSync(`/proc/${pid}/exe`).split('/').at(-1)).join(' < '));
      process.kill(wrapper, signal);
      await gone(pids);
    });
  }
}

test("the package's own launcher passes on a signal and the exit status, with or without execve", async (t) => {
  for (const way of ['npx', 'npx on a Node with no execve']) {
    const [place] = machine(way);
    execFileSync('tar', ['-xf', file(/\d\.tgz$/)], { cwd: place.path });
    const launcher = join(place.path, 'package/callboard.js');
    assert.equal(JSON.parse(readFileSync(join(place.path, 'package/package.json'))).scripts, undefined);
    assert.throws(() => execFileSync(launcher, ['--no-such-flag'], { env: place.env, stdio: 'ignore' }), { status: 2 });
    const { call, pid } = await connect(t, { ...place, command: launcher, args: ['serve'] });
    const server = parent(parent(Number((await call('tasks_delegate', { prompt: 'pid' })).text)));
    assert.equal(server === pid, way === 'npx');
    process.kill(pid, 'SIGTERM');
    await gone([server, pid]);
  }
});

test('the Linux binary runs where there is no C library at all', () => {
  const { path } = home();
  execFileSync('tar', ['-xf', file(/linux-x64\.tar\.gz$/), '--strip-components=1'], { cwd: path });
  const words = ['--map-root-user', `--root=${path}`, '/callboard', '--store', 'memory', '--config', '/callboard.json', 'run', '-a', 'echo', 'places'];
  assert.equal(execFileSync('unshare', words, { encoding: 'utf8', stdio: ['ignore', 'pipe', 'inherit'] }), 'places\n');
});

test('the Windows binary does a job for the official client, under wine', async (t) => {
  const place = home();
  execFileSync('python3', ['-m', 'zipfile', '--extract', file(/win32-x64\.zip$/), place.path]);
  const program = join(place.path, readdirSync(place.path).find((name) => name.endsWith('win32-x64')), 'callboard.exe');
  const { call } = await connect(t, { ...place, command: join(top, 'packaging/wine'), args: [program, 'serve'] });
  for (const background of [false, true]) {
    assert.equal((await call('tasks_delegate', { agentId: 'echo', prompt: 'places', background })).text, 'places');
  }
});
