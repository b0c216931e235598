import { expect, onTestFinished, test } from 'vitest';
import { runDraft, RUNFEED_ITSELF, WHOLE_LOG } from '#protocol';
import { Pool, migrate } from '#postgres';
import { append } from '../../libs/log/src/write/append.js';
import { readRuns } from '../../libs/log/src/history/search.js';
import { storeFrames } from '../../libs/long-runs/src/run-store.js';
import { createDataSource } from '../../libs/postgres/src/connection.js';
import { MIGRATIONS } from '../../libs/postgres/src/migrations/index.js';
import { createDatabase } from '../harness/index.js';

test('what the first release stored is whole after the migrations, and can be built on', async () => {
  const database = await createDatabase(process.env.DATABASE_URL);
  const db = new Pool(database.url, 1, 30_000);
  onTestFinished(() => db.end().then(database.drop));
  await db.query('create schema runfeed');
  const first = await createDataSource(database.url, { max: 1 })
    .setOptions({ migrations: MIGRATIONS.slice(0, 1) })
    .initialize();
  await first.runMigrations().finally(() => first.destroy());

  const workspaceId = 'shop';
  await db.query('insert into runfeed.workspaces (id) values ($1)', [workspaceId]);
  await db.query('insert into runfeed.heads (workspace_id) values ($1)', [workspaceId]);
  const run = runDraft(
    { principal: RUNFEED_ITSELF, workspaceId },
    { status: 'error', error: '\0', visible_to: ['a', 'b'] },
  );
  await append(db, [{ workspaceId, drafts: [run], claims: [] }], true);
  await db.query(`select runfeed.emit('shop', '{"name":"staged"}'::text)`);
  const tables = await db.query(
    `select table_name, string_agg(quote_ident(column_name), ',') as columns from information_schema.columns
     where table_schema = 'runfeed' and table_name <> 'migrations' group by table_name`,
  );
  const contents = () =>
    Promise.all(
      tables.map(({ table_name, columns }) =>
        db.query(`select * from (select ${columns} from runfeed.${table_name}) t order by t::text`),
      ),
    );
  const before = await contents();

  expect(await migrate(database.url)).toEqual(MIGRATIONS.slice(1).map(({ name }) => name));
  expect(await contents()).toEqual(before);
  expect((await readRuns(db, { workspaceId, view: WHOLE_LOG, limit: 5 })).envelopes).toHaveLength(1);
  expect(await storeFrames(db, run.run_id, [{ provider: 'openai', seq: 0, frame: '{}' }])).toMatchObject({
    stored: 1,
  });
  expect(await db.query('select id from runfeed.jobs')).toEqual([{ id: run.run_id }]);
});
