import type { DEFAULT_TEXT_CHANNEL, Envelope, LIMITS, RunEnvelope, StepEnvelope } from './protocol.js';
import type { ControlStream } from './control-stream.js';
import { DeltaSender } from './delta-sender.js';
import { hasStatus, invalidState, reporter, RunCancelledError, type Report, type RunfeedError } from './errors.js';
import { cut, describeFailure, ERROR_CHARACTERS, FEWEST_ERROR_CHARACTERS } from './failure-text.js';
import { Inbox } from './inbox.js';
import { ProgressSender } from './progress-sender.js';
import { EVENT_BYTES, lenientJson, withoutRefused } from './refused-fields.js';
import { activeTrace } from './trace.js';
import type { ProgressOptions, RunFields, RunOutcome, StepOptions, WaitOptions } from './types.js';
import { Pending, type PostOptions, type Writer } from './writer.js';

const TEXT: typeof DEFAULT_TEXT_CHANNEL = 'text';
const NATIVE_FRAME_BYTES: typeof LIMITS.frameBytes = 1024 * 1024;
const NAME_CHARACTERS: typeof LIMITS.nameCharacters = 200;
const RENEWALS_PER_TIMEOUT = 3;

/** A start is fresh for this long. The server's clock, which shows a repeated start to be old, gets more leeway. */
const FRESH_MS = 10_000;
const FRESH_BY_SERVER_MS = 60_000;

export interface HandleContext {
  workspace: string | undefined;
  writer: Writer;
  /** The client's writer for the background. For a background run it is `writer` too. */
  background: Writer;
  control: ControlStream;
  start: (run: RunFields) => Promise<RunHandle>;
  /** It must not throw. */
  onError: (error: unknown) => void;
  inbox?: Inbox;
  nativeWriter?: Writer;
}

/** A run in progress. `progress`, `delta` and `native` neither wait nor throw, so they are safe in a tight loop. */
export class RunHandle {
  readonly id: string;
  readonly started: RunEnvelope;
  readonly #path: string;
  readonly #workspace: string | undefined;
  readonly #writer: Writer;
  readonly #background: Writer;
  /** Native frames have their own queue, so that in an outage they cannot crowd out steps and other runs. */
  readonly #nativeWriter: Writer;
  readonly #deltas: DeltaSender;
  readonly #writes = new Pending();
  readonly #frames = new Pending();
  readonly #inbox: Inbox;
  readonly #start: HandleContext['start'];
  readonly #report: Report;
  #progress?: ProgressSender;
  #nextIndex = 0;
  #nativeCount = 0;
  #nativeAtFinish?: number;
  #refusesNative = false;
  /** The length that `error` is cut to. It only shrinks, so that a repeated `finish` sends the body that was taken. */
  #errorLength = EVENT_BYTES;
  readonly #stopRenewing: () => void;

  constructor(started: RunEnvelope, context: HandleContext) {
    const { workspace, writer, inbox = new Inbox() } = context;
    this.id = started.run_id;
    this.started = started;
    this.#path = `/v1/runs/${this.id}`;
    this.#workspace = workspace;
    this.#writer = writer;
    this.#nativeWriter = context.nativeWriter ?? writer.background();
    this.#background = context.background;
    this.#start = context.start;
    this.#report = reporter(context.onError);
    this.#inbox = inbox;
    this.#deltas = new DeltaSender(
      (json, options) => this.#postLive('deltas', json, options),
      (error) => this.#report('delta', error),
    );
    this.#stopRenewing = keepAlive(new WeakRef(this.#deltas), inbox, started.timeout_seconds ?? 600);
    connect(inbox, context.control, started);
  }

  /** Accounts for what a `BackgroundRun` could not hold, so that the run's record says that it is incomplete. */
  static noteLoss(handle: RunHandle, lost: { frames: number; text: boolean }): void {
    handle.#nativeCount += lost.frames;
    handle.#deltas.hasLostText ||= lost.text;
  }

  /** Aborts with a `RunCancelledError` when the run is cancelled. The handle listens from the first use of this. */
  get signal(): AbortSignal {
    return this.#inbox.signal;
  }

  /** Takes the data of the oldest signal of this name that has not been taken. It rejects on a cancel or the finish. */
  waitFor<T = unknown>(name: string, options?: WaitOptions): Promise<T> {
    return this.#inbox.waitFor(name, options);
  }

  /** Reports how far the run is. Of the values that come while one is being sent, only the last is sent. */
  progress(progress: ProgressOptions): void {
    try {
      if (this.#nativeAtFinish !== undefined) throw invalidState('Progress came after finish().');
      this.#progress ??= new ProgressSender(
        (json, signal) => this.#postLive('progress', json, { signal }),
        (error) => this.#report('progress', error),
      );
      const sending = this.#progress.set(progress);
      if (sending) void this.#writer.pending.add(sending);
    } catch (error) {
      this.#report('progress', error);
    }
  }

  /** Starts a run that takes this one's thread and visibility, and is cancelled with it. */
  child(run: RunFields = {}): Promise<RunHandle> {
    return this.#start(childFields(this.started, run));
  }

  /** Appends a step if `index` is omitted. Passing an index that was used before revises that step. */
  step({ index = this.#nextIndex, ...step }: StepOptions): Promise<StepEnvelope> {
    if (Number.isInteger(index)) this.#nextIndex = Math.max(this.#nextIndex, index + 1);
    const write = this.#writer.write(`${this.#path}/steps`, this.#workspace, { index, ...step });
    return this.#writes.add(write as Promise<StepEnvelope>);
  }

  /** Appends to the run's provisional text. */
  delta(text: string, channel: string = TEXT): void {
    try {
      const sending = this.#deltas.add(text, channel);
      if (sending) void this.#writer.pending.add(sending);
    } catch (error) {
      this.#report('delta', error);
    }
  }

  /** Stores one event of the provider's stream as a native frame. Later changes to the object have no effect. */
  native(provider: string, frame: unknown): void {
    void this.#background.pending.add(this.#frames.add(this.#sendNative(provider, frame)));
  }

  /** Emits your own event in this run and its thread. It is visible to those who can see the run. */
  emit(event: { name: string; data?: unknown }): Promise<Envelope> {
    return this.#writes.add(this.#writer.write('/v1/events', this.#workspace, { ...event, run_id: this.id }));
  }

  /** Waits for what the run has sent so far, then ends it, as a success by default. */
  finish(outcome: RunOutcome = {}): Promise<RunEnvelope> {
    return this.#writer.pending.add(this.#finish(outcome));
  }

  async #finish({ status = 'success', error, code, ...outcome }: RunOutcome): Promise<RunEnvelope> {
    // The count of native frames is fixed at the first call, because a retry must send the same body.
    const native_frames = (this.#nativeAtFinish ??= this.#nativeCount);
    let known = lenientJson({
      ...outcome,
      status,
      code:
        Array.from(cut(String(code ?? ''), 2 * NAME_CHARACTERS))
          .slice(0, NAME_CHARACTERS)
          .join('') || undefined,
      native_frames,
      traceparent: outcome.traceparent ?? activeTrace(),
    });
    this.#stopRenewing();
    this.#inbox.close();
    const frames = this.#background.waitFor(this.#frames.settled());
    await Promise.all([
      this.#writes.settled(),
      frames,
      this.#deltas.close(this.#writer.isPatient),
      this.#progress?.close(),
    ]);
    for (;;) {
      const fields = { error: this.#messageOf(error), text_lost: this.#deltas.hasLostText || undefined };
      const json = JSON.stringify({ ...(JSON.parse(known) as object), ...fields });
      try {
        return await this.#writer.post(`${this.#path}/finish`, this.#workspace, json);
      } catch (refusal) {
        this.#writer.noteDropped(this.#workspace, refusal);
        if (hasStatus(refusal, 413) && (fields.error?.length ?? 0) > FEWEST_ERROR_CHARACTERS) {
          this.#errorLength = this.#errorLength > ERROR_CHARACTERS ? ERROR_CHARACTERS : FEWEST_ERROR_CHARACTERS;
          continue;
        }
        const mended = this.#writer === this.#background ? withoutRefused(known, refusal) : known;
        if (mended === known) throw refusal;
        known = mended;
        this.#report('finish', refusal);
      }
    }
  }

  /** A string is kept whole if it may fit. Anything else is described as `track` describes what it catches. */
  #messageOf(error: unknown): string | undefined {
    if (error === undefined || error === null) return undefined;
    if (typeof error === 'string' && error.length <= this.#errorLength) return error;
    return describeFailure(error, Math.min(this.#errorLength, ERROR_CHARACTERS));
  }

  /** A native frame that is lost still uses up its seq. The gap tells the server to mark the seal as degraded. */
  async #sendNative(provider: string, frame: unknown): Promise<void> {
    const seq = this.#nativeCount++;
    if (this.#refusesNative) return;
    let json = '';
    try {
      json = JSON.stringify({ provider, seq, frame });
      await this.#nativeWriter.enqueue(`${this.#path}/native`, this.#workspace, json);
    } catch (error) {
      // If this native frame would fit even at three bytes a character, the 413 means that the run is full.
      const isFull = hasStatus(error, 413) && json.length * 3 < NATIVE_FRAME_BYTES;
      if (isFull || hasStatus(error, 403, 404)) this.#refusesNative = true;
      this.#report('native', error);
    }
  }

  /** Posts to a route that only a running run takes, and whose 409 therefore shows that the run is over. */
  async #postLive<T>(route: string, json: string, options: PostOptions): Promise<T> {
    try {
      return await this.#writer.post<T>(`${this.#path}/${route}`, this.#workspace, json, options);
    } catch (cause) {
      if ((cause as RunfeedError).code === 'invalid_state')
        this.#inbox.close(new RunCancelledError(undefined, { cause }));
      throw cause;
    }
  }
}

/** A child of a run that was started on someone's behalf is theirs too. */
export function childFields({ run_id, actor, entry }: RunEnvelope, run: RunFields): RunFields {
  const key_name = run.key_name ?? (entry.key_name === actor ? undefined : entry.key_name);
  return { ...run, key_name, parent_run_id: run_id };
}

/** This is apart from the constructor, whose closures hold the handle. */
function connect(inbox: Inbox, control: ControlStream, { run_id, seq, ts }: RunEnvelope): void {
  const startedAt = performance.now();
  inbox.connect(() => {
    const isFresh = performance.now() - startedAt < FRESH_MS && Date.now() - Date.parse(ts) < FRESH_BY_SERVER_MS;
    return control.listen({ runId: run_id, inbox, after: seq, isFresh });
  });
}

/**
 * The timer keeps neither the process nor the handle alive, so a run whose handle is dropped still times out. Until
 * it has, its inbox stays open for whoever holds its signal.
 */
function keepAlive(sender: WeakRef<DeltaSender>, inbox: Inbox, timeoutSeconds: number): () => void {
  let missed = 0;
  const stop = (): void => clearInterval(timer);
  const renew = (): void => {
    const deltas = sender.deref();
    if (deltas && !deltas.isStopped) return deltas.renew();
    if (missed++ < RENEWALS_PER_TIMEOUT) return;
    stop();
    const cause = invalidState('The run was not renewed, and has timed out.');
    // A handle that is still held was refused its renewals, as with a revoked key. That must not stop the work.
    inbox.close(deltas ? cause : new RunCancelledError(undefined, { cause }));
  };
  const timer = setInterval(renew, (timeoutSeconds * 1000) / RENEWALS_PER_TIMEOUT);
  (timer as { unref?: () => void }).unref?.();
  return stop;
}
