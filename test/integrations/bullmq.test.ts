import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { DelayedError, FlowProducer, Queue, RateLimitError, WaitingChildrenError, Worker } from 'bullmq';
import { expect, onTestFinished, test } from 'vitest';
import { jobRun, trackWorker } from '#client/bullmq';
import { createKeys, runFile, writeExample } from '../harness/guide.js';
import { scratchDir, TcpProxy, waitFor } from '../harness/index.js';
import { range, useDeployment } from '../harness/vitest.js';

// The guide's queue has a fixed name, so it must not be in a Redis that others share.
const deployment = useDeployment({ ownRedis: true });

/** Each worker has a client of its own, so two share no more than two processes would. */
async function setUp() {
  const admin = await deployment.operator.createWorkspace();
  const key = (await admin.createKey('worker', { scopes: ['write'] })).key.secret;
  const where = { connection: { url: deployment.redisUrl }, prefix: `app:${randomUUID()}` };
  const closing = (made) => (onTestFinished(() => made.close(true)), made);
  const errors = [];
  const client = { url: deployment.services[0].url, key, onTrackError: (error) => errors.push(error.message) };
  const work = (processor, { name = 'jobs', track = {}, ...options } = {}) =>
    closing(trackWorker(new Worker(name, processor, { ...where, ...options }), { ...client, ...track }));
  const runs = async () =>
    (await admin.list('runs')).toSorted((a, b) => a.name.localeCompare(b.name) || a.attempt - b.attempt);
  /** Waits until the runs are these, by name and attempt. */
  const runsToBe = async (...expected) => {
    let all;
    const briefs = () => all.map((run) => [run.name, run.attempt, run.status, run.code].filter(Boolean).join(' '));
    await waitFor(
      () => `${expected.join(', ')}, not ${briefs().join(', ')} (${errors.join()})`,
      async () => (all = await runs()) && briefs().join() === expected.join(),
      { intervalMs: 30 },
    );
    return all;
  };
  const cancel = async ({ id }) =>
    expect((await admin.post(`/v1/runs/${id}/cancel`, { reason: 'Stop' })).status).toBe(202);
  const flows = () => closing(new FlowProducer(where));
  return { admin, errors, work, runsToBe, cancel, flows, queue: closing(new Queue('jobs', where)) };
}

async function untilAborted(_job, _token, signal) {
  if (!signal.aborted) await once(signal, 'abort');
  throw signal.reason;
}

const inState = (job, state) => waitFor(`a job to be ${state}`, async () => (await job.getState()) === state);

test('a job is a run with its fields, progress, steps and signals, and its data is untouched', async () => {
  const { admin, queue, work, runsToBe, errors } = await setUp();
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
  const { queue, work, runsToBe, errors } = await setUp();
  const job = await queue.add('flaky', {}, { jobId: 'x'.repeat(300), attempts: 3, removeOnComplete: true });
  for (const attempt of [1, 2, 3]) {
    const worker = work(async () => {
      await worker.pause(true);
      if (attempt < 3) throw new Error(`failure ${attempt}`);
    });
    await once(worker, attempt < 3 ? 'failed' : 'completed');
    await worker.close();
  }
  const [first, ...retries] = await runsToBe('flaky 1 error', 'flaky 2 error', 'flaky 3 success');
  expect(retries.map((run) => run.parent_run_id)).toEqual([first.id, first.id]);
  expect([first.error, retries[0].error]).toEqual(['failure 1', 'failure 2']);

  // A result that BullMQ cannot store fails the job after its processor has returned.
  await queue.add('flaky', {}, { jobId: job.id });
  work(async () => 1n);
  const all = await runsToBe('flaky 1 error', 'flaky 1 error', 'flaky 2 error', 'flaky 3 success');
  expect(all.flatMap((run) => (run.will_retry ? run.id : []))).toEqual([first.id, retries[0].id]);
  expect(errors).toEqual([]);
});

test("a cancel stops a job for good, while BullMQ's own cancel still leads to a retry", async () => {
  const { queue, work, runsToBe, cancel } = await setUp();
  const worker = work(untilAborted);
  const job = await queue.add('long', {}, { attempts: 5 });
  await runsToBe('long 1 running');
  worker.cancelJob(job.id, new Error('own'));
  await cancel((await runsToBe('long 1 error', 'long 2 running'))[1]);
  await runsToBe('long 1 error', 'long 2 cancelled');
  await inState(job, 'failed');
  expect(await queue.getJob(job.id)).toMatchObject({ attemptsMade: 2, failedReason: 'The run was cancelled: Stop' });
});

test('a sandboxed processor reports progress and hears a cancel', async () => {
  const { queue, work, runsToBe, cancel } = await setUp();
  const dir = await scratchDir();
  onTestFinished(dir.remove);
  const file = join(dir.path, 'processor.cjs');
  writeFileSync(
    file,
    `module.exports = async (job, token, signal) => {
      await job.updateProgress('Working');
      if (!signal.aborted) await require('node:events').once(signal, 'abort');
      return 'part';
    };`,
  );
  const worker = work(file, { useWorkerThreads: true });
  const [job] = await Promise.all([queue.add('apart', {}), once(worker, 'progress')]);
  await cancel((await runsToBe('apart 1 running'))[0]);
  expect(await runsToBe('apart 1 cancelled')).toMatchObject([{ progress: { message: 'Working' } }]);
  await inState(job, 'completed');
});

test('a run that ends without a cancel does not stop its job', async () => {
  const { admin, queue, work } = await setUp();
  work(async (job, _token, signal) => {
    await admin.post(`/v1/runs/${(await jobRun(job).started).id}/finish`, { status: 'error' });
    await Promise.all([once(jobRun(job).signal, 'abort'), job.updateProgress(1)]);
    return signal.aborted;
  });
  const job = await queue.add('kept', {});
  await inState(job, 'completed');
  expect((await queue.getJob(job.id)).returnvalue).toBe(false);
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
  const { flows, work, runsToBe, errors } = await setUp();
  const track = { fields: ({ queueName, data }) => ({ kind: queueName, labels: { user: data.user ?? 'none' } }) };
  await flows().add({ ...FLOW, data: { user: 'ann' } });
  for (const _ of range(1, 2)) work(async () => {}, { track });
  const early = await runsToBe('a-root 1 running', 'b-middle 1 running', 'c-leaf 1 success', 'd-leaf 1 success');
  const [root, middle] = early;
  expect(early.map((run) => run.parent_run_id)).toEqual([undefined, root.id, middle.id, middle.id]);
  expect(root).toMatchObject({ kind: 'parents', labels: { user: 'ann', queue: 'parents' } });

  work(async () => {}, { name: 'parents', track });
  await runsToBe('a-root 1 success', 'b-middle 1 success', 'c-leaf 1 success', 'd-leaf 1 success');
  expect(errors).toEqual([]);
});

test("a cancel of a flow's root reaches the child that runs, the one that starts later, and the parents", async () => {
  const { flows, work, runsToBe, cancel } = await setUp();
  const { job } = await flows().add(FLOW);
  work(untilAborted);
  work(async () => {}, { name: 'parents' });
  await cancel((await runsToBe('a-root 1 running', 'b-middle 1 running', 'c-leaf 1 running'))[0]);
  await runsToBe('a-root 1 cancelled', 'b-middle 1 cancelled', 'c-leaf 1 cancelled', 'd-leaf 1 cancelled');
  await inState(job, 'failed');
});

test('a job that is put back is no failure, and can be cancelled while it waits', async () => {
  const { queue, work, runsToBe, cancel, errors } = await setUp();
  const steps = [
    async () => {
      await queue.rateLimit(1);
      throw new RateLimitError();
    },
    async (job, token) => {
      await queue.add('child', {}, { parent: { id: job.id, queue: job.queueQualifiedName } });
      await job.moveToWaitingChildren(token);
      throw new WaitingChildrenError();
    },
    async (job, token) => {
      await job.moveToDelayed(Date.now() + 600_000, token);
      throw new DelayedError();
    },
    untilAborted,
  ];
  work(async (job, ...rest) => job.name === 'child' || steps.shift()(job, ...rest), {
    limiter: { max: 100, duration: 1 },
  });
  const job = await queue.add('steps', {}, { attempts: 2 });
  const past = [
    'child 1 success',
    'steps 1 success rate-limited',
    'steps 2 success waiting-children',
    'steps 3 success delayed',
  ];
  const [child, first, , , waiting] = await runsToBe(...past, 'steps 4 running');
  expect([child.parent_run_id, waiting.parent_run_id]).toEqual([first.id, first.id]);
  await cancel(waiting);
  await job.promote();
  await runsToBe(...past, 'steps 4 cancelled');
  await inState(job, 'failed');
  expect(errors).toEqual([]);
});

test('the worker that takes a stalled job ends the run that was left', async () => {
  const { queue, work, runsToBe } = await setUp();
  const stuck = { lockDuration: 100, skipLockRenewal: true, skipStalledCheck: true };
  work(() => new Promise(() => {}), stuck);
  await queue.add('stuck', {});
  await runsToBe('stuck 1 running');
  work(async () => {}, { stalledInterval: 100 });
  const [first, second] = await runsToBe('stuck 1 error stalled', 'stuck 2 success');
  expect(second.parent_run_id).toBe(first.id);
});

test.for(['refuse', 'goSilent'])('jobs, retries and the close go on when Runfeed is away: %s', async (fault) => {
  const { queue, work, errors } = await setUp();
  const proxy = await TcpProxy.before(deployment.services[0].url);
  onTestFinished(() => proxy.close());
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

test('it refuses what is not a new worker, and a job that is not being processed', async () => {
  const { queue, work } = await setUp();
  expect(() => trackWorker(queue, { url: 'http://127.0.0.1' })).toThrow('takes a Worker');
  expect(() => trackWorker(work(null), { url: 'http://127.0.0.1' })).toThrow('already tracked');
  expect(() => jobRun({ id: '1', queueName: 'jobs' })).toThrow('tracked worker');
});

test("the guide's job is followed and cancelled, and its worker ends on SIGTERM", async () => {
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
