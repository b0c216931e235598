import { expect, test } from 'vitest';
import { Receiver, waitFor } from '../harness/index.js';
import { useDeployment } from '../harness/vitest.js';

const deployment = useDeployment({
  env: { RUNFEED_TEST_TIMERS: 'first_alert=250', RUNFEED_WEBHOOK_ALLOW_CIDRS: '127.0.0.1/32' },
});

/** Every question of the statistics calls this function, so it can make them all end as a statement's timeout does. */
async function makeQuestionsTimeOut() {
  const [{ definition }] = await deployment.sql(
    `select pg_get_functiondef('runfeed.duration_bin'::regproc) as definition`,
  );
  await deployment.sql(`create or replace function runfeed.duration_bin(duration_ms float8) returns smallint language plpgsql
    as 'begin raise query_canceled; end'`);
  return () => deployment.sql(definition);
}

test('an alert whose question is too broad pages, and goes on once it can be judged again', async ({
  onTestFinished,
}) => {
  const admin = await deployment.operator.createWorkspace();
  const pager = await Receiver.start();
  onTestFinished(() => pager.close());
  await admin.post('/v1/webhooks', { url: pager.url, filter: { type: ['alert.fired', 'alert.resolved'] } });
  await admin.request('PUT', '/v1/alerts/watch', { body: { metric: 'errors', above: 0, window_seconds: 3 } });
  const paged = async (count, status) => {
    const probe = async () => (await admin.record({ status }), pager.events.length >= count);
    await waitFor(`${count} pages`, probe, { intervalMs: 200 });
  };

  let mend = await makeQuestionsTimeOut();
  await paged(1, 'success');
  expect((await admin.get('/v1/alerts/watch')).body).toMatchObject({ state: 'firing', value: null });
  await mend();
  await paged(2, 'success');

  mend = await makeQuestionsTimeOut();
  await paged(3, 'success');
  await mend();
  await paged(4, 'error');

  const tooBroad = { reason: 'too_broad', value: null, note: expect.stringContaining('too many runs') };
  expect(pager.events).toMatchObject([
    { type: 'alert.fired', data: tooBroad },
    { type: 'alert.resolved' },
    { type: 'alert.fired', data: tooBroad },
    { type: 'alert.fired', data: { value: expect.any(Number) } },
  ]);
  expect(pager.events[3].data.reason).toBeUndefined();
});
