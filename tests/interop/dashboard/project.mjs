// A home with a small repository, scripted agents that work in it, and a check.
import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { home } from '../support.mjs';

const UPLOAD = `import { backoff, put, sleep } from './net.js';
import { RETRIES } from './settings.js';

export async function upload(url, file) {
  return put(url, file);
}
`;

/**
 * @param {object} more Further settings.
 * @returns {ReturnType<typeof home> & {cwd: string, project: string, git: (...args: string[]) => string}}
 */
export function workshop(more = {}) {
  const agent = { command: process.execPath, args: [join(import.meta.dirname, 'agent.mjs')] };
  const place = home({
    workers: {
      coder: agent,
      trusted: { ...agent, permissions: 'allow' },
      rival: { ...agent, args: [...agent.args, 'rival'], permissions: 'allow', instances: 2 },
    },
    checks: { test: { command: 'sh', args: ['-c', 'grep -q "RETRIES = 5" settings.js && echo 12 passed || { echo 1 failed: gives up too soon; exit 1; }'] } },
    ...more,
  });
  const project = join(place.path, 'uploader');
  mkdirSync(project);
  writeFileSync(join(project, 'upload.js'), UPLOAD);
  writeFileSync(join(project, 'settings.js'), 'export const TIMEOUT_MS = 30_000;\nexport const RETRIES = 1;\n');
  const git = (...args) => execFileSync('git', ['-c', 'user.name=t', '-c', 'user.email=t@example.com', ...args], { cwd: project, encoding: 'utf8' });
  git('init', '--quiet');
  git('add', '.');
  git('commit', '--quiet', '--message', 'Upload files');
  git('config', 'user.name', 't');
  git('config', 'user.email', 't@example.com');
  return { ...place, project, git };
}
