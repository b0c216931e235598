// What a webhook or a consumer is still owed outlives the log's retention, which is two seconds here.
import { describe, expect, onTestFinished, test } from 'vitest';
import { roomFor } from '../../libs/subscriptions/src/owed-events.js';
import { Receiver, waitFor } from '../harness/index.js';
import { expectProblem, range, useDeployment } from '../harness/vitest.js';
import { deploy, PATIENTLY } from '../harness/witness.js';

const ENV = {
  RUNFEED_EVENT_RETENTION_SECONDS: 2,
  RUNFEED_STALL_SECONDS: 2,
  RUNFEED_OWED_DISK_MB: 4,
  RUNFEED_WEBHOOK_ALLOW_CIDRS: '127.0.0.1/32',
};
const deployment = useDeployment({ env: ENV });

async function cast(of = deployment) {
  const admin = await of.operator.createWorkspace();
  return { admin, ann: await admin.createKey('ann') };
}

const failures = (count, fields = {}) => range(1, count).map(() => ({ status: 'error', key_name: 'ann', ...fields }));

const expired = (admin, { seq }, of = deployment) =>
  waitFor(
    'retention',
    async () =>
      (await of.sql('select from runfeed.workspaces where id = $1 and floor_seq >= $2', [admin.workspace, seq])).length,
    PATIENTLY,
  );

async function copies({ workspace }) {
  const text = 'select envelope, bytes from runfeed.owed_events where workspace_id = $1 order by seq';
  return deployment.sql(text, [workspace]);
}

async function hook(client, answer, fields = {}, finished = onTestFinished) {
  const receiver = await Receiver.start(answer);
  finished(() => receiver.close());
  const path = `/v1/webhooks/${(await client.post('/v1/webhooks', { url: receiver.url, ...fields })).body.id}`;
  const reach = (count) =>
    waitFor(`${count} events`, () => receiver.events.length >= count && receiver.events, PATIENTLY);
  return { receiver, path, reach };
}

async function consumer(client, name, body = {}) {
  const path = `/v1/consumers/${name}`;
  expect((await client.request('PUT', path, { body })).status).toBe(201);
  /** Gives the events up to the head or to a refusal. */
  const drain = async () => {
    for (const events = []; ;) {
      const reply = await client.post(`${path}/pull`, { limit: 30 });
      if (!reply.body.lease) return { events, reply };
      events.push(...reply.body.events);
      await client.post(`${path}/ack`, { lease: reply.body.lease });
    }
  };
  return { path, drain, state: async () => (await client.get(path)).body };
}

describe.concurrent('past retention', () => {
  test('an endpoint that was down gets all 100, and only what it is owed is kept meanwhile', async (context) => {
    const { admin, ann } = await cast();
    const { receiver, path, reach } = await hook(
      ann,
      () => 503,
      { filter: { status: ['error'] } },
      context.onTestFinished,
    );
    const owed = await admin.record(failures(100));
    await expired(
      admin,
      (await admin.record([...failures(20, { key_name: 'bob' }), { status: 'success', key_name: 'ann' }])).at(-1),
    );
    expect((await copies(admin)).map(({ envelope }) => JSON.parse(envelope))).toEqual(owed);
    expectProblem(await ann.get('/v1/events', { after_seq: owed[0].seq }), 410, 'cursor_expired');

    receiver.answer = () => 200;
    const later = await admin.record(failures(1));
    expect((await ann.post(`${path}/resume`)).status).toBe(200);
    expect(await reach(101)).toEqual([...owed, ...later]);
    await waitFor('the copies to go', async () => (await copies(admin)).length === 0, PATIENTLY);
    expect(
      await deployment.sql('select copies_bytes from runfeed.subscriptions where workspace_id = $1', [admin.workspace]),
    ).toEqual([{ copies_bytes: '0' }]);
  });

  test('an event that is refused for good holds up the rest until it is made a dead letter', async (context) => {
    const { admin } = await cast();
    const { path, reach } = await hook(
      admin,
      ({ event }) => (event.name === 'bad' ? 400 : 200),
      {},
      context.onTestFinished,
    );
    const [bad, ...rest] = await admin.record([...failures(1, { name: 'bad' }), ...failures(99)]);
    await expired(admin, rest.at(-1));
    await admin.request('PATCH', path, { body: { max_attempts: 1 } });
    expect(await reach(99)).toEqual(rest);
    expect((await admin.get(`${path}/dead-letters`)).body.dead_letters).toMatchObject([{ event: bad }]);
  });

  test('a consumer that was stopped goes on, under the view that it has now, and not with what was erased', async () => {
    const { admin } = await cast();
    const [all, moved] = [await consumer(admin, 'all'), await consumer(admin, 'moved')];
    const run = await admin.start({ key_name: 'eve' });
    await run.step({ index: 0, name: 'secret', status: 'success' });
    await admin.record(failures(5, { key_name: 'eve' }));
    const [anns, bobs] = [await admin.record(failures(50)), await admin.record(failures(50, { key_name: 'bob' }))];
    await expired(admin, bobs.at(-1));
    expect(await all.state()).toMatchObject({ state: 'active', lag_seconds: expect.any(Number) });

    const job = (await admin.delete('/v1/subjects/eve')).body;
    await waitFor(
      'the erasure',
      async () => (await deployment.sql('select from runfeed.background_jobs where id = $1', [job.id])).length === 0,
    );
    const stored = await deployment.sql('select o::text as row from runfeed.owed_events o where workspace_id = $1', [
      admin.workspace,
    ]);
    expect(stored.filter(({ row }) => /\beve\b|secret/.test(row))).toEqual([]);
    expect((await all.drain()).events).toEqual([...anns, ...bobs]);
    await admin.request('PUT', moved.path, { body: { key_name: 'ann' } });
    expect((await moved.drain()).events).toEqual(anns);
  });

  test("a member keeps no more than its allowance, is then told of the gap, and costs an admin's consumer nothing", async () => {
    const { admin, ann } = await cast();
    const own = await Promise.all(['a', 'b', 'c'].map((name) => consumer(ann, name)));
    const admins = await consumer(admin, 'admins', { filter: { status: ['error'] } });
    const junk = await ann.emit(range(1, 100).map(() => ({ name: 'junk', data: 'x'.repeat(20_000) })));
    const owed = await admin.record(failures(100, { key_name: 'bob' }));
    await expired(admin, owed.at(-1));
    const held = (await copies(admin))
      .filter(({ envelope }) => envelope.includes('junk'))
      .reduce((sum, { bytes }) => sum + bytes, 0);
    expect([held > 0.35 * 2 ** 20, held <= 0.4 * 2 ** 20]).toEqual([true, true]);
    expect((await admins.drain()).events).toEqual(owed);
    for (const each of own) {
      const { events, reply } = await each.drain();
      expect(events).toEqual(junk.slice(0, events.length));
      expectProblem(reply, 410, 'cursor_expired');
    }
  });

  test('a stall is told once, to its owner and to admins, and to no other member', async (context) => {
    const { admin, ann } = await cast();
    const streams = await Promise.all(
      [ann, admin, await admin.createKey('bob')].map((client) =>
        client.stream({ type: 'webhook.*,consumer.stalled,app' }),
      ),
    );
    context.onTestFinished(() => streams.forEach((stream) => stream.drop()));
    const { receiver, path, reach } = await hook(ann, () => 503, {}, context.onTestFinished);
    const [stopped, idle] = [
      await consumer(ann, 'stopped'),
      await consumer(ann, 'idle', { filter: { name: ['never'] } }),
    ];
    const [first] = await admin.record(failures(1));
    const stalls = ({ events }) =>
      events.filter(({ type }) => type.endsWith('.stalled')).toSorted((a, b) => (a.type < b.type ? -1 : 1));
    await streams[0].until('both stalls', () => stalls(streams[0]).length === 2);
    expect((await stopped.state()).stalled_since).toEqual(expect.any(String));
    const counted = (kind) => deployment.services[0].metric('runfeed_stalled_cursors', { kind });
    expect([(await counted('webhook')) > 0, (await counted('consumer')) > 0]).toEqual([true, true]);
    await expired(admin, stalls(streams[0]).at(-1));

    const { seq } = await admin.emit({ name: 'end', visible_to: ['*'] });
    await Promise.all(streams.map((stream) => stream.reach(seq)));
    const kept_until = new Date(Date.parse(first.ts) + 7 * 86_400_000).toISOString();
    expect(stalls(streams[0])).toMatchObject([
      { type: 'consumer.stalled', name: 'stopped', data: { waiting_since: first.ts, kept_until } },
      { type: 'webhook.stalled', data: { cursor: first.seq - 1, last_error: 'Answered 503.' } },
    ]);
    expect(streams.slice(1).map(stalls)).toEqual([stalls(streams[0]), []]);
    expect(streams[0].events).toHaveLength(3);

    receiver.answer = () => 200;
    await ann.post(`${path}/resume`);
    await Promise.all([reach(2), stopped.drain()]);
    await waitFor('the stall to end', async () => (await ann.get(path)).body.stalled_since === null, PATIENTLY);
    expect([(await stopped.state()).stalled_since, (await idle.state()).stalled_since]).toEqual([null, null]);
  });

  test('a copy goes after seven days, and a rewind to 0 then gives the rest', async () => {
    const { admin } = await cast();
    const stopped = await consumer(admin, 'stopped');
    const owed = await admin.record(failures(5));
    await expired(admin, owed.at(-1));
    const age = (seq, by) =>
      deployment.sql('update runfeed.owed_events set ts = now() - $3::interval where workspace_id = $1 and seq = $2', [
        admin.workspace,
        seq,
        by,
      ]);
    await age(owed[1].seq, '6 days 23 hours');
    await age(owed[0].seq, '7 days 1 minute');
    await waitFor('the cursor to expire', async () => (await stopped.state()).state === 'cursor_expired', PATIENTLY);
    expectProblem((await stopped.drain()).reply, 410, 'cursor_expired');
    await admin.post(`${stopped.path}/rewind`, { after_seq: 0 });
    expect((await stopped.drain()).events).toEqual(owed.slice(1));
  });
});

test('workers that were down for longer than retention deliver everything, also to more cursors than one step takes', async () => {
  const own = await deploy({ roles: ['core', 'relay'], env: ENV });
  const { admin } = await cast(own);
  const consumers = [];
  for (const n of range(1, 25)) consumers.push(await consumer(admin, `c${n}`));
  const { reach } = await hook(admin, () => 200);
  const owed = await admin.record(failures(20));
  await own.stamped();
  await own.sql(`update runfeed.ledger set stamped_at = stamped_at - interval '1 day'`);
  await own.add('worker');
  await expired(admin, owed.at(-1), own);
  expect(await reach(20)).toEqual(owed);
  for (const each of consumers) expect((await each.drain()).events).toEqual(owed);
});

test('a cursor may hold half of what the others leave, a member a tenth, and all members half', () => {
  const [admin, member] = [{ role: 'admin', name: 'root' }, (name) => ({ role: 'member', name })];
  const holding = (...pairs) =>
    pairs.map(([owner, copies_bytes], index) => ({ id: String(index), owner, copies_bytes }));
  expect(roomFor({ id: '0', owner: admin }, holding([admin, 100], [admin, 400]), 1000)).toBe(200);
  expect(roomFor({ id: 'new', owner: member('ann') }, holding([member('ann'), 70], [member('bob'), 70]), 1000)).toBe(
    30,
  );
  expect(roomFor({ id: 'new', owner: member('ann') }, holding([member('bob'), 480]), 1000)).toBe(20);
});
