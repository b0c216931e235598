import { expect, onTestFinished, test } from 'vitest';
import { append, RUN_ROW } from '#log';
import { COLUMNS, envelopeOfRow, FIELD_LIST, finishInput, runDraft, runOf, WHOLE_LOG } from '#protocol';
import { noteProgress, requestCancels } from '../../libs/long-runs/src/control/control-store.js';
import { finishDraft, progressDraft, withinRun } from '../../libs/long-runs/src/run-life.js';
import { finishRun, readLongRun } from '../../libs/long-runs/src/run-store.js';
import { awkwardRun, awkwardText } from '../harness/random-runs.js';
import { withSeed } from '../harness/random.js';
import { range } from '../harness/vitest.js';
import { History, principalOf } from '../stats/history.js';

const writerOf = (name) => ({ principal: principalOf('shop', name), workspaceId: 'shop' });

async function open() {
  const history = await History.open(['shop']);
  onTestFinished(() => history.close());
  const { db } = history;
  const read = async (run) => (await readLongRun(db, 'shop', WHOLE_LOG, run.run_id)).run;
  const report = (run, progress) =>
    noteProgress(
      db,
      progress,
      progressDraft({ ...withinRun(writerOf().principal, run), type: 'run.progress', ...progress }),
    );
  return { history, db, read, report };
}

test("a run's columns give back its latest event byte for byte, and every field has been among them", () =>
  withSeed(async (random) => {
    const { history, db, read, report } = await open();
    const [{ run_id: parent }] = await history.write('shop', [{}]);
    const drafts = range(1, 300).map(() =>
      runDraft(writerOf(), { ...awkwardRun(random), parent_run_id: random.pick([parent, undefined]) }),
    );
    const [{ envelopes }] = await append(db, [{ workspaceId: 'shop', drafts, claims: [] }], true);
    const running = envelopes.map((text) => JSON.parse(text)).filter(({ entry }) => entry.status === 'running');
    for (const run of running.slice(0, 30)) {
      if (random.chance(0.7)) await report(run, { done: random.next(), message: awkwardText(random) });
      if (random.chance(0.7)) await requestCancels(db, writerOf(), [run], { reason: awkwardText(random) }, 60, null);
      const finish = finishInput.strip().parse(awkwardRun(random, 'error'));
      const final = finishDraft(writerOf(random.pick(['admin', 'other'])), await read(run), finish, new Date());
      expect(await finishRun(db, final, { fingerprint: 'f' })).toBe('finished');
    }

    const rows = await db.query(`select ${RUN_ROW} as run, started_at, ended_at,
      (select envelope from runfeed.events where (workspace_id, seq) = (runs.workspace_id, runs.seq)) from runfeed.runs`);
    expect(rows.map(({ run }) => envelopeOfRow(run))).toEqual(rows.map(({ envelope }) => envelope));
    const shown = rows.map(({ envelope }) => runOf(JSON.parse(envelope)));
    expect(rows.map((row) => [row.started_at.toISOString(), row.ended_at?.toISOString()])).toEqual(
      shown.map((run) => [run.started_at, run.ended_at]),
    );
    const unseen = FIELD_LIST.filter(
      ({ of, name }) => of && !rows.some(({ envelope }) => envelope.includes(`"${name}":`)),
    );
    expect(unseen, 'Give awkwardRun a value for each.').toEqual([]);
  }));

test('a finish that was drafted before the latest progress is drafted again, and no more progress gets in between', async () => {
  const { history, db, read, report } = await open();
  const [run] = await history.write('shop', [{ status: 'running' }]);
  const finish = (drafted) =>
    finishRun(db, finishDraft(writerOf(), drafted, { status: 'success' }, new Date()), { fingerprint: 'f' });
  await report(run, { done: 1 });
  expect(await finish(run)).toBe('outdated');
  const latest = await read(run);
  expect(await report(run, { done: 2 })).toBeNull();
  expect(await finish(latest)).toBe('finished');
  expect(await read(run)).toMatchObject({ progress: { done: 1 }, entry: { status: 'success' } });
});

test('the type draft has the columns of the table of fields in their order, and takes more while a process runs', async () => {
  const { history, db } = await open();
  const rows = await db.query(
    `select attname from pg_attribute where attrelid = 'runfeed.draft'::regclass order by attnum offset 6`,
  );
  expect(rows.map(({ attname }) => attname)).toEqual(COLUMNS.map(({ column }) => column));
  await history.write('shop', [{}]);
  await db.query('alter type runfeed.draft add attribute newer text');
  expect(await history.write('shop', [{ name: 'after' }])).toMatchObject([{ name: 'after' }]);
});
