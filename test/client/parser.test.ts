import { expect, test } from 'vitest';
import { FrameParser } from '../../libs/client/src/sse.js';

const LINES = [
  ['\uFEFFretry: 1730', 'id: 7', ''],
  [': only a comment', ''],
  ['id: 8', 'data: {"name":"é€😀\u2028: x"}', ''],
  [': keepalive', 'id:9', ''],
  ['event: close', 'data:  two', 'data', 'data: lines', 'retry: soon', 'unknown: field', '', ''],
  ['id: 10', 'data: never finished'],
].flat();

const FRAMES = [
  { retry: 1730, id: '7' },
  { id: '8', data: '{"name":"é€😀\u2028: x"}' },
  { id: '9' },
  { event: 'close', data: ' two\n\nlines' },
];

function parse(chunks) {
  const parser = new FrameParser();
  return chunks.flatMap((chunk) => parser.push(chunk));
}

test.for(['\n', '\r\n', '\r'])('a stream whose lines end in %j may be split at any byte', (ending) => {
  const bytes = new TextEncoder().encode(LINES.join(ending) + ending);
  expect(parse([...bytes].map((byte) => Uint8Array.of(byte)))).toEqual(FRAMES);
  for (let first = 0; first <= bytes.length; first++) {
    for (let second = first; second <= bytes.length; second++) {
      const chunks = [bytes.subarray(0, first), bytes.subarray(first, second), bytes.subarray(second)];
      expect(JSON.stringify(parse(chunks)), `split at ${first} and ${second}`).toBe(JSON.stringify(FRAMES));
    }
  }
});
