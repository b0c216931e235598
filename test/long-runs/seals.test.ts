import pg from 'pg';
import { beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { canonicalText, textFrames, waitFor } from '../harness/index.js';
import { connectMcp } from '../harness/mcp.js';
import { follow } from '../harness/thread.js';
import { expectProblem, range, useDeployment } from '../harness/vitest.js';

// Each process plays every role, so there are two of each.
const deployment = useDeployment({
  roles: ['serve', 'serve'],
  ownRedis: true,
  env: { RUNFEED_SEAL_GRACE_SECONDS: '0' },
});
let admin, other;

beforeAll(async () => {
  admin = await deployment.operator.createWorkspace();
  other = admin.via({ core: deployment.services[1], gateway: deployment.services[1] });
  // A worker calls this when it has translated. The wrapper holds it there for as long as the test holds the gate.
  await deployment.sql(`
    alter function runfeed.seal_run rename to seal_run_itself;
    create function runfeed.seal_run(a text, b uuid, c int, d jsonb, e text[], f text[]) returns text language plpgsql as $$
    begin
      perform pg_advisory_xact_lock_shared(7);
      return runfeed.seal_run_itself(a, b, c, d, e, f);
    end $$`);
});

async function closeGate() {
  const client = new pg.Client({ connectionString: deployment.databaseUrl });
  await client.connect();
  onTestFinished(() => client.end());
  await client.query('select pg_advisory_lock(7)');
  const waiting = `from pg_locks where locktype = 'advisory' and not granted
    and database = (select oid from pg_database where datname = current_database())`;
  return {
    holds: (count) =>
      waitFor(`${count} seals at the gate`, async () => (await client.query(`select ${waiting}`)).rowCount >= count),
    cutOff: () => client.query(`select pg_terminate_backend(pid) ${waiting}`),
    open: () => client.query('select pg_advisory_unlock(7)'),
  };
}

async function finishedRun() {
  const run = await admin.start();
  await run.native(textFrames('first'));
  await run.step({ index: 0, name: 's', status: 'success', data: 'old' });
  await run.finish();
  return run;
}

/** Waits until no work is left, and gives the run's seals with the text of each one's revision. */
async function sealsOf(run) {
  const idle = async () =>
    (await admin.list('jobs')).length === 0 &&
    (
      await deployment.sql(
        `select from pg_stat_activity where datname = current_database() and state = 'active' and query like 'select runfeed.seal_run%'`,
      )
    ).length === 0;
  await waitFor('the seal to be done', idle, { intervalMs: 50 });
  const log = await admin.readLog({ run_id: run.id, type: 'canonical*' });
  return log
    .filter(({ type }) => type === 'canonical.complete')
    .map((seal) => {
      const events = log.filter(({ type, revision }) => type === 'canonical' && revision === seal.revision);
      expect(events).toHaveLength(seal.events);
      return `${seal.revision}: ${canonicalText(events)} ${canonicalText(events, 'step')}`;
    });
}

describe('what lands during translation is in the seal', () => {
  const second = Object.fromEntries(textFrames('+second').map((frame, n) => [6 + n, frame]));

  it.each([
    ['a frame', (run) => run.native(second), '1: first+second "old"'],
    [
      'a step edited in place',
      (run) => run.step({ index: 0, name: 's', status: 'success', data: 'new' }),
      '1: first "new"',
    ],
  ])('%s', async (_what, land, expected) => {
    const gate = await closeGate();
    const run = await finishedRun();
    await gate.holds(1);
    await land(run.by(other));
    await gate.open();
    expect(await sealsOf(run)).toEqual([expected]);
  });

  it('a frame below the highest seq', async () => {
    const gate = await closeGate();
    const run = await admin.start();
    const { 3: held, ...rest } = textFrames('a', 'b', 'c');
    await run.native(rest);
    await run.finish();
    await gate.holds(1);
    await run.by(other).native({ 3: held });
    await gate.open();
    expect(await sealsOf(run)).toEqual(['1: abc ']);
  });
});

describe('there is exactly one seal per revision', () => {
  it('when Redis is wiped in mid-job, so that the job runs twice at once', async () => {
    const gate = await closeGate();
    const run = await finishedRun();
    await gate.holds(1);
    await deployment.flushRedis();
    await gate.holds(2);
    await gate.open();
    expect(await sealsOf(run)).toEqual(['1: first "old"']);
  });

  it('when the workers are killed in mid-job', async () => {
    const gate = await closeGate();
    const run = await finishedRun();
    await gate.holds(1);
    await Promise.all(deployment.services.map((service) => service.kill()));
    await gate.cutOff();
    await gate.open();
    await Promise.all(deployment.services.map((service) => service.start()));
    expect(await sealsOf(run)).toEqual(['1: first "old"']);
  });
});

describe('an answer that was sent as deltas only', () => {
  const dataOf = ({ events }) => events.map(({ kind, data }) => ({ kind, ...data }));

  it('is in the record, and in a later revision once Redis has lost it', async () => {
    const run = await admin.start();
    await run.delta(5, 'tide');
    await run.delta(0, 'High ');
    await run.delta(0, 'Hm', 'thinking');
    await run.finish();
    const text = [
      { kind: 'reasoning', channel: 'thinking', text: 'Hm' },
      { kind: 'message', role: 'assistant', channel: 'text', text: 'High tide' },
    ];
    const first = await run.sealed();
    expect([dataOf(first), first.seal.degraded]).toEqual([text, false]);
    await deployment.flushRedis();
    await run.step({ index: 0, name: 'late', status: 'success' });
    const second = await run.sealed(2);
    expect([dataOf(second).slice(1), second.seal.degraded]).toEqual([text, false]);
  });

  it('is whole when it is larger than an event, in every revision', async () => {
    const [run, piece] = [await admin.start(), 'é"'.repeat(10_000)];
    for (const at of range(0, 9)) await run.delta(at * Buffer.byteLength(piece), piece);
    await run.finish();
    expect(canonicalText((await run.sealed()).events)).toBe(piece.repeat(10));
    await run.step({ index: 0, name: 'late', status: 'success' });
    expect(canonicalText((await run.sealed(2)).events)).toBe(piece.repeat(10));
  });

  it.each([
    ['has a gap', (run) => run.delta(9, '!'), {}, 'High !'],
    ['was wiped from Redis', () => deployment.flushRedis(), {}, ''],
    ['lacks an end that its writer could not send', () => {}, { text_lost: true }, 'High '],
  ])('makes the seal degraded if it %s', async (_what, lose, outcome, kept) => {
    const run = await admin.start();
    await run.delta(0, 'High ');
    await lose(run);
    await run.finish(outcome);
    const { seal, events } = await run.sealed();
    expect([canonicalText(events), seal]).toMatchObject([kept, { degraded: true, missing_text: true }]);
  });

  it('is not repeated beside the answer of the native frames', async () => {
    const run = await admin.start();
    await run.delta(2, 'gh');
    await run.native(textFrames('High'));
    await run.finish();
    const { seal, events } = await run.sealed();
    expect([canonicalText(events), seal.degraded]).toEqual(['High', false]);
  });

  it("follows OpenAI's frames, when it is that of a provider whose frames are not translated", async () => {
    const run = await admin.start();
    await run.native(
      [{ choices: [{ delta: { role: 'assistant', content: 'Yes, I will look.' } }] }, { error: 'Overloaded' }],
      'openai',
    );
    await run.native({ 2: { candidates: [{ content: { parts: [{ text: 'Yes' }] } }] } }, 'gemini');
    await run.delta(0, 'Yes, I will look.Yes');
    await run.finish();
    const first = await run.sealed();
    expect(dataOf(first).at(-1)).toEqual({ kind: 'message', role: 'assistant', channel: 'text', text: 'Yes' });
    expect(first.seal).toMatchObject({ degraded: true, unknown_frames: 1 });
    await run.step({ index: 0, name: 'late', status: 'success' });
    expect(canonicalText((await run.sealed(2)).events)).toBe('Yes, I will look.Yes');
  });

  it('gives way to frames that come late, and its loss counts until they do', async () => {
    const [kept, lost] = [await admin.start(), await admin.start()];
    await Promise.all([kept, lost].map((run) => run.delta(0, 'High')));
    await Promise.all([kept.finish(), lost.finish({ text_lost: true })]);
    await Promise.all([kept.sealed(), lost.sealed()]);
    await Promise.all([kept, lost].map((run) => run.step({ index: 0, name: 'late', status: 'success' })));
    const second = await Promise.all([kept.sealed(2), lost.sealed(2)]);
    expect(second.map(({ seal }) => seal.missing_text)).toEqual([undefined, true]);
    for (const run of [kept, lost]) {
      await run.native(textFrames('High'));
      const { seal, events } = await run.sealed(3);
      expect([canonicalText(events), seal.degraded]).toEqual(['High', false]);
    }
  });
});

it("MCP shows a step as a step, a tool's step as a call, and an item of a new kind whole", async () => {
  const [mcp, run] = [await connectMcp(admin.key, deployment.services), await admin.start()];
  const program = { type: 'program', code: 'tide()' };
  await run.native([{ object: 'response', status: 'completed', output: [program] }], 'azure');
  await run.step({ index: 0, name: 'download', status: 'success' });
  await run.step({ index: 1, name: 'find', status: 'success', data: { call_id: 'a' } });
  await run.finish();
  await run.sealed();
  const { events } = await mcp.call('get_run', { id: run.id, part: 'canonical' });
  expect(events).toMatchObject([
    { kind: 'other', data: { type: 'program', json: JSON.stringify(program) } },
    { kind: 'usage' },
    { kind: 'step', data: { name: 'download', status: 'success' } },
    { kind: 'tool_call', data: { name: 'find', call_id: 'a' } },
    { kind: 'tool_result', data: { call_id: 'a' } },
  ]);
});

describe('a thread stream', () => {
  it('goes on over a wipe of Redis, after which a snapshot says partial', async () => {
    const run = await admin.start();
    const path = `/runs/${run.id}`;
    const stream = await follow(other, path);
    await run.delta(0, 'before ');
    await stream.sees('delta', run);
    await deployment.flushRedis();
    const reloaded = await follow(other, path);
    expect(reloaded.held(run)).toMatchObject({ partial: true, texts: [] });
    await run.delta(7, 'after');
    await run.finish();
    await Promise.all([stream.sees('done', run), reloaded.sees('done', run)]);
    expect([stream.text(run), reloaded.text(run)]).toEqual(['before after', 'after']);
  });

  it('makes up for signals that it missed', async () => {
    const run = await admin.start();
    const stream = await follow(other, `/runs/${run.id}`);
    await run.delta(0, 'a');
    await stream.sees('delta', run);
    const frozen = deployment.services[1];
    frozen.signal('SIGSTOP');
    await deployment.redis('CLIENT', 'KILL', 'TYPE', 'pubsub');
    await run.delta(1, 'b');
    frozen.signal('SIGCONT');
    await stream.until('the last delta', () => stream.text(run) === 'ab');
  });

  it('gets steps, native frames and the end without Redis, while deltas are refused', async () => {
    const run = await admin.start();
    await deployment.ownRedis.stop();
    const stream = await follow(other, `/runs/${run.id}`);
    expectProblem(await admin.post(`${run.path}/deltas`, { offset: 0, text: 'a' }), 503, 'unavailable');
    await run.step({ index: 0, name: 's', status: 'success' });
    await run.native(textFrames('x'));
    await Promise.all([stream.sees('step', run), stream.sees('native', run)]);
    await run.finish();
    await stream.sees('done', run);
    expect(stream.nativeSeqs(run)).toEqual(range(0, 5));
    await deployment.ownRedis.start();
    await stream.sees('canonical-complete', run);
  });
});

it("a new seal counts against the workspace's write rate, and the first does not", async () => {
  const limited = await deployment.operator.createWorkspace();
  const [run, another] = [await limited.start(), await limited.start()];
  for (const each of [run, another])
    await each.step(range(0, 999).map((index) => ({ index, name: 'n', status: 'success' })));
  await run.finish();
  await run.sealed();
  await deployment.operator.request('PUT', `/v1/workspaces/${limited.workspace}/limits`, {
    body: { writes_per_second: 10 },
  });
  const paidAhead = `select paid_until > now() + interval '1 min' as ahead from runfeed.limits where workspace_id = $1`;
  await another.finish();
  await another.sealed();
  expect(await deployment.sql(paidAhead, [limited.workspace])).toEqual([{ ahead: false }]);

  const late = (index) => limited.post(`${run.path}/steps`, { index, name: 'late', status: 'success' });
  await waitFor('the rate to admit a late step', async () => (await late(1000)).status === 201, { intervalMs: 50 });
  await run.sealed(2);
  expect(expectProblem(await late(1001), 429, 'rate_limited').retry_after_seconds).toBeGreaterThan(60);
});
