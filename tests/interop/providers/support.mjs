// What the provider tests share.
import { spawn } from 'node:child_process';
import { once } from 'node:events';

export const types = ['openai', 'openai-responses', 'anthropic', 'google-gemini', 'ollama'];

/** The config of a provider of `type` at a server that speaks several formats under `origin`. */
export function provider(type, origin, more = {}) {
  return { type, baseUrl: type.startsWith('openai') ? `${origin}/v1` : origin, apiKey: 'not-a-real-key', ...more };
}

/** Starts a server and waits until its output names its address, which `pattern` captures. */
export async function start(command, args, env, pattern) {
  const child = spawn(command, args, { env: { PATH: process.env.PATH, ...env }, stdio: ['ignore', 'pipe', 'pipe'] });
  const exited = once(child, 'exit');
  let output = '';
  const address = await new Promise((resolve, reject) => {
    const read = (chunk) => {
      output = (output + chunk).slice(-65536);
      const found = pattern.exec(output);
      if (found) resolve(found[1]);
    };
    child.stdout.on('data', read);
    child.stderr.on('data', read);
    exited.then(() => reject(new Error(`${command} ended before it listened:\n${output}`)), reject);
  });
  const stop = () => {
    child.kill();
    return exited;
  };
  return { origin: `http://${address}`, stop };
}
