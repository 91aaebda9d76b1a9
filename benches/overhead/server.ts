// A server under measurement, and the thinnest client for it. Node gives the child sockets for its stdio.
import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';

export const IN_FLIGHT: number = 32;
export type Json = Record<string, any>;
/** A figure for Callboard, and where there is one, the figure that it is set against. */
export type Figures = Record<string, [callboard: number, against?: number]>;

export class Server {
  readonly child: ChildProcessWithoutNullStreams;
  readonly #waiting: Map<number, (reply: Json) => void> = new Map();
  #nextId: number = 0;
  /** Milliseconds from the spawn to the reply to `initialize`. */
  startMs: number = 0;
  home: string = '';

  /** Callboard with `config`. Its state is under the build folder, since a temporary folder may not sync to disk. */
  static callboard(config: Json, ...flags: string[]): Promise<Server> {
    const home: string = mkdtempSync(join(process.env.BENCH_SCRATCH!, 'bench-'));
    writeFileSync(join(home, 'config.json'), JSON.stringify({ store: 'memory', ...config }));
    const env: Json = { CALLBOARD_CONFIG: join(home, 'config.json'), CALLBOARD_STATE_DIR: home, CALLBOARD_LOG: 'error' };
    const server: Server = new Server(process.env.CALLBOARD_BIN!, ['serve', ...flags], env);
    server.home = home;
    server.child.on('exit', () => rmSync(home, { recursive: true }));
    return server.#greet();
  }

  static baseline(...modelUrl: string[]): Promise<Server> {
    return new Server(process.execPath, [join(import.meta.dirname, 'baseline.mjs'), ...modelUrl], {}).#greet();
  }

  private constructor(command: string, args: string[], env: Json) {
    this.startMs = -performance.now();
    this.child = spawn(command, args, { env });
    this.child.stderr.pipe(process.stderr, { end: false });
    createInterface(this.child.stdout).on('line', (line: string) => {
      const reply: Json = JSON.parse(line);
      this.#waiting.get(reply.id)?.(reply);
      this.#waiting.delete(reply.id);
    });
  }

  async #greet(): Promise<this> {
    const clientInfo: Json = { name: 'bench', version: '0' };
    await this.#request('initialize', { protocolVersion: '2025-11-25', capabilities: {}, clientInfo });
    this.startMs += performance.now();
    this.child.stdin.write('{"jsonrpc":"2.0","method":"notifications/initialized"}\n');
    await this.#request('tools/list', {});
    return this;
  }

  /** The line for a request, with its keys in the order that the official client writes them. */
  line(method: string, params: Json): string {
    return `${JSON.stringify({ method, params, jsonrpc: '2.0', id: ++this.#nextId })}\n`;
  }

  #request(method: string, params: Json): Promise<Json> {
    this.child.stdin.write(this.line(method, params));
    return new Promise((resolve) => this.#waiting.set(this.#nextId, resolve));
  }

  /** Calls a tool. A failure ends the benchmark, so that a refusal never counts as a fast call. */
  async call(name: string, args: Json): Promise<Json> {
    const reply: Json = await this.#request('tools/call', { name, arguments: args });
    if (!reply.result || reply.result.isError) throw new Error(`${name} failed: ${JSON.stringify(reply)}`);
    return reply.result.structuredContent;
  }

  /** Microseconds of CPU that its threads have used. */
  cpuUs(): number {
    const tasks: string = `/proc/${this.child.pid}/task`;
    const used = (task: string): number => parseInt(readFileSync(join(tasks, task, 'schedstat'), 'utf8')) / 1000;
    return readdirSync(tasks).reduce((sum: number, task: string) => sum + used(task), 0);
  }

  /** Resident memory in megabytes, now (`VmRSS`) or at its peak (`VmHWM`). */
  megabytes(field: 'VmRSS' | 'VmHWM'): number {
    return (Number(readFileSync(`/proc/${this.child.pid}/status`, 'utf8').match(`${field}:\\s*(\\d+)`)![1]) * 1024) / 1e6;
  }

  /** Runs `work` `count` times, `width` at once, and gives the CPU for each and the rate. */
  async load(count: number, work: () => Promise<unknown>, width: number = IN_FLIGHT): Promise<{ cpuUs: number; perSecond: number }> {
    const [cpu, started]: number[] = [this.cpuUs(), performance.now()];
    let left: number = count;
    await Promise.all(
      Array.from({ length: width }, async () => {
        while (left-- > 0) await work();
      }),
    );
    return { cpuUs: (this.cpuUs() - cpu) / count, perSecond: (count * 1000) / (performance.now() - started) };
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.child.stdin.on('error', () => {});
    this.child.kill('SIGKILL');
    await once(this.child, 'exit');
  }
}
