import pg from 'pg';
import { describe, expect, onTestFinished, test } from 'vitest';
import { TcpProxy, waitFor } from '../harness/index.js';
import { expectProblem, range, useDeployment, watch } from '../harness/vitest.js';
import { awaitSweep, deploy, FREQUENT_SWEEPS, PATIENTLY, Witness } from '../harness/witness.js';

describe('PostgreSQL', () => {
  const deployment = useDeployment({ ownPostgres: true, env: FREQUENT_SWEEPS });

  async function openTransaction() {
    const client = new pg.Client({ connectionString: deployment.databaseUrl });
    await client.connect();
    onTestFinished(() => client.end());
    await client.query('begin isolation level repeatable read');
    return client;
  }

  test('restarts: open streams outlast it, and all else is told to come back', async () => {
    const witness = await Witness.of(deployment);
    await witness.roundTrip();
    await deployment.ownPostgres.stop();
    try {
      const refusal = await witness.admin.post('/v1/events', { name: 'ping' });
      expectProblem(refusal, 503, 'unavailable');
      expect(refusal.headers['retry-after']).toMatch(/^\d+$/);
      expectProblem(await witness.admin.get('/v1/events'), 503, 'unavailable');
      const late = await watch(witness.admin);
      expect(await late.ended()).toMatchObject({ clean: true });
      expect(late.status).toBe(200);
      expect(late.frames).toEqual([{ retry: expect.stringMatching(/^\d+$/), comment: expect.stringMatching(/^unav/) }]);
    } finally {
      await deployment.ownPostgres.start();
    }
    await waitFor('reads to work', async () => (await witness.admin.get('/v1/events')).status === 200, PATIENTLY);
    await witness.awaitLiveFromRedis();
    await awaitSweep(deployment);
  });

  test('is cut off in mid-commit: 503, and the retry under its idempotency key adds nothing', async () => {
    const proxy = await TcpProxy.before(deployment.databaseUrl);
    onTestFinished(() => proxy.close());
    const core = await deployment.add('core', { DATABASE_URL: proxy.url });
    onTestFinished(() => core.kill());
    const admin = (await deployment.operator.createWorkspace()).via({ core });
    const stream = await watch(admin);
    const send = () => admin.post('/v1/events', { name: 'unanswered' }, { 'idempotency-key': 'once' });

    proxy.cutAfter = (bytes) => bytes.includes('unanswered');
    expect(expectProblem(await send(), 503, 'unavailable').detail).toContain('idempotency key');
    const [committed] = await stream.reach(3, PATIENTLY);
    proxy.heal();

    expect((await send()).body).toEqual(committed);
    const next = await admin.emit();
    expect(await stream.reach(next.seq)).toEqual([committed, next]);
  });

  test('holds a long unrelated transaction: nothing waits for it', async () => {
    const unrelated = await openTransaction();
    await unrelated.query('create table public.unrelated as select 1 as one');
    const witness = await Witness.of(deployment);
    await witness.awaitLiveFromRedis();
    await awaitSweep(deployment);
  });

  test('has more heads locked than the core has connections: only those workspaces wait', async () => {
    const locked = await Promise.all(range(1, 10).map(() => deployment.operator.createWorkspace()));
    const witness = await Witness.of(deployment);
    const holder = await openTransaction();
    const ids = locked.map((admin) => admin.workspace);
    await holder.query('select from runfeed.heads where workspace_id = any ($1) for update', [ids]);

    let answered = 0;
    const stuck = locked.map((admin) => admin.post('/v1/events', { name: 'stuck' }).finally(() => answered++));
    const waiting = async () => (await deployment.sql('select from pg_locks where not granted')).length >= 4;
    await waitFor('the connections to wait for locks', waiting);
    await witness.roundTrip();
    expect(answered).toBe(0);
    // A batch of this size shares its connections with the locked workspaces.
    await witness.roundTrip(200);

    for (const reply of await Promise.all(stuck)) expectProblem(reply, 503, 'unavailable');
    await holder.query('rollback');
    for (const admin of locked) expect((await admin.emit()).seq).toBe(3);
  });

  test('has a head locked under many changes of keys: other workspaces do not wait', async () => {
    const locked = await deployment.operator.createWorkspace();
    const witness = await Witness.of(deployment);
    const holder = await openTransaction();
    await holder.query('select from runfeed.heads where workspace_id = $1 for update', [locked.workspace]);

    let answered = 0;
    const create = (n) => locked.post('/v1/keys', { name: `key-${n}`, role: 'member' }).finally(() => answered++);
    const stuck = Promise.allSettled(range(1, 10).map(create));
    await waitFor(
      'a wait for the lock',
      async () => (await deployment.sql('select from pg_locks where not granted'))[0],
    );
    await witness.roundTrip();
    await witness.admin.createKey('unhindered');
    expect(answered).toBe(0);
    await holder.query('rollback');
    await stuck;
  });
});

describe('a database error that no retry can fix closes streams', () => {
  test.for([
    ['events', 'envelope'],
    ['ledger', 'workspace_ids'],
  ])('when %s.%s is gone', async ([table, column]) => {
    const deployment = await deploy({ roles: ['core', 'gateway'] });
    const admin = await deployment.operator.createWorkspace();
    const stream = await watch(admin, { control: true });
    await admin.emit();
    // Stamped and never published, so the gateway has to turn to PostgreSQL.
    await deployment.sql(`do $$ begin
      perform runfeed.stamp_outbox(1000, 1000000);
      alter table runfeed.${table} drop column ${column} cascade;
    end $$`);

    await stream.ended();
    expect(stream.events).toEqual([]);
    expect(JSON.stringify(stream.frames.at(-1))).toContain('unavailable');
  });
});
