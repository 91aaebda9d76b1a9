// Real agents that work on with nobody there, and are corrected as they go.
import { isolated } from './isolated.mjs';

isolated('claude: a background job outlives its client, and is steered', 'workers/away.mjs', { args: ['claude'] });
for (const id of ['codex', 'gemini']) isolated(`${id}: a running turn is steered`, 'workers/away.mjs', { args: [id, 'steering'] });
