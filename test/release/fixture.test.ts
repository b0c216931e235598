// The quick form of `npm run check:release`. It starts from what a release recorded, so it needs no git history.
import { afterAll, beforeAll, describe, test } from 'vitest';
import { createDatabase } from '../harness/index.js';
import { readFixture, restore, rowsIn } from './fixture.js';
import { expectBacklogDone, expectExpiry, expectSameAnswers, readAnswers, usersOf, usesOf } from './read-back.js';
import { RELEASES } from './releases.js';
import { migrate, Site } from './site.js';

describe.each(RELEASES)('after an upgrade from format $format', ({ format }) => {
  const site = new Site();
  let fixture, pods;

  beforeAll(async () => {
    await site.start();
    fixture = await readFixture(format, site.receiver.url);
    const database = await createDatabase(process.env.DATABASE_URL);
    site.cleanup.add(database.drop);
    await restore(database.url, fixture.dumped);

    await site.open(database.url);
    await migrate(database.url);
    for (const [key, text] of Object.entries(fixture.dumped.redis)) await site.deployment.redis('SET', key, text);
    const pod = await site.deployment.add('serve');
    pods = { core: pod, gateway: pod };
  });
  afterAll(() => site.cleanup.run());

  test('every answer is as the release gave it', async () => {
    const envelopes = rowsIn(fixture.dumped, 'events').filter((row) => row.workspace_id === fixture.stored.workspace);
    expectSameAnswers(await readAnswers(site, pods, fixture.stored, envelopes), fixture.answers);
  });

  test('the work that the release left undone gets done', () => expectBacklogDone(site, pods, fixture.backlog));

  for (const [name, use] of usesOf(format)) test(name, () => use(usersOf(site, pods, fixture.stored)));

  test('retention deletes what the release stored', () => expectExpiry(usersOf(site, pods, fixture.stored)));
});
