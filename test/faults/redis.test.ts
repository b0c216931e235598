import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { ScratchServer, TcpProxy, waitFor } from '../harness/index.js';
import { useDeployment } from '../harness/vitest.js';
import { awaitSweep, FREQUENT_SWEEPS, PATIENTLY, redisAt, Witness } from '../harness/witness.js';

const LARGE = { text: 'x'.repeat(20_000) };

const env = { ...FREQUENT_SWEEPS, REDIS_URL: '' };
let server;
let proxy;
beforeAll(async () => {
  server = await ScratchServer.redis();
  proxy = await TcpProxy.before(server.url);
  env.REDIS_URL = proxy.url;
});
afterAll(async () => {
  await proxy.close();
  await server.remove();
});
const deployment = useDeployment({ env });

const redis = (command, ...args) => redisAt(server.url, command, ...args);
const info = async (field) => Number(new RegExp(`${field}[:=](\\d+)`).exec(await redis('INFO'))?.[1] ?? 0);

async function limitMemory(policy, spareBytes) {
  await redis('CONFIG', 'SET', 'maxmemory-policy', policy);
  await redis('CONFIG', 'SET', 'maxmemory', Math.max(1, (await info('used_memory')) + spareBytes));
  onTestFinished(() => redis('CONFIG', 'SET', 'maxmemory', 0));
}

async function healthyWitness() {
  const witness = await Witness.of(deployment);
  await witness.awaitLiveFromRedis();
  return witness;
}

describe('delivery goes on, and returns to Redis', () => {
  test('when Redis is killed and comes back empty', async () => {
    const witness = await healthyWitness();
    process.kill(server.pid, 'SIGKILL');
    await server.stop();
    await witness.expectLiveFromPostgres();
    expect(await deployment.services[0].isReady()).toBe(true);

    await server.start();
    await witness.awaitLiveFromRedis();
    await witness.replay(deployment.operator);
    await awaitSweep(deployment);
  });

  test('when Redis is wiped, and the worker puts its schedule back', async () => {
    const witness = await healthyWitness();
    await redis('FLUSHALL');
    await witness.awaitLiveFromRedis();
    expect((await witness.replay(deployment.operator)).postgres).toBeGreaterThan(0);
    // The first sweep may have begun before the wipe.
    await awaitSweep(deployment);
    await awaitSweep(deployment);
  });

  test('when Redis is full of our own streams, which the relay then trims', async () => {
    const witness = await healthyWitness();
    await limitMemory('noeviction', 3_000_000);
    for (let round = 0; round < 25; round++) await witness.write(10, LARGE);
    await witness.expectDelivered();
    await witness.awaitLiveFromRedis();

    expect(deployment.services[0].logs).toContain('OOM');
    expect(await redis('XLEN', deployment.redisKey(`log:${witness.admin.workspace}`))).toBeLessThan(250);
    await witness.replay(deployment.operator);
    await awaitSweep(deployment);
  });

  test('when Redis is so full that trimming cannot help', async () => {
    const witness = await healthyWitness();
    await limitMemory('noeviction', -Infinity);
    await witness.expectLiveFromPostgres();
    await redis('CONFIG', 'SET', 'maxmemory', 0);
    await witness.awaitLiveFromRedis();
    await awaitSweep(deployment);
  });

  test('when Redis evicts', async () => {
    await redis('FLUSHALL');
    const witness = await healthyWitness();
    await limitMemory('allkeys-random', 1_500_000);
    for (let round = 0; round < 20; round++) await witness.write(10, LARGE);
    await witness.expectDelivered();
    expect(await info('evicted_keys')).toBeGreaterThan(0);
    await witness.awaitLiveFromRedis();
    await witness.replay(deployment.operator);
    await awaitSweep(deployment);
  });

  test('when every link goes silent', async () => {
    const witness = await healthyWitness();
    proxy.goSilent();
    onTestFinished(() => proxy.heal());
    await witness.expectLiveFromPostgres();
    proxy.heal();
    await witness.awaitLiveFromRedis();
    await awaitSweep(deployment);
  });

  test('when the last pointer is lost, and nothing follows to reveal the hole', async () => {
    const witness = await healthyWitness();
    // An index that claims to be further on takes the next pointer for a repeat, and drops it.
    const index = deployment.redisKey('pointers');
    const next = witness.feed.cursor + 1;
    await redis('XSETID', index, `${next}-0`);
    await witness.roundTrip(1);
    expect(await redis('XRANGE', index, next, '+')).toEqual([]);
    await witness.awaitLiveFromRedis();
  });
});

describe('with no event after the outage, the gateway', () => {
  const stopsPolling = (witness) => waitFor('the polling to stop', async () => !(await witness.isPolling()));

  test.for(['kept', 'wiped'])('stops polling PostgreSQL when Redis is back with its data %s', async (data) => {
    const witness = await healthyWitness();
    proxy.refuse();
    onTestFinished(() => proxy.heal());
    await waitFor('the polling to start', () => witness.isPolling());
    if (data === 'wiped') await redis('FLUSHALL');
    proxy.heal();
    await stopsPolling(witness);
  });

  test("goes on polling while a full Redis lacks the ledger's end", async () => {
    const witness = await healthyWitness();
    await limitMemory('noeviction', 1 - (await info('used_memory')));
    await witness.expectLiveFromPostgres();
    const looks = async () => Number(/xread:calls=(\d+)/.exec(await redis('INFO', 'commandstats'))?.[1] ?? 0);
    const before = await looks();
    await waitFor('three waits on the index', async () => {
      expect(await witness.isPolling()).toBe(true);
      return (await looks()) >= before + 3;
    });
    await redis('CONFIG', 'SET', 'maxmemory', 0);
    await stopsPolling(witness);
  });
});

test.for(['refuse', 'goSilent'])('while Redis is away (%s), processes start, and stop in good order', async (fault) => {
  const earlier = await deployment.add('serve');
  proxy[fault]();
  onTestFinished(() => proxy.heal());
  const later = await deployment.add('serve');
  const polling = async () => (await earlier.metric('runfeed_gateway_polling_postgres')) === 1;
  await waitFor('the outage to be noticed', polling, PATIENTLY);
  expect(await earlier.isReady()).toBe(true);
  for (const { code, output } of await Promise.all([earlier.stop(), later.stop()])) expect(code, output).toBe(0);
});
