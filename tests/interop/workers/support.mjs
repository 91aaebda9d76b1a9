// Records what Callboard sends over ACP, and checks it against the JSON Schema that the ACP SDK ships.
import assert from 'node:assert/strict';
import { readFileSync, readdirSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import Ajv from 'ajv/dist/2020.js';
import { modules } from '../support.mjs';

const schema = JSON.parse(readFileSync(join(modules, '@agentclientprotocol/sdk/schema/v1/schema.json'), 'utf8'));
const ajv = new Ajv({ strict: false, validateFormats: false }).addSchema(schema, 'acp');

/** The schema's root takes any method as an extension, so each message is checked against its own definition. */
function check(value, method, suffix) {
  const [name] = Object.entries(schema.$defs).find(([name, def]) => def['x-method'] === method && suffix.test(name)) ?? [];
  assert.ok(name, `ACP has no ${method}`);
  assert.ok(ajv.validate(`acp#/$defs/${name}`, value), `${name}: ${ajv.errorsText()} in ${JSON.stringify(value)}`);
  return name;
}

/** Checks messages that we sent, and returns the definitions they matched. `asked` gives the method of an answer. */
export function validate(messages, asked) {
  const names = messages.map((message) => {
    assert.ok(ajv.validate('acp', message), `${ajv.errorsText()} in ${JSON.stringify(message)}`);
    if (message.method) return check(message.params, message.method, 'id' in message ? /Request$/ : /Notification$/);
    return message.error ? 'Error' : check(message.result, asked(message.id), /Response$/);
  });
  return [...new Set(names)].sort();
}

export const messagesIn = (text) => text.split('\n').filter(Boolean).map((line) => JSON.parse(line));

/** A worker entry that copies its input to `sent` in the home folder. The pid stays the agent's own. */
export const tapped = (...command) => ({ command: 'bash', args: ['-c', 'exec "$@" < <(tee -a "$HOME/sent")', 'tap', ...command] });

export const sentToWorker = (home) => messagesIn(readFileSync(join(home.path, 'sent'), 'utf8'));

/** The command lines of the other live processes in this network namespace. */
export function processes() {
  const own = readlinkSync('/proc/self/ns/net');
  return readdirSync('/proc').flatMap((pid) => {
    try {
      const ours = /^\d+$/.test(pid) && Number(pid) !== process.pid && readlinkSync(`/proc/${pid}/ns/net`) === own;
      return ours ? [readFileSync(`/proc/${pid}/cmdline`, 'utf8').replaceAll('\0', ' ').trim()] : [];
    } catch {
      return [];
    }
  });
}

export async function until(what, check, patience = 60_000) {
  for (const deadline = Date.now() + patience; !(await check()); await pause(50)) {
    assert.ok(Date.now() < deadline, `still waiting until ${what}`);
  }
}
