import { cpus, totalmem } from 'node:os';
import { scratchDir } from '../harness/index.js';
import { Generator } from './generator.js';
import { requireNchan } from './nchan.js';
import { alerts } from './scenarios/alerts.js';
import { backlog } from './scenarios/backlog.js';
import { billing, measures } from './scenarios/billing.js';
import { cancel } from './scenarios/cancel.js';
import { clickhouseDisk, clickhouseIngest, clickhouseLevelling, clickhouseSearch } from './scenarios/clickhouse.js';
import { consumer } from './scenarios/consumer.js';
import { deltas } from './scenarios/deltas.js';
import { broadcast, burst } from './scenarios/fan-out.js';
import { filtered } from './scenarios/filtered.js';
import { flood } from './scenarios/flood.js';
import { growth } from './scenarios/growth.js';
import { search } from './scenarios/history.js';
import { hostile } from './scenarios/hostile.js';
import { idle } from './scenarios/idle.js';
import { batches, ingest } from './scenarios/ingest.js';
import { latency } from './scenarios/latency.js';
import { memory } from './scenarios/memory.js';
import { plugin } from './scenarios/plugin.js';
import { quietWebhooks } from './scenarios/quiet-webhooks.js';
import { results } from './scenarios/results.js';
import { spans } from './scenarios/spans.js';
import { levelling, storage } from './scenarios/storage.js';
import { storm } from './scenarios/storm.js';
import { heldSnapshot, scale, tenants } from './scenarios/tenants.js';
import { batchedWebhook } from './scenarios/webhook-batches.js';
import { webhooks } from './scenarios/webhooks.js';
import { formatRow, HEADER } from './table.js';

const SCENARIOS = {
  broadcast,
  burst,
  tenants,
  'held-snapshot': heldSnapshot,
  scale,
  backlog,
  filtered,
  idle,
  memory,
  latency,
  cancel,
  ingest,
  batches,
  spans,
  storm,
  flood,
  hostile,
  deltas,
  webhooks,
  'batched-webhook': batchedWebhook,
  'quiet-webhooks': quietWebhooks,
  consumer,
  alerts,
  plugin,
  results,
  growth,
  search,
  billing,
  measures,
  storage,
  levelling: () => levelling(),
  'clickhouse-disk': clickhouseDisk,
  'clickhouse-ingest': clickhouseIngest,
  'clickhouse-search': clickhouseSearch,
  'clickhouse-levelling': clickhouseLevelling,
};

const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(SCENARIOS);
if (!names.every((name) => name in SCENARIOS)) {
  console.error(`Usage: npm run bench -- [${Object.keys(SCENARIOS).join('] [')}]`);
  process.exit(2);
}
requireNchan();
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(130));

const dir = await scratchDir();
try {
  const generator = new Generator(dir.path);
  console.log(
    `${cpus().length} × ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version}\n`,
  );
  console.log(HEADER);
  for (const name of names) {
    for (const row of await SCENARIOS[name](generator)) {
      console.log(formatRow(row));
      if (!row.whole) process.exitCode = 1;
    }
  }
} finally {
  await dir.remove();
}
