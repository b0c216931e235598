import type { Job } from 'bullmq';
import { RunCancelledError } from '../../errors.js';
import type { Recorder } from '../recorder.js';
import { STALLED } from './ending.js';
import type { ReadJob } from './job-store.js';
import { startOf, type Ancestor, type Lineage, type Member, type Start, type Started } from './lineage.js';
import type { RunCalls } from './run-calls.js';
import type { WaitingRuns } from './waiting-runs.js';

const UNREPORTED = { ...STALLED, code: 'abandoned', error: 'Its worker did not report its end.' };

/** Once Runfeed answers, another worker's finish gets this long to arrive. */
const REPORTING_MS = 30_000;

export interface Shared {
  recorder: Recorder;
  calls: RunCalls;
  lineage: Lineage;
  waiting: WaitingRuns;
  readJob: ReadJob;
}

/** The runs around one start of a job: those of the jobs above it, and of its earlier and later attempts. */
export class JobRuns {
  readonly member: Member;
  readonly #shared: Shared;
  readonly #stalls: number | undefined;
  /** They are all read before Runfeed is asked anything, since a job that has ended may soon be removed. */
  readonly #ancestors: Promise<Ancestor[]>;
  #firstStart?: Promise<Start>;
  #first?: Promise<Started>;

  constructor(job: Job, shared: Shared) {
    this.#shared = shared;
    this.#stalls = job.stalledCounter;
    this.member = shared.lineage.memberOf(job);
    this.#ancestors = shared.lineage.ancestorsOf(this.member);
  }

  /** Describes an attempt's run. The runs above it are started first, unless a worker has done so. */
  async startOf(attempt: number): Promise<Start> {
    if (attempt > 1) return startOf(this.member, attempt, await this.#firstRun());
    return (this.#firstStart ??= this.#parentRun().then((parent) => startOf(this.member, 1, parent)));
  }

  /** Starts the run of an attempt that is yet to come, so that it shows and can be cancelled while the job waits. */
  async startWaiting(attempt: number, dueAt: number, cancel?: RunCancelledError): Promise<void> {
    const { waiting, calls } = this.#shared;
    const { id } = await waiting.start(await this.startOf(attempt), dueAt);
    if (cancel) await calls.cancel(id, cancel.reason);
  }

  /**
   * Ends the runs that their own workers could not: one that stalled, or a first attempt that a retry had to start. Gives the
   * cancel that a stalled attempt never acted on, if there is one.
   */
  async endBefore(attempt: number): Promise<RunCancelledError | undefined> {
    const { calls, readJob } = this.#shared;
    const first = await this.#firstRun();
    const previous = attempt > 2 ? await this.#start(await this.startOf(attempt - 1)) : first;
    // An early BullMQ 5 counts stalls, but does not put the count on the job.
    const stalls = this.#stalls ?? (await readJob(this.member.address).catch(() => undefined))?.stalledCounter ?? 0;
    const state = stalls > 0 ? await calls.wait(previous.id, { seconds: 0 }) : undefined;
    // Runfeed itself ends a waiting run that is cancelled.
    const left = state?.cancelled && state.waiting ? [] : [previous.id];
    endRuns(this.#shared, first === previous ? left : [first.id, ...left], stalls >= attempt - 1);
    return state?.cancelled ? new RunCancelledError(state.cancel_reason) : undefined;
  }

  /** Call it when the job has failed for good, since that may fail the jobs above it. */
  async noteFailure(): Promise<void> {
    if (!this.member.parent?.fpof) return;
    await this.startOf(1);
    for (const { address, parent } of await this.#ancestors) {
      await this.#shared.waiting.noteFailedChild(address);
      if (!parent?.fpof) return;
    }
  }

  #firstRun(): Promise<Started> {
    return (this.#first ??= this.startOf(1).then((start) => this.#start(start)));
  }

  async #parentRun(): Promise<Started | undefined> {
    let parent: Started | undefined;
    for (const ancestor of [...(await this.#ancestors)].reverse()) {
      const start = startOf(ancestor, 1, parent);
      parent = await (ancestor.hasStarted ? this.#start(start) : this.#shared.waiting.start(start));
    }
    return parent;
  }

  async #start(start: Start): Promise<Started> {
    return { ...start, id: await this.#shared.calls.start(start.fields) };
  }
}

/** This is outside the class so that its timer does not keep the job in memory. */
function endRuns({ recorder, calls }: Shared, ids: string[], haveAllStalled: boolean): void {
  const end = (): void => {
    if (recorder.closed.aborted) return;
    for (const id of ids) recorder.background(calls.finish(id, haveAllStalled ? STALLED : UNREPORTED));
  };
  if (haveAllStalled) end();
  else setTimeout(end, REPORTING_MS).unref();
}
