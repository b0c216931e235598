import { expect, test } from 'vitest';
import { guardedLookup } from '../../libs/runtime/src/guarded-lookup.js';

const asked = [];
function lookup(host) {
  asked.push(host);
  return host.startsWith('hang') ? new Promise(() => {}) : Promise.resolve([{ address: '127.0.0.1', family: 4 }]);
}

test("one workspace's hanging names take one of Node's two threads for lookups", async () => {
  const lookupFor = guardedLookup(['127.0.0.1/32'], lookup);
  for (const n of [1, 2, 3]) lookupFor('greedy')(`hang-${n}.test`, {}, () => {});
  const address = await new Promise((resolve) =>
    lookupFor('other')('quick.test', {}, (_error, found) => resolve(found)),
  );
  expect(address).toBe('127.0.0.1');
  expect(asked).toEqual(['hang-1.test', 'quick.test']);
});
