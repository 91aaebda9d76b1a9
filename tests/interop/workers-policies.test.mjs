import { isolated } from './isolated.mjs';

for (const id of ['claude', 'opencode', 'codex', 'gemini']) {
  isolated(`a policy binds ${id}, or says that it cannot`, 'workers/policies.mjs', { args: [id] });
}
