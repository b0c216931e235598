// Runfeed shares its database with an application that replicates and dumps all of it. DDL at run time would stall both.
import pg from 'pg';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { ScratchServer, waitFor } from '../harness/index.js';
import { textFrames } from '../harness/long-run.js';
import { range, useDeployment } from '../harness/vitest.js';
import { loggedTables, LogicalSubscriber, logOf, publishAll, REPLICATING } from './logical-subscriber.js';

const deployment = useDeployment({
  roles: [],
  env: { RUNFEED_EVENT_RETENTION_SECONDS: 3, RUNFEED_RUN_RETENTION_SECONDS: 3 },
  // The log then names who held each lock for which a session waited over a millisecond.
  ownPostgres: { settings: { ...REPLICATING, log_lock_waits: 'on', deadlock_timeout: '1ms' } },
});
let server, subscriber, catalog;

const readCatalog = () =>
  deployment.sql(
    `select oid, relname, relfilenode from pg_class where relnamespace = 'runfeed'::regnamespace order by oid`,
  );

beforeAll(async () => {
  server = await ScratchServer.postgres({ settings: REPLICATING });
  await publishAll(deployment.databaseUrl);
  subscriber = await LogicalSubscriber.start(server, deployment.databaseUrl);
  catalog = await readCatalog();
  await deployment.add('serve');
});
afterAll(() => server?.remove());

const eventually = (what, probe) => waitFor(what, probe, { intervalMs: 100 });

/** With no `seconds`, the workspace has the deployment's retention. */
async function workspaceKeeping(seconds = null) {
  const admin = await deployment.operator.createWorkspace();
  const body = { event_retention_seconds: seconds, run_retention_seconds: seconds };
  const reply = await deployment.operator.request('PUT', `/v1/workspaces/${admin.workspace}/limits`, { body });
  expect(reply.status, reply.text).toBe(200);
  return admin;
}

/** Writes finished, shared and long runs, and an event in a transaction of the application. */
async function write(admin) {
  const finished = { status: 'success', name: 'import', duration_ms: 5, labels: { region: 'eu' } };
  await admin.record(range(1, 20).map(() => finished));
  await admin.record({ ...finished, status: 'error', key_name: 'ann', visible_to: ['bob', 'cat'] });
  const long = await admin.start({ name: 'chat', thread_id: 'thread', visible_to: ['ann', 'bob'] });
  await long.step({ index: 0, name: 'search', status: 'success' });
  await long.native(textFrames('Hello'));
  await long.finish();
  await deployment.sql(
    `with placed as (insert into public.orders default values returning id)
     select runfeed.emit($1, json_build_object('name', 'order.placed', 'data', id)) from placed`,
    [admin.workspace],
  );
  return long;
}

async function expired(admin) {
  await eventually('the runs to expire', async () => (await admin.list('runs')).length === 0);
  await eventually('the events to expire', async () => (await admin.get('/v1/usage')).body.events_kept === 0);
}

/** A job is listed until it is done. */
async function remove(client, path, jobsOf) {
  expect((await client.delete(path)).status).toBe(202);
  await eventually(`the job of DELETE ${path}`, async () => (await jobsOf.list('jobs')).length === 0);
}

/** Takes four workspaces through writes, expiry, erasure and purge, and calls `check` after each. */
async function exercise(check = async () => {}) {
  const { operator } = deployment;
  const [usual, brief, lasting, deleted] = await Promise.all([null, 2, 3600, 3600].map(workspaceKeeping));
  await Promise.all([usual, brief].map(write));
  for (const admin of [lasting, deleted]) await (await write(admin)).sealed();
  await check();

  await Promise.all([usual, brief].map(expired));
  expect(await lasting.list('runs')).toHaveLength(22);
  await check();

  await remove(lasting, '/v1/subjects/bob', lasting);
  expect(await lasting.list('runs')).toHaveLength(20);
  await check();

  await remove(operator, `/v1/workspaces/${deleted.workspace}`, operator.in('_system'));
  await check();
}

test('a subscriber of all tables keeps up through writes, expiry, erasure and purge', async () => {
  await exercise(async () => {
    await subscriber.getsNewOrder();
    await subscriber.hasSame(await loggedTables(deployment.databaseUrl));
  });
  expect((await logOf(server)).filter((line) => line.includes('ERROR'))).toEqual([]);
  expect(await readCatalog()).toEqual(catalog);
});

test('every table can be updated and deleted from while it is published', async () => {
  const withNoIdentity = await deployment.sql(
    `select relname from pg_class c where oid = any ($1::regclass[]) and relreplident <> 'f'
       and not exists (select from pg_index where indrelid = c.oid and (indisprimary or indisreplident))`,
    [await loggedTables(deployment.databaseUrl)],
  );
  expect(withNoIdentity).toEqual([]);
});

test("a dump's locks and snapshot delay no write, expiry, erasure or purge", async () => {
  const dump = new pg.Client(deployment.databaseUrl);
  await dump.connect();
  onTestFinished(() => dump.end());
  await dump.query('begin isolation level repeatable read, read only');
  const { rows } =
    await dump.query(`select pg_backend_pid() as pid, string_agg(format('runfeed.%I', tablename), ',') as tables
    from pg_tables where schemaname = 'runfeed'`);
  await dump.query(`lock table ${rows[0].tables} in access share mode`);

  await exercise();

  const heldByDump = new RegExp(`holding the lock: [\\d, ]*\\b${rows[0].pid}\\b`);
  expect((await logOf(deployment.ownPostgres)).filter((line) => heldByDump.test(line))).toEqual([]);
  expect(await readCatalog()).toEqual(catalog);
});
