// A loopback model in the Chat Completions format. The last prompt says what it does:
// `bytes N` streams an answer of N bytes, `hold ID` streams until it is dropped, and anything else gets ANSWER.
import { EventEmitter, once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';

const PIECES: string[] = ['Places, ', 'please, ', 'for act one.'];
export const ANSWER: string = PIECES.join('');
const USAGE: object = { prompt_tokens: 9, completion_tokens: 7, total_tokens: 16 };
/** How often a held stream sends a piece. */
const HOLD_MS: number = 100;

function event(choices: object[], usage?: object): string {
  return `data: ${JSON.stringify({ id: 'c', object: 'chat.completion.chunk', created: 0, model: 'bench', choices, usage })}\n\n`;
}
const piece = (content: string): string => event([{ index: 0, delta: { content }, finish_reason: null }]);
const END: string = `${event([{ index: 0, delta: {}, finish_reason: 'stop' }])}${event([], USAGE)}data: [DONE]\n\n`;

/** Emits `held ID` when a held stream starts, and `dropped ID` with the time at which its connection closed. */
export class Model extends EventEmitter {
  readonly #server: Server = createServer((request, response) =>
    // A server that is stopped may leave half a request.
    this.#answer(request, response).catch(() => response.destroy()),
  );
  url: string = '';

  async start(): Promise<this> {
    await once(this.#server.listen({ port: 0, host: '127.0.0.1', backlog: 2048 }).unref(), 'listening');
    this.url = `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}/v1`;
    return this;
  }

  async #answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { stream, messages } = (await json(request)) as { stream?: boolean; messages: { content: string }[] };
    if (!stream) {
      const choices: object[] = [{ index: 0, message: { role: 'assistant', content: ANSWER }, finish_reason: 'stop' }];
      response.setHeader('content-type', 'application/json');
      response.end(JSON.stringify({ id: 'c', object: 'chat.completion', created: 0, model: 'bench', choices, usage: USAGE }));
      return;
    }
    response.setHeader('content-type', 'text/event-stream');
    const [verb, argument]: string[] = messages.at(-1)!.content.split(' ');
    if (verb === 'hold') {
      const timer: NodeJS.Timeout = setInterval(() => response.write(piece('more ')), HOLD_MS);
      response.on('close', () => {
        clearInterval(timer);
        this.emit(`dropped ${argument}`, performance.now());
      });
      response.write(piece('holding '), () => this.emit(`held ${argument}`));
    } else if (verb === 'bytes') {
      response.end(piece('x'.repeat(100)).repeat(Number(argument) / 100) + END);
    } else {
      response.end(PIECES.map(piece).join('') + END);
    }
  }
}
