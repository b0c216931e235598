import { describe, expect, test } from 'vitest';
import { waitFor } from '../harness/index.js';
import { expectProblem, range, seqs, useDeployment, watch } from '../harness/vitest.js';

const deployment = useDeployment({
  roles: ['serve', 'serve'],
  ownRedis: true,
  env: { RUNFEED_TEST_TIMERS: 'rollup_wait=500' },
});
const SLOWLY = { intervalMs: 100 };

const on = (client, index) =>
  client.via({ core: deployment.services[index % 2], gateway: deployment.services[index % 2] });
const usageOf = async (admin) => (await admin.get('/v1/usage')).body;

/** Through both processes, since each applies at once only what it was told itself. */
async function limit(admin, body) {
  for (const index of [0, 1]) {
    const reply = await on(deployment.operator, index).request('PUT', `/v1/workspaces/${admin.workspace}/limits`, {
      body,
    });
    expect([reply.status, reply.body]).toMatchObject([200, body]);
  }
}

async function isAdmitted(stream) {
  await stream.until('its first frame', () => stream.frames.length);
  if (stream.cursor === undefined)
    expect([stream.status, ...stream.comments]).toEqual([200, expect.stringMatching(/^quota/)]);
  return stream.cursor !== undefined;
}

/** Every place in PostgreSQL and Redis that holds the text. */
async function placesHolding(text) {
  const tables = await deployment.sql(`select tablename from pg_tables where schemaname = 'runfeed'`);
  const places = [];
  for (const { tablename } of tables) {
    const rows = await deployment.sql(`select from only runfeed.${tablename} t where position($1 in t::text) > 0`, [
      text,
    ]);
    if (rows.length > 0) places.push(tablename);
  }
  for (const key of await deployment.redis('KEYS', deployment.redisKey('log:*'))) {
    if (JSON.stringify(await deployment.redis('XRANGE', key, '-', '+')).includes(text)) places.push('redis');
  }
  return places.sort();
}

describe('limits', () => {
  test('are absent by default, set by operators alone, and audited', async () => {
    const admin = await deployment.operator.createWorkspace();
    const path = `/v1/workspaces/${admin.workspace}/limits`;
    expect(new Set(Object.values((await deployment.operator.get(path)).body))).toEqual(new Set([null]));
    expectProblem(await admin.request('PUT', path, { body: {} }), 403, 'forbidden');
    expectProblem(
      await deployment.operator.request('PUT', path, { body: { writes_per_second: 0 } }),
      400,
      'validation_failed',
    );
    for (const id of ['nowhere', '_system', '%00']) {
      expectProblem(
        await deployment.operator.request('PUT', `/v1/workspaces/${id}/limits`, { body: {} }),
        404,
        'not_found',
      );
    }
    await limit(admin, { max_streams: 7 });
    expect((await admin.page({ type: 'workspace.limits_set' })).events[0].data.max_streams).toBe(7);
  });

  test('reach a process that was not told', async () => {
    const admin = await deployment.operator.createWorkspace();
    await deployment.operator.request('PUT', `/v1/workspaces/${admin.workspace}/limits`, { body: { max_streams: 0 } });
    await waitFor('a refusal', async () => !(await isAdmitted(await watch(on(admin, 1)))), SLOWLY);
  });

  test("hold a flood to its rate over all cores, while another tenant's events all arrive", async () => {
    const [flooder, neighbour] = await Promise.all(range(1, 2).map(() => deployment.operator.createWorkspace()));
    await limit(flooder, { writes_per_second: 50 });
    const stream = await watch(neighbour);
    const startedAt = performance.now();
    const replies = [];
    // In batches, so that it is a flood on a busy machine too.
    const batch = range(1, 5).map(() => ({ status: 'success' }));
    const flood = range(1, 8).map(async (n) => {
      while (performance.now() - startedAt < 3000) replies.push(await on(flooder, n).post('/v1/runs', batch));
    });
    for (const n of range(1, 50)) await on(neighbour, n).record();
    await Promise.all(flood);
    const seconds = (performance.now() - startedAt) / 1000;

    const accepted = batch.length * replies.filter((reply) => reply.status === 201).length;
    // A second's burst, and one lease of debt. Were each core to count for itself, it would be twice this.
    expect(accepted).toBeLessThanOrEqual(50 * (seconds + 1) + 5);
    expect(accepted).toBeGreaterThanOrEqual(50);
    const refused = replies.find((reply) => reply.status !== 201);
    expectProblem(refused, 429, 'rate_limited');
    expect(refused.headers['retry-after']).toBe('1');
    expect((await flooder.readLog()).length).toBe(accepted);
    expect(seqs(await stream.reach(52))).toEqual(range(3, 52));
  });

  test('let a batch larger than the rate pass, and then make it wait that off', async () => {
    const admin = await deployment.operator.createWorkspace();
    await limit(admin, { writes_per_second: 10 });
    await admin.record(range(1, 600).map(() => ({ status: 'success' })));
    const refused = await on(admin, 1).post('/v1/runs', { status: 'success' });
    expect(Number(refused.headers['retry-after'])).toBeGreaterThan(45);
    await limit(admin, {});
    await on(admin, 1).record();
  });

  test('count streams over all gateways, by workspace and by key, and never overshoot in a race', async () => {
    const admin = await deployment.operator.createWorkspace();
    const member = await admin.createKey('constructor');
    await limit(admin, { max_streams: 5, max_streams_per_key: 3 });
    const fill = async (client) => {
      const racing = await Promise.all(range(1, 8).map((n) => watch(on(client, n))));
      const admitted = [];
      for (const stream of racing) if (await isAdmitted(stream)) admitted.push(stream);
      // Gateways that race may both refuse, so the places that are left are taken one at a time.
      for (const n of range(1, 8)) {
        const stream = await watch(on(client, n));
        if (await isAdmitted(stream)) admitted.push(stream);
      }
      return admitted;
    };
    const [ofMember, ofAdmin] = [await fill(member), await fill(admin)];
    expect([ofMember.length, ofAdmin.length]).toEqual([3, 2]);
    expect(await isAdmitted(await watch(deployment.operator.in(admin.workspace)))).toBe(true);

    ofMember[0].drop();
    await waitFor('the place to be free', async () => isAdmitted(await watch(on(admin, 1))), SLOWLY);
  });

  test('keep a workspace for less time than the rest, in PostgreSQL and Redis', async () => {
    const [brief, usual] = await Promise.all(range(1, 2).map(() => deployment.operator.createWorkspace()));
    await usual.record({ status: 'success', name: 'kept-a-day' });
    const { seq } = await brief.record({ status: 'success', name: 'kept-a-second' });
    await deployment.published(brief.workspace, seq);
    await limit(brief, { event_retention_seconds: 1, run_retention_seconds: 1 });
    await waitFor('every copy to go', async () => (await placesHolding('kept-a-second')).length === 0, SLOWLY);
    await waitFor('its rollups', async () => (await placesHolding('kept-a-day')).includes('rollups'), SLOWLY);
    expect(await placesHolding('kept-a-day')).toEqual(['events', 'redis', 'rollups', 'runs']);
    expectProblem(await watch(brief, { after_seq: seq - 1 }), 410, 'cursor_expired');
    await limit(brief, {});
  });
});

test('usage counts what was written and who is listening', async () => {
  const admin = await deployment.operator.createWorkspace();
  await Promise.all([
    watch(on(admin, 0)),
    watch(on(admin, 1)),
    admin.record([{ status: 'success' }, { status: 'error' }]),
  ]);
  await waitFor('both streams to be counted', async () => (await usageOf(admin)).open_streams === 2, SLOWLY);
  const log = await deployment.committed(admin.workspace);
  const bytes_written = log.map((event) => JSON.stringify(event)).join('').length;
  expect(await usageOf(admin)).toMatchObject({ events_written: 4, events_kept: 4, bytes_written, keys: 1 });
  expectProblem(await (await admin.createKey('member')).get('/v1/usage'), 403, 'forbidden');
});

test("erasing a subject reaches every copy, and leaves others' events and cursors as they were", async () => {
  const admin = await deployment.operator.createWorkspace();
  const bob = await admin.createKey('bob');
  // These keep the events in the gateway's memory.
  const [live] = await Promise.all([watch(admin, { type: '*' }), watch(deployment.operator)]);
  const position = await deployment.stamped();
  const secret = { status: 'error', error: 'secret-of-42\u0000', name: 'secret-of-42' };
  const written = await admin.record([
    { ...secret, key_name: 'user:42', idempotency_key: 'once' },
    { status: 'success', key_name: 'bob', name: 'user:42', idempotency_key: 'other' },
    { ...secret, visible_to: ['user:42', 'bob'] },
    { ...secret, key_name: 'user:42', visible_to: ['*'] },
    { status: 'success', key_name: 'bob' },
  ]);
  await live.reach(written.at(-1).seq);
  await deployment.published(admin.workspace, written.at(-1).seq);
  // The record of a running run holds its envelope.
  await admin.record({ ...secret, status: 'running', key_name: 'user:42', idempotency_key: 'running' });
  await waitFor('its rollups', async () => (await placesHolding('secret-of-42')).includes('rollups'), SLOWLY);
  expect(await placesHolding('secret-of-42')).toEqual(['events', 'idempotency_claims', 'redis', 'rollups', 'runs']);

  expectProblem(await bob.delete('/v1/subjects/user:42'), 403, 'forbidden');
  expect(await admin.delete('/v1/subjects/user:42')).toMatchObject({ status: 202, body: { kind: 'erase_subject' } });
  const done = await live.until('the erasure', () => live.events.find((event) => event.type === 'subject.erased'));
  expect(await placesHolding('secret-of-42')).toEqual([]);
  expect(await admin.list('jobs')).toEqual([]);

  const repeat = await admin.record({ ...secret, key_name: 'user:42', idempotency_key: 'once' });
  expect(repeat).toMatchObject({ seq: written[0].seq, type: 'event.erased' });

  const kept = [written[1], written[4], await bob.record()];
  expect(await (await watch(bob, { after_seq: written[0].seq })).reach(kept[2].seq)).toEqual(kept);
  expect(await bob.readLog()).toEqual(kept);
  expect((await admin.list('runs')).length).toBe(3);
  const whole = await (await watch(admin, { after_seq: 3, type: '*' })).reach(done.seq);
  expect(whole.slice(0, 5).map(({ type }) => type.split('.')[1])).toEqual([
    'erased',
    'finished',
    'erased',
    'erased',
    'finished',
  ]);
  const acrossAll = await (await watch(deployment.operator, { after_seq: position })).reach(await deployment.stamped());
  expect(acrossAll.map(({ id }) => id)).toEqual(kept.map(({ id }) => id));
  expect(await admin.record({ status: 'success', key_name: 'bob', name: 'user:42', idempotency_key: 'other' })).toEqual(
    written[1],
  );
});

test('deleting a workspace ends its keys and streams, purges it, and keeps the cursors of the feed of all', async () => {
  const { operator } = deployment;
  const [doomed, other] = await Promise.all(range(1, 2).map(() => operator.createWorkspace()));
  const position = await deployment.stamped();
  const audit = await watch(operator, { type: 'workspace.purged' });
  const streams = await Promise.all([watch(on(doomed, 1)), watch(on(operator.in(doomed.workspace), 1))]);
  const { seq } = await doomed.record({
    status: 'success',
    name: 'secret-of-doomed',
    visible_to: ['a', 'b'],
    idempotency_key: 'k',
  });
  const kept = await other.record();
  await deployment.published(doomed.workspace, seq);

  expectProblem(await doomed.delete(`/v1/workspaces/${doomed.workspace}`), 403, 'forbidden');
  expect((await operator.delete(`/v1/workspaces/${doomed.workspace}`)).status).toBe(202);
  expectProblem(await doomed.get('/v1/me'), 401, 'unauthorized');
  for (const stream of streams) await stream.ended();
  await audit.until('the purge', () => audit.events.length);
  expect(await placesHolding('secret-of-doomed')).toEqual([]);
  expect(await placesHolding(doomed.workspace)).not.toEqual(
    expect.arrayContaining([expect.stringMatching(/key|viewer|head/)]),
  );

  expectProblem(await operator.in(doomed.workspace).post('/v1/runs', { status: 'success' }), 404, 'not_found');
  expectProblem(await operator.post('/v1/workspaces', { id: doomed.workspace }), 409, 'already_exists');
  expect((await operator.list('workspaces')).map(({ id }) => id)).not.toContain(doomed.workspace);
  const after = await other.record();
  const resumed = await (await watch(operator, { after_seq: position })).reach(await deployment.stamped());
  expect(resumed.map(({ id }) => id)).toEqual([kept.id, after.id]);
});

test('a job that keeps failing ends dead, can be retried, and outlives a wipe of Redis', async () => {
  const admin = await deployment.operator.createWorkspace();
  await admin.record({ status: 'success', key_name: 'stuck' });
  await deployment.sql(`alter table runfeed.events add constraint no_erasing check (type <> 'event.erased') not valid`);
  const { body: job } = await admin.delete('/v1/subjects/stuck');
  await deployment.sql('update runfeed.background_jobs set attempts = 9 where id = $1', [job.id]);
  const dead = await waitFor('its death', async () => (await admin.list('jobs', { state: 'dead' }))[0], SLOWLY);
  expect(dead).toMatchObject({ id: job.id, error: expect.stringContaining('no_erasing') });

  await deployment.sql('alter table runfeed.events drop constraint no_erasing');
  expectProblem(await (await deployment.operator.createWorkspace()).post(`/v1/jobs/${job.id}/retry`), 404, 'not_found');
  expect((await admin.post(`/v1/jobs/${job.id}/retry`)).status).toBe(202);
  await deployment.flushRedis();
  await waitFor('the job to be done', async () => (await admin.list('jobs')).length === 0, SLOWLY);
  expect((await admin.readLog({ type: 'subject.erased' })).length).toBe(1);
});

test('a traceparent travels in the envelope, and a malformed one is ignored', async () => {
  const admin = await deployment.operator.createWorkspace();
  const traceparent = '00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01';
  await admin.post('/v1/runs', { status: 'success' }, { traceparent });
  await admin.post('/v1/events', { name: 'traced' }, { traceparent });
  await admin.post(
    '/v1/events',
    { name: 'not' },
    { traceparent: traceparent.replace('00f067aa0ba902b7', '0'.repeat(16)) },
  );
  expect((await admin.readLog()).map((event) => event.traceparent)).toEqual([traceparent, traceparent, undefined]);
});

test('a refusal is logged under its request id, without its URL', async () => {
  const reply = await deployment.operator.request('GET', '/v1/runs', {
    query: { typo: 'in-the-url' },
    headers: { 'x-request-id': 'req-7' },
  });
  expect(reply.headers['x-request-id']).toBe('req-7');
  const line = await waitFor('the line', () => /^.*req-7.*$/m.exec(deployment.services[0].logs)?.[0]);
  expect(JSON.parse(line)).toMatchObject({ request_id: 'req-7', route: '/v1/runs', status: 400 });
  expect(deployment.services[0].logs).not.toContain('in-the-url');
});

describe('with short retention and stream age', () => {
  const short = useDeployment({
    env: { RUNFEED_EVENT_RETENTION_SECONDS: 1, RUNFEED_RUN_RETENTION_SECONDS: 1, RUNFEED_MAX_STREAM_AGE_SECONDS: 3 },
  });

  test('a workspace can keep its events for longer than the rest, until that is lifted', async () => {
    const [long, usual] = await Promise.all(range(1, 2).map(() => short.operator.createWorkspace()));
    const put = (body) => short.operator.request('PUT', `/v1/workspaces/${long.workspace}/limits`, { body });
    await put({ event_retention_seconds: 3600, run_retention_seconds: 3600 });
    const kept = await long.record();
    await usual.record();
    const isEmpty = (admin) => async () => (await admin.readLog()).length + (await admin.list('runs')).length === 0;
    await waitFor('the usual one to expire', isEmpty(usual), SLOWLY);
    expect([await long.readLog({ after_seq: kept.seq - 1 }), (await long.list('runs')).length]).toEqual([[kept], 1]);
    await put({});
    await waitFor('the long one to expire', isEmpty(long), SLOWLY);
  });

  test('streams that opened together are ended at different times', async () => {
    const streams = await Promise.all(range(1, 30).map(() => watch(short.operator, { control: true })));
    const ends = await Promise.all(streams.map((stream) => stream.ended()));
    expect(new Set(streams.map((stream) => stream.named('close')[0].data.code))).toEqual(new Set(['draining']));
    const times = ends.map((end) => end.at);
    expect(Math.max(...times) - Math.min(...times)).toBeGreaterThan(400);
    expect(await short.services[0].metric('runfeed_stream_closes_total', { reason: 'max_age' })).toBe(30);
  });
});
