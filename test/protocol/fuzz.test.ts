import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import {
  conditionsOf,
  envelopeOf,
  eventDraft,
  eventsQuery,
  FILTER_NAMES,
  outlineOf,
  parseCursor,
  parseJsonBody,
  parseShortJsonBody,
  positionOf,
  Problem,
  RawJson,
  runDraft,
  RUNFEED_ITSELF,
  runJsonOf,
  runOf,
  runsQuery,
  streamQuery,
  streamStart,
  validate,
  withPosition,
} from '#protocol';

const SEEDED = { seed: Number(process.env.SEED ?? 1), numRuns: 1500 };

/** The result, or the problem. Any other error would be a 500, and fails the test. */
function outcome(parse) {
  try {
    return { value: parse() };
  } catch (error) {
    if (error instanceof Problem && error.status < 500) return { problem: error };
    throw error;
  }
}

const awkward = fc.string({
  unit: fc.constantFrom(
    '"',
    '\\',
    '{',
    '}',
    '[',
    ']',
    ',',
    ':',
    ' ',
    '\n',
    '\0',
    '\ud800',
    'é',
    'data',
    '*',
    '0',
    '7',
    '-',
  ),
  maxLength: 6,
});

/** JSON as a list of tokens, so that the test knows its text both with white space and without. */
const joined = (open, parts, close) => [open, ...parts.flatMap((part, n) => (n > 0 ? [',', ...part] : part)), close];
const string = awkward.map((text) => JSON.stringify(text));
const { tokens } = fc.letrec((tie) => ({
  tokens: fc.oneof(
    { maxDepth: 4 },
    fc
      .oneof(string, fc.bigInt().map(String), fc.constantFrom('null', 'true', '-0', '1.10', '1E+400'))
      .map((token) => [token]),
    fc.array(tie('tokens'), { maxLength: 3 }).map((items) => joined('[', items, ']')),
    fc.array(fc.tuple(string, tie('tokens')), { maxLength: 3 }).map((pairs) => objectOf(pairs)),
  ),
}));
const objectOf = (pairs) =>
  joined(
    '{',
    pairs.map(([key, value]) => [key, ':', ...value]),
    '}',
  );
const fieldName = fc.oneof(fc.constantFrom('"data"', '"d\\u0061ta"', '"name"', '"\\"data\\""'), string);
const items = fc.array(fc.array(fc.tuple(fieldName, tokens), { maxLength: 4 }), { minLength: 1, maxLength: 3 });
const spaces = fc.array(fc.constantFrom('', '', ' ', '\r\n', '\t'), { minLength: 1 });
const spaced = (list, gaps) => list.map((token, n) => gaps[n % gaps.length] + token).join('');

/** What `JSON.parse` would have given. */
const plain = (body) =>
  Array.isArray(body)
    ? body.map(plain)
    : body?.data instanceof RawJson
      ? { ...body, data: JSON.parse(body.data.text) }
      : body;

describe('the body parser', () => {
  test("keeps every token of each item's last data, and nothing else", () => {
    const property = fc.property(items, spaces, (list, gaps) => {
      const objects = list.map(objectOf);
      const text = spaced(list.length === 1 ? objects[0] : joined('[', objects, ']'), gaps);
      const body = parseJsonBody(text);
      const expected = list.map((pairs) => pairs.findLast(([key]) => JSON.parse(key) === 'data')?.[1].join(''));
      expect([body].flat().map((item) => item.data?.text)).toEqual(expected);
      expect(plain(body)).toEqual(JSON.parse(text));
    });
    fc.assert(property, SEEDED);
  });

  test('accepts a damaged body exactly when JSON.parse does', () => {
    const property = fc.property(items, fc.nat(), fc.nat(3), awkward, (list, at, cut, inserted) => {
      const whole = joined('[', list.map(objectOf), ']').join('');
      const text = whole.slice(0, at % whole.length) + inserted + whole.slice((at % whole.length) + cut);
      const { value, problem } = outcome(() => parseJsonBody(text));
      if (problem) expect(() => JSON.parse(text)).toThrow(SyntaxError);
      else expect(plain(value)).toEqual(JSON.parse(text));
    });
    fc.assert(property, SEEDED);
  });

  test('gives a short body, whole or damaged, the value or the problem that it gives any other', () => {
    const property = fc.property(items, fc.nat(400), fc.option(awkward), (list, at, inserted) => {
      const whole = joined('[', list.map(objectOf), ']').join('');
      const text = whole.slice(0, at) + (inserted ?? '') + whole.slice(at);
      expect(outcome(() => parseShortJsonBody(text))).toStrictEqual(outcome(() => parseJsonBody(text)));
    });
    fc.assert(property, SEEDED);
    const nested = `{"labels":${'['.repeat(65)}${']'.repeat(65)}}`;
    expect(() => parseShortJsonBody(nested)).toThrow(/Nested more than/);
  });

  test('accepts a sequence of near-tokens as data exactly when JSON.parse does', () => {
    const numbers = ['0', '1', '-', '+', '.', 'e', 'E', '01', 'true', 'nul', 'null'];
    const strings = ['"', '"', '\\', '\\u', '00e', '9', '/', 'x', '\t', '\x7f', '\u2028'];
    const marks = ['[', ']', '{', '}', ',', ':', '"a":', ' ', '\v', '\u00a0'];
    const soup = fc.oneof(
      ...[numbers, strings, [...numbers, ...marks]].map((units) =>
        fc.string({ unit: fc.constantFrom(...units), maxLength: 5 }),
      ),
    );
    let accepted = 0;
    const property = fc.property(fc.constantFrom('#', '"#"', '[#]', '{#}', '[1,#]'), soup, (frame, middle) => {
      const text = `{"data":${frame.replace('#', () => middle)}}`;
      const { value, problem } = outcome(() => parseJsonBody(text));
      if (problem) expect(() => JSON.parse(text)).toThrow(SyntaxError);
      else expect(plain(value)).toEqual(JSON.parse(text));
      accepted += Number(!problem);
    });
    fc.assert(property, { ...SEEDED, numRuns: 10_000 });
    expect(accepted).toBeGreaterThan(1000);
  });
});

describe('cursors', () => {
  const text = fc.oneof(awkward, fc.bigInt().map(String), fc.double().map(String), fc.string({ unit: 'binary' }));

  test('are digits and nothing else, and keep their value', () => {
    const property = fc.property(text, (given) => {
      const isDigits = given.length > 0 && [...given].every((char) => '0123456789'.includes(char));
      const { value, problem } = outcome(() => parseCursor(given, 'cursor'));
      if (!isDigits) expect(problem.code).toBe('invalid_cursor');
      else expect(value).toBe(BigInt(given) < 2n ** 53n ? Number(given) : Number.MAX_SAFE_INTEGER);
    });
    fc.assert(property, SEEDED);
  });

  test('from Last-Event-ID are never swapped for another', () => {
    const query = fc.record({ after_seq: text, last_event_id: text, from_head: fc.boolean() }, { requiredKeys: [] });
    fc.assert(
      fc.property(fc.nat(), query, (id, given) => streamStart(String(id), given) === id),
      SEEDED,
    );
  });
});

test('a query string is refused, or every filter in it narrows by exactly its values', () => {
  const name = fc.oneof(
    { weight: 8, arbitrary: fc.constantFrom(...FILTER_NAMES) },
    fc.constantFrom('limit', 'since', 'control'),
    awkward,
  );
  const value = fc.oneof(awkward, fc.constantFrom('error', 'a,b*', 'true', '5'));
  const query = fc.dictionary(name, fc.oneof(value, fc.array(value, { minLength: 2, maxLength: 3 })), { maxKeys: 2 });
  let accepted = 0;
  const property = fc.property(fc.constantFrom(eventsQuery, runsQuery, streamQuery), query, (schema, given) => {
    const { value: filter } = outcome(() => validate(schema, given, 'query'));
    if (!filter) return;
    const valuesOf = (key, all = [given[key]].flat()) =>
      key === 'q' ? all.map((text) => text.toUpperCase()) : all.join().split(',');
    const sent = FILTER_NAMES.filter((key) => key in given).map((key) => valuesOf(key).sort());
    const applied = conditionsOf(filter).map(({ values, prefixes }) =>
      [...values, ...prefixes.map((prefix) => `${prefix}*`)].sort(),
    );
    expect(applied).toEqual(sent);
    accepted += sent.length;
  });
  fc.assert(property, SEEDED);
  expect(accepted).toBeGreaterThan(100);
});

test("an envelope's outline, and a run's text, are what parsing all of it gives", () => {
  const tricky = fc.oneof(
    awkward,
    fc.constantFrom('data', 'labels', 'entry', ',"data":', ',"labels":{', ',"entry":{', '$&'),
  );
  const labels = fc.option(fc.dictionary(tricky, tricky), { nil: undefined });
  const writer = { principal: RUNFEED_ITSELF, workspaceId: 'w' };
  const property = fc.property(tricky, labels, fc.boolean(), (name, given, hasPosition) => {
    const stored = (draft) => envelopeOf(draft, 1, '2026-01-01T00:00:00.000Z');
    const run = stored(
      runDraft(writer, { status: 'error', name, error: name, labels: given, measures: { a: 1, data: 2, position: 3 } }),
    );
    const data = new RawJson(JSON.stringify({ a: 1, labels: given, entry: {}, data: 2, position: 3 }));
    const event = stored(eventDraft(writer, { name, data }));
    expect(runJsonOf(run)).toBe(JSON.stringify(runOf(JSON.parse(run))));
    for (const text of [run, event].map((envelope) => (hasPosition ? withPosition(envelope, 7) : envelope))) {
      const whole = JSON.parse(text);
      const outline = { ...outlineOf(text), position: positionOf(text) };
      expect(outline).toEqual({ ...whole, data: undefined, labels: whole.labels && {} });
    }
  });
  fc.assert(property, SEEDED);
});
