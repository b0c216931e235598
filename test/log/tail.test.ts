import { expect, onTestFinished, test, vi } from 'vitest';
import { LogTail, TailLoop } from '#log';
import { Pool } from '#postgres';
import { waitFor } from '../harness/index.js';
import { useDeployment } from '../harness/vitest.js';

const deployment = useDeployment({ roles: ['core', 'relay'], ownRedis: true });

test('a watcher hears which log has moved, with Redis and without, and a tail with none follows nothing', async () => {
  const admin = await deployment.operator.createWorkspace();
  const main = new Pool(deployment.databaseUrl, 2, 5000);
  const tail = new LogTail({ main }, { REDIS_URL: deployment.ownRedis.url });
  tail.onModuleInit();
  onTestFinished(() => tail.onApplicationShutdown().then(() => main.end()));
  const heard = [];
  const watcher = (workspaceId) => heard.push(workspaceId);

  for (const hasRedis of [true, false]) {
    if (!hasRedis) await deployment.ownRedis.stop();
    heard.length = 0;
    tail.watch(watcher);
    await waitFor('word that any log may have moved', () => heard.includes(undefined));
    heard.length = 0;
    await admin.emit();
    await waitFor('word of the log', () => heard.includes(admin.workspace));
    tail.unwatch(watcher);
    await waitFor('the tail to stop following', () => tail.epoch === '');
  }
});

test('a loop makes a pass when its own log moves, and otherwise only its slow check', async () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const watchers = new Set();
  const tail = { watch: (watcher) => watchers.add(watcher), unwatch: (watcher) => watchers.delete(watcher) };
  const pass = vi.fn(async () => ({ restMs: 0, hasMore: false }));
  const loop = new TailLoop(tail, { name: 'Testing', follows: (id) => id === 'own', pass });
  const passesAfter = async (action, ms = 1) => {
    pass.mockClear();
    action();
    await vi.advanceTimersByTimeAsync(ms);
    return pass.mock.calls.length;
  };
  const moved = (id) => () => watchers.forEach((watcher) => watcher(id));

  // The second pass finds what was committed before the tail was watched.
  expect(await passesAfter(() => loop.start())).toBe(2);
  expect(await passesAfter(moved('other'))).toBe(0);
  expect(await passesAfter(moved('own'))).toBe(1);
  expect(await passesAfter(moved(undefined))).toBe(1);
  expect(await passesAfter(() => {}, 1000)).toBe(1);
  pass.mockResolvedValue({ unusedForMs: 60_000 });
  expect([await passesAfter(moved('own'), 5000), watchers.size]).toEqual([1, 0]);
  await loop.stop();
});
