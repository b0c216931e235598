// Part of `npm run check:release`: history that format 1 stored, and that a worker of format 2 had only begun to convert.
import { expect, onTestFinished, test } from 'vitest';
import { createDatabase, waitFor } from '../harness/index.js';
import {
  askHistory,
  digestRuns,
  digestStoredRuns,
  expectModelAnswers,
  FEWEST_RUNS,
  storeRuns,
} from './large-history.js';
import { expectSameAnswers } from './read-back.js';
import { buildRelease, RELEASES } from './releases.js';
import { clientOf, eventually, migrate, OPERATOR_KEY, Site, stop } from './site.js';
import { expectFreshSchema } from './snapshot.js';

const NEWER_RUNS = 1000;

async function openSite(database) {
  const site = await new Site().start();
  onTestFinished(() => site.cleanup.run());
  site.cleanup.add(database.drop);
  await site.open(database.url);
  return site;
}

const unconverted = async (site) => (await site.sql('select count(*)::int from only runfeed.runs'))[0].count;

test(
  'half-converted history gives the answers that format 2 gives once it is done',
  { timeout: 1_200_000 },
  async () => {
    const [first, second] = [await buildRelease(RELEASES[0].commit), await buildRelease(RELEASES[1].commit)];
    const database = await createDatabase(process.env.DATABASE_URL);
    await migrate(database.url, first.main);
    const site = await openSite(database);
    let core = await site.deployment.add('core', {}, first.main);
    const operator = clientOf({ core, gateway: core }, OPERATOR_KEY);
    const [admin, other] = [await operator.createWorkspace('bulk'), await operator.createWorkspace('newer')];
    await storeRuns(admin, FEWEST_RUNS);
    await stop(core);

    await migrate(database.url, second.main);
    core = await site.deployment.add('core', {}, second.main);
    const cutOff = waitFor('the conversion to begin', async () => (await unconverted(site)) < FEWEST_RUNS);
    // The worker converts before it is ready, so its start may end with the kill.
    const starting = site.deployment.add('worker', {}, second.main).catch(() => {});
    await cutOff;
    await site.deployment.all('worker')[0].kill();
    await starting;
    await storeRuns(other.via({ core }), NEWER_RUNS);
    await stop(core);
    const stored = await digestStoredRuns(site);

    const copy = await openSite(await createDatabase(process.env.DATABASE_URL, database.name));
    expect(await unconverted(copy)).toBeGreaterThan(0);
    const pod = await copy.deployment.add('serve', {}, second.main);
    const isDone = `select where pg_relation_size('runfeed.runs') = 0`;
    await eventually('format 2 to convert the copy', async () => (await copy.sql(isDone)).length > 0);
    const answers = await askHistory(copy, admin.via({ core: pod }), 2);
    await pod.kill();

    await migrate(database.url);
    await expectFreshSchema(database.url);
    core = await site.deployment.add('core');
    expect(await digestRuns(site)).toEqual(stored);
    expectSameAnswers(await askHistory(site, admin.via({ core }), 2), answers);
    await expectModelAnswers(admin.via({ core }), FEWEST_RUNS);
    await expectModelAnswers(other.via({ core }), NEWER_RUNS);
  },
);
