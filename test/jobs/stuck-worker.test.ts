import { expect, onTestFinished, test, vi } from 'vitest';
import { connectRedis } from '#redis';
import { OpenQueue } from '../../libs/jobs/src/open-queue.js';
import { waitFor } from '../harness/index.js';

test.each([0, 1])('a worker that has stopped taking jobs is replaced (a job delayed by %i ms)', async (delay) => {
  const redis = connectRedis(process.env.REDIS_URL, 'a test', { maxRetriesPerRequest: null });
  const handle = vi.fn(async () => {});
  vi.useFakeTimers({ toFake: ['performance'] });
  const open = new OpenQueue({ name: 'stuck', concurrency: 1, process: handle }, redis, crypto.randomUUID());
  onTestFinished(async () => {
    vi.useRealTimers();
    await open.queue.obliterate({ force: true });
    await open.close();
    redis.disconnect();
  });
  const stuck = open.worker;
  await stuck.pause();
  await open.queue.add('job', {}, { delay });

  const tick = async () => {
    vi.advanceTimersByTime(1000);
    await open.keepUp();
    return handle.mock.calls.length > 0;
  };
  await waitFor('the job to run', tick, { timeoutMs: 100_000 });
  expect(open.worker).not.toBe(stuck);
});
