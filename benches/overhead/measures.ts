// The measures. Each runs one round, on fresh servers, and gives its figures by name.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { join } from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { setTimeout as sleep } from 'node:timers/promises';
import { ANSWER, Model } from './model.ts';
import { type Figures, type Json, Server } from './server.ts';

export { command } from './command.ts';
export { stalls } from './stalls.ts';

const PROMPT: string = 'Tell the company that the house is open.';
const model: Model = await new Model().setMaxListeners(0).start();

function withModel(more: Json = {}): Json {
  const openai: Json = { baseUrl: model.url, apiKey: 'none', models: ['bench'], maxConcurrent: 2000 };
  return { providers: { openai }, agents: { assistant: {} }, ...more };
}

/** Warms a server up, loads it with delegated tasks, and stops it. */
async function delegations(starting: Promise<Server>, agentId: string, count: number) {
  await using server: Server = await starting;
  const idle: number = server.megabytes('VmRSS');
  const expected: string = agentId === 'echo' ? PROMPT : ANSWER;
  const task = async (): Promise<void> => assert.equal((await server.call('tasks_delegate', { agentId, prompt: PROMPT })).text, expected);
  await server.load(count / 2, task);
  return { ...(await server.load(count, task)), idle, peak: server.megabytes('VmHWM'), startMs: server.startMs };
}

/** The CPU for a call that reaches the handler and no further, which every task costs too. */
async function floor(): Promise<number> {
  await using server: Server = await Server.callboard({});
  const refused = (): Promise<void> => assert.rejects(server.call('no_tool', { agentId: 'echo', prompt: PROMPT }), /there is no tool/);
  await server.load(20_000, refused);
  return (await server.load(40_000, refused)).cpuUs;
}

export async function echo(): Promise<Figures> {
  const memory = await delegations(Server.callboard({}), 'echo', 40_000);
  const baseline = await delegations(Server.baseline(), 'echo', 40_000);
  const sqlite = await delegations(Server.callboard({ store: 'sqlite' }), 'echo', 40_000);
  return {
    'CPU for a task to `echo`, memory store (µs)': [memory.cpuUs, baseline.cpuUs],
    'CPU for a call to a tool that does not exist (µs)': [await floor(), baseline.cpuUs],
    'Tasks a second, memory store': [memory.perSecond, baseline.perSecond],
    'CPU for a task to `echo`, SQLite (µs)': [sqlite.cpuUs, baseline.cpuUs],
    'Tasks a second, SQLite with synced commits': [sqlite.perSecond, baseline.perSecond],
    'Start to first reply, creating the SQLite file (ms)': [sqlite.startMs, baseline.startMs],
    'Memory when idle, SQLite (MB)': [sqlite.idle, baseline.idle],
    'Memory at peak, SQLite (MB)': [sqlite.peak, baseline.peak],
  };
}

export async function adapter(): Promise<Figures> {
  const ours = await delegations(Server.callboard(withModel()), 'assistant', 8000);
  const baseline = await delegations(Server.baseline(model.url), 'assistant', 8000);
  return { 'CPU for a task through the OpenAI adapter (µs)': [ours.cpuUs, baseline.cpuUs] };
}

export async function sessions(): Promise<Figures> {
  const open = async (count: number) => {
    await using server: Server = await Server.callboard({});
    const before: number = server.megabytes('VmRSS');
    const { cpuUs } = await server.load(count, async () => {
      const { sessionId } = await server.call('sessions_create', { agentId: 'echo' });
      await server.call('sessions_prompt', { sessionId, prompt: PROMPT });
    });
    assert.equal((await server.call('bridge_health', {})).sessions.active, count);
    return { cpuUs: cpuUs * count, kilobytes: ((server.megabytes('VmRSS') - before) * 1000) / count };
  };
  const [few, many] = [await open(10_000), await open(100_000)];
  return {
    'Memory for each of 100,000 open sessions, one turn each (KB)': [many.kilobytes],
    'CPU for 100,000 sessions, against 10,000 (ms)': [many.cpuUs / 1000, few.cpuUs / 1000],
  };
}

export async function flood(): Promise<Figures> {
  await using server: Server = await Server.callboard({});
  server.child.stdout.pause();
  const params: Json = { name: 'tasks_delegate', arguments: { agentId: 'echo', prompt: PROMPT } };
  for (let sent: number = 0; sent < 100_000; sent++) server.child.stdin.write(server.line('tools/call', params));
  // It has taken all that it will take once it stops using the processor.
  for (let before: number = -Infinity; server.cpuUs() - before > 5000; await sleep(500)) before = server.cpuUs();
  return { 'Memory at peak, 100,000 calls sent and no reply read (MB)': [server.megabytes('VmHWM')] };
}

export async function cancel(): Promise<Figures> {
  await using server: Server = await Server.callboard(withModel({ store: 'sqlite', limits: { maxConcurrentRequests: 2000 } }));
  const streaming: [id: number, sessionId: string][] = [];
  let last: number = 0;
  const hold = async (): Promise<void> => {
    const id: number = ++last;
    const held: Promise<unknown> = once(model, `held ${id}`);
    const { sessionId } = await server.call('tasks_delegate', { agentId: 'assistant', prompt: `hold ${id}`, waitMs: 0 });
    await held;
    streaming.push([id, sessionId]);
  };
  await server.load(1000, hold);
  using store: DatabaseSync = new DatabaseSync(join(server.home, 'callboard.db'), { readOnly: true });
  // Each write transaction adds a row to this table.
  const commits = (): number => Number(store.prepare('SELECT max(position) AS count FROM changes').get()!.count);
  const before: number = commits();
  await sleep(3000);
  const perSecond: number = (commits() - before) / 3;
  const times: number[] = [];
  while (times.length < 1000) {
    const [id, sessionId] = streaming.shift()!;
    const sent: number = performance.now();
    const [[dropped]] = await Promise.all([once(model, `dropped ${id}`), server.call('sessions_cancel', { sessionId })]);
    times.push(dropped - sent);
    await hold();
  }
  times.sort((a, b) => a - b);
  return {
    'Write transactions a second, 1,000 turns streaming': [perSecond],
    'Cancel to dropped connection, 1,000 turns streaming, median (ms)': [times[499]],
    'Cancel to dropped connection, 1,000 turns streaming, p99 (ms)': [times[989]],
  };
}

/** The CPU for one turn of a session on SQLite, after `earlier` turns. */
async function turnCost(config: Json, earlier: number): Promise<number> {
  await using server: Server = await Server.callboard(withModel({ store: 'sqlite', ...config }));
  const { sessionId } = await server.call('sessions_create', { agentId: 'assistant' });
  const turn = (): Promise<Json> => server.call('sessions_prompt', { sessionId, prompt: PROMPT });
  await server.load(earlier, turn, 1);
  return (await server.load(20, turn, 1)).cpuUs / 1000;
}

/** The CPU for streaming an answer of `bytes`, storing it in SQLite and reading all its pages. */
async function answerCost(bytes: number): Promise<number> {
  await using server: Server = await Server.callboard(withModel({ store: 'sqlite' }));
  const read = async (): Promise<void> => {
    let page: Json = await server.call('tasks_delegate', { agentId: 'assistant', prompt: `bytes ${bytes}` });
    let length: number = page.text.length;
    while (page.nextCursor) {
      page = await server.call('sessions_status', { sessionId: page.sessionId, cursor: page.nextCursor });
      length += page.text.length;
    }
    assert.equal(length, bytes);
  };
  return (await server.load(2, read, 1)).cpuUs / 1000;
}

export async function growth(): Promise<Figures> {
  const tools = (count: number): Json => ({
    mcpServers: { many: { command: process.execPath, args: [join(import.meta.dirname, 'tool-server.ts'), `${count}`] } },
  });
  return {
    'CPU for a turn after 1,000 turns, against 100 (ms)': [await turnCost({}, 1000), await turnCost({}, 100)],
    'CPU for an answer of 10 MB, against 1 MB (ms)': [await answerCost(10e6), await answerCost(1e6)],
    'CPU for a turn with 1,000 tools, against 100 (ms)': [await turnCost(tools(1000), 1), await turnCost(tools(100), 1)],
  };
}
