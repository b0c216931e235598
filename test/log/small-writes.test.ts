// A tiny body that comes with its headers takes a shorter way through the core. It must get the answers that any other does.
import { once } from 'node:events';
import { beforeAll, expect, test } from 'vitest';
import { Runfeed } from '#client';
import { beginRequest } from '../harness/hostile.js';
import { useDeployment } from '../harness/vitest.js';

const deployment = useDeployment({ shared: true });
const MINIMAL = { prefer: 'return=minimal' };
let admin;

beforeAll(async () => {
  admin = await deployment.operator.createWorkspace();
});

const withoutIds = ({ seq: _seq, id: _id, ts: _ts, run_id: _run, ...rest }) => rest;

test.each([
  ['/v1/runs', 201, '{"status":"error","name":"é\\"\\n","labels":{"a":"\\u0000"},"started_at":"2026-01-02 03:04+01"}'],
  ['/v1/runs', 201, '\uFEFF[{"status":"success","name":null},{"status":"success","rows":3}]'],
  ['/v1/events', 201, '{"name":"n","data":{"id": 12345678901234567890}}'],
  ['/v1/runs', 400, '{"status":"done","nmae":"n"}'],
  ['/v1/runs', 400, '{"status":"success","labels":{"__proto__":"x"}}'],
  ['/v1/runs', 400, '[{"status":"success"},{"status":"success","rows":-1}]'],
  ['/v1/runs', 400, '{"status":"success",}'],
  ['/v1/runs', 400, '[]'],
  ['/v1/runs', 400, '7'],
  ['/v1/events', 400, '{"type":"other"}'],
  ['/v1/events', 400, `{"name":"n","data":${'['.repeat(70)}${']'.repeat(70)}}`],
])('%s answers %i to %s, tiny or padded', async (path, status, raw) => {
  const [tiny, padded] = await Promise.all(
    [raw, raw + ' '.repeat(4096)].map(async (text) => {
      const reply = await admin.request('POST', path, { raw: text });
      const type = reply.headers['content-type'];
      return { status: reply.status, type, body: [reply.body].flat().map(withoutIds) };
    }),
  );
  expect(tiny).toEqual({ ...padded, status });
});

test('a tiny body that comes in pieces is read whole', async () => {
  const body = JSON.stringify({ name: 'in-pieces' });
  const [core] = deployment.all('core');
  const headers = { 'content-length': body.length, expect: '100-continue' };
  const { outgoing, answer } = beginRequest(core, admin, 'POST', '/v1/events', headers);
  outgoing.write(body.slice(0, 5));
  await once(outgoing, 'continue');
  outgoing.end(body.slice(5));
  expect((await answer).status).toBe(201);
  expect(await admin.readLog({ name: 'in-pieces' })).toHaveLength(1);
});

test.each(['return=minimal', 'wait=5, Return = "minimal"; x'])('"Prefer: %s" commits, with no body', async (prefer) => {
  const name = crypto.randomUUID();
  const run = { status: 'success', name, idempotency_key: name };
  for (const [path, body] of [
    ['/v1/runs', run],
    ['/v1/runs', [run]],
    ['/v1/events', { name }],
  ]) {
    const { status, text, headers } = await admin.post(path, body, { prefer });
    expect([status, text, headers['preference-applied']]).toEqual([201, '', 'return=minimal']);
  }
  expect((await admin.readLog({ name })).map(({ type }) => type)).toEqual(['run.finished', 'app']);
});

test('a refusal keeps its body, and another preference changes nothing', async () => {
  expect((await admin.post('/v1/runs', { status: 'done' }, MINIMAL)).body.code).toBe('validation_failed');
  const { body, headers } = await admin.post('/v1/events', { name: 'n' }, { prefer: 'return=representation' });
  expect([body.name, headers['preference-applied']]).toEqual(['n', undefined]);
});

test('the client asks for no envelope only if no write of the request needs one', async () => {
  const preferences = [];
  const runfeed = new Runfeed({
    url: deployment.all('core')[0].url,
    key: admin.key.secret,
    fetch: (url, init) => (preferences.push(init.headers.prefer), fetch(url, init)),
    onTrackError: (error) => preferences.push(error),
  });
  await runfeed.track({ name: 'tracked' }, () => {});
  await runfeed.flush();
  const [, wanted] = await Promise.all([
    runfeed.record({ status: 'success', name: 'tracked' }, { minimal: true }),
    runfeed.record({ status: 'success', name: 'wanted' }),
  ]);
  expect(preferences).toEqual(['return=minimal', undefined]);
  expect(wanted.name).toBe('wanted');
  expect(await admin.readLog({ name: 'tracked' })).toHaveLength(2);
});
