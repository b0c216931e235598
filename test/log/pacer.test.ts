// Each test plays two seconds of writes against a pacer, on a fake clock. A commit takes 2 ms.
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Pacer } from '../../libs/log/src/write/pacer.js';

const PACE = { ms: 20, enough: 30 };
const [COMMIT_MS, PLAY_MS] = [2, 2000];

beforeEach(() => void vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] }));
afterEach(() => void vi.useRealTimers());

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** `clients` gets `write`, which resolves once committed. Gives each group's size, and how long each write took. */
async function play(clients) {
  const [pacer, groups, tookMs] = [new Pacer(PACE), [], []];
  let [waiting, isRunning] = [[], false];
  const run = async () => {
    isRunning = true;
    await sleep(0);
    while (waiting.length > 0) {
      await pacer.fill(waiting.length);
      const group = waiting;
      waiting = [];
      pacer.began(group.length);
      groups.push(group.length);
      await sleep(COMMIT_MS);
      for (const resolve of group) resolve();
    }
    isRunning = false;
  };
  const write = async () => {
    const began = performance.now();
    await new Promise((resolve) => {
      waiting.push(resolve);
      void pacer.join();
      if (!isRunning) void run();
    });
    tookMs.push(performance.now() - began);
  };
  clients(write);
  await vi.advanceTimersByTimeAsync(PLAY_MS);
  return { groups, tookMs };
}

const forever = async (step) => {
  for (;;) await step();
};

/** It begins with two writes at once, as any load has now and then. */
const steadily = (gapMs, writes) => (write) => {
  void write();
  void forever(() => (Array.from({ length: writes }, write), sleep(gapMs)));
};

const awaitingReplies = (clients) => (write) => {
  for (let client = 0; client < clients; client++) void forever(() => write().then(() => sleep(1)));
};

test.each([
  [250, 4, 1, 5],
  [1000, 1, 1, 20],
  [2000, 1, 2, 30],
])(
  'a steady %i writes a second stay in large groups, and wait no longer than the pace',
  async (_, gapMs, writes, size) => {
    const { groups, tookMs } = await play(steadily(gapMs, writes));
    expect(Math.min(...groups.slice(3))).toBeGreaterThanOrEqual(size - 1);
    expect(Math.max(...groups)).toBeLessThanOrEqual(PACE.enough + 1);
    expect(Math.max(...tookMs)).toBeLessThanOrEqual(PACE.ms + COMMIT_MS + 1);
  },
);

test('groups grow again after a lull', async () => {
  const { groups } = await play((write) => {
    const isLull = () => performance.now() % 250 > 200;
    void write();
    void forever(() => (write(), sleep(isLull() ? 4 : 1)));
  });
  expect(groups.length).toBeLessThanOrEqual((1.1 * PLAY_MS) / PACE.ms);
});

test('a load that is too light to fill groups is not kept waiting', async () => {
  const { tookMs } = await play(steadily(10, 1));
  expect(Math.max(...tookMs.slice(6))).toBeLessThanOrEqual(COMMIT_MS + 1);
});

test('a lone client never waits', async () => {
  expect(Math.max(...(await play(awaitingReplies(1))).tookMs)).toBeLessThanOrEqual(COMMIT_MS + 1);
});

test.each([2, 8, 64])(
  '%i clients that await their replies wait for the pace at most once a second',
  async (clients) => {
    const { tookMs } = await play(awaitingReplies(clients));
    expect(tookMs.length).toBeGreaterThan(250 * clients);
    expect(tookMs.filter((ms) => ms > PACE.ms / 2).length).toBeLessThanOrEqual((clients * PLAY_MS) / 1000);
  },
);
