// Callboard as an MCP host. Some of these servers listen on every interface, so each suite runs in a network
// namespace that has only loopback.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { test } from 'node:test';

const unshare = [...(process.getuid?.() === 0 ? [] : ['--map-root-user']), '--net', 'sh', '-c', 'ip link set lo up && exec "$@"', 'sh'];
const skip = spawnSync('unshare', [...unshare, 'true']).status !== 0 && 'it needs Linux network namespaces, with unshare and ip';

for (const [suite, title] of [
  ['reference', 'server-everything on three transports, and server-filesystem behind an agent'],
  ['python', 'a 2026-07-28 server on the Python SDK'],
  ['conformance', 'the conformance suite, as a client'],
]) {
  test(title, { skip }, (t) => {
    const command = [process.execPath, '--test-reporter=spec', join(import.meta.dirname, 'host', `${suite}.mjs`)];
    const env = { ...process.env, NODE_TEST_CONTEXT: undefined };
    const { status, stdout, stderr } = spawnSync('unshare', [...unshare, ...command], { env, encoding: 'utf8', timeout: 280_000 });
    assert.equal(status, 0, stdout + stderr);
    for (const step of stdout.match(/✔.*/g)) t.diagnostic(step);
  });
}
