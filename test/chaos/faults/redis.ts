import { rm } from 'node:fs/promises';
import { join } from 'node:path';

async function kill({ ownRedis }) {
  process.kill(ownRedis.pid, 'SIGKILL');
  await ownRedis.stop();
}

async function withMemoryLimit(deployment, policy, bytes, hold) {
  await deployment.redis('CONFIG', 'SET', 'maxmemory-policy', policy);
  await deployment.redis('CONFIG', 'SET', 'maxmemory', bytes);
  await hold();
  await deployment.redis('CONFIG', 'SET', 'maxmemory', 0);
}

export const REDIS_FAULTS = {
  async 'Redis killed'({ stage: { deployment }, hold }) {
    await kill(deployment);
    await hold();
    await deployment.ownRedis.start();
  },

  'Redis wiped': ({ stage }) => stage.deployment.flushRedis(),

  'Redis full': ({ stage, hold }) => withMemoryLimit(stage.deployment, 'noeviction', 1, hold),

  async 'Redis evicting'({ stage: { deployment }, hold }) {
    const used = Number(/used_memory:(\d+)/.exec(await deployment.redis('INFO', 'memory'))[1]);
    await withMemoryLimit(deployment, 'allkeys-random', Math.floor(used * 0.9), hold);
  },

  async 'Redis half-open'({ stage: { redisProxy }, hold }) {
    redisProxy.goSilent();
    await hold();
    redisProxy.heal();
  },

  /** What a failover to a replica that lacks the tail looks like. */
  async 'Redis rolled back'({ stage: { deployment }, hold }) {
    const [, folder] = await deployment.redis('CONFIG', 'GET', 'dir');
    await deployment.redis('SAVE');
    await hold();
    await kill(deployment);
    await deployment.ownRedis.start();
    await rm(join(folder, 'dump.rdb'));
  },
};
