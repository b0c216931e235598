import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as bullmq from 'bullmq';
import { expect, onTestFinished, test } from 'vitest';
import { Runfeed } from '#client';
import { jobRun, trackWorker } from '#client/bullmq';
import { appFolder } from '../harness/app.js';
import { createKeys, runFile, writeExample } from '../harness/guide.js';
import { TcpProxy, waitFor } from '../harness/index.js';
import { range, useDeployment } from '../harness/vitest.js';
import { fails, forEver, HAS, inState, LOSES_LOCKS, sandboxed, setUp, untilAborted } from './bullmq-app.js';
import oddFields from './inputs/fields-with-numeric-id.json' with { type: 'json' };
import putBackInput from './inputs/job-only-put-back.json' with { type: 'json' };

const { DelayedError, FlowProducer, Queue, WaitingChildrenError, Worker } = bullmq;

// The guide's queue has a fixed name, so it must not be in a Redis that others share.
const deployment = useDeployment({ ownRedis: true, env: { RUNFEED_TEST_TIMERS: 'first_alert=250' } });

const DAY_SECONDS = 86_400;
const BACKOFF = { attempts: 3, backoff: 600_000 };

async function secondsLeft({ id }) {
  const sql = 'select extract(epoch from deadline_at - now())::int as seconds from runfeed.long_runs where run_id = $1';
  return (await deployment.sql(sql, [id]))[0].seconds;
}

const untilWaiting = (run, seconds = DAY_SECONDS) =>
  waitFor('the run to wait', async () => (await secondsLeft(run)) > seconds, { intervalMs: 20 });

/** A timeout counts only while Runfeed is up, so its uptime is made older too. */
const passTimeout = ({ id }) =>
  deployment.sql(
    `with up as (insert into runfeed.uptime_spans values (now() - interval '1 hour', now()) on conflict do nothing)
     update runfeed.long_runs set deadline_at = now() where run_id = $1`,
    [id],
  );

async function proxied() {
  const proxy = await TcpProxy.before(deployment.services[0].url);
  onTestFinished(() => proxy.close());
  return proxy;
}

test('a job is a run with its fields, progress, steps and signals, and its data is untouched', async () => {
  const { admin, queue, work, runsToBe, errors } = await setUp(deployment);
  const fields = ({ data }) => ({ thread_id: data.thread, labels: { plan: 'pro' } });
  work(
    async (job) => {
      await job.updateProgress(40);
      const answer = await jobRun(job).waitFor('approve');
      jobRun(job).step({ name: 'send', status: 'success' });
      await job.updateProgress({ done: 3, total: 3, message: 'Sent', secret: 1 });
      return answer;
    },
    { track: { fields } },
  );
  const job = await queue.add('mail', { thread: 't-1', secret: 1 });
  const [{ id }] = await runsToBe('mail 1 running');
  const progress = await waitFor('progress', async () => (await admin.get(`/v1/runs/${id}`)).body.progress);
  expect(progress).toEqual({ done: 40, total: 100 });
  await admin.post(`/v1/runs/${id}/signals`, { name: 'approve', data: 'yes' });

  const [run] = await runsToBe('mail 1 success');
  expect(run).toMatchObject({
    source: 'bullmq',
    thread_id: 't-1',
    labels: { queue: 'jobs', job_id: job.id, plan: 'pro' },
  });
  expect(run.progress).toEqual({ done: 3, total: 3, message: 'Sent' });
  expect(await admin.readLog({ type: 'run.step' })).toMatchObject([{ run_id: id, name: 'send' }]);
  expect(JSON.stringify(await admin.readLog())).not.toContain('secret');
  const stored = await queue.getJob(job.id);
  expect([stored.data, stored.returnvalue, errors]).toEqual([job.data, 'yes', []]);
});

test('retries in other workers have the first attempt as their parent, and a reused id starts anew', async () => {
  const { queue, work, runsToBe, errors } = await setUp(deployment);
  const job = await queue.add('flaky', {}, { jobId: 'x'.repeat(300), attempts: 3, removeOnComplete: true });
  for (const attempt of [1, 2, 3]) {
    const worker = work(async () => {
      await worker.pause(true);
      if (attempt < 3) throw new Error(`failure ${attempt}`);
    });
    await once(worker, attempt < 3 ? 'failed' : 'completed');
    await worker.close();
  }
  const past = ['flaky 1 error will_retry', 'flaky 2 error will_retry', 'flaky 3 success'];
  const [first, ...retries] = await runsToBe(...past);
  expect(retries.map((run) => run.parent_run_id)).toEqual([first.id, first.id]);
  expect([first.error, retries[0].error]).toEqual(['failure 1', 'failure 2']);

  await queue.add('flaky', {}, { jobId: job.id });
  work(fails);
  await runsToBe(past[0], 'flaky 1 error', ...past.slice(1));
  expect(errors).toEqual([]);
});

test('a failed job is recorded whatever its fields give, and its retry finds the same runs', async () => {
  const { queue, work, runsToBe } = await setUp(deployment);
  work(fails, { track: { fields: (job) => job.data } });
  await queue.addBulk(oddFields.fields.map((data, n) => ({ name: `job-${n}`, data, opts: { attempts: 2 } })));
  const runs = await runsToBe(...[0, 1, 2].flatMap((n) => [`job-${n} 1 error will_retry`, `job-${n} 2 error`]));
  // The worker's key may not choose a key_name.
  expect([runs[1].key_name, runs[3].labels.order, runs[5].labels]).toEqual([
    'worker',
    '1042',
    { queue: 'jobs', job_id: '3' },
  ]);
});

test('a cancel stops a job for good', async () => {
  const { queue, work, runsToBe, cancel } = await setUp(deployment);
  work(untilAborted);
  const job = await queue.add('long', {}, { attempts: 5 });
  await cancel((await runsToBe('long 1 running'))[0]);
  await runsToBe('long 1 cancelled');
  await inState(job, 'failed');
  expect(await queue.getJob(job.id)).toMatchObject({ attemptsMade: 1, failedReason: 'The run was cancelled: Stop' });
});

test.for([
  ['the failed attempt', 0],
  ['the next attempt', 1],
])('a cancel of %s during the backoff keeps the retry from its work', async ([, index]) => {
  const { queue, work, runsToBe, cancel, errors } = await setUp(deployment);
  const failing = work(fails);
  const job = await queue.add('mail', {}, BACKOFF);
  await cancel((await runsToBe('mail 1 error will_retry', 'mail 2 running'))[index]);
  await failing.close();
  const cancelled = ['mail 1 error will_retry', 'mail 2 cancelled'];
  await runsToBe(...cancelled);

  let calls = 0;
  work(async () => calls++);
  await job.promote();
  await inState(job, 'failed');
  expect([calls, (await queue.getJob(job.id)).failedReason]).toEqual([0, 'The run was cancelled: Stop']);

  await job.retry();
  await runsToBe(...cancelled, 'mail 3 success');
  expect(errors).toEqual([]);
});

test('a cancel that a stalled attempt never acted on holds for the next', async () => {
  const { queue, work, runsToBe, cancel } = await setUp(deployment);
  work(forEver, LOSES_LOCKS);
  const job = await queue.add('stuck', {});
  const [first] = await runsToBe('stuck 1 running');
  await cancel(first);
  await passTimeout(first);
  await runsToBe('stuck 1 cancelled');
  let calls = 0;
  work(async () => calls++, { stalledInterval: 50 });
  await inState(job, 'failed');
  await runsToBe('stuck 1 cancelled', 'stuck 2 cancelled');
  expect(calls).toBe(0);
});

test.runIf(HAS.cancelJob)('a sandboxed processor reports progress and hears a cancel', async () => {
  const { queue, work, runsToBe, cancel } = await setUp(deployment);
  const file = await sandboxed(`async (job, token, signal) => {
    await job.updateProgress('Working');
    if (!signal.aborted) await require('node:events').once(signal, 'abort');
    return 'part';
  }`);
  const worker = work(file, { useWorkerThreads: true });
  const [job] = await Promise.all([queue.add('apart', {}), once(worker, 'progress')]);
  await cancel((await runsToBe('apart 1 running'))[0]);
  expect(await runsToBe('apart 1 cancelled')).toMatchObject([{ progress: { message: 'Working' } }]);
  await inState(job, 'completed');
});

test("a killed worker's run ends within minutes", async () => {
  const { queue, where, client, runsToBe } = await setUp(deployment);
  const dir = await appFolder(['bullmq']);
  writeFileSync(
    join(dir, 'worker.mjs'),
    `import { Worker } from 'bullmq';
     import { trackWorker } from '@runfeed/client/bullmq';
     const processor = (job) => job.attemptsMade ? new Promise(() => {}) : Promise.reject(new Error('boom'));
     trackWorker(new Worker('jobs', processor, { ...${JSON.stringify(where)}, concurrency: 2 }), ${JSON.stringify(client)});`,
  );
  const worker = await runFile(dir, 'worker.mjs', {});
  const job = await queue.add('long', {}, BACKOFF);
  const [, retry] = await runsToBe('long 1 error will_retry', 'long 2 running');
  await untilWaiting(retry);
  await job.promote();
  await waitFor('the take', async () => (await secondsLeft(retry)) <= 121, { intervalMs: 20 });
  worker.child.kill('SIGKILL');
  await passTimeout(retry);
  await runsToBe('long 1 error will_retry', 'long 2 error abandoned');
});

test.for([
  [30_000, 120],
  [600_000, 660],
])(
  'with a lockDuration of %i ms, a run outlasts a block of its event loop by %i s',
  async ([lockDuration, seconds]) => {
    const { queue, work, runsToBe } = await setUp(deployment);
    work(forEver, { lockDuration });
    await queue.add('long', {});
    const [run] = await runsToBe('long 1 running');
    await untilWaiting(run, seconds - 30);
    expect(await secondsLeft(run)).toBeLessThanOrEqual(seconds + 1);
  },
);

test.for([
  ['completes', 'success', () => {}],
  ['fails', 'error', fails],
])('a job that %s after its run was abandoned is recorded all the same', async ([, status, end]) => {
  const { queue, work, runsToBe } = await setUp(deployment);
  let wasAborted;
  work(async (job, _token, signal) => {
    await passTimeout(await jobRun(job).started);
    await runsToBe('slow 1 error abandoned');
    await Promise.all([once(jobRun(job).signal, 'abort'), job.updateProgress(1)]);
    wasAborted = signal.aborted;
    return end();
  });
  await queue.add('slow', {});
  const [abandoned, run] = await runsToBe('slow 1 error abandoned', `slow 1 ${status}`);
  expect([run.labels.replaces, run.started_at, wasAborted]).toEqual([abandoned.id, abandoned.started_at, false]);
});

test('a job that fails and is retried in an outage is recorded after it', async () => {
  const { queue, work, runsToBe } = await setUp(deployment);
  const proxy = await proxied();
  const processor = async (job) => {
    if (job.attemptsMade > 0) return;
    await jobRun(job).started;
    proxy.refuse();
    await fails();
  };
  work(processor, { track: { url: proxy.url, cancelCheckMs: 20 } });
  await inState(await queue.add('mail', {}, { attempts: 2 }), 'completed');
  proxy.heal();
  await runsToBe('mail 1 error will_retry', 'mail 2 success');
});

test('a job that was only put back is no success, so an alert on its absence can fire', async () => {
  const { admin, queue, work, runsToBe } = await setUp(deployment);
  work(async (job, token) => {
    await job.moveToDelayed(Date.now() + 30 * DAY_SECONDS * 1000, token);
    throw new DelayedError();
  });
  await queue.add('sync', {});
  const [, next] = await runsToBe('sync 1 cancelled delayed will_retry', 'sync 2 running');
  await untilWaiting(next, 30 * DAY_SECONDS);
  const rule = putBackInput['put /v1/alerts/sync-missing'];
  expect((await admin.request('PUT', '/v1/alerts/sync-missing', { body: rule })).status).toBe(201);
  const since = new Date(Date.now() - rule.window_seconds * 1000).toISOString();
  const totalOf = async (filter) =>
    (await admin.get(`/v1/stats?${new URLSearchParams({ ...filter, since })}`)).body.total;
  await expect.poll(async () => (await admin.get('/v1/alerts/sync-missing')).body.value).toBe(0);
  expect(await totalOf({ name: 'sync' })).toMatchObject({ count: 1, errors: 0 });
});

test.for(['completed', 'failed'])("a shared client's flush waits for the run of a job that has %s", async (event) => {
  const { admin, client, queue, work } = await setUp(deployment);
  const runfeed = new Runfeed(client);
  const worker = work(event === 'failed' ? fails : async () => {}, { track: { runfeed } });
  const flushed = new Promise((resolve) => worker.once(event, () => resolve(runfeed.flush())));
  await queue.add('mail', {});
  await flushed;
  expect(await admin.list('runs')).toMatchObject([{ status: event === 'failed' ? 'error' : 'success' }]);
});

test('a worker that closes while its stream of cancels is still opening reports nothing', async () => {
  const { queue, work, runsToBe, errors } = await setUp(deployment);
  const opening = {};
  const isOpening = new Promise((resolve) => (opening.begin = resolve));
  const slowStream = async (url, init) => {
    if (!url.includes('/events/control')) return fetch(url, init);
    opening.begin();
    await once(init.signal, 'abort');
    throw init.signal.reason;
  };
  const worker = work(() => isOpening, { track: { fetch: slowStream } });
  await queue.add('mail', {});
  await isOpening;
  await worker.close();
  await runsToBe('mail 1 success');
  expect(errors).toEqual([]);
});

test('a job that waits for days finds its run, whose start is then that of its work', async () => {
  const { admin, queue, work, runsToBe } = await setUp(deployment);
  const failing = work(fails);
  const job = await queue.add('mail', {}, { attempts: 2, backoff: 3 * DAY_SECONDS * 1000 });
  const [, waiting] = await runsToBe('mail 1 error will_retry', 'mail 2 running');
  await failing.close();
  await deployment.sql(
    `delete from runfeed.idempotency_claims where workspace_id = $1 and created_at < now() + interval '2 days'`,
    [admin.workspace],
  );
  const promotedAt = new Date().toISOString();
  work(async () => {});
  await job.promote();
  const [, run] = await runsToBe('mail 1 error will_retry', 'mail 2 success');
  expect([run.id, run.started_at >= promotedAt]).toEqual([waiting.id, true]);
});

const FLOW = {
  name: 'a-root',
  queueName: 'parents',
  children: [
    {
      name: 'b-middle',
      queueName: 'parents',
      opts: { failParentOnFailure: true },
      children: ['c-leaf', 'd-leaf'].map((name) => ({ name, queueName: 'jobs', opts: { failParentOnFailure: true } })),
    },
  ],
};

test('a flow shows as a tree from its first child on, and each parent takes over its run', async () => {
  const { flows, work, runsToBe, errors } = await setUp(deployment);
  const track = { fields: ({ queueName, data }) => ({ kind: queueName, labels: { user: data.user ?? 'none' } }) };
  await flows().add({ ...FLOW, data: { user: 'ann' } });
  for (const _ of range(1, 2)) work(async () => {}, { track });
  const early = await runsToBe('a-root 1 running', 'b-middle 1 running', 'c-leaf 1 success', 'd-leaf 1 success');
  const [root, middle] = early;
  expect(early.map((run) => run.parent_run_id)).toEqual([undefined, root.id, middle.id, middle.id]);
  expect(root).toMatchObject({ kind: 'parents', labels: { user: 'ann', queue: 'parents' } });
  await Promise.all([untilWaiting(root), untilWaiting(middle)]);

  work(async () => {}, { name: 'parents', track });
  const [done] = await runsToBe('a-root 1 success', 'b-middle 1 success', 'c-leaf 1 success', 'd-leaf 1 success');
  expect(done.started_at >= early[3].ended_at).toBe(true);
  expect(errors).toEqual([]);
});

test("a cancel of a flow's root reaches the child that runs, the one that starts later, and the parents", async () => {
  const { flows, work, runsToBe, cancel } = await setUp(deployment);
  const { job } = await flows().add(FLOW);
  work(untilAborted);
  work(async () => {}, { name: 'parents' });
  await cancel((await runsToBe('a-root 1 running', 'b-middle 1 running', 'c-leaf 1 running'))[0]);
  await runsToBe('a-root 1 cancelled', 'b-middle 1 cancelled', 'c-leaf 1 cancelled', 'd-leaf 1 cancelled');
  await inState(job, 'failed');
});

test("a flow's parent that was cancelled while it waited does not do its work", async () => {
  const { flows, work, runsToBe, cancel } = await setUp(deployment);
  const { job } = await flows().add({ name: 'a', queueName: 'parents', children: [{ name: 'b', queueName: 'jobs' }] });
  work(async () => {});
  await cancel((await runsToBe('a 1 running', 'b 1 success'))[0]);
  let calls = 0;
  work(async () => calls++, { name: 'parents' });
  await inState(job, 'failed');
  await runsToBe('a 1 cancelled', 'b 1 success');
  expect(calls).toBe(0);
});

// The applications of test/versions have no driver for it.
test.runIf(HAS.backends && !process.env.TEST_APP)('a flow is a tree on the PostgreSQL backend too', async () => {
  const { client, runsToBe, errors } = await setUp(deployment);
  const where = { connection: { connectionString: deployment.databaseUrl, migrate: true } };
  const flows = new FlowProducer(where, bullmq.createPostgresBackend);
  onTestFinished(() => flows.close());
  const child = { name: 'b', queueName: 'jobs', opts: { attempts: 2 } };
  await flows.add({ name: 'a', queueName: 'jobs', children: [child] });
  const processor = async (job) => job.name === 'a' || job.attemptsMade > 0 || fails();
  const worker = trackWorker(new Worker('jobs', processor, where, bullmq.createPostgresBackend), client);
  onTestFinished(() => worker.close());
  const [parent, first] = await runsToBe('a 1 success', 'b 1 error will_retry', 'b 2 success');
  expect([first.parent_run_id, errors]).toEqual([parent.id, []]);
});

/** Adds two children, and waits for them. */
const addsChildren = (queue) => async (job, token) => {
  const parent = { id: job.id, queue: job.queueQualifiedName };
  for (const name of ['b', 'c']) await queue.add(name, {}, { parent, failParentOnFailure: true });
  await job.moveToWaitingChildren(token);
  throw new WaitingChildrenError();
};

test('a cancel of a job that waits for the children it added reaches them', async () => {
  const { queue, work, runsToBe, cancel, errors } = await setUp(deployment);
  const called = [];
  work(
    (job, ...rest) => (called.push(job.name), (job.name === 'a' ? addsChildren(queue) : untilAborted)(job, ...rest)),
  );
  const job = await queue.add('a', {});
  const putBack = 'a 1 cancelled waiting-children will_retry';
  await cancel((await runsToBe(putBack, 'a 2 running', 'b 1 running'))[1]);
  await runsToBe(putBack, 'a 2 cancelled', 'b 1 cancelled', 'c 1 cancelled');
  await inState(job, 'failed');
  expect([called, errors]).toEqual([['a', 'b'], []]);
});

test.for(['plain', 'two:parts', '{braces}', 'all:{of:them}'])(
  "the children of a scheduler's job hang under it, with the prefix %s",
  async (prefix) => {
    const { queue, work, runsToBe, errors } = await setUp(deployment, `${prefix}${randomUUID()}`);
    work(async (job, token) => job.name === 'a' && job.attemptsStarted === 1 && addsChildren(queue)(job, token));
    const repeat = { pattern: '0 0 1 1 *' };
    const job = await (HAS.schedulers
      ? queue.upsertJobScheduler('every:year', repeat, { name: 'a' })
      : queue.add('a', {}, { repeat }));
    expect(job.id).toMatch(/^repeat:.+:\d+$/);
    await job.promote();
    const putBack = 'a 1 cancelled waiting-children will_retry';
    const [first, ...others] = await runsToBe(putBack, 'a 2 success', 'b 1 success', 'c 1 success');
    expect([others.map((run) => run.parent_run_id), errors]).toEqual([[first.id, first.id, first.id], []]);
  },
);

test.for(['refuse', 'goSilent'])('jobs, retries and the close go on when Runfeed is away: %s', async (fault) => {
  const { queue, work, errors } = await setUp(deployment);
  const proxy = await proxied();
  proxy[fault]();
  const broken = () => {
    throw new Error('a callback');
  };
  // Its retries and its time limit would each outlast the test.
  const track = {
    url: proxy.url,
    retryForMs: 1e6,
    timeoutMs: 1e6,
    maxQueued: 5,
    cancelCheckMs: 50,
    shutdownMs: 50,
    fields: broken,
    progress: broken,
  };
  const worker = work(
    async (job) => {
      await job.updateProgress(1);
      jobRun(job).step({ name: 'step', status: 'success' });
      if (job.attemptsMade === 0) throw new Error('once');
    },
    { track },
  );
  await queue.addBulk(range(1, 20).map(() => ({ name: 'job', data: {}, opts: { attempts: 2 } })));
  await waitFor('every job', async () => (await queue.getCompletedCount()) === 20);
  await worker.close();
  expect(errors).toEqual(expect.arrayContaining(['a callback', expect.stringMatching(/^Too many/)]));
});

test('while Runfeed does not answer, only one retry waits for it', async () => {
  const { queue, work } = await setUp(deployment);
  const proxy = await proxied();
  proxy.goSilent();
  // If each retry waited for the default second, they would outlast the test.
  const track = { url: proxy.url, shutdownMs: 50, cancelCheckMs: undefined };
  work(async (job) => job.attemptsMade === 99 || fails(), { track });
  await inState(await queue.add('job', {}, { attempts: 100 }), 'completed');
});

test('it refuses what is not a new worker, and a job that is not being processed', async () => {
  const { queue, work } = await setUp(deployment);
  expect(() => trackWorker(queue, { url: 'http://127.0.0.1' })).toThrow('takes a Worker');
  expect(() => trackWorker(work(null), { url: 'http://127.0.0.1' })).toThrow('already tracked');
  const ofBullmq4 = { processJob() {}, callProcessJob() {}, keys: { wait: 'bull:jobs:wait' } };
  expect(() => trackWorker(ofBullmq4, { url: 'http://127.0.0.1' })).toThrow('needs BullMQ 5.0.0 or later');
  expect(() => jobRun({ id: '1', queueName: 'jobs' })).toThrow('tracked worker');
});

test.runIf(HAS.schedulers)("the guide's job is followed and cancelled, and its worker ends on SIGTERM", async () => {
  const admin = await deployment.operator.createWorkspace();
  const env = { RUNFEED_URL: deployment.services[0].url, REDIS_URL: deployment.redisUrl };
  const [writer, watcher] = await createKeys('bullmq', { ...env, RUNFEED_KEY: admin.key.secret });
  const dir = await writeExample('bullmq', ['bullmq']);
  const worker = await runFile(dir, 'worker.mjs', { ...env, RUNFEED_KEY: writer });
  const watch = await runFile(dir, 'watch.mjs', { ...env, RUNFEED_KEY: watcher });
  expect(await once(watch.child, 'close'), watch.output).toEqual([0, null]);
  expect(watch.output).toMatch(
    /^run.started running\nrun.progress \n.*run.cancel_requested \n.*run.finished cancelled\n$/s,
  );

  const queue = new Queue('reports', { connection: { url: deployment.redisUrl } });
  onTestFinished(() => queue.close());
  await inState(await queue.add('short', { pages: 1 }), 'completed');
  worker.child.kill('SIGTERM');
  expect([await once(worker.child, 'close'), worker.output]).toEqual([[0, null], '']);
  expect(await queue.getJobCounts('failed', 'completed')).toEqual({ failed: 1, completed: 1 });
  expect(await admin.list('runs', { name: 'short' })).toMatchObject([{ status: 'success' }]);
});
