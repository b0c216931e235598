import { describe, expect, test } from 'vitest';
import { LIMITS } from '#protocol';
import { randomAudience, randomEvent } from '../chaos/vocabulary.js';
import { expectedEvents, waitFor, withSeed } from '../harness/index.js';
import { expectProblem, range, seqs, useDeployment } from '../harness/vitest.js';

const deployment = useDeployment({ roles: ['serve', 'core'], env: { RUNFEED_TEST_TIMERS: 'consumer_lag=500' } });

async function cast() {
  const admin = await deployment.operator.createWorkspace();
  return { admin, ann: await admin.createKey('ann') };
}

/** The consumer `name`, as `client` uses it. */
function use(client, name = 'billing') {
  const path = `/v1/consumers/${name}`;
  const act = (action, body = undefined) => client.post(`${path}/${action}`, body);
  const state = async () => (await client.get(path)).body;
  return {
    path,
    act,
    state,
    save: (body = {}) => client.request('PUT', path, { body }),
    letters: async () => (await client.get(`${path}/dead-letters`)).body.dead_letters,
    until: (what, holds) => waitFor(what, () => state().then((now) => holds(now) && now), { intervalMs: 50 }),
    async pull(body = {}) {
      const reply = await act('pull', body);
      expect(reply.status, reply.text).toBe(200);
      return reply.body;
    },
    async fail(body = {}) {
      const { events, lease } = await this.pull({ wait_seconds: 20 });
      expect((await act('nack', { lease, delay_seconds: 0, ...body })).status).toBe(204);
      return events;
    },
  };
}

async function consumerOf(client, fields = {}, name = undefined) {
  const consumer = use(client, name);
  const { status, text } = await consumer.save(fields);
  expect(status, text).toBe(201);
  return consumer;
}

const NOTHING = { events: [], lease: null };
const emit = (client, count) => client.emit(range(1, count).map((n) => ({ name: `e${n}` })));

describe.concurrent('a consumer', () => {
  test('hands out what its key and filter show, to one caller at a time, until it is acknowledged', async () => {
    const { admin, ann } = await cast();
    await ann.emit({ name: 'order.early' });
    const filter = { name: ['order.*'] };
    const consumer = await consumerOf(ann, { filter });
    await admin.emit({ name: 'order.hidden' });
    const [first, , second, third] = await ann.emit(
      ['order.a', 'other', 'order.b', 'order.c'].map((name) => ({ name })),
    );

    const { events, lease } = await consumer.pull({ limit: 2 });
    expect(events).toEqual([first, second]);
    expect(await consumer.pull()).toEqual(NOTHING);
    expect(await consumer.save({ filter, after_seq: 0 })).toMatchObject({
      status: 200,
      body: { cursor: first.seq - 1, lag: 4, leased_until: expect.any(String), lag_seconds: expect.any(Number) },
    });
    expect((await consumer.act('ack', { lease })).status).toBe(204);
    expectProblem(await consumer.act('ack', { lease }), 409, 'invalid_state');

    const exact = await ann.request('POST', '/v1/events', { raw: '{"name":"order.d","data":12345678901234567890}' });
    const rest = await consumer.act('pull');
    expect(rest.text).toContain(exact.text);
    await consumer.act('ack', { lease: rest.body.lease, through_seq: third.seq });
    expect(seqs((await consumer.pull()).events)).toEqual([exact.body.seq]);
  });

  test('hands the events out again when a lease runs out, unless it was extended', async () => {
    const { ann } = await cast();
    const [lapsing, kept] = [await consumerOf(ann), await consumerOf(ann, {}, 'kept')];
    const events = await emit(ann, 2);
    const held = await kept.pull({ lease_seconds: 3 });
    expect((await kept.act('extend', { lease: held.lease, lease_seconds: 60 })).status).toBe(204);
    const { lease } = await lapsing.pull({ lease_seconds: 3 });

    const again = await lapsing.pull({ wait_seconds: 20 });
    expect(again.events).toEqual(events);
    for (const action of ['ack', 'nack', 'extend'])
      expectProblem(await lapsing.act(action, { lease }), 409, 'invalid_state');
    expect(await lapsing.state()).toMatchObject({ failures: 1, last_error: 'Its lease ran out.' });
    expect(await kept.pull()).toEqual(NOTHING);
    expect((await kept.act('ack', { lease: held.lease })).status).toBe(204);
  });

  test('gives replicas on two cores every visible event once and in order', () =>
    withSeed(async (random) => {
      const { admin, ann } = await cast();
      const replicas = [0, 1, 0, 1].map((core) => use(ann.via({ core: deployment.all('core')[core] })));
      const made = await Promise.all(replicas.map((replica) => replica.save()));
      expect(made.map(({ status }) => status).toSorted((a, b) => a - b)).toEqual([200, 200, 200, 201]);

      const handled = [];
      const working = replicas.map(async (replica) => {
        while (handled.at(-1)?.name !== 'last') {
          const { events, lease } = await replica.pull({ limit: 7, wait_seconds: 0.2 });
          handled.push(...events);
          if (lease) expect((await replica.act('ack', { lease })).status).toBe(204);
        }
      });
      for (const _ of range(1, 10))
        await admin.emit(
          range(1, 20).map((n) => ({ ...randomEvent(random, `e${n}`), visible_to: randomAudience(random) })),
        );
      await ann.emit({ name: 'last' });
      await Promise.all(working);
      expect(handled).toEqual(expectedEvents(await deployment.committed(admin.workspace), ann.key, { filter: {} }));
    }));

  test('keeps up while it is quiet, and says so when retention overtakes it', async () => {
    const { admin, ann } = await cast();
    const [behind, quiet] = [await consumerOf(ann), await consumerOf(ann, { filter: { name: ['rare'] } }, 'quiet')];
    const lost = (await emit(ann, 3)).at(-1);
    await quiet.until('its cursor to move with no pull', ({ cursor }) => cursor === lost.seq);
    const lagOf = (consumer) =>
      deployment.all('worker')[0].metric('runfeed_consumer_lag_events', { workspace: ann.workspace, consumer });
    await waitFor('the metric', async () => (await lagOf('billing')) === 3, { intervalMs: 250 });
    await deployment.sql('update runfeed.workspaces set floor_seq = $2 where id = $1', [admin.workspace, lost.seq]);

    const rare = await ann.emit({ name: 'rare' });
    expect((await quiet.pull()).events).toEqual([rare]);
    expect(expectProblem(await behind.act('pull'), 410, 'cursor_expired').oldest_seq).toBe(rare.seq);
    expect((await behind.state()).state).toBe('cursor_expired');
    await behind.act('rewind', { after_seq: 0 });
    expect((await behind.pull()).events).toEqual([rare]);
  });

  test('waits after a failure, and by default never passes an event over', async () => {
    const { ann } = await cast();
    const consumer = await consumerOf(ann);
    const events = await emit(ann, 3);
    expect(await consumer.fail({ seq: events[1].seq })).toEqual(events);
    for (const _ of range(1, 3)) expect(await consumer.fail({ seq: events[1].seq })).toEqual(events.slice(1));
    await consumer.fail({ delay_seconds: 600, error: 'No\0card' });
    expect(await consumer.pull()).toEqual(NOTHING);
    expect(await consumer.state()).toMatchObject({
      cursor: events[0].seq,
      failures: 5,
      last_error: 'No\ufffdcard',
      next_attempt_at: expect.any(String),
      dead_letters: 0,
    });
  });

  test('makes a dead letter of an event that keeps failing, and hands it out again when asked', async () => {
    const { ann } = await cast();
    const consumer = await consumerOf(ann, { max_attempts: 2 });
    const [bad, good] = await emit(ann, 2);
    expect(await consumer.fail()).toEqual([bad, good]);
    expect(await consumer.fail({ error: 'Bad.' })).toEqual([bad]);
    expect(await consumer.letters()).toMatchObject([{ event: bad, attempts: 2, error: 'Bad.' }]);

    await consumer.act('dead-letters/retry');
    expect(await consumer.fail({ error: 'Still bad.' })).toEqual([bad]);
    expect(await consumer.letters()).toMatchObject([{ attempts: 3, error: 'Still bad.', resending: false }]);
    await consumer.act('dead-letters/retry', { seqs: [bad.seq] });
    for (const expected of [bad, good]) {
      const { events, lease } = await consumer.pull();
      expect(events).toEqual([expected]);
      await consumer.act('ack', { lease });
    }
    const state = await consumer.state();
    expect(state).toMatchObject({ failures: 0, dead_letters: 0 });
    // The audit events of the retries come after it, and a scan may have moved the cursor over them.
    expect(state.cursor).toBeGreaterThanOrEqual(good.seq);
    expectProblem(await consumer.act('dead-letters/retry', { seqs: [bad.seq] }), 404, 'not_found');
  });

  test('loses no event when its dead letters are full', async () => {
    const { ann } = await cast();
    const consumer = await consumerOf(ann, { max_attempts: 1 });
    const [first] = await emit(ann, 1);
    await consumer.fail();
    await deployment.sql(
      `insert into runfeed.dead_letters (subscription_id, seq, workspace_id, type, key_name, visible_to, attempts, envelope)
       select subscription_id, 1000 + n, workspace_id, type, key_name, visible_to, attempts, envelope
       from runfeed.dead_letters, generate_series(2, $2::int) n where workspace_id = $1`,
      [ann.workspace, LIMITS.deadLettersPerCursor],
    );
    const second = await ann.emit();
    for (const _ of range(1, 2)) expect(await consumer.fail()).toEqual([second]);
    expect((await ann.delete(`${consumer.path}/dead-letters/${first.seq}`)).status).toBe(204);
    expect(await consumer.pull()).toEqual(NOTHING);
    expect((await consumer.letters())[0].event).toEqual(second);
  });

  test('has its dead letters erased with their subject, also those that the log no longer holds', async () => {
    const { admin, ann } = await cast();
    const consumer = await consumerOf(admin, { max_attempts: 1 });
    const about = (subject) => admin.emit({ name: 'seen', visible_to: [subject] });
    const events = [await about('ann'), await about('bob'), await about('ann')];
    for (const { seq } of events) await consumer.fail({ seq });
    await deployment.sql('delete from runfeed.events where workspace_id = $1 and seq = $2', [
      admin.workspace,
      events[0].seq,
    ]);

    await consumer.save({ max_attempts: 1, key_name: 'ann' });
    expect(seqs(await use(ann).letters()), 'Its new key sees only its own').toEqual([events[0].seq, events[2].seq]);
    await admin.delete('/v1/subjects/ann');
    await waitFor('the erasure', async () => (await admin.readLog({ type: 'subject.erased' }))[0], { intervalMs: 100 });
    expect(await consumer.letters()).toMatchObject([{ event: events[1] }]);
  });

  test('belongs to its key and to admins, and refuses bad input', async () => {
    const { admin, ann } = await cast();
    const consumer = await consumerOf(ann);
    const bob = await admin.createKey('bob');
    for (const other of [bob, await deployment.operator.createWorkspace()]) {
      expect(await other.list('consumers')).toEqual([]);
      for (const reply of [other.get(consumer.path), other.delete(consumer.path), use(other).act('pull')])
        expectProblem(await reply, 404, 'not_found');
    }
    expectProblem(await use(bob).save(), 409, 'already_exists');
    expectProblem(await use(bob, 'new').save({ key_name: 'admin' }), 403, 'forbidden');
    expectProblem(await use(await ann.createToken()).act('pull'), 403, 'forbidden');
    const watcher = await admin.createKey('watcher', { role: 'admin', read_only: true });
    expect(await watcher.list('consumers')).toMatchObject([{ name: 'billing', key_name: 'ann' }]);
    expectProblem(await use(watcher).act('pull'), 404, 'not_found');

    for (const reply of [
      use(ann, 'No%20name').save(),
      consumer.save({ filter: { typo: ['x'] } }),
      consumer.act('pull', { wait_seconds: 61 }),
      consumer.act('ack', {}),
      use(admin).save({ key_name: 'nobody' }),
    ])
      expectProblem(await reply, 400, 'validation_failed');
    expectProblem(await use(ann, 'ahead').save({ after_seq: 999 }), 409, 'cursor_ahead');
    for (const n of range(2, LIMITS.consumersPerMember)) await consumerOf(ann, {}, `c${n}`);
    expectProblem(await use(ann, 'more').save(), 409, 'invalid_state');
    expect(await admin.list('consumers', { limit: 7 })).toHaveLength(LIMITS.consumersPerMember);
    expect(await admin.list('webhooks')).toEqual([]);
    expect((await admin.delete(consumer.path)).status).toBe(204);
  });

  test('goes on under another key when its own is revoked', async () => {
    const { admin, ann } = await cast();
    await consumerOf(ann);
    const shared = await admin.emit({ name: 'shared', visible_to: ['*'] });
    await admin.revokeKey('ann');
    expectProblem(await use(admin).act('pull'), 409, 'invalid_state');
    const reader = await admin.createKey('reader', { scopes: ['read'] });
    expect((await use(admin).save({ key_name: 'reader' })).body.state).toBe('active');
    expect((await use(reader).pull()).events).toEqual([shared]);
  });
});

describe('a waiting pull', () => {
  const core = () => deployment.all('core')[1];
  const waiting = (count) =>
    waitFor(`${count} waiting pulls`, async () => (await core().metric('runfeed_waiting_pulls')) === count, {
      intervalMs: 50,
    });

  test('holds no connection, and wakes when an event comes', async () => {
    const admin = (await cast()).admin.via({ core: core() });
    const consumers = await Promise.all(range(1, 50).map((n) => consumerOf(admin, {}, `c${n}`)));
    const pulls = consumers.map((consumer) => consumer.pull({ wait_seconds: 60 }));
    await waiting(50);
    const busy = `select from pg_stat_activity where datname = current_database() and state <> 'idle' and pid <> pg_backend_pid()`;
    await waitFor('a moment with no connection in use', async () => (await deployment.sql(busy)).length === 0);
    const event = await admin.emit();
    for (const { events } of await Promise.all(pulls)) expect(events).toEqual([event]);
  });

  test('ends when its key is revoked, and when its core stops', async () => {
    const { admin, ann } = await cast();
    const [own, other] = [
      await consumerOf(ann.via({ core: core() })),
      await consumerOf(admin.via({ core: core() }), {}, 'other'),
    ];
    const [revoked, stopped] = [own.act('pull', { wait_seconds: 60 }), other.pull({ wait_seconds: 60 })];
    await waiting(2);
    await admin.revokeKey('ann');
    expect((await revoked).status).toBe(401);
    expect((await core().stop()).code).toBe(0);
    expect(await stopped).toEqual(NOTHING);
  });
});
