import { gzipSync } from 'node:zlib';
import { build } from 'vite';
import { expect, onTestFinished, test } from 'vitest';
import { launchChromium } from '../harness/chromium.js';
import { useDeployment } from '../harness/vitest.js';

const deployment = useDeployment();

async function bundle(entry) {
  const [{ output }] = await build({
    configFile: false,
    logLevel: 'silent',
    define: { 'process.env.NODE_ENV': '"production"' },
    build: { write: false, minify: true, lib: { entry, formats: ['iife'], name: 'bundled' } },
  });
  return output[0];
}

test('the client bundles to under 10 kB gzipped, of its own code only', async () => {
  const { code, moduleIds } = await bundle('libs/client/src/index.ts');
  expect(code).toContain('last_event_id');
  expect(moduleIds.filter((id) => !id.includes('/libs/client/src/') && !id.startsWith('\0'))).toEqual([]);
  expect(gzipSync(code).length).toBeLessThan(10_000);
});

test('in a browser the hooks show history, go live, follow their arguments and let go', async () => {
  const admin = await deployment.operator.createWorkspace();
  await admin.record([{ status: 'error' }, { status: 'success' }, { status: 'success' }]);
  const browser = await launchChromium();
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  await page.goto(`${deployment.services[0].url}/healthz`);
  await page.evaluate((await bundle('test/client/feed-page.ts')).code);
  await page.evaluate((key) => {
    // As on a page served over plain http.
    delete Crypto.prototype.randomUUID;
    globalThis.streams = [];
    const noting = (url, init) => {
      if (url.includes('control=')) streams.push(init.signal);
      return fetch(url, init);
    };
    globalThis.client = new Runfeed({ url: '/', key, fetch: noting });
  }, admin.key.secret);
  const show = (options) => page.evaluate((options) => show(options && { client, options }), options);
  const shows = (text) => expect.poll(() => page.textContent('main'), { timeout: 20_000 }).toBe(text);
  const areClosed = () => page.evaluate(() => streams.map((signal) => signal.aborted));

  await show({ last: 2, keep: 3 });
  await shows('live [4,5]');
  await page.evaluate(() => Promise.all([client.emit({ name: 'a' }), client.emit({ name: 'b' })]));
  await shows('live [5,6,7]');
  await show({ last: 2, status: 'error' });
  await shows('live [3]');
  expect(await areClosed()).toEqual([true, false]);
  await show(null);
  await expect.poll(areClosed).toEqual([true, true]);
  await show({ status: 'nope' });
  await shows('closed [] validation_failed');

  const showThread = (threadId) => page.evaluate((threadId) => show({ client, threadId }), threadId);
  await showThread('a');
  await shows('live []');
  await page.evaluate(async () => {
    globalThis.run = await client.start({ thread_id: 'a' });
    run.delta('Hello');
  });
  await shows('live [running Hello]');
  await page.evaluate(() => run.finish());
  await shows('live [success Hello]');
  await showThread('b');
  await shows('live []');
  expect((await areClosed()).slice(-2)).toEqual([true, false]);
});
