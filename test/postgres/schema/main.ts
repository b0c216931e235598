// `npm run migration` writes `schema.sql` from the migrations and the `.sql` files.
import { writeFileSync } from 'node:fs';
import { createMigratedDatabase } from '../../harness/database.js';
import { ScratchServer } from '../../harness/servers.js';
import { dumpSchema, SCHEMA_FILE, withoutFunctions } from './dump.js';

const server = await ScratchServer.postgres();
try {
  writeFileSync(SCHEMA_FILE, withoutFunctions(await dumpSchema((await createMigratedDatabase(server.url)).url)));
  console.log('schema.sql is up to date.');
} finally {
  await server.remove();
}
