import { isolated } from './isolated.mjs';

isolated("the ACP SDK's agent and client, the Python example, and ACP's JSON Schema", 'workers/sdk.mjs');
