import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { range, useDeployment } from '../harness/vitest.js';
import { bundle, useHookPages } from './hook-pages.js';

const deployment = useDeployment({ shared: true });
const openPage = useHookPages(deployment);

test('the client bundles to about 17 kB gzipped, of its own code only', async () => {
  const { code, moduleIds } = await bundle('libs/client/src/index.ts');
  expect(code).toContain('last_event_id');
  expect(moduleIds.filter((id) => !id.includes('/libs/client/src/') && !id.startsWith('\0'))).toEqual([]);
  expect(gzipSync(code).length).toBeLessThan(17_200);
});

test('in a browser the hooks show history, go live, follow their arguments and let go', async () => {
  const admin = await deployment.operator.createWorkspace();
  await admin.record([{ status: 'error' }, { status: 'success' }, { status: 'success' }]);
  const { page, openStreams } = await openPage(admin.key.secret);
  const show = (options) => page.evaluate((options) => show(options && { client, options }), options);
  const shows = (text) => expect.poll(() => page.textContent('main')).toBe(text);

  await show({ last: 2, keep: 3 });
  await shows('live [4,5]');
  await page.evaluate(() => Promise.all([client.emit({ name: 'a' }), client.emit({ name: 'b' })]));
  await shows('live [5,6,7]');
  await show({ last: 2, status: 'error' });
  await shows('live [3]');
  await expect.poll(openStreams).toBe(1);
  await show(null);
  await expect.poll(openStreams).toBe(0);
  await show({ status: 'nope' });
  await shows('closed [] validation_failed');

  const showThread = (threadId) => page.evaluate((threadId) => show({ client, threadId }), threadId);
  await showThread('a');
  await shows('live []');
  await page.evaluate(async () => {
    globalThis.run = await client.start({ thread_id: 'a' });
    run.delta('Hello');
  });
  await shows('live [running Hello]');
  await page.evaluate(() => run.finish());
  await shows('live [success Hello]');
  await showThread('b');
  await shows('live []');
  expect(await openStreams()).toBe(1);
});

const post = async (admin, { run_id }, route, body) =>
  expect((await admin.post(`/v1/runs/${run_id}/${route}`, body)).status).toBeLessThan(300);

test('useRuns and useRun give what history gives, as runs start, move on, leave and make room', async () => {
  const admin = await deployment.operator.createWorkspace();
  const start = (name) => admin.record({ status: 'running', source: 'job', name });
  const [a, b] = [await start('a'), await start('b')];
  await post(admin, b, 'progress', { done: 1, total: 4, message: 'Reading' });
  const { page, mount, shown } = await openPage(admin.key.secret);
  const filters = { running: { status: 'running', source: 'job', limit: 2 }, failed: { status: 'error' }, all: {} };
  await mount({
    ...Object.fromEntries(Object.entries(filters).map(([name, filter]) => [name, ['useRuns', filter]])),
    one: ['useRun', b.run_id.toUpperCase()],
    none: ['useRun', undefined],
    bad: ['useRuns', { status: 'nope' }],
  });
  const agree = async (names, hasMore = false) => {
    const expected = {};
    for (const [name, filter] of Object.entries(filters)) {
      const { runs, next_cursor } = (await admin.get('/v1/runs', filter)).body;
      expected[name] = { runs, hasMore: next_cursor !== null, state: 'live' };
    }
    expect([expected.running.runs.map(({ name }) => name).join(''), expected.running.hasMore]).toEqual([
      names,
      hasMore,
    ]);
    expected.one = { run: (await admin.get(`/v1/runs/${b.run_id}`)).body, state: 'live' };
    await shown(({ running, failed, all, one }) => ({ running, failed, all, one })).toEqual(expected);
  };
  await agree('ba');
  await shown(({ none, bad }) => [none.state, bad.state, bad.error?.message]).toEqual([
    'closed',
    'closed',
    expect.stringContaining('status'),
  ]);

  const c = await start('c');
  await post(admin, c, 'progress', { done: 7 });
  await post(admin, b, 'cancel', { reason: 'Enough' });
  await agree('cb', true);
  await post(admin, b, 'finish', { status: 'error', error: 'Stopped' });
  await agree('ca');

  await page.context().setOffline(true);
  await post(admin, a, 'finish', { status: 'success' });
  await post(admin, await start('d'), 'progress', { done: 2 });
  await start('e');
  await page.context().setOffline(false);
  await agree('ed', true);
});

test('many hooks stay live on four streams, and download nothing that they did not ask for', async () => {
  const admin = await deployment.operator.createWorkspace();
  const runs = await admin.record(range(1, 20).map(() => ({ status: 'running', source: 'job' })));
  const { page, mount, shown, openStreams } = await openPage(admin.key.secret);
  const filters = [
    { name: 'x' },
    { name: 'y*' },
    { kind: 'k' },
    { 'label.region': 'eu' },
    { source: 'busy', status: 'error' },
    { source: 'quiet', status: 'success' },
  ];
  const hooks = [
    ...runs.map(({ run_id }) => ['useRun', run_id]),
    ...filters.map((filter) => ['useRuns', filter]),
    ...range(1, 7).map((n) => ['useFeed', { type: 'app', name: `note ${n}` }]),
    ...range(1, 7).map(() => ['useThread', 't']),
  ];
  await mount(Object.fromEntries(hooks.entries()));
  await shown((all) => Object.values(all).map(({ state }) => state)).toEqual(hooks.map(() => 'live'));

  const noise = await admin.record({ status: 'running', source: 'busy', name: 'noise' });
  await post(admin, noise, 'progress', { done: 1, message: 'noise' });
  await admin.record(range(1, 200).map(() => ({ status: 'success', source: 'busy', name: 'noise' })));
  await admin.record([
    { status: 'success', name: 'x', thread_id: 't' },
    { status: 'success', name: 'yes' },
    { status: 'success', name: 'kind', kind: 'k' },
    { status: 'success', name: 'label', labels: { region: 'eu' } },
    { status: 'error', name: 'busy', source: 'busy' },
    { status: 'success', name: 'quiet', source: 'quiet' },
  ]);
  await admin.emit(range(1, 7).map((n) => ({ name: `note ${n}` })));
  await Promise.all(runs.map((run, done) => post(admin, run, 'progress', { done })));

  const summary = ({ run, runs, events }) => run?.progress?.done ?? (runs ?? events)?.map(({ name }) => name).join();
  await shown((all) => Object.values(all).map(summary)).toEqual([
    ...range(0, 19),
    'x',
    'yes',
    'kind',
    'label',
    'busy',
    'quiet',
    ...range(1, 7).map((n) => `note ${n}`),
    ...range(1, 7).map(() => 'x'),
  ]);
  expect(await openStreams()).toBeLessThanOrEqual(4);
  expect(await page.evaluate(async () => (await client.me()).name)).toBe('admin');
  expect(await page.evaluate(() => received.includes('noise'))).toBe(false);
  await mount({});
  await expect.poll(openStreams).toBe(0);
});
