import { expect, onTestFinished, test } from 'vitest';
import { BY_KEY, Database } from '#postgres';
import { cloneDatabase } from '../harness/database.js';

test("a tenant's read runs under its own settings, and still under the limits of all reads", async () => {
  const { url, drop } = await cloneDatabase(process.env.DATABASE_URL, process.env.TEST_TEMPLATE_DATABASE);
  const database = new Database({ DATABASE_URL: url, RUNFEED_DATABASE_READERS: 1 });
  onTestFinished(() => database.onApplicationShutdown().then(drop));
  const sql = `select current_setting('enable_bitmapscan') as bitmaps, current_setting('transaction_read_only') as "readOnly"`;
  const reader = database.readerFor('shop');
  expect(await reader.query(sql, [], { first: BY_KEY })).toEqual([{ bitmaps: 'off', readOnly: 'on' }]);
  expect(await reader.query(sql)).toEqual([{ bitmaps: 'on', readOnly: 'on' }]);
});
