// The requests that the Rust tests record, checked against the types of each vendor's own Python SDK.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'node:test';
import { types } from './providers/support.mjs';

for (const type of types) {
  test(`${type}: the official SDK knows every field that is sent`, () => {
    const sent = JSON.parse(readFileSync(join(import.meta.dirname, '../it/providers/requests', `${type}.json`)));
    // Two spoilt copies show that the check can fail, at the top and deep inside.
    const deep = structuredClone(sent);
    (deep.messages ?? deep.input ?? deep.contents).at(-1).stray = 1;
    const input = JSON.stringify([sent, { ...sent, stray: 1 }, deep]);

    const script = join(import.meta.dirname, 'providers/check_request.py');
    const [faults, ...spoilt] = JSON.parse(execFileSync('python', [script, type], { input }));
    assert.deepEqual(faults, []);
    for (const found of spoilt) assert.match(found.join('\n'), /stray/);
  });
}
