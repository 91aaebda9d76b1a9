// All five formats against aimock, a mock that we did not write. It shows that replies are read; it checks no request.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { dirname, join } from 'node:path';
import test from 'node:test';
import { promisify } from 'node:util';
import { provider, start, types } from './support.mjs';
import { binary, connect, home, modules } from '../support.mjs';

const fixtures = join(import.meta.dirname, 'fixtures.json');

for (const type of types) {
  test(type, async (t) => {
    const mock = await start(join(modules, '.bin/llmock'), ['-p', '0', '-h', '127.0.0.1', '-f', fixtures], {}, /http:\/\/(127\.0\.0\.1:\d+)/);
    t.after(mock.stop);
    const server = home({ providers: { p: provider(type, mock.origin, { models: ['any-model'] }) } });
    const { call } = await connect(t, server);

    await t.test('streams an answer, turn after turn', async () => {
      const { sessionId } = await call('sessions_create');
      for (let n = 0; n < 2; n += 1) {
        const turn = await call('sessions_prompt', { sessionId, prompt: 'places' });
        assert.deepEqual([turn.text, turn.stopReason, turn.provider, turn.model], ['Standing by, stage left.', 'end_turn', 'p', 'any-model']);
      }
    });

    await t.test('runs parallel calls to a native tool', async () => {
      const { stdout } = await promisify(execFile)(join(dirname(binary), 'examples/native_tool'), { env: server.env });
      assert.equal(stdout, `[counting 's' in "stage whispers"]\n[counting 'e' in "encore"]\nThe tool has counted.\n`);
    });

    await t.test('gives structured output', async () => {
      const outputSchema = { type: 'object', properties: { seats: { type: 'integer' } }, required: ['seats'] };
      assert.deepEqual((await call('tasks_delegate', { prompt: 'headcount', outputSchema })).output, { seats: 120 });
    });

    await t.test('waits out a rate limit', async () => {
      assert.equal((await call('tasks_delegate', { prompt: 'overbooked' })).text, 'A seat came free.');
    });

    await t.test('reports a cut stream', async () => {
      const { data } = await call('tasks_delegate', { prompt: 'blackout' });
      assert.deepEqual(data, { type: 'TRANSPORT', retryable: true, reason: 'stream_cut' });
    });
  });
}
