// Which spans become runs, and what each run says. Every case goes through both encodings.
import { beforeAll, describe, expect, test } from 'vitest';
import { range, useDeployment } from '../harness/vitest.js';
import { hex, resourceOf, runsOf, send, span } from './spans.js';

const deployment = useDeployment({ shared: true });
let admin, member;

beforeAll(async () => {
  admin = await deployment.operator.createWorkspace();
  member = await admin.createKey('app');
});

const [OK, ERROR] = [{ code: 1 }, { code: 2 }];
const parent = hex(8);
const server = (attributes, more = {}) => ({ kind: 'SERVER', name: 'GET', attributes, ...more });
const request = (code, attributes = {}, more = {}) =>
  server({ 'http.request.method': 'GET', 'http.response.status_code': code, ...attributes }, more);
const unrouted = (name, path) => request(200, { 'url.path': path }, { name });
const grpc = (code, kind = 'SERVER') => ({
  kind,
  attributes: { 'rpc.system': 'grpc', 'rpc.service': 'shop.Cart', 'rpc.method': 'Add', 'rpc.grpc.status_code': code },
});
const rpc = (system, code) =>
  server({ 'rpc.system.name': system, 'rpc.method': 'shop.Cart/Add', 'rpc.response.status_code': code });
const consumer = (attributes) => ({ kind: 'CONSUMER', attributes: { 'messaging.system': 'kafka', ...attributes } });
const chat = (attributes, more = {}) => ({
  parent,
  kind: 'CLIENT',
  attributes: { 'gen_ai.operation.name': 'chat', 'gen_ai.request.model': 'm-1', ...attributes },
  ...more,
});
const USAGE = { 'gen_ai.usage.input_tokens': 812, 'gen_ai.usage.output_tokens': 0 };
const TOKENS = { input_tokens: 812, output_tokens: 0 };
const agent = (kind) =>
  chat({ ...USAGE, 'gen_ai.operation.name': 'invoke_agent', 'gen_ai.agent.name': 'support' }, { kind });
const numbered = (prefix, count, value) => Object.fromEntries(range(1, count).map((n) => [prefix + n, value]));
const success = (code) => ({ status: 'success', code, error: undefined });
const failure = (code, error) => ({ status: 'error', code, error });

const CASES = {
  'a route, by the current names': [
    request(200, { 'http.route': '/users/:id' }, { name: 'GET /users/42' }),
    { name: 'GET /users/:id', kind: 'http', ...success('200') },
  ],
  'a route, by the old names': [
    server({ 'http.method': 'PUT', 'http.route': '/users/{id}', 'http.status_code': '503' }),
    { name: 'PUT /users/{id}', ...failure('503', 'HTTP 503') },
  ],
  'no route': [request(404), { name: 'GET (no route)', ...success('404') }],
  'a path for a name': [unrouted('GET /users/42', '/users/42'), { name: 'GET (no route)' }],
  'a path that looks like a pattern': [unrouted('GET /users/:me', '/users/:me'), { name: 'GET (no route)' }],
  'a pattern only in the name': [unrouted('GET /users/{id}', '/users/42'), { name: 'GET /users/{id}' }],
  "a name of the application's": [unrouted('checkout', '/pay'), { name: 'checkout' }],
  'an unknown method': [request(200, { 'http.request.method': '_OTHER', 'http.route': '/a' }), { name: 'HTTP /a' }],
  'a 500 with the status OK': [request(500, {}, { status: OK }), failure('500', 'HTTP 500')],
  'a 404 that is also the error.type': [request(404, { 'error.type': '404' }), success('404')],
  'a 404 from an exception': [request(404, {}, { exception: { 'exception.message': 'No user' } }), success('404')],
  'a 409 that the application calls an error': [
    request(409, {}, { status: { ...ERROR, message: 'Sold out' } }),
    failure('409', 'Sold out'),
  ],
  'a 200 that broke off': [request(200, { 'error.type': 'ECONNRESET' }), failure('ECONNRESET', 'ECONNRESET')],
  'a client that left': [request(499), { status: 'cancelled' }],
  "a client's 404": [
    request(404, {}, { kind: 'CLIENT', name: 'GET https://a.example/u/1' }),
    { name: 'GET', ...failure('404', 'HTTP 404') },
  ],

  'an exception': [
    { status: { ...ERROR, message: 'Failed' }, exception: { 'exception.message': 'No card', 'exception.type': 'E' } },
    failure(undefined, 'No card'),
  ],
  'an exception with no status': [{ exception: { 'exception.type': 'KeyError' } }, failure(undefined, 'KeyError')],
  'an exception that did not escape': [{ exception: { 'exception.escaped': 'False' } }, success(undefined)],
  'an exception beside the status OK': [{ status: OK, exception: {} }, success(undefined)],
  'the status ERROR alone': [{ status: ERROR }, failure(undefined, 'The span failed, and gave no message.')],
  'a status that OTLP does not have': [{ status: { code: 7 } }, { status: 'error' }],
  'an error.type that says nothing': [{ attributes: { 'error.type': '_OTHER' } }, { status: 'error', code: undefined }],

  'gRPC that works': [grpc(0), { name: 'shop.Cart/Add', kind: 'rpc', ...success('OK') }],
  "gRPC's NOT_FOUND at a server": [grpc(5), success('NOT_FOUND')],
  "gRPC's NOT_FOUND at a client": [grpc(5, 'CLIENT'), failure('NOT_FOUND', 'RPC NOT_FOUND')],
  "gRPC's CANCELLED": [grpc(1), { status: 'cancelled' }],
  "gRPC's INTERNAL in an HTTP 200": [request(200, grpc(13).attributes), failure('INTERNAL', 'RPC INTERNAL')],
  'gRPC by the current names': [rpc('grpc', 'UNAVAILABLE'), { name: 'shop.Cart/Add', status: 'error' }],
  "Connect's not_found": [rpc('connectrpc', 'not_found'), success('NOT_FOUND')],
  "JSON-RPC's own code": [rpc('jsonrpc', '5'), failure('5', 'RPC 5')],

  'a message': [
    consumer({ 'messaging.operation.name': 'process', 'messaging.destination.name': 'orders' }),
    { name: 'process orders', kind: 'messaging', labels: { service: 'shop', queue: 'orders' } },
  ],
  "a queue's template": [
    consumer({
      'messaging.operation': 'receive',
      'messaging.destination.name': 'user.42',
      'messaging.destination.template': 'user.{id}',
      'error.type': 'Timeout',
    }),
    { name: 'receive user.{id}', ...failure('Timeout', 'Timeout') },
  ],
  'a temporary queue': [
    consumer({
      'messaging.operation.type': 'process',
      'messaging.destination.name': 'amq.gen-x1',
      'messaging.destination.temporary': true,
    }),
    { name: 'process', labels: { service: 'shop' } },
  ],

  "a model's call": [
    chat({ ...USAGE, 'gen_ai.provider.name': 'acme', 'gen_ai.usage.cache_read.input_tokens': 800 }),
    {
      name: 'chat m-1',
      kind: 'model',
      status: 'success',
      measures: { ...TOKENS, cache_read_tokens: 800 },
      labels: { service: 'shop', model: 'm-1', provider: 'acme' },
    },
  ],
  'tokens by their old names': [
    { parent, attributes: { 'gen_ai.usage.prompt_tokens': 812, 'gen_ai.usage.completion_tokens': 0 } },
    { name: 'work', measures: TOKENS },
  ],
  'the finish reason error': [
    chat({ ...USAGE, 'gen_ai.response.finish_reasons': ['stop', 'error'] }, { status: OK }),
    { ...failure(undefined, 'The model finished with an error.'), measures: TOKENS },
  ],
  "a model's call that failed before any usage": [
    chat({ 'error.type': 'RateLimit' }),
    failure('RateLimit', 'RateLimit'),
  ],
  'an agent around its calls': [
    agent('INTERNAL'),
    { name: 'invoke_agent support', kind: 'agent', measures: undefined },
  ],
  'a remote agent': [agent('CLIENT'), { measures: TOKENS }],

  'a server within a trace': [{ parent, kind: 'SERVER' }, { name: 'work' }],
  'a consumer within a trace': [{ parent, kind: 'CONSUMER' }, { name: 'work' }],
  'a span that asks for it': [{ parent, attributes: { 'runfeed.run': true } }, { name: 'work' }],
  'a parent id of zeros': [{ parent: '0'.repeat(16) }, { name: 'work' }],
  'no name and no service': [
    { name: '', resource: resourceOf({}) },
    { name: '(no name)', labels: { service: 'unknown_service' } },
  ],
  "Runfeed's attributes, the span's before its resource's": [
    {
      attributes: { 'runfeed.key_name': 42, 'runfeed.label.plan': 'pro', 'runfeed.measure.cost_usd': 0.0031 },
      resource: resourceOf({
        'service.name': 'shop',
        'service.version': '1.2',
        'deployment.environment': 'prod',
        'runfeed.key_name': 'all',
        'runfeed.label.plan': 'free',
        'runfeed.label.beta': false,
        'runfeed.measure.cpus': '2',
      }),
    },
    {
      key_name: '42',
      visible_to: ['42'],
      labels: { service: 'shop', version: '1.2', environment: 'prod', plan: 'pro', beta: 'false' },
      measures: { cost_usd: 0.0031, cpus: 2 },
    },
  ],
  'a failure behind a long prompt and many attributes': [
    chat({ 'gen_ai.input.messages': '"é'.repeat(200_000), ...numbered('x', 3000, 1), ...USAGE, 'error.type': 'Cut' }),
    { ...failure('Cut', 'Cut'), measures: TOKENS },
  ],
  'an exception with a long stack': [
    { exception: { 'exception.stacktrace': 'at f\n'.repeat(9000), 'exception.message': 'Deep' } },
    failure(undefined, 'Deep'),
  ],
};

const NOT_SET = { key_name: 'admin', visible_to: ['admin'] };
const keyName = (value) => ({
  attributes: { 'runfeed.key_name': value },
  resource: resourceOf({ 'runfeed.key_name': 'all' }),
});
const sized = (count) => expect.toSatisfy((record) => Object.keys(record).length === count);
const CONTROL = '\u0001'.repeat(300);

/** Each is added to a span that failed. It has the fields that the run must have, and what the exporter is told. */
const ODD = {
  'a long name': [{ name: `${'n'.repeat(199)}😀` }, { name: `${'n'.repeat(199)}\uFFFD` }, /cut to 200/],
  'a long message': [{ status: { ...ERROR, message: 'e'.repeat(100_000) } }, { error: 'e'.repeat(2000) }, /to 2000/],
  'U+0000 and half a pair': [
    { name: 'a\0b', attributes: { 'error.type': 'c\0', 'runfeed.label.d': '\0\ud800' } },
    { name: 'a\uFFFDb', code: 'c\uFFFD', labels: { service: 'shop', d: expect.stringMatching(/^\uFFFD+$/) } },
  ],
  'labels that cannot be': [
    { attributes: { 'runfeed.label.list': [1], 'runfeed.label.': 'a', 'runfeed.label.__proto__': 'b' } },
    { labels: { service: 'shop' } },
    /label.\* was left out/,
  ],
  'a label with U+0000 in its name': [{ attributes: { 'runfeed.label.\0': 'a' } }, { labels: sized(1) }, /left out/],
  'too many labels, and then the type of the error': [
    { attributes: { ...numbered('runfeed.label.l', 5000, 'v'), 'error.type': 'Late' } },
    { labels: sized(65), code: 'Late' },
    /takes 64/,
  ],
  'measures that cannot be': [
    { attributes: { 'runfeed.measure.a b': 1, 'runfeed.measure.c': 'many', 'runfeed.measure.d': 1e300 } },
    { measures: undefined },
    /measure was left out/,
  ],
  'too many measures': [{ attributes: numbered('runfeed.measure.m', 17, 1) }, { measures: sized(16) }, /takes 16/],
  'a long key_name': [keyName('k'.repeat(201)), NOT_SET, /key_name was left out/],
  'a key_name with U+0000': [keyName('a\0'), NOT_SET, /key_name was left out/],
  'the key_name *': [keyName('*'), NOT_SET, /key_name was left out/],
  'attributes of the wrong type': [
    { attributes: { 'http.request.method': ['GET'], 'http.status_code': 'ok', 'error.type': [1] } },
    { name: 'work', code: undefined },
  ],
  'an end before the start': [{ end: Date.now() - 60_000 }, { duration_ms: undefined }, /no duration/],
  'times in the wrong unit': [
    { start: 1_800_000, end: 1_800_001 },
    { duration_ms: undefined, ended_at: expect.toSatisfy((time) => Date.now() - Date.parse(time) < 600_000) },
    /nanoseconds/,
  ],
  'a clock that is a day ahead': [
    { start: Date.now() + 86_400_000 },
    { duration_ms: 12.5, started_at: expect.toSatisfy((time) => Date.parse(time) <= Date.now()) },
    /clock/,
  ],
  'every field at its largest': [
    {
      status: { ...ERROR, message: CONTROL.repeat(10) },
      attributes: {
        ...numbered('runfeed.label.', 100, CONTROL),
        ...numbered(`runfeed.measure.${'m'.repeat(60)}`, 20, -1.2345678901234567e-100),
        ...Object.fromEntries(
          ['error.type', 'gen_ai.operation.name', 'gen_ai.request.model', 'gen_ai.system', 'messaging.destination'].map(
            (key) => [key, CONTROL],
          ),
        ),
        'runfeed.key_name': CONTROL.slice(100),
      },
      resource: resourceOf({ 'service.name': CONTROL, 'service.version': CONTROL, 'deployment.environment': CONTROL }),
    },
    { key_name: CONTROL.slice(100) },
    /4096 characters/,
  ],
};

describe.for(['protobuf', 'json'])('in %s', (encoding) => {
  const post = (spans, client = admin) => send(client, deployment, encoding, spans.map(span));

  async function recorded(given, client = admin) {
    const traceId = hex(16);
    const reply = await post([{ traceId, ...given }], client);
    expect(reply).toMatchObject({ status: 200, rejected: 0 });
    const runs = await runsOf(admin, { trace_id: traceId });
    expect(runs).toHaveLength(1);
    return { run: runs[0], message: reply.message };
  }

  function expectFields(run, expected) {
    expect(Object.fromEntries(Object.keys(expected).map((name) => [name, run[name]]))).toEqual(expected);
  }

  test('a run has the name, times and trace of its span, and none of its other attributes', async () => {
    const [start, spanId] = [Date.now() - 5000, hex(8)];
    const secrets = ['url.full', 'url.path', 'http.request.header.cookie', 'db.query.text', 'gen_ai.input.messages'];
    const attributes = Object.fromEntries(secrets.map((key) => [key, 'secret']));
    const { run, message } = await recorded({ start, spanId, attributes }, member);
    expect(message).toBeUndefined();
    expect((await admin.get(`/v1/runs/${run.run_id}`)).body).toMatchObject({
      source: 'otel',
      name: 'work',
      status: 'success',
      key_name: 'app',
      traceparent: expect.stringMatching(`^00-[\\da-f]{32}-${spanId}-01$`),
      labels: { service: 'shop' },
      started_at: new Date(start).toISOString(),
      duration_ms: 12.5,
      ended_at: new Date(start + 12).toISOString(),
    });
    expect(JSON.stringify(run)).not.toContain('secret');
  });

  test.for(Object.entries(CASES))('%s', async ([, [given, expected]]) => {
    const { run, message } = await recorded(given);
    expectFields(run, expected);
    expect(message).toBeUndefined();
  });

  test.for(Object.entries(ODD))('a failure is recorded despite %s', async ([, [given, expected, warning]]) => {
    const { run, message = '' } = await recorded({ status: ERROR, ...given });
    expectFields(run, { status: 'error', ...expected });
    expect(message).toMatch(warning ?? /^$/);
  });

  test("a member's key_name is left out, unless it is its own", async () => {
    const other = await recorded(keyName('victim'), member);
    expect(other).toMatchObject({ run: { key_name: 'app', visible_to: ['app'] } });
    expect(other.message).toMatch(/only an admin/);
    expect((await recorded(keyName('app'), member)).message).toBeUndefined();
  });

  test('other spans are passed over, and are not rejected', async () => {
    const traceId = hex(16);
    const tool = { 'gen_ai.operation.name': 'execute_tool' };
    const others = [
      { status: ERROR },
      { kind: 'PRODUCER' },
      request(500, {}, { kind: 'CLIENT' }),
      { attributes: { 'runfeed.run': false } },
      { attributes: tool, status: ERROR },
    ];
    const reply = await post(others.map((other) => ({ traceId, parent, ...other })));
    expect(reply).toMatchObject({ status: 200, rejected: 0, message: undefined });
    expect(await runsOf(admin, { trace_id: traceId })).toEqual([]);
  });

  test.for([
    [500, 'middleware', failure('500', 'Thrown')],
    [200, 'request_handler', failure(undefined, 'Thrown')],
    [200, 'middleware', success('200')],
    [404, 'request_handler', success('404')],
  ])('a request with a %s, whose %s has failed', async ([code, layer, expected]) => {
    const [traceId, spanId] = [hex(16), hex(8)];
    const child = { parent: spanId, status: { ...ERROR, message: 'Thrown' }, attributes: { 'express.type': layer } };
    await post([request(code, {}, { traceId, spanId }), { traceId, ...child }]);
    expectFields((await runsOf(admin, { trace_id: traceId }))[0], expected);
  });

  test('a span is recorded once, though it comes again, changed, at the same time or twice in a batch', async () => {
    const ids = { traceId: hex(16), spanId: hex(8) };
    const replies = await Promise.all(range(1, 4).map(() => post([ids, { ...ids, status: ERROR }, ids])));
    replies.push(
      await post([
        { ...ids, name: 'changed' },
        { traceId: ids.traceId, name: 'new' },
      ]),
    );
    for (const reply of replies) expect(reply).toMatchObject({ status: 200, rejected: 0 });
    expect(await runsOf(admin, { trace_id: ids.traceId })).toMatchObject([
      { name: 'work', status: 'error' },
      { name: 'new' },
    ]);
  });

  test("neither another key nor a client with the same span id keeps a server's span out", async () => {
    const ids = { traceId: hex(16), spanId: hex(8) };
    await post([{ ...ids, kind: 'SERVER' }], member);
    await post(['CLIENT', 'SERVER'].map((kind) => ({ ...ids, kind })));
    expect(await runsOf(admin, { trace_id: ids.traceId })).toHaveLength(3);
  });
});
