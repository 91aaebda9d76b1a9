// An ACP agent that answers at once. `objects N` and `text N` first report a tool call with that much input.
import { createInterface } from 'node:readline';

const send = (message: object): boolean => process.stdout.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
const update = (update: object): boolean => send({ method: 'session/update', params: { sessionId: 's', update } });

createInterface(process.stdin).on('line', (line: string) => {
  const { id, method, params } = JSON.parse(line);
  if (method === 'session/prompt') {
    const [verb, count]: string[] = params.prompt[0].text.split(' ');
    const rawInput: unknown = verb === 'objects' ? Array(Number(count)).fill({ a: 1 }) : 'x'.repeat(Number(count ?? 0));
    if (count) update({ sessionUpdate: 'tool_call', toolCallId: '1', title: 'Look', rawInput });
    update({ sessionUpdate: 'agent_message_chunk', content: { type: 'text', text: 'Places.' } });
  }
  const results: Record<string, object> = {
    initialize: { protocolVersion: 1, agentCapabilities: {} },
    'session/new': { sessionId: 's' },
    'session/prompt': { stopReason: 'end_turn' },
  };
  if (id !== undefined) send({ id, result: results[method] ?? {} });
});
