// Other people's agents and servers may listen on every interface or call their vendor, so a suite that starts one
// runs in a network namespace that has only loopback.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { test } from 'node:test';

function unshared(...command) {
  const user = process.getuid?.() === 0 ? [] : ['--map-root-user'];
  const { NODE_TEST_CONTEXT, ...env } = process.env;
  const script = 'ip link set lo up && exec "$@"';
  return spawnSync('unshare', [...user, '--net', 'sh', '-c', script, 'sh', ...command], { env, encoding: 'utf8', timeout: 280_000 });
}

const unable = unshared('true').status !== 0 && 'it needs Linux network namespaces, with unshare and ip';

/** One test that runs the file `suite` there, and repeats its report. */
export function isolated(title, suite, { args = [], skip = false } = {}) {
  test(title, { skip: unable || skip }, (t) => {
    const { status, stdout, stderr } = unshared(process.execPath, '--test-reporter=spec', join(import.meta.dirname, suite), ...args);
    assert.equal(status, 0, stdout + stderr);
    assert.match(stdout, /^ℹ pass [1-9]/m);
    for (const line of stdout.split(/^ℹ tests /m)[0].trimEnd().split('\n')) t.diagnostic(line);
  });
}
