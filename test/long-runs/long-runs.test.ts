import { beforeAll, describe, expect, it } from 'vitest';
import { canonicalText, Random, textFrames, waitFor } from '../harness/index.js';
import { expectProblem, useDeployment, watch } from '../harness/vitest.js';

const deployment = useDeployment({ env: { RUNFEED_SEAL_GRACE_SECONDS: '1' } });
let admin, ann, bob;

beforeAll(async () => {
  admin = await deployment.operator.createWorkspace();
  [ann, bob] = await Promise.all([admin.createKey('ann'), admin.createKey('bob')]);
});

const rowOf = async (run) => (await admin.get(run.path)).body;

describe("a run's life", () => {
  it('is started, stepped and finished, with its row in step with its events', async () => {
    const run = await ann.start({ name: 'agent', thread_id: 't', labels: { a: '1' } });
    const within = { run_id: run.id, thread_id: 't', visible_to: ['ann'] };
    expect(run.started).toMatchObject({ ...within, type: 'run.started', timeout_seconds: 600 });
    expect(await rowOf(run)).toMatchObject({ status: 'running', seq: run.started.seq, started_at: run.started.ts });
    expect((await ann.list('runs', { status: 'running' })).map(({ id }) => id)).toContain(run.id);

    await run.step({ index: 0, name: 'search', status: 'running' });
    const raw = '{"index":0,"name":"search","status":"success","data":{"id":9007199254740993,"z":"\\u0000"}}';
    const revised = await ann.request('POST', `${run.path}/steps`, { raw });
    expect(revised.body).toMatchObject({ ...within, type: 'run.step', index: 0, status: 'success' });
    expect((await ann.get(`${run.path}/steps`)).text).toBe(`{"steps":[${revised.text}],"next_cursor":null}`);
    expect(await admin.emit({ name: 'note', run_id: run.id })).toMatchObject(within);

    const final = await run.finish({ rows: 3, labels: { b: '2' } });
    expect(final).toMatchObject({ ...within, type: 'run.finished', name: 'agent', labels: { a: '1', b: '2' } });
    expect(final.entry).toMatchObject({ status: 'success', rows: 3, started_at: run.started.ts, key_name: 'ann' });
    expect(final.entry.duration_ms).toBeLessThanOrEqual(Date.parse(final.ts) - Date.parse(run.started.ts));
    expect(await rowOf(run)).toMatchObject({ status: 'success', seq: final.seq, started_at: run.started.ts });

    const { events } = await run.sealed();
    expect(canonicalText(events, 'step')).toBe('{"id":9007199254740993,"z":"\\u0000"}');
    expect((await ann.readLog({ run_id: run.id })).map(({ type }) => type).join(' ')).toBe(
      'run.started run.step run.step app run.finished canonical canonical.complete',
    );
  });

  it('answers each writer for itself when the first deltas of many runs share a read', async () => {
    const stranger = await deployment.operator.createWorkspace();
    const runs = await Promise.all(Array.from({ length: 20 }, () => ann.start()));
    const posts = runs.flatMap(({ path }) =>
      [bob, ann, stranger].map((writer) => writer.post(`${path}/deltas`, { offset: 0, text: writer.name })),
    );
    expect((await Promise.all(posts)).map(({ status }) => status)).toEqual(runs.flatMap(() => [404, 202, 404]));
    await Promise.all(runs.map((run) => run.finish()));
  });

  it('ends once: a repeat gets the same envelope, and any other finish or a delta is refused', async () => {
    const run = await ann.start({ query: 'orders' });
    await run.delta(0, 'a');
    const outcomes = ['cancelled', 'error', 'cancelled', 'error'];
    const replies = await Promise.all(outcomes.map((status) => ann.post(`${run.path}/finish`, { status })));
    const [won, again] = replies.filter(({ status }) => status === 201);
    expect(again.text).toBe(won.text);
    expect(won.body.type).toBe('query.run');
    expect(replies.map(({ status }) => status).sort()).toEqual([201, 201, 409, 409]);
    expect(await ann.readLog({ run_id: run.id, type: 'query.run' })).toEqual([won.body]);
    expectProblem(await ann.post(`${run.path}/deltas`, { offset: 1, text: 'b' }), 409, 'invalid_state');

    const { run_id } = await ann.record();
    expectProblem(await ann.post(`/v1/runs/${run_id}/finish`, { status: 'success' }), 409, 'invalid_state');
  });

  it('is abandoned when its writer goes silent, and renewed by every kind of write', async () => {
    const writes = {
      step: (run, n) => run.step({ index: n, name: 's', status: 'success' }),
      delta: (run, n) => run.delta(n, 'x'),
      native: (run, n) => run.native({ [n]: { type: 'ping' } }),
      event: (run) => ann.emit({ name: 'alive', run_id: run.id }),
    };
    const kept = await Promise.all(
      Object.values(writes).map(async (write) => [await ann.start({ timeout_seconds: 2 }), write]),
    );
    const silent = await ann.start({ timeout_seconds: 2.5 });
    let n = 0;
    const writeUntilTimeout = async () => {
      await Promise.all(kept.map(([run, write]) => write(run, n)));
      n++;
      return (await rowOf(silent)).status !== 'running';
    };
    await waitFor('the silent run to time out', writeUntilTimeout, { intervalMs: 100 });
    expect(await rowOf(silent)).toMatchObject({
      status: 'error',
      code: 'abandoned',
      key_name: 'ann',
      visible_to: ['ann'],
    });
    expect((await rowOf(silent)).duration_ms).toBeGreaterThanOrEqual(2500);
    for (const [run] of kept) await run.finish();
    expect(
      expectProblem(await ann.post(`${silent.path}/finish`, { status: 'success' }), 409, 'invalid_state').detail,
    ).toMatch(/abandoned/);
    await silent.sealed();
  });

  it('can be started in a transaction of your own', async () => {
    const body = JSON.stringify({ status: 'running', name: 'from-sql', timeout_seconds: 0.1 });
    await deployment.sql('select runfeed.record_run($1, $2::text)', [admin.workspace, body]);
    await waitFor(
      'it to time out',
      async () => (await admin.list('runs', { name: 'from-sql' }))[0]?.code === 'abandoned',
    );
  });

  it('takes writes only from its own key or an admin', async () => {
    const [hidden, shared] = [await ann.start(), await admin.start({ key_name: 'ann', visible_to: ['*'] })];
    const stranger = await deployment.operator.createWorkspace();
    const bodies = {
      steps: { index: 0, name: 's', status: 'success' },
      deltas: { offset: 0, text: 'x' },
      native: { provider: 'openai', seq: 0, frame: {} },
      finish: { status: 'success' },
    };
    for (const [route, body] of Object.entries(bodies)) {
      if (route !== 'finish') expect((await ann.post(`${hidden.path}/${route}`, body)).status).toBeLessThan(300);
      expectProblem(await bob.post(`${hidden.path}/${route}`, body), 404, 'not_found');
      expectProblem(await stranger.post(`${hidden.path}/${route}`, body), 404, 'not_found');
      expectProblem(await bob.post(`${shared.path}/${route}`, body), 403, 'forbidden');
      expect((await ann.post(`${shared.path}/${route}`, body)).status).toBeLessThan(300);
    }
    for (const lane of ['steps', 'native', 'canonical'])
      expectProblem(await bob.get(`${hidden.path}/${lane}`), 404, 'not_found');
  });

  it('refuses bad input by name', async () => {
    const run = await ann.start();
    const channels = Array.from({ length: 17 }, (_, n) => ({ offset: 0, text: 'x', channel: `c${n}` }));
    for (const [route, body, field] of [
      ['steps', { index: -1, name: 's', status: 'success' }, 'index'],
      ['finish', { status: 'running' }, 'status'],
      ['deltas', { offset: 0, text: '\ud83d' }, 'text'],
      ['deltas', channels, 'channel'],
      ['native', { provider: 'openai', seq: 0 }, 'frame'],
    ]) {
      expect(
        expectProblem(await ann.post(`${run.path}/${route}`, body), 400, 'validation_failed').errors[0].field,
      ).toBe(field);
    }
    expectProblem(
      await ann.post(`${run.path}/native`, { provider: 'x', seq: 0, frame: 'x'.repeat(2 ** 20) }),
      413,
      'too_large',
    );
    await run.delta(0, 'x'.repeat(5 * 2 ** 20));
    expectProblem(
      await ann.post(`${run.path}/deltas`, { offset: 5 * 2 ** 20, text: 'x'.repeat(4 * 2 ** 20) }),
      413,
      'too_large',
    );
    await deployment.sql('update runfeed.long_runs set native_count = 199999 where run_id = $1', [run.id]);
    const two = [0, 1].map((seq) => ({ provider: 'x', seq, frame: {} }));
    expectProblem(await ann.post(`${run.path}/native`, two), 413, 'too_large');
    expect((await ann.get(`${run.path}/native`)).body.frames).toEqual([]);
  });

  it('does not take the same step of another run for a repeat', async () => {
    const [first, second] = [await ann.start(), await ann.start()];
    const step = { index: 0, name: 's', status: 'success', idempotency_key: 'k' };
    expect(await first.step(step)).toEqual(await first.step(step));
    expectProblem(await ann.post(`${second.path}/steps`, step), 409, 'idempotency_conflict');
  });

  it('is listed in the welcome of those who may see it, while it runs', async () => {
    const owner = await deployment.operator.createWorkspace();
    const member = await owner.createKey('cy');
    const active = async (client) => {
      const stream = await watch(client, { control: true });
      return (await stream.until('welcome', () => stream.named('welcome')[0])).data.active_runs.map(({ id }) => id);
    };
    const [own, other, over] = [await member.start(), await owner.start(), await member.start()];
    await over.finish();
    expect(await active(member)).toEqual([own.id]);
    expect(await active(owner)).toEqual([other.id, own.id]);
    expect(await active(deployment.operator)).toEqual(expect.arrayContaining([other.id, own.id]));
  });
});

describe('native frames and seals', () => {
  it('stores each seq once, in whatever order and however often it comes', async () => {
    const run = await ann.start();
    const frames = textFrames(...'abcdefghij');
    const random = new Random(7);
    const sends = [...frames.keys(), ...frames.keys()].map((seq) => [random.int(0, 1e6), seq]).sort();
    const replies = await Promise.all(sends.map(([, seq]) => run.native({ [seq]: frames[seq] })));
    expect(replies.reduce((sum, { stored }) => sum + stored, 0)).toBe(frames.length);
    const raw = `{"provider":"other","seq":${frames.length},"frame":{ "n": 9007199254740993, "z": "\\u0000" }}`;
    await ann.request('POST', `${run.path}/native`, { raw });

    const first = (await ann.get(`${run.path}/native`, { limit: frames.length })).body;
    expect(first.frames).toEqual(frames.map((frame, seq) => ({ run_id: run.id, provider: 'anthropic', seq, frame })));
    const rest = await ann.get(`${run.path}/native`, { cursor: first.next_cursor });
    expect(rest.text).toContain('"frame":{"n":9007199254740993,"z":"\\u0000"}}],"next_cursor":null');

    await run.finish();
    const { seal, events } = await run.sealed();
    expect(canonicalText(events)).toBe('abcdefghij');
    expect(seal).toMatchObject({ revision: 1, events: events.length, degraded: true, unknown_frames: 1 });
  });

  it("translates a format under a gateway's name, and refuses a name that JSON would have to escape", async () => {
    const run = await ann.start();
    await run.native(textFrames('Six'), 'Acme Gateway/EU');
    expectProblem(
      await ann.post(`${run.path}/native`, { provider: 'a"b', seq: 9, frame: {} }),
      400,
      'validation_failed',
    );
    await run.finish();
    const { seal, events } = await run.sealed();
    expect([events[0].data, seal.degraded]).toEqual([
      { provider: 'Acme Gateway/EU', role: 'assistant', text: 'Six' },
      false,
    ]);
  });

  it('marks a seal as degraded while frames are missing, and seals again when they come', async () => {
    const frames = textFrames('a', 'b', 'c');
    const without = (...lost) => Object.fromEntries([...frames.entries()].filter(([seq]) => !lost.includes(seq)));
    const cases = [
      { lost: [3], missing: 1 },
      { lost: [0], missing: 0 },
      { lost: [4, 5, 6, 7], missing: 0 },
      { lost: [7], missing: 1, finish: { native_frames: 8 } },
    ];
    await Promise.all(
      cases.map(async ({ lost, missing, finish }) => {
        const run = await ann.start();
        await run.native(without(...lost));
        const final = await run.finish(finish);
        const { seal } = await run.sealed();
        expect(seal, `without ${lost}`).toMatchObject({ revision: 1, degraded: true, missing_frames: missing });
        expect(Date.parse(seal.ts) - Date.parse(final.ts)).toBeGreaterThan(900);
        const firstRevision = await ann.readLog({ run_id: run.id, type: 'canonical*' });

        await run.native(frames);
        const whole = await run.sealed(2);
        expect(whole.seal).toMatchObject({ revision: 2, degraded: false, missing_frames: 0 });
        expect(canonicalText(whole.events)).toBe('abc');
        expect(await ann.readLog({ run_id: run.id, type: 'canonical*' })).toEqual([
          ...firstRevision,
          ...whole.events,
          whole.seal,
        ]);
      }),
    );
  });

  it('makes no new revision for a step that is sent again unchanged', async () => {
    const run = await ann.start();
    const step = { index: 0, name: 's', status: 'success', data: 1 };
    await run.step(step);
    await run.finish();
    await run.sealed();
    await run.by(admin).step(step);
    await waitFor('its job to end', async () => !(await admin.list('jobs')).some((job) => job.run_id === run.id));
    expect((await run.sealed()).seal.revision).toBe(1);
  });

  it('splits what is too large for one event, and many events over several spans', async () => {
    const run = await ann.start();
    const pieces = Array.from({ length: 4 }, (_, n) => `${n}é😀"\n\0`.repeat(10_000));
    await run.native(textFrames(...pieces));
    await run.step(Array.from({ length: 600 }, (_, index) => ({ index, name: 's', status: 'success', data: index })));
    await run.finish();
    const { seal } = await run.sealed();
    const events = await ann.readLog({ run_id: run.id, type: 'canonical' });
    expect(events).toHaveLength(seal.events);
    expect(canonicalText(events)).toBe(pieces.join(''));
    expect(events.filter(({ kind }) => kind === 'step')).toHaveLength(600);
    expect(Math.max(...events.map((event) => Buffer.byteLength(JSON.stringify(event))))).toBeLessThanOrEqual(64 * 1024);
    await deployment.stamped();
    expect(await deployment.sql('select from runfeed.ledger_spans where last_seq - first_seq >= 1000')).toEqual([]);
  });

  it('leaves work that keeps failing dead, for an admin to list and retry', async () => {
    const run = await ann.start();
    await run.step({ index: 0, name: 's', status: 'success' });
    await deployment.sql(`alter table runfeed.canonical_events add constraint broken check (run_id <> '${run.id}')`);
    await run.finish();
    const hurry =
      'update runfeed.background_jobs set attempts = 9, due_at = now() where id = $1 and attempts between 1 and 8';
    const dead = await waitFor('a dead job', async () => {
      await deployment.sql(hurry, [run.id]);
      return (await admin.list('jobs', { state: 'dead' }))[0];
    });
    expect(dead).toMatchObject({ kind: 'seal_run', run_id: run.id, error: expect.stringContaining('broken') });
    expect(await ann.readLog({ run_id: run.id, type: 'canonical*' })).toEqual([]);

    await deployment.sql('alter table runfeed.canonical_events drop constraint broken');
    expect((await admin.post(`/v1/jobs/${dead.id}/retry`)).status).toBe(202);
    expect((await run.sealed()).seal.revision).toBe(1);
  });
});

describe('what a long run stored', () => {
  const plant = async (client, secret) => {
    const run = await client.start({ key_name: 'dee', visible_to: ['*'] });
    await run.step({ index: 0, name: 's', status: 'success', data: secret, idempotency_key: secret });
    await run.delta(0, secret);
    await run.native(textFrames(secret));
    await run.finish();
    await run.sealed();
    return run;
  };
  const placesOf = async (secret, run) => {
    const tables = await deployment.sql(`select tablename from pg_tables where schemaname = 'runfeed'`);
    const selects = tables.map(
      ({ tablename: name }) => `select '${name}' as name from runfeed.${name} t where strpos(t::text, $1) > 0`,
    );
    const found = (await deployment.sql(selects.join(' union '), [secret])).map(({ name }) => name).sort();
    return (await deployment.redis('EXISTS', deployment.redisKey(`text:${run.id}`))) ? [...found, 'redis'] : found;
  };

  it.each([
    ['its subject', (owner) => owner.delete('/v1/subjects/dee')],
    ['its workspace', (owner) => deployment.operator.delete(`/v1/workspaces/${owner.workspace}`)],
  ])('goes with %s', async (_what, remove) => {
    const owner = await deployment.operator.createWorkspace();
    const secret = `planted-${owner.workspace}`;
    const run = await plant(owner, secret);
    expect((await placesOf(secret, run)).join(' ')).toBe(
      'canonical_events events idempotency_claims native_frames run_steps redis',
    );
    const job = (await remove(owner)).body;
    await waitFor(
      'the job',
      async () => (await deployment.sql('select from runfeed.background_jobs where id = $1', [job.id])).length === 0,
    );
    expect(await placesOf(secret, run)).toEqual([]);
    expect(await deployment.sql('select from runfeed.long_runs where run_id = $1', [run.id])).toEqual([]);
  });

  it('goes with its history, which keeps a run for as long as it runs', async () => {
    const owner = await deployment.operator.createWorkspace();
    const running = await owner.start();
    const run = await plant(owner, 'planted-old');
    await deployment.operator.request('PUT', `/v1/workspaces/${owner.workspace}/limits`, {
      body: { run_retention_seconds: 1 },
    });
    await waitFor(
      'the sweep',
      async () => (await placesOf('planted-old', run)).join(' ') === 'events idempotency_claims',
      { intervalMs: 100 },
    );
    expect((await owner.list('runs')).map(({ id }) => id)).toEqual([running.id]);
  });
});
