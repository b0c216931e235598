import { expect } from 'vitest';
import { accessibilityFaults, PHONE, useConsole } from './browser.js';

/** Gives a function that opens a management view, with the ways to work it and a record of what it asked and sent. */
export function useManagement(deployment) {
  const { open } = useConsole(deployment);
  return async (client, view, options = {}) => {
    const page = await open(client, `?view=${view}`, options);
    const [questions, answers, sent] = [[], [], []];
    page.on('dialog', (dialog) => {
      questions.push(dialog.message());
      const reply = answers.shift();
      return reply === false ? dialog.dismiss() : dialog.accept(reply);
    });
    page.on('request', (request) => {
      if (request.method() !== 'GET') sent.push(`${request.method()} ${new URL(request.url()).pathname}`);
    });
    return {
      page,
      questions,
      sent,
      /** Sets the answer to the next question: `false`, or a text to type. Any other question is accepted. */
      answer: (reply) => answers.push(reply),
      click: (name, within = page) => within.getByRole('button', { name }).click(),
      follow: (name, within = page) => within.getByRole('link', { name, exact: true }).click(),
    };
  };
}

export const put = (client, path, body) => client.request('PUT', path, { body });
export const refusalOn = (page, text) => page.getByRole('alert').getByText(text).waitFor();

export async function fill(within, fields) {
  for (const [label, value] of Object.entries(fields)) await within.getByLabel(label).fill(value);
}

/** Checks the page at both sizes. `SCREENSHOTS=<folder>` also saves a picture of each. */
export async function expectSound(page, name) {
  for (const viewport of [PHONE.viewport, { width: 1440, height: 1000 }]) {
    await page.setViewportSize(viewport);
    expect(await overflowOf(page), name).toBe(0);
    if (!process.env.SCREENSHOTS) continue;
    for (const alert of await page.getByRole('alert').all()) await alert.scrollIntoViewIfNeeded();
    await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${viewport.width}.png` });
  }
  expect(await accessibilityFaults(page), name).toEqual([]);
}

/** Gives the most pixels by which the page or one of its lists would scroll sideways. */
export const overflowOf = (page) =>
  page
    .locator('html, main, .manage-cards')
    .evaluateAll((boxes) => Math.max(...boxes.map((box) => box.scrollWidth - box.clientWidth)));
