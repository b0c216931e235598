import { mkdir, readdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import pg from 'pg';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { Runfeed } from '#client';
import { start as startCommand } from '../cli/runfeed.js';
import { waitFor } from '../harness/index.js';
import { textFrames } from '../harness/long-run.js';
import { BUCKET, startS3 } from '../harness/s3.js';
import { NEVER, useShop } from '../harness/shop.js';
import { expectProblem, range } from '../harness/vitest.js';

const s3 = await startS3();
afterAll(s3.remove);
const shop = await useShop({
  roles: ['core', 'worker'],
  ownRedis: true,
  env: { ...s3.env, RUNFEED_SEAL_GRACE_SECONDS: 60 },
});
const { deployment } = shop;

const linesOf = (text) =>
  text
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line));
const ids = (runs) => runs.map((run) => run.run_id ?? run.id).sort();
const many = (count, fields) => range(1, count).map(() => ({ status: 'success', ...fields }));
const cli = (admin, args) => startCommand(deployment.all('core')[0].url, admin, args).finished();

test('a download has every run that the caller may see and the filters match, as history lists them', async () => {
  const { admin, acme } = await shop.workspace();
  // Several pieces end by their count, and several by their size.
  await admin.record(many(60, { key_name: 'acme', labels: { note: 'x'.repeat(50_000) } }));
  for (const key_name of ['acme', 'globex', 'acme']) await admin.record(many(900, { key_name, name: 'a\u2028b' }));
  await admin.start({ key_name: 'acme' });
  for (const [client, query, count] of [
    [admin, {}, 2761],
    [acme, {}, 1861],
    [admin, { subject: 'globex' }, 900],
    [acme, { subject: 'globex' }, 0],
    [deployment.operator, { q: 'A\u2028', order: 'ended_at', since: '-1h' }, 2700],
  ]) {
    const { text, headers } = await client.get('/v1/runs/export', query);
    expect([headers['content-type'], text.includes('\u2028')]).toEqual(['application/x-ndjson; charset=utf-8', false]);
    expect(linesOf(text)).toHaveLength(count);
    expect(linesOf(text)).toEqual(await client.list('runs', { ...query, limit: 1000 }));
  }
  for (const query of [{ format: 'xml' }, { format: 'ndjson', bom: true }, { limit: 5 }])
    expectProblem(await admin.get('/v1/runs/export', query), 400, 'validation_failed');
  expectProblem(await deployment.operator.in('nowhere').get('/v1/runs/export'), 404, 'not_found');
});

test('CSV has a column for every field, and no cell is a formula', async () => {
  const { admin } = await shop.workspace();
  const run = { name: '=1+1', error: '@x 7,\n"y"', rows: 2, will_retry: true, measures: { cost: -1.5 }, key_name: 'a' };
  const { run_id, seq, ts } = await admin.record({ status: 'error', ...run });
  const { stdout } = await cli(admin, ['runs', 'export', '--bom', '--status', 'error']);
  expect(stdout.split('\r\n')).toEqual([
    '\uFEFFid,seq,updated_at,cause,workspace_id,actor,visible_to,traceparent,thread_id,type,source,name,kind,query,version,' +
      'connection_name,timeout_seconds,started_by,parent_run_id,attempt,cancel_requested_at,cancel_reason,progress,labels,' +
      'status,rows,duration_ms,error,code,started_at,ended_at,key_name,measures,will_retry',
    `${run_id},${seq},${ts},"'@x <*>,",${admin.workspace},admin,"[""a""]",,,run.finished,rest,'=1+1,,,,,,,,,,,,,` +
      `error,2,,"'@x 7,\n""y""",,${ts},${ts},a,"{""cost"":-1.5}",true`,
    '',
  ]);
});

test('a download that is not read waits, and breaks off once its key is revoked', async () => {
  const { admin, acme } = await shop.workspace();
  for (const _ of range(1, 5))
    await admin.record(many(100, { key_name: 'acme', labels: { note: 'x'.repeat(60_000) } }));
  const response = await new Runfeed({ url: deployment.all('core')[0].url, key: acme.key.secret }).exportRuns();
  await admin.revokeKey('acme');
  await expect(response.text()).rejects.toThrow('terminated');
});

async function scheduled(fields = {}) {
  const workspace = await shop.workspace();
  const { id, admin } = workspace;
  const body = {
    name: 'all',
    runs: { filter: { source: ['rest'] } },
    cron: NEVER,
    format: 'ndjson',
    destination: `${id}/`,
    ...fields,
  };
  expect((await admin.post('/v1/exports', body)).body).toMatchObject({
    query: null,
    runs: body.runs,
    cannot_run: null,
  });
  const files = async () => {
    const names = (await readdir(join(shop.folder, id))).sort();
    return Promise.all(names.map(async (name) => linesOf(await workspace.file(name))));
  };
  return { ...workspace, body, files, runNow: async () => workspace.runOf(await workspace.start('all')) };
}

test('each finished run is in one file: a late one, a long one, and those of runs that start in one second', async () => {
  const { admin, acme, files, runNow, start, runOf } = await scheduled({ key_name: 'acme' });
  const first = [...(await acme.record(many(1000))), ...(await acme.record(many(500)))];
  await admin.record(many(1000));
  const long = await acme.start();
  expect(await runNow()).toMatchObject({ status: 'success', rows: 1500, source: 'export', key_name: 'acme' });

  const second = [await acme.record({ status: 'error', ended_at: '2020-01-01T00:00:00Z' }), await long.finish()];
  await long.sealed();
  const records = await Promise.all((await Promise.all(range(1, 3).map(() => start('all')))).map(runOf));
  expect(records.map(({ status }) => status)).toEqual(['success', 'success', 'success']);
  expect((await files()).map(ids).filter((file) => file.length > 0)).toEqual([ids(first), ids(second)]);
});

test('a run that waits for its seal goes into a later file, with its token counts', async () => {
  const { admin, files, runNow } = await scheduled();
  const [before, run] = [await admin.record(), await admin.start()];
  const [first, ...rest] = textFrames('a');
  await run.native([first]);
  await run.finish({ native_frames: rest.length + 1 });
  await runNow();
  await run.native([first, ...rest]);
  await run.sealed();
  await runNow();
  expect(await files()).toMatchObject([[{ id: before.run_id }], [{ id: run.id, measures: { output_tokens: 1 } }]]);
});

test('a file that could not be written is written by the next run, which then adds its own', async () => {
  const { id, admin, files, runNow } = await scheduled();
  await writeFile(join(shop.folder, id), 'A file is in the place of the folder.');
  const first = await admin.record(many(2));
  expect(await runNow()).toMatchObject({ status: 'error', code: 'unavailable' });
  await rm(join(shop.folder, id));
  await mkdir(join(shop.folder, id));
  const second = await admin.record(many(3));
  expect(await runNow()).toMatchObject({ status: 'success', rows: 5 });
  expect((await files()).map(ids)).toEqual([ids(first), ids(second)]);
});

test('an export whose folder is no longer allowed writes nothing, tells only admins, and loses no run', async () => {
  const { id, admin, acme, operator, files, runNow } = await scheduled({ key_name: 'acme' });
  const allow = (destinations) => operator.request('PUT', '/v1/destinations', { body: { destinations } });
  const runs = await acme.record(many(2));
  await allow(['elsewhere']);
  expect(await runNow()).toMatchObject({ status: 'error', code: 'forbidden', visible_to: [] });
  expect((await admin.get('/v1/exports/all')).body.cannot_run).toContain('elsewhere');
  await allow([id]);
  await runNow();
  expect((await files()).map(ids)).toEqual([ids(runs)]);
});

test('a worker that dies after it has published a file leaves no run in two', async () => {
  const { id, admin, files, start, runOf, runNow } = await scheduled();
  const first = await admin.record(many(5));
  const gate = new pg.Client(deployment.databaseUrl);
  await gate.connect();
  onTestFinished(() => gate.end());
  // This holds up the statement that moves the cursor, and then fails it.
  await gate.query(`select pg_advisory_lock(7);
    create function hold() returns trigger language plpgsql as $$ begin perform pg_advisory_xact_lock(7); raise 'Cut off'; end $$;
    create trigger hold before update of exported_seq on runfeed.exports for each row execute function hold()`);
  const runId = await start('all');
  const isHeld = `select from pg_locks where locktype = 'advisory' and objid = 7 and not granted`;
  await waitFor('the export to move its cursor', async () => (await gate.query(isHeld)).rowCount);
  await deployment.all('worker')[0].kill();
  const [published] = await readdir(join(shop.folder, id));
  await gate.query('select pg_advisory_unlock(7); drop function hold cascade');

  const second = await admin.record(many(3));
  await deployment.flushRedis();
  await deployment.add('worker');
  expect(await runOf(runId)).toMatchObject({
    status: 'success',
    rows: 5,
    labels: { destination: `${id}/${published}` },
  });
  await runNow();
  expect((await files()).map(ids)).toEqual([ids(first), ids(second)]);
});

test('ticks that were missed lose no run, and an export that is saved again goes on where it was', async () => {
  const { admin, body, files, runNow } = await scheduled();
  const first = await admin.record(many(2));
  await runNow();
  const second = await admin.record(many(2));
  await admin.post('/v1/exports', { ...body, timezone: 'Asia/Tokyo' });
  await deployment.sql(`update runfeed.exports set next_run_at = now() - interval '9 years' where workspace_id = $1`, [
    admin.workspace,
  ]);
  await waitFor('the tick', async () => (await admin.list('runs', { source: 'export' })).length === 2, {
    intervalMs: 50,
  });
  expect((await files()).map(ids)).toEqual([ids(first), ids(second)]);
});

test('the command line saves an export of runs to S3, and settings that would lose runs are refused', async () => {
  const { id, admin, start, runOf, body } = await scheduled();
  const [failed] = await admin.record([
    { status: 'error', key_name: 'a' },
    { status: 'error', key_name: 'b' },
  ]);
  const flags = ['--runs', '--filter-key', 'a', '--cron', NEVER, '--destination', `s3://${BUCKET}/${id}/`];
  expect((await cli(admin, ['exports', 'save', 'cloud', ...flags])).items()).toMatchObject([
    { runs: { filter: { key: ['a'] } } },
  ]);
  const { rows, labels } = await runOf(await start('cloud'));
  const lines = (await s3.text(labels.destination.slice(`s3://${BUCKET}/`.length))).split('\r\n');
  expect([rows, lines.map((line) => line.split(',')[0])]).toEqual([1, ['id', failed.run_id, '']]);

  for (const [fields, field] of [
    [{ destination: `${id}/runs-{date}.csv` }, 'destination'],
    [{ query: 'orders' }, 'runs'],
    [{ runs: null }, 'query'],
    [{ params: { n: 1 } }, 'params'],
  ]) {
    const reply = await admin.post('/v1/exports', { ...body, ...fields });
    expect(expectProblem(reply, 400, 'validation_failed').errors).toMatchObject([{ field }]);
  }
});
