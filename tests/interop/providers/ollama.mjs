// A real model, SmolLM2 behind a real Ollama, in the four formats that Ollama serves.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { dirname, join } from 'node:path';
import { after, before, describe, test } from 'node:test';
import { promisify } from 'node:util';
import { provider, start } from './support.mjs';
import { binary, connect, home } from '../support.mjs';

const installed = join(import.meta.dirname, '../providers-ollama/installed');
const formats = ['openai', 'openai-responses', 'anthropic', 'ollama'];
const waitMs = 110_000;

describe('SmolLM2 behind Ollama', () => {
  let ollama;
  before(async () => {
    const env = { HOME: installed, OLLAMA_MODELS: join(installed, 'models'), OLLAMA_HOST: '127.0.0.1:0', OLLAMA_NO_CLOUD: '1' };
    ollama = await start(join(installed, 'env/bin/ollama'), ['serve'], env, /Listening on ([\d.]+:\d+) /);
  });
  after(() => ollama?.stop());

  // Ollama's compatible endpoints put their own temperature over the model's, so it is set here.
  const serving = (types, maxTokens = 20) => {
    const settings = { models: ['smollm2'], defaults: { maxTokens, temperature: 0 } };
    const providers = Object.fromEntries(types.map((type) => [type, provider(type, ollama.origin, settings)]));
    return home({ providers, agents: { assistant: { maxToolRounds: 1 } } });
  };

  for (const type of formats) {
    test(`${type}: an official MCP client holds a two-turn conversation`, async (t) => {
      const { call } = await connect(t, serving([type]));
      const { sessionId } = await call('sessions_create');
      const first = await call('sessions_prompt', { sessionId, prompt: 'My dog is named Biscuit. Say hello to him.', waitMs });
      const second = await call('sessions_prompt', { sessionId, prompt: "What is my dog's name?", waitMs });
      t.diagnostic(JSON.stringify([first.text, second.text]));
      assert.match(second.text, /Biscuit/, JSON.stringify(second));
      assert.ok(second.usage.inputTokens > first.usage.inputTokens && second.usage.outputTokens > 0);
    });

    test(`${type}: the model calls a native tool and is given its result`, async (t) => {
      const { stdout } = await promisify(execFile)(join(dirname(binary), 'examples/native_tool'), { env: serving([type], 80).env });
      t.diagnostic(JSON.stringify(stdout));
      assert.match(stdout, /^\[counting 's' in "stage whispers"\]\n[^]*3/);
    });
  }

  test('one conversation goes through all four', async (t) => {
    const { call } = await connect(t, serving(formats));
    const { sessionId } = await call('sessions_create');
    let read = 0;
    for (const type of formats) {
      const turn = await call('sessions_prompt', { sessionId, prompt: 'Tell me a long story.', runtimeParams: { provider: type, maxTokens: 16 }, waitMs });
      assert.deepEqual([turn.provider, turn.stopReason, turn.usage.outputTokens], [type, 'max_tokens', 16], JSON.stringify(turn));
      assert.ok(turn.usage.inputTokens > read, JSON.stringify([read, turn]));
      read = turn.usage.inputTokens + turn.usage.outputTokens;
    }
  });

  for (const type of ['openai', 'openai-responses', 'ollama']) {
    test(`${type}: a schema is enforced`, async (t) => {
      const { call } = await connect(t, serving([type]));
      const outputSchema = { type: 'object', properties: { colour: { enum: ['red', 'blue'] } }, required: ['colour'], additionalProperties: false };
      const turn = await call('tasks_delegate', { prompt: 'What colour is the sky?', outputSchema, waitMs });
      assert.ok(['red', 'blue'].includes(turn.output?.colour), JSON.stringify(turn));
    });
  }

  test('a budget cuts the answer short at the model', async (t) => {
    const { call } = await connect(t, serving(['openai'], 80));
    const turn = await call('tasks_delegate', { prompt: 'Tell me a long story.', budget: { maxTokens: 30 }, waitMs });
    assert.equal(turn.stopReason, 'budget', JSON.stringify(turn));
    assert.ok(turn.text && turn.usage.outputTokens < 30, JSON.stringify(turn));
  });

  test('with no config it finds the installed model, and refuses what Ollama would drop', async (t) => {
    const { call } = await connect(t, home({}, { CALLBOARD_CONFIG: '', OLLAMA_HOST: ollama.origin }));
    const ask = (more) => call('tasks_delegate', { agentId: 'assistant', prompt: 'Hello', runtimeParams: { maxTokens: 3 }, waitMs, ...more });
    const turn = await ask();
    assert.deepEqual([turn.provider, turn.model, turn.stopReason], ['ollama', 'smollm2:latest', 'max_tokens']);

    assert.equal((await ask({ prompt: '7 '.repeat(5000) })).data.reason, 'too_large');
    const attachments = [{ type: 'image_url', image_url: { url: 'data:image/png;base64,aW1n' } }];
    assert.match((await ask({ attachments })).error, /without vision/);
  });
});
