// OTLP/HTTP itself: encodings, replies, statuses and limits.
import { gzipSync } from 'node:zlib';
import { OTLPTraceExporter as JsonExporter } from '@opentelemetry/exporter-trace-otlp-http';
import { OTLPTraceExporter as ProtobufExporter } from '@opentelemetry/exporter-trace-otlp-proto';
import { beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { beginRequest, gzipBomb, MiB } from '../harness/hostile.js';
import { TcpProxy, waitFor } from '../harness/index.js';
import { range, useDeployment } from '../harness/vitest.js';
import { around, ENCODINGS, field, hex, named, resourceOf, runsOf, send, span } from './spans.js';

const deployment = useDeployment({ roles: [] });
let core, postgres, admin;

beforeAll(async () => {
  postgres = await TcpProxy.before(deployment.databaseUrl);
  core = await deployment.add('core', {
    DATABASE_URL: postgres.url,
    NODE_OPTIONS: '--max-old-space-size=256',
    RUNFEED_TEST_TIMERS: 'upload_progress=2000',
  });
  return () => postgres.close();
});
beforeEach(async () => void (admin = await deployment.operator.createWorkspace()));

const GZIP = { 'content-encoding': 'gzip' };
const namesOfRuns = async () => (await runsOf(admin)).map(({ name }) => name);
const refusals = async (code) => (await core.metric('runfeed_problems_total', { code })) || 0;

async function limitTo(writes_per_second) {
  const path = `/v1/workspaces/${admin.workspace}/limits`;
  expect((await deployment.operator.request('PUT', path, { body: { writes_per_second } })).status).toBe(200);
}

/** Exports as the SDK does, and gives 0 for a success. */
function exportWith(Exporter, spans, options = {}) {
  const headers = { Authorization: `Bearer ${admin.key.secret}` };
  const exporter = new Exporter({ url: `${core.url}/v1/traces`, headers, timeoutMillis: 60_000, ...options });
  onTestFinished(() => exporter.shutdown());
  return new Promise((resolve) => exporter.export(spans, ({ code, error }) => resolve(error ?? code)));
}

describe("OpenTelemetry's exporters", () => {
  const both = (name) =>
    Promise.all([ProtobufExporter, JsonExporter].map((each) => exportWith(each, [span({ name })])));

  test('are taken with gzip and without', async () => {
    for (const Exporter of [ProtobufExporter, JsonExporter]) {
      for (const compression of ['none', 'gzip'])
        expect(await exportWith(Exporter, [span({ name: compression })], { compression })).toBe(0);
    }
    expect(await namesOfRuns()).toEqual(['none', 'gzip', 'none', 'gzip']);
  });

  test('lose nothing while PostgreSQL is away', async () => {
    const before = await refusals('unavailable');
    postgres.refuse();
    onTestFinished(() => postgres.heal());
    const results = both('kept');
    await waitFor('both to be refused', async () => (await refusals('unavailable')) >= before + 2);
    postgres.heal();
    expect(await results).toEqual([0, 0]);
    expect(await namesOfRuns()).toEqual(['kept', 'kept']);
  });

  test("get a Collector's batch past the write rate whole, and then wait for the rate", async () => {
    await limitTo(2500);
    const batch = range(1, 8192).map(() => span());
    expect(await exportWith(ProtobufExporter, batch, { compression: 'gzip' })).toBe(0);
    // The commits take long enough to pay off some of the debt, so this sets what is left of it.
    const debt = `update runfeed.limits set paid_until = now() + interval '1s' where workspace_id = $1`;
    const before = await refusals('rate_limited');
    let later = 0;
    await waitFor('an export to meet the debt', async () => {
      await deployment.sql(debt, [admin.workspace]);
      expect(await both('later')).toEqual([0, 0]);
      later += 2;
      return (await refusals('rate_limited')) > before;
    });
    const counts = 'select count(*)::int as n from runfeed.runs where workspace_id = $1 group by name order by name';
    expect(await deployment.sql(counts, [admin.workspace])).toEqual([{ n: later }, { n: 8192 }]);
  });
});

test('a batch far beyond the write rate is charged as a whole', async () => {
  await limitTo(10);
  const batch = range(1, 1010).map(() => span());
  expect(await send(admin, deployment, 'protobuf', batch)).toMatchObject({ status: 200, rejected: 0 });
  const { status, headers, message } = await send(admin, deployment, 'protobuf', [span()]);
  expect([status, Number(headers['retry-after']) > 60, message]).toEqual([
    429,
    true,
    expect.stringMatching(/10 events/),
  ]);
  // It is now refused before its body is read.
  expect((await send(admin, deployment, 'json', 'no JSON')).status).toBe(429);
});

test('a batch whose later part fails is recorded once when it comes again', async () => {
  const batch = [...range(1, 1000).map(() => span()), span({ name: 'last' })];
  await deployment.sql(`
    create function disk_full() returns trigger language plpgsql as $$ begin raise sqlstate '53100'; end $$;
    create trigger disk_full before insert on runfeed.runs for each row when (new.name = 'last') execute function disk_full()`);
  expect(await send(admin, deployment, 'protobuf', batch)).toMatchObject({
    status: 503,
    headers: { 'retry-after': '1' },
  });
  await deployment.sql('drop function disk_full cascade');
  expect((await send(admin, deployment, 'protobuf', batch)).status).toBe(200);
  expect(await runsOf(admin)).toHaveLength(1001);
});

test('an upload that stalls gets 503, since an exporter would not retry a 408', async () => {
  const { outgoing, answer } = beginRequest(core, admin, 'POST', '/v1/traces', { 'content-length': 100 });
  outgoing.write('{');
  expect((await answer).status).toBe(503);
});

test('another content type is refused, and a request with no body succeeds', async () => {
  const reply = await send(admin, deployment, 'json', '{}', { 'content-type': 'application/grpc' });
  expect(reply).toMatchObject({ status: 400, message: expect.stringMatching(/x-protobuf or application\/json/) });
  expect(await admin.post('/v1/traces')).toMatchObject({ status: 200, body: {} });
});

test('JSON may spell ids, numbers and enums in any of their ways, and hold what is not known', async () => {
  const [traceId, start] = [hex(16), Date.now() - 1000];
  const attribute = (key, value) => ({ key: `runfeed.${key}`, value });
  const given = {
    traceId: traceId.toUpperCase(),
    spanId: 'ABCDEF0123456789',
    parentSpanId: hex(8),
    name: 'a "quoted" \\ } ] name',
    kind: 'SPAN_KIND_SERVER',
    startTimeUnixNano: `${start}000000`,
    endTimeUnixNano: (start + 20) * 1e6,
    status: { code: 'STATUS_CODE_ERROR', message: null },
    events: null,
    attributes: [
      attribute('key_name', { intValue: '9007199254740993' }),
      attribute('measure.a', { intValue: '7' }),
      attribute('measure.b', { doubleValue: '0.5' }),
      attribute('label.rounded', { intValue: 2 ** 60 }),
      null,
    ],
    later: { spans: [{}] },
  };
  const resource = { attributes: [{ key: 'service.name', value: { stringValue: 'shop' } }] };
  const scopeSpans = [{ scope: null, spans: [given], constructor: 1 }, { spans: null }];
  const body = { later: [1, '"]', { a: null }], resourceSpans: [{ scopeSpans, resource, flag: true }], last: -1.5e3 };
  const type = { 'content-type': 'Application/JSON; charset=utf-8' };
  expect(await send(admin, deployment, 'json', JSON.stringify(body, null, 2), type)).toMatchObject({
    status: 200,
    rejected: 0,
  });
  const [run, ...others] = await runsOf(admin);
  expect([run.labels, others]).toEqual([{ service: 'shop' }, []]);
  expect(run).toMatchObject({
    name: given.name,
    status: 'error',
    traceparent: `00-${traceId}-abcdef0123456789-01`,
    duration_ms: expect.closeTo(20),
    key_name: '9007199254740993',
    measures: { a: 7, b: 0.5 },
  });
});

test('protobuf keeps a 64-bit integer exact, and a span whose text is not UTF-8', async () => {
  const intValue = [0x18, 0x81, ...Array(6).fill(0x80), 0x10];
  const keyName = field(9, field(1, 'runfeed.key_name'), field(2, intValue));
  await send(admin, deployment, 'protobuf', around.protobuf(named.protobuf([0x61, 0xff], keyName)));
  expect(await runsOf(admin)).toMatchObject([{ name: 'a\uFFFD', key_name: '9007199254740993' }]);
});

const BROKEN_SPANS = {
  protobuf: [field(2, [0x2a, 0x7f]), named.protobuf('long', field(3, 'x'.repeat(20_000)), [0x2a, 0x7f])],
  json: ['{"name": NaN}', '7'],
};

const repeated = (bytes, size = 7 * MiB) => Buffer.alloc(size - (size % bytes.length), Buffer.from(bytes));
const listOf = (item) => `[${repeated(`${item},`)}${item}]`;
const nested = (depth, inner) => (depth === 0 ? inner : nested(depth - 1, field(5, field(1, inner))));

/** Each has the status that it must get. One that gets 200 holds a span that must be recorded. */
const COSTLY = {
  protobuf: {
    'millions of empty spans': [413, () => around.protobuf(repeated(field(2)))],
    'millions of empty resources': [413, () => repeated(field(1))],
    'millions of empty attributes': [413, () => around.protobuf(named.protobuf('a', repeated(field(9))))],
    'values nested deeply': [
      200,
      () => around.protobuf(named.protobuf('a', field(9, field(1, 'runfeed.label.a'), field(2, nested(3000, []))))),
    ],
  },
  json: {
    'millions of empty spans': [413, () => around.json(listOf('{}').slice(1, -1))],
    'millions of empty resources': [413, () => `{"resourceSpans":${listOf('{}')}}`],
    'millions of empty attributes': [413, () => around.json(named.json('a', `"attributes":${listOf('{}')}`))],
    'values nested deeply': [200, () => around.json(named.json('a', `"x":${'['.repeat(3e6)}${']'.repeat(3e6)}`))],
  },
};

describe.for(Object.keys(ENCODINGS))('in %s', (encoding) => {
  const post = (spans, headers = {}, client = admin) => send(client, deployment, encoding, spans, headers);
  const headers = { 'content-type': ENCODINGS[encoding].type };

  test('a full success has no partial success, also for an empty request', async () => {
    const empty = encoding === 'json' ? '{}' : '';
    for (const body of [[span()], [], empty, around[encoding]()]) {
      const reply = await post(body);
      expect([reply.status, reply.headers, String(reply.bytes)]).toMatchObject([200, headers, empty]);
    }
  });

  test('a refusal is a Status that names the cause', async () => {
    const reader = await admin.createKey('reader', { read_only: true });
    const whole = Buffer.from(around[encoding](named[encoding]('cut off')));
    const replies = [
      [await post([span()], {}, admin.withSecret('rfk_unknown')), 401, /unknown/],
      [await post([span()], {}, reader), 403, /read-only/],
      [await post([span()], {}, deployment.operator), 400, /workspace/],
      [await post(whole.subarray(0, -1)), 400, /Not an ExportTraceServiceRequest/],
      [await post(gzipSync(whole)), 400, /Not an ExportTraceServiceRequest/],
      [await post(whole, GZIP), 400, /Not valid gzip/],
      [await post(gzipBomb(), GZIP), 413, /8 MiB/],
    ];
    for (const [reply, status, cause] of replies) {
      expect(reply).toMatchObject({ status, headers, message: expect.stringMatching(cause) });
      expect(reply.headers).not.toHaveProperty('retry-after');
    }
    expect(await runsOf(admin)).toEqual([]);
  });

  test('a span with bad ids costs no other', async () => {
    const bad = [{ traceId: '0'.repeat(32) }, { traceId: hex(8) }, { spanId: '' }];
    const reply = await post([{ name: 'first' }, ...bad, { name: 'last' }].map(span));
    expect(reply).toMatchObject({ status: 200, headers, rejected: 3, message: expect.stringMatching(/trace id.*: 3/) });
    expect(await namesOfRuns()).toEqual(['first', 'last']);
  });

  test('nor does one that cannot be decoded', async () => {
    const reply = await post(
      around[encoding](named[encoding]('first'), ...BROKEN_SPANS[encoding], named[encoding]('last')),
    );
    expect(reply).toMatchObject({ status: 200, rejected: 2, message: expect.stringMatching(/be decoded: 2/) });
    expect(await namesOfRuns()).toEqual(['first', 'last']);
  });

  test('each span has the labels of its own resource', async () => {
    await post(['a', 'b'].map((name) => span({ resource: resourceOf({ 'service.name': name }) })));
    expect((await runsOf(admin)).map(({ labels }) => labels.service)).toEqual(['a', 'b']);
  });

  test.for(Object.entries(COSTLY[encoding]))('%s fit a small heap, twice at once', async ([, [status, make]]) => {
    const body = gzipSync(make(), { level: 1 });
    const replies = await Promise.all([post(body, GZIP), post(body, GZIP)]);
    expect(replies.map((reply) => reply.status)).toEqual([status, status]);
    expect(await namesOfRuns()).toEqual(status === 200 ? ['a'] : []);
  });
});
