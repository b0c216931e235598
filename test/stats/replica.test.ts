// History and statistics from a real streaming replica.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startPostgres } from '../../libs/private-servers/src/index.js';
import { run } from '../../libs/private-servers/src/run.js';
import { Cleanup } from '../harness/cleanup.js';
import { createMigratedDatabase } from '../harness/database.js';
import { Deployment, scratchDir, sql, waitFor } from '../harness/index.js';
import { seqs, watch } from '../harness/vitest.js';

const cleanup = new Cleanup();
let deployment, replica, replicaUrl, admin;

beforeAll(async () => {
  const dir = await scratchDir();
  cleanup.add(dir.remove);
  const [ofPrimary, ofReplica] = ['primary', 'replica'].map((name) => join(dir.path, name));
  const startIn = async (dataDir, settings = {}) => {
    const server = await startPostgres({ dataDir, settings: { fsync: 'off', ...settings } });
    cleanup.add(() => server.stop());
    return server;
  };
  // A copy of a stopped server is a base backup.
  await (await startIn(ofPrimary)).stop();
  await run('cp', ['-a', ofPrimary, ofReplica]);
  await writeFile(join(ofReplica, 'cluster/standby.signal'), '');
  const primary = await startIn(ofPrimary, { wal_keep_size: '256MB' });
  replica = await startIn(ofReplica, { primary_conninfo: primary.url });
  const { name, url } = await createMigratedDatabase(primary.url);
  replicaUrl = Object.assign(new URL(replica.url), { pathname: name }).href;
  deployment = await new Deployment({ databaseUrl: url, env: { RUNFEED_READ_DATABASE_URL: replicaUrl } }).start();
  cleanup.add(() => deployment.stop());
  admin = await deployment.operator.createWorkspace();
});
afterAll(() => cleanup.run());

const isUsed = (wanted) =>
  waitFor(
    `replica_in_use to be ${wanted}`,
    async () => (await deployment.services[0].metric('runfeed_replica_in_use')) === wanted,
    { intervalMs: 100 },
  );
const counts = async (client) => [(await client.list('runs')).length, (await client.get('/v1/stats')).body.total.count];

async function pauseReplay() {
  await sql(replicaUrl, 'select pg_wal_replay_pause()');
  await waitFor(
    'the pause',
    async () => (await sql(replicaUrl, `select where pg_get_wal_replay_pause_state() = 'paused'`)).length,
  );
}

test('history comes from the replica with a resume_seq that leaves no gap, and keys are checked on the primary', async () => {
  const [first, leaver] = [await admin.record(), await admin.createKey('leaver')];
  await isUsed(1);
  await waitFor('the replica to have it', async () => (await admin.get('/v1/runs')).body.resume_seq > first.seq);
  await pauseReplay();
  const second = await admin.record();
  await admin.revokeKey('leaver');
  const newcomer = await deployment.operator.createWorkspace();
  await newcomer.record();

  const { runs, resume_seq } = (await admin.get('/v1/runs')).body;
  expect([seqs(runs), await counts(admin)]).toEqual([[first.seq], [1, 1]]);
  expect((await admin.get(`/v1/runs/${second.run_id}`)).status).toBe(200);
  expect(await counts(newcomer)).toEqual([1, 1]);
  expect(seqs(await (await watch(admin, { after_seq: resume_seq })).reach(second.seq))).toEqual([second.seq]);
  await waitFor('the refusal', async () => (await leaver.get('/v1/stats')).status === 401);
});

test('a replica that is far behind is passed over, until it has caught up', async () => {
  await isUsed(0);
  expect(await counts(admin)).toEqual([2, 2]);
  await sql(replicaUrl, 'select pg_wal_replay_resume()');
  await isUsed(1);
});

test('a replica that has not seen a recovery is passed over at the next check, as it may hold lost commits', async () => {
  await pauseReplay();
  await deployment.sql('delete from runfeed.continuity');
  await admin.record();
  await waitFor('the reason', () => deployment.services[0].logs.includes('It is a copy of another database'));
  expect(await counts(admin)).toEqual([3, 3]);
  await sql(replicaUrl, 'select pg_wal_replay_resume()');
  await isUsed(1);
});

test('a replica that goes away fails no read', async () => {
  await replica.stop();
  expect(await counts(admin)).toEqual([3, 3]);
  await isUsed(0);
});
