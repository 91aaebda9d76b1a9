// Config files as the real programs write them, each with one server that cannot start.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, realpathSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { home } from '../support.mjs';
import { agents, claudeCode } from '../workers/agents.mjs';
import { obedientModel } from './rig.mjs';

const FILES = 'mcp-server-filesystem';

/** The address of a server that has nothing. */
async function notFound(t) {
  const server = createServer((_, response) => response.writeHead(404).end());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}/mcp`;
}

const programs = {
  claude: {
    command: claudeCode,
    file: '.claude.json',
    additions: () => [['files', '--', FILES, '.'], ['broken', '-e', 'KEY=${UNSET_KEY}', '--', FILES]],
  },
  codex: {
    command: 'codex',
    file: '.codex/config.toml',
    additions: (url) => [['files', '--', FILES, '.'], ['broken', '--url', url, '--bearer-token-env-var', 'UNSET_KEY']],
  },
  gemini: {
    command: 'gemini',
    file: '.gemini/settings.json',
    additions: () => [['-s', 'user', 'files', FILES, '.'], ['-s', 'user', 'broken', FILES, '${UNSET_KEY}']],
  },
};

for (const [name, { command, file, additions }] of Object.entries(programs)) {
  test(`the file that ${name} writes gives a working agent, though one entry is broken`, async (t) => {
    const { baseUrl } = await obedientModel(t);
    const own = home({ providers: { openai: { baseUrl, apiKey: 'mock', models: ['m'] } }, mcpConfig: [`~/${file}`] });
    const run = (program, args, env) => promisify(execFile)(program, args, { cwd: own.cwd, env: { ...own.env, ...env } });
    for (const words of additions(await notFound(t))) await run(command, ['mcp', 'add', ...words], agents[name](baseUrl).env);
    const written = readFileSync(join(own.path, file), 'utf8');

    const path = join(realpathSync(own.path), 'cue.txt');
    writeFileSync(path, 'Places, please.');
    const prompt = JSON.stringify({ name: 'read_text_file', arguments: JSON.stringify({ path }) });
    const running = run(own.command, ['run', prompt]);
    running.child.stdin.end();
    const { stdout, stderr } = await running;
    assert.equal(stdout, 'Places, please.\n');
    assert.match(stderr, /"broken" is left out.*UNSET_KEY/);
    assert.equal(readFileSync(join(own.path, file), 'utf8'), written);
  });
}
