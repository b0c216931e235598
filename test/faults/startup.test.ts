import { expect, onTestFinished, test } from 'vitest';
import { TcpProxy } from '../harness/index.js';
import { useDeployment } from '../harness/vitest.js';

const deployment = useDeployment({ roles: [] });

test('a process starts although the answer to each statement is lost the first time', async () => {
  const proxy = await TcpProxy.before(deployment.databaseUrl);
  onTestFinished(() => proxy.close());
  const seen = new Set();
  proxy.cutAfter = (bytes) => {
    const statement = bytes
      .toString('latin1')
      .match(/(select|with)\s[^\0]+/gi)
      ?.join();
    if (!statement || seen.has(statement)) return false;
    seen.add(statement);
    return true;
  };

  await deployment.add('serve', { DATABASE_URL: proxy.url, RUNFEED_TEST_TIMERS: 'start_retry=10' });

  expect([...seen].join()).toMatch(/key_version/);
  expect([...seen].join()).toMatch(/key_secrets/);
  expect([...seen].join()).toMatch(/ledger_head/);
});
