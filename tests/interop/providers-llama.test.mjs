import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { isolated } from './isolated.mjs';

const installed = ['Modelfile', 'llama'].every((name) => existsSync(join(import.meta.dirname, 'providers-ollama/installed', name)));
const skip = !installed && 'llama.cpp is missing: run tests/interop/providers-ollama/setup --llama';
isolated('a real model in the three formats that llama.cpp serves', 'providers/llama.mjs', { skip });
