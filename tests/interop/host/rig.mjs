// What the host suites share: servers on a port, the command line, and an agent whose model does as it is told.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect as dial } from 'node:net';
import { json } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { connect, home, until } from '../support.mjs';

let lastPort = 4100;

/** Starts a server that takes its port from PORT. `kill` and `start` replace it on the same port. */
export async function listening(t, command, args) {
  const port = ++lastPort;
  const accepts = async () => {
    const socket = dial(port, '127.0.0.1');
    return once(socket, 'connect').then(() => socket.destroy(), () => false);
  };
  let child, exited;
  const start = async () => {
    child = spawn(command, args, { env: { ...home().env, PORT: port }, stdio: 'ignore' });
    exited = once(child, 'exit');
    await until(accepts);
  };
  const kill = () => (child.kill('SIGKILL'), exited);
  t.after(kill);
  await start();
  return { base: `http://127.0.0.1:${port}`, start, kill };
}

/** Runs the command line with these servers, and gives its stdout. */
export async function callboard(mcpServers, ...args) {
  const { command, cwd, env } = home({ mcpServers });
  return (await promisify(execFile)(command, args, { cwd, env })).stdout;
}

/** A Chat Completions server. It makes the tool call that the prompt holds, then answers with what it was given. */
export async function obedientModel(t) {
  const offered = { names: [] };
  const server = createServer(async (request, response) => {
    const { messages, tools = [] } = await json(request);
    offered.names = tools.map((tool) => tool.function.name);
    const result = messages.slice(messages.findLastIndex((message) => message.role === 'assistant') + 1).find(({ role }) => role === 'tool');
    const delta = result
      ? { content: result.content }
      : { tool_calls: [{ index: 0, id: 'call', type: 'function', function: JSON.parse(messages.at(-1).content) }] };
    const chunk = { choices: [{ index: 0, delta, finish_reason: result ? 'stop' : 'tool_calls' }] };
    response.writeHead(200, { 'content-type': 'text/event-stream' }).end(`data: ${JSON.stringify(chunk)}\n\ndata: [DONE]\n\n`);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close().closeAllConnections());
  return { baseUrl: `http://127.0.0.1:${server.address().port}/v1`, offered };
}

/** An official client connected to Callboard, whose agent has these servers. `use` has the agent call one tool. */
export async function agent(t, mcpServers, settings = {}) {
  const { baseUrl, offered } = await obedientModel(t);
  const providers = { openai: { baseUrl, apiKey: 'mock', models: ['m'] } };
  const { call } = await connect(t, home({ providers, agents: { assistant: settings }, mcpServers }));
  const use = (name, args = {}, options = {}) =>
    call('tasks_delegate', { prompt: JSON.stringify({ name, arguments: JSON.stringify(args) }), ...options });
  return { call, use, offered, health: async () => (await call('bridge_health')).mcpServers[0] };
}
