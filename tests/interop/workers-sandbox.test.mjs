import { spawnSync } from 'node:child_process';
import { isolated } from './isolated.mjs';

const skip = spawnSync('bwrap', ['--version']).status !== 0 && 'it needs bubblewrap';

for (const id of ['claude', 'codex', 'gemini', 'opencode']) {
  isolated(`${id} finishes a job unattended, inside its rules and its sandbox`, 'workers/sandbox.mjs', { args: [id], skip });
}
