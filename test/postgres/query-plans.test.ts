import pg from 'pg';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { followingViewOf, runDraft, viewOf } from '#protocol';
import { Pool } from '#postgres';
import { append } from '../../libs/log/src/write/append.js';
import { checkKeys } from '../../libs/access/src/key-checker.js';
import { expireEvents } from '../../libs/log/src/retention/expire.js';
import { expireRuns } from '../../libs/log/src/retention/expire.js';
import { readNewNativeFrames, readThread } from '#long-runs';
import { readKeyChanges } from '../../libs/access/src/key-watcher.js';
import { readDueRuns } from '../../libs/long-runs/src/run-store.js';
import { readLedger, readLog, readRunningRuns, stamp } from '#log';
import { readMoves } from '../../libs/log/src/ledger/ledger.js';
import { readRanges } from '../../libs/log/src/read/read-log.js';
import { readRuns } from '../../libs/history/src/postgres/search.js';
import { storeFrames as storeFramesSql } from '../../libs/long-runs/src/run-store.js';
import { cloneDatabase } from '../harness/database.js';

const RUNS = 60_000;
const BATCH = { events: 1000, bytes: 2 ** 21 };
const END = Number.MAX_SAFE_INTEGER;

const principal = (name, role) => ({ workspaceId: 'big', name, role, readOnly: false });
const [admin, quiet, busy] = [principal('admin', 'admin'), principal('quiet', 'member'), principal('p1', 'member')];
const inGroups = (...groups) => ({ ...admin, grant: { workspaceId: 'big', subject: 'quiet', groups, filter: {} } });

let database, pool, client, epoch, firstRun, someRun;
let frameCount = 0;

const storeFrames = (length) => (db) =>
  storeFramesSql(
    db,
    firstRun,
    Array.from({ length }, () => ({ provider: 'p', seq: frameCount++, frame: `"${'x'.repeat(100)}"` })),
  );

function write(db, workspaceId, runs) {
  const drafts = runs.map((run) => runDraft({ principal: admin, workspaceId }, { status: 'success', ...run }));
  return append(db, [{ workspaceId, drafts, claims: [] }], true);
}

function runNumber(n) {
  if (n % 6000 === 0) return { key_name: 'quiet', thread_id: 'rare', status: 'error' };
  return n % 4 === 0 ? { visible_to: [`p${n % 20}`, 'team'] } : { key_name: `p${n % 20}` };
}

/** The pages that an operation touches, functions' own statements included. Unlike its time, this is repeatable. */
async function pagesOf(operation) {
  let pages = 0;
  const explaining = {
    async query(sql, values) {
      await client.query('begin');
      const { rows } = await client.query(`explain (analyze, buffers, format json) ${sql}`, values);
      await client.query('rollback');
      const { Plan: plan } = rows[0]['QUERY PLAN'][0];
      pages = plan['Shared Hit Blocks'] + plan['Shared Read Blocks'];
      return pool.query(sql, values);
    },
  };
  // The first call also loads catalogs.
  await operation(explaining);
  await operation(explaining);
  return pages;
}

beforeAll(async () => {
  database = await cloneDatabase(process.env.DATABASE_URL, process.env.TEST_TEMPLATE_DATABASE);
  pool = new Pool(database.url, 1, 60_000);
  client = new pg.Client(database.url);
  await client.connect();
  await client.query(`
    alter table runfeed.events set (autovacuum_enabled = off);
    alter table runfeed.runs set (autovacuum_enabled = off);
    insert into runfeed.workspaces (id) select 'w' || n from generate_series(1, 20000) n union values ('big');
    insert into runfeed.heads (workspace_id) select id from runfeed.workspaces on conflict do nothing;
    insert into runfeed.keys (workspace_id, name, role, read_only)
      select id, 'k', 'admin', false from runfeed.workspaces where id <> '_system';
    insert into runfeed.key_secrets select workspace_id, workspace_id, name from runfeed.keys`);
  // Functions make their plans now, while the log is still empty, and keep them.
  await pagesOf((db) => write(db, 'w1', [{}]));
  await pagesOf((db) => stamp(db, BATCH));
  firstRun = (await client.query('select run_id from runfeed.runs')).rows[0].run_id;
  await pagesOf(storeFrames(1));
  await storeFrames(10_000)(pool);
  for (let n = 0; n < RUNS; n += 100) {
    await write(
      pool,
      'big',
      Array.from({ length: 100 }, (_, offset) => runNumber(n + offset)),
    );
    ({ epoch } = await stamp(pool, BATCH));
  }
  await write(pool, 'w2', [{ visible_to: ['*'] }]);
  await client.query(`insert into runfeed.long_runs (run_id, workspace_id, running, deadline_at)
    select run_id, workspace_id, seq % 20000 = 0, 'infinity' from runfeed.runs where seq % 4 = 0 on conflict do nothing`);
  await client.query(`update runfeed.runs set status = 'running', ended_at = null where seq % 20000 = 0`);
  someRun = (await client.query(`select run_id from runfeed.events where seq = 30000`)).rows[0].run_id;
});

afterAll(async () => {
  await Promise.all([client.end(), pool.end()]);
  await database.drop();
});

const log =
  (who, query, filter = {}) =>
  (db) =>
    readLog(db, {
      workspaceId: 'big',
      view: viewOf(who, filter),
      after: 0,
      until: END,
      limit: 20,
      maxBytes: 2 ** 20,
      ...query,
    });
const history =
  (who, query, filter = {}) =>
  (db) =>
    readRuns(db, { workspaceId: 'big', view: viewOf(who, filter), limit: 20, ...query });

const filtered = { ...admin, grant: { workspaceId: 'big', subject: null, filter: { 'label.team': ['a'] } } };
const followed = (filter) => log(filtered, { view: followingViewOf(filtered, filter) });

const OPERATIONS = {
  'a write': (db) => write(db, 'big', [{}]),
  'a stamp': async (db) => (await write(pool, 'big', [{}])) && stamp(db, BATCH),
  "the relay's read": (db) => readLedger(db, epoch, RUNS - 100, BATCH),
  "the gateway's poll": (db) => readMoves(db, RUNS - 100, 5000),
  'a hole in Redis': (db) => readRanges(db, [{ workspaceId: 'big', after: 30_000, count: 64 }]),
  'a key check': (db) => checkKeys(db, [{ secretHash: 'w7' }, { secretHash: 'unknown' }]),
  'the poll for revocations': (db) => readKeyChanges(db, 0, 1000),
  'a page': log(admin, { after: 30_000 }),
  'a tail': log(admin, { newestFirst: true }),
  "a busy member's page": log(busy, { after: 30_000 }),
  'a page of shared events': log(principal('team', 'member'), { after: 30_000, limit: 10 }),
  'a history of shared runs': history(principal('team', 'member'), { limit: 10 }),
  "a quiet member's resume": log(quiet, {}),
  "a quiet member's tail": log(quiet, { newestFirst: true }),
  "a user's resume with a busy group and a quiet one": log(inGroups('p1', 'none'), {}),
  "that user's history": history(inGroups('p1', 'none'), {}),
  'a page of all workspaces': log(admin, { workspaceId: null, after: 30_000 }),
  'a tail of all workspaces': log(admin, { workspaceId: null, newestFirst: true }),
  "a thread's events": log(admin, {}, { thread_id: ['rare'] }),
  "a run's events": (db) => log(admin, {}, { run_id: [someRun] })(db),
  "a followed thread's events": followed({ thread_id: ['rare'] }),
  "a followed run's events": (db) => followed({ run_id: [someRun] })(db),
  'a history page': history(admin, {}),
  "a small workspace's history": history(admin, { workspaceId: 'w1' }),
  'the history of all workspaces': history(admin, { workspaceId: null }),
  "a quiet member's history": history(quiet, {}),
  'the failures': history(admin, {}, { status: ['error'] }),
  'the failures of all workspaces': history(admin, { workspaceId: null }, { status: ['error'] }),
  'the running runs': history(admin, {}, { status: ['running'] }),
  "a welcome's active runs": (db) => readRunningRuns(db, ['big', null], { limit: 5000 }),
  "a thread's snapshot": (db) => readThread(db, 'big', viewOf(quiet, { thread_id: ['rare'] }), quiet),
  "a run's snapshot": (db) => readThread(db, 'big', viewOf(admin, { run_id: [someRun] }), admin),
  'a native frame after 10,000': storeFrames(1),
  'the poll for native frames': (db) => readNewNativeFrames(db, [{ runId: firstRun, after: 10_000 }]),
  'the poll for lapsed runs': (db) => readDueRuns(db, 100),
  'a sweep of events with none due': (db) => expireEvents(db, 3600, 5000),
  'a sweep of runs with none due': (db) => expireRuns(db, 3600, 5000),
};

// The events alone fill some 4,000 pages, and the smallest table that must not be scanned over 100.
describe('with 60,000 runs and 20,000 workspaces', () => {
  beforeAll(() => client.query('vacuum analyze'));

  test.each(Object.keys(OPERATIONS))('%s touches under 100 pages', async (name) => {
    expect(await pagesOf(OPERATIONS[name])).toBeLessThan(100);
  });

  test('each of 100 groups costs a few pages, and a busy one no more than a page of events', async () => {
    const user = inGroups(...Array.from({ length: 100 }, (_, n) => `p${n}`));
    for (const read of [log(user, { after: 30_000 }), history(user, {})])
      expect(await pagesOf(read)).toBeLessThan(100 * 20);
  });

  test('the check of a JWT costs a few pages for each of its 200 groups, however many keys there are', async () => {
    const [revision, groups] = [crypto.randomUUID(), Array.from({ length: 200 }, (_, n) => (n ? `g${n}` : 'k'))];
    const token = { workspaceId: 'w9', subject: 'ann', groups, jwt: { revision, issuedAt: 0, allowsKeyNames: false } };
    await client.query(`insert into runfeed.issuers values ('w9', 'login', $1, '{}')`, [revision]);
    await client.query(
      `insert into runfeed.key_secrets (hash, workspace_id, key_name, token) values ('jwt', 'w9', 'k', $1)`,
      [token],
    );
    const check = (db) => checkKeys(db, [{ secretHash: 'jwt' }]);
    expect((await check(pool))[0].principal.grant.keyNames).toEqual(['k']);
    expect(await pagesOf(check)).toBeLessThan(200 * 4);
  });

  test('a filter with no index does read the log, which shows that the measure works', async () => {
    expect(await pagesOf(log(admin, {}, { kind: ['none'] }))).toBeGreaterThan(2000);
  });
});
