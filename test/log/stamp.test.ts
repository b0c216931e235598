// What a relay's pass takes from the outbox, keeps in the ledger, and is given to publish.
import { randomUUID } from 'node:crypto';
import { beforeEach, expect, onTestFinished, test } from 'vitest';
import { append, readLedger, readLog, stamp } from '#log';
import { runDraft, WHOLE_LOG } from '#protocol';
import { readMoves } from '../../libs/log/src/ledger/ledger.js';
import { readRanges } from '../../libs/log/src/read/read-log.js';
import { History, principalOf } from '../stats/history.js';

const BATCH = { events: 1000, bytes: 2 ** 21 };

let db, start;

beforeEach(async () => {
  const history = await History.open(['a', 'b', 'c']);
  onTestFinished(() => history.close());
  ({ db } = history);
  start = await stamp(db, BATCH);
});

/** One commit, of so many runs for each workspace. Gives each one's envelopes. */
async function commit(counts, fields = {}) {
  const requests = Object.entries(counts).map(([workspaceId, length]) => {
    const writer = { principal: principalOf(workspaceId), workspaceId };
    const drafts = Array.from({ length }, () => runDraft(writer, { status: 'success', ...fields }));
    return { workspaceId, drafts, claims: [] };
  });
  const outcomes = await append(db, requests, true);
  return Object.fromEntries(requests.map(({ workspaceId }, index) => [workspaceId, outcomes[index].envelopes]));
}

const byWorkspace = ({ pointer, envelopes }, workspaceId) =>
  envelopes.filter((_, index) => pointer.spans[index].workspaceId === workspaceId).flat();

test('a commit is one row of the outbox, and a pass one row of the ledger, whose events come with the stamp', async () => {
  const [first, second] = [await commit({ a: 2, b: 1, c: 3 }), await commit({ a: 1, c: 1 })];
  expect(await db.query('select events from runfeed.outbox order by id')).toEqual([{ events: 6 }, { events: 2 }]);

  const { part, head } = await stamp(db, BATCH);
  expect(await db.query('select events from runfeed.ledger where last_position > $1', [start.head])).toEqual([
    { events: 8 },
  ]);
  expect(part.pointer).toMatchObject({ after: start.head, last: head });
  for (const id of 'abc') expect(byWorkspace(part, id)).toEqual([...first[id], ...(second[id] ?? [])]);
  expect(await readLedger(db, start.epoch, start.head, BATCH)).toEqual(part);
});

test('the feed of all workspaces has the positions that Redis is given, in any window and either direction', async () => {
  const published = [];
  for (let pass = 0; pass < 2; pass++) {
    await commit({ a: 2, b: 1 }).then(() => commit({ c: 2, a: 1 }));
    published.push(...(await stamp(db, BATCH)).part.envelopes.flat().map((text) => JSON.parse(text).id));
  }
  for (let from = 0; from < published.length; from++) {
    for (const [to, newestFirst] of [from + 1, from + 4, 12].flatMap((to) => [
      [to, false],
      [to, true],
    ])) {
      const window = { after: start.head + from, until: start.head + to, newestFirst };
      const { entries } = await readLog(db, { workspaceId: null, view: WHOLE_LOG, limit: 3, maxBytes: 1e6, ...window });
      const expected = published.map((id, index) => [start.head + index + 1, id]).slice(from, to);
      expect(entries.map(({ cursor, envelope }) => [cursor, JSON.parse(envelope).id])).toEqual(
        (newestFirst ? expected.toReversed() : expected).slice(0, 3),
      );
    }
  }
});

test("a gateway's poll of the ledger takes whole passes", async () => {
  const { a, b } = await commit({ a: 2, b: 1 });
  const { head } = await stamp(db, BATCH);
  await commit({ c: 5 }).then(() => stamp(db, BATCH));
  const { through, heads } = await readMoves(db, start.head, 1);
  const last = (envelopes) => JSON.parse(envelopes.at(-1)).seq;
  expect({ through, ...Object.fromEntries(heads) }).toEqual({ through: head, a: last(a), b: last(b) });
});

test("a reply that might not fit in a socket's buffers has no events, as the ledger's head is locked until it is sent", async () => {
  const { a } = await commit({ a: 1 }, { error: 'x'.repeat(30_000) });
  expect(await stamp(db, BATCH)).toMatchObject({ stamped: 1, part: undefined });
  expect((await readLedger(db, start.epoch, start.head, BATCH)).envelopes).toEqual([a]);
});

test('a span of over 1 MiB is left to PostgreSQL, which gives it in pieces, and the rest of its pass is not', async () => {
  const { a, b } = await commit({ a: 20, b: 2 }, { error: 'x'.repeat(60_000) });
  await stamp(db, BATCH);
  const part = await readLedger(db, start.epoch, start.head, BATCH);
  expect([byWorkspace(part, 'a'), byWorkspace(part, 'b')]).toEqual([[], b]);
  const [{ envelopes }] = await readRanges(db, [{ workspaceId: 'a', after: JSON.parse(a[0]).seq - 1, count: 20 }]);
  expect(envelopes).toEqual(a.slice(0, 5));
});

test('while one relay stamps, another stands by, until the first has been silent for a moment', async () => {
  const [first, second] = [randomUUID(), randomUUID()];
  // The time of the last stamp is set in the same transaction, so a slow machine does not let the lease run out.
  const lastStamped = (ago) => ({
    first: { sql: 'update runfeed.ledger_head set relay_stamped_at = clock_timestamp() - $1::interval', values: [ago] },
  });
  const pass = async (relay, ago) => {
    await commit({ a: 1 });
    return stamp({ query: (sql, values) => db.query(sql, values, lastStamped(ago)) }, BATCH, relay);
  };
  expect(await pass(first, '0')).toMatchObject({ stamped: 1, standbyMs: 0 });
  expect(await pass(second, '0')).toMatchObject({ stamped: 0, standbyMs: expect.toSatisfy((ms) => ms > 0) });
  expect(await pass(first, '0')).toMatchObject({ stamped: 2, standbyMs: 0 });
  expect(await pass(second, '301 ms')).toMatchObject({ stamped: 1, standbyMs: 0 });
  // After a failover, the last stamp may lie ahead of the new server's clock.
  expect(await pass(first, '-1 hour')).toMatchObject({ stamped: 1, standbyMs: 0 });
  // A relay that gives no id keeps nobody waiting.
  expect(await pass(undefined, '1 s')).toMatchObject({ stamped: 1 });
  expect(await pass(second, '0')).toMatchObject({ stamped: 1, standbyMs: 0 });
});
