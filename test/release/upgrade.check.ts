// `npm run check:release`: stops each release, migrates, and starts this build. Each test goes on from the one before it.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Command, createDatabase, ScratchServer, waitFor } from '../harness/index.js';
import { Application } from './application.js';
import { describeDowntime, Migration } from './downtime.js';
import { fill, leaveBacklog } from './fill.js';
import { dump, readFixture, writeFixture } from './fixture.js';
import {
  askHistory,
  digestLog,
  digestRuns,
  digestStoredRuns,
  expectModelAnswers,
  RUNS,
  storeRuns,
} from './large-history.js';
import { LOG_SETTINGS, loggedSchemaErrors } from './postgres-log.js';
import {
  expectBacklogDone,
  expectExpiry,
  expectSameAnswers,
  readAnswers,
  storedEnvelopes,
  usersOf,
  usesOf,
} from './read-back.js';
import { expectFormat2Calls, expectLogFollowed, followLog } from './released-client.js';
import { expectCommandsWork } from './released-command.js';
import { buildRelease, RELEASES } from './releases.js';
import { clientOf, eventually, migrate, OPERATOR_KEY, ROLES, Site, stop } from './site.js';
import { expectFreshSchema } from './snapshot.js';

/** The time limit of a test whose work grows with the large history. */
const LONG = { timeout: 1_200_000 };

/** A progress line comes only every few seconds, so a small history is cut off at the first. */
const CUT_OFF_AT = Math.max(1, RUNS / 2 - 100_000);

describe.each(RELEASES)('an upgrade from format $format', { timeout: 300_000 }, ({ format, commit }) => {
  const site = new Site();
  let release, databaseUrl, oldPods, newPods;
  /** What the release stored and answered, and the work that it left undone. */
  let recorded, envelopes, backlog;
  /** The admin of the workspace with the large history, and what the release said of that. */
  let bulk, bulkBefore;
  /** The released client, and its subscription that stays open through the upgrade. */
  let follower;
  /** An application that writes in its own transactions throughout, and the admin of its workspace. */
  let application, appAdmin;
  /** The `runfeed migrate` that was cut off, and how far it had come. */
  let firstAttempt, converted;

  const users = () => usersOf(site, newPods, recorded.stored);
  const untilNoRows = (what, text) =>
    waitFor(what, async () => (await site.sql(text)).length === 0, { intervalMs: 500, timeoutMs: LONG.timeout });
  const expectAnswersKept = async () => {
    expect(await storedEnvelopes(site, 'shop')).toEqual(envelopes);
    expectSameAnswers(await readAnswers(site, newPods, recorded.stored, envelopes), recorded.answers);
  };
  const expectHistoryKept = async () => {
    expectSameAnswers(await askHistory(site, bulk, format), bulkBefore.answers);
    await expectModelAnswers(bulk, RUNS);
  };

  beforeAll(async () => {
    release = await buildRelease(commit);
    await site.start();
    const postgres = await ScratchServer.postgres({ settings: LOG_SETTINGS });
    site.cleanup.add(() => postgres.remove());
    databaseUrl = (await createDatabase(postgres.url)).url;
    await migrate(databaseUrl, release.main);
    await site.open(databaseUrl);
    oldPods = await site.startPods(ROLES, release.main);
  }, 1_200_000);
  afterAll(() => site.cleanup.run());

  test('the release fills every one of its tables', async () => {
    const stored = await fill(site, oldPods, 'shop', format);
    envelopes = await storedEnvelopes(site, 'shop');
    const answers = await readAnswers(site, oldPods, stored, envelopes);
    const refused = Object.keys(answers).filter((question) => answers[question].code);
    expect(refused, 'Only what was revoked, deleted or out of scope may be refused').toEqual([
      'revoked: GET /v1/me',
      'revokedToken: GET /v1/me',
      'ofDeletedWorkspace: GET /v1/me',
      ...(format >= 2 ? ['signedOutJwt: GET /v1/me'] : []),
      'admin: GET /v1/queries/deleted',
      'operator: GET /v1/workspaces/shop-deleted',
      ...(format >= 2 ? ['writeOnly: GET /v1/runs'] : []),
    ]);
    expect(answers['admin: GET /v1/events?after_seq=0&type=*&limit=1000'].events).toEqual(
      envelopes.map(({ seq }) => `envelope ${seq}`),
    );

    await stop(oldPods.relay, oldPods.worker);
    backlog = await leaveBacklog(site, oldPods, 'backlog', format);
    const stream = await clientOf(oldPods, backlog.secret).stream();
    const counted = `select from runfeed.gateway_streams where workspace_id = 'backlog'`;
    await eventually('the stream to be counted', async () => (await site.sql(counted)).length > 0);
    const dumped = await dump(site.deployment);
    stream.drop();
    recorded = { recordedAt: Date.now(), receiverUrl: site.receiver.url, stored, backlog, dumped, answers };
    expect(
      Object.keys(dumped.tables).filter((table) => dumped.tables[table].length < 2),
      'empty tables',
    ).toEqual([]);
    expect(Object.keys(dumped.redis)).toHaveLength(1);

    await Promise.all([oldPods.relay.start(), oldPods.worker.start()]);
    await expectBacklogDone(site, oldPods, backlog);
  });

  test(`the release stores ${RUNS} runs`, LONG, async () => {
    bulk = await clientOf(oldPods, OPERATOR_KEY).createWorkspace('bulk');
    await storeRuns(bulk, RUNS);
    await untilNoRows('the relay', 'select from runfeed.outbox limit 1');
    if (format >= 2) {
      await untilNoRows(
        'the rollups',
        `select from runfeed.heads left join runfeed.rollup_cursors using (workspace_id)
         where workspace_id = 'bulk' and seq is distinct from head_seq`,
      );
    }
    await site.sql('analyze runfeed.runs');
    bulkBefore = {
      log: await digestLog(site),
      runs: await digestStoredRuns(site),
      answers: await askHistory(site, bulk, format),
    };
    expect([bulkBefore.log.count, bulkBefore.runs.count]).toEqual([RUNS + 2, RUNS]);
  });

  test('the release stops, with work undone and a client following its log', async () => {
    follower = await followLog(usersOf(site, oldPods, recorded.stored), release);
    appAdmin = await clientOf(oldPods, OPERATOR_KEY).createWorkspace('app');
    await stop(oldPods.relay, oldPods.worker);
    backlog = await leaveBacklog(site, oldPods, 'last-backlog', format);
    await stop(oldPods.core, oldPods.gateway);
  });

  test("this build's migrate is killed in the middle of the conversion", LONG, async () => {
    application = await Application.start(site, 'app');
    firstAttempt = new Migration(databaseUrl);
    await firstAttempt.killAt(CUT_OFF_AT);
    // A row's `xmin` names the transaction that wrote it.
    [converted] = await site.sql(`select (select count(*)::int from runfeed.new_runs), run_id, xmin::text
      from runfeed.new_runs order by run_id limit 1`);
    expect(converted.count).toBeGreaterThanOrEqual(CUT_OFF_AT);
    expect(converted.count).toBeLessThan(RUNS);
  });

  test('no process of this build starts meanwhile, and the application goes on writing', async () => {
    const start = (role) => new Command([role], { ...site.deployment.env, PORT: 0 }).finished(90_000);
    for (const refusal of await Promise.all(ROLES.map(start)))
      expect(refusal).toMatchObject({ code: 1, output: expect.stringContaining('Run "runfeed migrate"') });
    await application.writesAgain();
  });

  test('the next migrate goes on from there', LONG, async ({ annotate }) => {
    const secondAttempt = new Migration(databaseUrl);
    await secondAttempt.finish();
    await annotate(describeDowntime([firstAttempt, secondAttempt], RUNS));
    expect(secondAttempt.convertedRuns[0]).toBeGreaterThan(converted.count);
    const writer = await site.sql('select xmin::text from runfeed.runs where run_id = $1', [converted.run_id]);
    expect(writer).toEqual([{ xmin: converted.xmin }]);
  });

  test('the schema is that of a fresh install', () => expectFreshSchema(databaseUrl));

  test("this build starts on the same ports, and the log has each of the application's writes", async ({
    annotate,
  }) => {
    const samePort = (role) => ({ PORT: new URL(oldPods[role].url).port });
    newPods = await site.startPods(['core', 'relay', 'gateway'], undefined, samePort);
    await application.writesAgain();
    await application.stop();
    await application.expectAllLogged(appAdmin);
    await annotate(
      `The slowest of the application's ${application.names.length} calls took ${application.slowestMs} ms`,
    );
  });

  test('every answer is as the release gave it, before any worker has run', expectAnswersKept);

  test('every run of the large history gives its envelope, byte for byte', LONG, async () => {
    expect(await digestLog(site)).toEqual(bulkBefore.log);
    expect(await digestRuns(site)).toEqual(bulkBefore.runs);
  });

  test('the large history gives the same answers, before any worker has run', LONG, expectHistoryKept);

  test('a worker does the work that the release left undone', async () => {
    newPods.worker = await site.deployment.add('worker');
    await expectBacklogDone(site, newPods, backlog);
  });

  test('the large history is still whole, and gives the same answers', LONG, async () => {
    expect(await digestLog(site)).toEqual(bulkBefore.log);
    expect(await digestRuns(site)).toEqual(bulkBefore.runs);
    await expectHistoryKept();
  });

  test('every answer is still as the release gave it', expectAnswersKept);

  for (const [name, use] of usesOf(format)) test(name, () => use(users()));

  test('the released client has followed the log through the upgrade, and works with the new pods', () =>
    expectLogFollowed(users(), follower));

  test.runIf(format >= 2)('the released client consumes, steers a run and reads statistics', () =>
    expectFormat2Calls(follower),
  );

  test('the released command line works with the new pods', () => expectCommandsWork(users(), release, format));

  test('retention deletes what the release stored', () => expectExpiry(users()));

  // A background loop only logs its failures, so no test above would notice them.
  test('PostgreSQL refused no statement of either build, but for the seals that were made to fail', async () => {
    expect(await loggedSchemaErrors(databaseUrl)).toEqual([expect.stringContaining('check constraint "broken"')]);
  });

  test.runIf(process.env.WRITE_FIXTURES)('writes the fixture for the quick test', async () => {
    await writeFixture(format, { commit, ...recorded });
    expect((await readFixture(format, site.receiver.url)).commit).toBe(commit);
  });
});
