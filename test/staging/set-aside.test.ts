import { expect, test } from 'vitest';
import { expireSetAside } from '../../libs/staging/src/staged-store.js';
import { start } from '../cli/runfeed.js';
import { waitFor } from '../harness/index.js';
import { expectProblem, range, useDeployment } from '../harness/vitest.js';

const deployment = useDeployment({ roles: ['serve', 'relay'] });

const ROWS = '/v1/set-aside/rows';
const listed = async (admin, query) => (await admin.get(ROWS, query)).body;
const names = async (admin) => (await admin.readLog()).map(({ name }) => name);

/** Stages events and sets them aside in one transaction, by the call that a relay makes. */
function setAside({ workspace }, events, reason) {
  return deployment.sql(
    `do $$ begin
       perform runfeed.emit('${workspace}', event) from json_array_elements('${JSON.stringify(events)}') event;
       perform runfeed.set_aside_rows(array(select id from runfeed.staged where workspace_id = '${workspace}'), '${reason}', true);
     end $$`,
  );
}

test('an admin lists, replays and discards the rows of its own workspace only', async () => {
  const [admin, stranger] = [await deployment.operator.createWorkspace(), await deployment.operator.createWorkspace()];
  const [service] = deployment.services;
  await setAside(admin, [{ name: 'wanted' }, { name: 'unwanted' }], 'A fault.');
  expect(await service.metric('runfeed_set_aside_rows')).toBe(2);
  const cli = (...args) => start(deployment.all('core')[0].url, admin, ['set-aside', ...args]).finished();
  const [wanted, unwanted] = (await cli('list')).items();
  expect(wanted).toMatchObject({ kind: 'event', reason: 'A fault.', body: '{"name":"wanted"}', bytes: 17 });

  expectProblem(await (await admin.createKey('member')).get(ROWS), 403, 'forbidden');
  expect((await listed(stranger)).rows).toEqual([]);
  expectProblem(await stranger.post(`${ROWS}/${wanted.id}/replay`), 404, 'not_found');
  expectProblem(await stranger.delete(`${ROWS}/${wanted.id}`), 404, 'not_found');
  expectProblem(await admin.delete(`${ROWS}/1e99`), 404, 'not_found');

  expect((await cli('replay', `${wanted.id}`)).code).toBe(0);
  expect((await cli('discard', `${unwanted.id}`)).code).toBe(0);
  expectProblem(await admin.post(`${ROWS}/${wanted.id}/replay`), 404, 'not_found');
  await waitFor('the replay', async () => (await names(admin)).length > 0);
  expect(await names(admin)).toEqual(['wanted']);
  expect(await service.metric('runfeed_set_aside_rows')).toBe(0);
});

test('a row stays however old it is, unless its workspace is gone and it has no body', async () => {
  const admin = await deployment.operator.createWorkspace();
  await setAside(admin, [{ name: 'committed' }, { name: 'orphaned' }], 'A fault.');
  await deployment.sql(
    `update runfeed.set_aside set refused_at = now() - interval '1 year', body = nullif(body, '{"name":"orphaned"}') where workspace_id = $1`,
    [admin.workspace],
  );
  await expireSetAside({ query: (text) => deployment.sql(text) });
  const left = await deployment.sql('delete from runfeed.set_aside where workspace_id = $1 returning body', [
    admin.workspace,
  ]);
  expect(left).toEqual([{ body: '{"name":"committed"}' }]);
});

test('a page is bounded in bytes, and the pages hold every row', async () => {
  const admin = await deployment.operator.createWorkspace();
  const batch = range(1, 5).map(() => ({ name: 'large', data: 'x'.repeat(60_000) }));
  await setAside(
    admin,
    range(1, 6).map(() => batch),
    'A fault.',
  );
  const first = await listed(admin);
  const second = await listed(admin, { cursor: first.next_cursor });
  expect([first.rows.length, second.rows.length, second.next_cursor]).toEqual([4, 2, null]);
  expect(first.rows[0].body).toHaveLength(65_536);
});

test('a row with an unknown field is set aside, and comes back there if it is replayed', async () => {
  const admin = await deployment.operator.createWorkspace();
  await deployment.sql(`insert into runfeed.staged (workspace_id, kind, body) values ($1, 'event', $2)`, [
    admin.workspace,
    '{"name": "future", "novelty": 1}',
  ]);
  const refusal = () => waitFor('the refusal', async () => (await listed(admin)).rows[0]);
  const { id, reason } = await refusal();
  expect(reason).toContain('novelty: Not known here.');

  expect((await admin.post(`${ROWS}/${id}/replay`)).status).toBeLessThan(300);
  expect(await refusal()).toMatchObject({ id, reason });
  expect(await names(admin)).toEqual([]);
});
