import { build } from 'vite';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { launchChromium } from '../harness/chromium.js';
import { fromTestApp } from '../versions/resolve.js';

export async function bundle(entry) {
  const [{ output }] = await build({
    configFile: false,
    logLevel: 'silent',
    plugins: [fromTestApp()],
    define: { 'process.env.NODE_ENV': '"production"' },
    build: { write: false, minify: true, lib: { entry, formats: ['iife'], name: 'bundled' } },
  });
  return output[0];
}

/** One browser for a file. Gives the function that opens a page with the hooks in it. */
export function useHookPages(deployment) {
  let browser, script;
  beforeAll(async () => {
    [browser, { code: script }] = await Promise.all([launchChromium(), bundle('test/client/feed-page.ts')]);
  });
  afterAll(() => browser?.close());

  /** Opens a page whose `client` notes its streams' signals in `streams`, and the text of all its answers in `received`. */
  async function openPage(key) {
    const page = await browser.newPage();
    onTestFinished(() => page.close());
    await page.goto(`${deployment.services[0].url}/healthz`);
    await page.evaluate(script);
    await page.evaluate((key) => {
      // As on a page served over plain http.
      delete Crypto.prototype.randomUUID;
      Object.assign(globalThis, { streams: [], received: '' });
      const noting = async (url, init) => {
        if (url.includes('control=')) streams.push(init.signal);
        const response = await fetch(url, init);
        const transform = (chunk, next) => {
          globalThis.received += new TextDecoder().decode(chunk);
          next.enqueue(chunk);
        };
        return new Response(response.body.pipeThrough(new TransformStream({ transform })), response);
      };
      globalThis.client = new Runfeed({ url: '/', key, fetch: noting });
    }, key);
    return {
      page,
      mount: (hooks) => page.evaluate((hooks) => mount(client, hooks), hooks),
      shown: (read) => expect.poll(async () => read(await page.evaluate(() => shown))),
      openStreams: () => page.evaluate(() => streams.filter((signal) => !signal.aborted).length),
    };
  }

  return openPage;
}
