import { expect, test } from 'vitest';
import { lengthOf, readDuration, spellDuration, spellInOneUnit } from '#protocol';
import { seconds } from '../../apps/cli/src/shared/options.js';

test.for([
  ['25h', 90_000_000],
  ['1.1 Hours', 3_960_000],
  ['1h 30MIN', 5_400_000],
  ['0,5s', 500],
  ['2w', 1_209_600_000],
  ...['', '25', '1,500s', '1mo', '6M', '1y', '-5m', '1h30'].map((text) => [text, undefined]),
])('"%s" is read as %s ms', ([text, ms]) => {
  expect(readDuration(text)).toBe(ms);
});

test.for([
  [90_000_000, '1d 1h', '25h'],
  [1_209_600_000, '14d', '14d'],
  [61_000, '1m 1s', '61s'],
  [1500, '1s 500ms', '1500ms'],
])('%s ms is spelled %s, or %s', ([ms, ...spellings]) => {
  expect([spellDuration(ms), spellInOneUnit(ms)]).toEqual(spellings);
  expect(spellings.map(readDuration)).toEqual([ms, ms]);
});

test('a URL takes only one unit of one letter, and a flag any whole number of seconds', () => {
  expect(['15m', '1h30m', '1.5h', '5ms', '1H'].map(lengthOf)).toEqual([900_000, ...Array(4).fill(undefined)]);
  expect(['90s', '1h30m', '1.5h'].map(seconds)).toEqual([90, 5400, 5400]);
  expect(() => seconds('1500ms')).toThrow('whole number of seconds');
  expect(() => seconds('0s')).toThrow('Give a length');
});
