// One story, told for each way in which PostgreSQL can lose commits. `check:guards` tells it again without the guard.
import { expect, onTestFinished } from 'vitest';
import { migrate } from '#postgres';
import { dump, laggingReplica, movedTo, pointInTime, snapshot, walArchive } from '../harness/backups.js';
import { Command, Receiver, ScratchServer, sql, TcpProxy, waitFor } from '../harness/index.js';
import { expectProblem, range, seqs, watch } from '../harness/vitest.js';
import { deploy, PATIENTLY, Witness } from '../harness/witness.js';

export const LOSSES = {
  'a failover to a replica that lagged': { copy: laggingReplica },
  'a point-in-time recovery': { copy: (primary, _url, archive) => pointInTime(primary, archive), archives: true },
  'a restored dump': { copy: dump },
  'a restored snapshot, when no process and no Redis remembers the old primary': { copy: snapshot, forgets: true },
};

const runs = (count, name) => range(1, count).map(() => ({ name, status: 'error' }));
const ids = (events) => events.map(({ id }) => id);

/** Runfeed connects through a proxy, as a role with no special rights. */
async function setUp({ archives }) {
  const archive = archives && (await walArchive());
  if (archive) onTestFinished(archive.remove);
  const primary = await ScratchServer.postgres({ settings: archive?.settings });
  onTestFinished(() => primary.remove());
  await sql(primary.url, `create role runfeed_writer`);
  await sql(primary.url, `create role app login password 'app'`);
  await sql(primary.url, 'create database app owner app');
  const url = Object.assign(new URL(primary.url), { username: 'app', password: 'app', pathname: 'app' }).href;
  await migrate(url);
  const proxy = await TcpProxy.before(url);
  onTestFinished(() => proxy.close());
  // Only a heartbeat moves a cursor past events that its stream does not show.
  const env = { RUNFEED_WEBHOOK_ALLOW_CIDRS: '127.0.0.1/32', RUNFEED_HEARTBEAT_SECONDS: 0.5 };
  return { archive, primary, url, proxy, deployment: await deploy({ databaseUrl: proxy.url, ownRedis: true, env }) };
}

async function pullAll(client, count) {
  const events = [];
  while (events.length < count) {
    const { body } = await client.post('/v1/consumers/billing/pull', { wait_seconds: 20 });
    expect(body.events).not.toEqual([]);
    events.push(...body.events);
    expect((await client.post('/v1/consumers/billing/ack', { lease: body.lease })).status).toBe(204);
  }
  return events;
}

/** `tamper` is SQL that runs before the backup is taken. */
export async function loseCommits({ copy, archives = false, forgets = false }, tamper = []) {
  const { archive, primary, url, proxy, deployment } = await setUp({ archives });
  const [{ operator }, [service]] = [deployment, deployment.services];
  for (const statement of tamper) await sql(url, statement);
  const [busy, quiet] = [await operator.createWorkspace('busy'), await operator.createWorkspace('quiet')];
  const receiver = await Receiver.start();
  onTestFinished(() => receiver.close());
  const filter = { status: ['error'] };
  const hook = `/v1/webhooks/${(await busy.post('/v1/webhooks', { url: receiver.url, filter })).body.id}`;
  await busy.request('PUT', '/v1/consumers/billing', { body: { filter, max_attempts: 1 } });
  const kept = await busy.record(runs(3, 'kept'));
  const { lease } = (await busy.post('/v1/consumers/billing/pull', { lease_seconds: 600 })).body;
  const [keptSeq, quietSeq, keptPosition] = [kept.at(-1).seq, await quiet.head(), await deployment.stamped()];

  const { server, takeOver } = await copy(primary, url, archive);
  if (server !== primary) onTestFinished(() => server.remove());

  const control = { control: true };
  const open = { busy: await watch(busy, control), quiet: await watch(quiet), all: await watch(operator, control) };
  await busy.post('/v1/consumers/billing/ack', { lease });
  const retried = { name: 'retried', status: 'error', idempotency_key: 'once' };
  const lost = [...(await busy.record(runs(19, 'lost'))), await busy.record(retried)];
  const [lostKey, younger] = [await busy.createKey('lost'), await operator.createWorkspace('younger')];
  const [lostSeq, youngerSeq, lostPosition] = [lost.at(-1).seq, (await younger.emit()).seq, await deployment.stamped()];
  await lostKey.page();
  await Promise.all([open.busy.reach(lostSeq), open.all.reach(lostPosition), pullAll(busy, 20)]);
  await waitFor('the lost events at the webhook', () => receiver.events.length === 23);

  proxy.refuse();
  if (forgets) await Promise.all([service.kill(), deployment.flushRedis()]);
  await takeOver();
  proxy.leadTo(movedTo(server, url));
  proxy.heal();
  if (forgets) await service.start();

  // No number is given out twice, and the write that was lost can be made again under its key.
  const write = async () => (await busy.post('/v1/runs', [...runs(29, 'new'), retried])).body;
  const fresh = await waitFor('a write', () => write().then((body) => Array.isArray(body) && body), PATIENTLY);
  expect(fresh[0].seq, 'a seq was used again').toBeGreaterThan(lostSeq + 1);
  expect(seqs(fresh)).toEqual(range(fresh[0].seq, fresh[0].seq + 29));
  const news = await quiet.record(runs(5, 'new'));
  const newest = fresh.at(-1).seq;

  const recovered = async (client) => client.readLog({ type: 'log.recovered' });
  expect(await recovered(busy)).toMatchObject([{ seq: fresh[0].seq - 1, data: { kept_through_seq: keptSeq } }]);
  expect(await recovered(quiet)).toMatchObject([{ data: { kept_through_seq: quietSeq } }]);
  expect(await recovered(operator.in('_system'))).toMatchObject([{ data: { kept_through_position: keptPosition } }]);

  if (!forgets) {
    expect(await open.quiet.reach(news.at(-1).seq), 'a stream that lost nothing stays open').toEqual(news);
    for (const stream of [open.busy, open.all]) {
      await stream.ended();
      expect(stream.named('close')).toMatchObject([{ data: { code: 'cursor_expired' } }]);
      expect(ids(stream.events)).not.toContain(fresh[0].id);
    }
  }

  // A lost cursor is refused, also in a workspace that is made again.
  await operator.createWorkspace('younger');
  const refused = [
    [busy, keptSeq + 1, keptSeq],
    [busy, lostSeq, keptSeq],
    [operator, lostPosition, keptPosition],
    [operator.in('younger'), youngerSeq, undefined],
  ];
  const admitted = async (client, cursor, query = {}) => {
    const attempt = async () => {
      const stream = await watch(client, query, { headers: { 'last-event-id': String(cursor) } });
      await stream.until('a frame', () => stream.problem ?? stream.frames[0]);
      return (stream.problem || stream.cursor !== undefined) && stream;
    };
    return waitFor('the gateway to admit streams', attempt, PATIENTLY);
  };
  for (const [client, cursor, keptThrough] of refused) {
    for (const reply of [await client.get('/v1/events', { after_seq: cursor }), await admitted(client, cursor)])
      expect(expectProblem(reply, 410, 'cursor_expired').kept_through_seq).toBe(keptThrough);
  }

  // What survived stays readable, by every path, and goes on into the new events.
  const whole = [...kept, ...fresh];
  for (const query of [{}, filter]) {
    expect(await (await admitted(busy, kept[0].seq - 1, query)).reach(newest)).toEqual(whole);
    expect(await (await admitted(busy, keptSeq, query)).reach(newest)).toEqual(fresh);
    expect(await busy.readLog({ ...query, limit: 2 })).toEqual(whole);
    expect((await busy.page({ ...query, last: 32 })).events).toEqual(whole.slice(1));
  }
  const feed = await (await admitted(operator, keptPosition)).reach(await deployment.stamped());
  expect(ids(feed)).toEqual(ids([...fresh, ...news]));
  const { resume_seq } = await busy.page({ after_seq: keptSeq, before_seq: keptSeq + 5 });
  expect(await busy.readLog({ after_seq: resume_seq })).toEqual(fresh);

  // Cursors go on from where they were in the backup. Their counts leave the gap out, and the old lease is no failure.
  expect((await busy.get('/v1/consumers/billing')).body).toMatchObject({
    state: 'active',
    lag: 34,
    leased_until: null,
  });
  expect(await pullAll(busy, 33)).toEqual(whole);
  expect((await busy.get('/v1/consumers/billing')).body).toMatchObject({ lag: 0, dead_letters: 0 });
  await waitFor('the new events at the webhook', () => receiver.events.length === 53, PATIENTLY);
  expect(receiver.events.slice(23)).toEqual(fresh);
  await waitFor('the webhook to catch up', async () => (await busy.get(hook)).body.lag === 0, PATIENTLY);
  expect((await busy.get(hook)).body.state).toBe('active');
  expect((await busy.get('/v1/usage')).body.events_kept).toBe(keptSeq + 31);
  expect((await busy.get('/v1/stats')).body.total.errors).toBe(33);

  await waitFor('the lost key to be refused', async () => (await lostKey.get('/v1/events')).status === 401);
  const isDropped = async () => (await deployment.redis('XLEN', deployment.redisKey('log:busy'))) === 0;
  await waitFor('the lost events to leave Redis', isDropped, PATIENTLY);
  await (await Witness.of(deployment)).awaitLiveFromRedis();
  expect(await service.metric('runfeed_log_recovered_timestamp_seconds')).toBeGreaterThan(
    Date.parse(lost[0].ts) / 1000,
  );
  const { output } = await new Command(['doctor'], deployment.env).finished();
  expect(output).toMatch(/PostgreSQL may have lost commits\. The log was recovered/);
}
