// Gemini CLI, Claude, Codex and opencode as workers.
import { isolated } from './isolated.mjs';

for (const agent of ['gemini', 'claude', 'codex', 'opencode']) {
  const title = `${agent}: an edit, a command, a denial, a cancel, kills with the context restored, and no process left`;
  isolated(title, 'workers/real-agent.mjs', { args: [agent] });
}

isolated('claude, behind callboard acp, uses an MCP server that the client names', 'workers/lent-servers.mjs');
