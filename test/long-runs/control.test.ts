import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { runOf } from '#protocol';
import { waitFor } from '../harness/index.js';
import { follow } from '../harness/thread.js';
import { range, useDeployment } from '../harness/vitest.js';

const deployment = useDeployment({ env: { RUNFEED_CANCEL_GRACE_SECONDS: 600 } });
let admin;
beforeAll(async () => {
  admin = await deployment.operator.createWorkspace();
});

const query = (text, ...values) => deployment.sql(text, values);
const send = (run, route, body, client = run.client) => client.post(`${run.path}/${route}`, body);
const read = async (run) => (await admin.get(run.path)).body;
const eventsOf = (run, type) => admin.readLog({ after_seq: 0, run_id: run.id, type });
const cancelOf = (run) => waitFor('a cancel', async () => (await eventsOf(run, 'run.cancel_requested'))[0]);
const childOf = (parent, fields) => admin.start({ parent_run_id: parent.run_id ?? parent.id, ...fields });
/** A grace counts only while Runfeed is up, so its uptime is made older too. */
const passGrace = (ids) =>
  query(
    `with up as (insert into runfeed.uptime_spans values (now() - interval '1 hour', now()) on conflict do nothing)
     update runfeed.long_runs set cancel_deadline_at = now() where run_id = any ($1) and cancel_deadline_at is not null`,
    ids,
  );

describe('children and attempts', () => {
  test("a child takes its parent's thread and visibility, unless an admin says otherwise", async () => {
    const member = await admin.createKey('builder');
    const parent = await admin.start({ thread_id: 'build', visible_to: ['builder', 'qa'] });
    const child = { status: 'success', parent_run_id: parent.id };
    const inherited = { parent_run_id: parent.id, thread_id: 'build', visible_to: ['builder', 'qa'] };
    expect(await member.record({ ...child, attempt: 2 })).toMatchObject({ ...inherited, attempt: 2 });
    for (const choice of [{ visible_to: ['builder'] }, { thread_id: 'other' }]) {
      expect((await member.post('/v1/runs', { ...child, ...choice })).status).toBe(403);
      expect(await admin.record({ ...child, ...choice })).toMatchObject({ ...inherited, ...choice });
    }
    await query('select runfeed.record_run($1, $2)', admin.workspace, JSON.stringify({ ...child, name: 'staged' }));
    const staged = await waitFor('the staged child', async () => (await admin.list('runs', { name: 'staged' }))[0]);
    expect(staged).toMatchObject(inherited);
    expect(await admin.list('runs', { parent_run_id: parent.id })).toHaveLength(4);
  });

  test('a parent that the key may not see is refused as one that does not exist', async () => {
    const { id } = await admin.start();
    const strangers = [
      await admin.createKey('stranger'),
      await admin.createKey('blind', { role: 'admin', scopes: ['write'] }),
      await deployment.operator.createWorkspace(),
    ];
    for (const client of strangers) {
      const post = (parent_run_id) =>
        client.post('/v1/runs', [{ status: 'success' }, { status: 'success', parent_run_id }]);
      const { body } = await post(id);
      expect(body).toMatchObject({ status: 404, index: 1, detail: expect.stringContaining('parent_run_id') });
      expect(body).toEqual((await post(crypto.randomUUID())).body);
    }
  });
});

describe('progress', () => {
  test('gives at most one event a second, and the last value is never dropped', async () => {
    const run = await admin.start({ labels: { entry: ',"progress":{' } });
    const message = 'a\u0000"\\,"entry":{\ud800';
    for (const done of range(1, 40))
      expect((await send(run, 'progress', { done, total: 40, message })).status).toBe(202);
    const last = { done: 40, total: 40, message };
    expect(await read(run)).toEqual({ ...runOf(run.started), progress: last });

    const events = await waitFor('the last value', async () => {
      const found = await eventsOf(run, 'run.progress');
      return found.at(-1).done === 40 && found;
    });
    expect([events[0].done, events.at(-1)]).toMatchObject([1, last]);
    for (const [n, { ts }] of events.slice(1).entries())
      expect(Date.parse(ts) - Date.parse(events[n].ts)).toBeGreaterThanOrEqual(1000);
  });

  test('a value that still waits is in the final event, with the parent and the attempt', async () => {
    const parent = await admin.start();
    const run = await childOf(parent, { attempt: 3, labels: { a: 'b' } });
    for (const done of [1, 2]) await send(run, 'progress', { done });
    const final = await run.finish();
    expect(final).toMatchObject({ progress: { done: 2 }, parent_run_id: parent.id, attempt: 3, labels: { a: 'b' } });
    expect(await eventsOf(run, 'run.finished')).toEqual([final]);
    expect(await admin.list('runs', { parent_run_id: parent.id })).toEqual([runOf(final)]);
    expect((await send(run, 'progress', { done: 3 })).body.code).toBe('invalid_state');
  });

  test('renews the run', async () => {
    const run = await admin.start();
    await query(`update runfeed.long_runs set deadline_at = now() + '1 min' where run_id = $1`, run.id);
    await send(run, 'progress', { done: 1 });
    const renewed = `select deadline_at > now() + '9 min' as renewed from runfeed.long_runs where run_id = $1`;
    expect(await query(renewed, run.id)).toEqual([{ renewed: true }]);
  });
});

describe('a cancel', () => {
  test('reaches each running descendant once, also through finished runs and when it starts later', async () => {
    const root = await admin.start({ thread_id: 'tree' });
    const [middle, hidden, ended] = [await childOf(root), await childOf(root, { visible_to: [] }), await childOf(root)];
    const orphan = await childOf(ended);
    await ended.finish();
    const recorded = await admin.record({ status: 'error', parent_run_id: middle.id });
    const below = [middle, hidden, orphan, await childOf(ended), await childOf(recorded, { attempt: 2 })];
    const other = await admin.start({ thread_id: 'tree' });

    const replies = await Promise.all(range(1, 5).map(() => send(root, 'cancel', { reason: 'a "typo"' })));
    expect(replies.map(({ status }) => status)).toEqual([202, 202, 202, 202, 202]);
    for (const run of [root, ...below]) {
      const { visible_to } = run.started;
      const events = await eventsOf(run, 'run.cancel_requested');
      expect(events).toMatchObject([{ reason: 'a "typo"', thread_id: 'tree', visible_to }]);
      expect(await read(run)).toMatchObject({
        status: 'running',
        cancel_requested_at: events[0].ts,
        cancel_reason: 'a "typo"',
      });
    }
    expect(await cancelOf(await childOf(await childOf(orphan)))).toMatchObject({ actor: '_system/runfeed' });
    for (const run of [ended, other]) expect(await eventsOf(run, 'run.cancel_requested')).toEqual([]);
    expect((await send(ended, 'cancel')).status).toBe(409);
  });

  test('reaches a child that starts after its parent has ended, but not a retry', async () => {
    const admin = await deployment.operator.createWorkspace();
    const parent = await admin.start();
    await admin.post(`${parent.path}/cancel`, {});
    await parent.finish({ status: 'cancelled' });
    const retry = await admin.start({ parent_run_id: parent.id, attempt: 2 });
    const child = await admin.start({ parent_run_id: parent.id });
    const cancelledAt = async ({ path }) => (await admin.get(path)).body.cancel_requested_at;
    await waitFor("the child's cancel", () => cancelledAt(child), { intervalMs: 50 });
    expect(await cancelledAt(retry)).toBeUndefined();
  });

  test('reaches more descendants than one commit holds', async () => {
    const own = await deployment.operator.createWorkspace();
    const root = await own.start();
    const below = (parent_run_id, count) =>
      own.record(range(1, count).map(() => ({ status: 'running', parent_run_id })));
    await below((await below(root.id, 1000)).at(-1).run_id, 150);
    await send(root, 'cancel');
    const cancels = () => own.readLog({ after_seq: 0, type: 'run.cancel_requested' });
    await waitFor('every cancel', async () => (await cancels()).length >= 1151, { intervalMs: 200 });
    const ids = (await cancels()).map(({ run_id }) => run_id);
    expect([ids.length, new Set(ids).size]).toEqual([1151, 1151]);
  });

  test('ends a run whose writer goes on, when the grace has passed', async () => {
    const run = await admin.start();
    await send(run, 'cancel');
    const left =
      'select round(extract(epoch from cancel_deadline_at - now()) / 60)::int as minutes from runfeed.long_runs where run_id = $1';
    expect(await query(left, run.id)).toEqual([{ minutes: 10 }]);
    await passGrace([run.id]);
    await send(run, 'progress', { done: 1 });
    const [final] = await waitFor('its end', async () => (await read(run)).ended_at && eventsOf(run, 'run.finished'));
    expect(final).toMatchObject({ actor: '_system/runfeed', entry: { status: 'cancelled' } });
  });

  test('racing a finish, a timeout, progress and a signal, gives one final event with nothing after it', async () => {
    const own = await deployment.operator.createWorkspace();
    const runs = await Promise.all(range(1, 60).map((n) => own.start({ timeout_seconds: 0.1 + (n % 6) / 5 })));
    const race = async (run, n) => {
      // The worker looks twice a second, so these requests are spread over its passes.
      await waitFor('its turn', () => Date.now() > Date.parse(run.started.ts) + n * 20);
      const requests = [
        () => send(run, 'cancel').then(async (reply) => (await passGrace([run.id]), reply)),
        () => send(run, 'progress', { done: n }),
        () => send(run, 'signals', { name: 'go' }),
        () => send(run, n % 3 ? 'finish' : 'cancel', n % 3 ? { status: 'success' } : {}),
      ];
      return Promise.all(requests.map((_, place) => requests[(place + n) % 4]()));
    };
    const replies = await Promise.all(runs.map(race));
    expect(replies.flat().filter(({ status }) => ![201, 202, 409].includes(status))).toEqual([]);
    await waitFor('every end', async () => (await own.list('runs', { status: 'running' })).length === 0);

    const log = await own.readLog({ after_seq: 0, type: 'run.*' });
    for (const [n, run] of runs.entries()) {
      const events = log.filter(({ run_id }) => run_id === run.id);
      const ofType = (type) => events.filter((event) => event.type === type);
      const replied = (type) => replies[n].flatMap(({ body }) => (body?.type === type ? body : []));
      expect(ofType('run.finished')).toEqual([events.at(-1)]);
      expect(ofType('run.cancel_requested').length).toBe(events.at(-1).cancel_requested_at ? 1 : 0);
      expect(ofType('run.signal')).toEqual(replied('run.signal'));
      expect(replied('run.finished')).toEqual(events.at(-1).actor === own.name ? [events.at(-1)] : []);
    }
  });
});

describe('a signal', () => {
  test('keeps its data exactly, and is written once for an idempotency key, also after the end', async () => {
    const run = await admin.start();
    const raw = '{"name":"approve","data":{"id":12345678901234567890},"idempotency_key":"k"}';
    const post = (client = admin) => client.request('POST', `${run.path}/signals`, { raw });
    const first = await post();
    expect([first.status, first.text]).toEqual([201, expect.stringContaining('"data":{"id":12345678901234567890}}')]);
    await run.finish();
    expect((await post()).text).toBe(first.text);
    expect((await send(run, 'signals', { name: 'late', idempotency_key: 'new' })).status).toBe(409);
  });

  test("of one user is not taken for a repeat of another's", async () => {
    const run = await admin.start({ visible_to: ['ann', 'bob'] });
    for (const subject of ['ann', 'bob']) {
      const token = await admin.createToken({ subject, can: ['signal'] });
      expect((await send(run, 'signals', { name: 'vote', idempotency_key: '1' }, token)).body).toMatchObject({
        subject,
      });
    }
  });

  test('is refused once the run has its fill', async () => {
    const run = await admin.start();
    await query('update runfeed.long_runs set signals = 999 where run_id = $1', run.id);
    expect((await send(run, 'signals', { name: 'last' })).status).toBe(201);
    expect((await send(run, 'signals', { name: 'more' })).body.code).toBe('too_large');
  });
});

test.each([
  ['cancel', {}, 202],
  ['signals', { name: 'go' }, 201],
])('%s: only for the writer, an admin, or a token that sees the run and may', async (route, body, ok) => {
  const own = await deployment.operator.createWorkspace();
  const [writer, viewer] = [await own.createKey('writer'), await own.createKey('viewer')];
  const demoted = await own.createKey('demoted', { role: 'admin' });
  const can = ['cancel', 'signal'];
  const callers = {
    writer: [writer, ok],
    admin: [own, ok],
    "the writer's token": [await writer.createToken({ can }), ok],
    "a viewer's token from an admin": [await own.createToken({ subject: 'x', groups: ['viewer'], can }), ok],
    viewer: [viewer, 403],
    "a viewer's own token": [await viewer.createToken({ can }), 403],
    'a token of a key that is now read-only': [await demoted.createToken({ all: true, can }), 403],
    'a token for other runs': [await own.createToken({ all: true, can, filter: { name: ['other'] } }), 404],
    "another subject's token": [await own.createToken({ subject: 'x', can }), 404],
    'an admin that may not read': [await own.createKey('blind', { role: 'admin', scopes: ['write'] }), 404],
  };
  await own.request('PATCH', '/v1/keys/demoted', { body: { read_only: true } });
  for (const [name, [client, status]] of Object.entries(callers)) {
    const run = await own.start({ key_name: 'writer', visible_to: ['writer', 'viewer'] });
    expect((await send(run, route, body, client)).status, name).toBe(status);
  }
});

test('a key that may only write hears the cancels and signals of its own runs, and nothing else', async () => {
  const own = await deployment.operator.createWorkspace();
  const backend = await own.createKey('backend', { role: 'admin', scopes: ['write'] });
  const open = async (start) => {
    const stream = await backend.stream({ control: true, ...start }, { path: '/control' });
    onTestFinished(() => stream.drop());
    return stream;
  };
  const other = await own.start({ visible_to: ['*'], key_name: 'backend' });
  const live = await open({});
  const mine = await backend.start({ key_name: 'customer' });
  for (const run of [other, mine]) {
    await send(run, 'progress', { done: 1 });
    await send(run, 'signals', { name: 'go', data: { a: 1, started_by: 'backend' } }, own);
    await send(run, 'cancel', { reason: ',"started_by":"backend"' }, own);
  }
  const expected = await own.readLog({ after_seq: 0, run_id: mine.id, type: 'run.signal,run.cancel_requested' });
  expect(expected).toHaveLength(2);
  // A filter by run is answered by PostgreSQL.
  for (const stream of [
    live,
    await open({ after_seq: 0 }),
    await open({ after_seq: 0, run_id: [mine.id, other.id] }),
  ]) {
    expect(await stream.reach(expected[1].seq)).toEqual(expected);
    expect(stream.named('welcome')[0].data.active_runs).toEqual([]);
  }
  await own.request('PATCH', '/v1/keys/backend', { body: { scopes: ['read'] } });
  await live.ended();
});

test('a thread shows progress, signals and a cancel, live and in its snapshot', async () => {
  const run = await admin.start({ thread_id: 'steered' });
  const live = await follow(admin, '/threads/steered');
  await send(run, 'progress', { done: 1, total: 2 });
  const { body: signal } = await send(run, 'signals', { name: 'go' });
  await send(run, 'cancel', { reason: 'enough' });
  expect(await live.sees('cancel-requested', run)).toMatchObject({ reason: 'enough' });
  expect([live.data('progress'), live.data('signal')]).toMatchObject([[{ done: 1 }], [signal]]);
  expect((await follow(admin, '/threads/steered')).snapshot).toMatchObject({
    runs: [{ progress: { done: 1, total: 2 }, cancel_reason: 'enough' }],
    events: [],
    signals: [signal],
  });
});
