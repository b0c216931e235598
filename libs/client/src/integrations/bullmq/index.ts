import type { Job, JobProgress } from 'bullmq';
import type { BackgroundRun } from '../../background-run.js';
import type { ProgressOptions } from '../../types.js';
import { Recorder, type ExtraFields, type RecorderOptions } from '../recorder.js';
import { Attempt, type Tracker } from './attempt.js';
import { CancelCheck } from './cancel-check.js';
import { STALLED } from './ending.js';
import { jobReaderOf, type Connected } from './job-store.js';
import { Lineage, TIMEOUT_SECONDS, type JobFacts } from './lineage.js';
import { progressOf } from './progress.js';
import { RunCalls } from './run-calls.js';
import { WaitingRuns } from './waiting-runs.js';

export type { ExtraFields, JobFacts };

export type TrackWorkerOptions<Data = unknown> = RecorderOptions & {
  /** Adds fields to a job's runs. It must give the same for a job in every worker, and is also asked of its parents. */
  fields?: (job: JobFacts<Data>) => ExtraFields | undefined;
  /** Translates what the processor gives to `job.updateProgress`. */
  progress?: (value: JobProgress, job: JobFacts<Data>) => ProgressOptions | undefined;
  /** How long a retry or a flow's job waits to hear whether it was cancelled before it began. 1,000 by default. */
  cancelCheckMs?: number;
};

/** This goes by shape, since the app's BullMQ may be another copy than this package's. */
interface AnyWorker {
  processJob(job: { data: unknown }, token: string, ...rest: never[]): Promise<unknown>;
}

/** What is used of BullMQ's `Worker`. Its events alone could neither reach a processor's signal nor stop a retry. */
interface WorkerParts extends Connected {
  processJob: (job: Job, ...rest: unknown[]) => Promise<unknown>;
  callProcessJob: (job: Job, token: string, signal?: AbortSignal) => Promise<unknown>;
  close: (force?: boolean) => Promise<void>;
  processFn: WorkerParts['callProcessJob'];
  opts: { lockDuration: number; stalledInterval: number };
  prependListener(event: string, listener: (job: Job, value: never) => void): unknown;
}

const LONGEST_TIMEOUT_SECONDS = 86_400;

const runs = new WeakMap<object, BackgroundRun>();
const tracked = new WeakSet<object>();

/** Records each job of a worker as a run, and returns the worker. Call it as soon as the worker is made. */
export function trackWorker<Worker extends AnyWorker>(
  worker: Worker,
  options: TrackWorkerOptions<Parameters<Worker['processJob']>[0]['data']>,
): Worker {
  const parts = worker as unknown as WorkerParts;
  const { processJob, callProcessJob, close } = parts;
  if (![processJob, callProcessJob].every((part) => typeof part === 'function'))
    throw new TypeError('trackWorker takes a Worker of BullMQ 5 or 6.');
  if (tracked.has(worker)) throw new TypeError('This worker is already tracked.');
  const tracker = trackerOf(parts, options as TrackWorkerOptions);
  const { recorder } = tracker;
  const { progress = progressOf } = options as TrackWorkerOptions;
  const attempts = new Map<Job, Attempt>();
  tracked.add(worker);

  parts.processJob = async (job, ...rest) => {
    // Unlike `attemptsMade`, this also counts the starts that stalled or were put back, so no two get the same number.
    const attempt = new Attempt(job, Math.max(1, job.attemptsStarted), tracker);
    attempts.set(job, attempt);
    runs.set(job, attempt.run);
    try {
      return await processJob.call(worker, job, ...rest);
    } finally {
      attempts.delete(job);
      attempt.end();
    }
  };
  parts.callProcessJob = (job, token, own) => {
    // An early BullMQ 5 has no signal, and would not pass this one on.
    const call = callProcessJob.length < 3 ? parts.processFn : callProcessJob;
    const processor = (signal?: AbortSignal) => call.call(worker, job, token, signal);
    return attempts.get(job)?.process(processor, own) ?? processor(own);
  };
  parts.close = async (force) => {
    tracker.waiting.stop();
    await close.call(worker, force);
    for (const attempt of attempts.values()) attempt.end(STALLED);
    await recorder.close();
  };

  // These go first, because a listener that throws keeps the later ones from being called. An attempt ends here
  // already, so that a `flush` in the app's own listener waits for it.
  parts.prependListener('completed', (job) => attempts.get(job)?.end());
  parts.prependListener('failed', (job: Job | undefined, error) => {
    if (job) attempts.get(job)?.end();
    // An early BullMQ 5 fails a job that has stalled too often without the last start that later ones give it.
    if (job && !attempts.has(job)) new Attempt(job, job.attemptsStarted + 1, tracker).end({ status: 'error', error });
  });
  parts.prependListener('progress', (job, value) => {
    const translated = recorder.guard(() => progress(value, job));
    if (translated) attempts.get(job)?.run.progress(translated);
  });
  return worker;
}

function trackerOf(worker: WorkerParts, options: TrackWorkerOptions): Tracker {
  const readJob = jobReaderOf(worker);
  if (!readJob) throw new TypeError('trackWorker needs BullMQ 5.0.0 or later, and this Worker is older.');
  const cancelCheck = new CancelCheck(options.cancelCheckMs ?? 1000);
  const { lockDuration, stalledInterval } = worker.opts;
  const recorder = new Recorder(options);
  const calls = new RunCalls(recorder);
  // A run is renewed every third of its usual timeout, so a half is more than can have passed when a block begins.
  const lockSeconds = Math.ceil(lockDuration / 1000) + TIMEOUT_SECONDS / 2;
  return {
    recorder,
    calls,
    cancelCheck,
    readJob,
    lineage: new Lineage(recorder, readJob, options.fields),
    waiting: new WaitingRuns(recorder, calls, readJob, stalledInterval),
    timeoutSeconds: lockSeconds > TIMEOUT_SECONDS ? Math.min(lockSeconds, LONGEST_TIMEOUT_SECONDS) : TIMEOUT_SECONDS,
  };
}

/** Gives a processor the run of its job, for steps, children and `waitFor`. */
export function jobRun(job: Pick<Job, 'id' | 'queueName'>): BackgroundRun {
  const run = runs.get(job);
  if (!run) throw new TypeError('jobRun takes the job that a tracked worker gave to its processor.');
  return run;
}
