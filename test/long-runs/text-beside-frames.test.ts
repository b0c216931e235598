import { describe, expect, test } from 'vitest';
import { holdsInOrder } from '../../libs/long-runs/src/seals/repeated-text.js';
import { textFrames } from '../harness/long-run.js';
import { withSeed } from '../harness/random.js';
import { sealInMemory } from './seal-in-memory.js';
import { DIALECTS, stored } from './streams.js';

const answers = (...texts) =>
  stored(
    'anthropic',
    texts.flatMap((text) => textFrames(text)),
  );
const ofDeltas = ({ items }) => items.flatMap(({ data }) => (data.channel ? [[data.channel, data.text]] : []));

test.each(DIALECTS)(
  'deltas that repeat the frames of $name add nothing, even if they stop early',
  ({ provider, stream }) =>
    withSeed((random) => {
      for (let round = 0; round < 30; round++) {
        const frames = stored(provider, [...stream(random), ...stream(random, { fail: random.chance(0.3) })]);
        const { items } = sealInMemory(frames);
        const channels = {
          text: ['message'],
          thinking: ['reasoning'],
          args: ['tool_call'],
          all: ['message', 'reasoning'],
        };
        const deltas = Object.entries(channels).flatMap(([channel, kinds]) => {
          const texts = items.flatMap(({ kind, data }) => (kinds.includes(kind) ? (data.text ?? data.arguments) : []));
          const characters = [...texts.join(random.pick(['', '\n\n'])).toWellFormed()];
          const text = characters.slice(0, random.pick([Infinity, random.int(1, 20)])).join('');
          return text ? [[channel, 0, text]] : [];
        });
        expect(sealInMemory(frames, { deltas })).toMatchObject({ items, degraded: false });
      }
    }),
);

test.each([
  ['an answer after them', ['Let me look.'], 'Let me look. At six.', ' At six.'],
  ['an answer before them', ['Anything else?'], 'At six. Anything else?', 'At six. '],
  ['a line between two', ['Let me look.', 'At 😀 six.'], 'Let me look.\n[searching]\nAt 😀 six.', '\n[searching]\n'],
  ['an answer that has a word of theirs', ['billing'], 'Your billing date is Monday.', 'Your billing date is Monday.'],
  ['a second answer that is part of the first', ['Yes, I will check.'], 'Yes, I will check.Yes', 'Yes'],
  ['only the last answer', ['Let me look.', 'At six.'], 'At six.', undefined],
  ['the same digits in another order', ['12', '34'], '3142', '3142'],
])('of deltas with %s, the record adds what the frames lack', (_what, inFrames, text, added) => {
  const seal = sealInMemory(answers(...inFrames), { deltas: [['text', 0, text]] });
  expect([ofDeltas(seal), seal.degraded]).toEqual([added ? [['text', added]] : [], false]);
});

test("the AI SDK's deltas add nothing when its parts are mixed, or its text is taken back", () => {
  const start = (id) => ({ type: 'text-start', id });
  const say = (id, delta) => ({ type: 'text-delta', id, delta });
  const takenBack = [start('a'), say('a', 'Low'), { type: 'reset-step' }];
  const mixed = [start('a'), start('b'), say('a', 'High '), say('b', 'at '), say('a', 'tide'), say('b', 'six')];
  const frames = stored('ai-sdk', [{ type: 'start-step' }, ...takenBack, ...mixed, { type: 'finish-step' }]);
  const { of } = sealInMemory(frames, { deltas: [['text', 0, 'LowHigh at tidesix']] });
  expect(of('message').map(({ text }) => text)).toEqual(['High tide', 'at six']);
});

test('other channels are kept beside the answer of the frames', () => {
  const deltas = [
    ['text', 0, 'Six'],
    ['notes', 0, 'From the table'],
    ['thinking', 0, 'Hm'],
  ];
  expect(ofDeltas(sealInMemory(answers('Six'), { deltas }))).toEqual([
    ['thinking', 'Hm'],
    ['notes', 'From the table'],
  ]);
});

describe('lost text', () => {
  const whole = textFrames('High tide');
  const call = { type: 'content_block_start', index: 1, content_block: { type: 'tool_use', id: 't', name: 'f' } };
  const error = { type: 'error', error: { message: 'Overloaded' } };

  test.each([
    ['is taken for a copy of a whole answer', whole, { lost: ['text', ''] }, false],
    [
      'is taken for one if what is left agrees',
      whole,
      {
        deltas: [
          ['text', 1, 'i'],
          ['text', 5, 'tide'],
        ],
      },
      false,
    ],
    ['degrades the seal if what is left differs', whole, { deltas: [['text', 4, 'water']] }, true],
    ['degrades it on another channel', whole, { lost: ['notes'] }, true],
    ['degrades it as reasoning that the frames lack', whole, { lost: ['thinking'] }, true],
    ['degrades it after an error', [...whole.slice(0, 3), error], { lost: ['text'] }, true],
    ['degrades it after a response that stops', whole.slice(0, 3), { lost: ['text'] }, true],
    ['degrades it after a call', whole.toSpliced(4, 0, call), { lost: ['text'] }, true],
  ])('%s', (_what, frames, text, degraded) =>
    expect(sealInMemory(stored('anthropic', frames), text).degraded).toBe(degraded),
  );
});

test('the search for repeated text agrees with includes()', () =>
  withSeed((random) => {
    const text = (most) => Array.from({ length: random.int(0, most) }, () => random.pick(['a', 'a', 'b'])).join('');
    const pairs = Array.from({ length: 2000 }, () => [text(20), text(6)]);
    expect(pairs.filter(([whole, part]) => holdsInOrder(whole, [part]) !== whole.includes(part))).toEqual([]);
  }));
