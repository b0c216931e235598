import { beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { Runfeed } from '#client';
import { TcpProxy, waitFor } from '../harness/index.js';
import { range, useDeployment } from '../harness/vitest.js';

const deployment = useDeployment({ env: { RUNFEED_SEAL_GRACE_SECONDS: 0 } });
const THREAD = 'ticket/7 ?';
let admin;
beforeEach(async () => void (admin = await deployment.operator.createWorkspace()));

const connect = (options = {}) => new Runfeed({ url: deployment.services[0].url, key: admin.key.secret, ...options });

/** Listens to a store, and keeps every state that it has had. */
function watch(store) {
  const states = [];
  const stop = store.subscribe(() => states.push(store.getSnapshot()));
  onTestFinished(stop);
  const until = (probe) =>
    waitFor(
      () => `${probe} in ${JSON.stringify(store.getSnapshot()).slice(0, 2000)}`,
      () => probe(store.getSnapshot()) && store.getSnapshot(),
    );
  const run = async (probe) => (await until(({ runs }) => runs[0] && probe(runs[0]))).runs[0];
  return { states, stop, until, run, live: () => until(({ state }) => state === 'live') };
}

/** One response of a model, from a single event object that is changed in place. */
function respond(run, ...texts) {
  run.native('anthropic', { type: 'message_start', message: { id: 'msg', role: 'assistant', content: [] } });
  run.native('anthropic', { type: 'content_block_start', index: 0, content_block: { type: 'text', text: '' } });
  const event = { type: 'content_block_delta', index: 0, delta: { type: 'text_delta', text: '' } };
  for (const text of texts) {
    event.delta.text = text;
    run.native('anthropic', event);
  }
  run.native('anthropic', { type: 'content_block_stop', index: 0 });
  run.native('anthropic', { type: 'message_stop' });
}

const messagesOf = ({ canonical }) =>
  canonical.items.filter(({ kind }) => kind === 'message').map(({ data }) => data.text);

test('text arrives whole and once, in stores opened before, in mid-run and across a drop', async () => {
  const proxy = await TcpProxy.before(deployment.services[0].url);
  onTestFinished(() => proxy.close());
  const onTrackError = vi.fn();
  const client = connect({ onTrackError });
  const early = watch(connect({ url: proxy.url }).thread(THREAD));
  await early.live();

  const run = await client.start({ name: 'agent', thread_id: THREAD });
  await client.record({ status: 'error', thread_id: THREAD });
  run.delta('né \ud83d');
  run.delta('thought', '__proto__');
  await early.run(({ text }) => text.text === 'né ');
  const [, other] = (await early.until(({ runs }) => runs.length === 2)).runs;
  const late = watch(client.followRun(run.id));
  run.delta('\ude00 ');
  await late.live();

  const words = range(1, 20).map((n) => `${n}€ `);
  for (const word of words) {
    if (word === '10€ ') proxy.cut();
    run.delta(word);
    await client.flush();
  }
  const text = `né 😀 ${words.join('')}`;
  await early.run((held) => held.text.text === text);
  run.delta('\ud83d');
  void run.step({ name: 'look', status: 'running' });
  void run.step({ name: 'say', status: 'success' });
  void run.step({ index: 0, name: 'look', status: 'success', data: { found: 1 } });
  void run.emit({ name: 'note' });
  const finished = await run.finish({ rows: 2 });
  expect(await run.finish({ rows: 2 })).toEqual(finished);

  for (const store of [early, late]) {
    const held = await store.run(({ status }) => status === 'success');
    expect(held).toMatchObject({ ...(await client.run(run.id)), partial: false });
    expect(held.steps).toMatchObject([{ name: 'look', status: 'success', data: { found: 1 } }, { name: 'say' }]);
    const whole = await store.run((each) => each.text.text.endsWith('\uFFFD'));
    expect(new Map(Object.entries(whole.text))).toEqual(
      new Map([
        ['text', `${text}\uFFFD`],
        ['__proto__', 'thought'],
      ]),
    );
    expect(store.states.at(-1).events).toMatchObject([{ name: 'note', thread_id: THREAD }]);
  }
  expect(early.states.map(({ state }) => state)).toContain('reconnecting');
  expect(early.states.at(-1).runs[1]).toBe(other);
  expect(onTrackError).not.toHaveBeenCalled();
});

/** A `fetch` whose streams come a frame at a time, after `edit`, which may also drop one. */
const frameByFrame =
  (edit = (frame) => frame) =>
  async (url, init) => {
    const response = await fetch(url, init);
    if (!url.includes('/events/')) return response;
    async function* frames() {
      let rest = '';
      for await (const text of response.body.pipeThrough(new TextDecoderStream())) {
        const whole = (rest + text).split('\n\n');
        rest = whole.pop();
        for (const frame of whole) yield Buffer.from(`${edit(frame)}\n\n`);
      }
    }
    return new Response(ReadableStream.from(frames()), response);
  };

test('canonical items show only as whole sealed revisions, with split items joined', async () => {
  const client = connect();
  const run = await client.start({ thread_id: THREAD });
  const live = watch(connect({ fetch: frameByFrame() }).thread(THREAD));
  const withoutPart = (frame) => (/^event: ?canonical$/m.test(frame) && frame.includes('"part":1') ? '' : frame);
  const lossy = watch(connect({ fetch: frameByFrame(withoutPart) }).thread(THREAD));
  await Promise.all([live.live(), lossy.live()]);

  const long = 'a😀'.repeat(30_000);
  respond(run, 'So: ', long);
  const running = await live.run(({ native }) => native.length === 6);
  expect(running.native.map(({ seq }) => seq)).toEqual(range(0, 5));
  expect(running.canonical).toBeUndefined();
  await run.finish();
  await live.run(({ canonical }) => canonical);
  respond(run, 'And more.');

  for (const store of [live, lossy, watch(client.followRun(run.id))]) {
    const sealed = await store.run((held) => held.canonical && messagesOf(held).length === 2);
    expect(messagesOf(sealed)).toEqual([`So: ${long}`, 'And more.']);
    expect(sealed.canonical).toMatchObject({ revision: 2, degraded: false });
  }
  const shown = live.states.map(({ runs }) => runs[0]?.canonical);
  const sinceSeal = shown.slice(shown.findIndex(Boolean));
  expect([...new Set(sinceSeal)].map((canonical) => messagesOf({ canonical }))).toEqual([
    [`So: ${long}`],
    [`So: ${long}`, 'And more.'],
  ]);
  expect((await admin.readLog()).some(({ parts }) => parts > 1)).toBe(true);
});

test('the steps and items that a snapshot leaves out are fetched in pages', async () => {
  const client = connect();
  const run = await client.start({});
  for (const n of range(1, 1001)) void run.step({ name: `step ${n}`, status: 'success' });
  respond(run, 'Done.');
  await run.finish();
  await waitFor('the seal', async () => (await admin.get(`/v1/runs/${run.id}/canonical`, { limit: 1 })).body.seal);

  const truncate = (frame) =>
    frame.replace(/^data: ?(.*"has_more":\w+\})$/ms, (_, lines) => {
      const snapshot = JSON.parse(lines.replaceAll('\ndata: ', ''));
      Object.assign(snapshot.runs[0], { steps: [], canonical: [], truncated: true });
      return `data: ${JSON.stringify(snapshot)}`;
    });
  const store = watch(connect({ fetch: frameByFrame(truncate) }).followRun(run.id));
  const whole = await store.run(({ truncated }) => !truncated);
  expect(store.states.find(({ runs }) => runs[0]).runs[0]).toMatchObject({ steps: [], canonical: undefined });
  expect(whole.steps.map(({ index }) => index)).toEqual(range(0, 1000));
  expect(messagesOf(whole)).toEqual(['Done.']);
});

test('a store is bounded, lets go with its last listener, and shows a refusal', async () => {
  const send = vi.fn(fetch);
  const store = connect({ fetch: send }).thread(THREAD);
  const [first, second] = [watch(store), watch(store)];
  await first.live();
  const running = await connect().start({ thread_id: THREAD });
  await admin.record(range(1, 201).map((rows) => ({ status: 'success', rows, thread_id: THREAD })));
  const { runs, hasMore } = await first.until((thread) => thread.runs.at(-1)?.rows === 201);
  expect([runs.length, runs[0].id, runs[1].rows, hasMore]).toEqual([200, running.id, 3, true]);
  await running.finish();

  const areClosed = () => send.mock.calls.map(([, { signal }]) => signal.aborted);
  first.stop();
  expect(areClosed()).toEqual([false]);
  second.stop();
  expect(areClosed()).toEqual([true]);
  await watch(store).live();

  const refused = await watch(connect({ key: 'wrong' }).thread(THREAD)).until(({ error }) => error);
  expect(refused).toMatchObject({ state: 'closed', error: { status: 401 } });
});

test('a quiet run outlives its timeout while its handle lives', async () => {
  const client = connect();
  const run = await client.start({ timeout_seconds: 1 });
  const unattended = await client.record({ status: 'running', timeout_seconds: 1.2 });
  await waitFor('the timeout', async () => (await client.run(unattended.run_id)).code === 'abandoned');
  expect((await run.finish()).entry.status).toBe('success');
});

test('bad deltas and frames fail alone, are reported once, and never throw', async () => {
  const onTrackError = vi.fn(() => {
    throw new Error('The handler fails too.');
  });
  const client = connect({ onTrackError });
  const run = await client.start({});
  const store = watch(client.followRun(run.id));
  await store.live();
  run.delta(undefined);
  run.delta(null);
  run.delta('lost', '');
  run.delta('kept');
  run.native('not "a name"', {});
  respond(run, 'kept');
  run.native('anthropic', { tokens: 1n });
  await run.finish();

  const held = await store.run(({ canonical, text }) => canonical && text.text);
  expect([held.text.text, messagesOf(held), held.canonical.degraded]).toEqual(['kept', ['kept'], true]);
  const kinds = onTrackError.mock.calls.map(([error]) => error.code ?? error.name);
  expect(kinds).toEqual(['TypeError', 'TypeError', 'validation_failed', 'validation_failed']);
});

test('deltas are retried through a 503, and one that lasts does not hold up the finish', async () => {
  let refusals = 1;
  const send = (url, init) =>
    url.includes('/deltas') && refusals-- > 0 ? Promise.resolve(new Response('', { status: 503 })) : fetch(url, init);
  const onTrackError = vi.fn();
  const client = connect({ fetch: send, onTrackError });
  const run = await client.start({});
  run.delta('again');
  await watch(client.followRun(run.id)).run(({ text }) => text.text === 'again');

  refusals = Infinity;
  run.delta('never');
  expect((await run.finish()).entry.status).toBe('success');
  expect(onTrackError.mock.calls).toMatchObject([[{ status: 503 }]]);
});

test('the last text of a run that could not be sent makes its seal degraded', async () => {
  let isAway = false;
  const send = (url, init) =>
    isAway && url.includes('/deltas') ? Promise.reject(new Error('Away')) : fetch(url, init);
  const client = connect({ fetch: send, onTrackError: () => {} });
  const run = await client.start({});
  run.delta('High ');
  await client.flush();
  isAway = true;
  run.delta('tide');
  await run.finish();
  const held = await watch(client.followRun(run.id)).run(({ canonical }) => canonical);
  expect([messagesOf(held), held.canonical.degraded, held.partial]).toEqual([['High '], true, true]);
});
