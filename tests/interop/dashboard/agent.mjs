// A scripted ACP agent, whose prompt names what it plays. With the argument `rival` it does the same job worse.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';

const isRival = process.argv[2] === 'rival';
/** @type {(message: object) => void} */
const send = (message) => console.log(JSON.stringify({ jsonrpc: '2.0', ...message }));
/** @type {Map<string, (result?: any) => void>} */
const waiting = new Map();
/** @type {(key: string) => Promise<any>} */
const heard = (key) => new Promise((resolve) => waiting.set(key, resolve));
/** @type {Map<string, {cwd: string, cost: number}>} */
const sessions = new Map();

const RETRYING = `  for (let attempt = 1; ; attempt++) {
    try {
      return await put(url, file);
    } catch (error) {
      if (attempt === RETRIES) throw error;
      await sleep(backoff(attempt));
    }
  }
`;

const REPORT = `## Uploads now retry

A failed \`put\` is tried again, with a wait that **doubles** each time.

| Attempt | Waits | Gives up after |
|---|--:|--:|
| 2 | 200 ms | 0.2 s |
| 5 | 1,600 ms | 3.0 s |

\`\`\`js
const backoff = (attempt) => 100 * 2 ** attempt; // 200 ms, 400 ms, 800 ms and then 1,600 ms
await upload(url, file);
\`\`\`
`;

/** One turn's ways to act. */
class Stage {
  /** @param {string} sessionId */
  constructor(sessionId) {
    this.sessionId = sessionId;
    this.session = sessions.get(sessionId);
  }

  /** @type {(sessionUpdate: string, fields: object) => void} */
  update = (sessionUpdate, fields) => send({ method: 'session/update', params: { sessionId: this.sessionId, update: { sessionUpdate, ...fields } } });
  /** @type {(text: string) => void} */
  say = (text) => this.update('agent_message_chunk', { content: { type: 'text', text } });
  /** @type {(name: string) => string} */
  path = (name) => join(this.session.cwd, name);

  /**
   * Asks for a call, and does `work` if it is allowed. A cancel leaves the call open.
   * @param {object} call
   * @param {() => void} work
   * @returns {Promise<void>}
   */
  async ask(call, work = () => {}) {
    const toolCall = { toolCallId: crypto.randomUUID(), ...call };
    const options = ['allow_once', 'reject_once'].map((kind) => ({ optionId: kind, name: kind, kind }));
    this.update('tool_call', toolCall);
    send({ id: toolCall.toolCallId, method: 'session/request_permission', params: { sessionId: this.sessionId, toolCall, options } });
    const { outcome, optionId } = (await heard(toolCall.toolCallId)).outcome;
    if (outcome === 'cancelled') return;
    if (optionId === 'allow_once') work();
    this.update('tool_call_update', { toolCallId: toolCall.toolCallId, status: optionId === 'allow_once' ? 'completed' : 'failed' });
  }

  /** @type {(command: string) => Promise<void>} */
  run = (command) => this.ask({ title: command.slice(0, 40), kind: 'execute', rawInput: { command } });
}

/** @type {[RegExp, (stage: Stage, prompt: string) => Promise<void> | void][]} */
const SCENES = [
  [/<b/, async (stage, markup) => {
    stage.say(`${markup}\n\n[a link](javascript:alert(1)) ![an image](http://127.0.0.1/image.png)`);
    await stage.ask({ title: markup, kind: 'edit', content: [{ type: 'diff', path: 'a', oldText: '', newText: `\u202e${markup}\n` }], rawInput: { markup } });
  }],
  [/retry/, async (stage) => {
    const [path, settings] = [stage.path('upload.js'), stage.path('settings.js')];
    const oldText = readFileSync(path, 'utf8');
    const newText = oldText.replace('  return put(url, file);\n', isRival ? '  return put(url, file).catch(() => put(url, file));\n' : RETRYING);
    stage.update('tool_call', { toolCallId: 'read', title: 'Read upload.js', kind: 'read', status: 'completed', rawOutput: oldText });
    stage.say('The upload gives up after one try.');
    await stage.ask({ title: 'Edit upload.js', kind: 'edit', content: [{ type: 'diff', path, oldText, newText }] }, () => {
      writeFileSync(path, newText);
      if (!isRival) writeFileSync(settings, readFileSync(settings, 'utf8').replace('RETRIES = 1', 'RETRIES = 5'));
    });
    stage.say(isRival ? 'It now tries a second time.' : REPORT);
  }],
  [/twice/, async (stage) => {
    stage.say('A line that makes the transcript scroll.\n\n'.repeat(60));
    await stage.run('echo first');
    await stage.run('echo second');
  }],
  [/Publish/, (stage) => stage.run('npm version minor && npm publish --tag next')],
  [/long command/, (stage) => stage.run(`echo "${'padding '.repeat(400)}"\ntouch the-end`)],
  [/Profile/, async (stage) => {
    stage.say('Measuring');
    await heard(stage.sessionId);
  }],
  [/Upgrade/, () => Promise.reject(new Error('the package index could not be reached'))],
  [/Generate/, (stage) => writeFileSync(stage.path('table.txt'), Array.from({ length: 10_000 }, (_, row) => `row ${row + 1}\n`).join(''))],
  [/./, (stage, prompt) => stage.say(`Heard: ${prompt}`)],
];

/**
 * @param {{sessionId: string, prompt: {text: string}[]}} params
 * @returns {Promise<object>}
 */
async function turn({ sessionId, prompt }) {
  const [stage, asked] = [new Stage(sessionId), prompt.at(-1).text.trim().split('\n').at(-1)];
  stage.session.isCancelled = false;
  await SCENES.find(([cue]) => cue.test(asked))[1](stage, asked);
  stage.update('usage_update', { used: 9000, size: 200_000, cost: { amount: (stage.session.cost += isRival ? 0.09 : 0.14), currency: 'USD' } });
  return { stopReason: stage.session.isCancelled ? 'cancelled' : 'end_turn', usage: { inputTokens: 8412, outputTokens: 655, totalTokens: 9067 } };
}

createInterface(process.stdin).on('line', async (line) => {
  const { id, method, params, result } = JSON.parse(line);
  if (method === 'initialize') send({ id, result: { protocolVersion: 1, agentCapabilities: {} } });
  else if (method === 'session/new') {
    const sessionId = crypto.randomUUID();
    sessions.set(sessionId, { cwd: params.cwd, cost: 0 });
    send({ id, result: { sessionId } });
  } else if (method === 'session/prompt') {
    send({ id, ...(await turn(params).then((ended) => ({ result: ended }), ({ message }) => ({ error: { code: -32603, message } }))) });
  } else if (method === 'session/cancel') {
    sessions.get(params.sessionId).isCancelled = true;
    waiting.get(params.sessionId)?.();
  } else if (method) send({ id, error: { code: -32601, message: 'no such method' } });
  else waiting.get(id)?.(result);
});
