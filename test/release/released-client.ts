// Uses a release's client library against the pods of this build.
import { pathToFileURL } from 'node:url';
import { expect, onTestFinished } from 'vitest';
import { canonicalText, textFrames } from '../harness/index.js';
import { THREAD } from './fill.js';
import { clientOf, eventually } from './site.js';

/** Gives the released client, and a subscription that stays open through the upgrade. */
export async function followLog({ site, pods, stored }, release) {
  const { Runfeed } = await import(pathToFileURL(release.client).href);
  const [errors, seen] = [[], []];
  const client = new Runfeed({
    url: pods.core.url,
    gatewayUrl: pods.gateway.url,
    key: stored.secrets.member,
    onTrackError: (error) => errors.push(error),
  });
  const feed = client.subscribe({ after_seq: 0 });
  site.cleanup.add(() => feed.close());
  const reading = (async () => {
    for await (const event of feed) seen.push(event);
  })();
  await eventually('the client to catch up', () => feed.cursor === stored.head);
  return { client, errors, feed, seen, reading };
}

export async function expectLogFollowed({ pods, stored, member }, { client, errors, feed, seen, reading }) {
  const thread = client.thread(THREAD);
  onTestFinished(thread.subscribe(() => {}));
  const inThread = (id) => thread.getSnapshot().runs.find((run) => run.id === id);
  await eventually("the thread's snapshot", () => inThread(stored.runs.sealed));

  const written = await client.record({ status: 'success', query: 'orders', rows: 3 });
  expect(await client.run(written.run_id)).toMatchObject({ query: 'orders', rows: 3 });
  const run = await client.start({ name: 'agent', thread_id: THREAD });
  for (const frame of textFrames('Hello.')) run.native('anthropic', frame);
  run.delta('Hello.');
  await eventually('the text', () => inThread(run.id)?.text.text === 'Hello.');
  await run.step({ name: 'answer', status: 'success' });
  await run.finish();
  const canonical = await eventually('the seal', () => inThread(run.id).canonical);
  expect(canonicalText(canonical.items)).toBe('Hello.');
  expect(canonicalText(inThread(stored.runs.sealed).canonical.items)).toBe('It ships today.');

  // The member may not see this event, so the gateway moves the cursor with a frame that is no event.
  const hidden = await clientOf(pods, stored.secrets.admin).emit({ name: 'hidden' });
  await Promise.race([reading, eventually('the cursor to move', () => feed.cursor >= hidden.seq)]);
  const last = await client.emit({ name: 'last' });
  await Promise.race([reading, eventually('the last event', () => seen.at(-1)?.seq === last.seq)]);
  expect(seen).toEqual(await member.readLog());
  expect(errors).toEqual([]);
}

export async function expectFormat2Calls({ client, errors }) {
  const invoice = await client.emit({ name: 'invoice.from-client' });
  const [handled, done] = [[], new AbortController()];
  const handle = (event) => {
    handled.push(event);
    done.abort();
  };
  await client.consume('billing', handle, { signal: done.signal, onError: (error) => errors.push(error) });
  expect(handled).toEqual([invoice]);

  const run = await client.start({ name: 'steered' });
  run.progress({ done: 1, total: 2 });
  await client.signal(run.id, 'approval', { approved: true });
  expect(await run.waitFor('approval')).toEqual({ approved: true });
  await client.cancel(run.id, { reason: 'Enough' });
  await eventually('the cancel', () => run.signal.aborted);
  await run.finish({ status: 'cancelled' });
  expect(await client.run(run.id)).toMatchObject({ status: 'cancelled', progress: { done: 1, total: 2 } });
  expect(await client.stats({ name: 'steered' })).toMatchObject({ total: { count: 1, cancelled: 1 } });
  expect(errors).toEqual([]);
}
