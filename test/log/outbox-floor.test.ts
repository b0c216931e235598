// `stamp_outbox` reads the outbox from a floor. These tests show that the floor passes deleted rows, and never a live one.
import pg from 'pg';
import { beforeEach, expect, onTestFinished, test } from 'vitest';
import { stamp } from '#log';
import { runDraft } from '#protocol';
import { append } from '../../libs/log/src/write/append.js';
import { cloneDatabase } from '../harness/database.js';
import { waitFor } from '../harness/wait.js';

const BATCH = { events: 1000, bytes: 2 ** 21 };

let database, db;

async function connect() {
  const client = new pg.Client({ connectionString: database.url, types: { getTypeParser: parserOf } });
  await client.connect();
  onTestFinished(() => client.end());
  return { query: async (sql, values) => (await client.query(sql, values)).rows };
}
const parserOf = (oid) => (oid === pg.types.builtins.INT8 ? Number : pg.types.getTypeParser(oid));

function write(through, workspaceId) {
  const principal = { workspaceId, name: 'admin', role: 'admin', readOnly: false };
  const drafts = [runDraft({ principal, workspaceId }, { status: 'success' })];
  return append(through, [{ workspaceId, drafts, claims: [] }], true);
}

async function writeAndStamp() {
  await write(db, 'busy');
  expect(await stamp(db, BATCH)).toMatchObject({ stamped: 1, hasMore: false });
}

const floor = async () => (await db.query('select outbox_floor from runfeed.ledger_head'))[0].outbox_floor;

/** The floor waits for the transactions of the whole server, which other tests share. */
const raiseFloorTo = (id) => waitFor('the floor to rise', async () => (await writeAndStamp(), (await floor()) >= id));

beforeEach(async () => {
  database = await cloneDatabase(process.env.DATABASE_URL, process.env.TEST_TEMPLATE_DATABASE);
  onTestFinished(database.drop);
  db = await connect();
  await db.query(`insert into runfeed.workspaces (id) values ('busy'), ('slow');
    insert into runfeed.heads (workspace_id) values ('busy'), ('slow') on conflict do nothing`);
  await stamp(db, BATCH);
});

test('a row that commits long after later ones is still stamped', async () => {
  await raiseFloorTo(3);
  const slow = await connect();
  await slow.query('begin');
  await write(slow, 'slow');
  for (let pass = 0; pass < 10; pass++) await writeAndStamp();
  await slow.query('commit');
  expect(await stamp(db, BATCH)).toMatchObject({ stamped: 1 });
  expect(await db.query('select from runfeed.outbox')).toEqual([]);
});

test('a backlog that takes many passes is stamped whole', async () => {
  for (let count = 0; count < 12; count++) await write(db, 'busy');
  const passes = [];
  for (let pass = 0; pass < 5; pass++) passes.push(await stamp(db, { ...BATCH, events: 3 }));
  expect(passes.map(({ stamped }) => stamped)).toEqual([3, 3, 3, 3, 0]);
  expect(passes.map(({ hasMore }) => hasMore)).toEqual([true, true, true, false, false]);
});

test('under a held snapshot, a pass does not read the rows that earlier passes deleted', async () => {
  const holder = await connect();
  await holder.query('begin isolation level repeatable read; select from runfeed.heads');
  await db.query(`insert into runfeed.outbox (workspace_ids, first_seqs, last_seqs, events, bytes, created_at)
    select '{slow}', array[n], array[n], 1, 1, now() from generate_series(1, 30000) n`);
  while ((await stamp(db, BATCH)).hasMore);
  await raiseFloorTo(30_000);

  const pagesOf = async (sql) => {
    const [{ 'QUERY PLAN': plans }] = await db.query(`explain (analyze, buffers, format json) ${sql}`);
    return plans[0].Plan['Shared Hit Blocks'] + plans[0].Plan['Shared Read Blocks'];
  };
  await write(db, 'busy');
  const stamping = await pagesOf('select runfeed.stamp_outbox(1000, 100000)');
  expect(stamping).toBeLessThan((await pagesOf('select from runfeed.outbox order by id limit 1')) / 3);
});

test('the floor starts again in a copy of the database whose sequence was left behind', async () => {
  await raiseFloorTo(5);
  await db.query('alter sequence runfeed.outbox_id_seq restart');
  await writeAndStamp();
  await raiseFloorTo(1);
});
