import { mkdir, readdir, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import pg from 'pg';
import { expect, onTestFinished, test } from 'vitest';
import { waitFor } from '../harness/index.js';
import { expectProblem } from '../harness/vitest.js';
import { NEVER, useShop } from '../harness/shop.js';

const shop = await useShop({
  roles: ['core', 'worker', 'worker'],
  ownRedis: true,
  env: { RUNFEED_DRAIN_SECONDS: '0' },
});
const { deployment } = shop;

const filesIn = async (id) => (await readdir(join(shop.folder, id)).catch(() => [])).toSorted();
const schedules = async (id) =>
  (await deployment.sql('select from runfeed.exports where workspace_id = $1', [id])).length;

/** Its last row waits for the gate, when the rest is already written. */
const GATED = `select n, case when n = 5000 then pg_advisory_xact_lock_shared(1)::text end as gate from generate_series(1, 5000) n`;

async function closeGate() {
  const gate = new pg.Client(shop.url);
  await gate.connect();
  onTestFinished(() => gate.end());
  await gate.query('select pg_advisory_lock(1)');
  const waiting = async () =>
    (await gate.query(`select from pg_locks where locktype = 'advisory' and objid = 1 and not granted`)).rowCount;
  return { waiting, open: () => gate.query('select pg_advisory_unlock(1)') };
}

test('an export writes only where the operator allowed its workspace to', async () => {
  const { id, admin, operator, save, trySchedule, schedule, exported, start, runOf } = await shop.workspace();
  await save('one', 'select 1 as n');
  expectProblem(await admin.request('PUT', '/v1/destinations', { body: { destinations: ['any'] } }), 403, 'forbidden');
  for (const destination of ['other/x', `${id}x/y`, id, 's3://exports/x', `s3://elsewhere/${id}/x`]) {
    expectProblem(await trySchedule('one', { destination }), 403, 'forbidden');
  }
  const paths = [
    `${id}/../x`,
    `${id}/.x`,
    `${id}//x`,
    `${id}/a\\b`,
    `${id}/{nope}`,
    join(shop.folder, id, 'x'),
    `s3://exports/${id}/../x`,
  ];
  const wrong = [
    { cron: '* *' },
    { cron: '61 * * * *' },
    { cron: '0 0 30 2 *' },
    { timezone: 'Mars/Base' },
    { params: { n: 1 } },
    { key_name: 'nobody' },
  ];
  for (const fields of [...paths.map((destination) => ({ destination })), ...wrong]) {
    expectProblem(await trySchedule('one', fields), 400, 'validation_failed');
  }

  await Promise.all([id, 'outside'].map((name) => mkdir(join(shop.folder, name))));
  await symlink(join(shop.folder, 'outside'), join(shop.folder, id, 'link'));
  expect(await exported('one', { destination: `${id}/link/x` })).toMatchObject({ status: 'error', code: 'forbidden' });
  const { next_run_at } = await schedule('one', { cron: '30 2 29 2 *', timezone: 'Asia/Tokyo' });
  expect(next_run_at).toMatch(/-02-28T17:30:00.000Z$/);
  await operator.request('PUT', '/v1/destinations', { body: { destinations: [] } });
  expect(await runOf(await start('one'))).toMatchObject({ status: 'error', code: 'forbidden' });
  expect([await filesIn(id), await filesIn('outside')]).toEqual([['link'], []]);

  expectProblem(await admin.delete('/v1/queries/one'), 409, 'invalid_state');
  await deployment.operator.delete(`/v1/workspaces/${id}`);
  const left = () => deployment.sql('select from runfeed.connections where workspace_id = $1', [id]);
  await waitFor('the purge', async () => (await left()).length === 0 && (await schedules(id)) === 0, {
    intervalMs: 100,
  });
});

test('an export says why it cannot run, and a change says beforehand which exports it stops', async () => {
  const { id, admin, operator, acme, save, schedule, start, runOf } = await shop.workspace();
  const count = { count: { type: 'integer' } };
  await operator.post('/v1/connections', { name: 'old', url: shop.readerUrl });
  await save('n', 'select :count as n', { params: count, connection: 'old' });
  const params = { count: 1 };
  expect(await schedule('n', { name: 'latest', params })).toMatchObject({ cannot_run: null });
  await schedule('n', { name: 'pinned', params, version: 1 });
  await schedule('n', { name: 'theirs', params, version: 1, key_name: 'acme' });
  const byName = (items, field) => Object.fromEntries(items.map((item) => [item.name, item[field]]));
  const reasons = async () => byName(await admin.list('exports'), 'cannot_run');
  const impact = async (body) => byName((await admin.post('/v1/queries/n/impact', body)).body.exports, 'reason');

  expect(await impact({ params: count, keys: ['*'] })).toEqual({});
  expect(await impact({ params: { count: { type: 'date' } }, keys: ['acme'] })).toEqual({
    latest: expect.stringContaining('Parameter count: Must be a date'),
  });
  const renamed = { params: { size: { type: 'integer' } }, keys: [] };
  const foreseen = await impact(renamed);
  expect(foreseen).toEqual({
    latest: expect.stringMatching(/count: Not a parameter.*size: Missing/),
    theirs: expect.stringContaining('acme may not run n'),
  });
  await save('n', 'select :size as n', renamed);
  expect(await reasons()).toEqual({ ...foreseen, pinned: null });
  expect(await impact(renamed)).toEqual({});
  expectProblem(await acme.post('/v1/queries/n/impact', {}), 403, 'forbidden');
  expectProblem(await acme.get('/v1/keys/acme/impact'), 403, 'forbidden');
  expectProblem(await admin.post('/v1/queries/none/impact', {}), 404, 'not_found');

  const system = deployment.operator.in('_system');
  const night = await system.createKey('night', { role: 'operator' });
  const saved = {
    name: 'operated',
    query: 'n',
    params: { size: 1 },
    cron: NEVER,
    format: 'csv',
    destination: `${id}/`,
  };
  await night.in(id).post('/v1/exports', saved);
  const needing = async (client, key) =>
    (await client.get(`/v1/keys/${key}/impact`)).body.exports.map((each) => `${each.workspace_id}/${each.name}`);
  expect(await needing(admin, 'acme')).toEqual([`${id}/theirs`]);
  expect(await needing(admin, 'admin')).toHaveLength(3);
  expect(await needing(system, 'night')).toEqual([`${id}/operated`]);
  expect([await needing(admin, 'night'), await needing(admin, '%00')]).toEqual([[], []]);
  expectProblem(await admin.in('_system').get('/v1/keys/night/impact'), 404, 'not_found');

  await Promise.all([admin.revokeKey('acme'), system.revokeKey('night'), operator.delete('/v1/connections/old')]);
  const now = await reasons();
  expect(now).toMatchObject({
    operated: expect.stringContaining('night, which saved it, is revoked'),
    pinned: expect.stringContaining('connection has been deleted'),
    theirs: expect.stringContaining('acme, for which it runs, is revoked'),
  });
  expect(await runOf(await start('theirs'))).toMatchObject({ code: 'unauthorized', error: now.theirs });
  await operator.request('PUT', '/v1/destinations', { body: { destinations: [] } });
  expect((await admin.get('/v1/exports/latest')).body.cannot_run).toContain('nowhere yet');
});

test("an export's id finds its own runs, and outlasts an edit but not a deletion", async () => {
  const { admin, save, schedule, exported } = await shop.workspace();
  await save('one', 'select 1 as n');
  await exported('one');
  await admin.delete('/v1/exports/one');
  const { id } = await schedule('one');
  const own = [await exported('one'), await exported('one', { format: 'csv' })];
  await admin.record({ status: 'error', source: 'export', name: 'one' });
  expect(await admin.list('runs', { 'label.export_id': id })).toEqual(own.toReversed());
});

test('each tick gives one run with two workers, and the schedule outlasts a wipe of Redis', async () => {
  const { id, admin, save, schedule } = await shop.workspace();
  await save('one', 'select 1 as n');
  await schedule('one', { cron: '* * * * * *', destination: `${id}/` });
  const ticks = async () => (await admin.list('runs')).map(({ labels }) => labels.destination.split('/')[1]).toSorted();
  const more = async (count) => {
    const goal = (await ticks()).length + count;
    await waitFor('ticks', async () => (await ticks()).length >= goal, { intervalMs: 100 });
  };
  await more(3);
  await deployment.flushRedis();
  await more(3);
  expect(await schedules(id)).toBe(1);

  await schedule('one');
  const jobs = async () => (await admin.list('jobs')).length;
  await waitFor('the last run', async () => (await jobs()) === 0, { intervalMs: 100 });
  // Each tick names a file of its own.
  expect(await ticks()).toEqual(await filesIn(id));

  // As after a night with no worker.
  const before = await ticks();
  await deployment.sql(`update runfeed.exports set next_run_at = now() - interval '1 day' where workspace_id = $1`, [
    id,
  ]);
  await waitFor('the missed tick', async () => (await ticks()).length === before.length + 1, { intervalMs: 100 });
  await admin.delete('/v1/exports/one');
  expect(await schedules(id)).toBe(0);
  expect([await jobs(), (await ticks()).length]).toEqual([0, before.length + 1]);
});

test('a failed export leaves no partial file, and keeps the one before', async () => {
  const { id, admin, save, exported, schedule, start, runOf, file } = await shop.workspace();
  await save('ratio', 'select 1 / (:bad - generate_series(1, 5000)) as n', { params: { bad: { type: 'integer' } } });
  await exported('ratio', { params: { bad: 0 } });
  const whole = await file('ratio');
  expect(await exported('ratio', { params: { bad: 5000 } })).toMatchObject({
    status: 'error',
    rows: expect.toSatisfy(Boolean),
  });
  expect([await filesIn(id), await file('ratio')]).toEqual([['ratio'], whole]);

  const gate = await closeGate();
  await save('gated', GATED);
  await schedule('gated', { key_name: 'acme' });
  const runIds = [await start('gated'), await start('gated'), await start('gated')];
  expectProblem(await admin.post('/v1/exports/gated/run'), 429, 'rate_limited');
  await waitFor('the exports to reach the gate', async () => (await gate.waiting()) === 3);
  await admin.revokeKey('acme');
  await gate.open();
  for (const runId of runIds) expect(await runOf(runId)).toMatchObject({ status: 'error', code: 'unauthorized' });
  expect(await filesIn(id)).toEqual(['ratio']);
});

test('a run whose worker is killed, with Redis wiped, gives one whole file and one record', async () => {
  const { id, admin, save, schedule, start, runOf, file } = await shop.workspace();
  const gate = await closeGate();
  await save('gated', GATED);
  await schedule('gated');
  const runId = await start('gated');
  await waitFor('the export to reach the gate', gate.waiting);
  const workers = deployment.all('worker');
  const busy = (await workers[0].metric('runfeed_queries_running')) === 1 ? workers[0] : workers[1];
  await busy.kill();
  await deployment.flushRedis();
  expect(await filesIn(id)).toEqual([`.${runId}-1.partial`]);
  await gate.open();

  expect(await runOf(runId)).toMatchObject({ status: 'success', rows: 5000 });
  expect([await filesIn(id), (await file('gated')).split('\n').length]).toEqual([['gated'], 5001]);
  expect(await admin.list('runs')).toHaveLength(1);
});

test('at a shutdown, a query is ended and recorded, and an export is left for another worker', async () => {
  const { id, acme, save, schedule, start } = await shop.workspace();
  const gate = await closeGate();
  await save('gated', GATED);
  await schedule('gated');
  const [runId, reply] = [await start('gated'), acme.get('/q/gated')];
  await waitFor('both to reach the gate', async () => (await gate.waiting()) === 2);
  const stopped = await Promise.all(deployment.services.filter(({ exit }) => !exit).map((service) => service.stop()));
  expect(stopped.map(({ code }) => code)).toEqual([0, 0]);
  expectProblem(await reply, 503, 'unavailable');
  const runs = (await deployment.committed(id)).filter(({ type }) => type === 'query.run');
  expect(runs).toMatchObject([{ source: 'rest', entry: { code: 'unavailable' } }]);
  expect(await deployment.sql('select id, state from runfeed.background_jobs')).toEqual([
    { id: runId, state: 'pending' },
  ]);
  expect([await filesIn(id), await gate.waiting()]).toEqual([[], 0]);
});
