// Part of `npm run check:release`: pods of a release that nobody stopped. Each test goes on from the one before it.
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { migrate as migrateHere } from '#postgres';
import { Command, createDatabase } from '../harness/index.js';
import { expectWorkDone, leaveWork, untilExpired } from './due-work.js';
import { expectAllRefused, hiddenName, suspend, tryRequests, untilEachHasFailed } from './old-pods.js';
import { buildRelease, RELEASES } from './releases.js';
import { clientOf, eventually, migrate, OPERATOR_KEY, ROLES, Site, stop } from './site.js';
import { snapshot } from './snapshot.js';

const SHORT_RETENTION = { RUNFEED_EVENT_RETENTION_SECONDS: 1, RUNFEED_RUN_RETENTION_SECONDS: 1 };

describe.each(RELEASES)('running pods of format $format', { timeout: 300_000 }, ({ format, commit }) => {
  const site = new Site();
  let release, url, oldPods, newPods;
  /** The work that is due, the credentials for requests, and the streams that are open on the old gateway. */
  let work, secrets, streams;

  const hidden = (role) => ({ DATABASE_URL: `${url}?application_name=${hiddenName(role)}` });
  const runMigrate = (main = undefined) => new Command(['migrate'], { DATABASE_URL: url }, main).finished(120_000);

  /** `wake` sets pods to work, once the database's state is noted. */
  async function expectNothingHappens(wake = async () => {}) {
    const [before, received] = [await snapshot(url), site.receiver.requests.length];
    await wake();
    // A loop that still works ends this wait with an error, and the comparisons then show what it has done.
    await expect.soft(untilEachHasFailed(oldPods, format)).resolves.toBeUndefined();
    await expectAllRefused(oldPods, secrets);
    expect.soft(await snapshot(url)).toEqual(before);
    expect.soft(site.receiver.requests.slice(received)).toEqual([]);
  }

  beforeAll(async () => {
    release = await buildRelease(commit);
    await site.start();
    const database = await createDatabase(process.env.DATABASE_URL);
    site.cleanup.add(database.drop);
    url = database.url;
    await migrate(url, release.main);
    await site.open(url);
  }, 1_200_000);
  afterAll(() => site.cleanup.run());

  test.each(ROLES)('migrate refuses, and changes nothing, while it sees a %s', async (role) => {
    const pod = await site.deployment.add(role, {}, release.main);
    // A worker of format 2 changes the schema itself when it starts, and every role may write rows.
    const state = () =>
      site.sql(`select name from runfeed.migrations
        union all select oid::regprocedure::text from pg_proc where pronamespace = 'runfeed'::regnamespace order by 1`);
    const before = await state();
    expect(await runMigrate()).toMatchObject({ code: 1, output: expect.stringContaining('Stop every core') });
    expect(await state()).toEqual(before);
    await stop(pod);
  });

  test('before the migration, pods that it cannot see do every kind of work', async () => {
    oldPods = await site.startPods(ROLES, release.main, hidden);
    const { relay, worker } = oldPods;
    for (const pod of [relay, worker]) await suspend(site, pod);
    const earlier = await leaveWork(site, oldPods, 'earlier', format);
    for (const pod of [relay, worker]) pod.signal('SIGCONT');
    await expectWorkDone(site, oldPods, earlier);

    await worker.restart(SHORT_RETENTION);
    await untilExpired(site, 'earlier');
    // A worker that is suspended while it removes the parts of expired runs would finish that after the migration.
    const unremoved = () => site.sql('select from runfeed.long_runs where dropped');
    await eventually('the parts of expired runs to be removed', async () => (await unremoved()).length === 0);
  });

  test('before the migration, they answer every request, and their streams get events', async () => {
    const operator = clientOf(oldPods, OPERATOR_KEY);
    await suspend(site, oldPods.worker);
    const admin = await operator.createWorkspace('shop');
    const token = await admin.createToken({ all: true, ttl_seconds: 86_400 });
    secrets = { workspace: 'shop', admin: admin.key.secret, token: token.key.secret };
    expect((await tryRequests(oldPods, secrets)).filter(({ status }) => status >= 300)).toEqual([]);

    streams = await Promise.all([admin, token, operator].map((client) => client.stream({ name: 'before,after' })));
    site.cleanup.add(() => streams.forEach((stream) => stream.drop()));
    await admin.emit({ name: 'before' });
    for (const stream of streams) await stream.until('the event', () => stream.events.length === 1);
  });

  test('they can do nothing while the conversion is cut off', async () => {
    await suspend(site, oldPods.relay);
    work = await leaveWork(site, oldPods, 'due', format);
    const cutOff = (what) => {
      if (what === 'Converting runs') throw new Error('Cut off');
    };
    await expect(migrateHere(url, { report: cutOff })).rejects.toThrow('Cut off');
    await expectNothingHappens(async () => Object.values(oldPods).forEach((pod) => pod.signal('SIGCONT')));
  });

  test('they can do nothing after the migration', async () => {
    await migrate(url);
    await expectNothingHappens();
  });

  test('nor can one that starts anew, and so begins all its sweeps at once', () =>
    expectNothingHappens(async () => {
      const started = ROLES.map(
        (role) => new Command([role], { ...site.deployment.env, ...SHORT_RETENTION, PORT: 0 }, release.main),
      );
      onTestFinished(() => started.forEach((command) => command.signal('SIGKILL')));
      for (const command of started)
        await eventually(`${command.name} to fail`, () => command.exit ?? command.output.includes('does not exist'));
    }));

  test("the release's migrate changes nothing", async () => {
    const before = await snapshot(url);
    await runMigrate(release.main);
    expect(await snapshot(url)).toEqual(before);
  });

  test('their open streams get no event that this build writes, and their worker delivers none', async () => {
    const received = site.receiver.requests.length;
    newPods = await site.startPods(['core', 'relay', 'gateway']);
    const admin = clientOf(newPods, secrets.admin);
    const current = await admin.stream({ name: 'after' });
    const { seq } = await admin.emit({ name: 'after' });
    await current.reach(seq);
    current.drop();
    await site.deployment.published('shop', seq);

    // The old relay has no staged rows left to fail on, because the new one has taken them.
    const { core, gateway, worker } = oldPods;
    await expect.soft(untilEachHasFailed({ core, gateway, worker }, format)).resolves.toBeUndefined();
    await expectAllRefused(oldPods, secrets);
    for (const { events } of streams) expect(events.map(({ name }) => name)).toEqual(['before']);
    expect(site.receiver.requests.slice(received)).toEqual([]);
  });

  test('the work was due all along, and this build does it', async () => {
    await Promise.all(Object.values(oldPods).map((pod) => pod.kill()));
    await site.deployment.add('worker');
    await expectWorkDone(site, newPods, work);
  });
});
