import { exchange } from '../../harness/http.js';
import { encode, ENCODINGS, hex, span } from '../../otel/spans.js';
import { cpuSecondsOfEach } from '../cpu.js';
import { alternate } from '../rounds.js';
import { pidsOf, times, withRunfeed } from '../runfeed.js';
import { figure } from '../table.js';
import { IN_BATCHES } from './ingest.js';

const BATCH = IN_BATCHES.body.length;
const BATCHES = 100;
const [PLAIN_RUN] = IN_BATCHES.body;

/** What Node's HTTP instrumentation gives a request. */
const ATTRIBUTES = {
  'http.request.method': 'GET',
  'http.route': '/orders/:id',
  'http.response.status_code': 200,
  'url.scheme': 'https',
  'url.path': '/orders/1042',
  'server.address': 'shop.example.com',
  'server.port': 443,
  'client.address': '203.0.113.7',
  'network.peer.address': '10.0.3.17',
  'network.peer.port': 51234,
  'network.protocol.version': '1.1',
  'user_agent.original': 'Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0',
};

const batchOf = (make) => Array.from({ length: BATCH }, make);

const asSpans = (encoding) => ({
  path: '/v1/traces',
  type: ENCODINGS[encoding].type,
  body: () =>
    encode(
      encoding,
      batchOf(() => span({ kind: 'SERVER', name: 'GET /orders/:id', attributes: ATTRIBUTES })),
    ),
});

const asRuns = (make) => ({ path: '/v1/runs', type: 'application/json', body: () => JSON.stringify(batchOf(make)) });

/** The run that such a span becomes, with a key that makes it as safe to send again. */
const sameRun = () => ({
  source: 'otel',
  name: 'GET /orders/:id',
  kind: 'http',
  status: 'success',
  code: '200',
  started_at: new Date().toISOString(),
  duration_ms: 12.5,
  traceparent: `00-${hex(16)}-${hex(8)}-01`,
  labels: { service: 'shop' },
  idempotency_key: hex(24),
});

/** The bodies are made first. The clock stops when a stream has been sent an event that follows the last batch. */
async function measure(deployment, admin, { path, type, body }) {
  const bodies = Array.from({ length: BATCHES }, body);
  const [url, headers] = [
    deployment.all('core')[0].url + path,
    { 'x-api-key': admin.key.secret, 'content-type': type },
  ];
  const head = await admin.head();
  const stream = await admin.stream({ name: 'last' });
  const pids = pidsOf(deployment);
  const [cpuBefore, start] = [cpuSecondsOfEach(pids), performance.now()];

  const post = (index) => exchange(url, { method: 'POST', headers, body: bodies[index] });
  const replies = await times(BATCHES, post, IN_BATCHES.publishers);
  const { seq } = await admin.emit({ name: 'last' });
  await stream.reach(seq, { intervalMs: 2 });

  const [seconds, runs] = [(performance.now() - start) / 1000, BATCHES * BATCH];
  const spent = cpuSecondsOfEach(pids).map((after, index) => ((after - cpuBefore[index]) * 1e6) / runs);
  stream.drop();
  return {
    per_second: runs / seconds,
    cpu_us: spent.reduce((sum, each) => sum + each),
    core_us: spent[pids.indexOf(deployment.all('core')[0].pid)],
    postgres_us: spent[pids.indexOf(deployment.ownPostgres.pid)],
    whole: replies.every(({ status }) => status < 300) && seq === head + runs + 1,
  };
}

export function spans() {
  return withRunfeed(async (deployment) => {
    const admin = await deployment.operator.createWorkspace();
    const { plain, same, protobuf, json } = await alternate({
      plain: () =>
        measure(
          deployment,
          admin,
          asRuns(() => PLAIN_RUN),
        ),
      same: () => measure(deployment, admin, asRuns(sameRun)),
      protobuf: () => measure(deployment, admin, asSpans('protobuf')),
      json: () => measure(deployment, admin, asSpans('json')),
    });
    const cpuOf = ({ core_us, postgres_us }) => `core ${figure(core_us)}, PostgreSQL ${figure(postgres_us)}`;
    const row = (title, ours, against, theirs, atLeast) => ({
      title,
      unit: 'runs/s',
      ours: ours.per_second,
      against,
      theirs: theirs.per_second,
      atLeast,
      whole: ours.whole && theirs.whole,
      cpu: [ours.cpu_us, theirs.cpu_us],
      note: `µs a run: ${cpuOf(ours)}, against ${cpuOf(theirs)}`,
    });
    return [
      row('Spans that become runs, in protobuf', protobuf, 'Batched ingest', plain, 0.7),
      row('… against the same runs', protobuf, 'Those in batches', same, 0.7),
      row('… in JSON', json, 'Those in batches', same),
    ];
  });
}
