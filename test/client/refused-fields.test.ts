import { expect, test } from 'vitest';
import { Runfeed } from '#client';
import { range, useDeployment } from '../harness/vitest.js';

const deployment = useDeployment({ shared: true });
const NOBODY = '019b0000-0000-7000-8000-000000000000';

async function setUp(role = 'admin') {
  const admin = await deployment.operator.createWorkspace();
  const { key } = await admin.createKey('writer', { role });
  const [errors, posts] = [[], []];
  const client = new Runfeed({
    url: deployment.services[0].url,
    key: key.secret,
    onTrackError: (error) => errors.push(error.detail),
    fetch: (url, init) => (posts.push(url), fetch(url, init)),
  });
  const failures = async () => {
    await client.flush();
    return admin.readLog({ status: 'error' });
  };
  const fail = (fields) => client.track(fields, () => Promise.reject(new Error('no disk'))).catch(() => {});
  return { client, errors, posts, failures, fail };
}

const circular = { id: 1 };
circular.self = circular;

/** The fields, what the run then has, and what the report names. */
const ODD = [
  [{ labels: { user: { id: 1 }, 'a.b': [], team: 'a' } }, { labels: { team: 'a' } }, 'labels.user'],
  [{ labels: { order: 2n ** 70n, user: circular } }, { labels: { order: String(2n ** 70n) } }, 'labels.user'],
  [{ labels: { ['k'.repeat(300)]: 'v' }, name: 'kept' }, { name: 'kept' }, 'labels.kkk'],
  [{ labels: { bulk: 'x'.repeat(70_000) }, name: 'kept' }, { name: 'kept' }, 'larger than'],
  [{ key_name: 2 ** 60 }, { visible_to: ['writer'], entry: { key_name: 'writer' } }, 'key_name'],
  [{ key_name: '', thread_id: 'a\0', name: 'kept' }, { name: 'kept', visible_to: ['writer'] }, 'Must not'],
  [{ key_name: 'ann', visible_to: ['ops', null] }, { visible_to: [], entry: { key_name: 'ann' } }, 'visible_to'],
  [{ key_name: 'ann', parent_run_id: NOBODY }, { visible_to: [] }, 'parent_run_id'],
  [{ measures: { 'a b': 1, cost: 2 } }, { entry: { measures: { cost: 2 } } }, 'measures.a b'],
  [{ lables: { team: 'a' }, name: 'kept' }, { name: 'kept' }, 'lables'],
];

test.for(ODD)('an odd field costs only itself, and is reported once: %#', async ([fields, kept, named]) => {
  const { client, errors, failures, fail } = await setUp();
  await fail(fields);
  await client.flush();
  client.begin(fields).finish({ status: 'error', error: 'no disk' });
  const runs = await failures();
  expect(runs).toMatchObject([kept, kept]);
  expect(runs.map(({ entry }) => entry.error)).toEqual(['no disk', 'no disk']);
  if (kept.labels) expect(runs[0].labels).toEqual(kept.labels);
  expect(errors).toEqual([expect.stringContaining(named)]);
});

test('in a batch, the other runs keep their fields', async () => {
  const { failures, fail } = await setUp();
  const odd = ODD.map(([fields]) => fields);
  await Promise.all([...odd, { key_name: 'bob', labels: { user: 'bob' }, thread_id: 't' }, ...odd].map(fail));
  const kept = ODD.map(([, fields]) => fields);
  expect(await failures()).toMatchObject([
    ...kept,
    { visible_to: ['bob'], labels: { user: 'bob' }, thread_id: 't' },
    ...kept,
  ]);
});

test('a key that may not choose who sees a run still records, with no request for each run', async () => {
  const { errors, posts, failures, fail } = await setUp('member');
  await Promise.all(range(1, 200).map((id) => fail({ key_name: `user:${id}`, visible_to: ['*'] })));
  const runs = await failures();
  expect(runs.map(({ visible_to, entry }) => [visible_to, entry.key_name])).toEqual(
    runs.map(() => [['writer'], 'writer']),
  );
  expect([runs.length, posts.length]).toEqual([200, 3]);
  expect(errors).toEqual(['key_name', 'visible_to'].map((field) => expect.stringContaining(`may choose ${field}`)));
});

test("an odd field of a background run's finish does not leave it running", async () => {
  const { client, errors, failures } = await setUp();
  client.begin({}).finish({ status: 'error', rows: -1, labels: { user: {}, id: 7n }, measures: { cost: 'free' } });
  expect(await failures()).toMatchObject([{ labels: { id: '7' } }]);
  expect(errors).toHaveLength(1);
});

test('a status that is not valid is never replaced by a default', async () => {
  const { client, errors } = await setUp();
  const run = client.begin({});
  run.finish({ status: 'failed' });
  await client.flush();
  expect(await client.run((await run.started).id)).toMatchObject({ status: 'running' });
  expect(errors).toEqual([expect.stringContaining('status')]);
});

test('a write that is awaited is refused whole, since its caller can correct it', async () => {
  const { client } = await setUp();
  await expect(client.record({ status: 'error', rows: -1 })).rejects.toMatchObject({ status: 400 });
  await expect((await client.start({})).finish({ rows: -1 })).rejects.toMatchObject({ status: 400 });
});
