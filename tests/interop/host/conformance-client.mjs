// What the conformance suite runs: the real command line, on the server whose URL is the last argument.
import { callboard } from './rig.mjs';

const commands = {
  tools_call: ['call', 'add_numbers', '{"a": 2, "b": 3}'],
  'sse-retry': ['call', 'test_reconnection'],
};
const command = commands[process.env.MCP_CONFORMANCE_SCENARIO] ?? ['tools'];
console.log(await callboard({ scenario: { url: process.argv.at(-1) } }, ...command));
