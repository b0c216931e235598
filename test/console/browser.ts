import axe from 'axe-core';
import { afterAll, afterEach, beforeAll, expect } from 'vitest';
import { launchChromium } from '../harness/chromium.js';

export const PHONE = { viewport: { width: 375, height: 740 } };

export const eventually = (probe) => expect.poll(probe);
export const live = (within) => within.getByRole('status').getByText('Live').waitFor();
export const titles = (page) => page.locator('.row .title').allTextContents();
export const chart = (page, name) => page.getByRole('figure', { name }).locator('figcaption').textContent();

/**
 * One browser for a file. A test fails if any of its pages throws, breaks the content security policy, or asks another
 * origin for anything.
 */
export function useConsole(deployment) {
  let browser;
  const problems = [];
  beforeAll(async () => {
    browser = await launchChromium();
  }, 300_000);
  afterAll(() => browser?.close());
  afterEach(async () => {
    await Promise.all(browser.contexts().map((context) => context.close()));
    expect(problems.splice(0)).toEqual([]);
  });

  /** Opens a page with no key. `prepare` gets the page before it loads, and other options go to its context. */
  async function visit(search = '', { origin = deployment.services[0].url, prepare = undefined, ...options } = {}) {
    const page = await (await browser.newContext({ locale: 'en-US', reducedMotion: 'reduce', ...options })).newPage();
    page.setDefaultTimeout(60_000);
    page.on('pageerror', (error) => problems.push(error.message));
    page.on('console', (message) => /Content.Security.Policy/i.test(message.text()) && problems.push(message.text()));
    page.on(
      'request',
      (request) => /^https?:\/\/(?!127\.0\.0\.1:)/.test(request.url()) && problems.push(request.url()),
    );
    // The wait before a reconnect is mostly random, and grows to 15 s. No test here is about that wait.
    await page.addInitScript('Math.random = ((random) => () => random() / 50)(Math.random)');
    await prepare?.(page);
    await page.goto(new URL(`/${search}`, origin).href);
    return page;
  }

  /** Opens a page that is signed in with this client's key. */
  function open(client, search = '', { prepare = undefined, ...options } = {}) {
    const signIn = async (page) => {
      await page.addInitScript(
        `window.name ||= (sessionStorage.setItem('runfeed.key', '${client.key.secret}'), 'once')`,
      );
      await prepare?.(page);
    };
    return visit(search, { ...options, prepare: signIn });
  }

  return { visit, open };
}

/** Gives what axe finds serious or critical on the page as it stands. */
export async function accessibilityFaults(page) {
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate(`axe.run({ resultTypes: ['violations'] })`);
  return violations
    .filter(({ impact }) => ['serious', 'critical'].includes(impact))
    .flatMap(({ id, nodes }) => nodes.map(({ target, failureSummary }) => `${id} at ${target}: ${failureSummary}`));
}
