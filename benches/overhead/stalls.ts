// How long a peer's largest messages hold up a call to health, which is asked again as soon as it has answered.
import { join } from 'node:path';
import { type Figures, type Json, Server } from './server.ts';

async function worstHealth(server: Server, name: string, args: Json): Promise<number> {
  let [worst, isDone]: [number, boolean] = [0, false];
  // Some of these are refused, which is the point of them.
  server.call(name, args).catch(() => {}).finally(() => (isDone = true));
  
  while (!isDone) {
    const asked: number = performance.now();
    await server.call('bridge_health', {});
    worst = Math.max(worst, performance.now() - asked);
  }
  return worst;
}

export async function stalls(): Promise<Figures> {
  const worker: Json = { command: process.execPath, args: [join(import.meta.dirname, 'worker.ts')] };
  await using server: Server = await Server.callboard({ store: 'sqlite', workers: { worker } }, '--tools=core,specialists');
  await server.call('tasks_delegate', { agentId: 'worker', prompt: 'start' });
  const objects = (count: number): Json => ({ agentId: 'echo', metadata: { heap: Array(count).fill({ a: 1 }) } });
  const branch: Json = { type: 'object', properties: { a: { $ref: '#' } } };
  const deep: string = `${'{"a":'.repeat(20)}1${'}'.repeat(20)}`;
  const step: Json = { id: 'only', agentId: 'echo', inputs: { prompt: 'places' } };
  const cases: [string, string, Json][] = [
    ['a wrong answer under a recursive schema', 'tasks_delegate', { agentId: 'echo', prompt: deep, outputSchema: { anyOf: Array(4).fill(branch) } }],
    ['a call with 400,000 objects, which is refused unbuilt', 'sessions_create', objects(400_000)],
    ['a call with 120,000 objects, just under that limit', 'sessions_create', objects(120_000)],
    ['a call with 600,000 numbers', 'sessions_create', { agentId: 'echo', metadata: { heap: Array(600_000).fill(1) } }],
    ["a run's input of 100,000 objects", 'workflow_run', { recipe: { steps: [step] }, input: objects(100_000) }],
    ['a call with a 20 MB attachment', 'tasks_delegate', { agentId: 'echo', prompt: 'a', attachments: [{ type: 'text', text: 'x'.repeat(20e6) }] }],
    ["a worker's update of 3 million objects", 'tasks_delegate', { agentId: 'worker', prompt: 'objects 3000000' }],
    ["a worker's update of 120,000 objects", 'tasks_delegate', { agentId: 'worker', prompt: 'objects 120000' }],
    ["a worker's update of 30 MB of text", 'tasks_delegate', { agentId: 'worker', prompt: 'text 30000000' }],
  ];
  const figures: Figures = {};
  for (const [what, name, args] of cases) figures[`Health during ${what} (ms)`] = [await worstHealth(server, name, args)];
  return figures;
}
