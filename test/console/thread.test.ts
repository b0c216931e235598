import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { range, useDeployment } from '../harness/vitest.js';
import { accessibilityFaults, chart, eventually, live, PHONE, useConsole } from './browser.js';

const deployment = useDeployment({
  roles: ['serve', 'serve'],
  env: { RUNFEED_SEAL_GRACE_SECONDS: '0', RUNFEED_CANCEL_GRACE_SECONDS: '600' },
});
const MARKUP = '<img src=x onerror=alert(1)>';
const { open: signIn } = useConsole(deployment);

const rows = (page) => page.locator('[role=rowgroup] .row :is(.status, .title)').allTextContents();
const textOf = (page, channel = 'text') => page.getByLabel(`Channel ${channel}`).locator('p').allTextContents();
const steps = (page) => page.getByLabel('Steps').locator('.status, .line-name').allTextContents();

/** A run over plain HTTP, so that nothing renews it unasked. */
async function start(client, fields) {
  const { run_id: id } = await client.record({ status: 'running', ...fields });
  const sent = {};
  const write = async (lane, body) => {
    const reply = await client.post(`/v1/runs/${id}/${lane}`, body);
    expect(reply.status, reply.text).toBeLessThan(300);
  };
  const say = (text, channel = 'text') => {
    const before = sent[channel] ?? '';
    sent[channel] = before + text;
    return write('deltas', { offset: Buffer.byteLength(before), text, channel });
  };
  return { id, sent, write, say };
}

/** One origin, as a load balancer gives, whose connections all go to the service that was last chosen. */
async function balancer(service) {
  const sockets = new Set<Socket>();
  const cut = () => sockets.forEach((socket) => socket.destroy());
  const server = createServer((client) => {
    const upstream = connect(Number(new URL(service.url).port), '127.0.0.1');
    for (const [from, to] of [
      [client, upstream],
      [upstream, client],
    ]) {
      sockets.add(from);
      from.on('error', () => {}).on('close', () => to.destroy());
      from.pipe(to);
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close();
    cut();
  });
  return {
    origin: `http://127.0.0.1:${server.address()['port']}`,
    turnTo(next) {
      service = next;
      cut();
    },
  };
}

function anthropicFrames(text) {
  const block = (index, content_block, delta) => [
    { type: 'content_block_start', index, content_block },
    { type: 'content_block_delta', index, delta },
    { type: 'content_block_stop', index },
  ];
  const usage = { input_tokens: 1200, output_tokens: 1 };
  return [
    { type: 'message_start', message: { id: 'msg_1', role: 'assistant', model: 'model-1', content: [], usage } },
    ...block(0, { type: 'thinking', thinking: '' }, { type: 'thinking_delta', thinking: 'Look it up first.' }),
    ...block(
      1,
      { type: 'server_tool_use', id: 'call_1', name: 'web_search', input: {} },
      { type: 'input_json_delta', partial_json: '{"query":"order 7"}' },
    ),
    {
      type: 'content_block_start',
      index: 2,
      content_block: {
        type: 'web_search_tool_result',
        tool_use_id: 'call_1',
        content: [{ type: 'web_search_result', title: 'Shipped on Monday' }],
      },
    },
    { type: 'content_block_stop', index: 2 },
    ...block(3, { type: 'text', text: '' }, { type: 'text_delta', text }),
    { type: 'message_delta', delta: { stop_reason: 'end_turn' }, usage: { output_tokens: 34 } },
    { type: 'message_stop' },
  ].map((frame, seq) => ({ provider: 'anthropic', seq, frame }));
}

test('a tab reloaded in mid-run onto another gateway ends with the text that was sent', async () => {
  const [first, second] = deployment.services;
  const streams = () => Promise.all([first, second].map((service) => service.metric('runfeed_streams')));
  const admin = await deployment.operator.createWorkspace();
  const front = await balancer(first);
  const search = `?view=thread&id=${encodeURIComponent('chat/é 1')}`;
  const tabs = await Promise.all([signIn(admin, search), signIn(admin, search, { origin: front.origin })]);
  const [, reloaded] = tabs;
  await Promise.all(tabs.map(live));
  await eventually(streams).toEqual([2, 0]);

  const run = await start(admin, { name: 'answer', thread_id: 'chat/é 1' });
  const pieces = ['Grüße, ', '世界 ', '👩‍👩‍👧 ', MARKUP, '</p>&', '\ndata: x\n', '  e\u0301\t.'];
  let count = 0;
  const sayNext = () => run.say(`${count}${pieces[count++ % pieces.length]}`);
  while (count < 11) await sayNext();
  await run.say('später', 'notes');
  await eventually(() => textOf(reloaded)).toEqual([run.sent['text']]);

  // The writer goes on all through the reload.
  let back = false;
  front.turnTo(second);
  const reloading = reloaded
    .reload()
    .then(() => live(reloaded))
    .finally(() => (back = true));
  while (!back && count < 600) await sayNext();
  await reloading;
  for (const _ of pieces) await sayNext();
  await run.say('Ende');
  await eventually(streams).toEqual([1, 1]);
  for (const tab of tabs) await eventually(() => textOf(tab)).toEqual([run.sent['text']]);

  await run.write('finish', { status: 'success' });
  for (const tab of tabs) {
    await tab.locator('.run-card-head').getByText('success').waitFor();
    await eventually(() => tab.locator('.record .message p').allTextContents()).toEqual([run.sent['text'], 'später']);
    expect([await textOf(tab), await textOf(tab, 'notes')]).toEqual([[run.sent['text']], ['später']]);
    expect(await tab.locator('main img, .note').count()).toBe(0);
  }
});

test('steps are revised in place, and the record appears only with its seal', async () => {
  const admin = await deployment.operator.createWorkspace();
  await admin.emit({ name: 'asked', thread_id: 'order-7', data: { text: MARKUP } });
  const run = await start(admin, { name: 'answer', thread_id: 'order-7' });
  const page = await signIn(deployment.operator, '?view=thread');
  await page.getByRole('link', { name: 'order-7' }).press('Enter');
  await live(page);

  await run.write('steps', { index: 0, name: 'plan', status: 'running' });
  await run.write('steps', { index: 1, name: MARKUP, status: 'running' });
  await eventually(() => steps(page)).toEqual(['running', 'plan', 'running', MARKUP]);
  await run.write('steps', { index: 0, name: 'plan', status: 'success' });
  await eventually(() => steps(page)).toEqual(['success', 'plan', 'running', MARKUP]);

  const frames = anthropicFrames(MARKUP);
  await run.write('native', frames.slice(0, -1));
  await run.say(MARKUP);
  await admin.emit([
    { name: 'cited', run_id: run.id },
    { name: 'rated', thread_id: 'order-7' },
  ]);
  const entries = page.locator('.timeline-entries > li');
  await eventually(() => entries.allTextContents()).toEqual(
    ['asked', 'answer.*cited', 'rated'].map((pattern) => expect.stringMatching(pattern)),
  );
  await eventually(() => textOf(page)).toEqual([MARKUP]);
  const record = page.getByLabel('Canonical record');
  expect(await record.count()).toBe(0);

  await run.write('finish', { status: 'success', native_frames: frames.length });
  await eventually(() => record.locator('.badge').allTextContents()).toEqual(['revision 1', 'degraded']);
  await run.write('native', frames.at(-1));
  await eventually(() => record.locator('.badge').allTextContents()).toEqual(['revision 2']);
  expect(await record.locator('.message p').allTextContents()).toEqual([MARKUP]);
  expect(await record.getByLabel('Tool web_search').textContent()).toMatch(/order 7.*Result.*Shipped on Monday/s);
  expect(await page.getByText('plan', { exact: true }).count()).toBe(1);
  expect(await record.textContent()).toContain('model-1 · 1,200 tokens in · 34 tokens out');

  const reasoning = record.getByText('Look it up first.');
  expect(await reasoning.isVisible()).toBe(false);
  await record.getByText('Reasoning').press('Enter');
  await reasoning.waitFor();
  await page.locator('summary', { hasText: 'asked' }).press('Enter');
  expect(await entries.first().locator('pre').textContent()).toContain(MARKUP);
  expect(await page.locator('main img').count()).toBe(0);
});

test("the record shows a tool's step as a call, leaves other steps to their list, and folds an item of a new kind", async () => {
  const admin = await deployment.operator.createWorkspace();
  const run = await start(admin, { name: 'answer', thread_id: 'tides' });
  const error = { message: 'Broke', upstream: 'Quota used up' };
  const frame = { object: 'response', status: 'failed', output: [{ type: 'program', code: MARKUP }], error };
  await run.write('native', { provider: 'azure', seq: 0, frame });
  await run.write('steps', [
    { index: 0, name: 'download', status: 'success' },
    { index: 1, name: 'find', status: 'running', data: { call_id: 'a', input: 'Dover' } },
    // This gives the items that an earlier release sealed for a plain step.
    { index: 2, name: 'unpack', status: 'success', data: { call_id: 'step-2' } },
  ]);
  await run.write('finish', { status: 'error' });
  const page = await signIn(admin, '?view=thread&id=tides');
  const record = page.getByLabel('Canonical record');
  expect(await record.getByLabel('Tool find').textContent()).toMatch(/Dover.*Never ended/s);
  expect(await steps(page)).toEqual(['success', 'download', 'running', 'find', 'success', 'unpack']);
  expect(await record.textContent()).not.toMatch(/download|unpack|degraded|"code"/);
  await record.getByText('as the provider sent it').press('Enter');
  await record.getByText(`"code": "${MARKUP}"`).waitFor();
  await record.getByText('Details of the error').press('Enter');
  await record.getByText('Quota used up').waitFor();
  await expectFit(page, 'new-kinds');
});

test('a run is one row, counted once, and one whose writer goes silent shows as abandoned', async () => {
  const admin = await deployment.operator.createWorkspace();
  const run = await start(admin, { name: 'steady' });
  const pages = await Promise.all(['', '?status=running', '?view=failures'].map((search) => signIn(admin, search)));
  const [all, running, failures] = pages;
  await Promise.all(pages.map(live));

  expect([await rows(all), await rows(running), await rows(failures)]).toEqual([
    ['running', 'steady'],
    ['running', 'steady'],
    [],
  ]);

  await all.keyboard.press('p');
  await start(admin, { name: 'silent', thread_id: 'crashed', timeout_seconds: 0.2 });
  await eventually(() => rows(failures)).toEqual(['error', 'silent']);
  await failures.getByLabel('Top causes').getByText('abandoned').waitFor();

  await start(admin, { name: 'later' });
  await run.write('finish', { status: 'success' });
  await eventually(() => rows(running)).toEqual(['running', 'later']);
  await eventually(() => rows(all)).toEqual(['success', 'steady']);
  await eventually(() => chart(all, 'Errors')).toMatch(/50%.*1 failed/);
  expect(await chart(all, 'Rate')).toContain('2 finished');
  await all.getByRole('button', { name: 'Resume · 2 new' }).click();
  expect(await rows(all)).toEqual(['success', 'steady', 'running', 'later', 'error', 'silent']);

  await failures.getByRole('link', { name: 'crashed' }).click();
  await failures
    .getByRole('article', { name: 'silent' })
    .getByText(/^abandoned/)
    .waitFor();
});

test("a run's detail follows it, and sticks to the end until the reader scrolls up, on a dark phone", async () => {
  const admin = await deployment.operator.createWorkspace();
  const run = await start(admin, { name: 'report' });
  const options = { viewport: { width: 375, height: 740 }, colorScheme: 'dark' };
  const page = await signIn(admin, `?run=${admin.workspace}/${run.id}`, options);
  const timeline = page.getByRole('dialog').getByRole('region', { name: 'Timeline' });
  const below = () => timeline.evaluate((box) => box.scrollHeight - box.scrollTop - box.clientHeight);
  const grow = async () => {
    await run.say(`${range(1, 60).join('\n')}${'x'.repeat(200)}`);
    await eventually(() => textOf(page)).toEqual([run.sent['text']]);
  };
  await grow();
  await grow();
  expect(await below()).toBeLessThan(2);
  expect(await timeline.evaluate((box) => box.scrollWidth - box.clientWidth)).toBe(0);

  await timeline.press('Home');
  await eventually(() => timeline.evaluate((box) => box.scrollTop)).toBe(0);
  await grow();
  expect(await timeline.evaluate((box) => box.scrollTop)).toBe(0);
  await page.getByRole('button', { name: 'Jump to latest' }).press('Enter');
  await grow();
  expect(await below()).toBeLessThan(2);

  const lost = await deployment.redis('KEYS', deployment.redisKey(`*${run.id}*`));
  await deployment.redis('DEL', ...lost);
  await run.say('after the loss');
  await page.reload();
  await timeline.getByText('Some of the streamed text is lost').waitFor();
});

const members = (page, part) =>
  page
    .getByRole('region', { name: part })
    .locator('.member > .status, .member-about > :is(a, strong)')
    .allTextContents();

async function expectFit(page, name) {
  for (const [width, colorScheme] of [
    [375, 'dark'],
    [1440, 'light'],
  ] as const) {
    await page.setViewportSize({ width, height: 900 });
    await page.emulateMedia({ colorScheme });
    if (process.env.SCREENSHOTS) await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}-${width}.png`) });
    const overflow = (box) => box.scrollWidth - box.clientWidth;
    expect(await page.locator('main, dialog').last().evaluate(overflow)).toBe(0);
  }
  expect(await accessibilityFaults(page)).toEqual([]);
}

test('progress and a cancel show live on boards, filtered or paused, in the recent threads and in a thread', async () => {
  const admin = await deployment.operator.createWorkspace();
  const run = await start(admin, { name: 'import_customers', thread_id: 'jobs' });
  const searches = ['', '?view=mine', '?view=thread', '?view=thread&id=jobs'];
  const pages = await Promise.all(searches.map((search) => signIn(admin, search)));
  const [ops, , , thread] = pages;
  await Promise.all(pages.map(live));
  await ops.keyboard.press('p');

  await run.write('progress', { done: 3, total: 40, message: MARKUP });
  await run.write('signals', { name: 'approve' });
  await run.write('cancel', { reason: `${MARKUP}!` });
  for (const page of pages) {
    await page.getByText('cancelling', { exact: true }).waitFor();
    await eventually(() => page.locator('.progress').textContent()).toBe(`3 of 40${MARKUP}`);
    expect(await page.getByRole('progressbar').evaluate((bar) => bar.position)).toBe(3 / 40);
  }
  await thread.getByText(`${MARKUP}!`).waitFor();
  expect(await thread.getByLabel('Events').textContent()).toContain('signalapprovefrom admin');
  await expectFit(ops, 'progress-ops');
  await expectFit(thread, 'progress-thread');
});

test("a run's detail shows its family live, and signals and cancels it", async () => {
  const admin = await deployment.operator.createWorkspace();
  const job = await start(admin, { name: 'invoices' });
  const first = await admin.record({ status: 'error', name: 'render', code: 'pdf_timeout', parent_run_id: job.id });
  const page = await signIn(admin, `?run=${admin.workspace}/${job.id}`);
  const click = (name) => page.getByRole('dialog').getByRole('button', { name, exact: true }).click();
  await eventually(() => members(page, 'Children')).toEqual(['error', 'render']);
  const retry = await start(admin, { name: 'render', parent_run_id: first.run_id, attempt: 2 });
  await retry.write('progress', { done: 12, total: 25, message: 'Invoice 1042' });
  await job.write('progress', { done: 52, total: 80, message: 'Rendering invoices' });
  await page.getByRole('region', { name: 'Children' }).locator('ul ul').getByText('12 of 25').waitFor();

  await click('Send a signal…');
  await page.getByRole('dialog').getByLabel('Name').fill('approve');
  await page.getByLabel('Data').fill('{id: 1}');
  await click('Send');
  await page.getByRole('alert').getByText('The data is not valid JSON').waitFor();
  await expectFit(page, 'signal-form');
  await page.getByLabel('Data').fill('{"id": 9007199254740993,\n "note": "a \\"$&\\""}');
  await click('Send');
  await page.getByLabel('Events').getByText('approve').click();
  await page.getByLabel('Events').getByText('"id": 9007199254740993').waitFor();
  const { text, body } = await admin.get('/v1/events', { type: 'run.signal' });
  expect(text).toContain('"data":{"id":9007199254740993,"note":"a \\"$&\\""}');
  expect(body.events).toHaveLength(1);

  await click('Cancel…');
  await page.getByText('Its running children are cancelled too').waitFor();
  await page.getByLabel('Reason').fill('Wrong month');
  await expectFit(page, 'cancel-form');
  await click('Cancel the run');
  await page.getByRole('button', { name: 'Cancelling…' }).waitFor();
  await eventually(() => members(page, 'Children')).toEqual(['error', 'render', 'cancelling', 'render']);
  expect((await admin.get(`/v1/runs/${job.id}`)).body.cancel_reason).toBe('Wrong month');

  await page.getByRole('region', { name: 'Children' }).getByRole('link').last().click();
  await eventually(() => members(page, 'Attempts')).toEqual(['error', 'Attempt 1', 'cancelling', 'Attempt 2']);
  expect(await members(page, 'Parent')).toEqual(['cancelling', 'invoices']);
  await expectFit(page, 'attempts');
  await retry.write('finish', { status: 'cancelled' });
  await page.getByRole('button', { name: 'Send a signal…' }).waitFor({ state: 'detached' });
});

test("a failed attempt's detail cancels its retry", async () => {
  const admin = await deployment.operator.createWorkspace();
  const first = await start(admin, { name: 'mail' });
  const retry = await start(admin, { name: 'mail', parent_run_id: first.id, attempt: 2 });
  await first.write('finish', { status: 'error', will_retry: true });
  const page = await signIn(admin, `?run=${admin.workspace}/${first.id}`);
  for (const name of ['Cancel its retry…', 'Cancel the retry']) await page.getByRole('button', { name }).click();
  await page.getByText('Asked the retry to stop.').waitFor();
  expect((await admin.get(`/v1/runs/${retry.id}`)).body.cancel_requested_at).toBeDefined();
});

test('only those who may steer a run get its buttons, and a large tree comes in parts', async () => {
  const admin = await deployment.operator.createWorkspace();
  const [ann, reader] = [await admin.createKey('ann'), await admin.createKey('r', { role: 'admin', read_only: true })];
  const [own, shared] = [
    await start(ann, { name: 'own' }),
    await start(admin, { name: 'shared', visible_to: ['ann'] }),
  ];
  await ann.record(range(1, 60).map(() => ({ status: 'success', parent_run_id: own.id })));
  const visit = async (client, { id }) => {
    const page = await signIn(client, `?run=${admin.workspace}/${id}`);
    await live(page.getByRole('dialog'));
    return page;
  };
  const pages = await Promise.all([visit(ann, own), visit(ann, shared), visit(reader, own)]);
  expect(await Promise.all(pages.map((page) => page.locator('.controls button').count()))).toEqual([2, 0, 0]);

  const [page] = pages;
  await eventually(() => page.locator('.member').count()).toBe(50);
  const all = await page.getByRole('link', { name: 'List all its children' }).getAttribute('href');
  expect(new URL(all).searchParams.get('parent_run_id')).toBe(own.id);
  await page.getByRole('button', { name: 'Show more' }).click();
  await eventually(() => page.locator('.member').count()).toBe(60);
  expect(await page.getByText('There are more').count()).toBe(0);
});

async function openRun(options = {}) {
  const admin = await deployment.operator.createWorkspace();
  const run = await start(admin, { name: 'answer', thread_id: 'chat' });
  const page = await signIn(admin, '?view=thread&id=chat', options);
  await live(page);
  return { run, page, channel: page.getByLabel('Channel text') };
}

test('text is Markdown as it streams and in the record, and can neither run nor load anything', async () => {
  const { run, page, channel } = await openRun(PHONE);
  await run.say('# Plan\n\nIt is **bo');
  await channel.getByText('It is **bo').waitFor();
  await run.say(
    [
      'ld**.\n\n3. third\n   - [x] done\n\n| a | b |\n| - | - |\n| 1 | `two` |',
      '```html\n<b>\n\n**code**\n```',
      `<script>alert(1)</script> ${MARKUP} <!-- hidden -->`,
      '![chart](https://example.com/c.png) ![own](/v1/me) [![badge](https://example.com/b.png)](https://example.com/ci)',
      '[docs](https://example.com/docs) [js](javascript:alert(1)) [data](data:text/html,x) [here](/?view=keys) [far](//example.com)',
      '[note]: unused',
    ].join('\n\n'),
  );

  const check = async (text) => {
    await text.getByRole('link', { name: 'docs' }).waitFor();
    expect(await text.locator('h5, strong, ol[start="3"] ul li, td code, pre').allTextContents()).toEqual([
      'Plan',
      'bold',
      ' done',
      'two',
      '<b>\n\n**code**\n',
    ]);
    const links = await text.getByRole('link').evaluateAll((all) => all.map((a) => [a.textContent, a.href, a.rel]));
    expect(links).toEqual(
      [
        ['Image: chart', 'https://example.com/c.png'],
        ['Image: badge', 'https://example.com/ci'],
        ['docs', 'https://example.com/docs'],
      ].map((link) => [...link, 'noopener noreferrer nofollow']),
    );
    const shown = await text.textContent();
    for (const kept of [`<script>alert(1)</script> ${MARKUP} <!-- hidden -->`, 'js data here far', '[note]: unused']) {
      expect(shown).toContain(kept);
    }
    expect(await page.locator('main :is(img, script, b)').count()).toBe(0);
  };
  await check(channel);
  await run.write('finish', { status: 'success' });
  await check(page.locator('.record .message'));
  expect(await textOf(page)).toEqual([run.sent['text']]);
  expect(await accessibilityFaults(page)).toEqual([]);
});

test('text that is costly to parse or very long stays plain, and growing text redraws only its end', async () => {
  const { run, channel } = await openRun();
  const costly = [
    `www.a.b${'.'.repeat(15_000)}x`,
    `${'>'.repeat(900)} ${'deep '.repeat(50)}`,
    '![a'.repeat(2000) + '](b)'.repeat(2000),
    '*a **a '.repeat(2000),
    `${'|a'.repeat(300)}\n${'|-'.repeat(300)}\n${'a\n'.repeat(300)}`,
  ].map((text) => `${text}\n\n`);
  await run.say(`${costly.join('')}**first** ${'word '.repeat(300)}\n\n**second**`);
  await eventually(() => channel.locator('strong').allTextContents()).toEqual(['first', 'second']);
  expect(await channel.locator('.plain').allTextContents()).toEqual(costly);

  await channel.evaluate((box) => {
    box.changed = new Set();
    const note = ({ target }) => box.changed.add((target.closest ? target : target.parentNode).textContent.trim());
    const options = { subtree: true, childList: true, characterData: true };
    new globalThis['MutationObserver']((changes) => changes.forEach(note)).observe(box, options);
  });
  await run.say(' and *more*');
  await channel.locator('em').waitFor();
  expect(await channel.evaluate((box) => [...box.changed])).toEqual(['second and more']);

  await run.say(`\n\n\`\`\`\n${'let code;\n'.repeat(16_000)}\`\`\`\n${'**far** on\n'.repeat(50_000)}the end`);
  await eventually(() => channel.locator('p').last().textContent()).toMatch(/\*\*far\*\* on\nthe end$/);
  expect(await channel.locator('*').count()).toBeLessThan(100);
});

test('a thread has the same order live and after a reload, whatever its runs say of their start', async () => {
  const admin = await deployment.operator.createWorkspace();
  const page = await signIn(deployment.operator, `?view=thread&id=chat&workspace=${admin.workspace}`);
  await live(page);
  const [before, after] = [-1, 1].map((hours) => new Date(Date.now() + hours * 3_600_000).toISOString());
  const finished = (name, started_at = undefined) => ({ status: 'success', thread_id: 'chat', name, started_at });
  await admin.record(finished('ahead', after));
  const long = await start(admin, { name: 'long', thread_id: 'chat' });
  await admin.record([finished('now 1'), finished('now 2'), finished('late 1', before), finished('late 2', before)]);
  await long.write('finish', { status: 'success' });

  const names = () => page.locator('.run-card-head:has(.success) h2').allTextContents();
  const order = ['late 1', 'late 2', 'long', 'now 1', 'now 2', 'ahead'];
  await eventually(names).toEqual(order);
  await page.reload();
  await eventually(names).toEqual(order);
});

test('the recent threads are live, and a revoked key is told so', async () => {
  const admin = await deployment.operator.createWorkspace();
  await admin.record({ status: 'success', source: 'agent', name: 'old', thread_id: 'buried' });
  await admin.record(range(1, 1000).map(() => ({ status: 'success' })));
  const [page, all] = await Promise.all([admin, deployment.operator].map((client) => signIn(client, '?view=thread')));
  await Promise.all([page, all].map(live));
  const cells = () => page.locator('tbody :is(th, td):not(:nth-child(4))').allTextContents();
  expect(await cells()).toEqual(['buried', 'old', 'success', '1']);

  const run = await start(admin, { name: 'answer', thread_id: 'fresh' });
  await eventually(cells).toEqual(['fresh', 'answer', 'running', '1', 'buried', 'old', 'success', '1']);
  await run.write('finish', { status: 'error' });
  await admin.record({ status: 'success', name: 'new', thread_id: 'buried' });
  await eventually(cells).toEqual(['buried', 'new', 'success', '2', 'fresh', 'answer', 'error', '1']);
  expect(await all.getByRole('link', { name: 'fresh' }).getAttribute('href')).toContain(`in=${admin.workspace}`);
  expect(await accessibilityFaults(page)).toEqual([]);

  await deployment.operator.in(admin.workspace).delete(`/v1/keys/${admin.key.name}`);
  await page.getByRole('alert').getByText('revoked').waitFor();
});

test('a thread id that is pasted with a space opens, and so does one that has a space', async () => {
  const admin = await deployment.operator.createWorkspace();
  await admin.record(['bare', 'both', 'both '].map((id) => ({ status: 'success', name: `[${id}]`, thread_id: id })));
  const page = await signIn(admin, '?view=thread');
  for (const [typed, id] of [
    ['bare ', 'bare'],
    ['both ', 'both '],
  ]) {
    await page.getByLabel('Thread id').fill(typed);
    await page.keyboard.press('Enter');
    await eventually(() => page.locator('.run-card h2').allTextContents()).toEqual([`[${id}]`]);
    expect(new URL(page.url()).searchParams.get('id')).toBe(id);
    await page.goBack();
  }
});

test('text stays on screen through a restart that loses it, and later text joins on', async () => {
  const [, service] = deployment.services;
  const { run, page } = await openRun({ origin: service.url });
  await run.say('Grüße, 世界. ');
  await eventually(() => textOf(page)).toEqual(['Grüße, 世界.']);

  await service.kill();
  await page.getByRole('status').getByText('Reconnecting').waitFor();
  await deployment.redis('DEL', ...(await deployment.redis('KEYS', deployment.redisKey(`*${run.id}*`))));
  await service.start();
  await page.getByText('Some of the streamed text is lost').waitFor();
  expect(await textOf(page)).toEqual(['Grüße, 世界.']);

  await run.say('Und weiter.');
  await eventually(() => textOf(page)).toEqual([run.sent['text']]);
  // The record has only what the server kept, so the fuller text is not folded away behind it.
  await run.write('finish', { status: 'success' });
  await page.getByLabel('Canonical record').waitFor();
  expect(await page.getByText(run.sent['text']).isVisible()).toBe(true);
});
