import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { range, useDeployment } from '../harness/vitest.js';
import { eventually, live, titles, useConsole } from './browser.js';

const deployment = useDeployment({ shared: true });
const { open } = useConsole(deployment);

test('ten tabs stay live on HTTP/1.1, where a browser has six connections', async () => {
  const admin = await deployment.operator.createWorkspace();
  const run = await admin.start({ name: 'chat', thread_id: 'chat' });
  const first = await open(admin, '?status=success');
  await live(first);
  const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
  expect(await first.locator('.version').textContent()).toBe(version);

  const openTab = async (search) => {
    const page = await first.context().newPage();
    await page.addInitScript(`sessionStorage.setItem('runfeed.key', '${admin.key.secret}')`);
    await page.goto(new URL(search, first.url()).href);
    await live(page);
    return page;
  };
  const thread = await openTab('/?view=thread&id=chat');
  const lists = [first];
  for (const _ of range(1, 8)) lists.push(await openTab('/?status=success'));

  const names = [];
  for (const [index, name] of ['one', 'two'].entries()) {
    names.unshift((await admin.record({ status: 'success', name })).name);
    await admin.post(`/v1/runs/${run.id}/steps`, { index, name: `step ${name}`, status: 'success' });
    for (const page of lists) await eventually(() => titles(page)).toEqual(names);
    await thread.getByText(`step ${name}`).waitFor();
  }
  for (const page of [...lists, thread])
    expect(await page.getByRole('status').getByText('Live').isVisible()).toBe(true);

  await deployment.operator.in(admin.workspace).revokeKey('admin');
  for (const page of [...lists, thread]) await page.getByRole('button', { name: 'Sign in' }).waitFor();
});
