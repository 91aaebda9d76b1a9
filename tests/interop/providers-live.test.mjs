// The vendors' real services. A test runs when its key is set, and one that spends tokens also needs a model's name.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { dirname, join } from 'node:path';
import test from 'node:test';
import { promisify } from 'node:util';
import { binary, connect, home } from './support.mjs';

const services = [
  ['openai', 'OPENAI_API_KEY', 'CALLBOARD_LIVE_OPENAI_MODEL'],
  ['openai-responses', 'OPENAI_API_KEY', 'CALLBOARD_LIVE_OPENAI_MODEL'],
  ['anthropic', 'ANTHROPIC_API_KEY', 'CALLBOARD_LIVE_ANTHROPIC_MODEL'],
  ['google-gemini', 'GEMINI_API_KEY', 'CALLBOARD_LIVE_GEMINI_MODEL'],
];

const needs = (...names) => ({ skip: names.some((name) => !process.env[name]) && `needs ${names.join(' and ')}` });

for (const [type, key, model] of services) {
  const server = (models) => home({ providers: { [type]: { models } } }, { [key]: process.env[key] });

  test(`${type} takes the key and lists its models`, needs(key), async (t) => {
    const { call } = await connect(t, server([]));
    const [listed] = (await call('agents_discover', { capability: 'chat', refresh: true })).agents[0].providers;
    assert.ok(listed.models.length > 0, listed.error);
  });

  test(`${type} remembers, gives structured output and calls a tool`, needs(key, model), async (t) => {
    const started = server([process.env[model]]);
    const { call } = await connect(t, started);
    const { sessionId } = await call('sessions_create');
    await call('sessions_prompt', { sessionId, prompt: 'My seat is number 42. Say OK.', waitMs: 100_000 });
    const outputSchema = { type: 'object', properties: { seat: { type: 'integer' } }, required: ['seat'] };
    const turn = await call('sessions_prompt', { sessionId, prompt: 'Which is my seat?', outputSchema, waitMs: 100_000 });
    assert.equal(turn.output?.seat, 42, JSON.stringify(turn));
    assert.ok(turn.usage.outputTokens > 0);

    const { stdout } = await promisify(execFile)(join(dirname(binary), 'examples/native_tool'), { env: started.env });
    assert.match(stdout, /^\[counting 's'/);
  });
}
