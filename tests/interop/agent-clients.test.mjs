// Coding agents as the MCP client.
import { isolated } from './isolated.mjs';

isolated('Claude Code delegates a job, unattended and with a person at its form', 'workers/claude-client.mjs');
isolated('codex exec delegates a job that needs permission', 'workers/codex-client.mjs');
