// What the conformance suite runs: the real command line, on the server whose URL is the last argument.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { promisify } from 'node:util';
import { home } from '../support.mjs';

const scenario = process.env.MCP_CONFORMANCE_SCENARIO;
const context = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? '{}');
const oauth = { clientId: context.client_id, clientSecret: context.client_secret };
if (scenario === 'auth/basic-cimd') oauth.clientMetadataUrl = 'https://conformance-test.local/client-metadata.json';
const { command, cwd, env } = home({ mcpServers: { scenario: { url: process.argv.at(-1), oauth } } });
const run = async (...args) => (await promisify(execFile)(command, args, { cwd, env })).stdout;

/** Runs `callboard login`, and plays the browser. */
async function logIn() {
  const login = spawn(command, ['login', 'scenario'], { cwd, env, stdio: ['ignore', 'inherit', 'pipe'] });
  const exit = once(login, 'exit');
  for await (const line of createInterface(login.stderr)) {
    if (line.startsWith('  http')) await fetch(line.trim());
    else console.error(line);
  }
  if ((await exit)[0] !== 0) throw new Error('the login failed');
}

/** Does as a user does who is told to log in, and who gives up after two logins. */
async function withLogins(args, left = 2) {
  try {
    return await run(...args);
  } catch (error) {
    if (left === 0 || !error.stderr.includes('callboard login scenario')) throw error;
    await logIn();
    return withLogins(args, left - 1);
  }
}

const withoutNulls = (args) => Object.fromEntries(Object.entries(args).filter(([, value]) => value !== null));
const calls = {
  tools_call: [['add_numbers', { a: 2, b: 3 }]],
  'sse-retry': [['test_reconnection']],
  'elicitation-sep1034-client-defaults': [['test_client_elicitation_defaults']],
  // `call` holds its arguments to the tool's schema, so the null that this scenario has for a boolean is left out.
  'http-custom-headers': context.toolCalls?.map((call) => [call.name, withoutNulls(call.arguments)]),
  'http-invalid-tool-headers': [['valid_tool', { region: 'north' }]],
  'sep-2322-client-request-state': ['echo_state', 'no_state', 'unrelated', 'no_result_type'].map((name) => [`test_mrtr_${name}`]),
};
for (const [tool, args = {}] of calls[scenario] ?? (scenario.startsWith('auth/') ? [['test-tool']] : [])) {
  console.log(await withLogins(['call', '--permissions', 'allow', tool, JSON.stringify(args)]));
}
if (!scenario.startsWith('auth/')) console.log(await run('tools'));
