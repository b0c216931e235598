import { randomUUID } from 'node:crypto';
import { beforeEach, describe, expect, test } from 'vitest';
import { expectProblem, range, seqs, useDeployment, watch } from '../harness/vitest.js';

const UUID = expect.stringMatching(/^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/);
const UTC = expect.stringMatching(/^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$/);
/** The workspace and its two keys took seq 1 to 3. */
const HEAD = 3;

const deployment = useDeployment({ shared: true });
let admin, member;

beforeEach(async () => {
  admin = await deployment.operator.createWorkspace();
  member = await admin.createKey('app');
});

describe('runs', () => {
  test('a query run is answered, stored, paged and streamed as one envelope', async () => {
    const stream = await watch(member);
    const fields = {
      source: 'mcp',
      name: 'nightly',
      kind: 'saved',
      query: 'orders_by_customer',
      version: 3,
      connection_name: 'shop',
      thread_id: 'thread-1',
      labels: { region: 'eu' },
    };
    const entry = { status: 'error', rows: 38, duration_ms: 12, error: 'timed out', code: 'timeout' };
    const envelope = await member.record({ ...fields, ...entry, started_at: '2026-01-02T03:04:05.678+02:00' });

    expect(envelope).toEqual({
      seq: HEAD + 1,
      id: UUID,
      ts: UTC,
      workspace_id: admin.workspace,
      actor: 'app',
      visible_to: ['app'],
      run_id: UUID,
      type: 'query.run',
      ...fields,
      entry: { ...entry, started_at: '2026-01-02T01:04:05.678Z', key_name: 'app' },
    });
    expect((await deployment.committed(admin.workspace)).at(-1)).toEqual(envelope);
    expect(await member.readLog()).toEqual([envelope]);
    expect(await stream.reach(envelope.seq)).toEqual([envelope]);
    expect((await member.get(`/v1/runs/${envelope.run_id}`)).body).toMatchObject({
      ...fields,
      ...envelope.entry,
      id: envelope.run_id,
      workspace_id: admin.workspace,
      seq: envelope.seq,
    });
  });

  test('a status is enough, and null means absent', async () => {
    const nulls = { source: null, query: null, rows: null, labels: null, thread_id: null, visible_to: null };
    expect(await member.record({ status: 'cancelled', ...nulls, started_at: null, idempotency_key: null })).toEqual({
      seq: HEAD + 1,
      id: UUID,
      ts: UTC,
      workspace_id: admin.workspace,
      actor: 'app',
      visible_to: ['app'],
      run_id: UUID,
      type: 'run.finished',
      source: 'rest',
      entry: { status: 'cancelled', key_name: 'app' },
    });
  });

  test('a query or a connection makes it query.run', async () => {
    const runs = [{ query: 'q' }, { connection_name: 'c' }, { kind: 'k', name: 'n', source: 'my-cron' }];
    const envelopes = await member.record(runs.map((run) => ({ status: 'success', ...run })));
    expect(envelopes.map((envelope) => envelope.type)).toEqual(['query.run', 'query.run', 'run.finished']);
  });

  test('any text survives in an error and in a label', async () => {
    const text = 'nul \u0000, lone \ud800, "quoted" \\u0000,\nnext line 😀';
    const envelope = await member.record({ status: 'error', error: text, labels: { note: text } });

    expect(envelope).toMatchObject({ entry: { error: text }, labels: { note: text } });
    expect(await member.readLog({ status: 'error' })).toEqual([envelope]);
    expect(await member.list('runs', { status: 'error' })).toMatchObject([{ error: text, labels: { note: text } }]);
  });
});

describe('events', () => {
  test('an app event and a change event', async () => {
    const common = { id: UUID, ts: UTC, workspace_id: admin.workspace, actor: 'app', visible_to: ['app'] };
    const app = { name: 'order.paid', data: { total: 5 }, thread_id: 't' };
    const change = { type: 'change', resource: 'order', resource_id: '17' };

    expect(await member.emit([app, change])).toEqual([
      { ...common, ...app, seq: HEAD + 1, type: 'app' },
      { ...common, ...change, seq: HEAD + 2 },
    ]);
  });

  test("an event takes its run's thread and visibility, unless an admin says otherwise", async () => {
    const { run_id } = await admin.record({ status: 'success', thread_id: 't', visible_to: ['app', 'other'] });

    const inherited = { run_id, thread_id: 't', visible_to: ['app', 'other'] };
    expect(await member.emit({ name: 'x', run_id })).toMatchObject(inherited);
    expect(await admin.emit({ name: 'x', run_id })).toMatchObject(inherited);
    expect(await admin.emit({ name: 'x', run_id, visible_to: [] })).toMatchObject({ ...inherited, visible_to: [] });
  });

  test('an event cannot name a run that is unknown, hidden or in another workspace', async () => {
    const hidden = await admin.record();
    const foreign = await (
      await deployment.operator.createWorkspace()
    ).record({ status: 'success', visible_to: ['*'] });

    for (const run_id of [randomUUID(), hidden.run_id, foreign.run_id]) {
      expectProblem(await member.post('/v1/events', [{ name: 'fine' }, { name: 'x', run_id }]), 404, 'not_found');
    }
    expect(await admin.head()).toBe(hidden.seq);
  });

  test.for([
    ['64-bit integers', '[9223372036854775807,-9223372036854775808,9007199254740993]'],
    ['long decimals and huge exponents', '[0.1234567890123456789012345,1e400]'],
    ['NUL', '{"a\\u0000":"b\\u0000"}'],
    ['lone surrogates', '["\\ud800","\\udc00x"]'],
    ['line breaks that would end a frame', '"a\\n\\ndata: b\\r\\nid: 9"'],
    ['characters beyond ASCII', '"é😀\u2028"'],
    ["names of the envelope's own fields", '{"seq":1,"visible_to":["*"],"data":{"position":2}}'],
    ['names that JavaScript treats specially', '{"__proto__":{"a":1},"constructor":{"prototype":1}}'],
    ['null', 'null'],
    ['false', 'false'],
    ['64 levels', nested(64)],
  ])('data reads back as written: %s', async ([, json]) => {
    const live = await watch(member);
    const reply = await member.request('POST', '/v1/events', { raw: `{"name":"x","data":${json}}` });
    expect(reply.status, reply.text).toBe(201);
    const replay = await watch(admin, { after_seq: HEAD });
    await Promise.all([live.reach(HEAD + 1), replay.reach(HEAD + 1)]);

    const frames = [live, replay].map((stream) => stream.frames.find((frame) => frame.data).data);
    const page = await member.get('/v1/events', { name: 'x' });
    for (const text of [reply.text, page.text]) expect(text).toContain(`"data":${json}`);
    for (const text of frames) expect(text).toContain(`"data":${json.replace('\u2028', '\\u2028')}`);
  });

  test('a body laid out over several lines is still one frame', async () => {
    const stream = await watch(member);
    const raw = '{\r\n "name": "x",\n\n "data": {\n\n  "a b": [1,\r2]\n }\n}\n';
    await member.request('POST', '/v1/events', { raw });

    expect(await stream.reach(HEAD + 1)).toMatchObject([{ data: { 'a b': [1, 2] } }]);
    expect(stream.frames.at(-1)).toEqual({ id: String(HEAD + 1), data: expect.not.stringMatching(/[\r\n]/) });
  });
});

describe('visibility', () => {
  test("defaults to the run's key_name, else the writing key, else nobody", async () => {
    const operator = deployment.operator.in(admin.workspace);
    const onBehalf = { status: 'success', key_name: 'user:42' };

    expect(await admin.record()).toMatchObject({ actor: 'admin', visible_to: ['admin'] });
    expect(await admin.record(onBehalf)).toMatchObject({ visible_to: ['user:42'], entry: { key_name: 'user:42' } });
    expect(await admin.record({ ...onBehalf, visible_to: ['*'] })).toMatchObject({ visible_to: ['*'] });
    expect(await operator.record()).toMatchObject({ actor: '_system/operator', visible_to: [] });
    expect(await operator.record(onBehalf)).toMatchObject({ visible_to: ['user:42'] });
  });

  test('a member may not choose another audience or subject', async () => {
    for (const fields of [{ visible_to: ['*'] }, { visible_to: [] }, { visible_to: ['app', 'b'] }, { key_name: 'b' }]) {
      expectProblem(await member.post('/v1/runs', { status: 'success', ...fields }), 403, 'forbidden');
    }
    expectProblem(await member.post('/v1/events', [{ name: 'x' }, { name: 'x', visible_to: ['*'] }]), 403, 'forbidden');
    expect((await member.record({ status: 'success', key_name: 'app', visible_to: ['app'] })).seq).toBe(HEAD + 1);
  });
});

describe('batches', () => {
  test('1,000 runs take consecutive seqs in the order sent', async () => {
    const envelopes = await member.record(range(1, 1000).map((rows) => ({ status: 'success', rows })));
    expect(seqs(envelopes)).toEqual(range(HEAD + 1, HEAD + 1000));
    expect(envelopes.map((envelope) => envelope.entry.rows)).toEqual(range(1, 1000));
    expect(await member.list('runs', { limit: 1000 })).toHaveLength(1000);
  });

  test('an array of one is answered with an array', async () => {
    expect(await member.emit([{ name: 'x' }])).toMatchObject([{ name: 'x' }]);
  });

  test('one bad item refuses the whole batch, and each is named', async () => {
    const reply = await member.post('/v1/runs', [
      { status: 'success' },
      { status: 'no' },
      { status: 'error', rows: 'x' },
    ]);
    expect(expectProblem(reply, 400, 'validation_failed').errors).toEqual([
      { index: 1, field: 'status', detail: expect.any(String) },
      { index: 2, field: 'rows', detail: expect.any(String) },
    ]);
    expect(await admin.head()).toBe(HEAD);
    expect(await admin.list('runs')).toEqual([]);
  });

  test('concurrent batches do not interleave, and refused ones among them harm none', async () => {
    await member.emit({ name: 'first', idempotency_key: 'taken' });
    const batch = (n) => [{ name: `a${n}` }, { name: `b${n}`, idempotency_key: n % 3 === 0 ? 'taken' : undefined }];
    const replies = await Promise.all(range(1, 60).map((n) => member.post('/v1/events', batch(n))));

    expect(replies.map((reply) => reply.status)).toEqual(range(1, 60).map((n) => (n % 3 === 0 ? 409 : 201)));
    const pairs = replies.filter((reply) => reply.status === 201).map((reply) => reply.body);
    for (const [a, b] of pairs) expect(b.seq).toBe(a.seq + 1);
    const answered = pairs.flat().sort((a, b) => a.seq - b.seq);
    expect(seqs(answered)).toEqual(range(HEAD + 2, HEAD + 81));
    expect(await member.readLog({ after_seq: HEAD + 1 })).toEqual(answered);
  });
});

describe('idempotency', () => {
  const run = { status: 'success', rows: 1, idempotency_key: 'once' };

  test('a repeat, in any batch, gets the first envelope and writes nothing', async () => {
    const first = await member.record(run);
    expect(await member.record({ idempotency_key: 'once', rows: 1, status: 'success' })).toEqual(first);

    const [before, repeat, after] = await member.record([{ status: 'error' }, run, { status: 'error' }]);
    expect(repeat).toEqual(first);
    expect(seqs([before, after])).toEqual([HEAD + 2, HEAD + 3]);
    expect(await member.list('runs')).toHaveLength(3);
  });

  test('a repeat inside one batch is written once', async () => {
    const [first, second] = await member.record([run, run]);
    expect(second).toEqual(first);
    expect(await admin.head()).toBe(HEAD + 1);
  });

  test('other content under the same key is a conflict that refuses its batch', async () => {
    await member.record(run);
    const clash = [1, 2].map((rows) => ({ ...run, rows, idempotency_key: 'new' }));

    for (const body of [{ ...run, rows: 2 }, [{ status: 'error' }, { ...run, rows: 2 }], clash]) {
      expectProblem(await member.post('/v1/runs', body), 409, 'idempotency_conflict');
    }
    expectProblem(await member.post('/v1/events', { name: 'x', idempotency_key: 'once' }), 409, 'idempotency_conflict');
    expect((await member.record(clash[1])).seq).toBe(HEAD + 2);
  });

  test('data that differs only beyond 53 bits is other content', async () => {
    const post = (n) => member.request('POST', '/v1/events', { raw: `{"name":"x","idempotency_key":"k","data":${n}}` });
    expect((await post('9007199254740992')).status).toBe(201);
    expectProblem(await post('9007199254740993'), 409, 'idempotency_conflict');
  });

  test('a key is scoped to the writer and the workspace', async () => {
    const elsewhere = await deployment.operator.createWorkspace();
    const writers = [member, admin, ...[admin, elsewhere].map(({ workspace }) => deployment.operator.in(workspace))];
    const envelopes = await Promise.all(writers.map((writer) => writer.record(run)));
    expect(new Set(envelopes.map((envelope) => envelope.id)).size).toBe(4);
  });

  test('concurrent repeats all get one envelope', async () => {
    const envelopes = await Promise.all(range(1, 30).map(() => member.record(run)));
    expect(envelopes).toEqual(Array(30).fill(envelopes[0]));
    expect(await admin.head()).toBe(HEAD + 1);
  });

  test('the header covers a whole request', async () => {
    const post = (names) =>
      member.post(
        '/v1/events',
        names.map((name) => ({ name })),
        { 'idempotency-key': 'request-1' },
      );
    const [first, repeat] = await Promise.all([post(['a', 'a', 'b']), post(['a', 'a', 'b'])]);

    expect(seqs(first.body)).toEqual(range(HEAD + 1, HEAD + 3));
    expect(repeat).toMatchObject({ status: 201, body: first.body });
    for (const names of [
      ['a', 'a', 'c'],
      ['a', 'a'],
      ['a', 'a', 'b', 'c'],
    ]) {
      expectProblem(await post(names), 409, 'idempotency_conflict');
    }
    expect(await admin.head()).toBe(HEAD + 3);
  });
});

describe('bad input', () => {
  const run = (fields) => ['/v1/runs', JSON.stringify({ status: 'success', ...fields })];
  const event = (fields) => ['/v1/events', JSON.stringify({ name: 'x', ...fields })];
  const raw = (text) => ['/v1/events', text];

  /** The next good write takes the next seq and is delivered, so the refused one left nothing in its way. */
  async function expectNoTrace() {
    const stream = await watch(admin, { after_seq: HEAD });
    const next = await admin.record();
    expect(next.seq).toBe(HEAD + 1);
    expect(await stream.reach(next.seq)).toEqual([next]);
    expect(await admin.list('runs')).toHaveLength(1);
  }

  async function statusesOf(cases) {
    const outcomes = {};
    for (const [name, [path, text]] of Object.entries(cases)) {
      const { status, body } = await admin.request('POST', path, { raw: text });
      outcomes[name] = `${status} ${body?.code}`;
    }
    return outcomes;
  }

  const all = (cases, outcome) => Object.fromEntries(Object.keys(cases).map((name) => [name, outcome]));

  test('malformed bodies and fields are 400', async () => {
    const cases = {
      'empty body': raw(''),
      'cut-off JSON': raw('{"name":"x"'),
      'trailing text': raw('{"name":"x"} x'),
      'malformed data': raw('{"name":"x","data":[01]}'),
      'raw line break in a string': raw('{"name":"x","data":"a\nb"}'),
      'not UTF-8': raw(Buffer.from('{"name":"x","data":"\xff"}', 'latin1')),
      'null body': raw('null'),
      'number body': raw('7'),
      'empty batch': raw('[]'),
      'null item': raw('[null]'),
      'batch in a batch': raw('[[{"name":"x"}]]'),
      '1,001 items': raw(JSON.stringify(Array(1001).fill({ name: 'x' }))),
      '65 levels': raw(`{"name":"x","data":${nested(65)}}`),
      '20,000 levels': raw(`{"name":"x","data":${nested(20_000)}}`),
      'no name': event({ name: undefined }),
      'empty name': event({ name: '' }),
      'long name': event({ name: 'x'.repeat(201) }),
      'NUL in a name': event({ name: 'a\u0000' }),
      'lone surrogate in a name': event({ name: '\ud800' }),
      'NUL in a thread': event({ thread_id: '\u0000' }),
      'NUL in an idempotency key': event({ idempotency_key: '\u0000' }),
      'long idempotency key': event({ idempotency_key: 'x'.repeat(5000) }),
      'malformed run id': event({ run_id: 'abc' }),
      'unknown field': event({ visibleTo: ['*'] }),
      'chosen seq': event({ seq: 1 }),
      'audit type': event({ type: 'key.revoked' }),
      'change without an id': raw('{"type":"change","resource":"order"}'),
      '17 subjects': event({ visible_to: range(1, 17).map(String) }),
      'NUL in a subject': event({ visible_to: ['\u0000'] }),
      'audience as a string': event({ visible_to: '*' }),
      'no status': run({ status: undefined }),
      'unknown status': run({ status: 'ok' }),
      'result values': run({ result: [1] }),
      'negative rows': run({ rows: -1 }),
      'fractional rows': run({ rows: 1.5 }),
      'rows beyond 64 bits': run({ rows: 1e30 }),
      'version beyond 64 bits': run({ version: 1e30 }),
      'infinite duration': ['/v1/runs', '{"status":"success","duration_ms":1e400}'],
      'source that is no slug': run({ source: 'My Source' }),
      'label that is no string': run({ labels: { a: true } }),
      'NUL in a query': run({ query: '\u0000' }),
      'lone surrogate in a subject': run({ key_name: '\udc00' }),
      'time without an offset': run({ started_at: '2026-01-01T00:00:00' }),
      'day that does not exist': run({ started_at: '2026-02-30T00:00:00Z' }),
    };
    expect(await statusesOf(cases)).toEqual(all(cases, '400 validation_failed'));
    await expectNoTrace();
  });

  test('an event over 64 KiB or a body over 8 MiB is 413', async () => {
    const cases = {
      data: event({ data: 'x'.repeat(66_000) }),
      'data counted in bytes': event({ data: '€'.repeat(23_000) }),
      'item of a batch': raw(JSON.stringify([{ name: 'x' }, { name: 'x', data: 'x'.repeat(66_000) }])),
      body: raw(JSON.stringify(Array(140).fill({ name: 'x', data: 'x'.repeat(60_000) }))),
    };
    expect(await statusesOf(cases)).toEqual(all(cases, '413 too_large'));
    await expectNoTrace();
  });

  test('values just inside the limits are taken', async () => {
    const edge = { name: 'x'.repeat(200), data: 'x'.repeat(60_000), visible_to: range(1, 16).map(String) };
    expect(await admin.emit(edge)).toMatchObject(edge);
  });

  test("values at the edge of PostgreSQL's types are taken or refused, never a 500", async () => {
    const times = ['0000-01-01T00:00:00Z', '0001-01-01T00:00:00+23:59', '9999-12-31T23:59:59-23:59'];
    const cases = [
      ...times.map((started_at) => ({ started_at })),
      ...['rows', 'version', 'duration_ms'].flatMap((field) => [{ [field]: 2 ** 31 }, { [field]: 2 ** 53 - 1 }]),
      { labels: { '\u0000': 'x' } },
      { name: '😀'.repeat(100), thread_id: '{"a",\\}', key_name: 'NULL' },
    ];
    for (const fields of cases) {
      const reply = await admin.post('/v1/runs', { status: 'success', ...fields });
      expect([201, 400], JSON.stringify(fields)).toContain(reply.status);
    }
    expect(await admin.list('runs', { limit: 1 })).toHaveLength((await admin.head()) - HEAD);
  });

  test.for([undefined, 'text/plain', 'application/x-www-form-urlencoded'])(
    'the content type %s is refused with the fix',
    async (type) => {
      // Given a string, fetch would supply a content type of its own.
      const options = { raw: Buffer.from('{"name":"x"}'), headers: { 'content-type': type } };
      const problem = expectProblem(await admin.request('POST', '/v1/events', options), 400, 'validation_failed');
      expect(problem.detail).toContain('application/json');
      await expectNoTrace();
    },
  );

  test('an unknown field or query parameter is named', async () => {
    const field = await admin.post('/v1/events', { name: 'x', visibleTo: [] });
    const parameter = await admin.request('POST', '/v1/events', { body: { name: 'x' }, query: { dry_run: 1 } });

    expect(expectProblem(field, 400, 'validation_failed').errors).toMatchObject([{ field: 'visibleTo' }]);
    expect(expectProblem(parameter, 400, 'validation_failed').errors).toMatchObject([{ field: 'dry_run' }]);
    await expectNoTrace();
  });

  test('an unknown route and a malformed path get problems too', async () => {
    expectProblem(await admin.get('/v1/nothing'), 404, 'not_found');
    expectProblem(await admin.get('/v1/runs/%E0%A4%A'), 400, 'validation_failed');
  });
});

function nested(levels) {
  return '['.repeat(levels) + ']'.repeat(levels);
}
