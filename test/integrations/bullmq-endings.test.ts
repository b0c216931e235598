// Every way in which BullMQ ends a start of a job, with the state that the application sees and the runs that must tell it.
import { once } from 'node:events';
import * as bullmq from 'bullmq';
import { expect, test } from 'vitest';
import { waitFor } from '../harness/index.js';
import { useDeployment } from '../harness/vitest.js';
import { fails, forEver, HAS, inState, LOSES_LOCKS, sandboxed, setUp, untilAborted } from './bullmq-app.js';

const { DelayedError, UnrecoverableError, WaitingChildrenError, WaitingError, Worker } = bullmq;
const deployment = useDeployment({ shared: true });

const completes = async () => {};
const later = () => Date.now() + 600_000;
const BACKOFF = { attempts: 2, backoff: 600_000 };
const throws = (thrown) => () => Promise.reject(thrown);
const putBack = (code) => [`job 1 cancelled ${code} will_retry`, 'job 2 running'];
const RETRIED = ['job 1 error will_retry', 'job 2 success'];
const losesLock = (job, token) =>
  waitFor('the loss', async () => !(await job.extendLock(token, 1)), { intervalMs: 20 });
const addChild = (job, queue) =>
  queue.add('child', {}, { delay: 600_000, parent: { id: job.id, queue: job.queueQualifiedName } });

/**
 * The job is added with `options`, and a worker with the options `worker` calls `first` for its first start and completes any
 * other. `act` runs once that start is recorded. `error` is that of the last run that has one.
 */
const ENDINGS = {
  completes: { first: completes, state: 'completed', runs: ['job 1 success'] },
  throws: { first: fails, state: 'failed', runs: ['job 1 error'], error: 'boom' },
  'throws what is no error': { first: throws('text'), state: 'failed', runs: ['job 1 error'], error: 'text' },
  'is retried at once': { first: fails, options: { attempts: 2 }, state: 'completed', runs: RETRIED },
  'waits out a backoff': {
    first: fails,
    options: BACKOFF,
    state: 'delayed',
    runs: ['job 1 error will_retry', 'job 2 running'],
  },
  'throws an UnrecoverableError': {
    first: throws(new UnrecoverableError('final')),
    options: BACKOFF,
    state: 'failed',
    runs: ['job 1 error'],
    error: 'final',
  },
  'is discarded': {
    needs: HAS.discard,
    first: (job) => (job.discard(), fails()),
    options: BACKOFF,
    state: 'failed',
    runs: ['job 1 error'],
  },
  'has a backoff strategy that gives -1': {
    first: fails,
    options: { attempts: 2, backoff: { type: 'own' } },
    worker: { settings: { backoffStrategy: () => -1 } },
    state: 'failed',
    runs: ['job 1 error'],
  },
  'moves itself to failed, and returns': {
    first: (job, token) => job.moveToFailed(new Error('own'), token, false),
    state: 'failed',
    runs: ['job 1 error'],
    error: 'own',
  },
  'moves itself to failed, with an attempt left': {
    first: (job, token) => job.moveToFailed(new Error('own'), token, false),
    options: BACKOFF,
    state: 'delayed',
    runs: ['job 1 error will_retry', 'job 2 running'],
  },
  'moves itself to completed, and throws': {
    first: (job, token) => job.moveToCompleted('done', token, false).then(fails),
    state: 'completed',
    runs: ['job 1 success'],
  },
  'is moved to failed through another instance': {
    first: async (job, token, _signal, queue) =>
      (await queue.getJob(job.id)).moveToFailed(new Error('other'), token, false),
    state: 'failed',
    runs: ['job 1 error'],
  },
  'is delayed': {
    first: (job, token) => job.moveToDelayed(later(), token).then(throws(new DelayedError())),
    state: 'delayed',
    runs: putBack('delayed'),
  },
  'is delayed, and returns': {
    first: (job, token) => job.moveToDelayed(later(), token),
    state: 'delayed',
    runs: putBack('delayed'),
  },
  'is moved to wait': {
    needs: HAS.moveToWait && WaitingError,
    first: (job, token) => job.moveToWait(token).then(throws(new WaitingError())),
    state: 'completed',
    runs: ['job 1 cancelled waiting will_retry', 'job 2 success'],
  },
  'waits for its children': {
    first: async (job, token, _signal, queue) => {
      await addChild(job, queue);
      await job.moveToWaitingChildren(token);
      throw new WaitingChildrenError();
    },
    state: 'waiting-children',
    runs: putBack('waiting-children'),
  },
  'has no children to wait for': {
    first: (job, token) => job.moveToWaitingChildren(token),
    state: 'completed',
    runs: ['job 1 success'],
  },
  'is rate-limited': {
    first: (_job, _token, _signal, _queue, worker) => worker.rateLimit(300).then(throws(Worker.RateLimitError())),
    worker: { limiter: { max: 100, duration: 1 } },
    state: 'completed',
    runs: ['job 1 cancelled rate-limited will_retry', 'job 2 success'],
  },
  'returns what cannot be serialized': {
    first: async () => 1n,
    state: 'failed',
    runs: ['job 1 error'],
    error: 'BigInt',
  },
  'returns, but Redis refuses to complete it': {
    // An early BullMQ 5 gives up the lock first, so there the job stalls.
    needs: HAS.deferredFailures,
    first: (job, _token, _signal, queue) => addChild(job, queue).then(completes),
    state: 'failed',
    runs: ['job 1 error'],
    error: 'pending dependencies',
  },
  'returns after it has lost its lock': {
    first: losesLock,
    worker: LOSES_LOCKS,
    state: 'active',
    runs: ['job 1 error stalled will_retry'],
  },
  'throws after it has lost its lock': {
    first: (job, token) => losesLock(job, token).then(fails),
    worker: LOSES_LOCKS,
    state: 'active',
    runs: ['job 1 error stalled will_retry'],
    error: 'lost its lock. It had failed: boom',
  },
  stalls: {
    first: forEver,
    worker: LOSES_LOCKS,
    act: ({ work }) => work(completes, { stalledInterval: 50 }),
    state: 'completed',
    runs: ['job 1 error stalled will_retry', 'job 2 success'],
  },
  'stalls more often than it may': {
    first: forEver,
    worker: LOSES_LOCKS,
    act: ({ work }) => work(completes, { stalledInterval: 50, maxStalledCount: 0 }),
    state: 'failed',
    runs: ['job 1 error stalled will_retry', 'job 2 error'],
    error: 'stalled more than allowable limit',
  },
  'starts more often than it may': {
    needs: HAS.deferredFailures,
    first: (job, token) => job.moveToDelayed(Date.now(), token).then(throws(new DelayedError())),
    worker: { maxStartedAttempts: 1 },
    state: 'failed',
    runs: ['job 1 cancelled delayed will_retry', 'job 2 error'],
    error: 'started more than allowable limit',
  },
  'is cancelled by its worker': {
    needs: HAS.cancelJob,
    first: untilAborted,
    options: { attempts: 2 },
    act: ({ worker, job }) => worker.cancelJob(job.id, 'own'),
    state: 'completed',
    runs: RETRIED,
    error: 'own',
  },
  'has its worker closed by force': {
    first: forEver,
    act: ({ worker }) => worker.close(true),
    state: 'active',
    runs: ['job 1 error stalled will_retry'],
  },
  'crashes its sandbox': {
    sandbox: '() => process.exit(3)',
    state: 'failed',
    runs: ['job 1 error'],
    error: 'Unexpected exit code: 3',
  },
  'is removed while it runs': {
    first: (_job, _token, _signal, queue) => queue.obliterate({ force: true }),
    state: 'unknown',
    runs: ['job 1 error removed'],
  },
  'is removed while it waits': {
    first: fails,
    options: BACKOFF,
    worker: { stalledInterval: 50 },
    act: ({ job }) => inState(job, 'delayed').then(() => job.remove()),
    state: 'unknown',
    runs: ['job 1 error will_retry', 'job 2 cancelled removed'],
  },
  'is retried by hand': {
    first: fails,
    act: ({ job }) => inState(job, 'failed').then(() => job.retry()),
    state: 'completed',
    runs: ['job 1 error', 'job 2 success'],
  },
  'is retried by hand, with its starts reset': {
    needs: String(bullmq.Job.prototype.retry).includes('resetAttemptsStarted'),
    first: completes,
    next: fails,
    act: ({ job, runsToBe }) =>
      runsToBe('job 1 success').then(() => job.retry('completed', { resetAttemptsStarted: true })),
    state: 'failed',
    runs: ['job 1 success', 'job 1 error'],
    error: 'boom',
  },
};

const possible = (table) => Object.entries(table).filter(([, row]) => !('needs' in row) || row.needs);

test.for(possible(ENDINGS))('a job that %s', async ([, { first, next = completes, sandbox, ...row }]) => {
  const app = await setUp(deployment);
  let starts = 0;
  const processor = async (job, token, signal) =>
    (starts++ === 0 ? first : next)(job, token, signal, app.queue, worker);
  const worker = app.work(sandbox ? await sandboxed(sandbox) : processor, row.worker);
  const job = await app.queue.add('job', {}, row.options);
  if (row.act) {
    await waitFor('a run', async () => (await app.admin.list('runs')).length > 0, { intervalMs: 20 });
    await row.act({ ...app, worker, job });
  }
  const runs = await app.runsToBe(...row.runs);
  await inState(job, row.state);
  if (row.error) expect(runs.findLast(({ error }) => error).error).toContain(row.error);
  expect(app.errors).toEqual([]);
});

/** The option of a child that fails, with the state of its parent and grandparent, and the status of their runs. */
const FAILED_CHILD = {
  none: { state: 'waiting-children', status: 'running' },
  failParentOnFailure: { state: 'failed', status: 'error' },
  removeDependencyOnFailure: { state: 'completed', status: 'success' },
  ignoreDependencyOnFailure: { needs: HAS.schedulers, state: 'completed', status: 'success' },
  continueParentOnFailure: { needs: HAS.deferredFailures, state: 'completed', status: 'success' },
};

test.for(possible(FAILED_CHILD))('a flow whose child fails, with the option %s', async ([option, row]) => {
  const { flows, work, runsToBe, errors } = await setUp(deployment);
  const node = (name, ...children) => ({ name, queueName: 'jobs', opts: { [option]: true }, children });
  const worker = work(async (job) => job.name === 'c' && fails());
  const [{ job }] = await Promise.all([flows().add(node('a', node('b', node('c')))), once(worker, 'failed')]);
  await runsToBe(`a 1 ${row.status}`, `b 1 ${row.status}`, 'c 1 error');
  await inState(job, row.state);
  expect(errors).toEqual([]);
});
