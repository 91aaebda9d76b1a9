// The coding loop in examples/, with a real agent.
import { isolated } from './isolated.mjs';

isolated('claude implements, fixes and reworks a change in one conversation', 'workers/recipe.mjs', { args: ['claude'] });
