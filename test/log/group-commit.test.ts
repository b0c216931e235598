import { setImmediate } from 'node:timers/promises';
import { describe, expect, test, vi } from 'vitest';
import { CommitQueue, Group } from '../../libs/log/src/write/group-commit.js';
import { Pacer } from '../../libs/log/src/write/pacer.js';
import { range } from '../harness/vitest.js';

const request = ({ events = 1, body = '{}', keys = [] } = {}) => ({
  drafts: range(1, events).map(() => ({ body })),
  claims: keys.map((claim) => ({ claim })),
});

/** Says for each request whether one group took it. */
function addAll(...requests) {
  const group = new Group();
  return requests.map((one) => group.add(one));
}

describe('a group', () => {
  test('never holds one idempotency key twice', () => {
    const requests = [['a'], ['b', 'a'], ['b']].map((keys) => request({ keys }));
    expect(addAll(...requests)).toEqual([true, false, true]);
  });

  test('is full at 1,000 events', () => {
    expect(addAll(request({ events: 999 }), request(), request())).toEqual([true, true, false]);
  });

  test('is full at 256 requests', () => {
    expect(addAll(...range(1, 300).map(() => request())).indexOf(false)).toBe(256);
  });

  test('counts a large event by its size', () => {
    expect(addAll(request({ body: 'x'.repeat(1000 * 4096) }), request())).toEqual([true, false]);
  });

  test('takes a first request of any size, which would otherwise wait forever', () => {
    expect(addAll(request({ events: 1001 }))).toEqual([true]);
  });
});

describe('a commit queue', () => {
  const write = (name, { deadline = Infinity, keys = [] } = {}) => ({ name, deadline, request: request({ keys }) });
  const names = (writes) => writes.map(({ name }) => name).join('');

  /** Its commits last until the test ends them. */
  function manualQueue(maxInFlight = 1, pacer = undefined) {
    const [groups, inFlight, onIdle] = [[], [], vi.fn()];
    const commit = () => {
      groups.push(names(queue.takeGroup()));
      return new Promise((resolve) => inFlight.push(resolve));
    };
    const queue = new CommitQueue(commit, maxInFlight, onIdle, pacer);
    const push = (...writes) => (writes.forEach((one) => queue.push(one)), setImmediate());
    const endCommit = () => (inFlight.shift()(), setImmediate());
    return { queue, groups, onIdle, push, endCommit };
  }

  test('writes of one turn share a commit, and those that arrive during it share the next', async () => {
    const { groups, push, endCommit } = manualQueue();
    await push(write('a'), write('b'));
    await push(write('c'));
    await push(write('d'));
    expect(groups).toEqual(['ab']);
    await endCommit();
    expect(groups).toEqual(['ab', 'cd']);
  });

  test('a group waits for its pacer, and takes the writes that have come meanwhile', async () => {
    const { groups, push, endCommit } = manualQueue(1, new Pacer({ ms: 60_000, enough: 3 }));
    await push(write('a'), write('b'));
    await endCommit();
    for (const name of 'cd') await push(write(name)).then(setImmediate);
    expect(groups).toEqual(['ab']);
    await push(write('e')).then(setImmediate);
    expect(groups).toEqual(['ab', 'cde']);
  });

  test('no write overtakes one that has to wait for the next group', async () => {
    const { groups, push, endCommit } = manualQueue();
    await push(write('a', { keys: ['same'] }), write('b', { keys: ['same'] }), write('c'));
    await endCommit();
    expect(groups).toEqual(['a', 'bc']);
  });

  test('writes that are put back go before those that came later', async () => {
    const { queue, groups, push, endCommit } = manualQueue();
    await push(write('a'));
    await push(write('b'));
    queue.putBack([write('a')]);
    await endCommit();
    expect(groups).toEqual(['a', 'ab']);
  });

  test('a write that is put back after the queue went idle is still committed', async () => {
    const { queue, groups, push, endCommit } = manualQueue();
    await push(write('a'));
    await endCommit();
    queue.putBack([write('a')]);
    await setImmediate();
    expect(groups).toEqual(['a', 'a']);
  });

  test('it is idle only when the last commit in flight has ended', async () => {
    const { groups, onIdle, push, endCommit } = manualQueue(2);
    for (const name of 'abc') await push(write(name));
    expect(groups).toEqual(['a', 'b']);
    await endCommit();
    await endCommit();
    expect(onIdle).not.toHaveBeenCalled();
    await endCommit();
    expect(onIdle).toHaveBeenCalledOnce();
  });

  test('only writes whose deadline has passed are overdue', () => {
    const { queue } = manualQueue();
    for (const deadline of [1, 2, 3, 4]) queue.push(write(deadline, { deadline }));
    expect([0, 2, 9].map((now) => names(queue.takeOverdue(now)))).toEqual(['', '12', '34']);
  });
});
