import pg from 'pg';
import { expect, onTestFinished, test } from 'vitest';
import { takeTick } from '../../libs/exports/src/export-store.js';
import { waitFor } from '../harness/index.js';
import { useShop } from '../harness/shop.js';
import { expectProblem } from '../harness/vitest.js';

// With no worker, every run keeps waiting.
const shop = await useShop({ roles: ['core'] });
const { deployment } = shop;

/** An export with room for one more run, and a transaction that takes it. */
async function lastRoom() {
  const { id, admin, save, schedule, start } = await shop.workspace();
  await save('one', 'select 1 as n');
  await schedule('one');
  await Promise.all([start('one'), start('one')]);
  const [due] = await deployment.sql('select * from runfeed.exports where workspace_id = $1', [id]);
  const rival = new pg.Client(deployment.databaseUrl);
  await rival.connect();
  onTestFinished(() => rival.end());
  await rival.query('begin');
  const blocked = 'select from pg_locks where not granted and pg_backend_pid() = any (pg_blocking_pids(pid))';
  return {
    admin,
    due,
    rival: { query: async (text, values) => (await rival.query(text, values)).rows },
    async commitOnceWaitedFor() {
      await waitFor('the other to wait', async () => (await rival.query(blocked)).rowCount > 0);
      await rival.query('commit');
    },
  };
}

const tomorrow = () => new Date(Date.now() + 86_400_000);

test('a request counts the run of a tick that commits while it waits', async () => {
  const { admin, due, rival, commitOnceWaitedFor } = await lastRoom();
  expect(await takeTick(rival, due, tomorrow())).toEqual({ taken: true, enqueued: true });
  const [reply] = await Promise.all([admin.post('/v1/exports/one/run'), commitOnceWaitedFor()]);
  expectProblem(reply, 429, 'rate_limited');
  expect(await admin.list('jobs')).toHaveLength(3);
});

test('a tick counts the run of a request that commits while it waits', async () => {
  const { admin, due, rival, commitOnceWaitedFor } = await lastRoom();
  await rival.query(`select runfeed.enqueue_export_run($1, gen_random_uuid(), now()::text, 3)`, [due.id]);
  const db = { query: (text, values) => deployment.sql(text, values) };
  const [tick] = await Promise.all([takeTick(db, due, tomorrow()), commitOnceWaitedFor()]);
  expect(tick).toEqual({ taken: true, enqueued: false });
  expect(await admin.list('jobs')).toHaveLength(3);
});
