// `npm run migration -- <name>` starts a migration. With no name, it brings the newest one up to date, if that is not
// released. Either way it copies the changed `.sql` files into that migration, and writes `schema.sql`.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { format, resolveConfig } from 'prettier';
import { migrate } from '#postgres';
import { MIGRATIONS } from '../../../libs/postgres/src/migrations/index.js';
import { sqlMigration } from '../../../libs/postgres/src/migrations/conventions.js';
import { createDatabase } from '../../harness/database.js';
import { ScratchServer } from '../../harness/servers.js';
import { RELEASED_MIGRATIONS } from './released.js';
import { applyFunctionFiles, dumpSchema, MIGRATIONS_FOLDER, SCHEMA_FILE } from './sql-files.js';

const timeOf = (name) => Number(name.slice(-13));
const folderOf = (name) =>
  name
    .slice(0, -13)
    .replace(/\B[A-Z]/g, '-$&')
    .toLowerCase();

async function writeSource(path, text) {
  const filepath = join(MIGRATIONS_FOLDER, path);
  writeFileSync(filepath, await format(text, { ...(await resolveConfig(filepath)), filepath }));
}

async function startMigration(folder) {
  const time = Math.max(Date.now(), timeOf(MIGRATIONS.at(-1).name) + 1);
  const name = folder.replace(/(?:^|-)(.)/g, (_match, letter) => letter.toUpperCase()) + time;
  mkdirSync(join(MIGRATIONS_FOLDER, folder));
  await writeSource(
    `${folder}/index.ts`,
    `import { sqlMigration } from '../conventions.js';
    import { functions } from './functions.js';

    export const ${name} = sqlMigration('${name}', {
    tables: \`\`, functions, online: [] });`,
  );
  const list = readFileSync(join(MIGRATIONS_FOLDER, 'index.ts'), 'utf8')
    .replace('\n\n', `\nimport { ${name} } from './${folder}/index.js';\n\n`)
    .replace(/\];\n$/, `${name}];`);
  await writeSource('index.ts', list);
  return sqlMigration(name, { tables: '', functions: [], online: [] });
}

async function withDatabase(server, migrations, use) {
  const { url } = await createDatabase(server.url);
  await migrate(url, migrations);
  return use(url);
}

function fail(message) {
  console.error(message);
  process.exit(2);
}

const [folder] = process.argv.slice(2);
if (folder && !/^[a-z]+(-[a-z]+)*$/.test(folder)) fail('Name the migration in lower case, as in add-run-labels.');
if (!folder && MIGRATIONS.at(-1).name in RELEASED_MIGRATIONS)
  fail('The newest migration is released. Start another: npm run migration -- <name>');

const earlier = folder ? MIGRATIONS : MIGRATIONS.slice(0, -1);
const { name, parts } = folder ? await startMigration(folder) : MIGRATIONS.at(-1);
const server = await ScratchServer.postgres();
try {
  const withoutFunctions = sqlMigration(name, { ...parts, functions: [], calls: [], online: [] });
  const functions = await withDatabase(server, [...earlier, withoutFunctions], applyFunctionFiles);
  const literals = functions.map((sql) => `\`${sql.replace(/[\\`]|\$\{/g, '\\$&')}\``);
  await writeSource(
    `${folderOf(name)}/functions.ts`,
    `// Written by \`npm run migration\`. Edit the .sql files, not this.\nexport const functions: string[] = [${literals.join()}];`,
  );
  const complete = sqlMigration(name, { ...parts, functions });
  writeFileSync(SCHEMA_FILE, await withDatabase(server, [...earlier, complete], dumpSchema));
  console.log(`${name} replaces ${functions.length} functions and triggers. schema.sql is up to date.`);
  if (folder)
    console.log(`Write changes to tables in ${join(MIGRATIONS_FOLDER, folder)}/index.ts, then run this with no name.`);
} finally {
  await server.remove();
}
