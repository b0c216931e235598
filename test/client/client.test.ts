import { AsyncLocalStorage } from 'node:async_hooks';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { context, ROOT_CONTEXT, trace } from '@opentelemetry/api';
import { assert, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { CursorExpiredError, Runfeed, splitFilter } from '#client';
import { TcpProxy, waitFor } from '../harness/index.js';
import { range, seqs, useDeployment } from '../harness/vitest.js';

const deployment = useDeployment({ env: { RUNFEED_HEARTBEAT_SECONDS: 1 } });
const OK = { status: 'success' };
let admin;
beforeEach(async () => void (admin = await deployment.operator.createWorkspace()));

const connect = (options = {}) => new Runfeed({ url: deployment.services[0].url, key: admin.key.secret, ...options });

/** Reads a subscription in the background. */
function follow(client, options = {}) {
  const [events, states] = [[], []];
  const subscription = client.subscribe({ ...options, onState: (state) => states.push(state) });
  const ended = (async () => {
    for await (const event of subscription) events.push(event);
  })();
  onTestFinished(subscription.close);
  const live = () => waitFor('live', () => states.at(-1) === 'live');
  const reach = (cursor) => waitFor(`cursor ${cursor}`, () => subscription.cursor >= cursor);
  return { events, states, ended, live, reach };
}

/** A `fetch` that notes its calls, and gives the first of them the `answers` of a proxy in trouble. */
function spy(...answers) {
  const calls = [];
  const send = (url, init) => {
    calls.push({ at: performance.now(), body: init.body });
    return Promise.resolve(answers.shift() ?? fetch(url, init));
  };
  return { calls, fetch: send };
}

async function proxied() {
  const proxy = await TcpProxy.before(deployment.services[0].url);
  onTestFinished(() => proxy.close());
  return proxy;
}

describe('subscribing', () => {
  test('gives the last N and then the rest with no gap, and an abort ends it quietly', async () => {
    await admin.record(Array(5).fill(OK));
    const [stop, events, states] = [new AbortController(), [], []];
    for await (const event of connect().subscribe({ last: 2, signal: stop.signal, onState: (s) => states.push(s) })) {
      if (events.push(event) === 1) await admin.record();
      if (event.seq === 8) await admin.record([OK, OK]);
      if (event.seq === 9) stop.abort();
    }
    expect(seqs(events)).toEqual([6, 7, 8, 9]);
    expect([states[0], states[1], states.at(-1)]).toEqual(['connecting', 'replaying', 'closed']);
  });

  test('across workspaces the cursor is the position', async () => {
    await admin.record([OK, OK]);
    const head = await deployment.stamped();
    const subscription = connect({ key: deployment.operator.key.secret }).subscribe({ last: 2 });
    for await (const _ of subscription) break;
    expect(subscription.cursor).toBe(head - 1);
  });

  test('the cursor passes events that the filter hides', async () => {
    const feed = follow(connect(), { status: 'error' });
    await feed.live();
    await feed.reach((await admin.record()).seq);
    expect(feed.events).toEqual([]);
  });

  test('a connection that goes silent before its first event is replaced, and nothing is lost', async () => {
    const proxy = await proxied();
    const feed = follow(connect({ url: proxy.url }), { stallMs: 1500 });
    await feed.live();
    proxy.goSilent();
    proxy.heal();
    await admin.record([OK, OK]);
    await feed.reach(4);
    expect(seqs(feed.events)).toEqual([3, 4]);
    expect(feed.states).toContain('reconnecting');
  });

  test('waits as long as a 502 and a deferral ask', async () => {
    const { calls, fetch } = spy(
      new Response('<h1>Bad Gateway</h1>', { status: 502, headers: { 'retry-after': '1' } }),
      new Response('retry: 900\n: draining\n\n', { headers: { 'content-type': 'text/event-stream' } }),
    );
    const feed = follow(connect({ fetch }));
    await feed.live();
    expect(feed.states).toEqual(['connecting', 'reconnecting', 'replaying', 'live']);
    expect(calls[1].at - calls[0].at).toBeGreaterThan(990);
    expect(calls[2].at - calls[1].at).toBeGreaterThan(890);
  });

  test('reads no further than the loop has asked', async () => {
    let sent = 0;
    const pull = (stream) => stream.enqueue(Buffer.from(`id: ${++sent}\ndata: {"seq":${sent}}\n\n`));
    const headers = { 'content-type': 'text/event-stream' };
    const endless = new Response(new ReadableStream({ pull }, { highWaterMark: 0 }), { headers });
    for await (const { seq } of connect({ fetch: spy(endless).fetch }).subscribe()) {
      await nextTurn();
      expect(sent).toBe(seq);
      if (seq === 3) break;
    }
  });

  test('renews a token that expires, with no gap', async () => {
    const token = vi.fn(async () => (await connect().createToken({ all: true, ttl_seconds: 2 })).token);
    const feed = follow(connect({ key: undefined, token }), { after_seq: 0 });
    await admin.record();
    await waitFor('a second token', () => token.mock.calls.length > 1);
    await feed.reach((await admin.record()).seq);
    expect(seqs(feed.events)).toEqual([3, 4]);
  });

  test('asks for one new token after a 401, and gives up if that is refused too', async () => {
    const token = vi.fn(async () => 'rft_wrong');
    await expect(follow(connect({ key: undefined, token })).ended).rejects.toMatchObject({ status: 401 });
    expect(token).toHaveBeenCalledTimes(2);
  });

  test('an expired cursor is a typed error', async () => {
    const brief = await deployment.add('worker', { RUNFEED_EVENT_RETENTION_SECONDS: 1 });
    onTestFinished(() => brief.kill());
    await waitFor('the sweep', async () => (await admin.get('/v1/events', { after_seq: 1 })).status === 410);
    const error = await follow(connect(), { after_seq: 1 }).ended.catch((thrown) => thrown);
    expect(error).toBeInstanceOf(CursorExpiredError);
    expect(error).toMatchObject({ status: 410, oldest_seq: 3, head_seq: 2 });
  });

  test('an empty list in a filter is refused, and does not widen the feed', async () => {
    await expect(follow(connect(), { key: [] }).ended).rejects.toMatchObject({ code: 'validation_failed' });
  });
});

describe('writing', () => {
  test('batches in order, up to 1,000 items', async () => {
    const { calls, fetch } = spy();
    const client = connect({ fetch });
    const envelopes = await Promise.all(range(1, 1001).map((rows) => client.record({ ...OK, rows })));
    expect(envelopes.map(({ seq, entry }) => [seq, entry.rows])).toEqual(range(1, 1001).map((n) => [n + 2, n]));
    expect(calls).toHaveLength(2);
  });

  test('batches up to 8 MiB, counted in bytes', async () => {
    const { calls, fetch } = spy();
    const client = connect({ fetch });
    await Promise.all(range(1, 145).map(() => client.emit({ name: 'big', data: '€'.repeat(20_000) })));
    expect(calls).toHaveLength(2);
  });

  test('a bad item fails alone', async () => {
    const client = connect({ key: (await admin.createKey('member')).key.secret });
    const runs = [OK, { status: 'nope' }, OK, { ...OK, key_name: 'other' }, { ...OK, error: 'x'.repeat(70_000) }, OK];
    const outcomes = await Promise.allSettled(runs.map((run) => client.record(run)));
    const expected = [4, 'validation_failed', 5, 'forbidden', 'too_large', 6];
    expect(outcomes.map(({ value, reason }) => value?.seq ?? reason.code)).toEqual(expected);
  });

  test('a write whose answer is lost is committed once', async () => {
    const loseAnswer = vi.fn(fetch).mockImplementationOnce(async (url, init) => {
      await (await fetch(url, init)).text();
      throw new TypeError('fetch failed');
    });
    const envelope = await connect({ fetch: loseAnswer }).record(OK);
    expect(loseAnswer).toHaveBeenCalledTimes(2);
    expect(await admin.readLog()).toEqual([envelope]);
  });

  test('in an outage the queue is bounded, and retries end', async () => {
    const proxy = await proxied();
    proxy.refuse();
    const client = connect({ url: proxy.url, maxQueued: 2, retryForMs: 400 });
    const outcomes = await Promise.allSettled([OK, OK, OK].map((run) => client.record(run)));
    expect(outcomes.map(({ reason }) => reason.code)).toEqual(['unreachable', 'unreachable', 'queue_full']);
    proxy.heal();
    expect((await client.record(OK)).seq).toBe(3);
  });

  test("track records the outcome, and passes on the function's own", async () => {
    const onTrackError = vi.fn();
    const client = connect({ onTrackError });
    const failure = new Error('x'.repeat(100_000));
    expect(await client.track({ name: 'good' }, () => 42)).toBe(42);
    await expect(client.track({ name: 'bad' }, () => Promise.reject(failure))).rejects.toBe(failure);
    expect(await client.track({ rows: -1 }, async () => 'kept')).toBe('kept');
    await client.flush();
    expect(await admin.readLog()).toMatchObject([
      { name: 'good', entry: { status: 'success', duration_ms: expect.any(Number) } },
      { name: 'bad', entry: { status: 'error', error: 'x'.repeat(2000) } },
      { entry: expect.not.objectContaining({ rows: -1 }) },
    ]);
    expect(onTrackError.mock.calls).toMatchObject([[{ code: 'validation_failed' }]]);
  });
});

describe('a failure of any kind ends its run, with a useful message', () => {
  const circular = new Error('outer');
  circular.cause = new Error('inner', { cause: circular });
  const hostile = new Proxy({}, { get: () => assert.fail() });
  const FAILURES = [
    ['text', 'text'],
    [{ code: 14, details: 'unavailable', id: 1n }, '{"code":14,"details":"unavailable","id":"1"}'],
    [{ message: 'from another realm' }, 'from another realm'],
    [new Response(null, { status: 502, statusText: 'Bad Gateway' }), 'HTTP 502 Bad Gateway'],
    [new TypeError(), 'TypeError'],
    [
      new Error('fetch failed', { cause: new AggregateError([new Error('IPv6'), 'IPv4']) }),
      'fetch failed: AggregateError: IPv6: IPv4',
    ],
    [circular, 'outer: inner'],
    [new Error('x'.repeat(70_000), { cause: 'the cause' }), `${'x'.repeat(999)}: the cause`],
    ['x'.repeat(70_000), 'x'.repeat(2000)],
    ['é'.repeat(40_000), 'é'.repeat(2000)],
    [hostile, 'It threw a value that has no text.'],
  ];
  const errors = async () => (await admin.readLog({ status: 'error' })).map(({ entry }) => entry.error);

  test('by track', async () => {
    const client = connect();
    for (const [thrown] of FAILURES) await client.track({}, () => Promise.reject(thrown)).catch(() => {});
    await client.flush();
    expect(await errors()).toEqual(FAILURES.map(([, message]) => message));
  });

  test('by finish, which may be repeated', async () => {
    for (const [error] of FAILURES) {
      const run = await connect().start({ name: 'job' });
      const outcome = { status: 'error', error, code: 14 };
      expect(await run.finish(outcome)).toEqual(await run.finish(outcome));
    }
    expect(await errors()).toEqual(FAILURES.map(([, message]) => message));
  });

  test('which is whole if it fits, and shorter if the labels leave little room', async () => {
    const [client, error, labels] = [connect({ onTrackError() {} }), 'é'.repeat(9000), { bulk: 'x'.repeat(63_000) }];
    await (await client.start({})).finish({ status: 'error', error });
    await (await client.start({ labels })).finish({ status: 'error', error });
    await client.track({ labels }, () => Promise.reject(error)).catch(() => {});
    await client.flush();
    expect(await errors()).toEqual([error, 'é'.repeat(100), 'é'.repeat(100)]);
  });
});

describe('with OpenTelemetry', () => {
  const spanOf = (n) => ({ traceId: `${n}`.padStart(32, 'a'), spanId: 'b'.repeat(16), traceFlags: 1 });
  const traceparentOf = (n) => `00-${spanOf(n).traceId}-${spanOf(n).spanId}-01`;
  const within = (n, work) => context.with(trace.setSpanContext(ROOT_CONTEXT, spanOf(n)), work);

  beforeEach(() => {
    const storage = new AsyncLocalStorage();
    context.setGlobalContextManager({
      active: () => storage.getStore() ?? ROOT_CONTEXT,
      with: (active, work) => storage.run(active, work),
      disable: () => storage.disable(),
    });
    return () => context.disable();
  });

  test('writes that share a request keep their own traces, and one outside any trace gets none', async () => {
    const instrumented = vi.fn((url, init) =>
      fetch(url, { ...init, headers: { ...init.headers, traceparent: traceparentOf(99) } }),
    );
    const client = connect({ fetch: instrumented });
    const runs = await Promise.all([...range(1, 20).map((n) => within(n, () => client.record(OK))), client.record(OK)]);
    expect(instrumented).toHaveBeenCalledOnce();
    expect(runs.map((run) => run.traceparent)).toEqual([...range(1, 20).map(traceparentOf), undefined]);

    const run = await client.start({});
    const writes = [() => run.step({ name: 's', ...OK }), () => run.emit({ name: 'e' }), () => run.finish()];
    const events = await Promise.all(writes.map((write, n) => within(n, write)));
    expect(events.map((event) => event.traceparent)).toEqual([0, 1, 2].map(traceparentOf));
  });
});

test.each(['<html>502</html>', 'Bad Gateway', '{"token":"rft_x"}', '', null])(
  'a token function that gives %j is blamed, and asked again',
  async (page) => {
    const { token } = await connect().createToken({ all: true });
    const answers = [page, page, token];
    const client = connect({ key: undefined, token: async () => answers.shift() });
    await expect(client.me()).rejects.toThrow(/token function gave something that is not a token/);
    await follow(client).live();
    expect(answers).toEqual([]);
  },
);

test("a comma in an array's value is literal, and in a string it separates values", async () => {
  await admin.record(['import, nightly', 'import', ' nightly'].map((name) => ({ ...OK, name })));
  const names = async (name) => (await connect().runs({ name })).runs.map((run) => run.name).sort();
  expect(await names(['import, nightly'])).toEqual(['import, nightly']);
  expect(await names('import, nightly')).toEqual([' nightly', 'import']);
  expect(await names(splitFilter(String.raw`import\, nightly,import`))).toEqual(['import', 'import, nightly']);
  const feed = follow(connect(), { name: ['import, nightly'], after_seq: 0 });
  await feed.live();
  expect(feed.events).toMatchObject([{ name: 'import, nightly' }]);
});

test('an operator acts in a workspace, and reads history', async () => {
  const client = connect({ key: deployment.operator.key.secret }).in(admin.workspace);
  const { run_id } = await client.record(OK);
  expect(await client.me()).toMatchObject({ role: 'operator' });
  expect((await client.runs()).runs).toEqual([await client.run(run_id)]);
  expect(await client.events({ status: ['success', 'error'] })).toMatchObject({ events: [{ run_id }] });
  expect(await client.request('DELETE', '/v1/keys/admin')).toBeUndefined();
});

test('bad options are named, and a bad key is not quoted', async () => {
  expect(() => connect({ url: 'localhost:8080' })).toThrow(/url must be an http/);
  const error = await connect({ key: 'se\ncret' })
    .me()
    .catch((thrown) => thrown);
  expect(error.code).toBe('unauthorized');
  expect(`${error.stack}${error.cause}`).not.toContain('cret');
});
