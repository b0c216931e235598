// What counts as a loss of commits, and what the log's own upkeep makes of a gap. No process of Runfeed runs here.
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { append, forceRecovery, readBounds, readEpoch, stamp } from '#log';
import { DatabaseUnavailable, Pool } from '#postgres';
import { eventDraft, oldestSeqOf, RUNFEED_ITSELF } from '#protocol';
import { createWorkspace } from '../harness/edits.js';
import { eraseEvents } from '../../libs/log/src/retention/erase.js';
import { deleteDueEvents, expireEvents, markDueEvents, readDueEvents } from '../../libs/log/src/retention/expire.js';
import { postgresTool } from '../harness/backups.js';
import { createDatabase, createMigratedDatabase } from '../harness/database.js';
import { ScratchServer, sql, waitFor } from '../harness/index.js';

const BATCH = { events: 1000, bytes: 2 ** 21 };
let server;
beforeAll(async () => void (server = await ScratchServer.postgres()));
afterAll(() => server.remove());

function connect(url) {
  const db = new Pool(url, 4, 30_000);
  onTestFinished(() => db.end());
  const write = async (workspaceId = 'shop') => {
    const drafts = [eventDraft({ principal: RUNFEED_ITSELF, workspaceId }, { name: 'ping', visible_to: ['ann'] })];
    const [{ envelopes }] = await append(db, [{ workspaceId, drafts, claims: [] }], true);
    return JSON.parse(envelopes[0]).seq;
  };
  const create = (id) => createWorkspace(db, id);
  const types = async () =>
    (await sql(url, `select type from runfeed.events where workspace_id = 'shop' order by seq`)).map(
      ({ type }) => type,
    );
  const bounds = async () => (await readBounds(db, ['shop']))[0];
  return { url, db, write, create, types, bounds };
}

async function shop() {
  const { url, name } = await createMigratedDatabase(server.url);
  const log = connect(url);
  await log.create('shop');
  expect(await log.write()).toBe(2);
  return { ...log, name };
}

const onceBack = (work) => waitFor('PostgreSQL', () => work().catch(() => undefined));

test('a restart, a rewrite of the tables and a new name change nothing', async () => {
  const { url, name, db, write } = await shop();
  const epoch = await readEpoch(db);
  await sql(url, 'vacuum (full, freeze)');
  expect(await write()).toBe(3);
  await server.stop();
  await server.start();
  await sql(server.url, `alter database ${name} rename to renamed`);
  const renamed = connect(url.replace(name, 'renamed'));
  expect([await renamed.write(), await readEpoch(renamed.db)]).toEqual([4, epoch]);
});

test('a crash looks like a restored snapshot, so it costs one jump, however many writers meet it', async () => {
  const { write, types } = await shop();
  process.kill(server.pid, 'SIGQUIT');
  await server.stop();
  await server.start();
  const written = await Promise.all([1, 2, 3, 4].map(() => onceBack(write)));
  expect(Math.min(...written)).toBeGreaterThan(1e15);
  expect(await types()).toEqual(['workspace.created', 'app', 'log.recovered', 'app', 'app', 'app', 'app']);
});

test.for([
  ['a write', ({ write }) => write()],
  ['a stamp', async ({ db }) => (await stamp(db, BATCH)).head],
  ['a new workspace', async ({ create, db }) => (await create('new'), (await readBounds(db, ['new']))[0].floor)],
  ['a read', async ({ bounds }) => (await bounds()).head],
])('%s that is the first to meet a copy of the database recovers it', async ([, act]) => {
  const { url, name } = await createMigratedDatabase(server.url);
  const db = new Pool(url, 1, 30_000);
  await createWorkspace(db, 'shop').finally(() => db.end());
  expect(await act(connect((await createDatabase(server.url, name)).url))).toBeGreaterThan(1e15);
});

test('nothing is written into a restore that is under way, and a second restore of the dump jumps further', async () => {
  const file = join(server.dataDir, 'dump');
  await postgresTool('pg_dump', '--format=custom', '--file', file, (await shop()).url);
  let highest = 2;
  for (let restores = 0; restores < 2; restores++) {
    const { url, write, bounds } = connect((await createDatabase(server.url)).url);
    await postgresTool('pg_restore', '--section=pre-data', '--section=data', '--dbname', url, file);
    await expect(write()).rejects.toThrow(DatabaseUnavailable);
    await postgresTool('pg_restore', '--section=post-data', '--dbname', url, file);
    const seq = await write();
    expect([(await bounds()).gaps, seq - 2 > highest]).toEqual([[[2, seq - 2]], true]);
    highest = seq;
  }
  const entries = (await postgresTool('pg_restore', '--list', file)).trim().split('\n');
  expect(entries.findLast((entry) => !entry.includes(' ACL '))).toContain('workspace_limits_workspace_id_fkey');
});

test('a server whose clock is behind the last jump still jumps forward', async () => {
  const { url, db, write } = await shop();
  await sql(url, `update runfeed.heads set head_seq = 5e15 where workspace_id = 'shop'`);
  await forceRecovery(db);
  expect(await write()).toBeGreaterThan(5e15 + 1e6);
});

test('an erasure reaches both sides of a gap', async () => {
  const { db, write, types } = await shop();
  await forceRecovery(db);
  await eraseEvents(db, 'shop', { subject: 'ann', through: await write() }, { save: async () => {} });
  expect(await types()).toEqual(['workspace.created', 'event.erased', 'log.recovered', 'event.erased']);
});

test.for([
  ['the deployment', (db) => expireEvents(db, 0, 5000)],
  [
    'a workspace',
    async (db) => {
      await db.query(`insert into runfeed.limits (workspace_id, version) values ('shop', 0) on conflict do nothing`);
      const events = await markDueEvents(db, 0, 5000);
      for (const due of await readDueEvents(db, 5000)) await deleteDueEvents(db, due);
      return events;
    },
  ],
])('the retention of %s passes a gap', async ([, expire]) => {
  const { db, write, types, bounds } = await shop();
  await stamp(db, BATCH);
  await forceRecovery(db);
  const last = await write();
  await stamp(db, BATCH);
  expect(await expire(db)).toBeLessThan(5);
  expect([await types(), oldestSeqOf(await bounds())]).toEqual([['log.recovered', 'app'], last - 1]);
  expect(await expire(db)).toBeLessThan(5);
  expect([await types(), (await bounds()).floor]).toEqual([[], last]);
  await forceRecovery(db);
  expect((await bounds()).gaps).toHaveLength(1);
});
