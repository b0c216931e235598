import { beforeAll, describe, expect, it } from 'vitest';
import { textFrames, waitFor } from '../harness/index.js';
import { follow } from '../harness/thread.js';
import { expectProblem, range, useDeployment, watch } from '../harness/vitest.js';

// The write timeout also closes a stream as `too_slow`. It is long here, so that only a full queue can do that.
const env = { RUNFEED_HEARTBEAT_SECONDS: '0.3', RUNFEED_WRITE_TIMEOUT_SECONDS: 3600 };
const deployment = useDeployment({ roles: ['serve', 'gateway'], env });
let admin, ann, bob, far;

beforeAll(async () => {
  admin = await deployment.operator.createWorkspace();
  [ann, bob] = await Promise.all([admin.createKey('ann'), admin.createKey('bob')]);
  const gateway = deployment.services.find(({ role }) => role === 'gateway');
  far = (client) => client.via({ gateway });
});

const names = (stream) => stream.frames.flatMap(({ event }) => event ?? []);

describe('a thread stream', () => {
  it('starts with an empty snapshot, sends every kind of frame on every pod, and stays open after done', async () => {
    const thread_id = 'a/b é?';
    const path = `/threads/${encodeURIComponent(thread_id)}`;
    const stream = await follow(far(ann), path);
    expect(stream.snapshot).toEqual({ seq: await ann.head(), runs: [], events: [], has_more: false });

    const run = await ann.start({ thread_id });
    const single = await follow(ann, `/runs/${run.id}`);
    const step = await run.step({ index: 0, name: 's', status: 'success' });
    const app = await admin.emit({ name: 'note', run_id: run.id });
    await run.delta(0, 'event: done\n\ndata: é');
    await run.native(textFrames('hi'));
    const final = await run.finish();
    const { seal, events } = await run.sealed();
    for (const each of [stream, single]) {
      expect(await each.sees('canonical-complete', run)).toEqual(seal);
      expect([each.data('step'), each.data('app'), each.data('done'), each.data('canonical')]).toEqual([
        [step],
        [app],
        [final],
        events,
      ]);
      expect(each.text(run)).toBe('event: done\n\ndata: é');
      expect(each.nativeSeqs(run)).toEqual(range(0, 5));
      expect(names(each).indexOf('done')).toBeGreaterThan(
        names(each).findLastIndex((name) => /delta|native/.test(name)),
      );
      expect(each.frames.filter(({ id }) => id !== undefined)).toEqual([]);
    }
    expect(stream.data('run')).toEqual([run.started]);

    const later = await follow(ann, path);
    expect(later.snapshot).toMatchObject({ events: [app], has_more: false });
    expect(later.held(run)).toMatchObject({
      status: 'success',
      steps: [step],
      canonical: events,
      seal,
      native: [],
      native_count: 6,
      partial: false,
    });

    await run.native({ 6: { type: 'ping' } });
    const next = await ann.record({ status: 'success', thread_id });
    await stream.sees('done', { id: next.run_id });
    await later.until('the second seal', () => later.data('canonical-complete')[0]);
    expect(later.nativeSeqs(run)).toEqual([6]);
    await later.until('a heartbeat', () => later.comments.includes('keepalive'));
    expect(single.data('done')).toEqual([final]);
  });

  it('drops and doubles nothing between the snapshot and the live frames, whenever it opens', async () => {
    const run = await ann.start({ thread_id: 'busy' });
    const opening = [];
    let text = '';
    for (let n = 0; n < 60; n++) {
      if (n % 3 === 0) opening.push(follow(n % 2 ? ann : far(ann), n % 4 ? '/threads/busy' : `/runs/${run.id}`));
      const piece = `${n}é😀 `;
      await Promise.all([
        run.delta(Buffer.byteLength(text), piece),
        run.native({ [n]: { type: 'ping' } }),
        run.step({ index: n, name: 's', status: 'success' }),
        ann.emit({ name: 'n', data: n, run_id: run.id }),
      ]);
      text += piece;
    }
    const streams = await Promise.all(opening);
    await run.finish();
    for (const stream of streams) {
      await stream.sees('done', run);
      expect(stream.text(run)).toBe(text);
      expect(stream.nativeSeqs(run)).toEqual(range(0, 59));
      expect([...stream.held(run).steps, ...stream.data('step')].map(({ index }) => index)).toEqual(range(0, 59));
      expect([...stream.snapshot.events, ...stream.data('app')].map(({ data }) => data)).toEqual(range(0, 59));
    }
  });

  it('gives each channel its text once and in order, from deltas that repeat, overlap and overtake', async () => {
    const run = await ann.start();
    const stream = await follow(far(ann), `/runs/${run.id}`);
    for (const [offset, text, channel] of [
      [0, 'hé'],
      [0, 'hé'],
      [6, ' you'],
      [0, 'why', '__proto__'],
      [1, 'éll'],
      [5, 'o'],
      [0, 'héllo'],
    ]) {
      await run.delta(offset, text, channel);
    }
    await stream.until('the text', () => stream.text(run) === 'héllo you');
    await run.finish();
    await stream.sees('done', run);
    for (const each of [stream, await follow(ann, `/runs/${run.id}`)]) {
      expect([each.text(run), each.text(run, '__proto__'), each.held(run).partial]).toEqual([
        'héllo you',
        'why',
        false,
      ]);
    }
    // Only the seal, which may or may not have come yet, puts the text into the log.
    const unsealed = (await deployment.committed(admin.workspace)).filter(({ type }) => type !== 'canonical');
    expect(JSON.stringify(unsealed)).not.toContain('héllo');
  });

  it('says partial past text that never came, and starts over if it comes after all', async () => {
    const run = await ann.start();
    const stream = await follow(ann, `/runs/${run.id}`, { control: true });
    await run.delta(0, 'ab');
    await run.delta(4, 'ef');
    await stream.until('the text past the hole', () => stream.text(run) === 'abef');
    expect(stream.data('delta').map(({ offset, partial }) => [offset, partial])).toEqual([
      [0, undefined],
      [4, true],
    ]);
    expect((await follow(ann, `/runs/${run.id}`)).held(run)).toMatchObject({
      partial: true,
      texts: [{ text: 'abef', end: 6 }],
    });
    await run.delta(2, 'cd');
    await stream.ended();
    expect(stream.data('close')).toEqual([{ code: 'stale' }]);
    expect((await follow(ann, `/runs/${run.id}`)).held(run)).toMatchObject({
      partial: false,
      texts: [{ text: 'abcdef' }],
    });
  });

  it('holds the newest runs of a long thread, and says that there are more', async () => {
    const runs = await ann.record(range(0, 100).map(() => ({ status: 'success', thread_id: 'long' })));
    const { snapshot } = await follow(ann, '/threads/long');
    expect(snapshot.runs.map(({ id }) => id)).toEqual(runs.slice(1).map(({ run_id }) => run_id));
    expect(snapshot.has_more).toBe(true);
  });

  it('closes when its queue overflows, and the reconnect is whole', async () => {
    const run = await ann.start();
    const stream = await follow(far(ann), `/runs/${run.id}`, { control: true });
    const healthy = await follow(far(ann), `/runs/${run.id}`);
    const gateway = deployment.services.find(({ role }) => role === 'gateway');
    stream.pause();
    // Large frames fill the socket's buffers, and then small ones the queue.
    await run.native(
      range(0, 7).map(() => 'x'.repeat(1_000_000)),
      'other',
    );
    const texts = { a: '', b: '' };
    const overflowed = () => gateway.metric('runfeed_stream_closes_total', { reason: 'too_slow' });
    let requests = 0;
    while (!(await overflowed())) {
      expect(++requests).toBeLessThan(100);
      await run.native(Object.fromEntries(range(0, 999).map((n) => [requests * 1000 + n, n])), 'other');
      for (const channel of ['a', 'b']) {
        await run.delta(texts[channel].length, `${requests},`, channel);
        texts[channel] += `${requests},`;
      }
      await waitFor('the gateway to keep up', () => healthy.nativeSeqs(run).length === 8 + requests * 1000);
    }
    expect(requests).toBeGreaterThanOrEqual(20);
    stream.resume();
    await stream.ended();
    expect(stream.data('close')).toEqual([{ code: 'too_slow' }]);

    const again = await follow(ann, `/runs/${run.id}`);
    expect({ a: again.text(run, 'a'), b: again.text(run, 'b') }).toEqual(texts);
    expect(again.held(run)).toMatchObject({ partial: false, truncated: true, native_count: 8 + requests * 1000 });
  });

  it('refuses what it cannot serve', async () => {
    expectProblem(await deployment.operator.stream({}, { path: '/threads/t' }), 400, 'workspace_required');
    expectProblem(await deployment.operator.stream({}, { path: '/changes' }), 400, 'workspace_required');
    expectProblem(await ann.withSecret('wrong').stream({}, { path: '/threads/t' }), 401, 'unauthorized');
    expectProblem(await ann.stream({ status: 'error' }, { path: '/threads/t' }), 400, 'validation_failed');
    expectProblem(await ann.stream({}, { path: '/runs/nonsense' }), 400, 'validation_failed');
  });
});

describe('a change stream', () => {
  it('names what changed, carries no state, and resumes', async () => {
    const stream = await watch(far(ann), {}, { path: '/changes' });
    const run = await ann.start({ name: 'stateful' });
    await ann.emit({ name: 'no hint', run_id: run.id });
    const posted = await ann.emit({ type: 'change', resource: 'order', resource_id: '7' });
    await stream.reach(posted.seq);
    const hints = [
      { id: run.started.seq, data: { resource: 'run', resource_id: run.id } },
      { id: posted.seq, data: { resource: 'order', resource_id: '7' } },
    ];
    expect(stream.named('change').filter(({ id }) => id >= run.started.seq)).toEqual(hints);
    expect(stream.events).toEqual([]);
    const resumed = await watch(ann, {}, { path: '/changes', headers: { 'last-event-id': run.started.seq } });
    await resumed.reach(posted.seq);
    expect(resumed.named('change')).toEqual(hints.slice(1));
  });
});

describe("another's run", () => {
  it('gives no snapshot, delta, native frame or change hint', async () => {
    const write = async (run, n) => {
      await run.step({ index: n, name: 'secret', status: 'success' });
      await run.delta(n * 6, 'secret');
      await run.native({ [n]: 'secret' }, 'other');
      await ann.emit({ name: 'secret', run_id: run.id });
    };
    const early = await ann.start({ thread_id: 'shared', name: 'secret' });
    await write(early, 0);
    const stranger = await deployment.operator.createWorkspace();
    const token = async (body) => admin.withSecret((await admin.post('/v1/tokens', body)).body.token);
    const outsiders = [bob, far(bob), stranger, await token({ subject: 'bob' })];
    const streams = await Promise.all([
      ...outsiders.flatMap((client) => [follow(client, '/threads/shared'), follow(client, `/runs/${early.id}`)]),
      watch(bob, { after_seq: 0 }, { path: '/changes' }),
    ]);
    const outcomesOnly = await token({ all: true, filter: { type: ['run.started', 'run.finished'] } });
    const [narrowed, insider] = [
      await follow(outcomesOnly, '/threads/shared'),
      await follow(far(admin), '/threads/shared'),
    ];

    const late = await ann.start({ thread_id: 'shared', name: 'secret' });
    await Promise.all([write(early, 1), write(late, 0)]);
    await Promise.all([early.finish(), late.finish()]);
    await Promise.all([early.sealed(), late.sealed()]);
    const own = await bob.start({ thread_id: 'shared' });
    await own.delta(0, 'mine');
    await own.finish();

    for (const stream of [streams[0], streams[2], streams[6], narrowed, insider]) await stream.sees('done', own);
    await streams[8].reach(own.started.seq);
    expect([insider.text(early), insider.text(late), streams[2].text(own)]).toEqual(['secretsecret', 'secret', 'mine']);
    for (const stream of streams)
      expect(JSON.stringify(stream.frames)).not.toMatch(new RegExp(`secret|${early.id}|${late.id}`));
    expect(new Set(names(narrowed))).toEqual(new Set(['snapshot', 'run', 'done']));
    expect(narrowed.held(early)).toMatchObject({ steps: [], texts: [], native: [], native_count: 0 });
    for (const lane of ['steps', 'native', 'canonical'])
      expect((await outcomesOnly.get(`${early.path}/${lane}`)).text).not.toContain('secret');
  });

  it('stops with its key', async () => {
    const guest = await admin.createKey('guest');
    const run = await admin.start({ key_name: 'guest' });
    const stream = await follow(far(guest), `/runs/${run.id}`, { control: true });
    await admin.revokeKey('guest');
    await run.step({ index: 0, name: 'after', status: 'success' });
    await stream.ended();
    expect(names(stream).filter((name) => name !== 'heartbeat')).toEqual(['snapshot', 'close']);
    const topic = deployment.redisKey(`run:${run.id}`);
    await waitFor('its subscription to end', async () => (await deployment.redis('PUBSUB', 'NUMSUB', topic))[1] === 0);
  });
});
