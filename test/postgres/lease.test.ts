import { afterAll, beforeAll, expect, test } from 'vitest';
import { lease, whileRenewing } from '#postgres';
import { cloneDatabase, sql } from '../harness/database.js';
import { waitFor } from '../harness/index.js';
import { range } from '../harness/vitest.js';

let database;
const query = (text, values) => sql(database.url, text, values);

beforeAll(async () => {
  database = await cloneDatabase(process.env.DATABASE_URL, process.env.TEST_TEMPLATE_DATABASE);
  await query(`create table work (id serial primary key, due_at timestamptz not null default now(),
    lease_token uuid not null default gen_random_uuid(), leased_at timestamptz, leased_until timestamptz)`);
});

afterAll(() => database.drop());

/** Each change gives the row's token, or `undefined` if it was refused. */
async function newRow() {
  const [{ id }] = await query('insert into work default values returning id');
  const change = async (set, when, values = []) =>
    (await query(`update work set ${set} where id = $1 and ${when} returning lease_token`, [id, ...values]))[0]
      ?.lease_token;
  return {
    take: (seconds) => change(lease.take(seconds), lease.isDue),
    renew: (token, seconds) => change(lease.renew(seconds), lease.isHeld('$2'), [token]),
    release: (token, rest) => change(lease.release(rest), lease.isHeld('$2'), [token]),
    dueIn: (seconds) => change(lease.dueIn(seconds), 'true'),
    isOpen: async () => (await query(`select ${lease.isOpen} as open from work where id = $1`, [id]))[0].open,
  };
}

test('of many that take a row at once, one gets it', async () => {
  const row = await newRow();
  expect(await row.isOpen()).toBe(false);
  const tokens = await Promise.all(range(1, 8).map(() => row.take(60)));
  expect([tokens.filter(Boolean).length, await row.isOpen()]).toEqual([1, true]);
});

test('a lease that ran out can be renewed until it is taken over, and then changes nothing', async () => {
  const row = await newRow();
  const first = await row.take(0);
  expect(await row.isOpen()).toBe(false);
  expect([await row.renew(first, 60), await row.take(60)]).toEqual([first, undefined]);

  await row.renew(first, 0);
  const second = await row.take(60);
  expect([await row.renew(first, 0), await row.release(first), await row.isOpen()]).toEqual([
    undefined,
    undefined,
    true,
  ]);
  expect(await row.renew(second, 60)).toBe(second);
});

test('a release counts once, and the row is due again after its rest', async () => {
  const row = await newRow();
  expect(await row.release(await row.take(60))).toBeDefined();
  const token = await row.take(60);
  expect(await row.release(token, 60)).toBeDefined();
  expect([await row.release(token), await row.isOpen(), await row.take(60)]).toEqual([undefined, false, undefined]);
});

test('moving the due time leaves the lease as it is', async () => {
  const row = await newRow();
  const token = await row.take(60);
  expect([await row.dueIn(0), await row.isOpen()]).toEqual([token, true]);
});

test('work keeps its lease through a failed renewal, and is told once the lease is lost', async () => {
  const row = await newRow();
  const token = await row.take(0);
  let tries = 0;
  const renew = async () => {
    if (++tries === 1) throw new Error('An outage');
    return Boolean(await row.renew(token, 60));
  };
  await whileRenewing(0.2, renew, async (lost) => {
    await waitFor('a renewal', row.isOpen);
    expect(lost.aborted).toBe(false);
    await row.release(token);
    await waitFor('the loss', () => lost.aborted);
  });
});
