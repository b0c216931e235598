// A workspace with so many runs that a slow migration shows.
import { range } from '../harness/vitest.js';
import { ok } from './site.js';

const BATCH = 1000;
/** With fewer, the conversion of format 1 could end before the check has interrupted it. */
const FEWEST = 10 * BATCH;

export const RUNS = Number(process.env.RELEASE_RUNS ?? 1_000_000);
if (!(RUNS >= FEWEST && RUNS % BATCH === 0)) {
  throw new Error(`RELEASE_RUNS must be a multiple of ${BATCH}, and at least ${FEWEST}.`);
}

/** One run in a hundred fails, and there are 20 names. */
export async function storeRuns(admin) {
  const run = (n) => ({
    status: n % 100 ? 'success' : 'error',
    name: `job-${n % 20}`,
    duration_ms: n % 5000,
    labels: { order: `${n}` },
  });
  let next = 0;
  const write = async () => {
    for (let first; (first = BATCH * next++) < RUNS;) await admin.record(range(first, first + BATCH - 1).map(run));
  };
  await Promise.all([write(), write()]);
}

/** The number of a workspace's envelopes and a digest of their bytes, in the log and in run history. */
export function digestEnvelopes(site, workspace) {
  const of = (table) => `select '${table}' as place, count(*)::int, sum(hashtextextended(envelope, seq))::text as digest
    from runfeed.${table} where workspace_id = $1`;
  return site.sql(`${of('events')} union all ${of('runs')} order by place`, [workspace]);
}

export async function readStats(admin) {
  const {
    since: _since,
    until: _until,
    ...stats
  } = await ok(admin.get('/v1/stats', { since: '-1d', group_by: 'title' }));
  return stats;
}
