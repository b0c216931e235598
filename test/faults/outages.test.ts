// What must survive while PostgreSQL, Runfeed or Redis is away for longer than some timer.
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { Runfeed } from '#client';
import { canonicalText, Deployment, TcpProxy, waitFor } from '../harness/index.js';
import { expectProblem, range } from '../harness/vitest.js';
import { PATIENTLY } from '../harness/witness.js';

async function start({ onTestFinished }, options) {
  const deployment = await new Deployment(options).start();
  onTestFinished(() => deployment.stop());
  const admin = await deployment.operator.createWorkspace();
  const errors = [];
  const [{ url }, onTrackError] = [deployment.all('core')[0], (error) => errors.push(error.code)];
  return { deployment, admin, errors, client: new Runfeed({ url, key: admin.key.secret, onTrackError }) };
}

const TIMEOUT_SECONDS = 3;
/** The outage itself has to last, so this is a time and no condition. */
const outlastTimeouts = () => sleep(2 * TIMEOUT_SECONDS * 1000);

describe.concurrent('time in which nobody could write', () => {
  test.for([
    ['PostgreSQL', ({ ownPostgres }) => ownPostgres],
    ['every core', (deployment) => deployment.all('core')[0]],
  ])('does not count while %s is away', async ([, partOf], context) => {
    const env = { RUNFEED_CANCEL_GRACE_SECONDS: TIMEOUT_SECONDS };
    const { deployment, admin, client } = await start(context, {
      roles: ['core', 'relay', 'worker'],
      ownPostgres: true,
      env,
    });
    await admin.request('PUT', '/v1/consumers/billing', { body: { max_attempts: 1 } });
    const event = await admin.emit();
    const healthy = await Promise.all(range(1, 20).map(() => client.start({ timeout_seconds: TIMEOUT_SECONDS })));
    const [dead, cancelled] = [await admin.start({ timeout_seconds: TIMEOUT_SECONDS }), await admin.start()];
    await admin.post(`${cancelled.path}/cancel`);
    await admin.post('/v1/consumers/billing/pull', { limit: 1, lease_seconds: TIMEOUT_SECONDS });

    await partOf(deployment).stop();
    await outlastTimeouts();
    await partOf(deployment).start();

    const isOver = async ({ path }) => (await admin.get(path)).body.ended_at;
    const lapsed = await waitFor('a start', () => admin.start({ timeout_seconds: 0.1 }).catch(() => {}), PATIENTLY);
    await waitFor('a sweep after the outage', () => isOver(lapsed), PATIENTLY);
    expect((await cancelled.finish({ status: 'cancelled' })).entry.error).toBeUndefined();
    expect((await admin.post('/v1/consumers/billing/pull', { limit: 1 })).body.events).toEqual([event]);

    await waitFor('the run whose writer is gone to end', () => isOver(dead), PATIENTLY);
    expect((await admin.get(dead.path)).body.code).toBe('abandoned');
    const finals = await Promise.all(healthy.map((run) => run.finish()));
    expect(finals.map(({ entry }) => entry.status)).toEqual(healthy.map(() => 'success'));
  });

  test('does not count while a staged renewal waits for a relay', async (context) => {
    const { deployment, admin } = await start(context, { roles: ['core', 'worker'] });
    const other = await deployment.operator.createWorkspace();
    const run = await admin.start({ timeout_seconds: TIMEOUT_SECONDS });
    await deployment.sql('select runfeed.emit($1, $2::text)', [
      admin.workspace,
      JSON.stringify({ name: 'alive', run_id: run.id }),
    ]);
    const witness = await other.start({ timeout_seconds: TIMEOUT_SECONDS + 1 });
    await waitFor('a later run to time out', async () => (await other.get(witness.path)).body.ended_at, PATIENTLY);
    expect((await admin.get(run.path)).body.status).toBe('running');
  });
});

describe.concurrent('a writer that streams only deltas', () => {
  async function sealedText(admin, { id }) {
    const probe = async () => (await admin.get(`/v1/runs/${id}/canonical`)).body;
    const { seal, events } = await waitFor('the seal', () => probe().then((page) => page.seal && page), PATIENTLY);
    return [canonicalText(events), canonicalText(events, 'reasoning'), seal.degraded];
  }

  test.for(['empty', 'from an older snapshot'])(
    'sends again what Redis lacks when it comes back %s',
    async (how, context) => {
      const { deployment, admin, client, errors } = await start(context, { ownRedis: true });
      const [goesOn, endsAtOnce] = [await client.start({}), await client.start({})];
      const say = async (text, channel = undefined) => {
        for (const run of [goesOn, endsAtOnce]) run.delta(text, channel);
        await client.flush();
      };
      const opening = 'é😀'.repeat(50_000);
      await say(opening);
      await say('Let me think.', 'reasoning');
      if (how !== 'empty') await deployment.redis('SAVE');
      await say(', the middle');

      await deployment.ownRedis.stop();
      await deployment.ownRedis.start();
      const other = await admin.start();
      await waitFor(
        'Redis',
        () =>
          other.delta(0, 'up').then(
            () => true,
            () => false,
          ),
        PATIENTLY,
      );
      goesOn.delta(', the end');
      await Promise.all([goesOn.finish(), endsAtOnce.finish()]);
      expect(await sealedText(admin, goesOn)).toEqual([`${opening}, the middle, the end`, 'Let me think.', false]);
      expect(await sealedText(admin, endsAtOnce)).toEqual([`${opening}, the middle`, 'Let me think.', false]);
      expect(errors).toEqual([]);
    },
  );

  test('keeps its run alive while Redis is away for longer than the timeout', async (context) => {
    const { deployment, admin, client } = await start(context, { ownRedis: true });
    const run = await client.start({ timeout_seconds: TIMEOUT_SECONDS });
    run.delta('Hello');
    await client.flush();
    await deployment.ownRedis.stop();
    run.delta(' there');
    const witness = await admin.start({ timeout_seconds: 4 * TIMEOUT_SECONDS });
    await waitFor('a far longer timeout', async () => (await admin.get(witness.path)).body.ended_at, PATIENTLY);
    await deployment.ownRedis.start();
    await client.flush();
    expect((await run.finish()).entry.status).toBe('success');
    expect(await sealedText(admin, run)).toEqual(['Hello there', '', false]);
  });

  test('over HTTP is told how much is left, and nothing is appended after the hole', async (context) => {
    const { deployment, admin } = await start(context, { roles: ['core'], ownRedis: true });
    const { path } = await admin.start();
    const post = (body, stored_bytes) => admin.request('POST', `${path}/deltas`, { body, query: { stored_bytes } });
    const { stored_bytes } = (await post({ offset: 0, text: 'one' })).body;
    expect((await post({ offset: 0, text: '' }, stored_bytes)).body).toEqual({ stored_bytes });
    await deployment.flushRedis();
    for (const _attempt of range(1, 2))
      expect(
        expectProblem(await post({ offset: 3, text: ' two, and more' }, stored_bytes), 409, 'text_lost').stored_bytes,
      ).toBe(0);
  });
});

describe.concurrent('events that PostgreSQL no longer has', () => {
  const inRedis = async (deployment, admin) =>
    JSON.stringify(await deployment.redis('XRANGE', deployment.redisKey(`log:${admin.workspace}`), '-', '+')).includes(
      'secret',
    );

  test('leave Redis when it is back, though they expired under a worker that has since gone', async (context) => {
    const { deployment, admin } = await start(context, { roles: ['core', 'relay'] });
    const link = await TcpProxy.before(deployment.redisUrl);
    context.onTestFinished(() => link.close());
    const worker = await deployment.add('worker', { REDIS_URL: link.url });
    const { seq } = await admin.emit({ name: 'secret' });
    await deployment.published(admin.workspace, seq);
    link.refuse();
    await deployment.operator.request('PUT', `/v1/workspaces/${admin.workspace}/limits`, {
      body: { event_retention_seconds: 1 },
    });
    await waitFor('retention', async () => (await deployment.committed(admin.workspace)).length === 0, PATIENTLY);
    await worker.kill();
    expect(await inRedis(deployment, admin)).toBe(true);
    link.heal();
    await worker.start();
    await waitFor('Redis to lose them', async () => !(await inRedis(deployment, admin)), PATIENTLY);
  });

  test('leave a Redis that comes back from before their erasure', async (context) => {
    const { deployment, admin } = await start(context, { ownRedis: true });
    await deployment.published(admin.workspace, (await admin.emit({ name: 'secret', visible_to: ['eve'] })).seq);
    await deployment.redis('SAVE');
    await admin.delete('/v1/subjects/eve');
    await waitFor('the erasure', async () => (await admin.readLog({ type: 'subject.erased' })).length, PATIENTLY);
    deployment.services[0].signal('SIGSTOP');
    await deployment.ownRedis.stop();
    await deployment.ownRedis.start();
    expect(await inRedis(deployment, admin)).toBe(true);
    deployment.services[0].signal('SIGCONT');
    await waitFor('Redis to lose them', async () => !(await inRedis(deployment, admin)), {
      timeoutMs: 30_000,
      intervalMs: 50,
    });
  });
});
