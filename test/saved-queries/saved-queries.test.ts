import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import pg from 'pg';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { createDatabase, freePort, sql, waitFor } from '../harness/index.js';
import { fieldsWithoutOneType } from '../harness/mcp.js';
import { canStartS3, s3Env, startS3 } from '../harness/s3.js';
import { expectProblem, watch } from '../harness/vitest.js';
import { fetchAs, PLANTED, useShop } from '../harness/shop.js';

const s3Port = await freePort();
// It is slow to start, so it does that while the first tests run.
const startingS3 = canStartS3 ? startS3(s3Port) : undefined;
afterAll(async () => (await startingS3)?.remove());

const env = { ...s3Env(s3Port), RUNFEED_LOG_LEVEL: 'debug', RUNFEED_QUERY_CONNECTIONS: '2' };
const shop = await useShop({ env });
const { deployment } = shop;

const FORMATS = ['application/json', 'application/x-ndjson', 'text/csv'];
const OWN_ORDERS = 'select id, total, email from orders where customer = :caller order by id';
const ENDLESS = `select generate_series(1, 100000000), repeat('x', 200)`;

const untilRuns = (client, count) =>
  waitFor(`${count} runs`, () => client.list('runs').then((runs) => runs.length === count && runs), { intervalMs: 50 });

describe('connections and saved queries', () => {
  test('only an operator registers a database, whose URL is never shown or stored in the clear', async () => {
    const { admin, acme, operator, save } = await shop.workspace();
    const connection = { name: 'second', url: `${shop.readerUrl}?options=-cx.y%3Dmark3r` };
    expectProblem(await admin.post('/v1/connections', connection), 403, 'forbidden');
    expectProblem(await admin.request('PUT', '/v1/connections/shop', { body: { url: shop.url } }), 403, 'forbidden');
    expectProblem(await acme.get('/v1/connections'), 403, 'forbidden');
    const replies = [
      await operator.post('/v1/connections', connection),
      await operator.post('/v1/connections', connection),
      await operator.post('/v1/connections', { name: 'third', url: shop.url.replace(shop.name, 'mark3r') }),
      await operator.post('/v1/connections', { name: 'third', url: 'postgres://a:mark3r%@[' }),
      await admin.get('/v1/connections'),
    ];
    expect(replies.map(({ status }) => status)).toEqual([201, 409, 400, 400, 200]);
    expect(replies[2].body.detail).toContain('no such database');
    const kept = [
      await deployment.sql('select * from runfeed.connections'),
      await deployment.committed(admin.workspace),
    ];
    expect(JSON.stringify([replies, kept, deployment.services[0].logs])).not.toContain('mark3r');

    await save('mark', `select current_setting('x.y', true) as mark`);
    const markOf = async () => (await acme.get('/q/mark')).body.rows[0].mark;
    expect(await markOf()).toBeNull();
    await operator.request('PUT', '/v1/connections/shop', { body: { url: connection.url } });
    expect(await markOf()).toBe('mark3r');
    expectProblem(await operator.delete('/v1/connections/shop'), 409, 'invalid_state');
    expect((await operator.delete('/v1/connections/second')).status).toBe(204);
  });

  test('a query is checked against its database when it is saved, without being run', async () => {
    const { admin, trySave } = await shop.workspace();
    const n = { n: { type: 'integer' } };
    for (const [text, fields, cause] of [
      ['select * from nowhere', {}, '"nowhere" does not exist'],
      ['select :n', {}, 'not in params'],
      ['select 1', { params: n }, 'has no :n'],
      ['select $1', {}, ':name'],
      ['select 1 as a, 2 as a', {}, 'two columns'],
      ['select email from orders', { mask: ['e_mail'] }, 'no column "e_mail"'],
      ['select :n', { params: { n: { type: 'integer', default: 'x' } } }, 'params.n.default'],
      ['select :caller', { params: { caller: { type: 'string' } } }, 'taken'],
      ['select 1', { name: 'list_runs' }, 'MCP tool'],
      ['select 1', { timeout_seconds: 601 }, 'RUNFEED_QUERY_MAX_SECONDS'],
      ['', {}, 'one SELECT'],
    ]) {
      expect(expectProblem(await trySave('q', text, fields), 400, 'validation_failed').detail).toContain(cause);
    }
    expectProblem(await trySave('q', 'select 1', { connection: 'other' }), 404, 'not_found');
    expect((await trySave('q', `select complain('run') -- no\n;`)).body).toMatchObject({
      version: 1,
      columns: ['complain'],
    });
    expect(await admin.list('runs')).toEqual([]);
  });

  test('versions never change, and an old one is held to its own policy and to the latest', async () => {
    const { admin, acme, save } = await shop.workspace();
    const late = await admin.createKey('late');
    await save('q', 'select 1 as v, 1 as a, 1 as b', { mask: ['a'] });
    await save('q', 'select 2 as v, 2 as a, 2 as b', { mask: ['b'], keys: ['*'] });
    const rowsOf = async (client, version = undefined) => (await client.get('/q/q', { version })).body.rows;
    expect([await rowsOf(acme), await rowsOf(acme, 1)]).toEqual([[{ v: 2, a: 2 }], [{ v: 1 }]]);
    expect([await rowsOf(late), await rowsOf(late, 1), await rowsOf(admin, 3)]).toEqual([
      [{ v: 2, a: 2 }],
      undefined,
      undefined,
    ]);
    expect(await acme.list('queries')).toEqual([expect.not.objectContaining({ sql: expect.anything() })]);
    await save('q', 'select 3 as v', { keys: [] });
    expect([await rowsOf(acme, 1), await rowsOf(admin, 1)]).toEqual([undefined, [{ v: 1, a: 1, b: 1 }]]);

    expect((await admin.delete('/v1/queries/q')).status).toBe(204);
    expect(await admin.list('queries')).toEqual([]);
    expect((await save('q', 'select 4 as v')).version).toBe(4);
    expect(await rowsOf(admin, 1)).toBeUndefined();
  });

  test('parameters are typed and bound, through REST and MCP alike', async () => {
    const { acme, admin, save, mcp } = await shop.workspace();
    const given = {
      string: `x'); drop table orders; -- :integer $1 é`,
      integer: -7,
      bigint: '9223372036854775807',
      number: '0.1000000000000000000001',
      boolean: true,
      date: '2024-02-29',
      timestamp: '2026-12-25T09:30:00.123456Z',
      uuid: '01a2ab43-154a-768c-8eb1-ab0f6401536e',
    };
    const params = Object.fromEntries(Object.keys(given).map((type) => [type, { type }]));
    Object.assign(params, { size: { type: 'int', default: 5 }, maybe: { type: 'text', optional: true } });
    const columns = Object.keys(params).map((name) => `:${name} as "${name}"`);
    await save('echo', `select ${columns.join()}, :caller as caller, ':size' || 1::text as plain /* :no */`, {
      params,
    });

    const rows = [{ ...given, size: 5, maybe: null, caller: 'acme', plain: ':size1' }];
    const agent = await mcp(acme);
    expect((await acme.get('/q/echo', given)).body.rows).toEqual(rows);
    expect((await agent.call('echo', given)).rows).toEqual(rows);
    const { inputSchema } = (await agent.client.listTools()).tools.find(({ name }) => name === 'echo');
    expect(inputSchema).toMatchObject({
      required: Object.keys(given),
      properties: { size: { type: 'integer', default: 5 }, bigint: { type: 'string' }, number: { type: 'number' } },
    });
    expect(fieldsWithoutOneType(inputSchema)).toEqual([]);

    const wrong = { integer: 2 ** 31, bigint: '9223372036854775808', number: 'NaN', date: '2023-02-29', string: '\0' };
    for (const [field, value] of Object.entries({ ...wrong, caller: 'globex', size: [1, 2], uuid: undefined })) {
      const { errors } = expectProblem(
        await acme.get('/q/echo', { ...given, [field]: value }),
        400,
        'validation_failed',
      );
      expect(errors).toMatchObject([{ field }]);
      expect((await agent.call('echo', { ...given, [field]: value })).refused.errors).toEqual(errors);
    }
    expect(await admin.list('runs')).toHaveLength(2);
  });
});

describe('results', () => {
  test('values come out exact in every format, whatever the settings of the database', async () => {
    const { acme, operator, save } = await shop.workspace();
    const options = encodeURIComponent('-ctimezone=Asia/Kathmandu -cdatestyle=German -cextra_float_digits=0');
    await operator.request('PUT', '/v1/connections/shop', { body: { url: `${shop.readerUrl}?options=${options}` } });
    await save(
      'kinds',
      `select -9007199254740993::bigint as big, 1.10000000000000000001 as exact, 0.1::float8 + 0.2 as float, 'NaN'::real as nan,
        date '2026-01-02' as day, timestamptz '2026-01-02 20:00:00.000001Z' as at, timestamp '2026-01-02 03:04:05' as local,
        e'{"n":\\n12345678901234567890}'::json as doc, array[1, null]::bigint[] as list, true as yes, null as nothing, '' as empty,
        '=1+1' as "@formula", e'a,"b"\\nc' as text`,
    );
    const object =
      '{"big":"-9007199254740993","exact":"1.10000000000000000001","float":0.30000000000000004,"nan":"NaN","day":"2026-01-02",' +
      '"at":"2026-01-02T20:00:00.000001Z","local":"2026-01-02T03:04:05","doc":{"n": 12345678901234567890},"list":["1",null],' +
      '"yes":true,"nothing":null,"empty":"","@formula":"=1+1","text":"a,\\"b\\"\\nc"}';
    const [json, ndjson, csv] = await Promise.all(FORMATS.map((accept) => fetchAs(acme, 'kinds', accept)));
    expect(json.text).toContain(`"rows":[${object}],"row_count":1,"truncated":false}`);
    expect(ndjson.text).toBe(`${object}\n`);
    expect(csv.text.split('\r\n')).toEqual([
      "big,exact,float,nan,day,at,local,doc,list,yes,nothing,empty,'@formula,text",
      '-9007199254740993,1.10000000000000000001,0.30000000000000004,NaN,2026-01-02,2026-01-02T20:00:00.000001Z,' +
        `2026-01-02T03:04:05,"{""n"": 12345678901234567890}","[""1"",null]",true,,"",'=1+1,"a,""b""\nc"`,
      '',
    ]);
    expectProblem(await fetchAs(acme, 'kinds', 'image/png'), 400, 'validation_failed');
  });

  test('an array of any type is a JSON array', async () => {
    const { acme, save } = await shop.workspace();
    await shop.sql(`create type size as enum ('s', 'm'); create type pair as (n int, word text);
      create domain positive as int check (value > 0); create domain score as positive;
      create domain scores as score[]; create domain frame as box`);
    const cases = [
      [`array['s', 'm']::size[]`, ['s', 'm']],
      [`array['09:30'::time]`, ['09:30:00']],
      [`array['a']::char(1)[]`, ['a']],
      [`'{}'::size[]`, []],
      [
        `'[0:1][2:3]={{s,NULL},{m,s}}'::size[]`,
        [
          ['s', null],
          ['m', 's'],
        ],
      ],
      [`array['NULL', '', 'a,"b" {c}\\']::name[]`, ['NULL', '', 'a,"b" {c}\\']],
      [`array[1, null]::score[]`, [1, null]],
      [`'{1,2}'::scores`, [1, 2]],
      [`'{"{1,2}","{3}"}'::scores[]`, [[1, 2], [3]]],
      [`array[int4range(1, 3), 'empty']`, ['[1,3)', 'empty']],
      [`array[(1, 'a b')::pair]`, ['(1,"a b")']],
      [`array[row(1, 2)]`, ['(1,2)']],
      [`array[box '(1,1),(0,0)', null, box '(3,3),(2,2)']`, ['(1,1),(0,0)', null, '(3,3),(2,2)']],
      [`'{{(1,1),(0,0)};{(3,3),(2,2)}}'::frame[]`, [['(1,1),(0,0)'], ['(3,3),(2,2)']]],
      [`array[interval '1 day']`, ['P1D']],
      [`array['\\x00ff'::bytea]`, ['\\x00ff']],
      [`point(1, 2)`, '(1,2)'],
      [`'1 2'::int2vector`, '1 2'],
      [`line '{1,2,3}'`, '{1,2,3}'],
    ];
    await save('arrays', `select ${cases.map(([text], n) => `${text} as c${n}`).join()} from generate_series(1, 20)`);
    const { rows } = (await acme.get('/q/arrays')).body;
    expect(rows.map(Object.values)).toEqual(Array(20).fill(cases.map(([, value]) => value)));
  });

  test('a role that may not read the catalog of types still gets its rows', async () => {
    const { acme, operator, save } = await shop.workspace();
    const database = await createDatabase(process.env.DATABASE_URL);
    onTestFinished(database.drop);
    await sql(database.url, 'revoke select on pg_type from public');
    const url = `${database.url}?options=-crole%3Dpg_monitor`;
    await operator.request('PUT', '/v1/connections/shop', { body: { url, allow_superuser: true } });
    await save('times', `select array['09:30'::time] as opens from generate_series(1, 20)`);
    expect((await acme.get('/q/times')).body.rows).toEqual(Array(20).fill({ opens: '{09:30:00}' }));
  });

  test('a negative number in text is no formula', async () => {
    const { acme, save } = await shop.workspace();
    await save(
      'signs',
      `select to_char(-12.5, 'FM990.00') as refund, '{"n": -7}'::jsonb ->> 'n' as change, '-1+2' as sum`,
    );
    expect((await fetchAs(acme, 'signs', 'text/csv')).text).toBe("refund,change,sum\r\n-12.50,-7,'-1+2\r\n");
  });

  test('NDJSON spells line separators as escapes', async () => {
    const { acme, save } = await shop.workspace();
    await save('separated', `select 'a' || chr(8232) || chr(133) as text`);
    const { text } = await fetchAs(acme, 'separated', 'application/x-ndjson');
    expect(text).toBe('{"text":"a\\u2028\\u0085"}\n');
  });

  test('bom=true starts CSV with a byte order mark, unless the query has a parameter of that name', async () => {
    const { id, acme, save, exported, trySchedule } = await shop.workspace();
    await save('dish', `select 'Crème brûlée' as dish`);
    await save('parts', 'select :bom as bom', { params: { bom: { type: 'string' } } });
    const bytesOf = async (path, accept = 'text/csv') => {
      const headers = { 'x-api-key': acme.key.secret, accept };
      return Buffer.from(await (await fetch(`${deployment.services[0].url}/q/${path}`, { headers })).arrayBuffer());
    };
    const plain = Buffer.from('dish\r\nCrème brûlée\r\n');
    const marked = Buffer.concat([Buffer.from('efbbbf', 'hex'), plain]);
    expect([await bytesOf('dish?bom=true'), await bytesOf('dish?bom=true', '*/*')]).toEqual([marked, marked]);
    expect([await bytesOf('dish'), await bytesOf('dish?bom=false')]).toEqual([plain, plain]);
    expect(await bytesOf('parts?bom=true')).toEqual(Buffer.from('bom\r\ntrue\r\n'));
    expect((await acme.get('/q/parts', { bom: 'B-7' })).body.rows).toEqual([{ bom: 'B-7' }]);

    await exported('dish', { format: 'csv', bom: true });
    expect(await readFile(join(shop.folder, id, 'dish'))).toEqual(marked);
    await exported('dish', { format: 'csv' });
    expect(await readFile(join(shop.folder, id, 'dish'))).toEqual(plain);
    for (const reply of [
      await fetchAs(acme, 'dish', 'text/csv', { bom: 'yes' }),
      await fetchAs(acme, 'dish', 'application/json', { bom: true }),
      await trySchedule('dish', { format: 'ndjson', bom: true }),
    ]) {
      expect(expectProblem(reply, 400, 'validation_failed').errors).toMatchObject([{ field: 'bom' }]);
    }
  });

  test('over MCP, a row that does not fit is left out, and a first row is shortened', async () => {
    const { acme, save, mcp } = await shop.workspace();
    const params = { size: { type: 'integer' } };
    await save('wide', `select n, repeat('é', :size) as body from generate_series(1, 2) n`, { params });
    const agent = await mcp(acme);
    const [whole, cut] = [await agent.call('wide', { size: 15_000 }), await agent.call('wide', { size: 500_000 })];
    expect(whole).toEqual({
      columns: ['n', 'body'],
      rows: [{ n: 1, body: 'é'.repeat(15_000) }],
      row_count: 1,
      truncated: true,
    });
    expect(cut).toMatchObject({
      rows: [{ n: 1, body: expect.stringMatching(/^é{15000,}…$/) }],
      truncated: true,
      cut: { paths: ['rows[0].body'] },
    });
    expect(Buffer.byteLength(JSON.stringify(cut))).toBeLessThanOrEqual(40 * 1024);
  });

  test('the row limit is reported through every entry point and format', async () => {
    const { id, acme, admin, save, mcp, exported } = await shop.workspace();
    await save('count', 'select generate_series(1, :n) as n', { params: { n: { type: 'integer' } }, max_rows: 40_000 });
    expect((await acme.get('/q/count', { n: 40_000 })).body).toMatchObject({ row_count: 40_000, truncated: false });
    const cut = await Promise.all(FORMATS.map((accept) => fetchAs(acme, 'count', accept, { n: 40_001 })));
    expect(cut[0].body).toMatchObject({ rows: { length: 40_000 }, truncated: true });
    expect(cut[1].text.slice(-33)).toBe('{"n":40000}\n{"#truncated":40000}\n');
    expect(cut[2].text.slice(-36)).toBe('40000\r\n#truncated after 40000 rows\r\n');
    const run = (await admin.get(`/v1/runs/${cut[2].headers['runfeed-run-id']}`)).body;
    expect(run).toMatchObject({ status: 'success', rows: 40_000, code: 'row_limit' });

    const result = await (await mcp(acme)).call('count', { n: 30_000 });
    expect(result).toMatchObject({ truncated: true, row_count: result.rows.length });
    expect(JSON.stringify(result).length).toBeLessThanOrEqual(40 * 1024);
    expect(await exported('count', { params: { n: 40_001 } })).toMatchObject({ status: 'error', code: 'too_large' });
    expect(existsSync(join(shop.folder, id, 'count'))).toBe(false);
  });

  test('a failure in mid-stream is recorded, and never looks like a whole result', async () => {
    const { acme, save } = await shop.workspace();
    await save('late', 'select 1 / (200000 - generate_series(1, 200000)) as n');
    for (const accept of FORMATS) await expect(fetchAs(acme, 'late', accept)).rejects.toThrow('aborted');
    const failed = { status: 'error', code: 'query_failed', error: expect.stringContaining('division by zero') };
    expect(await acme.list('runs')).toMatchObject([failed, failed, failed]);
  });

  test('a response is not completed before its record commits', async () => {
    const { id, acme, save, mcp } = await shop.workspace();
    await save('count', 'select generate_series(1, :n) as n', { params: { n: { type: 'integer' } } });
    const [agent, locker] = [await mcp(acme), new pg.Client(deployment.databaseUrl)];
    await locker.connect();
    onTestFinished(() => locker.end());
    await locker.query(`begin; select from runfeed.heads where workspace_id = '${id}' for update`);
    let completed = 0;
    const calls = [
      acme.get('/q/count', { n: 1 }),
      fetchAs(acme, 'count', 'text/csv', { n: 100_000 }),
      agent.call('count', { n: 1 }),
    ];
    for (const call of calls) void call.then(() => completed++);
    await waitFor(
      'three records to wait',
      async () => (await deployment.services[0].metric('runfeed_queued_writes')) === 3,
    );
    expect(completed).toBe(0);
    await locker.query('commit');
    await Promise.all(calls);
    expect(await acme.list('runs')).toHaveLength(3);
  });

  test('a client that leaves cancels its query, also while it waits for one of the few connections', async () => {
    const { acme, save } = await shop.workspace();
    await save('sleepy', 'select pg_sleep(60)', { timeout_seconds: 90 });
    const [core] = deployment.all('core');
    const leave = new AbortController();
    const options = {
      headers: { 'x-api-key': acme.key.secret, 'content-type': 'application/json' },
      signal: leave.signal,
    };
    const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name: 'sleepy' } });
    const overMcp = {
      ...options,
      method: 'POST',
      body,
      headers: { ...options.headers, accept: 'application/json, text/event-stream' },
    };
    const calls = [
      fetch(`${core.url}/q/sleepy`, options),
      fetch(`${core.url}/q/sleepy`, options),
      fetch(`${core.url}/mcp`, overMcp),
    ];
    const settled = Promise.allSettled(calls);
    await waitFor('three runs', async () => (await core.metric('runfeed_queries_running')) === 3);
    await waitFor('two of them to run', async () => (await shop.sessions()).length === 2);
    leave.abort();
    await settled;
    expect((await untilRuns(acme, 3)).map(({ status, code }) => `${status} ${code}`)).toEqual(
      Array(3).fill('cancelled client_left'),
    );
    await waitFor('the database to be idle', async () => (await shop.sessions()).length === 0, { timeoutMs: 10_000 });
  });

  test('a client that stops reading is held to the timeout, and a stream ends with its key', async () => {
    const { acme, admin, save } = await shop.workspace();
    await save('brief', ENDLESS, { timeout_seconds: 3 });
    await save('long', ENDLESS);
    const open = (name) =>
      fetch(`${deployment.services[0].url}/q/${name}`, { headers: { 'x-api-key': acme.key.secret } });
    const responses = await Promise.all([open('brief'), open('long')]);
    const [timedOut] = await untilRuns(admin, 1);
    expect(timedOut).toMatchObject({ query: 'brief', code: 'query_timeout' });
    await admin.revokeKey('acme');
    const revoked = (await untilRuns(admin, 2)).find(({ query }) => query === 'long');
    // No more was fetched than the sockets hold.
    expect(revoked).toMatchObject({ code: 'unauthorized', rows: expect.toSatisfy((rows) => rows < 100_000) });
    for (const response of responses) await expect(response.text()).rejects.toThrow('terminated');
  });

  test('a workspace past its write rate is refused before the query runs', async () => {
    const { id, acme, save } = await shop.workspace();
    await save('one', 'select 1');
    await deployment.operator.request('PUT', `/v1/workspaces/${id}/limits`, { body: { writes_per_second: 1 } });
    let answered = 0;
    await waitFor('a refusal', async () => (await acme.get('/q/one')).status === 429 || !++answered);
    expect(await acme.list('runs')).toHaveLength(answered);
  });
});

describe('through every entry point', () => {
  test('a write and a second statement fail', async () => {
    const { id, acme, admin, operator, save, trySave, mcp, exported } = await shop.workspace();
    // This role may write, so only Runfeed stands in the way.
    await operator.request('PUT', '/v1/connections/shop', { body: { url: shop.url, allow_superuser: true } });
    const writes = [
      'delete from orders returning id',
      'with gone as (delete from orders returning id) select * from gone',
      'select * into copied from orders',
      'select 1; delete from orders',
      'select 1; commit; delete from orders',
    ];
    for (const text of writes) expectProblem(await trySave('q', text), 400, 'validation_failed');

    // As if the check at saving had been passed. In the last, our reading of the text sees one statement, and the server two.
    const smuggled = [writes[0], writes[1], writes[4], `select e'a' -- c\n'\\''; commit; delete from orders --'`];
    const agent = await mcp(acme);
    for (const [index, text] of ['select add_order()', 'select escape()', ...smuggled].entries()) {
      const name = `q${index}`;
      await save(name, index < 2 ? text : 'select 1');
      await deployment.sql('update runfeed.query_versions set sql = $3 where (workspace_id, name) = ($1, $2)', [
        id,
        name,
        text,
      ]);
      const [rest, tool, run] = await Promise.all([admin.get(`/q/${name}`), agent.call(name), exported(name)]);
      const code = text === writes[4] ? 'validation_failed' : 'query_failed';
      expect([rest.body.code, tool.refused?.code, run.code], text).toEqual([code, code, code]);
    }
    expect(await shop.sql('select id from orders order by id')).toEqual([{ id: 1 }, { id: 2 }, { id: 3 }]);
  });

  test('a query leaves nothing on its connection for the next', async () => {
    const { acme, save } = await shop.workspace();
    await save('mess', `select set_config('search_path', 'none', false), pg_advisory_lock(7731)::text`);
    await save(
      'after',
      `select count(*)::int as locks, (select count(*)::int from orders) as orders from pg_locks where objid = 7731`,
    );
    await acme.get('/q/mess');
    expect((await acme.get('/q/after')).body.rows).toEqual([{ locks: 0, orders: 3 }]);
  });

  test('a masked column stays hidden from a member, also if it is renamed', async () => {
    const { acme, admin, save, mcp, exported, file } = await shop.workspace();
    await shop.sql('create view contacts as select id, email from orders where id = 1');
    await save('contacts', 'select * from contacts', { mask: ['email'] });
    const agent = await mcp(acme);
    const texts = (await Promise.all(FORMATS.map((accept) => fetchAs(acme, 'contacts', accept)))).map(
      ({ text }) => text,
    );
    const json = '{"columns":["id"],"rows":[{"id":1}],"row_count":1,"truncated":false}';
    expect(texts).toEqual([json, '{"id":1}\n', 'id\r\n1\r\n']);
    expect(await agent.call('contacts')).toEqual(JSON.parse(json));
    for (const [format, text] of [
      ['ndjson', texts[1]],
      ['csv', texts[2]],
    ]) {
      await exported('contacts', { format, key_name: 'acme' });
      expect(await file('contacts')).toBe(text);
    }
    expect(JSON.stringify([await agent.client.listTools(), await acme.list('queries')])).not.toContain('email');
    expect((await admin.get('/q/contacts')).text).toContain(PLANTED);

    await shop.sql('alter view contacts rename email to mail');
    expectProblem(await acme.get('/q/contacts'), 422, 'query_failed');
  });

  test("a query that is not on the key's list does not exist for it", async () => {
    const { id, acme, admin, save, mcp, schedule, trySchedule, start, runOf } = await shop.workspace();
    await save('q', 'select 1');
    await schedule('q', { key_name: 'acme' });
    await save('q', 'select 1', { keys: ['globex'] });
    const stranger = (await shop.workspace()).admin;
    for (const client of [acme, stranger]) {
      expect((await client.get('/q/q')).body).toEqual(expectProblem(await client.get('/q/none'), 404, 'not_found'));
      expectProblem(await client.get('/v1/queries/q'), 404, 'not_found');
    }
    const token = admin.withSecret((await admin.post('/v1/tokens', { all: true })).body.token);
    expectProblem(await token.get('/q/q'), 403, 'forbidden');
    for (const agent of await Promise.all([acme, stranger, token].map(mcp))) {
      expect(await agent.toolNames()).not.toContain('q');
      await expect(agent.call('q')).rejects.toThrow('no such tool');
    }
    expectProblem(await trySchedule('q', { key_name: 'acme' }), 404, 'not_found');
    expectProblem(await acme.post('/v1/exports/q/run'), 403, 'forbidden');
    expect(await runOf(await start('q'))).toMatchObject({ status: 'error', code: 'not_found' });
    expect(existsSync(join(shop.folder, id))).toBe(false);
    expect([await acme.list('runs'), await admin.list('runs')]).toMatchObject([[], { length: 1 }]);
  });

  test('a value in a row, a parameter or an error of the database reaches no event, history row or log line', async () => {
    const { id, acme, admin, save, mcp, exported } = await shop.workspace();
    const params = { text: { type: 'string' } };
    await save('row', 'select email, :text from orders', { params });
    await save('bad_row', 'select email::int, :text from orders', { params });
    await save('bad_param', 'select :text::int', { params });
    await save('raised', 'select complain(:text)', { params });
    const [agent, args] = [await mcp(acme), { text: PLANTED }];
    for (const name of ['row', 'bad_row', 'bad_param', 'raised']) {
      const [byAdmin, ...byMember] = await Promise.all([
        admin.get(`/q/${name}`, args),
        acme.get(`/q/${name}`, args),
        agent.call(name, args),
        exported(name, { params: args }),
      ]);
      expect(byAdmin.text).toContain(PLANTED);
      if (name !== 'row') expect(JSON.stringify(byMember)).not.toContain('PLANT');
    }
    await acme.get('/q/row', { text: [PLANTED, PLANTED] });

    const tables = ['events', 'runs', 'idempotency_claims', 'background_jobs'];
    const stored = await Promise.all(
      tables.map((table) => deployment.sql(`select * from runfeed.${table} where workspace_id = $1`, [id])),
    );
    expect(stored[1].map(({ status }) => status).filter((status) => status === 'error')).toHaveLength(12);
    expect(stored[0].filter(({ type }) => type === 'query.run')).toHaveLength(16);
    expect(JSON.stringify(stored)).not.toContain('PLANT');
    expect(deployment.services[0].logs).toContain('/q/:name');
    expect(deployment.services[0].logs).not.toContain('PLANT');
  });
});

describe.skipIf(!canStartS3)('with an S3-compatible store', () => {
  test("all three entry points show on the ops feed, the partner's own on its feed, and only the timeout among the errors", async () => {
    const s3 = await startingS3;
    const { id, acme, admin, save, mcp, exported } = await shop.workspace();
    await save('orders_by_customer', OWN_ORDERS, { mask: ['email'] });
    await save('orders_summary', 'select count(*) as orders, sum(total) as total from orders', { keys: ['agent'] });
    await save('nightly_orders', 'select id, customer from orders order by id', { keys: [] });
    await save('slow_report', 'select pg_sleep(30)', { keys: [], timeout_seconds: 0.2 });
    const agent = await mcp(await admin.createKey('agent'));
    const [ops, partner, errors] = await Promise.all([watch(admin), watch(acme), watch(admin, { status: 'error' })]);

    expect((await acme.get('/q/orders_by_customer')).body.rows).toEqual([
      { id: 1, total: '10.50' },
      { id: 2, total: '20' },
    ]);
    expect((await agent.call('orders_summary')).rows).toEqual([{ orders: '3', total: '37.50' }]);
    const { labels } = await exported('nightly_orders', { format: 'csv', destination: `s3://exports/${id}/` });
    const [key, ...others] = await s3.keys(id);
    expect([`s3://exports/${key}`, others]).toEqual([labels.destination, []]);
    expect(key).toMatch(/\/nightly_orders-\d{8}T\d{6}Z\.csv$/);
    expect(await s3.text(key)).toBe('id,customer\r\n1,acme\r\n2,acme\r\n3,globex\r\n');
    expectProblem(await admin.get('/q/slow_report'), 504, 'query_timeout');

    const end = await admin.record({ status: 'error', visible_to: ['*'] });
    const seen = async (stream) => {
      await waitFor('the last event', () => stream.events.at(-1)?.seq === end.seq);
      return stream.events.slice(0, -1);
    };
    const run = (source, query, key_name, entry) => ({
      type: 'query.run',
      kind: 'saved',
      source,
      query,
      version: 1,
      connection_name: 'shop',
      entry: { status: 'success', key_name, duration_ms: expect.any(Number), ...entry },
    });
    const runs = [
      run('rest', 'orders_by_customer', 'acme', { rows: 2 }),
      run('mcp', 'orders_summary', 'agent', { rows: 1 }),
      run('export', 'nightly_orders', 'admin', { rows: 3 }),
      run('rest', 'slow_report', 'admin', { rows: 0, status: 'error', code: 'query_timeout' }),
    ];
    expect(await seen(ops)).toMatchObject(runs);
    expect(await seen(partner)).toMatchObject([runs[0]]);
    expect(await seen(errors)).toMatchObject([runs[3]]);
    expect(await admin.list('runs', { kind: 'saved' })).toHaveLength(4);
  });

  test('a large export goes up in parts, and one that fails leaves neither an object nor an upload', async () => {
    const s3 = await startingS3;
    const { id, save, exported } = await shop.workspace();
    const wide = `select n, repeat('é', 500) as text, 1 / (:bad - n) as zero from generate_series(1, 11000) n`;
    await save('wide', wide, { params: { bad: { type: 'integer' } } });
    const to = (name, bad) => exported('wide', { name, destination: `s3://exports/${id}/${name}`, params: { bad } });
    expect(await Promise.all([to('whole', 20_000), to('broken', 9000)])).toMatchObject([
      { status: 'success' },
      { status: 'error' },
    ]);
    expect([await s3.keys(id), await s3.uploads()]).toEqual([[`${id}/whole`], []]);
    expect((await s3.head(`${id}/whole`)).ETag).toMatch(/-3"$/);
    const lines = Array.from({ length: 11_000 }, (_, n) => `{"n":${n + 1},"text":"${'é'.repeat(500)}","zero":0}\n`);
    expect((await s3.text(`${id}/whole`)) === lines.join('')).toBe(true);
  });
});

test('a save that expects a version is refused unless that is the latest', async () => {
  const { admin, save, trySave } = await shop.workspace();
  const expecting = (expected_version, fields = {}) => trySave('q', 'select 1 as n', { expected_version, ...fields });
  const race = async (version) =>
    (await Promise.all([1, 2, 3, 4].map(() => expecting(version, { mask: ['n'] }))))
      .map(({ status, body }) => body.code ?? status)
      .toSorted((one, other) => String(one).localeCompare(String(other)));

  expectProblem(await expecting(1), 409, 'invalid_state');
  expect(await race(0)).toEqual([201, ...Array(3).fill('already_exists')]);
  expect(await race(1)).toEqual([201, ...Array(3).fill('invalid_state')]);
  expect(expectProblem(await expecting(1), 409, 'invalid_state').detail).toContain('at version 2, saved by admin');
  expectProblem(await expecting(-1), 400, 'validation_failed');
  expect((await admin.get('/v1/queries/q')).body).toMatchObject({ version: 2, mask: ['n'] });
  expect(await save('q', 'select 1 as n')).toMatchObject({ version: 3, mask: ['n'] });

  await admin.delete('/v1/queries/q');
  expectProblem(await expecting(3), 409, 'invalid_state');
  expect((await expecting(0)).body.version).toBe(4);
});
