import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { promisify } from 'node:util';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { RunCancelledError, Runfeed } from '#client';
import { TcpProxy, waitFor } from '../harness/index.js';
import { range, useDeployment } from '../harness/vitest.js';

const deployment = useDeployment({ env: { RUNFEED_SEAL_GRACE_SECONDS: 0 } });
let workspace, admin, secret;
beforeEach(async () => {
  workspace = await deployment.operator.createWorkspace();
  admin = new Runfeed({ url: deployment.services[0].url, key: workspace.key.secret });
  secret = (await workspace.createKey('jobs', { scopes: ['write'] })).key.secret;
});

/** A client whose key may only write. `answer` may give a request another answer than the server's. */
function connect({ answer = async (_url, _init) => undefined, ...options } = {}) {
  const [requests, errors] = [[], []];
  const send = async (url, init) => {
    // The reason of an aborted signal has a stack, which would keep the handle that made the request alive.
    requests.push({ url, ...init, signal: url.includes('/events/control') ? init.signal : undefined });
    return (await answer(url, init)) ?? fetch(url, init);
  };
  const onTrackError = (error) => errors.push(error.code ?? error.name);
  const client = new Runfeed({ url: deployment.services[0].url, key: secret, fetch: send, onTrackError, ...options });
  const streams = () => requests.filter(({ url }) => url.includes('/events/control'));
  return { client, requests, errors, streams, open: () => streams().filter(({ signal }) => !signal.aborted) };
}

const aborted = async (signal) => (await waitFor('the abort', () => signal.aborted), signal.reason);
const problem = (status, code) => Response.json({ code, detail: code }, { status });
const never = () => new Promise(() => {});

/** Resolves once the run's client is connected, and has had all that was sent before. */
async function hears(run) {
  await admin.signal(run.id, 'ping');
  await run.waitFor('ping');
}

describe('a handle', () => {
  test('listens only from its first use, gets what was sent before, and lets go at its finish', async () => {
    const { client, streams, open, errors } = connect();
    const [run, other] = await Promise.all([client.start({}), client.start({})]);
    await Promise.all([admin.signal(run.id, 'a', 1), admin.signal(run.id, 'b', null), admin.signal(run.id, 'a', 2)]);
    await admin.cancel(other.id, { reason: 'Too late' });
    expect(streams()).toEqual([]);

    expect([await run.waitFor('b'), await run.waitFor('a'), await run.waitFor('a')]).toEqual([null, 1, 2]);
    const reason = await aborted(other.signal);
    expect(reason).toBeInstanceOf(RunCancelledError);
    expect(reason).toMatchObject({ name: 'AbortError', reason: 'Too late' });
    await expect(other.waitFor('a')).rejects.toBe(reason);

    // A wait that has given up takes no signal.
    await expect(run.waitFor('a', { timeoutMs: 1 })).rejects.toMatchObject({ name: 'TimeoutError' });
    await expect(run.waitFor('a', { signal: AbortSignal.timeout(1) })).rejects.toMatchObject({ name: 'TimeoutError' });
    await admin.signal(run.id, 'a', 3);
    expect(await run.waitFor('a')).toBe(3);

    const waiting = run.waitFor('a').catch(({ code }) => code);
    await Promise.all([run.finish(), other.finish({ status: 'cancelled' })]);
    expect([await waiting, run.signal.aborted, streams().length, errors]).toEqual(['invalid_state', false, 1, []]);
    await waitFor('the stream to close', () => open().length === 0);
    await expect(admin.cancel(run.id)).rejects.toMatchObject({ status: 409 });
  });

  test('coalesces its progress, and sends the last value before it finishes', async () => {
    const { client, requests, errors } = connect();
    const run = await client.start({});
    const store = admin.followRun(run.id);
    onTestFinished(store.subscribe(() => {}));
    await waitFor('live', () => store.getSnapshot().state === 'live');
    for (const done of range(1, 500)) run.progress({ done, total: 1000, message: 'm'.repeat(2000) });
    run.progress({ done: NaN });
    await client.flush();
    await admin.signal(run.id, 'note', { n: 1 });
    await admin.cancel(run.id, { reason: 'Enough' });
    await waitFor('the cancel', () => store.getSnapshot().runs[0].cancel_reason);
    const { runs, signals } = store.getSnapshot();
    expect(runs[0]).toMatchObject({ ...(await admin.run(run.id)), progress: { done: 500, total: 1000 } });
    expect(signals).toMatchObject([{ name: 'note', data: { n: 1 } }]);

    run.progress({ done: 1000 });
    expect((await run.finish()).progress).toEqual({ done: 1000 });
    run.progress({ done: 1001 });
    expect(requests.filter(({ url }) => url.endsWith('/progress'))).toHaveLength(2);
    expect(errors).toEqual(['TypeError', 'invalid_state']);
  });

  test("has children, which keep its subject and hear their parent's cancel", async () => {
    const parent = await admin.start({ key_name: 'user-7', thread_id: 't' });
    const child = await parent.child({ name: 'part' });
    const fields = { parent_run_id: parent.id, thread_id: 't', visible_to: ['user-7'], entry: { key_name: 'user-7' } };
    expect(child.started).toMatchObject(fields);
    await admin.cancel(parent.id);
    await aborted(child.signal);
  });

  test('gets each signal once across drops, two refusals and a lost cursor', async () => {
    const proxy = await TcpProxy.before(deployment.services[0].url);
    onTestFinished(() => proxy.close());
    const refusals = [problem(404, 'not_found'), problem(403, 'forbidden')];
    const answer = (url) => (url.includes('/events/') ? refusals.shift() : undefined);
    const { client, errors } = connect({ gatewayUrl: proxy.url, answer });
    const run = await client.start({});
    await admin.signal(run.id, 'n', 1);
    expect(await run.waitFor('n')).toBe(1);

    refusals.push(problem(410, 'cursor_expired'));
    proxy.refuse();
    await Promise.all([admin.signal(run.id, 'n', 2), admin.signal(run.id, 'n', 3)]);
    proxy.heal();
    expect([await run.waitFor('n'), await run.waitFor('n')]).toEqual([2, 3]);
    await admin.signal(run.id, 'n', 4);
    expect([await run.waitFor('n'), errors]).toEqual([4, ['not_found', 'forbidden', 'cursor_expired']]);
    await run.finish();
  });

  test("that listens late catches up by its id, in order, and holds up no other's cancel", async () => {
    let release;
    const held = new Promise((resolve) => (release = resolve));
    const { client, streams, open } = connect({ answer: (url) => (url.includes('run_id=') ? held : undefined) });
    const late = await client.start({});
    await admin.signal(late.id, 'n', 1);
    const [first, second] = await Promise.all([client.start({}), client.start({})]);
    await hears(first);

    const taken = Promise.all([late.waitFor('n'), late.waitFor('n')]);
    await admin.signal(late.id, 'n', 2);
    await admin.cancel(second.id);
    await aborted(second.signal);
    release();
    expect(await taken).toEqual([1, 2]);
    await waitFor('the catch-up to close', () => open().length === 1);
    expect(streams().map(({ url }) => url.includes(late.id))).toEqual([false, true]);
    await Promise.all([late.finish(), first.finish()]);
  });

  test('gets the signals that the shared stream passed and no longer holds', async () => {
    const { client } = connect();
    const [listening, late] = await Promise.all([client.start({}), client.start({})]);
    await hears(listening);
    await Promise.all(range(1, 20).map((n) => admin.signal(late.id, 'big', { n, text: 'x'.repeat(60_000) })));
    await hears(listening);
    const taken = await Promise.all(range(1, 20).map(() => late.waitFor('big')));
    expect(taken.map(({ n }) => n)).toEqual(range(1, 20));
    await Promise.all([late.finish(), listening.finish()]);
  });

  test('aborts when a write shows that the run is over', async () => {
    const run = await connect().client.start({});
    await workspace.post(`/v1/runs/${run.id}/finish`, { status: 'error' });
    run.progress({ done: 1 });
    expect(await aborted(run.signal)).toMatchObject({ name: 'AbortError', cause: { status: 409 } });
  });

  test('that is dropped is collected, and its signal still hears a cancel or the timeout', async () => {
    setFlagsFromString('--expose-gc');
    const collect = runInNewContext('gc');
    const { client, open } = connect();
    const drop = async (fields) => {
      const run = await client.start(fields);
      return { id: run.id, signal: run.signal, handle: new WeakRef(run) };
    };
    const [cancelled, abandoned] = await Promise.all([drop({}), drop({ timeout_seconds: 0.6 })]);
    // A renewal holds its handle, and one falls due during each collection. The pause lets it end.
    const isCollected = () => (collect(), !cancelled.handle.deref() && !abandoned.handle.deref());
    await waitFor('the collection', isCollected, { intervalMs: 130 });
    await admin.cancel(cancelled.id);
    await Promise.all([aborted(cancelled.signal), aborted(abandoned.signal)]);
    await waitFor('the stream to close', () => open().length === 0);
  });

  test('keeps its process alive while it waits, and not after', async () => {
    const program = `
      import { Runfeed } from '#client';
      const runfeed = new Runfeed({ url: process.env.URL, key: process.env.KEY });
      const run = runfeed.begin({});
      void run.started.then(({ id }) => runfeed.signal(id, 'go', 'heard'));
      console.log(await run.waitFor('go'));
      run.finish();`;
    const env = { URL: deployment.services[0].url, KEY: secret };
    const options = { env, timeout: 30_000 };
    const { stdout } = await promisify(execFile)(process.execPath, ['--input-type=module', '-e', program], options);
    expect([stdout, (await admin.runs()).runs[0].status]).toEqual(['heard\n', 'success']);
  });
});

test('a thousand handles share one stream, and a few sockets for their progress', async () => {
  let [inFlight, most] = [0, 0];
  const answer = async (url, init) => {
    if (!url.endsWith('/progress')) return undefined;
    most = Math.max(most, ++inFlight);
    return fetch(url, init).finally(() => inFlight--);
  };
  const { client, streams, open, errors } = connect({ answer });
  const root = await client.start({});
  const runs = await Promise.all(range(1, 1000).map(() => root.child({})));
  const signals = runs.map((run) => run.signal);
  for (const run of runs) run.progress({ done: 1 });
  await client.flush();
  await admin.cancel(root.id);
  await waitFor('every abort', () => signals.every((signal) => signal.aborted));
  expect([streams().length, most, errors]).toEqual([1, 16, []]);
  await waitFor('the stream to close', () => open().length === 0);
});

test('renewals share those few sockets too', async () => {
  const { client, requests } = connect({ answer: (url) => (url.endsWith('/deltas') ? never() : undefined) });
  const runs = await Promise.all(range(1, 40).map(() => client.start({ timeout_seconds: 0.3 })));
  await waitFor('the timeouts', async () => (await admin.runs({ status: 'running' })).runs.length === 0);
  expect([runs.length, requests.filter(({ url }) => url.endsWith('/deltas')).length]).toEqual([40, 16]);
});

describe('a background run', () => {
  /** A client whose starts are answered only after `release`. */
  function stalled(options) {
    let release;
    const held = new Promise((resolve) => (release = resolve));
    const answer = async (url, init) => {
      if (!url.endsWith('/v1/runs')) return undefined;
      const response = await fetch(url, init);
      await held;
      return response;
    };
    return { ...connect({ answer, ...options }), release };
  }

  test('holds its calls in order and as they were, until it has started', async () => {
    const { client, release, errors } = stalled();
    const run = client.begin(Promise.resolve({ name: 'parent' }));
    const data = { n: 1 };
    run.step({ name: 'one', status: 'success', data });
    data.n = 2;
    run.step({ name: 'two', status: 'success', data });
    run.step({ name: 'bad', status: 'success', data: 1n });
    run.emit({ name: 'note' });
    run.delta('Hello');
    run.progress({ done: 2 });
    run.child({ name: 'child' }).finish({ status: 'error', error: new Error('Lost') });
    run.finish();
    run.finish({ status: 'error' });
    const { id } = await waitFor('the start', async () => (await admin.runs()).runs[0]);
    const heldAt = Date.now();
    release();
    await client.flush();

    const { runs } = await admin.runs();
    const [parent, child] = ['parent', 'child'].map((name) => runs.find((each) => each.name === name));
    expect(parent).toMatchObject({ status: 'success', progress: { done: 2 } });
    expect(Date.parse(parent.started_at) + parent.duration_ms).toBeLessThanOrEqual(heldAt);
    expect(child).toMatchObject({ parent_run_id: id, error: 'Lost' });
    const { events } = await admin.events({ run_id: id, type: 'run.step' });
    expect([events.map((step) => step.data.n), errors]).toEqual([[1, 2], ['TypeError']]);
  });

  test('hears a cancel that came before its start was answered', async () => {
    const { client, release } = stalled();
    const { signal } = client.begin({});
    await admin.cancel((await waitFor('the start', async () => (await admin.runs()).runs[0])).id);
    release();
    await aborted(signal);
  });

  test('that cannot start reports it once, and throws nothing', async () => {
    const onTrackError = vi.fn(() => Promise.reject(new Error('The handler fails too.')));
    const { client, requests } = connect({ key: 'wrong', onTrackError });
    const run = client.begin({});
    const child = run.child({});
    run.step({ name: 'a', status: 'success' });
    await expect(run.waitFor('go')).rejects.toMatchObject({ status: 401 });
    expect([await run.started, await child.started, run.signal.aborted]).toEqual([undefined, undefined, false]);
    run.delta('a');
    run.finish();
    await client.flush();
    expect([onTrackError.mock.calls.length, requests.length]).toEqual([1, 1]);
  });

  test('holds a bounded amount with all the others, and its record says what it lost', async () => {
    const { client, release, errors } = stalled({ maxQueued: 20 });
    const runs = range(1, 21).map(() => client.begin({}));
    expect([await runs[20].started, errors]).toEqual([undefined, ['queue_full']]);
    runs[0].delta('Kept. ');
    // These are refused by the handle later, so they fill the backlog without being sent.
    for (const run of runs.slice(1, 17)) run.delta({ filler: 'x'.repeat(1_000_000) });
    runs[0].delta('x'.repeat(1_000_000));
    expect(errors).toEqual(['queue_full', 'queue_full']);
    release();
    const { id } = await runs[0].started;
    runs[0].delta('After the gap.');
    runs[0].finish();
    const sealed = async () => {
      const record = await admin.request('GET', `/v1/runs/${id}/canonical`);
      return record.seal && record;
    };
    expect(await waitFor('the seal', sealed)).toMatchObject({
      seal: { degraded: true },
      events: [{ data: { text: 'Kept. ' } }],
    });
  });

  test('is refused while too many finishes hang, and those fail in time', async () => {
    const answer = (url) => (url.endsWith('/finish') ? never() : undefined);
    const { client, requests, errors } = connect({ answer, maxQueued: 300, timeoutMs: 1500, retryForMs: 0 });
    const runs = range(1, 300).map(() => client.begin({}));
    await client.flush();
    for (const run of runs) run.finish();
    expect(await client.begin({}).started).toBeUndefined();
    await client.flush();
    expect([requests.filter(({ url }) => url.endsWith('/finish')).length, errors.length]).toEqual([128, 301]);
    expect(await client.begin({}).started).toBeDefined();
  });
});

test("a job stops although its core and gateway are killed between a cancel's commit and its delivery", async () => {
  const [core, gateway] = await Promise.all([deployment.add('core'), deployment.add('gateway')]);
  const { client } = connect({ url: core.url, gatewayUrl: gateway.url });
  const run = await client.start({});
  const job = once(run.signal, 'abort').then(() => run.finish({ status: 'cancelled', code: 'stopped' }));
  await hears(run);

  gateway.signal('SIGSTOP');
  await new Runfeed({ url: core.url, key: workspace.key.secret }).cancel(run.id, { reason: 'Stop' });
  await Promise.all([core.kill(), gateway.kill()]);
  expect(run.signal.aborted).toBe(false);
  await Promise.all([core.start(), gateway.start()]);

  expect(await job).toMatchObject({ actor: 'jobs', cancel_reason: 'Stop', entry: { code: 'stopped' } });
  expect(run.signal.reason.reason).toBe('Stop');
});
