import pg from 'pg';
import { expect, onTestFinished, test } from 'vitest';
import { Receiver, waitFor } from '../harness/index.js';
import { range } from '../harness/vitest.js';
import { useShop } from '../harness/shop.js';

const env = { RUNFEED_WEBHOOK_ALLOW_CIDRS: '127.0.0.1', RUNFEED_WEBHOOK_TIMEOUT_SECONDS: '60' };
const shop = await useShop({ roles: ['core', 'relay'], ownRedis: true, env });
const { deployment } = shop;

/** One character outside Latin-1 makes a string take two bytes for each. */
const wideText = (length) => '€'.padEnd(length, 'x');
const newWorkspace = (id) => deployment.operator.createWorkspace(id);
const until = (what, probe) => waitFor(what, probe, { intervalMs: 50 });

/** Starts the only worker, so that it finds whatever backlog the test has made. */
async function startWorker() {
  const worker = await deployment.add('worker', { NODE_OPTIONS: '--max-old-space-size=256' });
  onTestFinished(() => worker.kill());
  return worker;
}

async function startReceiver(answer) {
  const receiver = await Receiver.start(answer);
  onTestFinished(async () => {
    receiver.close();
    await deployment.sql('delete from runfeed.subscriptions');
  });
  return receiver;
}

async function addWebhook(admin, url) {
  const reply = await admin.post('/v1/webhooks', { url });
  expect(reply.status, reply.text).toBe(201);
  return reply.body;
}

/** Makes one workspace's changes to `runfeed.events` fail, until the test ends or the returned function is called. */
async function failOn(change, workspace, errcode) {
  await deployment.sql(`
    create function fail() returns trigger language plpgsql as $$ begin raise 'planted' using errcode = '${errcode}'; end $$;
    create trigger fail before ${change} on runfeed.events for each row
      when (${change === 'delete' ? 'old' : 'new'}.workspace_id = '${workspace}') execute function fail()`);
  const repair = () => deployment.sql('drop function if exists fail cascade');
  onTestFinished(repair);
  return repair;
}

test("one workspace's long jobs leave slots for another's, and all run in the end", async () => {
  const gate = new pg.Client(shop.url);
  await gate.connect();
  onTestFinished(() => gate.end());
  await gate.query('select pg_advisory_lock(1)');
  const [greedy, other] = [await shop.workspace(), await shop.workspace()];
  const runIds = [];
  for (const name of ['a', 'b']) {
    await greedy.save(name, 'select pg_advisory_xact_lock_shared(1)::text as gate');
    await greedy.schedule(name);
    for (const _ of range(1, 3)) runIds.push(await greedy.start(name));
  }
  await startWorker();
  await until('the long exports to run', async () => (await shop.sessions()).length >= 2);

  await other.save('one', 'select 1 as n');
  expect(await other.exported('one')).toMatchObject({ status: 'success' });
  await gate.query('select pg_advisory_unlock(1)');
  for (const id of runIds) expect(await greedy.runOf(id)).toMatchObject({ status: 'success' });
});

test('workspaces take turns at having their runs abandoned and sealed', async () => {
  const [greedy, other] = [await newWorkspace(), await newWorkspace()];
  const silent = (count) => range(1, count).map(() => ({ status: 'running', timeout_seconds: 0.1 }));
  await greedy.record(silent(1000));
  await other.record(silent(10));
  const count = async (text, values) => (await deployment.sql(text, values)).length;
  const notTimedOut = 'select from runfeed.long_runs where running and deadline_at > now()';
  await until('the timeouts', async () => (await count(notTimedOut)) === 0);
  await startWorker();

  const ofType = 'select ts from runfeed.events where workspace_id = $1 and type = $2';
  await until('the seals', async () => (await count(ofType, [other.workspace, 'canonical.complete'])) === 10);
  const earlier = `${ofType} and ts < all (select max(ts) from runfeed.events where workspace_id = $3 and type = $2)`;
  expect(await count(earlier, [greedy.workspace, 'run.finished', other.workspace])).toBeLessThan(100);
  onTestFinished(() => deployment.sql('delete from runfeed.runs; delete from runfeed.background_jobs'));
});

test('a thousand hanging webhooks with large events neither fill the heap nor keep another workspace waiting', async () => {
  const receiver = await startReceiver(({ path }) => (path === '/hang' ? undefined : 200));
  const [greedy, other] = [await newWorkspace(), await newWorkspace()];
  await addWebhook(other, receiver.url);
  for (const _ of range(1, 100)) await Promise.all(range(1, 10).map(() => addWebhook(greedy, `${receiver.url}/hang`)));
  await greedy.emit(range(1, 4).map(() => ({ name: 'large', data: wideText(60_000) })));
  const worker = await startWorker();
  const notDispatched = `select from runfeed.subscriptions where workspace_id = $1 and due_at < now() - interval '1s'`;
  await until('their turns', async () => receiver.requests.length >= 20);
  await until('their dispatch', async () => (await deployment.sql(notDispatched, [greedy.workspace])).length === 0);

  const event = await other.emit();
  await until('the delivery', () => receiver.events.length > 0 || worker.exit);
  expect(worker.exit).toBeUndefined();
  expect(receiver.events).toEqual([event]);
});

test('a scan reads large filters in pages, and reaches the last webhook', async () => {
  const receiver = await startReceiver();
  const admin = await newWorkspace();
  const { id } = await addWebhook(admin, receiver.url);
  // The first release accepted filters of this size.
  const values = range(1, 100).map((n) => `${n}${wideText(190)}`);
  const filter = Object.fromEntries(['name', 'kind', 'query', 'thread_id'].map((name) => [name, values]));
  await deployment.sql(
    `insert into runfeed.subscriptions (id, workspace_id, key_workspace_id, key_name, url, filter, secret, cursor, owed_seq,
       kind, origin, header_names, batch_size, format)
     select lpad(n::text, 32, '0')::uuid, workspace_id, key_workspace_id, key_name, url, $2, secret, cursor, owed_seq,
       kind, origin, header_names, batch_size, format
     from runfeed.subscriptions, generate_series(1, 1200) n where id = $1`,
    [id, filter],
  );
  await deployment.sql('update runfeed.subscriptions set owed_seq = cursor');
  const event = await admin.emit();
  const worker = await startWorker();
  await until('the delivery', () => receiver.events.length > 0 || worker.exit);
  expect(worker.exit).toBeUndefined();
  expect(receiver.events).toEqual([event]);
});

test('the largest runs are sealed without entering the main heap', async () => {
  const admin = await newWorkspace();
  const runs = await Promise.all(range(1, 3).map(() => admin.start()));
  for (const run of runs) await run.native([{ type: 'unknown', text: wideText(1_000_000) }]);
  await deployment.sql(`
    insert into runfeed.native_frames
    select (jsonb_populate_record(f, jsonb_build_object('seq', n, 'arrival', n + 1))).*
    from runfeed.native_frames f, generate_series(1, 31) n;
    update runfeed.long_runs set native_count = 32, native_max_seq = 31, native_bytes = 32 * native_bytes where native_count = 1`);
  for (const run of runs) await run.finish();
  const worker = await startWorker();
  const sealed = async () => (await deployment.sql('select from runfeed.background_jobs')).length === 0;
  // This translates some 100 MB, beside whatever other tests are running.
  await waitFor('the seals', async () => worker.exit ?? (await sealed()), { intervalMs: 50, timeoutMs: 100_000 });
  expect(worker.exit).toBeUndefined();
  for (const run of runs) expect((await run.sealed()).seal.watermark.frames).toBe(32);
  expect(await worker.metric('nodejs_heap_size_total_bytes')).toBeLessThan(150e6);
});

test("a fault in one workspace's retention does not stop another's", async () => {
  const [broken, other] = [await newWorkspace('a-broken'), await newWorkspace()];
  await failOn('delete', broken.workspace, 'P0001');
  for (const { workspace } of [broken, other]) {
    const body = { event_retention_seconds: 1 };
    expect((await deployment.operator.request('PUT', `/v1/workspaces/${workspace}/limits`, { body })).status).toBe(200);
  }
  const worker = await startWorker();
  await until('its events to go', async () => (await deployment.committed(other.workspace)).length === 0);
  await until('the fault to be counted', () => worker.metric('runfeed_job_failures_total', { queue: 'retention' }));
});

test("a lock timeout in one workspace holds up no other's staged rows", async () => {
  const [locked, other] = [await newWorkspace('a-locked'), await newWorkspace()];
  const repair = await failOn('insert', locked.workspace, '55P03');
  for (const { workspace } of [locked, other])
    await deployment.sql(`select runfeed.emit($1, '{"name": "x"}')`, [workspace]);
  await until('the other row', async () => (await other.readLog()).length === 1);
  await repair();
  await until('the locked row', async () => (await locked.readLog()).length === 1);
});

test('while Redis is away, the upkeep of the queues fails and does not hang', async () => {
  const worker = await startWorker();
  const run = await (await newWorkspace()).start();
  await run.finish();
  await run.sealed();
  await deployment.ownRedis.stop();
  const failures = () => worker.metric('runfeed_loop_failures_total', { loop: 'Keeping up the job queues' });
  await until('two failed passes', async () => (await failures()) >= 2);
});
