// `npm run check:release`: stops each release, migrates, and starts this build. Each test goes on from the one before it.
import { pathToFileURL } from 'node:url';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { canonicalText, Command, createDatabase, ScratchServer, textFrames, waitFor } from '../harness/index.js';
import { fill, leaveBacklog, THREAD } from './fill.js';
import { dump, readFixture, writeFixture } from './fixture.js';
import { digestEnvelopes, readStats, RUNS, storeRuns } from './large-history.js';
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
import { buildRelease, RELEASES } from './releases.js';
import { clientOf, eventually, migrate, ok, OPERATOR_KEY, Site } from './site.js';

/** The time limit of a test whose work grows with the large history. */
const LONG = { timeout: 1_200_000 };

const secondsSince = (startedAt) => ((performance.now() - startedAt) / 1000).toFixed(1);

describe.each(RELEASES)('an upgrade from format $format', { timeout: 300_000 }, ({ format, commit }) => {
  const site = new Site();
  let release, databaseUrl, oldPods, newPods;
  /** What the release stored and answered, and the work that it left undone. */
  let recorded, envelopes, backlog;
  /** The admin of the workspace with the large history, and what the release said of that. */
  let bulk, bulkBefore;
  /** The released client, and its subscription that stays open through the upgrade. */
  let follower;

  const startPods = async (roles, add) =>
    Object.fromEntries(await Promise.all(roles.map(async (role) => [role, await add(role)])));
  const stop = async (...pods) => {
    for (const { code, output } of await Promise.all(pods.map((pod) => pod.stop()))) expect(code, output).toBe(0);
  };
  const untilNoRows = (what, text) =>
    waitFor(what, async () => (await site.sql(text)).length === 0, { intervalMs: 500, timeoutMs: LONG.timeout });
  const expectAnswersKept = async () => {
    expect(await storedEnvelopes(site, 'shop')).toEqual(envelopes);
    expectSameAnswers(await readAnswers(site, newPods, recorded.stored, envelopes), recorded.answers);
  };

  beforeAll(async () => {
    release = await buildRelease(commit);
    await site.start();
    const postgres = await ScratchServer.postgres({ settings: LOG_SETTINGS });
    site.cleanup.add(() => postgres.remove());
    databaseUrl = (await createDatabase(postgres.url)).url;
    await migrate(databaseUrl, release.main);
    await site.open(databaseUrl);
    oldPods = await startPods(['core', 'relay', 'gateway', 'worker'], (role) =>
      site.deployment.add(role, {}, release.main),
    );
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
    await storeRuns(bulk);
    await untilNoRows('the relay', 'select from runfeed.outbox limit 1');
    if (format >= 2) {
      await untilNoRows(
        'the rollups',
        `select from runfeed.heads left join runfeed.rollup_cursors using (workspace_id)
         where workspace_id = 'bulk' and seq is distinct from head_seq`,
      );
    }
    await site.sql('analyze runfeed.runs');
    const { next_cursor } = await ok(bulk.get('/v1/runs', { limit: 3 }));
    bulkBefore = {
      digests: await digestEnvelopes(site, 'bulk'),
      next_cursor,
      secondPage: await ok(bulk.get('/v1/runs', { limit: 3, cursor: next_cursor })),
      stats: format >= 2 ? await readStats(bulk) : {},
    };
    expect(bulkBefore.digests).toMatchObject([{ count: RUNS + 2 }, { count: RUNS }]);
  });

  test('the release stops, with work undone and a client following its log', async () => {
    const { Runfeed } = await import(pathToFileURL(release.client).href);
    const [errors, seen] = [[], []];
    const client = new Runfeed({
      url: oldPods.core.url,
      gatewayUrl: oldPods.gateway.url,
      key: recorded.stored.secrets.member,
      onTrackError: (error) => errors.push(error),
    });
    const feed = client.subscribe({ after_seq: 0 });
    site.cleanup.add(() => feed.close());
    const reading = (async () => {
      for await (const event of feed) seen.push(event);
    })();
    follower = { client, errors, feed, seen, reading };
    await eventually('the client to catch up', () => feed.cursor === recorded.stored.head);

    await stop(oldPods.relay, oldPods.worker);
    backlog = await leaveBacklog(site, oldPods, 'last-backlog', format);
    await stop(oldPods.core, oldPods.gateway);
  });

  test('this build migrates, and starts on the same ports', LONG, async ({ annotate }) => {
    const startedAt = performance.now();
    await migrate(databaseUrl);
    await annotate(`runfeed migrate took ${secondsSince(startedAt)} s with ${RUNS} runs`);
    newPods = await startPods(['core', 'relay', 'gateway'], (role) =>
      site.deployment.add(role, { PORT: new URL(oldPods[role].url).port }),
    );
    expect(await digestEnvelopes(site, 'bulk')).toEqual(bulkBefore.digests);
  });

  test('every answer is as the release gave it, before any worker has run', expectAnswersKept);

  test.runIf(format === 1)('a worker converts run history, and survives being killed', LONG, async ({ annotate }) => {
    expect(await readStats(bulk)).toMatchObject({ total: { count: 0 }, incomplete: true });
    const [worker, startedAt] = [await site.deployment.add('worker'), performance.now()];
    const left = () => worker.metric('runfeed_unconverted_runs');
    await eventually('some progress', async () => (await left()) > 0 && (await left()) < 0.98 * RUNS);
    await worker.kill();
    expect(await ok(bulk.get('/v1/runs', { 'label.order': '7' }))).toMatchObject({ runs: [], incomplete: true });
    await worker.start();
    await untilNoRows('the conversion', `select where pg_relation_size('runfeed.runs') > 0`);
    await annotate(`The conversion took ${secondsSince(startedAt)} s`);
    await stop(worker);
  });

  test('a worker does the work that the release left undone', async () => {
    newPods.worker = await site.deployment.add('worker');
    await expectBacklogDone(site, newPods, backlog);
  });

  test('the large history is whole, and can be counted, searched and paged', async () => {
    expect(await digestEnvelopes(site, 'bulk')).toEqual(bulkBefore.digests);
    const stats = await readStats(bulk);
    expect(stats).toMatchObject({ total: { count: RUNS, errors: RUNS / 100 }, groups: { length: 20 } });
    expect(stats).toMatchObject(bulkBefore.stats);
    expect(stats).not.toHaveProperty('incomplete');
    expect(await bulk.list('runs', { 'label.order': '7' })).toMatchObject([{ name: 'job-7' }]);
    expect(await ok(bulk.get('/v1/runs', { limit: 3, cursor: bulkBefore.next_cursor }))).toMatchObject(
      bulkBefore.secondPage,
    );
  });

  test('every answer is still as the release gave it', expectAnswersKept);

  for (const [name, use] of usesOf(format)) test(name, () => use(usersOf(site, newPods, recorded.stored)));

  test('the released client has followed the log through the upgrade, and works with the new pods', async () => {
    const { member } = usersOf(site, newPods, recorded.stored);
    const { client, errors, feed, seen, reading } = follower;
    const thread = client.thread(THREAD);
    onTestFinished(thread.subscribe(() => {}));
    const inThread = (id) => thread.getSnapshot().runs.find((run) => run.id === id);
    await eventually("the thread's snapshot", () => inThread(recorded.stored.runs.sealed));

    const written = await client.record({ status: 'success', query: 'orders', rows: 3 });
    expect(await client.run(written.run_id)).toMatchObject({ query: 'orders', rows: 3 });
    const run = await client.start({ name: 'agent', thread_id: THREAD });
    for (const frame of textFrames('Hello.')) run.native('anthropic', frame);
    run.delta('Hello.');
    await eventually('the text', () => inThread(run.id)?.text.text === 'Hello.');
    await run.step({ name: 'answer', status: 'success' });
    await run.finish();
    const canonical = await eventually('the seal', () => inThread(run.id).canonical);
    expect(canonicalText(canonical.items)).toBe('Hello.');
    expect(canonicalText(inThread(recorded.stored.runs.sealed).canonical.items)).toBe('It ships today.');

    // The member may not see this event, so the gateway moves the cursor with a frame that is no event.
    const hidden = await clientOf(newPods, recorded.stored.secrets.admin).emit({ name: 'hidden' });
    await Promise.race([reading, eventually('the cursor to move', () => feed.cursor >= hidden.seq)]);
    const last = await client.emit({ name: 'last' });
    await Promise.race([reading, eventually('the last event', () => seen.at(-1)?.seq === last.seq)]);
    expect(seen).toEqual(await member.readLog());
    expect(errors).toEqual([]);
  });

  test.runIf(format >= 2)('the released client consumes, steers a run and reads statistics', async () => {
    const { client, errors } = follower;
    const invoice = await client.emit({ name: 'invoice.from-client' });
    const [handled, done] = [[], new AbortController()];
    const handle = (event) => {
      handled.push(event);
      done.abort();
    };
    await client.consume('billing', handle, { signal: done.signal, onError: (error) => errors.push(error) });
    expect(handled).toEqual([invoice]);

    const run = await client.start({ name: 'steered' });
    run.progress({ done: 1, total: 2 });
    await client.signal(run.id, 'approval', { approved: true });
    expect(await run.waitFor('approval')).toEqual({ approved: true });
    await client.cancel(run.id, { reason: 'Enough' });
    await eventually('the cancel', () => run.signal.aborted);
    await run.finish({ status: 'cancelled' });
    expect(await client.run(run.id)).toMatchObject({ status: 'cancelled', progress: { done: 1, total: 2 } });
    expect(await client.stats({ name: 'steered' })).toMatchObject({ total: { count: 1, cancelled: 1 } });
    expect(errors).toEqual([]);
  });

  test('the released command line works with the new pods', async () => {
    const { admin } = usersOf(site, newPods, recorded.stored);
    const start = (words, key = admin.key.secret) => {
      const env = { RUNFEED_URL: newPods.core.url, RUNFEED_GATEWAY_URL: newPods.gateway.url, RUNFEED_KEY: key };
      return new Command(words.split(' '), env, release.main);
    };
    const itemsOf = (output) =>
      output
        .split('\n')
        .slice(0, -1)
        .filter((line) => line.startsWith('{'))
        .map((line) => JSON.parse(line));
    const runfeed = async (words, key = undefined) => {
      const { code, output } = await start(words, key).finished();
      expect(code, `runfeed ${words} printed:\n${output}`).toBe(0);
      return itemsOf(output);
    };

    const tail = start('tail --after 0');
    onTestFinished(() => tail.signal('SIGKILL'));
    await tail.until('the stored events', () => tail.output.includes('9223372036854775807'));
    const [{ secret }] = await runfeed('keys create from-cli');
    const [written] = await runfeed('record --status error --query from_cli', secret);
    expect(written).toMatchObject({ actor: 'from-cli', query: 'from_cli' });
    await tail.until('the new run', () => itemsOf(tail.output).at(-1).id === written.id);
    expect(itemsOf(tail.output)).toEqual(await admin.readLog());

    for (const plural of ['keys', 'webhooks', 'connections', 'queries', 'exports']) {
      expect(await runfeed(`${plural} list`), plural).toEqual(await admin.list(plural));
    }
    expect(await runfeed('runs --limit 100')).toEqual(await admin.list('runs'));
    expect(await runfeed('queries run numbers -p count=1')).toEqual([{ n: 1, caller: 'admin', email: 'secret' }]);
    expect(await runfeed('exports run leap')).toMatchObject([{ status: 'success', rows: 1 }]);
    expect(await runfeed(`webhooks test ${recorded.stored.webhooks.active}`)).toMatchObject([{ ok: true }]);
    expect(await runfeed('workspaces limits shop', OPERATOR_KEY)).toMatchObject([{ max_streams: 200 }]);
    const [{ token }] = await runfeed('tokens create --subject from-cli');
    expect(await runfeed('tail --no-follow --query from_cli', token)).toEqual([written]);
    await runfeed('keys revoke from-cli');
    expect((await clientOf(newPods, secret).get('/v1/me')).status).toBe(401);
    if (format < 2) return;

    expect(await runfeed('issuers list')).toMatchObject([{ name: 'login', subject_prefix: 'user:' }]);
    expect(await runfeed('alerts list')).toMatchObject([{ name: 'failing', state: 'firing' }, { name: 'flood' }]);
    expect(await runfeed('stats --since -7d --name import')).toMatchObject([{ total: { count: 4, errors: 2 } }]);
    const invoice = await admin.emit({ name: 'invoice.from-cli', visible_to: ['acme'] });
    expect(await runfeed('consumers pull billing')).toEqual([invoice]);
    const run = await admin.start();
    await runfeed(`cancel ${run.id} --reason typo`);
    expect(await ok(admin.get(run.path))).toMatchObject({ cancel_reason: 'typo' });
  });

  test('retention deletes what the release stored', () => expectExpiry(usersOf(site, newPods, recorded.stored)));

  // A background loop only logs its failures, so no test above would notice them.
  test('PostgreSQL refused no statement of either build, but for the seals that were made to fail', async () => {
    expect(await loggedSchemaErrors(databaseUrl)).toEqual([expect.stringContaining('check constraint "broken"')]);
  });

  test.runIf(process.env.WRITE_FIXTURES)('writes the fixture for the quick test', async () => {
    await writeFixture(format, { commit, ...recorded });
    expect((await readFixture(format, site.receiver.url)).commit).toBe(commit);
  });
});
