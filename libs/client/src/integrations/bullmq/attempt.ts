import type { Job, JobProgress } from 'bullmq';
import type { BackgroundRun } from '../../background-run.js';
import { hasStatus, type RunCancelledError } from '../../errors.js';
import { sleep } from '../../transport.js';
import type { ProgressOptions, RunFields, RunOutcome } from '../../types.js';
import type { Recorder } from '../recorder.js';
import { attemptOf, type Lineage, type Member } from './lineage.js';

/** The errors by which a processor says that it has put its job back, with the code that its run then gets. */
const MOVED = new Map([
  ['DelayedError', 'delayed'],
  ['WaitingChildrenError', 'waiting-children'],
  ['WaitingError', 'waiting'],
]);
const RATE_LIMITED = 'bullmq:rateLimitExceeded';

/** BullMQ starts such a job again, if only to fail it for good, so this is never its last attempt. */
const LOST = { status: 'error', will_retry: true } as const;
const STALLED = { ...LOST, code: 'stalled', error: "The job's worker stopped or lost its lock." };
const UNREPORTED = { ...LOST, code: 'abandoned', error: 'Its worker did not report its end.' };

/** Once Runfeed answers, another worker's finish gets this long to arrive. */
const REPORTING_MS = 90_000;
/** The time that a cancel which has already been sent gets to arrive. */
const HEARING_MS = 1000;

/** One start of a job by a worker, and its run. Nothing here makes the job wait for Runfeed. */
export class Attempt {
  readonly run: BackgroundRun;
  readonly #recorder: Recorder;
  readonly #lineage: Lineage;
  readonly #member: Member;
  readonly #number: number;
  readonly #first: Promise<RunFields>;
  readonly #controller = new AbortController();
  readonly #beganAt = performance.now();
  #firstRunId?: string;
  #cancel?: RunCancelledError;
  #wasProcessed = false;
  #postponedAs?: string;
  #isOver = false;

  constructor(job: Job, recorder: Recorder, lineage: Lineage) {
    this.#recorder = recorder;
    this.#lineage = lineage;
    this.#member = lineage.memberOf(job);
    // Unlike `attemptsMade`, this also counts the starts that stalled or were put back, so no two get the same number.
    this.#number = Math.max(1, job.attemptsStarted);
    this.#first = lineage.firstAttempt(this.#member, job.parentKey);
    this.run = recorder.runfeed.begin(this.#number === 1 ? this.#first : this.#fieldsOf(this.#number));
    this.run.signal.addEventListener('abort', () => recorder.background(this.#onAbort()));
    if (this.#number > 1) recorder.background(this.#endEarlier(job.stalledCounter >= this.#number - 1));
  }

  /** Calls the processor with a signal that aborts on a cancel, and also when BullMQ's own does. */
  async process<Result>(processor: (signal: AbortSignal) => Promise<Result>, own?: AbortSignal): Promise<Result> {
    this.#wasProcessed = true;
    own?.addEventListener('abort', () => this.#controller.abort(own.reason));
    try {
      return await processor(this.#controller.signal);
    } catch (error) {
      const { name = '', message } = Object(error) as Partial<Error>;
      this.#postponedAs = MOVED.get(name);
      if (this.#postponedAs) throw error;
      // BullMQ tells this error by its name, and does not retry the job.
      if (this.#cancel)
        throw Object.assign(new Error(this.#cancel.message, { cause: error }), { name: 'UnrecoverableError' });
      if (message === RATE_LIMITED) this.#postponedAs = 'rate-limited';
      throw error;
    }
  }

  /** Only the first call counts. `outcome` is BullMQ's, which has none for a job that was put back or taken away. */
  end(outcome?: RunOutcome): void {
    if (this.#isOver) return;
    this.#isOver = true;
    const duration_ms = Math.round((performance.now() - this.#beganAt) * 1000) / 1000;
    const ended_at = new Date().toISOString();
    const known = outcome ?? (this.#postponedAs ? { code: this.#postponedAs } : STALLED);
    const finish = (): void =>
      this.run.finish({ ...(this.#cancel ? { status: 'cancelled' } : known), duration_ms, ended_at });
    if (this.#postponedAs) this.#recorder.background(this.#startNext());
    if (this.#wasProcessed) return finish();
    // BullMQ fails a parent at once for its child, and that may be because the whole flow was cancelled.
    this.#recorder.background(this.run.started.then(() => sleep(HEARING_MS, this.#controller.signal)).then(finish));
  }

  async #fieldsOf(attempt: number): Promise<RunFields> {
    this.#firstRunId ??= await this.#lineage.runIdOf(await this.#first);
    return attemptOf(this.#member, attempt, this.#firstRunId);
  }

  /** The run's signal also aborts if the run is found to be over. That must stop the job only if a cancel ended it. */
  async #onAbort(): Promise<void> {
    const reason = this.run.signal.reason as RunCancelledError;
    if (reason.cause) {
      const handle = await this.run.started;
      if (!handle || !(await this.#recorder.runfeed.run(handle.id)).cancel_requested_at) return;
    }
    this.#cancel = reason;
    this.#controller.abort(reason);
  }

  /** A job that is put back is not done. Its next run starts now, so that it shows and can be cancelled while it waits. */
  async #startNext(): Promise<void> {
    if (!(await this.run.started)) return;
    const id = await this.#lineage.runIdOf(await this.#fieldsOf(this.#number + 1));
    if (this.#cancel) await this.#recorder.runfeed.cancel(id, { reason: this.#cancel.reason });
  }

  async #endEarlier(haveAllStalled: boolean): Promise<void> {
    const first = (await this.run.started)?.started.parent_run_id;
    if (!first) return;
    const previous = this.#number > 2 ? await this.#lineage.runIdOf(await this.#fieldsOf(this.#number - 1)) : first;
    endEarlier(this.#recorder, new Set([first, previous]), haveAllStalled);
  }
}

/**
 * Ends the runs that their own workers could not: one that stalled, or a first attempt that a retry had to start. This
 * is outside the class so that its timer does not keep the attempt and its job in memory.
 */
function endEarlier(recorder: Recorder, ids: Set<string>, haveAllStalled: boolean): void {
  const body = haveAllStalled ? STALLED : UNREPORTED;
  const finish = (id: string): Promise<unknown> =>
    recorder.runfeed.request('POST', `/v1/runs/${id}/finish`, { body }).catch((refusal: unknown) => {
      if (!hasStatus(refusal, 409)) throw refusal;
    });
  const end = (): void => {
    if (!recorder.closed.aborted) for (const id of ids) recorder.background(finish(id));
  };
  if (haveAllStalled) end();
  else setTimeout(end, REPORTING_MS).unref();
}

/** A number up to 100 is taken as a percentage, as BullMQ's dashboards take it. */
export function progressOf(value: JobProgress): ProgressOptions | undefined {
  if (typeof value === 'number') return { done: value, total: value <= 100 ? 100 : undefined };
  if (typeof value === 'string') return { done: 0, message: value };
  const { done, total, message } = Object(value) as Record<string, unknown>;
  if (typeof done !== 'number' && typeof message !== 'string') return undefined;
  return {
    done: typeof done === 'number' ? done : 0,
    total: typeof total === 'number' ? total : undefined,
    message: typeof message === 'string' ? message : undefined,
  };
}
