// The conversion to format 3, on rows that are written here as formats 1 and 2 wrote them. test/release has whole databases
// of those releases.
import pg from 'pg';
import { expect, onTestFinished, test, vi } from 'vitest';
import { rebuildHistory } from '#history';
import { draftArguments, readBounds, RUN_ROW } from '#log';
import { migrate, Pool } from '#postgres';
import { COLUMNS, draftOf, envelopeOf, envelopeOfRow, runDraft, RUNFEED_ITSELF, runOf, WHOLE_LOG } from '#protocol';
import { createWorkspace } from '../harness/edits.js';
import { readStats } from '../../libs/history/src/postgres/read-stats.js';
import { FORMATS } from '../../libs/postgres/src/migrations/index.js';
import { Command, createDatabase, Deployment, sql, waitFor } from '../harness/index.js';
import { awkwardRun } from '../harness/random-runs.js';
import { withSeed } from '../harness/random.js';
import { range } from '../harness/vitest.js';

const workspaceId = 'shop';
const writer = { principal: RUNFEED_ITSELF, workspaceId };

async function inFormat(format) {
  const { url, drop } = await createDatabase(process.env.DATABASE_URL);
  const db = new Pool(url, 1, 30_000);
  onTestFinished(() => db.end().then(drop));
  await migrate(url, { migrations: FORMATS.slice(0, format).flat() });
  await db.query(
    `with made as (insert into runfeed.workspaces (id) values ('shop')) insert into runfeed.heads values ('shop')`,
  );
  return { url, db };
}

/** Stores the drafts as the next events, and the runs among them in `table`. Gives their envelopes. */
async function store(db, table, drafts) {
  const [{ head }] = await db.query(
    `update runfeed.heads set head_seq = head_seq + $1 where workspace_id = 'shop' returning head_seq - $1 as head`,
    [drafts.length],
  );
  const ts = new Date().toISOString();
  const rows = drafts.map((draft, n) => {
    const seq = head + n + 1;
    return {
      ...Object.fromEntries(COLUMNS.map(({ column, index }) => [column, draft.values[index]])),
      seq,
      ts,
      envelope: envelopeOf(draft, seq, ts),
    };
  });
  const shared = 'workspace_id, seq, run_id, type, status, visible_to, envelope';
  await db.query(
    `with given as (select * from json_populate_recordset(null::runfeed.events, $1)),
       logged as (insert into runfeed.events (ts, ${shared}) select ts, ${shared} from given)
     insert into runfeed.${table} (started_at, updated_at, ${shared}) select ts, ts, ${shared} from given where status is not null`,
    [JSON.stringify(rows)],
  );
  return rows.map(({ envelope }) => envelope);
}

const FILLED = [
  'duration_ms',
  'trace_id',
  'parent_run_id',
  'code',
  'cause',
  'started_by',
  'labels',
  'error_line',
  'search_text',
];

test.each([
  [1, ['runs']],
  [2, ['runs', 'kept_runs', 'runs_1']],
])(
  'every run and event of format %i is converted exactly, though migrate is cut off after each batch',
  (format, tables) =>
    withSeed(async (random) => {
      const { url, db } = await inFormat(format);
      if (format === 2)
        await db.query(
          'create table runfeed.runs_1 (like runfeed.history including indexes) inherits (runfeed.history)',
        );
      const traceparent = `00-${'c'.repeat(32)}-${'d'.repeat(16)}-01`;
      const event = (more) => draftOf({ workspace_id: workspaceId, actor: 'a', visible_to: [], ...more });
      const drafts = [
        ...range(1, 4500).map(() => runDraft(writer, { ...awkwardRun(random), measures: null, will_retry: null })),
        event({ traceparent, type: 'app', name: 'n', data: { started_by: 'no', a: '\0' } }),
        event({ type: 'app', name: 'n', data: { a: 1, traceparent } }),
        event({ type: 'run.cancel_requested', started_by: 'shop/ann', reason: '\0' }),
      ];
      const envelopes = [];
      for (let n = 0; n < drafts.length; n += 500)
        envelopes.push(...(await store(db, random.pick(tables), drafts.slice(n, n + 500))));

      const cutOff = (what) => {
        if (what.startsWith('Converting')) throw new Error('Cut off');
      };
      let attempts = 1;
      for (
        ;
        !(await migrate(url, { report: cutOff }).catch((error) => expect(error.message).toBe('Cut off') && false));
        attempts++
      )
        expect(await db.query(`select from runfeed.migrations where name like 'SwapRuns%'`)).toEqual([]);
      expect(attempts).toBeGreaterThan(3);
      await rebuildHistory(db, () => {});

      const runs = await db.query(`select ${RUN_ROW} as run, started_at, ended_at from runfeed.runs order by seq`);
      expect(runs.map(({ run }) => envelopeOfRow(run))).toEqual(envelopes.slice(0, 4500));
      const shown = envelopes.slice(0, 4500).map((envelope) => runOf(JSON.parse(envelope)));
      expect(runs.map((row) => [row.started_at.toISOString(), row.ended_at?.toISOString()])).toEqual(
        shown.map((run) => [run.started_at, run.ended_at]),
      );

      // The log's new columns are what `append` would have been given.
      const [given] = draftArguments([drafts]);
      expect(await db.query(`select ${FILLED} from runfeed.events where workspace_id = 'shop' order by seq`)).toEqual(
        await db.query(`select ${FILLED} from unnest(runfeed.drafts_of($1))`, [given]),
      );

      const finished = shown.filter(({ ended_at }) => ended_at).length;
      const all = { workspaceId, view: WHOLE_LOG, since: 0, until: Date.now() + 86_400_000, groupBy: [], limit: 0 };
      expect((await readStats(db, all)).total.count).toBe(finished);
      expect(await db.query('select count(*) from runfeed.run_terms')).toEqual([{ count: finished }]);
    }),
);

test('a new database reports no conversion', async () => {
  const { url, drop } = await createDatabase(process.env.DATABASE_URL);
  onTestFinished(drop);
  const reported = [];
  expect(await migrate(url, { report: (what) => reported.push(what) })).toEqual(FORMATS.flat().map(({ name }) => name));
  expect(reported).toEqual([]);
});

test('after "runfeed restored" of format 2, new workspaces still begin past every old cursor', async () => {
  const { url, db } = await inFormat(2);
  const start = 1_790_000_000_000_000;
  await sql(
    url,
    `update runfeed.heads set head_seq = ${start}; update runfeed.workspaces set floor_seq = ${start};
     alter table runfeed.heads alter head_seq set default ${start}; alter table runfeed.workspaces alter floor_seq set default ${start}`,
  );
  await migrate(url);
  await createWorkspace(db, 'new');
  const [old, made] = await readBounds(db, [workspaceId, 'new']);
  expect([made.floor, old.floor, old.gaps]).toEqual([start, start, []]);
});

test("migrate changes nothing while an older process is at work, and does not wait for a pooler's idle connection", async () => {
  const { url, db } = await inFormat(2);
  const older = new pg.Client({ connectionString: url, application_name: 'runfeed' }).on('error', () => {});
  await older.connect();
  onTestFinished(() => older.end());
  const polling = setInterval(() => void older.query('select 1'), 400);
  vi.stubEnv('RUNFEED_TEST_TIMERS', 'older_processes=3500');
  const refused = migrate(url).finally(() => (clearInterval(polling), vi.unstubAllEnvs()));
  await expect(refused).rejects.toThrow(/Stop every core/);
  expect(await db.query(`select from runfeed.migrations where name like 'Outages%'`)).toEqual([]);
  expect(await migrate(url)).toContain('SwapRuns1798416000013');
});

test('nothing of format 3 is committed before the change that stops older processes', async () => {
  const { url, db } = await inFormat(2);
  const reader = new pg.Client({ connectionString: url }).on('error', () => {});
  await reader.connect();
  onTestFinished(() => reader.end());
  await reader.query('begin; lock table runfeed.uptime in access share mode');
  const migrating = migrate(url);
  const waiting = `select from pg_locks where relation = 'runfeed.uptime'::regclass and not granted`;
  await waitFor('migrate to wait for the table', async () => (await db.query(waiting)).length > 0);
  const committed = await db.query(`select name from runfeed.migrations where name ~ '^(Outages|SafeDefaults)'`);
  await reader.query('commit');
  await migrating;
  expect(committed).toEqual([]);
});

test('a process that meets a newer format stops, and neither it nor its migrate starts again', async () => {
  const deployment = await new Deployment({ roles: [] }).start();
  onTestFinished(() => deployment.stop());
  const roles = await Promise.all(['core', 'gateway', 'relay', 'worker'].map((role) => deployment.add(role)));
  await deployment.sql(`insert into runfeed.migrations (timestamp, name) values (9999999999999, 'Newer9999999999999');
    drop function runfeed.format_3`);
  const refusal = { code: 1, output: expect.stringContaining('newer format') };
  await waitFor('every role to stop', () => roles.every(({ exit }) => exit));
  for (const { exit, logs } of roles) expect({ ...exit, output: logs }).toMatchObject(refusal);
  for (const name of ['relay', 'migrate']) {
    const env = { DATABASE_URL: deployment.databaseUrl, REDIS_URL: process.env.REDIS_URL, PORT: '0' };
    expect(await new Command([name], env).finished()).toMatchObject(refusal);
  }
});
