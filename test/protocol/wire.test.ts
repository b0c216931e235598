// What people and their libraries really send, and what line-based readers can take.
import { beforeEach, describe, expect, test } from 'vitest';
import { Runfeed } from '#client';
import { connectMcp } from '../harness/mcp.js';
import { textFrames, waitFor } from '../harness/index.js';
import { expectProblem, range, useDeployment } from '../harness/vitest.js';

const deployment = useDeployment({ shared: true });
const OK = { status: 'success' };
let admin;
beforeEach(async () => void (admin = await deployment.operator.createWorkspace()));

test('a value with a comma is found by name[] on every read, and by an array in MCP', async () => {
  await admin.record(['import, nightly', 'import', 'export'].map((name) => ({ ...OK, name })));
  const names = (items) => items.map(({ name }) => name).sort();
  const query = { 'name[]': 'import, nightly', name: 'export,other' };
  const stream = await admin.stream({ ...query, after_seq: 0 });
  const reads = [await admin.list('runs', query), await admin.readLog(query), await stream.reach(4)];
  stream.drop();
  expect(reads.map(names)).toEqual(Array(3).fill(['export', 'import, nightly']));
  const mcp = await connectMcp(admin.key, deployment.all('core'));
  expect(names((await mcp.call('list_runs', { name: ['import, nightly'] })).runs)).toEqual(['import, nightly']);

  expectProblem(await admin.get('/v1/runs', { 'name[]': '' }), 400, 'validation_failed');
  const tooMany = await admin.get('/v1/runs', { 'name[]': range(1, 60), name: range(1, 60) });
  expect(tooMany.body.errors).toMatchObject([{ field: 'name', detail: 'More than 100 values.' }]);
});

describe('a time', () => {
  test.each([
    '2026-12-03T09:30:00+0100',
    '2026-12-03 08:30:00+00',
    '2026-12-03 09:30:00 +0100',
    '2026-12-03t07:30:00,000-01',
    '2026-12-03 08:30:00 UTC',
    '2026-12-03T08:30Z',
    '2026-12-03T09:30:00 01:00',
  ])('may be spelled %s', async (started_at) => {
    expect((await admin.record({ ...OK, started_at })).entry.started_at).toBe('2026-12-03T08:30:00.000Z');
    expect(await admin.list('runs', { since: started_at })).toHaveLength(1);
    expect(await admin.list('runs', { until: started_at })).toEqual([]);
  });

  test('with no offset is refused for that reason', async () => {
    const { body } = await admin.post('/v1/runs', { ...OK, started_at: '2026-12-03 08:30:00' });
    expect(body.errors).toMatchObject([{ field: 'started_at', detail: expect.stringContaining('no offset') }]);
  });
});

describe('a traceparent', () => {
  const [own, ofRequest] = ['1', '2'].map((digit) => `00-${digit.repeat(32)}-${digit.repeat(16)}-01`);

  test("of an item beats the request's, and does not make a retry another write", async () => {
    const items = [own, '', null].map((traceparent, n) => ({ ...OK, traceparent, idempotency_key: `k${n}` }));
    const first = (await admin.post('/v1/runs', items, { traceparent: ofRequest })).body;
    expect(first.map((run) => run.traceparent)).toEqual([own, undefined, ofRequest]);
    expect(await admin.record(items.map((item) => ({ ...item, traceparent: ofRequest })))).toEqual(first);
    const { body } = await admin.post('/v1/events', { name: 'e', traceparent: own.slice(1) });
    expect(body.errors).toMatchObject([{ field: 'traceparent', detail: expect.stringContaining('W3C') }]);
  });

  test('may have a fifth field only after version 00', async () => {
    const taken = async (traceparent) => (await admin.post('/v1/runs', OK, { traceparent })).body.traceparent;
    expect(await taken(`${own}-more`)).toBeUndefined();
    expect(await taken(`01${own.slice(2)}-more`)).toBe(`01${own.slice(2)}`);
  });
});

test.each([
  [(key) => ({ authorization: key }), /must begin with "Bearer "/],
  [(key) => ({ authorization: `Token ${key}` }), /must begin with "Bearer "/],
  [() => ({ authorization: 'Bearer ' }), /no key after "Bearer"/],
  [() => ({ authorization: 'Bearer undefined' }), /unset variable/],
  [(key) => ({ authorization: `Bearer Bearer ${key}` }), /Authorization has a "Bearer" too many/],
  [(key) => ({ 'x-api-key': `Bearer ${key}` }), /X-API-Key has a "Bearer" too many/],
  [(key) => ({ 'x-api-key': `"${key}"` }), /in quotes/],
  [(key) => ({ 'x-api-key': `${key}, ${key}` }), /one key, once/],
  [() => ({ 'x-api-key': '' }), /X-API-Key is empty/],
  [(key) => ({ 'api-key': key }), /api-key is not read/],
])('a slightly wrong header is named, and never quoted: %#', async (headersWith, cause) => {
  const headers = { 'x-api-key': undefined, ...headersWith(admin.key.secret) };
  const { status, body, text } = await admin.request('GET', '/v1/me', { headers });
  expect([status, body.detail]).toEqual([401, expect.stringMatching(cause)]);
  expect(text).not.toContain(admin.key.secret);
});

test('a slash at the end of a path is ignored', async () => {
  const { body: run } = await admin.post('/v1/runs/', OK);
  expect((await admin.get('/v1/runs/', { limit: 1 })).body.runs).toMatchObject([{ id: run.run_id }]);
});

test.each([
  ['GET', '/v1/runs//', 'Did you mean GET /v1/runs?'],
  ['POST', '/api/V1/v1/run', 'Did you mean POST /v1/runs?'],
  ['POST', '//runs/rft_secret/step', 'Did you mean POST /v1/runs/{id}/steps?'],
  ['GET', '/v1/query', 'Did you mean GET /v1/queries?'],
  ['PUT', '/v1/runs', 'Did you mean GET /v1/runs or POST /v1/runs?'],
  ['GET', '/events&token=rft_secret', 'GET /events or GET /v1/events? A query string begins with "?".'],
])('%s %s is answered with the route that was meant, and never quoted', async (method, path, hint) => {
  const { status, body, text } = await admin.request(method, path);
  expect([status, body.detail]).toEqual([404, expect.stringContaining(hint)]);
  expect(text).not.toContain('rft_secret');
});

describe('a reader that takes a line at a time', () => {
  /** Opens a stream, and returns a function that waits for a text and gives all that has come. */
  async function readRaw(path) {
    const response = await fetch(deployment.services[0].url + path, { headers: { 'x-api-key': admin.key.secret } });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    return async (ending) => {
      let text = '';
      while (!ending.test(text)) text += (await reader.read()).value;
      await reader.cancel();
      return text;
    };
  }

  test('sees no line separator in any frame', async () => {
    const odd = 'one\u2028two\u2029three\u0085four';
    const run = await admin.start({ name: odd });
    const [live, log] = [await readRaw(`/events/runs/${run.id}`), await readRaw('/events?control=true')];
    await run.delta(0, odd);
    await run.native(textFrames(odd));
    await run.step({ index: 0, name: 's', ...OK, data: odd });
    await admin.emit({ name: 'note', run_id: run.id, data: odd });
    const snapshot = await (await readRaw(`/events/runs/${run.id}`))(/"has_more"/);
    await run.finish();
    const streams = [snapshot, await live(/event: done/), await log(/run\.finished/)];
    const count = (text) => text.split(String.raw`one\u2028two\u2029three\u0085four`).length - 1;
    for (const text of streams) expect([/[\u2028\u2029\u0085]/.test(text), count(text) >= 4]).toEqual([false, true]);
  });

  test('gets a large snapshot in lines under 64 KiB, which the client joins', async () => {
    const run = await admin.start();
    const steps = range(0, 9).map((index) => ({ index, name: 's', ...OK, data: 'é,"'.repeat(8000) }));
    const frame = { pieces: Array(20_000).fill('a,b:\\"') };
    await run.step(steps);
    await run.native([frame], 'other');
    const text = await (await readRaw(`/events/runs/${run.id}`))(/"has_more":false\}\n\n/);
    expect(Math.max(...text.split('\n').map((line) => Buffer.byteLength(line)))).toBeLessThan(64 * 1024);

    const store = new Runfeed({ url: deployment.services[0].url, key: admin.key.secret }).followRun(run.id);
    const stop = store.subscribe(() => {});
    expect(await waitFor('the snapshot', () => store.getSnapshot().runs[0])).toMatchObject({
      steps,
      native: [{ frame }],
    });
    stop();
  });
});
