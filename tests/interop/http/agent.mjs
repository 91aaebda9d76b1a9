// A scripted ACP agent. It plans, reads a file, asks before it edits it, and reports. On "wait" it waits for a cancel.
import { readFileSync, writeFileSync } from 'node:fs';
import { createInterface } from 'node:readline';

const send = (message) => console.log(JSON.stringify({ jsonrpc: '2.0', ...message }));
const waiting = new Map();
const heard = (key) => new Promise((resolve) => waiting.set(key, resolve));

async function turn({ sessionId, prompt }) {
  const update = (sessionUpdate, fields) => send({ method: 'session/update', params: { sessionId, update: { sessionUpdate, ...fields } } });
  const say = (text) => update('agent_message_chunk', { content: { type: 'text', text } });
  const plan = (...statuses) =>
    update('plan', { entries: ['Find the retry setting', 'Raise it'].map((content, index) => ({ content, priority: 'medium', status: statuses[index] })) });
  const asked = prompt.at(-1).text.split('\n').at(-1);
  if (asked === 'wait') {
    say('Waiting');
    await heard(sessionId);
    return { stopReason: 'cancelled' };
  }
  const marked = asked.startsWith('<') ? asked : '';
  plan('in_progress', 'pending');
  const before = readFileSync('upload.toml', 'utf8');
  update('tool_call', { toolCallId: 'read', title: `Read upload.toml${marked}`, kind: 'read', status: 'completed', rawOutput: before + marked });
  plan('completed', 'in_progress');
  say(`The upload gives up after one try. I will allow five.${marked}`);
  const content = [{ type: 'diff', path: 'upload.toml', oldText: 'retries = 1\n', newText: `retries = 5\u202e${marked}\n` }];
  const toolCall = { toolCallId: 'edit', content, title: `Edit upload.toml${marked}`, kind: 'edit', rawInput: `retries = 5${marked}` };
  update('tool_call', toolCall);
  const options = ['allow_once', 'reject_once'].map((kind) => ({ optionId: kind, name: kind, kind }));
  send({ id: sessionId, method: 'session/request_permission', params: { sessionId, toolCall, options } });
  const allowed = (await heard(sessionId))?.outcome.optionId === 'allow_once';
  if (allowed) writeFileSync('upload.toml', 'retries = 5\n');
  update('tool_call_update', { toolCallId: 'edit', status: allowed ? 'completed' : 'failed' });
  plan('completed', allowed ? 'completed' : 'pending');
  say(allowed ? 'Uploads are now tried five times.' : 'I left it as it was.');
  return { stopReason: 'end_turn' };
}

createInterface(process.stdin).on('line', async (line) => {
  const { id, method, params, result } = JSON.parse(line);
  if (method === 'initialize') send({ id, result: { protocolVersion: 1, agentCapabilities: {} } });
  else if (method === 'session/new') send({ id, result: { sessionId: crypto.randomUUID() } });
  else if (method === 'session/prompt') send({ id, result: await turn(params) });
  else if (method === 'session/cancel') waiting.get(params.sessionId)?.();
  else if (method) send({ id, error: { code: -32601, message: 'no such method' } });
  else waiting.get(id)?.(result);
});
