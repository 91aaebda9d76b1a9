// Gemini CLI and claude-agent-acp as workers.
import { isolated } from './isolated.mjs';

for (const agent of ['gemini', 'claude']) {
  const title = `${agent}: a prompt, permissions, a cancel, kills with the context restored, and no process left`;
  isolated(title, 'workers/real-agent.mjs', { args: [agent] });
}
