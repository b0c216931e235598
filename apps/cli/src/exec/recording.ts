import { randomUUID } from 'node:crypto';
import { isTransient, RunfeedError } from '#client/errors';
import { withoutRefused } from '#client/refused-fields';
import type { BackgroundRun, RunCancelledError, RunEnvelope, Runfeed, RunFields, RunOutcome } from '#client';
import { clientOf, hasStatus, type ConnectionOptions } from '../shared/session.js';

const ATTEMPT_EVERY_MS = 1000;

/** `setTimeout` fires at once if its delay is longer than this. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** A command's run. The client starts it in the background, keeps it alive and listens for a cancel. */
export class Recording {
  isCancelled = false;
  /** The first refusal of a field, without which the run was then started. */
  refusedField?: unknown;
  readonly #runfeed: Runfeed;
  readonly #fields: RunFields;
  /** The run is held here, because the client renews it only for as long as someone holds it. */
  readonly #run: BackgroundRun;
  #lastFailure?: unknown;
  #isResultRecorded = false;

  constructor(connection: ConnectionOptions, fields: RunFields, onCancel: () => void) {
    // A failure along the way is not worth a mail from cron, as long as the result gets recorded.
    const onTrackError = (error: unknown): void => {
      if (error instanceof RunfeedError && (error.errors || error.status === 413)) this.refusedField ??= error;
    };
    this.#runfeed = clientOf(connection, { onTrackError });
    this.#fields = { ...fields, idempotency_key: randomUUID() };
    this.#run = this.#runfeed.begin(this.#fields);
    const { signal } = this.#run;
    signal.addEventListener('abort', () => {
      // With a cause, nobody asked for a stop: Runfeed gave the run up, and an outage must not end the command.
      if ((signal.reason as RunCancelledError).cause) return;
      this.isCancelled = true;
      onCancel();
    });
  }

  /** Rejects if Runfeed refuses the result, or has not taken it within `waitSeconds`. */
  finish(outcome: RunOutcome, stderr: string, waitSeconds: number): Promise<void> {
    return new Promise((resolve, reject) => {
      const giveUp = (): void => {
        if (this.#isResultRecorded) resolve();
        else reject(this.#lastFailure ?? new Error(`No answer from Runfeed within ${waitSeconds} s.`));
      };
      setTimeout(giveUp, Math.min(waitSeconds * 1000, LONGEST_TIMER_MS));
      this.#finish(outcome, stderr).then(resolve, reject);
    });
  }

  async #finish(outcome: RunOutcome, stderr: string): Promise<void> {
    // A start that has not been answered may have committed. Its idempotency key then gives the same run.
    const handle = await Promise.race([this.#run.started, Promise.resolve(undefined)]);
    const id = handle?.id ?? (await this.#start(this.#fields));
    try {
      await this.#end(id, outcome, stderr);
    } catch (error) {
      if (!hasStatus(error, 404) && !(error instanceof RunfeedError && error.code === 'invalid_state')) throw error;
      // Runfeed itself ends a run that outstays its cancel, and with the same status.
      if (outcome.status === 'cancelled') return;
      // Nothing renews the new run, so it does not take over a short timeout.
      const { labels, timeout_seconds: _, ...fields } = this.#fields;
      const anew = { ...fields, labels: { ...labels, replaces: id }, idempotency_key: randomUUID() };
      await this.#end(await this.#start(anew), outcome, stderr);
    }
  }

  /** The client's own start may have committed. This leaves out the same refused fields, so it gets that same run. */
  async #start(fields: RunFields): Promise<string> {
    const run = { ...fields, status: 'running' };
    try {
      return (await this.#insist<RunEnvelope>('/v1/runs', run)).run_id;
    } catch (refusal) {
      const json = JSON.stringify(run);
      const mended = withoutRefused(json, refusal);
      if (mended === json) throw refusal;
      this.refusedField ??= refusal;
      return this.#start(JSON.parse(mended) as RunFields);
    }
  }

  /** A run takes steps after its end too, so the result does not wait for its step, nor fail with it. */
  async #end(id: string, outcome: RunOutcome, stderr: string): Promise<void> {
    const step = { index: 0, name: 'stderr', status: outcome.status, data: { text: stderr } };
    const stepSent = stderr && this.#insist(`/v1/runs/${id}/steps`, { ...step, idempotency_key: randomUUID() });
    const stepSettled = Promise.allSettled([stepSent]);
    try {
      await this.#insist(`/v1/runs/${id}/finish`, outcome);
      this.#isResultRecorded = true;
    } finally {
      await stepSettled;
    }
  }

  /**
   * Sends a write that is safe to repeat, every second until one attempt is answered for good. The client's own retries
   * suit a process that stays: one pause or one dead connection of theirs can outlast all the time that is left here.
   */
  #insist<Reply>(path: string, body: object): Promise<Reply> {
    let timer: NodeJS.Timeout;
    const answer = new Promise<Reply>((resolve, reject) => {
      const attempt = (): void =>
        void this.#runfeed.request<Reply>('POST', path, { body }).then(resolve, (error: unknown) => {
          if (isTransient(error)) this.#lastFailure = error;
          else reject(error);
        });
      timer = setInterval(attempt, ATTEMPT_EVERY_MS);
      attempt();
    });
    return answer.finally(() => clearInterval(timer));
  }
}
