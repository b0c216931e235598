import { randomInt } from 'node:crypto';
import { expect, test } from 'vitest';
import { passed, report } from './report.js';
import { runChaos } from './run.js';

test('a short chaos run loses, repeats, reorders and leaks nothing', { timeout: 300_000 }, async () => {
  const result = await runChaos({ seed: Number(process.env.SEED ?? randomInt(2 ** 31)), seconds: 15 });
  expect(passed(result), report(result)).toBe(true);
});
