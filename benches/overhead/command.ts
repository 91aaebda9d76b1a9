// The time that a command adds to an ACP agent's own, which is that of a bare conversation with it.
import assert from 'node:assert/strict';
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import type { Figures, Json } from './server.ts';

const WORKER: string = join(import.meta.dirname, 'worker.ts');
const ACPX: string = join(import.meta.dirname, '../node_modules/.bin/acpx');
const RUNS: number = 9;

async function bare(): Promise<void> {
  const agent = spawn(process.execPath, [WORKER]);
  const lines: AsyncIterator<string> = createInterface(agent.stdout)[Symbol.asyncIterator]();
  for (const method of ['initialize', 'session/new', 'session/prompt']) {
    agent.stdin.write(`${JSON.stringify({ id: 1, method, params: { prompt: [{ text: 'hello' }] } })}\n`);
    while (!JSON.parse((await lines.next()).value).id);
  }
  agent.stdin.end();
  await once(agent, 'exit');
}

export async function command(): Promise<Figures> {
  const home: string = mkdtempSync(join(process.env.BENCH_SCRATCH!, 'bench-'));
  writeFileSync(join(home, 'config.json'), JSON.stringify({ workers: { worker: { command: process.execPath, args: [WORKER] } } }));
  const env: Json = { PATH: process.env.PATH, HOME: home, CALLBOARD_CONFIG: join(home, 'config.json') };
  // The scratch folder is in this repository, whose changes are none of the agent's.
  const cwd: string = mkdtempSync(join(tmpdir(), 'bench-'));
  const run = (program: string, ...args: string[]): void =>
    assert.match(spawnSync(program, args, { cwd, env, encoding: 'utf8', stdio: ['ignore', 'pipe', 'pipe'] }).stdout, /Places\./);
  const ways: (() => unknown)[] = [
    bare,
    () => run(process.env.CALLBOARD_BIN!, 'run', 'hello'),
    () => run(process.execPath, ACPX, '--agent', `${process.execPath} ${WORKER}`, 'exec', 'hello'),
  ];
  const times: number[][] = ways.map(() => []);
  for (let round: number = 0; round < RUNS; round++) {
    for (const [index, way] of ways.entries()) {
      const started: number = performance.now();
      await way();
      times[index].push(performance.now() - started);
    }
  }
  [home, cwd].forEach((folder: string) => rmSync(folder, { recursive: true }));
  const [own, ours, theirs]: number[] = times.map((all: number[]) => all.toSorted((a, b) => a - b)[RUNS >> 1]);
  return { 'Time that `callboard run` adds to an agent, against `acpx exec` (ms)': [ours - own, theirs - own] };
}
