// How a start of a job ended. A worker's events tell of only some endings, but a job leaves its worker by one of its own
// methods, whether BullMQ or the processor calls that.
import type { Job } from 'bullmq';
import { describeFailure, ERROR_CHARACTERS } from '../../failure-text.js';
import { sleep } from '../../transport.js';
import type { RunOutcome } from '../../types.js';
import type { StoredJob } from './job-store.js';

export interface Ending {
  outcome: RunOutcome;
  /** When the job is due again, if it is known to wait for another start. */
  dueAt?: number;
}

/** The errors by which a processor says that it has put its job back, with the code that its run then gets. */
const PUT_BACK = new Map([
  ['DelayedError', 'delayed'],
  ['WaitingChildrenError', 'waiting-children'],
  ['WaitingError', 'waiting'],
]);
const RATE_LIMITED = 'bullmq:rateLimitExceeded';

/** BullMQ starts such a job again, if only to fail it for good, so this is never its last attempt. */
export const STALLED = {
  status: 'error',
  will_retry: true,
  code: 'stalled',
  error: "The job's worker stopped or lost its lock.",
} as const;
const REMOVED_WHILE_RUNNING = { status: 'error', code: 'removed', error: 'The job was removed while it ran.' } as const;

/** A job is lost when Redis is away too, so Redis gets only this long to say what became of it. */
const LOOKUP_MS = 5000;

const nameOf = (thrown: unknown): string => (Object(thrown) as Partial<Error>).name ?? '';

export const isPutBack = (thrown: unknown): boolean => PUT_BACK.has(nameOf(thrown));

/** Watches one start of a job. The first move that succeeds decides, since any later one fails for want of the lock. */
export class EndingWatch {
  readonly #job: Job;
  #moved?: RunOutcome;
  #dueAt = 0;
  #thrown?: unknown;

  constructor(job: Job) {
    this.#job = job;
    const { finishedOn } = job;
    this.#wrap(job, 'moveToCompleted', () => () => ({ status: 'success' }));
    this.#wrap(job, 'moveToFailed', (error) => () => {
      // BullMQ gives a job its `finishedOn` only when it will not try again.
      if (job.finishedOn !== finishedOn) return { status: 'error', error };
      this.#dueAt = Date.now() + (job.delay || 0);
      return { status: 'error', error, will_retry: true };
    });
    this.#wrap(job, 'moveToDelayed', (timestamp) => {
      // A sandboxed processor does not wait for this move, so its error may end the attempt first.
      this.#dueAt = Number(timestamp) || 0;
      return () => putBack('delayed');
    });
    this.#wrap(job, 'moveToWait', () => () => putBack(this.#codeOfThrown() ?? 'waiting'));
    this.#wrap(job, 'moveToWaitingChildren', () => (hasMoved) => (hasMoved ? putBack('waiting-children') : undefined));
  }

  noteThrown(thrown: unknown): void {
    this.#thrown = thrown;
  }

  /** Gives nothing if the job was lost. An early BullMQ 5 puts a rate-limited job back without any of its methods. */
  get ending(): Ending | undefined {
    const code = this.#codeOfThrown();
    const outcome = this.#moved ?? (code ? putBack(code) : undefined);
    return outcome && { outcome, dueAt: outcome.will_retry ? this.#dueAt : undefined };
  }

  /** Asks what became of a job that its worker could not move. Other code may have moved it, or removed it. */
  lookUp(readJob: () => Promise<StoredJob | undefined>): Promise<RunOutcome> {
    const job = this.#job;
    const cause =
      this.#thrown === undefined ? '' : ` It had failed: ${describeFailure(this.#thrown, ERROR_CHARACTERS)}`;
    const stalled = { ...STALLED, error: STALLED.error + cause };
    const ask = async (): Promise<RunOutcome> => {
      const [stored, state] = await Promise.all([readJob(), job.getState()]);
      if (stored?.timestamp !== job.timestamp) return REMOVED_WHILE_RUNNING;
      if (stored.attemptsStarted !== job.attemptsStarted) return stalled;
      if (state === 'completed') return { status: 'success' };
      return state === 'failed' ? { status: 'error', error: stored.failedReason } : stalled;
    };
    const timeUp = sleep(LOOKUP_MS, undefined, { ref: false }).then(() => stalled);
    return Promise.race([ask().catch(() => stalled), timeUp]);
  }

  #codeOfThrown(): string | undefined {
    const { message } = Object(this.#thrown) as Partial<Error>;
    return message === RATE_LIMITED ? 'rate-limited' : PUT_BACK.get(nameOf(this.#thrown));
  }

  /** The wrapper is not enumerable, so the job's JSON stays the same. */
  #wrap(job: Job, name: string, onCall: (first: unknown) => (result: unknown) => RunOutcome | undefined): void {
    const move = Reflect.get(job, name) as ((...given: unknown[]) => Promise<unknown>) | undefined;
    if (!move) return;
    const value = async (...given: unknown[]): Promise<unknown> => {
      const outcomeOf = this.#moved ? undefined : onCall(given[0]);
      const result = await move.apply(job, given);
      this.#moved ??= outcomeOf?.(result);
      return result;
    };
    Object.defineProperty(job, name, { value, configurable: true, writable: true });
  }
}

/** The job has neither succeeded nor failed, so no alert on either may count this run. */
const putBack = (code: string): RunOutcome => ({ status: 'cancelled', code, will_retry: true });
