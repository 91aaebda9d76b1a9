// A real model, SmolLM2 behind llama.cpp's server, with a small context and a strict template.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, describe, test } from 'node:test';
import { provider, start } from './support.mjs';
import { connect, home } from '../support.mjs';

const installed = join(import.meta.dirname, '../providers-ollama/installed');
const waitMs = 110_000;

function weights() {
  const { layers } = JSON.parse(readFileSync(join(installed, 'models/manifests/registry.ollama.ai/library/smollm2/latest')));
  return join(installed, 'models/blobs', layers.find((layer) => layer.mediaType.endsWith('.model')).digest.replace(':', '-'));
}

describe('SmolLM2 behind llama.cpp', () => {
  let llama;
  before(async () => {
    const args = ['--model', weights(), '--chat-template-file', join(import.meta.dirname, 'strict.jinja'), '--port', '8080'];
    const small = ['--ctx-size', '512', '--parallel', '1', '--threads', '1', '--temp', '0'];
    llama = await start(join(installed, 'llama/bin/llama-server'), [...args, ...small], { HOME: installed }, /server is listening on http:\/\/([\d.]+:\d+)\s/);
  });
  after(() => llama?.stop());

  async function session(t, type, maxTokens = 8) {
    // This limit holds for a summary too, which would otherwise take most of the test's time.
    const providerSpecific = { [type === 'openai-responses' ? 'max_output_tokens' : 'max_tokens']: maxTokens };
    // Retries stay on. The server closes a connection after a stream without saying so, and a quick next request meets that.
    const providers = { llama: provider(type, llama.origin, { models: ['smollm2'], defaults: { providerSpecific } }) };
    const { call } = await connect(t, home({ providers }));
    const { sessionId } = await call('sessions_create');
    return (prompt, more) => call('sessions_prompt', { sessionId, prompt, waitMs, ...more });
  }

  for (const type of ['openai', 'openai-responses', 'anthropic']) {
    test(`${type}: a second turn remembers the first, and reads it from the server's cache`, async (t) => {
      const ask = await session(t, type);
      const first = await ask('My dog is named Biscuit. Say hello to him.');
      const second = await ask("What is my dog's name?");
      t.diagnostic(JSON.stringify([first.text, second.text, second.usage]));
      assert.match(second.text ?? '', /Biscuit/, JSON.stringify(second));
      assert.ok(second.usage.cachedInputTokens >= first.usage.inputTokens, JSON.stringify([first, second]));
    });
  }

  test('the template refuses two prompts in a row, and a session goes on after an empty answer', async (t) => {
    const twice = JSON.stringify({ messages: ['a', 'b'].map((content) => ({ role: 'user', content })) });
    assert.match(await (await fetch(`${llama.origin}/v1/chat/completions`, { method: 'POST', body: twice })).text(), /must alternate/);

    const ask = await session(t, 'openai', 4);
    const empty = await ask('Hello', { runtimeParams: { providerSpecific: { grammar: 'root ::= " "' } } });
    assert.equal(empty.text.trim(), '', JSON.stringify(empty));
    assert.ok((await ask('Hello again')).text);
  });

  test('a conversation outgrows the context and goes on, and a prompt that cannot fit fails alone', async (t) => {
    const ask = await session(t, 'openai', 4);
    const warnings = [];
    for (let n = 0; n < 5; n++) {
      const turn = await ask(`Scene ${n}. ${'The curtain rises on a quiet street in the rain. '.repeat(10)}`);
      assert.ok(turn.text, JSON.stringify(turn));
      warnings.push(...(turn.warnings ?? []));
    }
    assert.match(warnings.join('\n'), /replaced by a summary/);
    assert.equal((await ask('7 '.repeat(5000))).data.reason, 'too_large');
    assert.ok((await ask('Hello')).text);
  });

  test('a schema is enforced, and an image is refused without a retry', async (t) => {
    const ask = await session(t, 'openai', 30);
    const attachments = [{ type: 'image_url', image_url: { url: 'data:image/png;base64,aW1n' } }];
    assert.equal((await ask('Look', { attachments })).data.reason, 'request_refused');
    const outputSchema = { type: 'object', properties: { colour: { enum: ['red', 'blue'] } }, required: ['colour'], additionalProperties: false };
    const turn = await ask('What colour is the sky?', { outputSchema });
    assert.ok(['red', 'blue'].includes(turn.output?.colour), JSON.stringify(turn));
  });
});
