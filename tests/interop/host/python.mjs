import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { until } from '../support.mjs';
import { agent, callboard, listening } from './rig.mjs';

const script = join(import.meta.dirname, 'server.py');

for (const [transport, path] of [['stdio'], ['streamable-http', '/mcp'], ['sse', '/sse']]) {
  test(`the Python SDK on ${transport}: both eras, a new tool and a cancel`, async (t) => {
    const remote = path && (await listening(t, 'python', [script, transport]));
    const server = remote ? { type: transport, url: remote.base + path } : { command: 'python', args: [script, transport] };
    assert.equal(await callboard({ python: { ...server, handshake: 'initialize' } }, 'call', 'revision'), '2025-11-25\n');

    // On a loaded machine Python can take longer to start than the probe for the new era waits.
    const python = remote ? server : { ...server, handshake: 'discover' };
    const { use, offered } = await agent(t, { python }, { toolTimeoutMs: 3000 });
    assert.equal((await use('revision')).text, '2026-07-28');
    assert.ok(!offered.names.includes('fresh'));
    await use('grow');
    await until(async () => (await use('fresh')).text === 'new');
    assert.match((await use('hang')).text, /timed out/);
    await until(async () => (await use('cancelled')).text === 'hang');
  });
}
