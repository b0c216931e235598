// The workspace `bulk`, with so many runs that a slow migration shows, and the questions that are asked of it.
import { expect } from 'vitest';
import { RUN_ROW } from '#log';
import { envelopeOfRow } from '#protocol';
import { range } from '../harness/vitest.js';
import { ok } from './site.js';

const BATCH = 1000;
/** With fewer, the conversion could end before the check has cut it off. */
export const FEWEST_RUNS = 10 * BATCH;

export const RUNS = Number(process.env.RELEASE_RUNS ?? 1_000_000);
if (!(RUNS >= FEWEST_RUNS && RUNS % BATCH === 0)) {
  throw new Error(`RELEASE_RUNS must be a multiple of ${BATCH}, and at least ${FEWEST_RUNS}.`);
}

/** One run in a hundred fails, and there are 20 names. Other values are rarer, down to a label that only one run has. */
const runNumber = (n) => ({
  status: n % 100 ? 'success' : 'error',
  name: `job-${n % 20}`,
  duration_ms: n % 5000,
  labels: { order: `${n}`, ...(n % 3 === 0 && { region: 'eu' }) },
  ...(n % 100 === 0 && { error: `Step ${n % 7} failed` }),
  ...(n % 1000 === 0 && { code: 'refused' }),
  ...(n % 11 === 0 && { key_name: 'acme', rows: n }),
  ...(n % 97 === 0 && { started_at: new Date(Date.now() - (1 + (n % 60)) * 3_600_000).toISOString() }),
  ...(n % 4999 === 0 && { thread_id: 'rare', query: 'audit', kind: 'import' }),
});

export async function storeRuns(admin, count) {
  let next = 0;
  const write = async () => {
    for (let first; (first = BATCH * next++) < count;)
      await admin.record(range(first, first + BATCH - 1).map(runNumber));
  };
  await Promise.all([write(), write()]);
}

const DIGEST = 'count(*)::int, sum(hashtextextended(envelope, seq))::text as digest';

const digestOf = async (site, table) =>
  (await site.sql(`select ${DIGEST} from runfeed.${table} where workspace_id = 'bulk'`))[0];

/** The number of envelopes in the log, and a digest of their bytes. */
export const digestLog = (site) => digestOf(site, 'events');

/** The same for run history in formats 1 and 2, which store each run's envelope. */
export const digestStoredRuns = (site) => digestOf(site, 'runs');

/** The same for run history in this build, which makes each envelope from the run's columns. */
export async function digestRuns(site) {
  const page = `select run_id, seq, ${RUN_ROW} as run from runfeed.runs
    where run_id > $1 and workspace_id = 'bulk' order by run_id limit 10000`;
  let [count, sum, after] = [0, 0n, '00000000-0000-0000-0000-000000000000'];
  for (let rows; (rows = await site.sql(page, [after])).length > 0; after = rows.at(-1).run_id) {
    const [part] = await site.sql(`select ${DIGEST} from unnest($1::text[], $2::bigint[]) given (envelope, seq)`, [
      rows.map(({ run }) => envelopeOfRow(run)),
      rows.map(({ seq }) => seq),
    ]);
    count += part.count;
    sum += BigInt(part.digest);
  }
  return { count, digest: String(sum) };
}

/** The searches and the statistics that each format added, from common values to rare ones. */
const SEARCHES = [
  ['', 'name=job-7', 'status=error', 'name=job-0&status=error', 'thread_id=rare', 'query=audit', 'kind=import'],
  [
    'order=ended_at',
    'label.region=eu',
    'label.region=eu&name=job-3',
    'key=acme',
    'code=refused',
    'cause=Step+3+failed',
    'min_duration_ms=4990',
    'label.order=7',
    'label.order=9999&label.region=eu',
  ],
];
const STATISTICS = [
  [],
  [
    'group_by=title',
    'group_by=status,code',
    'group_by=key',
    'cause=Step+3+failed&group_by=title',
    'label.order=7',
    'thread_id=rare',
  ],
];

const SPREAD = 200;

/** Asks all that `format` could answer, and gives the answers by question. A search gives its first three pages. */
export async function askHistory(site, admin, format) {
  const answers = {};
  const get = (path, query, more = {}) => ok(admin.get(`${path}?${query}`, more));
  for (const search of SEARCHES.slice(0, format).flat()) {
    const pages = [await get('/v1/runs', search)];
    expect(pages[0].runs, search).not.toEqual([]);
    while (pages.length < 3 && pages.at(-1).next_cursor)
      pages.push(await get('/v1/runs', search, { cursor: pages.at(-1).next_cursor }));
    answers[`runs?${search}`] = pages;
  }
  answers['a search that finds nothing'] = await get('/v1/runs', 'name=none');
  for (const question of STATISTICS.slice(0, format).flat()) {
    const { since: _since, until: _until, ...stats } = await get('/v1/stats', question, { since: '-7d' });
    answers[`stats?${question}`] = stats;
  }

  // The order of a hash spreads these over the whole history, and failed runs get as many places as the others.
  const spread = await site.sql(`select distinct run_id from (
    select run_id, row_number() over (partition by status order by md5(run_id::text)) as place
    from runfeed.events where workspace_id = 'bulk' and run_id is not null
  ) shuffled where place <= ${SPREAD} order by run_id`);
  for (const { run_id } of spread) answers[`runs/${run_id}`] = await ok(admin.get(`/v1/runs/${run_id}`));
  return answers;
}

/** Format 1 had no statistics and no search by label, so these answers come from what `storeRuns` wrote. */
export async function expectModelAnswers(admin, count) {
  const stats = (query) => ok(admin.get('/v1/stats', { since: '-7d', ...query }));
  expect(await stats({ group_by: 'title' })).toMatchObject({
    total: { count, errors: count / 100 },
    groups: range(1, 20).map(() => ({ count: count / 20 })),
  });
  expect((await stats({ q: 'STEP', group_by: 'cause' })).groups).toMatchObject([
    { key: { cause: 'Step <*> failed' }, count: count / 100 - count / 1000 },
    { key: { cause: 'refused' }, count: count / 1000 },
  ]);
  expect((await stats({ key: 'acme' })).total.count).toBe(Math.ceil(count / 11));
  expect(await admin.list('runs', { code: 'refused' })).toHaveLength(count / 1000);
  for (const n of [7, count / 2, count - 1])
    expect(await admin.list('runs', { 'label.order': n })).toMatchObject([{ name: `job-${n % 20}` }]);
}
