import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { test } from 'node:test';
import { home } from '../support.mjs';

for (const scenario of ['initialize', 'tools_call', 'sse-retry', 'request-metadata']) {
  test(`conformance client: ${scenario}`, (t) => {
    const command = `${process.execPath} ${join(import.meta.dirname, 'conformance-client.mjs')}`;
    const { cwd, env } = home();
    const options = { cwd, env: { ...env, CALLBOARD_BIN: process.env.CALLBOARD_BIN }, encoding: 'utf8' };
    const run = spawnSync('conformance', ['client', '--command', command, '--scenario', scenario], options);
    const report = run.stdout + run.stderr;
    assert.equal(run.status, 0, report);
    assert.match(report, /Passed: ([1-9]\d*)\/\1, 0 failed, 0 warnings/);
    t.diagnostic(report.match(/Passed: .*/)[0]);
  });
}
