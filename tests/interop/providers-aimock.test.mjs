import { isolated } from './isolated.mjs';

isolated('all five formats against aimock', 'providers/aimock.mjs');
