import type { Job } from 'bullmq';
import type { BackgroundRun } from '../../background-run.js';
import { hasStatus, RunCancelledError } from '../../errors.js';
import { describeFailure, ERROR_CHARACTERS } from '../../failure-text.js';
import type { HandoverReply } from '../../protocol.js';
import type { RunHandle } from '../../run-handle.js';
import { activeTrace } from '../../trace.js';
import type { RunOutcome } from '../../types.js';
import { hasChildren, type CancelCheck } from './cancel-check.js';
import { EndingWatch, isPutBack, STALLED, type Ending } from './ending.js';
import { JobRuns, type Shared } from './job-runs.js';
import { TIMEOUT_SECONDS } from './lineage.js';

/** What all the attempts of one worker share. */
export interface Tracker extends Shared {
  cancelCheck: CancelCheck;
  /** A run must not time out while a blocked event loop can still keep the job's lock. */
  timeoutSeconds: number;
}

/** One start of a job by a worker, and its run. Only the check for a cancel makes the job wait for Runfeed. */
export class Attempt {
  readonly run: BackgroundRun;
  readonly #tracker: Tracker;
  readonly #runs: JobRuns;
  readonly #number: number;
  readonly #watch: EndingWatch;
  readonly #controller = new AbortController();
  readonly #startedAt = new Date().toISOString();
  readonly #beganAt = performance.now();
  /** Whether the run, or one above it, may have been there to cancel before this start. */
  readonly #mayHaveWaited: Promise<boolean>;
  /** Settles once the run is this worker's, and any cancel from before is known. It never rejects. */
  readonly #taken: Promise<void>;
  #cancel?: RunCancelledError;
  /** Whether the run had ended before this start, as it has when a job's count of starts was reset. */
  #wasOver = false;
  #wasProcessed = false;
  #isOver = false;

  constructor(job: Job, number: number, tracker: Tracker) {
    const { recorder, waiting } = tracker;
    this.#number = number;
    this.#tracker = tracker;
    this.#watch = new EndingWatch(job);
    this.#runs = new JobRuns(job, tracker);
    const isKnownToWait = waiting.release(this.#runs.member.address);
    this.#mayHaveWaited = isKnownToWait || number > 1 || job.parent ? Promise.resolve(true) : hasChildren(job);
    const start = this.#runs.startOf(number).then(({ fields }) => ({ ...fields, sent_at: this.#startedAt }));
    this.run = recorder.runfeed.begin(start);
    this.#taken = this.#takeOver().catch(recorder.report);
  }

  /** Calls the processor with a signal that aborts on a cancel, and also when BullMQ's own does. */
  async process<Result>(processor: (signal: AbortSignal) => Promise<Result>, own?: AbortSignal): Promise<Result> {
    own?.addEventListener('abort', () => this.#controller.abort(own.reason));
    if (await this.#mayHaveWaited) await this.#tracker.cancelCheck.waitFor(this.#taken);
    if (this.#isOver) throw new Error('The worker was closed before the job began.');
    if (this.#cancel) throw unrecoverable(this.#cancel);
    this.#wasProcessed = true;
    try {
      return await processor(this.#controller.signal);
    } catch (error) {
      const thrown = this.#cancel && !isPutBack(error) ? unrecoverable(this.#cancel, error) : error;
      this.#watch.noteThrown(thrown);
      throw thrown;
    }
  }

  /** Only the first call counts. `otherwise` is the outcome if the job has not been moved. Without it, the queue is asked. */
  end(otherwise?: RunOutcome): void {
    if (this.#isOver) return;
    this.#isOver = true;
    const duration_ms = Math.round((performance.now() - this.#beganAt) * 1000) / 1000;
    this.#tracker.recorder.background(this.#record(otherwise, { duration_ms, traceparent: activeTrace() }));
  }

  async #takeOver(): Promise<void> {
    const { recorder, timeoutSeconds } = this.#tracker;
    const handle = await this.run.started;
    if (!handle) return;
    const wasStartedBefore = handle.started.entry.started_at !== this.#startedAt;
    if (wasStartedBefore || timeoutSeconds > TIMEOUT_SECONDS || (await this.#mayHaveWaited))
      this.#wasOver = (await this.#take(handle)).status !== 'running';
    if (this.#wasOver) return;
    const { signal } = this.run;
    const onAbort = (): void => {
      const reason = signal.reason as RunCancelledError;
      // The signal also aborts if the run is found to be over. That must stop the job only if a cancel ended it.
      if (!reason.cause) this.#stop(reason);
      else if (!this.#isOver) recorder.background(this.#take(handle));
    };
    if (signal.aborted) onAbort();
    else signal.addEventListener('abort', onAbort);
    // A worker that lives to see its attempt end starts the next run. So this one's may have died.
    if (this.#number === 1 || wasStartedBefore) return;
    const cancel = await this.#runs.endBefore(this.#number);
    if (cancel) this.#stop(cancel);
  }

  /** A repeat changes nothing, so this also serves to ask for the run's state. */
  async #take({ id }: RunHandle): Promise<HandoverReply> {
    const { calls, timeoutSeconds } = this.#tracker;
    const state = await calls.take(id, { started_at: this.#startedAt, timeout_seconds: timeoutSeconds });
    if (state.cancelled) this.#stop(new RunCancelledError(state.cancel_reason));
    return state;
  }

  #stop(cancel: RunCancelledError): void {
    this.#cancel ??= cancel;
    if (!this.#isOver) this.#controller.abort(cancel);
  }

  async #record(otherwise: RunOutcome | undefined, measured: RunOutcome): Promise<void> {
    const { recorder, readJob } = this.#tracker;
    const hadHeardCancel = this.#cancel !== undefined;
    const { outcome, dueAt }: Ending = this.#watch.ending ?? {
      outcome: otherwise ?? (await this.#watch.lookUp(() => readJob(this.#runs.member.address))),
    };
    if (outcome.status === 'error' && !outcome.will_retry) recorder.background(this.#runs.noteFailure());
    await this.#taken;
    const handle = await this.run.started;
    // The next run starts first, so that a cancel always finds one of the two running.
    if (handle && dueAt !== undefined)
      await this.#runs.startWaiting(this.#number + 1, dueAt, this.#cancel).catch(recorder.report);
    // BullMQ fails a parent for its child without its processor, and that may be because the whole flow was cancelled.
    const isCancelled = hadHeardCancel || (this.#cancel && !this.#wasProcessed);
    const final: RunOutcome = { ...(isCancelled ? { status: 'cancelled' } : outcome), ...measured };
    if (!handle) return this.#recordApart(final);
    try {
      await handle.finish(final);
    } catch (refusal) {
      if (!hasStatus(refusal, 409)) throw refusal;
      if (await this.#isMisreported(handle, final)) await this.#recordApart(final, handle.id);
    }
  }

  /** Whether a run that something else has ended fails to tell this outcome. */
  async #isMisreported(handle: RunHandle, { status, code }: RunOutcome): Promise<boolean> {
    const ended = await this.#take(handle);
    if (this.#wasOver && !ended.cancelled) return true;
    // Whoever ended the run of a lost job knew as much as this worker does.
    if (code === STALLED.code || code === 'removed') return false;
    return ended.status !== status || ended.code === 'abandoned';
  }

  /** A run that is over never changes. So an outcome that has no running run to end becomes a run of its own. */
  async #recordApart({ status = 'error', error, code, ...outcome }: RunOutcome, replaces?: string): Promise<void> {
    const { fields } = await this.#runs.startOf(this.#number).catch(() => this.#runs.member);
    const run = {
      ...fields,
      ...outcome,
      status,
      code: code?.toString(),
      error: error === undefined ? undefined : describeFailure(error, ERROR_CHARACTERS),
      labels: { ...fields.labels, replaces },
      attempt: this.#number,
      started_at: this.#startedAt,
      idempotency_key: undefined,
    };
    await this.#tracker.recorder.runfeed.record(run, { background: true, minimal: true });
  }
}

/** BullMQ tells this error by its name, and does not retry the job. */
function unrecoverable(cancel: RunCancelledError, cause?: unknown): Error {
  return Object.assign(new Error(cancel.message, { cause }), { name: 'UnrecoverableError' });
}
