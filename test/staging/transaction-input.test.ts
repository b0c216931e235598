import pg from 'pg';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { eventInput, oneOrMany, parseJsonBody, runInput } from '#protocol';
import { withSeed } from '../harness/index.js';
import { useDeployment } from '../harness/vitest.js';

const deployment = useDeployment({ roles: [] });
let db;

beforeAll(async () => {
  db = new pg.Client({ connectionString: deployment.databaseUrl });
  await db.connect();
  // At this level an unknown run is left to the relay, so only the shape is judged.
  await db.query(`set default_transaction_isolation = 'repeatable read'; set synchronous_commit = off`);
  await db.query(`insert into runfeed.workspaces (id) values ('acme')`);
});
afterAll(() => db.end());

const faultOf = (sqlFunction, body, workspace = 'acme') =>
  db.query(`select runfeed.${sqlFunction}($1, $2)`, [workspace, body]).then(
    () => undefined,
    (error) => {
      expect(error.code, `${error.message} for ${body?.slice(0, 300)}`).toBe('22023');
      return error.message;
    },
  );

const nested = (levels) => JSON.parse('['.repeat(levels) + ']'.repeat(levels));
const numbers = (count) => Object.fromEntries(Array.from({ length: count }, (_, n) => [`m${n}`, -0.5]));
const TIMES = ['2026-12-25T09:30:00Z', '2026-12-25 09:30:00.1234567 23:59', '2026-12-25t09:30:00-01:00'];
const BAD_TIMES = ['2026-02-30T00:00:00Z', '2026-12-25T09:30:00', '2026-12-25T09:30Z', '1970-01-01T00:00:00+00:01'];
const SPELLINGS = ['+0100', '+00', ' +01:00', ' UTC', ',5Z', '+2400', '+01:6'].map(
  (end) => `2026-12-25 09:30:00${end}`,
);
const TRACE = '00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01';
const TRACES = [TRACE, `${TRACE}-x`, `01${TRACE.slice(2)}-x`, `ff${TRACE.slice(2)}`, TRACE.toUpperCase(), `${TRACE}\n`];
const VALUES = [
  [...SPELLINGS, ...TRACES],
  [null, true, 0, -1, 1.5, 2 ** 53 - 1, 2 ** 53, 1e300],
  ['', '*', '.', '..', 'a.b', 'A', 'a\n', 'app', 'change', 'error', 'running', crypto.randomUUID().toUpperCase()],
  ['\0', '\ud800', '\udc00', '\uffff', '\\u0000', '"[', ...TIMES, ...BAD_TIMES],
  ['a', '😀', '\\'].flatMap((char) => [char.repeat(200), char.repeat(201)]),
  [[], ['*'], [''], [null], [1], Array(16).fill('a'), Array(17).fill('a'), nested(64), nested(65)],
  [
    [2 ** 53],
    { a: 2 ** 53 },
    { a: -1e300 },
    { 'a,b': 1 },
    { a: true },
    { ['a'.repeat(65)]: 1 },
    numbers(16),
    numbers(17),
  ],
  [{}, { a: '\0' }, { a: 1 }, { a: null }, { '': 'a' }, { '\0': 'a' }, JSON.parse('{"__proto__":"a"}')],
].flat();

const SHAPES = [
  ['record_run', runInput, runInput.shape, { status: 'success' }],
  ['emit', eventInput, eventInput.options[0].shape, { name: 'n' }],
  ['emit', eventInput, eventInput.options[1].shape, { type: 'change', resource: 'r', resource_id: '1' }],
];

function accepts(schema, body) {
  try {
    return oneOrMany(schema).safeParse(parseJsonBody(body)).success;
  } catch {
    return false;
  }
}

test('SQL accepts just what the schemas accept', () =>
  withSeed(async (random) => {
    const disagreements = [];
    for (const [sqlFunction, schema, shape, valid] of SHAPES) {
      const fields = [...Object.keys(shape), 'unknown'];
      for (const [field, value] of fields.flatMap((name) => [undefined, ...VALUES].map((each) => [name, each]))) {
        const other = random.chance(0.1) ? { [random.pick(fields)]: random.pick(VALUES) } : {};
        const item = { ...valid, ...other, [field]: value };
        let body = JSON.stringify(random.chance(0.3) ? [valid, item] : item, null, random.int(0, 1));
        if (random.chance(0.5)) body = body.replaceAll('😀', String.raw`\ud83d\uDE00`);
        const fault = await faultOf(sqlFunction, body);
        if (accepts(schema, body) !== (fault === undefined)) disagreements.push([body.slice(0, 200), fault]);
      }
    }
    expect(disagreements).toEqual([]);
  }));

test.each([
  [/^workspace: There is no workspace 'nope'/, '{"name":"n"}', 'nope'],
  [/^workspace: /, '{"name":"n"}', '_system'],
  [/^Item 1, nmae: Not known here/, '[{"name":"n"},{"nmae":"n"}]', 'acme'],
  [/^name: Must be a JSON string, not number/, '{"name":1}', 'acme'],
  [/^body: Not valid JSON/, '{', 'acme'],
  [/^body: Send one JSON object/, null, 'acme'],
  [/^body: A batch holds/, '[]', 'acme'],
  [/^body: A batch holds/, JSON.stringify(Array.from({ length: 1001 }, () => ({ name: 'n' }))), 'acme'],
  [/^body: Larger than 63 KiB/, JSON.stringify({ name: 'n', data: 'é'.repeat(33_000) }), 'acme'],
])('bad input raises %s', async (message, body, workspace) => {
  expect(await faultOf('emit', body, workspace)).toMatch(message);
});
