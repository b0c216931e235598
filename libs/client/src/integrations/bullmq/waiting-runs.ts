import { cut, ERROR_CHARACTERS } from '../../failure-text.js';
import type { LIMITS } from '../../protocol.js';
import type { Recorder } from '../recorder.js';
import { keyOf, type JobAddress, type ReadJob } from './job-store.js';
import type { Start, Started } from './lineage.js';
import type { RunCalls } from './run-calls.js';

/** A run waits this long past its job's due time, even if every worker that knows of it has stopped. */
const SPARE_SECONDS = 7 * 86_400;
const LONGEST_SECONDS: typeof LIMITS.waitSeconds = 34_560_000;
const RENEWAL_MS = 86_400_000;

const MAX_WATCHED = 10_000;
const CHECKS_PER_ROUND = 500;
const LONGEST_INTERVAL_MS = 30_000;

const REMOVED_WHILE_WAITING = { status: 'cancelled', code: 'removed' } as const;

interface Watched {
  run: Started;
  dueAt: number;
  renewedAt: number;
  /** Early versions of BullMQ 5 fail a parent for its child with no worker, and may remove it in the same step. */
  hasFailedChild?: boolean;
  wasGone?: boolean;
}

/** Starts the runs of jobs that wait, and ends those for which no worker will come. BullMQ tells a worker of neither. */
export class WaitingRuns {
  readonly #recorder: Recorder;
  readonly #calls: RunCalls;
  readonly #readJob: ReadJob;
  /** By the job's key. The one that was checked longest ago comes first. */
  readonly #watched = new Map<string, Watched>();
  readonly #timer: ReturnType<typeof setInterval>;
  #isChecking = false;
  #isStopped = false;

  constructor(recorder: Recorder, calls: RunCalls, readJob: ReadJob, intervalMs: number) {
    this.#recorder = recorder;
    this.#calls = calls;
    this.#readJob = readJob;
    this.#timer = setInterval(() => void this.#checkSome(), Math.min(intervalMs, LONGEST_INTERVAL_MS)).unref();
  }

  /** Gives the run as soon as it has started. The children of one parent share a single start. */
  async start(start: Start, dueAt = 0): Promise<Started> {
    const key = keyOf(start.member.address);
    const known = this.#watched.get(key)?.run;
    if (known?.fields.idempotency_key === start.fields.idempotency_key) return known;
    const run = { ...start, id: await this.#calls.start(start.fields) };
    const watched = { run, dueAt, renewedAt: 0 };
    if (this.#watched.size < MAX_WATCHED) this.#watched.set(key, watched);
    this.#recorder.background(this.#renew(watched));
    return run;
  }

  /** Call it when a worker of this process starts the job. Says whether its run was known to wait. */
  release(address: JobAddress): boolean {
    return this.#watched.delete(keyOf(address));
  }

  /** Call it for a job whose child has failed for good, and has `failParentOnFailure`. */
  async noteFailedChild(address: JobAddress): Promise<void> {
    const watched = this.#watched.get(keyOf(address));
    if (!watched) return;
    watched.hasFailedChild = true;
    await this.#check(watched);
  }

  /** Call it before the worker's connection is closed. */
  stop(): void {
    this.#isStopped = true;
    clearInterval(this.#timer);
  }

  async #renew(watched: Watched): Promise<void> {
    const { id, keys } = watched.run;
    watched.renewedAt = Date.now();
    const seconds = Math.min(Math.max(0, watched.dueAt - Date.now()) / 1000 + SPARE_SECONDS, LONGEST_SECONDS);
    const { waiting, cancelled } = await this.#calls.wait(id, { seconds, keep_keys: keys });
    if (!waiting && !cancelled) this.#forget(watched);
  }

  async #checkSome(): Promise<void> {
    if (this.#isChecking) return;
    this.#isChecking = true;
    for (const [key, watched] of [...this.#watched].slice(0, CHECKS_PER_ROUND)) {
      if (this.#watched.get(key) !== watched) continue;
      this.#watched.delete(key);
      this.#watched.set(key, watched);
      await this.#check(watched);
    }
    this.#isChecking = false;
  }

  async #check(watched: Watched): Promise<void> {
    try {
      if (!this.#isStopped) await this.#followJob(watched);
    } catch (error) {
      this.#forget(watched);
      if (!this.#isStopped) this.#recorder.report(error);
    }
  }

  async #followJob(watched: Watched): Promise<void> {
    const { id, member, fields } = watched.run;
    const stored = await this.#readJob(member.address);
    const job = stored?.timestamp === member.timestamp ? stored : undefined;
    const hasStarted = (job?.attemptsStarted ?? 0) >= fields.attempt;
    if (job && !hasStarted && !job.finishedOn) {
      if (Date.now() - watched.renewedAt > RENEWAL_MS) await this.#renew(watched);
      return;
    }
    // The job waits no longer. Its run now has the usual timeout, in which a worker that has the job can still take it.
    const { waiting, cancelled } = await this.#calls.wait(id, { seconds: 0 });
    if (waiting && !cancelled && !hasStarted) {
      // Another worker may have completed and removed the job, so its report gets until the next round to arrive.
      if (!job && !watched.wasGone) return void (watched.wasGone = true);
      const error = cut(job?.failedReason ?? 'A child of the job failed.', ERROR_CHARACTERS);
      await this.#calls.finish(id, job || watched.hasFailedChild ? { status: 'error', error } : REMOVED_WHILE_WAITING);
    }
    this.#forget(watched);
  }

  #forget(watched: Watched): void {
    const key = keyOf(watched.run.member.address);
    if (this.#watched.get(key) === watched) this.#watched.delete(key);
  }
}
