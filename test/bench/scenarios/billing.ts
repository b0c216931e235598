import { createHash } from 'node:crypto';
import { Pool } from '#postgres';
import { WHOLE_LOG } from '#protocol';
import { readStats } from '../../../libs/history/src/postgres/read-stats.js';
import { LIMIT_READ } from '../../../libs/postgres/src/database.js';
import { scratchDir, waitFor } from '../../harness/index.js';
import { alternate } from '../rounds.js';
import { times, withRunfeed } from '../runfeed.js';
import { figure } from '../table.js';
import { followed, FOR_READS, LARGE, runNumber, SMALL, time } from './history.js';
import { peakMegabytes } from './results.js';
import { ingestRound, withWorkspaceOf } from './storage.js';

const DAY_MS = 86_400_000;
const BATCH = 1000;
const NAMES = 50_000;
const REASONS = ['Timeout after', 'No order', 'Deadlock on row', 'Quota is', 'Bad line'];
const PARTS = ['import', 'report', 'sync', 'mail'];

const measuresOf = (n) => ({ tokens: n % 977, cost_usd: (n % 313) / 10_000 });

/** Each of 50 subjects has each of 50 titles, and 2% of the runs fail, with one of 20 causes. */
function billedRun(n) {
  const hash = createHash('md5').update(String(n)).digest();
  const [subject, title, failure] = [0, 4, 8].map((at) => hash.readUInt32LE(at));
  const fails = failure % 1000 < 20;
  return {
    ...runNumber(n),
    status: fails ? 'error' : 'success',
    code: undefined,
    error: fails ? `${PARTS[failure % 4]}: ${REASONS[failure % 5]} ${n}` : undefined,
    name: `report-${title % 50}`,
    key_name: `partner-${subject % 50}`,
    measures: measuresOf(n),
  };
}

/** Records runs that end evenly over a time, and waits until they are folded. */
async function fill(deployment, admin, count, [since, length], runOf) {
  const run = (n) => ({ ...runOf(n), ended_at: new Date(since + (n * length) / count).toISOString() });
  await times(
    count / BATCH,
    (batch) => admin.record(Array.from({ length: BATCH }, (_, n) => run(batch * BATCH + n))),
    2,
  );
  await followed(deployment, 1, 900_000);
  await deployment.sql('vacuum analyze');
}

async function monthOf(deployment, count) {
  const admin = await deployment.operator.createWorkspace();
  await fill(deployment, admin, count, [Date.now() - 30 * DAY_MS, 30 * DAY_MS], billedRun);
  return { deployment, count, admin, member: await admin.createKey('partner-7') };
}

const QUESTIONS = {
  'a month by subject and title, with two sums': [
    'admin',
    { group_by: 'subject,title', sum: 'measure.tokens,measure.cost_usd' },
    1,
  ],
  "a member's month by title": ['member', { group_by: 'title' }, 0.02],
  'the top causes of a month': ['admin', { status: 'error', group_by: 'cause' }, 0.02],
};

function questionsOf(site) {
  const ask =
    ([who, query, share]) =>
    async () => {
      const { body } = await site[who].get('/v1/stats', { since: '-30d', ...query });
      return Math.abs(body.total.count / (share * site.count) - 1) < 0.1 && body.groups.length >= 20;
    };
  return Object.fromEntries(Object.entries(QUESTIONS).map(([title, question]) => [title, ask(question)]));
}

/** Each round starts a new process, which exports every run. */
const EXPORTS = {
  async downloaded({ deployment, admin, count }) {
    const core = await deployment.all('core')[0].restart();
    const response = await fetch(`${core.url}/v1/runs/export?source=rest`, {
      headers: { 'x-api-key': admin.key.secret },
    });
    let lines = 0;
    for await (const chunk of response.body) for (let at = -1; (at = chunk.indexOf(10, at + 1)) !== -1;) lines++;
    return { service: core, whole: lines === count };
  },
  async 'exported to a file'({ deployment, admin, count }) {
    const worker = await deployment.all('worker')[0].restart();
    await deployment.operator
      .in(admin.workspace)
      .request('PUT', '/v1/destinations', { body: { destinations: ['out'] } });
    const schedule = { cron: '0 0 29 2 *', format: 'csv', destination: 'out/' };
    await admin.post('/v1/exports', { name: 'all', runs: { filter: { source: ['rest'] } }, ...schedule });
    const { run_id } = (await admin.post('/v1/exports/all/run')).body;
    const isOver = ({ status, body }) => status === 200 && body;
    const { rows } = await waitFor('the export', () => admin.get(`/v1/runs/${run_id}`).then(isOver), {
      timeoutMs: 600_000,
      intervalMs: 100,
    });
    await admin.delete('/v1/exports/all');
    return { service: worker, whole: rows === count };
  },
};

async function exportRow([how, run], few, many) {
  const round = async (site) => {
    const startedAt = performance.now();
    const { service, whole } = await run(site);
    return { megabytes: peakMegabytes(service), rate: (1000 * site.count) / (performance.now() - startedAt), whole };
  };
  const { small, large } = await alternate({ small: () => round(few), large: () => round(many) });
  return {
    title: `2 million runs ${how}: peak memory`,
    unit: 'MB',
    ours: large.megabytes,
    against: '200,000',
    theirs: small.megabytes,
    atMost: 1.2,
    whole: small.whole && large.whole,
    note: `${figure(large.rate)} runs/s`,
  };
}

async function pagesOf(db, question) {
  let pages = 0;
  const query = async (sql, values) => {
    const [row] = await db.query(`explain (analyze, buffers, format json) ${sql}`, values, { first: LIMIT_READ });
    const [{ Plan: plan }] = row['QUERY PLAN'];
    pages += plan['Shared Hit Blocks'] + plan['Shared Read Blocks'];
    return db.query(sql, values, { first: LIMIT_READ });
  };
  await readStats({ query }, question);
  return pages;
}

/** The row is for the question whose pages grow the most. */
async function namesRow({ deployment, admin, count }) {
  const [db, until] = [new Pool(deployment.databaseUrl, 1, 60_000), Date.now()];
  const week = { workspaceId: admin.workspace, view: WHOLE_LOG, since: until - 7 * DAY_MS, until, limit: 100 };
  const fields = ['source', 'code', 'cause', 'subject'];
  const measure = () => times(fields.length, (n) => pagesOf(db, { ...week, groupBy: [fields[n]] }), 1);
  const before = await measure();
  const day = (Math.floor(until / DAY_MS) - 3) * DAY_MS;
  await fill(deployment, admin, NAMES, [day, DAY_MS], (n) => ({ ...billedRun(n), name: `order-${n}` }));
  const after = await measure();
  await db.end();
  const ratios = fields.map((_, n) => after[n] / before[n]);
  const worst = ratios.indexOf(Math.max(...ratios));
  return {
    title: `Of ${figure(count)} runs: a week by ${fields[worst]}, after a day of 50,000 names`,
    unit: 'pages',
    ours: after[worst],
    against: 'Before',
    theirs: before[worst],
    atMost: 2,
    whole: true,
    note: `By ${fields.map((field, n) => `${field} ${ratios[n].toFixed(2)}`).join(', ')}`,
  };
}

async function measureBoth(first, second) {
  const [few, many] = [await monthOf(first, SMALL), await monthOf(second, LARGE)];
  const { small, large } = await alternate({
    small: () => time(questionsOf(few), 9),
    large: () => time(questionsOf(many), 9),
  });
  const rows = Object.keys(QUESTIONS).map((title) => ({
    title: `Of 2 million runs: ${title}`,
    unit: 'ms',
    ours: large[title],
    against: '200,000',
    theirs: small[title],
    atMost: 3,
    whole: small.whole && large.whole,
  }));
  const [{ bytes }] = await second.sql(`select pg_total_relation_size('runfeed.rollups')::float8 as bytes`);
  rows[0].note = `The rollups take ${figure(bytes / LARGE)} B a run`;
  for (const way of Object.entries(EXPORTS)) rows.push(await exportRow(way, few, many));
  return [...rows, await namesRow(few), await namesRow(many)];
}

export async function billing() {
  const folder = await scratchDir();
  const withSite = (use) => withRunfeed(use, FOR_READS, { RUNFEED_EXPORT_DIR: folder.path });
  try {
    return await withSite((first) => withSite((second) => measureBoth(first, second)));
  } finally {
    await folder.remove();
  }
}

export function measures() {
  const withMeasures = (n) => ({ ...runNumber(n), measures: measuresOf(n) });
  return withWorkspaceOf(undefined, (...first) =>
    withWorkspaceOf(undefined, async (...second) => {
      const { ours, none } = await alternate({
        ours: () => ingestRound(...first, withMeasures),
        none: () => ingestRound(...second),
      });
      const cpu = (name) => `${figure(ours[name])} against ${figure(none[name])}`;
      return [
        {
          title: 'Batched ingest with two measures',
          unit: 'runs/s',
          ours: ours.rate,
          against: 'With none',
          theirs: none.rate,
          atLeast: 0.9,
          whole: ours.whole && none.whole,
          note: `µs a run: PostgreSQL ${cpu('postgres')}, the roles ${cpu('node')}`,
        },
      ];
    }),
  );
}
