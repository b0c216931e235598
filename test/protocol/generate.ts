// `npm run schema` writes the files that are made from the protocol.
import { writeFileSync } from 'node:fs';
import { GENERATED } from './generated.js';

for (const [path, text] of Object.entries(GENERATED)) writeFileSync(path, text);
