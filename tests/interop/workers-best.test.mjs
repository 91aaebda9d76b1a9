// Real agents that fix one repository side by side, each in a copy of its own.
import { isolated } from './isolated.mjs';

for (const [winner, loser] of [['claude', 'codex'], ['gemini', 'opencode']]) {
  isolated(`${winner} and ${loser}: the change that passes its check is chosen and applied`, 'workers/best.mjs', { args: [winner, loser] });
}
