// Gemini CLI and claude-agent-acp, each in a network namespace that has only loopback.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { test } from 'node:test';

function isolated(...command) {
  const user = process.getuid?.() === 0 ? [] : ['--map-root-user'];
  const { NODE_TEST_CONTEXT, ...env } = process.env;
  const script = 'ip link set lo up && exec "$@"';
  return spawnSync('unshare', [...user, '--net', 'sh', '-c', script, 'sh', ...command], { env, encoding: 'utf8', timeout: 280_000 });
}

const skip = isolated('true').status !== 0 && 'it needs Linux network namespaces, with unshare and ip';

for (const agent of ['gemini', 'claude']) {
  test(`${agent}: a prompt, permissions, a cancel, kills with the context restored, and no process left`, { skip }, (t) => {
    const run = isolated(process.execPath, '--test-reporter=spec', join(import.meta.dirname, 'workers/real-agent.mjs'), agent);
    assert.equal(run.status, 0, run.stdout + run.stderr);
    run.stdout.match(/✔.*/g).forEach((step) => t.diagnostic(step));
  });
}
