// A function keeps the plans that it made at its first call, perhaps when its tables were empty, until they are analyzed.
// So each function makes its plans on small tables here, and is then measured on large ones.
import pg from 'pg';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { draftOf, newId, runDraft, RUNFEED_ITSELF } from '#protocol';
import { append as appendSql } from '../../libs/log/src/write/append.js';
import { appendStaged } from '../../libs/staging/src/staged-store.js';
import { connectionConfig, loadEntities } from '#postgres';
import { createKey } from '#access';
import { createToken, revokeTokens } from '../../libs/access/src/tokens.js';
import { createWorkspace, editOn } from '../harness/edits.js';
import { noteProgress, readRunningRetry, requestCancels } from '../../libs/long-runs/src/control/control-store.js';
import { letRunWait, takeRun } from '../../libs/long-runs/src/control/handover.js';
import { finishRun } from '../../libs/long-runs/src/run-store.js';
import { readLedger, stamp } from '#log';
import { setLimits } from '../../libs/log/src/workspaces/limits.js';
import { readSealInput, sealRun } from '../../libs/long-runs/src/seals/attempt-seal.js';
import { revokeKey, rotateKey } from '../../libs/access/src/keys.js';
import { storeFrames } from '../../libs/long-runs/src/run-store.js';
import { foldRuns } from '../../libs/history/src/postgres/follower.js';
import { expireRuns, markDueEvents } from '../../libs/log/src/retention/expire.js';
import { readClaimed } from '../../libs/log/src/write/claims.js';
import { finishDraft, stepDraft } from '../../libs/long-runs/src/run-life.js';
import { readFunctionFiles } from '../../libs/postgres/src/functions.js';
import { cloneDatabase } from '../harness/database.js';

const ROWS = 12_000;
const BATCH = { events: 20, bytes: 2 ** 21 };
const workspaceId = 'shop';
const writer = { principal: RUNFEED_ITSELF, workspaceId };

let serial = 0;
const claimsFor = (drafts) => drafts.map((_draft, draft) => ({ draft, claim: `c${serial++}`, fingerprint: 'f' }));
const append = (db, drafts, claims = []) => appendSql(db, [{ workspaceId, drafts, claims }], false);
const within = ({ run_id }, fields) =>
  draftOf({ workspace_id: workspaceId, actor: 'a', visible_to: [], run_id, ...fields });
const step = (run) => stepDraft(writer, run, { index: 0, name: 'n', status: 'success' });
const keyChange = (name = `key-${serial++}`) => ({ by: RUNFEED_ITSELF, workspaceId, name });

const keyEdit = (db, { name }) => editOn(db, 'key.changed', workspaceId, name);

async function record(db, fields = {}) {
  const run = runDraft(writer, { status: 'running', ...fields });
  return JSON.parse((await append(db, [run]))[0].envelopes[0]);
}

async function withKey(db) {
  const change = keyChange();
  await createKey(keyEdit(db, change), { role: 'admin' }, `hash-${serial++}`);
  return change;
}

/** Each prepares what it needs through `db`, and makes the call that is measured through `measured`. */
const CALLS = {
  'append, with idempotency keys and several viewers': (_db, measured) => {
    const drafts = [runDraft(writer, { status: 'running', visible_to: ['a', 'b'] })];
    return append(measured, drafts, claimsFor(drafts));
  },
  'append, of a repeat': async (db, measured) => {
    const drafts = [runDraft(writer, { status: 'success' })];
    const claims = claimsFor(drafts);
    await append(db, drafts, claims);
    return append(measured, drafts, claims);
  },
  'append, to a workspace that does not exist': (_db, measured) =>
    appendSql(
      measured,
      ['none', workspaceId].map((id) => ({ workspaceId: id, drafts: [], claims: [] })),
      true,
    ),
  'advance_long_run, of a step, with lock_long_run and enqueue_seal': async (db, measured) =>
    append(measured, [step(await record(db, { status: 'success' }))]),
  'advance_long_run, of a start and of an event that names the run': async (db, measured) =>
    append(measured, [within(await record(db), { type: 'app', name: 'n' })]),
  'running_ancestor, past a finished run': async (db, measured) => {
    const parent = await record(db, { status: 'success', parent_run_id: (await record(db)).run_id });
    return record(measured, { parent_run_id: parent.run_id });
  },
  note_progress: async (db, measured) =>
    noteProgress(measured, { done: 1 }, within(await record(db), { type: 'run.progress', done: 1 })),
  'request_cancels, with amend_run': async (db, measured) => {
    const run = await record(db);
    expect(await requestCancels(measured, writer, [run], {}, 30)).toBe(true);
  },
  'let_run_wait and take_run, with restart_run': async (db, measured) => {
    const { run_id } = await record(db, { visible_to: ['a', 'b'] });
    await letRunWait(measured, run_id, 60);
    return takeRun(measured, run_id, { started_at: new Date(0).toISOString() });
  },
  running_retry: async (db, measured) => {
    const { run_id } = await record(db, { status: 'error' });
    await record(db, { parent_run_id: run_id, attempt: 2 });
    expect(await readRunningRetry(measured, run_id)).toMatchObject({ attempt: 2 });
  },
  stamp_outbox: async (db, measured) => (await record(db)) && stamp(measured, BATCH),
  read_ledger: async (db, measured) => {
    await record(db);
    const { epoch, head, stamped } = await stamp(db, BATCH);
    return readLedger(measured, epoch, head - stamped, BATCH);
  },
  store_frames: async (db, measured) =>
    storeFrames(measured, (await record(db)).run_id, [{ provider: 'p', seq: 0, frame: '{}' }]),
  'finish_run, with lock_run and end_run': async (db, measured) => {
    const final = finishDraft(writer, await record(db), { status: 'success' }, new Date());
    expect(await finishRun(measured, final, { fingerprint: 'f' })).toBe('finished');
  },
  run_ended_at_seq: async (db, measured) => {
    const drafts = [runDraft(writer, { status: 'success' })];
    const claims = claimsFor(drafts);
    await append(db, drafts, claims);
    await db.query('delete from runfeed.events where run_id = $1', [drafts[0].run_id]);
    return readClaimed(measured, workspaceId, [claims[0].claim]);
  },
  seal_run: async (db, measured) => {
    const run = await record(db, { status: 'success' });
    await append(db, [step(run)]);
    const revision = [within(run, { type: 'canonical' }), within(run, { type: 'canonical.complete' })];
    expect(await sealRun(measured, await readSealInput(db, run.run_id, 1e6), [revision])).toBe('sealed');
  },
  runs_deleted: async (db, measured) => {
    const { run_id } = await record(db, { visible_to: ['a', 'b'] });
    return measured.query('delete from runfeed.runs where run_id = $1', [run_id]);
  },
  find_run: async (db, measured) => measured.query('select from runfeed.find_run($1)', [(await record(db)).run_id]),
  'fold_runs, with count_runs': async (db, measured) => {
    await record(db, { status: 'success' });
    await db.query('delete from runfeed.outbox where $1 = any (workspace_ids)', [workspaceId]);
    await db.query('update runfeed.ledger_head set outbox_floor = (select last_value from runfeed.outbox_id_seq)');
    expect(await foldRuns(measured, [workspaceId])).not.toEqual([]);
  },
  forget_runs: async (db, measured) => {
    const { run_id } = await record(db, { status: 'success' });
    await db.query('delete from runfeed.outbox where $1 = any (workspace_ids)', [workspaceId]);
    await foldRuns(db, [workspaceId]);
    return measured.query('delete from runfeed.runs where run_id = $1', [run_id]);
  },
  'add_usage, with amend_finished_run and recount_run': async (db, measured) => {
    const { run_id } = await record(db, { status: 'success' });
    await storeFrames(db, run_id, [{ provider: 'p', seq: 0, frame: '{}' }]);
    await db.query('delete from runfeed.outbox where $1 = any (workspace_ids)', [workspaceId]);
    await foldRuns(db, [workspaceId]);
    return measured.query(`select runfeed.add_usage($1, 1, '{}', '{"model":"m"}', '{"tokens":1}')`, [run_id]);
  },
  mark_due_events: async (db, measured) => {
    await record(db);
    await db.query(`insert into runfeed.limits (workspace_id, version) values ('shop', 0)
      on conflict (workspace_id) do update set oldest_event_at = '-infinity'`);
    // The table of limits is read whole, so it holds only this workspace's here.
    await db.query(`delete from runfeed.limits where workspace_id <> 'shop'`);
    return markDueEvents(measured, 86_400, 5000);
  },
  due_runs: async (db, measured) => {
    await record(db, { status: 'success' });
    await db.query(`with aged as (update runfeed.workspaces set oldest_run_at = '2000-01-01' where id = 'shop')
      update runfeed.runs set updated_at = '2000-01-01' where run_id = (
        select run_id from runfeed.runs where workspace_id = 'shop' and ended_at is not null order by seq limit 1)`);
    await db.query(`update runfeed.workspaces set oldest_run_at = now() where id = '_system'`);
    expect(await expireRuns(measured, 86_400, 5000)).toBe(1);
  },
  append_staged_rows: async (db, measured) => {
    const [{ id }] = await db.query(
      `insert into runfeed.staged (workspace_id, kind, body) values ('shop', 'run', '{}') returning id`,
    );
    const drafts = [runDraft(writer, { status: 'success' })];
    return appendStaged(measured, [{ id, workspaceId, drafts, claims: claimsFor(drafts) }], true);
  },
  'emit, naming a run': async (db, measured) => {
    const { run_id } = await record(db);
    return measured.query(`select runfeed.emit('shop', $1::text)`, [JSON.stringify({ name: 'n', run_id })]);
  },
  createWorkspace: (_db, measured) => createWorkspace(measured, newId()),
  createKey: (_db, measured) => withKey(measured),
  rotateKey: async (db, measured) => rotateKey(keyEdit(measured, await withKey(db)), `hash-${serial++}`, 0),
  revokeKey: async (db, measured) => revokeKey(keyEdit(measured, await withKey(db))),
  revokeTokens: async (db, measured) => {
    const grant = { workspaceId, subject: 'user', filter: {} };
    await createToken(db, await withKey(db), `hash-${serial++}`, grant, 60);
    return revokeTokens(measured, RUNFEED_ITSELF, workspaceId, 'user');
  },
  setLimits: (_db, measured) => setLimits(editOn(measured, 'workspace.limits_set', workspaceId), {}),
};

/** Most rows belong to the workspace under test, so that an index on the workspace alone does not hide a bad plan. */
const GROW = `
  create temp table n as select n, gen_random_uuid() as id, 1e6::bigint + n as seq from generate_series(1, ${ROWS}) n;
  insert into runfeed.workspaces (id) select 'w' || n from n;
  insert into runfeed.heads (workspace_id) select 'w' || n from n;
  insert into runfeed.limits (workspace_id, version) select 'w' || n, 0 from n;
  insert into runfeed.keys (workspace_id, name, role, read_only) select 'shop', 'k' || n, 'admin', false from n;
  insert into runfeed.key_secrets select 'h' || n, 'shop', 'k' || n, now(), jsonb_build_object('subject', n) from n;
  insert into runfeed.events (workspace_id, seq, ts, run_id, type, visible_to, envelope)
    select 'shop', -seq, now(), id, 'run.finished', '{a,b}', '{}' from n;
  insert into runfeed.runs (workspace_id, seq, run_id, event_id, started_at, updated_at, ended_at, bytes, type, status, visible_to)
    select 'shop', -seq, id, id, now(), now(), now(), 2, 'run.finished', 'success', '{a,b}' from n;
  insert into runfeed.runs (workspace_id, seq, run_id, event_id, started_at, updated_at, bytes, type, status, visible_to)
    select 'shop', -seq, gen_random_uuid(), id, now(), now(), 2, 'run.started', 'running', '{a,b}' from n;
  insert into runfeed.run_terms select id, '{1}' from n;
  insert into runfeed.watermarks (workspace_id) select 'w' || n from n;
  insert into runfeed.rollups (start, count, id, span, rows, duration_ms, workspace_id, cube, status, bins, counts)
    select '2020-01-01', 1, id, 86400, 0, 0, 'shop', 'what', 'success', '{}', '{}' from n;
  insert into runfeed.idempotency_claims select now(), seq, 'shop', 'old' || n, 'f', '{}' from n;
  insert into runfeed.outbox (workspace_ids, first_seqs, last_seqs, events, bytes, created_at)
    select '{shop}', array[-seq], array[-seq], 1, 2, now() from n;
  insert into runfeed.ledger (last_position, workspace_ids, first_seqs, last_seqs, events, bytes, total_bytes, stamped_at)
    select -seq, '{shop}', array[-seq], array[-seq], 1, 2, 0, now() from n;
  insert into runfeed.long_runs (run_id, workspace_id, running) select id, 'shop', true from n;
  insert into runfeed.run_steps select id, 0, seq, '', '{}' from n;
  insert into runfeed.canonical_events select id, seq, '{}' from n;
  insert into runfeed.native_frames select id, 0, 1, 'p', '{}' from n;
  insert into runfeed.background_jobs (id, kind, workspace_id, input) select id, 'seal_run', 'shop', '{}' from n;
  insert into runfeed.staged (workspace_id, kind, body) select 'shop', 'run', '{}' from n`;

const ROWS_READ = `
  select relname as name, pg_stat_get_xact_tuples_returned(oid)::int as rows from pg_class
  where relnamespace = 'runfeed'::regnamespace`;

const STATISTICS = {
  'never analyzed': async () => {},
  'analyzed while empty': (db) => db.query('vacuum analyze'),
  'analyzed with one run': async (db) => {
    await CALLS.seal_run(db, db);
    await db.query('vacuum analyze');
  },
  'analyzed with a few rows': async (db) => {
    for (const call of Object.values(CALLS)) await call(db, db);
    await db.query('vacuum analyze');
  },
  // Autovacuum leaves the outbox like this: it has pages, and no rows.
  'analyzed after a few rows came and went': async (db) => {
    for (const call of Object.values(CALLS)) await call(db, db);
    await stamp(db, { ...BATCH, events: 1000 });
    await db.query(`delete from runfeed.staged; delete from runfeed.background_jobs; delete from runfeed.idempotency_claims;
      delete from runfeed.runs; delete from runfeed.events; delete from runfeed.ledger; delete from runfeed.run_steps;
      delete from runfeed.canonical_events; delete from runfeed.native_frames; delete from runfeed.long_runs`);
    await db.query('vacuum (analyze, truncate off)');
  },
};

describe.each(Object.keys(STATISTICS))('with plans made on tables that were %s', (statistics) => {
  let database, client;
  const db = { query: async (sql, values) => (await client.query(sql, values)).rows };

  beforeAll(async () => {
    await loadEntities();
    database = await cloneDatabase(process.env.DATABASE_URL, process.env.TEST_TEMPLATE_DATABASE);
    client = new pg.Client(connectionConfig(database.url));
    await client.connect();
    for (const { name } of await db.query(`select tablename as name from pg_tables where schemaname = 'runfeed'`))
      await db.query(`alter table runfeed.${name} set (autovacuum_enabled = off)`);
    await createWorkspace(db, workspaceId);
    await STATISTICS[statistics](db);
    // PostgreSQL settles on a plan at a statement's sixth call. Each round is undone, so that the tables stay small.
    for (let round = 0; round < 7; round++) {
      await db.query('begin');
      for (const call of Object.values(CALLS)) await call(db, db);
      await db.query('rollback');
    }
    const loader = new pg.Client(database.url);
    await loader.connect();
    await loader.query(GROW).finally(() => loader.end());
  });

  afterAll(() => client.end().then(database.drop));

  test.each(Object.keys(CALLS))(`%s reads under 200 of ${ROWS} rows`, async (name) => {
    const read = {};
    const measured = {
      async query(sql, values) {
        await db.query('begin');
        const before = new Map((await db.query(ROWS_READ)).map(({ name, rows }) => [name, rows]));
        const result = await db.query(sql, values);
        for (const { name, rows } of await db.query(ROWS_READ)) read[name] = rows - before.get(name);
        await db.query('commit');
        return result;
      },
    };
    await CALLS[name](db, measured).catch((error) => db.query('rollback').then(() => Promise.reject(error)));
    expect(Object.values(read).some((rows) => rows > 0)).toBe(true);
    expect(Object.entries(read).filter(([, rows]) => rows >= 200)).toEqual([]);
  });
});

test('every function that forces a generic plan is measured', () => {
  const measured = Object.keys(CALLS).flatMap((name) => name.split(/\W+/));
  const forcing = readFunctionFiles().filter(({ text }) => text.includes('force_generic_plan'));
  expect(measured).toEqual(expect.arrayContaining(forcing.map(({ name }) => name)));
});
