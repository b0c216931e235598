import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { CursorExpiredError, Runfeed } from '#client';
import { waitFor } from '../harness/index.js';
import { seqs, useDeployment } from '../harness/vitest.js';

const deployment = useDeployment({ shared: true });
const PATH = '/v1/consumers/billing';
const OK = { status: 'success' };

/** A workspace whose consumer `billing` has so many runs waiting. */
async function prepare({ onTestFinished }, count, settings = {}) {
  const admin = await deployment.operator.createWorkspace();
  const put = (body) => admin.request('PUT', PATH, { body: { filter: { status: ['success'] }, ...body } });
  if (settings) await put(settings);
  const runs = count > 0 ? seqs(await admin.record(Array(count).fill(OK))) : [];

  /** Starts a replica. `intercept(action)` may answer in place of the server. */
  function start(
    handler = () => {},
    { intercept = async () => {}, key = admin.key.secret, timeoutMs, ...options } = {},
  ) {
    const [handled, errors, calls, stopping] = [[], [], [], new AbortController()];
    const send = async (url, init) => {
      const action = init.method === 'POST' ? url.split('/').at(-1) : init.method;
      calls.push(action);
      return (await intercept(action)) ?? fetch(url, init);
    };
    const ended = new Runfeed({ url: deployment.services[0].url, key, timeoutMs, fetch: send }).consume(
      'billing',
      (event, lease) => (handled.push(event.seq), handler(event, lease)),
      { signal: stopping.signal, onError: (error, event) => errors.push([error.message, event?.seq]), ...options },
    );
    ended.catch(() => {});
    const stop = () => (stopping.abort(), ended);
    onTestFinished(() => stopping.abort());
    const pulling = () => waitFor('a pull', () => calls.includes('pull'));
    return { handled, errors, calls, ended, stop, pulling };
  }
  const state = async () => (await admin.get(PATH)).body;
  const reach = (seq) => waitFor(`cursor ${seq}`, async () => (await state()).cursor >= seq);
  return { admin, runs, put, start, state, reach };
}

const aborted = (signal) => waitFor('the abort', () => signal.aborted);
const unavailable = (status = 503) => new Response('<h1>Down</h1>', { status });

describe.concurrent('consume', () => {
  test('replicas make the consumer, and handle each event once, in order and one at a time', async (context) => {
    const { admin, runs, start, state, reach } = await prepare(context, 12, null);
    const steps = [];
    const handler = async ({ seq }) => (steps.push(seq), await sleep(2), steps.push(seq));
    const options = { filter: { status: 'success,cancelled' }, after_seq: 0, max_attempts: 3, limit: 5 };
    const replicas = [start(handler, options), start(handler, options)];
    await reach(runs.at(-1));
    const [, late] = await admin.record([{ status: 'error' }, OK]);
    await reach(late.seq);
    await Promise.all(replicas.map(({ stop }) => stop()));
    expect(steps).toEqual([...runs, late.seq].flatMap((seq) => [seq, seq]));
    expect(replicas.flatMap(({ errors }) => errors)).toEqual([]);
    expect(await state()).toMatchObject({ filter: { status: ['success', 'cancelled'] }, max_attempts: 3 });
  });

  test('a setting that is left out stays as it is', async (context) => {
    const { start, state } = await prepare(context, 0, { max_attempts: 4 });
    const after = async (options) => {
      const replica = start(undefined, options);
      await replica.pulling();
      await replica.stop();
      const { filter, max_attempts } = await state();
      return [filter, max_attempts, replica.calls.includes('PUT')];
    };
    expect(await after({})).toEqual([{ status: ['success'] }, 4, false]);
    expect(await after({ after_seq: 0 })).toEqual([{ status: ['success'] }, 4, false]);
    expect(await after({ filter: { 'label.plan': 2 } })).toEqual([{ 'label.plan': ['2'] }, 4, true]);
    expect(await after({ max_attempts: null })).toEqual([{ 'label.plan': ['2'] }, null, true]);
    expect(await after({ filter: {} })).toEqual([{}, null, true]);
  });

  test('a key that may only read works through its consumer, and cannot change it', async (context) => {
    const { admin, put, start, reach } = await prepare(context, 0, null);
    const key = (await admin.createKey('reader', { role: 'admin', scopes: ['read'] })).key.secret;
    await put({ key_name: 'reader', filter: { status: ['success'], name: ['a'] } });
    const { seq } = await admin.record({ ...OK, name: 'a' });
    const replica = start(undefined, { key, filter: { status: 'success', source: undefined, name: 'a' } });
    await reach(seq);
    expect(replica.handled).toEqual([seq]);
    await expect(start(undefined, { key, filter: {} }).ended).rejects.toMatchObject({ status: 403 });
  });

  test('a throw fails that event alone, which ends as a dead letter with the error', async (context) => {
    const { admin, runs, start, reach } = await prepare(context, 3, { max_attempts: 2 });
    const [first, bad, last] = runs;
    const replica = start(({ seq }) => {
      if (seq === bad) throw new Error('No card', { cause: 'x'.repeat(5000) });
    });
    await reach(last);
    expect(replica.handled).toEqual([first, bad, bad, last]);
    expect(replica.errors).toEqual(Array(2).fill(['No card', bad]));
    const { dead_letters } = (await admin.get(`${PATH}/dead-letters`)).body;
    expect(dead_letters).toMatchObject([{ seq: bad, attempts: 2, error: expect.stringMatching(/^No card: x+$/) }]);

    await replica.stop();
    await admin.post(`${PATH}/dead-letters/retry`);
    start();
    await waitFor('the dead letter to go', async () => (await admin.get(PATH)).body.dead_letters === 0);
  });

  test('a handler that outlasts its lease keeps it, also if a renewal hangs', async (context) => {
    const { runs, start, reach } = await prepare(context, 2);
    const renewals = () => replica.calls.filter((call) => call === 'extend').length;
    const intercept = (action) => (action === 'extend' && renewals() === 4 ? new Promise(() => {}) : undefined);
    const replica = start(() => waitFor('renewals', () => renewals() > 4), { lease_seconds: 3, intercept });
    await reach(runs[1]);
    expect([replica.handled, replica.errors]).toEqual([runs, []]);
    // The first event took long, so it was stored without waiting for the second.
    expect(replica.calls.filter((call) => call === 'ack')).toHaveLength(2);
  });

  test('a lease that cannot be renewed aborts the handler, whose event then does not count as done', async (context) => {
    const { runs, start, reach } = await prepare(context, 3);
    const intercept = (action) => (action === 'extend' ? unavailable() : undefined);
    const reasons = [];
    const handler = async ({ seq }, { signal }) => {
      if (seq !== runs[1] || reasons.length > 0) return;
      await aborted(signal);
      reasons.push(signal.reason.message);
    };
    const replica = start(handler, { lease_seconds: 1, intercept });
    await reach(runs[2]);
    expect(reasons).toEqual([expect.stringContaining('could not be renewed')]);
    expect(replica.handled.filter((seq) => seq !== runs[0])).toEqual([runs[1], runs[1], runs[2]]);
  });

  test('a lease that the server has ended hands out no more events', async (context) => {
    const { admin, runs, start, reach } = await prepare(context, 3);
    const handler = async ({ seq }, { signal }) => {
      if (seq !== runs[0]) return;
      await admin.post(`${PATH}/rewind`, { after_seq: runs[1] });
      await aborted(signal);
      throw signal.reason;
    };
    const replica = start(handler, { lease_seconds: 4 });
    await waitFor('the last run', () => replica.handled.includes(runs[2]));
    await reach(runs[2]);
    expect(replica.handled).toEqual([runs[0], runs[2]]);
    expect(replica.errors[0]).toEqual([expect.stringContaining('was ended'), runs[0]]);
  });

  test.for([
    ['returns', 1],
    ['throws', 0],
  ])('a stop waits for the current event, and frees the rest at once if that %s', async ([how, done], context) => {
    const { runs, start, state, reach } = await prepare(context, 4, { max_attempts: 1 });
    const handler = async ({ seq }, { signal }) => {
      if (seq !== runs[1]) return;
      void replica.stop();
      expect([(await state()).leased_until, signal.aborted]).toEqual([expect.any(String), false]);
      if (how === 'throws') throw new Error('The pool is closed');
    };
    const replica = start(handler, { lease_seconds: 3600 });
    await replica.ended;
    expect(await state()).toMatchObject({ cursor: runs[done], leased_until: null, failures: 0, dead_letters: 0 });
    const next = start();
    await reach(runs[3]);
    expect([replica.handled, next.handled]).toEqual([runs.slice(0, 2), runs.slice(done + 1)]);
  });

  test('a stop ends it while the server is away, with or without a lease', async (context) => {
    const { start } = await prepare(context, 1);
    const idle = start(undefined, {
      intercept: () => new Response('', { status: 429, headers: { 'retry-after': '3600' } }),
    });
    await waitFor('the refusal', () => idle.errors.length > 0);
    await idle.stop();
    expect(idle.calls).toEqual(['pull']);

    const intercept = (action) => (action === 'ack' ? unavailable() : undefined);
    const busy = start(() => void busy.stop(), { lease_seconds: 3600, intercept });
    await busy.ended;
    expect(busy.calls).toEqual(['pull', 'ack', 'ack', 'ack']);
  });

  test('every kind of request is tried again, and an onError that throws does no harm', async (context) => {
    const { runs, start, reach } = await prepare(context, 2, null);
    const offline = () => Promise.reject(new TypeError('fetch failed'));
    const faults = {
      GET: [offline],
      PUT: [unavailable],
      pull: [() => unavailable(429), offline],
      ack: [() => unavailable(502)],
    };
    const statuses = [];
    const onError = ({ status }) => {
      statuses.push(status);
      throw new Error('The logger is broken');
    };
    const intercept = (action) => faults[action]?.shift()?.();
    const replica = start(undefined, { filter: OK, after_seq: 0, intercept, onError });
    await reach(runs[1]);
    expect([replica.handled, statuses]).toEqual([runs, [0, 503, 429, 0, 502]]);
  });

  test('a pull may wait for longer than timeoutMs', async (context) => {
    const { start } = await prepare(context, 0);
    const replica = start(undefined, { timeoutMs: 2500, wait_seconds: 3 });
    await waitFor('a second pull', () => replica.calls.length > 1);
    expect(replica.errors).toEqual([]);
  });

  test('what cannot succeed later ends it with the reason', async (context) => {
    const { admin, put, start } = await prepare(context, 0, null);
    const refusalOf = (handler, options) => start(handler, options).ended.catch((error) => error);
    expect(await refusalOf()).toMatchObject({ status: 404, message: expect.stringContaining('no such consumer') });
    await expect(new Runfeed({ url: deployment.services[0].url }).consume('billing', {})).rejects.toThrow('a function');

    const member = await admin.createKey('member');
    await put({ key_name: 'member' });
    expect(await refusalOf(undefined, { maxAttempts: 3 })).toMatchObject({ errors: [{ field: 'maxAttempts' }] });
    expect(await refusalOf(undefined, { key: (await admin.createToken({ all: true })).key.secret })).toMatchObject({
      status: 403,
    });

    const { seq } = await member.record();
    const revoke = () => admin.revokeKey('member');
    expect([401, 409]).toContain((await refusalOf(revoke, { key: member.key.secret })).status);

    await put({ key_name: 'admin' });
    await deployment.sql('update runfeed.workspaces set floor_seq = $2 where id = $1', [admin.workspace, seq]);
    const expired = await refusalOf();
    expect([expired instanceof CursorExpiredError, expired.oldest_seq]).toEqual([true, seq + 1]);
  });
});

test('a handler that never lets a timer fire still gets through more than a lease of work', async (context) => {
  const { runs, start, reach } = await prepare(context, 12);
  const block = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100);
  const replica = start(block, { lease_seconds: 1 });
  await reach(runs.at(-1));
  expect([...new Set(replica.handled)]).toEqual(runs);
});
