// Starts `callboard serve --http` on a free loopback port.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';

/**
 * Starts a server in a `home` of support.mjs. It has `token`, or with none runs with `--no-auth`.
 * @param {{command: string, cwd: string, env: Record<string, string>}} home
 * @param {{token?: string, port?: string, args?: string[]}} options
 */
export async function serve({ command, cwd, env }, { token, port = '0', args = [] } = {}) {
  const child = spawn(command, ['serve', '--http', port, ...(token ? [] : ['--no-auth']), ...args], {
    cwd,
    env: { ...env, CALLBOARD_TOKEN: token },
    stdio: ['ignore', 'inherit', 'pipe'],
  });
  const exited = once(child, 'exit');
  /** @type {string} */
  const url = await new Promise((resolve, reject) => {
    let said = '';
    createInterface(child.stderr).on('line', (line) => {
      said += `${line}\n`;
      if (line.includes('listening on')) resolve(line.split(' ')[3]);
    });
    child.on('close', () => reject(new Error(said)));
  });
  return handle(child, exited, url, token);
}

/**
 * @param {import('node:child_process').ChildProcess} child
 * @param {Promise<unknown>} exited
 * @param {string} url
 * @param {string | undefined} token
 */
function handle(child, exited, url, token) {
  const headers = { authorization: `Bearer ${token}` };
  return {
    url,
    headers,
    pid: child.pid,
    /** @type {(path: string, body?: object) => Promise<any>} */
    async api(path, body) {
      const response = await fetch(`${url}/api${path}`, { headers, ...(body && { method: 'POST', body: JSON.stringify(body) }) });
      const result = await response.json();
      assert.equal(response.status, 200, result.error);
      return result;
    },
    /** @returns {Promise<void>} */
    async stop() {
      child.kill();
      await exited;
    },
  };
}

/**
 * Starts `callboard dashboard` in a `home` of support.mjs, on a free port.
 * @param {{command: string, cwd: string, env: Record<string, string>}} home
 * @returns {Promise<ReturnType<typeof handle> & {link: string}>}
 */
export async function dashboard({ command, cwd, env }) {
  const child = spawn(command, ['dashboard', '--port', '0'], { cwd, env, stdio: ['ignore', 'pipe', 'ignore'] });
  const exited = once(child, 'exit');
  const [link] = await once(createInterface(child.stdout), 'line');
  const [url, token] = link.split('/#token=');
  return { link, ...handle(child, exited, url, token) };
}
