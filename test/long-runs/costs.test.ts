// Statistics from a quiet moment say that no run is running, so an index of running runs looks free to read whole. Here each
// statement on long runs is planned under such statistics, and then measured beside thousands of running runs, and on a
// run that has stored much already.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { append, keepClaims, readRunningRuns } from '#log';
import { readNewNativeFrames, readThread } from '#long-runs';
import { draftOf, runDraft, RUNFEED_ITSELF, viewOf, WHOLE_LOG } from '#protocol';
import { purgeDeletedRuns, readDeletedRuns, RUN_TABLES } from '../../libs/long-runs/src/cleanup.js';
import {
  noteProgress,
  readRunningBelow,
  readRunningRetry,
  requestCancels,
  sendDueProgress,
} from '../../libs/long-runs/src/control/control-store.js';
import { finishDraft, progressDraft, stepDraft, withinRun } from '../../libs/long-runs/src/run-life.js';
import { readRunPart } from '../../libs/long-runs/src/run-parts.js';
import {
  finishRun,
  markTextLost,
  readDueRuns,
  readLongRun,
  readStreamedRuns,
  storeFrames,
} from '../../libs/long-runs/src/run-store.js';
import { readSealInput, sealRun } from '../../libs/long-runs/src/seals/attempt-seal.js';
import { addChannels, renewRuns } from '../../libs/long-runs/src/text/deltas.js';
import { letRunWait, takeRun } from '../../libs/long-runs/src/control/handover.js';
import { range } from '../harness/vitest.js';
import { History } from '../stats/history.js';

const BYSTANDERS = 3000;
const PARTS = 300;
const workspaceId = 'shop';
const writer = { principal: RUNFEED_ITSELF, workspaceId };

const write = async (db, drafts) => (await append(db, [{ workspaceId, drafts, claims: [] }], true))[0].envelopes;
const start = async (db, count, fields = {}) => {
  const drafts = range(1, count).map(() => runDraft(writer, { status: 'running', ...fields }));
  return (await write(db, drafts)).map((text) => JSON.parse(text));
};
const within = (run, fields) => ({ ...withinRun(RUNFEED_ITSELF, run), ...fields });
const step = (run, index = 0) => stepDraft(writer, run, { index, name: 'n', status: 'success' });
const frame = (seq) => ({ provider: 'p', seq, frame: '{}' });
const progress = (db, run) =>
  noteProgress(db, { done: 1 }, progressDraft(within(run, { type: 'run.progress', done: 1 })));
const finish = (db, run) =>
  finishRun(db, finishDraft(writer, run, { status: 'success' }, new Date()), { fingerprint: 'f' });
const cancel = async (db, run) =>
  requestCancels(db, writer, [run, ...(await readRunningBelow(db, run.run_id, 1000))], {}, 60, run.run_id);

/** Each is about one running run, which has one running child. */
const STATEMENTS = {
  "a child's start": (db, run) => start(db, 1, { parent_run_id: run.run_id }),
  'a step': (db, run) => write(db, [step(run)]),
  'an event that names it': (db, run) => write(db, [draftOf(within(run, { type: 'app', name: 'n' }))]),
  'a signal': (db, run) => write(db, [draftOf(within(run, { type: 'run.signal', name: 'n' }))]),
  'progress, and the sending of its event': async (db, run) => {
    await progress(db, run);
    await db.query('update runfeed.long_runs set progress_due_at = now() where run_id = $1', [run.run_id]);
    await sendDueProgress(db, workspaceId, [run.run_id]);
  },
  'native frames': (db, run) => storeFrames(db, run.run_id, [frame(0)]),
  'the poll for frames': (db, run) => readNewNativeFrames(db, [{ runId: run.run_id, after: PARTS - 1 }]),
  'a renewal by deltas': (db, run) => renewRuns(db, [run.run_id]),
  'a new text channel': (db, run) => addChannels(db, [{ run_id: run.run_id, channels: ['text'] }]),
  'lost text': (db, run) => markTextLost(db, run.run_id),
  'the read before a write': (db, run) => readLongRun(db, workspaceId, WHOLE_LOG, run.run_id),
  'the read before the first deltas': (db, run) => readStreamedRuns(db, [{ workspaceId, runId: run.run_id }]),
  'a page of steps': (db, run) => readRunPart(db, 'steps', run.run_id, -1, 100),
  'a page of native frames': (db, run) => readRunPart(db, 'native', run.run_id, -1, 100),
  'a page of canonical events': (db, run) => readRunPart(db, 'canonical', run.run_id, -1, 100),
  'a snapshot': (db, run) =>
    readThread(db, workspaceId, viewOf(RUNFEED_ITSELF, { run_id: [run.run_id] }), RUNFEED_ITSELF),
  'a wait and a take': async (db, run) => {
    await letRunWait(db, run.run_id, 60);
    await keepClaims(db, workspaceId, ['claim'], 60);
    await takeRun(db, run.run_id, { started_at: new Date().toISOString() });
  },
  'its retry': async (db, run) => {
    await start(db, 1, { parent_run_id: run.run_id, attempt: 2 });
    await finish(db, run);
    await cancel(db, await readRunningRetry(db, run.run_id));
  },
  'a cancel': cancel,
  'a finish and its seal': async (db, run) => {
    await finish(db, run);
    await sealRun(db, await readSealInput(db, run.run_id, 1e6), [
      [draftOf(within(run, { type: 'canonical.complete' }))],
    ]);
  },
  'its deletion and cleanup': async (db, run) => {
    await db.query('delete from runfeed.runs where run_id = $1', [run.run_id]);
    await purgeDeletedRuns(
      db,
      (await readDeletedRuns(db, workspaceId)).map(({ id }) => id),
    );
  },
};

async function withChild(db) {
  const [run] = await start(db, 1);
  await start(db, 1, { parent_run_id: run.run_id });
  return run;
}

/** These read or remove all that a run has stored, so their work grows with it. */
const OF_ALL_PARTS = ['a snapshot', 'a finish and its seal', 'its deletion and cleanup'];

async function withParts(db) {
  const run = await withChild(db);
  const places = range(1, PARTS);
  await storeFrames(db, run.run_id, places.map(frame));
  await write(
    db,
    places.flatMap((n) => [step(run, n), draftOf(within(run, { type: 'app', name: 'n' }))]),
  );
  await db.query(`insert into runfeed.canonical_events select $1, unnest($2::int[]), '{}'`, [run.run_id, places]);
  return run;
}

const STATISTICS = {
  'were never gathered': async () => {},
  'date from empty tables': (db) => db.query('vacuum analyze'),
  'date from a moment with many finished runs and none running': async (db) => {
    await start(db, 1000);
    await db.query(
      `update runfeed.long_runs set running = false; update runfeed.runs set status = 'success', ended_at = now()`,
    );
    await db.query('vacuum analyze');
  },
};

const READ = `select sum(pg_stat_get_xact_tuples_returned(oid))::int as rows, sum(pg_stat_get_xact_blocks_fetched(oid))::int as pages
  from pg_class where relnamespace = 'runfeed'::regnamespace`;

describe.each(Object.keys(STATISTICS))('with statistics that %s', (statistics) => {
  let history, client;
  const db = {
    async query(sql, values, { first = [] } = {}) {
      for (const each of [first].flat()) await client.query(each.sql, each.values);
      return (await client.query(sql, values)).rows;
    },
  };

  async function costOf(work) {
    await db.query('begin');
    try {
      const [before] = await db.query(READ);
      await work();
      const [after] = await db.query(READ);
      return { rows: after.rows - before.rows, pages: after.pages - before.pages };
    } finally {
      await db.query('commit');
    }
  }

  beforeAll(async () => {
    history = await History.open([workspaceId]);
    client = await history.connect();
    for (const table of ['runs', 'events', 'background_jobs', ...RUN_TABLES])
      await db.query(`alter table runfeed.${table} set (autovacuum_enabled = off)`);
    await STATISTICS[statistics](db);
    // Functions make their plans now, and keep them.
    await db.query('begin');
    for (const statement of Object.values(STATEMENTS)) await statement(db, await withChild(db));
    await db.query('rollback');
    for (const _ of range(1, BYSTANDERS / 1000))
      await start(db, 1000, { parent_run_id: (await start(db, 1))[0].run_id });
  });
  afterAll(() => client.end().then(() => history.close()));

  test.each(Object.keys(STATEMENTS))(`%s reads under 200 rows beside ${BYSTANDERS} running runs`, async (name) => {
    const run = await withChild(db);
    const { rows, pages } = await costOf(() => STATEMENTS[name](db, run));
    expect([pages > 0, rows]).toEqual([true, Math.min(rows, 199)]);
  });

  test.each(Object.keys(STATEMENTS).filter((name) => !OF_ALL_PARTS.includes(name)))(
    `%s reads under 200 rows of a run with ${PARTS} of each part`,
    async (name) => {
      const run = await withParts(db);
      expect((await costOf(() => STATEMENTS[name](db, run))).rows).toBeLessThan(200);
    },
  );

  test.each([
    ['the sweep for due runs', () => readDueRuns(db, 100, 30)],
    ['a welcome', () => readRunningRuns(db, [workspaceId], { limit: 5000 })],
  ])('%s reads each running run about once', async (_name, read) => {
    expect((await costOf(read)).rows).toBeLessThan(2 * BYSTANDERS);
  });

  test.each([
    ['a cancel', cancel],
    ['a finish', finish],
  ])('%s of a run with 1,000 children costs about ten times that of one with 100', async (_name, end) => {
    const pages = [];
    for (const children of [100, 1000]) {
      const [run] = await start(db, 1);
      await start(db, children, { parent_run_id: run.run_id });
      pages.push((await costOf(() => end(db, run))).pages);
    }
    expect(pages[1]).toBeLessThan(13 * pages[0]);
    expect(pages[1]).toBeLessThan(150 * 1000);
  });
});
