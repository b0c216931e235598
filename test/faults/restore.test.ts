import { rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { FORMAT } from '#postgres';
import { run } from '../../libs/private-servers/src/run.js';
import { readEpoch } from '../harness/database.js';
import { Command, sql, waitFor } from '../harness/index.js';
import { expectProblem, range, seqs, useDeployment, watch } from '../harness/vitest.js';
import { awaitSweep, deploy, PATIENTLY, Witness } from '../harness/witness.js';

const deployment = useDeployment({ ownPostgres: true });
const pings = (count, name) => range(1, count).map(() => ({ name }));

async function runfeed(command) {
  const { code, output } = await new Command([command], { DATABASE_URL: deployment.databaseUrl }).finished();
  expect(code, output).toBe(0);
}

async function recreateDatabase() {
  const name = new URL(deployment.databaseUrl).pathname.slice(1);
  await sql(deployment.ownPostgres.url, `drop database ${name} with (force)`);
  await sql(deployment.ownPostgres.url, `create database ${name} template template0`);
}

/** Waits until the running gateway opens streams, and the running worker has its queues, in the present epoch. */
async function awaitNewEpoch() {
  const epoch = await readEpoch(deployment.databaseUrl);
  expect(epoch).not.toBe(deployment.epoch);
  deployment.epoch = epoch;
  const opens = async () => {
    const stream = await watch(deployment.operator);
    await stream.until('a frame', () => stream.problem ?? stream.frames[0]);
    stream.drop();
    return stream.cursor !== undefined;
  };
  await waitFor('a stream to open', opens, PATIENTLY);
  const queued = () => deployment.redis('EXISTS', `{runfeed:${epoch}:jobs:${FORMAT}}:jobs:meta`);
  await waitFor('the queue of jobs', queued, PATIENTLY);
}

test('"runfeed restored" recovers from a copy of a stopped server, which cannot be detected', async () => {
  const { operator, ownPostgres } = deployment;
  const [cluster, copy] = ['cluster', 'copy'].map((name) => join(ownPostgres.dataDir, name));
  const admin = await operator.createWorkspace();
  const kept = await admin.record();
  const whileStopped = async (work) => {
    await ownPostgres.stop();
    await work();
    await ownPostgres.start();
    await waitFor('PostgreSQL', async () => (await admin.get('/v1/events')).status === 200, PATIENTLY);
  };
  await whileStopped(() => run('cp', ['-a', cluster, copy]));
  const open = await watch(admin, { control: true });
  const lost = (await admin.emit(pings(5, 'forgotten'))).at(-1).seq;
  await open.reach(lost);

  await whileStopped(() => rm(cluster, { recursive: true }).then(() => rename(copy, cluster)));
  await runfeed('restored');
  await awaitNewEpoch();
  await open.ended();
  expect(open.named('close')).toMatchObject([{ data: { code: 'cursor_expired' } }]);

  const fresh = await admin.emit(pings(20, 'new'));
  expectProblem(await admin.get('/v1/events', { after_seq: lost }), 410, 'cursor_expired');
  expect(await (await watch(admin, { after_seq: 0 })).reach(fresh.at(-1).seq)).toEqual([kept, ...fresh]);
  expect(await admin.readLog({ type: 'log.recovered' })).toMatchObject([{ data: { kept_through_seq: kept.seq } }]);
  await (await Witness.of(deployment)).awaitLiveFromRedis();
});

test('a database made anew beside the old Redis is never served from it', async () => {
  const populate = async (name) => {
    const admin = await deployment.operator.createWorkspace('reborn');
    const events = await admin.emit(pings(5, name));
    expect(seqs(events)).toEqual(range(3, 7));
    await deployment.published('reborn', 7);
    expect(await (await watch(admin, { after_seq: 2 })).reach(7)).toEqual(events);
  };
  for (const name of ['old', 'new']) {
    await recreateDatabase();
    await runfeed('migrate');
    // A core makes the first operator's key when it starts.
    await (await deployment.add('core')).stop();
    await awaitNewEpoch();
    await populate(name);
  }
  await (await Witness.of(deployment)).awaitLiveFromRedis();
});

test('with every relay down for longer than the retention period, nothing unpublished is dropped', async () => {
  const idle = await deploy({ roles: ['core', 'gateway', 'worker'], env: { RUNFEED_EVENT_RETENTION_SECONDS: 3 } });
  const admin = await idle.operator.createWorkspace();
  const stream = await watch(admin);
  const events = await admin.emit(pings(5, 'waiting'));
  await waitFor('the retention period to pass', () => Date.now() - Date.parse(events[0].ts) > 3000);
  await awaitSweep(idle);
  await awaitSweep(idle);
  expect(await admin.readLog({ after_seq: 2 })).toEqual(events);

  await idle.add('relay');
  expect(await stream.reach(7, PATIENTLY)).toEqual(events);
});
