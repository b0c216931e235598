import { readFileSync } from 'node:fs';
import { createDatabase, scratchDir, sql, waitFor } from '../../harness/index.js';
import { BUCKET, startS3 } from '../../harness/s3.js';
import { alternate } from '../rounds.js';
import { withRunfeed } from '../runfeed.js';
import { figure } from '../table.js';

const [SMALL, LARGE] = [100_000, 1_000_000];

const ORDERS = `create table orders as select n::bigint as id, 'customer-' || n % 1000 as customer, (n % 9973 / 100.0)::numeric(8, 2) as total,
  timestamptz '2026-01-01' + n * interval '1.5 s' as placed_at, md5(n::text) || md5((-n)::text) as note from generate_series(1, ${LARGE}) n`;

export const peakMegabytes = ({ pid }) =>
  Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) / 1000;

/** Each gives its run, once that is over. */
function entryPointsOf(admin, core) {
  const exportTo = (destination) => async (rows) => {
    const schedule = { cron: '0 0 29 2 *', format: 'csv', destination };
    await admin.post('/v1/exports', { name: 'orders', query: 'orders', params: { rows }, ...schedule });
    const { run_id } = (await admin.post('/v1/exports/orders/run')).body;
    const isOver = ({ status, body }) => status === 200 && body;
    return waitFor('the export', () => admin.get(`/v1/runs/${run_id}`).then(isOver), {
      timeoutMs: 120_000,
      intervalMs: 100,
    });
  };
  const download = async (rows) => {
    const response = await fetch(`${core.url}/q/orders?rows=${rows}`, { headers: { 'x-api-key': admin.key.secret } });
    await response.body.pipeTo(new WritableStream());
    return (await admin.get(`/v1/runs/${response.headers.get('runfeed-run-id')}`)).body;
  };
  return [
    ['as JSON by REST', 'core', download],
    ['exported to a file', 'worker', exportTo('out/orders.csv')],
    ['exported to S3', 'worker', exportTo(`s3://${BUCKET}/out/orders.csv`)],
  ];
}

async function measure(deployment) {
  const { url } = await createDatabase(deployment.databaseUrl);
  await sql(url, ORDERS);
  const admin = await deployment.operator.createWorkspace();
  const operator = deployment.operator.in(admin.workspace);
  await operator.post('/v1/connections', { name: 'shop', url, allow_superuser: true });
  await operator.request('PUT', '/v1/destinations', { body: { destinations: ['out', `s3://${BUCKET}/out`] } });
  const query = {
    sql: 'select * from orders limit :rows',
    params: { rows: { type: 'integer' } },
    timeout_seconds: 120,
  };
  await admin.post('/v1/queries', { name: 'orders', connection: 'shop', ...query });

  const rows = [];
  for (const [entryPoint, role, run] of entryPointsOf(admin, deployment.all('core')[0])) {
    const round = async (count) => {
      const service = await deployment.all(role)[0].restart();
      const { status, rows, duration_ms } = await run(count);
      return { megabytes: peakMegabytes(service), duration_ms, whole: status === 'success' && rows === count };
    };
    const { small, large } = await alternate({ small: () => round(SMALL), large: () => round(LARGE) });
    rows.push({
      title: `A million rows ${entryPoint}: peak memory`,
      unit: 'MB',
      ours: large.megabytes,
      against: '100,000',
      theirs: small.megabytes,
      atMost: 1.2,
      whole: small.whole && large.whole,
      note: `${figure((LARGE * 1000) / large.duration_ms)} rows/s`,
    });
  }
  return rows;
}

/** The peak resident memory of a new process that runs one query. */
export async function results() {
  const [s3, folder] = [await startS3(), await scratchDir()];
  try {
    return await withRunfeed(measure, {}, { ...s3.env, RUNFEED_EXPORT_DIR: folder.path });
  } finally {
    await Promise.all([s3.remove(), folder.remove()]);
  }
}
