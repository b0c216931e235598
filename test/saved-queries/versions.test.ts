// Which versions of a query are open to members.
import { expect, test } from 'vitest';
import { useShop } from '../harness/shop.js';
import { expectProblem } from '../harness/vitest.js';
import { peopleIn } from './people.js';

const shop = await useShop({ shared: true });
const FIRST = 'select id, name from $t';

async function withFirstVersion() {
  const people = await peopleIn(shop);
  const { admin, acme } = people;
  await people.save(FIRST);
  return {
    ...people,
    setAccess: (version, access) =>
      admin.request('PATCH', `/v1/queries/people/versions/${version}`, { body: { access } }),
    refusalOf: async (version) => expectProblem(await acme.get('/q/people', { version }), 404, 'not_found').detail,
  };
}

test.each([
  ['select id from $t', 'shows a column that the latest version does not'],
  ['select id, email as name from $t', 'shows a column that the latest version does not'],
  [`${FIRST} where name <> :caller`, "lacks the latest version's :caller"],
])('after %s, members and their exports lose version 1 unless it is kept open', async (sql, cause) => {
  const { admin, acme, save, schedule, impact, rows, refusalOf, setAccess, start, runOf } = await withFirstVersion();
  await schedule('people', { name: 'pinned', version: 1, key_name: 'acme' });
  await schedule('people', { name: 'latest', key_name: 'acme' });
  await schedule('people', { name: 'own', version: 1 });
  const [{ name, reason }, ...others] = await impact(sql);
  expect([name, reason, others]).toEqual(['pinned', expect.stringContaining(cause), []]);

  await save(sql);
  expect(await refusalOf(1)).toBe(reason);
  expectProblem(await acme.get('/v1/queries/people', { version: 1 }), 404, 'not_found');
  expect((await admin.list('exports')).map((each) => each.cannot_run)).toEqual([null, null, reason]);
  expect(await runOf(await start('pinned'))).toMatchObject({ status: 'error', error: reason });
  expect((await admin.get('/q/people', { version: 1 })).status).toBe(200);
  const stranger = await admin.createKey('globex');
  expect((await stranger.get('/q/people', { version: 1 })).body).toEqual((await stranger.get('/q/none')).body);

  expect((await setAccess(1, 'kept_open')).body).toMatchObject({ version: 1, access: 'kept_open', closed: null });
  expect(await rows(1)).toEqual([{ id: 1, name: 'Ann' }]);
  expect(await impact(sql)).toEqual([]);
  await save(FIRST, { mask: ['name'] });
  expect(await rows(1)).toEqual([{ id: 1 }]);
});

test('an older version stays open while it shows no more than the latest', async () => {
  const { save, rows, refusalOf } = await withFirstVersion();
  await save(`select *, ':caller' as text from $t -- :caller`, { mask: ['name'] });
  expect(await rows(1)).toEqual([{ id: 1 }]);
  await save('select id from $t');
  expect(await rows(1)).toEqual([{ id: 1 }]);
  await save('select id from $t where name <> :caller');
  await save('select id from $t where email <> :caller');
  expect(await rows(4)).toEqual([{ id: 1 }]);
  expect(await refusalOf(3)).toContain(':caller');
});

test('any version can be retired and reopened, with an audit event', async () => {
  const { admin, acme, save, schedule, rows, refusalOf, setAccess, audit, mcp } = await withFirstVersion();
  await save(FIRST);
  await schedule('people', { name: 'pinned', version: 1, key_name: 'acme' });
  await schedule('people', { name: 'latest', key_name: 'acme' });
  await schedule('people', { name: 'own' });
  const stoppedBy = async (version) => (await admin.get(`/v1/queries/people/versions/${version}/impact`)).body.exports;
  expect([await stoppedBy(1), await stoppedBy(2)]).toMatchObject([[{ name: 'pinned' }], [{ name: 'latest' }]]);

  await setAccess(2, 'retired');
  await setAccess(2, 'retired');
  expect(await refusalOf(undefined)).toContain('Version 2 of people is closed to members. It is retired.');
  const agent = await mcp(acme);
  expect([await acme.list('queries'), await agent.toolNames()]).toEqual([[], expect.not.arrayContaining(['people'])]);
  await expect(agent.call('people')).rejects.toThrow('no such tool');
  expect([await rows(1), await admin.list('queries')]).toMatchObject([{ length: 1 }, [{ closed: 'It is retired.' }]]);

  await setAccess(1, 'retired');
  await setAccess(2, 'auto');
  expect([await refusalOf(1), await rows()]).toMatchObject([expect.stringContaining('retired'), { length: 1 }]);
  expect(await audit('saved_query.access_changed')).toEqual([
    { version: 2, access: 'retired' },
    { version: 1, access: 'retired' },
    { version: 2, access: 'auto' },
  ]);
  for (const version of [3, 0, 'x', 1e12]) expectProblem(await setAccess(version, 'retired'), 404, 'not_found');
  expectProblem(await setAccess(1, 'open'), 400, 'validation_failed');
});

test('versions are listed newest first, and those of a deleted query leave nothing behind', async () => {
  const { admin, save } = await withFirstVersion();
  await save('select id from $t');
  await save('select id, email from $t', { mask: ['email'] });
  const page = async (query) => (await admin.get('/v1/queries/people/versions', query)).body;
  const first = await page({ limit: 2 });
  expect([first, await page({ cursor: first.next_cursor })]).toMatchObject([
    { versions: [3, 2].map((version) => ({ version, access: 'auto', closed: null })) },
    { versions: [{ version: 1, closed: expect.stringContaining('shows a column') }], next_cursor: null },
  ]);
  await admin.delete('/v1/queries/people');
  expect(await page({})).toMatchObject({ code: 'not_found' });
  await save(FIRST);
  expect(await page({})).toMatchObject({ versions: [{ version: 4, mask: [] }] });
});
