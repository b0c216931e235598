// The steps that docs/deploy/stores.md gives for an upgrade of a database that is published as a whole.
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { migrate } from '#postgres';
import { createDatabase, sql } from '../harness/database.js';
import { ScratchServer, waitFor } from '../harness/index.js';
import { readFixture, restore } from '../release/fixture.js';
import { RELEASES } from '../release/releases.js';
import { loggedTables, LogicalSubscriber, logOf, publishAll, REPLICATING } from './logical-subscriber.js';

let publisher;
beforeAll(async () => {
  publisher = await ScratchServer.postgres({ settings: REPLICATING });
});
afterAll(() => publisher?.remove());

/** A published database with a release's rows, and its subscriber. */
async function replicated(format) {
  const [server, { url }] = await Promise.all([
    ScratchServer.postgres({ settings: REPLICATING }),
    createDatabase(publisher.url),
  ]);
  onTestFinished(() => server.remove());
  await restore(url, (await readFixture(format, 'http://127.0.0.1:1')).dumped);
  await publishAll(url);
  // A change to a subscription restarts its worker. The new one may come before the old has left, and then tries again.
  const errors = async () =>
    (await logOf(server)).filter((line) => /ERROR(?!: +replication (origin|slot) .* active for PID)/.test(line));
  return { url, errors, subscriber: await LogicalSubscriber.start(server, url) };
}

test.each(RELEASES)("from format $format, the steps keep the application's table replicating", async ({ format }) => {
  const { url, errors, subscriber } = await replicated(format);

  await sql(url, 'create publication application for table public.orders');
  await subscriber.caughtUp();
  await subscriber.sql(`alter subscription ${subscriber.name} set publication application`);
  await subscriber.getsNewOrder();

  await migrate(url);
  await subscriber.getsNewOrder();

  await subscriber.sql('drop schema if exists runfeed cascade');
  await subscriber.copySchema('--schema=runfeed');
  await subscriber.caughtUp();
  await subscriber.sql(`alter subscription ${subscriber.name} set publication everything`);
  await subscriber.copied();

  await sql(
    url,
    `select runfeed.emit(min(workspace_id), '{"name": "upgraded"}'::json) from runfeed.logs where workspace_id <> '_system'`,
  );
  await subscriber.getsNewOrder();
  await subscriber.hasSame(await loggedTables(url));
  expect(await errors()).toEqual([]);
});

test("without the steps, the upgrade stalls the application's table too", async () => {
  const { url, errors, subscriber } = await replicated(RELEASES.at(-1).format);
  await migrate(url);
  await sql(url, 'insert into public.orders default values');

  const before = (await errors()).length;
  await waitFor('the subscriber to fail, and to fail again', async () => (await errors()).length > before + 1);
  expect((await errors()).at(-1)).toContain('logical replication target relation "runfeed.');
  expect(await subscriber.sql('select from public.orders')).toEqual([]);
});
