import { expect, onTestFinished, test, vi } from 'vitest';
import { Runfeed } from '#client';

test('a request with no answer mentions CORS only from a page of another origin', async () => {
  onTestFinished(() => void vi.unstubAllGlobals());
  const client = new Runfeed({ url: 'https://runfeed.example/api', fetch: () => Promise.reject(new TypeError()) });
  const messageFrom = (origin) => {
    vi.stubGlobal('location', origin && { origin });
    return client.me().catch((error) => error.message);
  };
  const plain = 'No answer from https://runfeed.example/api. Check that Runfeed runs there.';
  expect(await messageFrom(undefined)).toBe(plain);
  expect(await messageFrom('https://runfeed.example')).toBe(plain);
  expect(await messageFrom('https://shop.example')).toContain('RUNFEED_CORS_ORIGINS has https://shop.example');
});
