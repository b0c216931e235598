// Reading an export is a series of short steps, whatever the body holds. The server serves other tenants between them.
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Problem, RUNFEED_ITSELF, runInput, runToEnd } from '#protocol';
import { Batch } from '../../libs/otel/src/runs/batch.js';
import { JSON_ENCODING, PROTOBUF } from '../../libs/otel/src/wire/index.js';
import { range } from '../harness/vitest.js';
import { around, encode, field, named, span } from './spans.js';

const READERS = { protobuf: PROTOBUF, json: JSON_ENCODING };
const SIZE = 320_000;

const fill = (part) => Buffer.alloc(SIZE, part);
const commas = (item) =>
  Array(SIZE / 4)
    .fill(item)
    .join();

const LARGE = {
  protobuf: {
    'many spans': around.protobuf(...range(1, SIZE / 32).map(() => named.protobuf(''))),
    'one span with many attributes': around.protobuf(named.protobuf('a', fill(field(9)))),
    'one attribute with a long list': around.protobuf(
      named.protobuf('a', field(9, field(2, field(5, fill(field(1)))))),
    ),
    'a resource with many attributes': field(1, field(1, fill(field(1)))),
    'many unknown fields': fill(field(14)),
  },
  json: {
    'many spans': around.json(...range(1, SIZE / 80).map(() => named.json(''))),
    'one span with many attributes': around.json(named.json('a', `"attributes":[${commas('{ }')}]`)),
    'a name that is a long list': around.json(`{"name":[${commas('{ }')}]}`),
    'a long unknown field': `{"later":[${commas('[ ]')}]}`,
    'a long string of escapes': `{"later":"${fill('\\"')}"}`,
  },
};

describe.for(Object.keys(READERS))('in %s', (encoding) => {
  const read = (bytes, batch) => READERS[encoding].read(Buffer.from(bytes), batch);

  test.for(Object.entries(LARGE[encoding]))('%s take a step for each 20 kB or less', ([, body]) => {
    expect([...read(body, new Batch(RUNFEED_ITSELF))].length).toBeGreaterThan(SIZE / 20_000);
  });

  test('a damaged body gives valid runs or a refusal, and never a fault of the server', () => {
    const attributes = {
      'http.method': 'GET',
      'http.status_code': 500,
      'runfeed.label.a': 1.5,
      'runfeed.measure.b': 2,
    };
    const spans = [
      { attributes, exception: { 'exception.message': 'No' } },
      { attributes, name: 'n'.repeat(17_000) },
    ];
    const ids = { start: 1.7e12, traceId: 'a'.repeat(32) };
    const whole = encode(
      encoding,
      spans.map((each, n) => span({ ...each, ...ids, spanId: `${n + 1}`.repeat(16) })),
    );
    const byte = fc.oneof(fc.nat(255), fc.constantFrom(...Buffer.from('{}[]",:\\09e-')));
    // The long name in the middle has nothing to break, so the damage goes near either end.
    const damage = fc.array(fc.tuple(fc.integer({ min: -500, max: 1000 }), byte), { minLength: 1, maxLength: 3 });
    const seen = new Set();
    fc.assert(
      fc.property(damage, (changes) => {
        const [bytes, batch] = [Buffer.from(whole), new Batch(RUNFEED_ITSELF)];
        for (const [at, value] of changes) bytes[at < 0 ? bytes.length + at : at] = value;
        try {
          runToEnd(read(bytes, batch));
        } catch (error) {
          expect(error).toBeInstanceOf(Problem);
          return void seen.add(error.code);
        }
        for (const run of batch.runs.values()) seen.add(runInput.parse(batch.inputOf(run)).source);
      }),
      { numRuns: 400, seed: Number(process.env.SEED ?? 1) },
    );
    expect(seen).toEqual(new Set(['validation_failed', 'otel']));
  });
});
