import { expect, test } from 'vitest';
import { useConsole } from '../console/browser.js';
import { useDeployment } from '../harness/vitest.js';
import { useHookPages } from './hook-pages.js';

const deployment = useDeployment({ shared: true });
const openPage = useHookPages(deployment);
const { open } = useConsole(deployment);

const progress = (run, done) => run.client.post(`${run.path}/progress`, { done, total: 9 });

async function setUp(filter) {
  const admin = await deployment.operator.createWorkspace();
  const token = await admin.createToken({ all: true, filter, can: ['cancel'] });
  const run = await admin.start({ kind: 'import', name: 'orders', thread_id: 't' });
  return { admin, token, run };
}

/** Mounts the three hooks, and gives a function that polls what each holds of the runs. */
async function mountHooks(token, run, more = {}) {
  const { page, mount, shown } = await openPage(token.key.secret);
  await mount({ list: ['useRuns', {}], one: ['useRun', run.id], thread: ['useThread', 't'], ...more });
  await shown((hooks) => [...new Set(Object.values(hooks).map(({ state }) => state))]).toEqual(['live']);
  const allHold = (runs) =>
    shown(({ list, one, thread }) => [list.runs, one.run ? [one.run] : [], thread.runs]).toMatchObject([
      runs,
      runs,
      runs,
    ]);
  return { page, shown, allHold };
}

// With four threads open, no stream is left for the lists, so they read pages.
const THREADS = Object.fromEntries(['a', 'b', 'c'].map((id) => [id, ['useThread', id]]));

test.each([
  ['streams', {}],
  ['pages', THREADS],
])('by %s, the hooks follow the runs of a token with a filter, and no others', async (_way, more) => {
  const { admin, token, run } = await setUp({ kind: ['import'] });
  const { page, shown, allHold } = await mountHooks(token, run, more);
  const hidden = await admin.start({ kind: 'export', thread_id: 't' });
  await Promise.all([progress(hidden, 5), progress(run, 1)]);
  await allHold([{ id: run.id, progress: { done: 1 } }]);

  await run.step({ index: 0, name: 'parse', status: 'success' });
  await run.delta(0, 'Hello');
  await shown(({ thread }) => thread.runs).toMatchObject([{ steps: [{ name: 'parse' }], text: { text: 'Hello' } }]);
  await page.evaluate((id) => client.cancel(id, { reason: 'Enough' }), run.id);
  await allHold([{ status: 'running', cancel_reason: 'Enough' }]);
  await run.finish({ status: 'cancelled' });
  await allHold([{ status: 'cancelled' }]);
  expect(await page.evaluate(() => received)).not.toContain(hidden.id);
});

test('a run leaves the hooks when its end takes it out of the token’s filter', async () => {
  const { token, run } = await setUp({ status: ['running'] });
  const { page, allHold } = await mountHooks(token, run);
  await progress(run, 1);
  await allHold([{ progress: { done: 1 } }]);
  await run.finish({ status: 'error', error: 'secret' });
  await allHold([]);
  expect(await page.evaluate(() => received)).not.toContain('secret');
});

test('a run that enters the token’s filter at its end comes with its steps', async () => {
  const { token, run } = await setUp({ status: ['error'] });
  await run.step({ index: 0, name: 'parse', status: 'error' });
  const { shown, allHold } = await mountHooks(token, run);
  await allHold([]);
  await run.finish({ status: 'error' });
  await allHold([{ status: 'error' }]);
  await shown(({ thread }) => thread.runs[0].steps).toMatchObject([{ name: 'parse' }]);
});

test.each([
  ['ops', '.row'],
  ['thread', 'main'],
])('the console’s view %s shows a token the progress of its run, until the run leaves', async (view, selector) => {
  const { token, run } = await setUp({ kind: ['import'], status: ['running'] });
  const page = await open(token, `?view=${view}`);
  await page.getByRole('status').getByText('Live').waitFor();
  await progress(run, 4);
  const bar = page.locator(selector).getByText('4 of 9');
  await bar.waitFor();
  await run.finish();
  await bar.waitFor({ state: 'detached' });
});
