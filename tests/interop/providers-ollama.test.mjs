import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { isolated } from './isolated.mjs';

const installed = existsSync(join(import.meta.dirname, 'providers-ollama/installed/Modelfile'));
const skip = !installed && 'Ollama is missing: run tests/interop/providers-ollama/setup';
isolated('a real model in the four formats that Ollama serves', 'providers/ollama.mjs', { skip });
