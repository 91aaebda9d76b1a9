import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { test } from 'node:test';
import { home } from '../support.mjs';

function conformance(...args) {
  const command = `${process.execPath} ${join(import.meta.dirname, 'conformance-client.mjs')}`;
  const { cwd, env } = home();
  const options = { cwd, env: { ...env, CALLBOARD_BIN: process.env.CALLBOARD_BIN }, encoding: 'utf8' };
  const run = spawnSync('conformance', ['client', '--command', command, '--timeout', '200000', ...args], options);
  const report = run.stdout + run.stderr;
  assert.equal(run.status, 0, report);
  return report;
}

// These hold every authorization scenario of the revisions. The suite's others are for extensions.
for (const [suite, scenarios] of Object.entries({ auth: 14, backcompat: 2, draft: 17 })) {
  test(`conformance client: the suite ${suite}`, (t) => {
    const summary = conformance('--suite', suite).split('SUITE SUMMARY')[1];
    assert.equal(summary.match(/^✓ .*: [1-9]\d* passed, 0 failed/gm).length, scenarios, summary);
    assert.match(summary, /Total: \d+ passed, 0 failed, 0 warnings/);
    t.diagnostic(summary.match(/Total: .*/)[0]);
  });
}

for (const scenario of ['initialize', 'tools_call', 'sse-retry', 'elicitation-sep1034-client-defaults']) {
  test(`conformance client: ${scenario}`, (t) => {
    const report = conformance('--scenario', scenario);
    assert.match(report, /Passed: ([1-9]\d*)\/\1, 0 failed, 0 warnings/);
    t.diagnostic(report.match(/Passed: .*/)[0]);
  });
}
