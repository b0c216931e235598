import { expect, onTestFinished, test } from 'vitest';
import { append, readBounds } from '#log';
import { migrate, Pool } from '#postgres';
import { auditDraft, RUNFEED_ITSELF, runDraft, runOf, WHOLE_LOG } from '#protocol';
import { readStats } from '#stats';
import { createWorkspace } from '../../libs/access/src/workspaces.js';
import { rotatePartitions } from '../../libs/log/src/history/partitions.js';
import { MIGRATIONS } from '../../libs/postgres/src/migrations/index.js';
import { foldRuns } from '../../libs/stats/src/rollups.js';
import { createDatabase } from '../harness/index.js';

const HOUR = 3_600_000;
const workspaceId = 'shop';

async function inFormat2() {
  const database = await createDatabase(process.env.DATABASE_URL);
  const db = new Pool(database.url, 1, 30_000);
  onTestFinished(() => db.end().then(database.drop));
  await migrate(
    database.url,
    MIGRATIONS.slice(
      0,
      MIGRATIONS.findIndex(({ name }) => name.startsWith('Outages')),
    ),
  );
  await db.query(
    `with made as (insert into runfeed.workspaces (id) values ('shop')) insert into runfeed.heads values ('shop')`,
  );
  return { db, upgrade: () => migrate(database.url) };
}

test('runs that format 2 stored with a wrong end get the right one, in their rows and in the rollups', async () => {
  const { db, upgrade } = await inFormat2();
  await rotatePartitions(db, 30 * 86_400);
  const now = Math.floor(Date.now() / HOUR) * HOUR;
  const record = async () => {
    const drafts = [
      { started_at: now - 5 * HOUR, duration_ms: 1 },
      { started_at: now - 5 * HOUR },
      { started_at: now - 5 * HOUR, visible_to: ['a', 'b'] },
      { started_at: now + 5 * HOUR, duration_ms: 1 },
    ].map(({ started_at, ...run }) =>
      runDraft(
        { principal: RUNFEED_ITSELF, workspaceId },
        { status: 'error', started_at: new Date(started_at).toISOString(), ...run },
      ),
    );
    await append(db, [{ workspaceId, drafts, claims: [] }], true);
    await db.query('select runfeed.stamp(1000, 1000000)');
  };
  await record();
  expect(await foldRuns(db, [workspaceId])).not.toEqual([]);
  await record();

  await upgrade();
  const rows = await db.query('select ended_at, envelope from runfeed.runs');
  expect(rows.map(({ ended_at }) => ended_at.toISOString())).toEqual(
    rows.map(({ envelope }) => runOf(JSON.parse(envelope)).ended_at),
  );
  const count = async (from, to) => {
    const window = { since: now + from * HOUR, until: now + to * HOUR };
    return (await readStats(db, { workspaceId, view: WHOLE_LOG, ...window, groupBy: [], limit: 0 })).total.count;
  };
  expect([await count(-8, -2), await count(-2, 2), await count(2, 8)]).toEqual([2, 6, 0]);
});

test('after "runfeed restored" of format 2, new workspaces still begin past every old cursor', async () => {
  const { db, upgrade } = await inFormat2();
  await db.query('select runfeed.start_epoch()');
  await upgrade();
  await createWorkspace(db, auditDraft('workspace.created', RUNFEED_ITSELF, 'new'));
  const [old, made] = await readBounds(db, [workspaceId, 'new']);
  expect([made.floor, old.floor > 1e15, old.gaps]).toEqual([old.floor, true, []]);
});
