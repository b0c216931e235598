import type { IQueueBackend, Job, JobProgress } from 'bullmq';
import type { BackgroundRun } from '../../background-run.js';
import type { ProgressOptions } from '../../types.js';
import { Recorder, type ExtraFields, type RecorderOptions } from '../recorder.js';
import { Attempt, progressOf } from './attempt.js';
import { Lineage, type JobFacts } from './lineage.js';

export type { ExtraFields, JobFacts };

export type TrackWorkerOptions<Data = unknown> = RecorderOptions & {
  /** Adds fields to a job's runs. It must give the same for a job in every worker, and is also asked of its parents. */
  fields?: (job: JobFacts<Data>) => ExtraFields | undefined;
  /** Translates what the processor gives to `job.updateProgress`. */
  progress?: (value: JobProgress, job: JobFacts<Data>) => ProgressOptions | undefined;
};

/** This goes by shape, since the app's BullMQ may be another copy than this package's. */
interface AnyWorker {
  processJob(job: { data: unknown }, token: string): Promise<unknown>;
}

/** What is used of BullMQ's `Worker`. Its events alone could neither reach a processor's signal nor stop a retry. */
interface WorkerParts {
  processJob: (job: Job, ...rest: unknown[]) => Promise<unknown>;
  callProcessJob: (job: Job, token: string, signal?: AbortSignal) => Promise<unknown>;
  close: (force?: boolean) => Promise<void>;
  getBackend(): IQueueBackend;
  prependListener(event: string, listener: (job: Job, value: never) => void): unknown;
}

const runs = new WeakMap<object, BackgroundRun>();
const tracked = new WeakSet<object>();

/** Records each job of a worker as a run, and returns the worker. Call it as soon as the worker is made. */
export function trackWorker<Worker extends AnyWorker>(
  worker: Worker,
  options: TrackWorkerOptions<Parameters<Worker['processJob']>[0]['data']>,
): Worker {
  const parts = worker as unknown as WorkerParts;
  const { processJob, callProcessJob, close } = parts;
  if (![processJob, callProcessJob, Reflect.get(worker, 'getBackend')].every((part) => typeof part === 'function')) {
    throw new TypeError('trackWorker takes a Worker of BullMQ 6.');
  }
  if (tracked.has(worker)) throw new TypeError('This worker is already tracked.');
  const { fields, progress = progressOf } = options as TrackWorkerOptions;
  const recorder = new Recorder(options);
  const lineage = new Lineage(recorder, parts.getBackend(), fields);
  const attempts = new Map<Job, Attempt>();
  tracked.add(worker);

  parts.processJob = async (job, ...rest) => {
    const attempt = new Attempt(job, recorder, lineage);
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
    const processor = (signal?: AbortSignal) => callProcessJob.call(worker, job, token, signal);
    return attempts.get(job)?.process(processor, own) ?? processor(own);
  };
  parts.close = async (force) => {
    await close.call(worker, force);
    for (const attempt of attempts.values()) attempt.end();
    await recorder.close();
  };

  // These go first, because a listener that throws keeps the later ones from being called.
  parts.prependListener('completed', (job) => attempts.get(job)?.end({ status: 'success' }));
  // BullMQ gives a job its `finishedOn` only when it will not try again.
  parts.prependListener('failed', (job, error) =>
    attempts.get(job)?.end({ status: 'error', error, will_retry: job.finishedOn ? undefined : true }),
  );
  parts.prependListener('progress', (job, value) => {
    const translated = recorder.guard(() => progress(value, job));
    if (translated) attempts.get(job)?.run.progress(translated);
  });
  return worker;
}

/** Gives a processor the run of its job, for steps, children and `waitFor`. */
export function jobRun(job: Pick<Job, 'id' | 'queueName'>): BackgroundRun {
  const run = runs.get(job);
  if (!run) throw new TypeError('jobRun takes the job that a tracked worker gave to its processor.');
  return run;
}
