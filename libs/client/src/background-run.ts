import { queueFull, reporter, type Report, type RunfeedError } from './errors.js';
import { Inbox } from './inbox.js';
import { progressBody } from './progress-sender.js';
import { childFields, RunHandle } from './run-handle.js';
import { activeTrace } from './trace.js';
import type { ProgressOptions, RunFields, RunOutcome, StepOptions, WaitOptions } from './types.js';
import { Pending, type Writer } from './writer.js';

/** The limit on the calls that all of a client's runs hold. A call counts as its JSON and `CALL_CHARACTERS` more. */
const HELD_CHARACTERS = 16 * 1024 * 1024;
const CALL_CHARACTERS = 100;

/** What all the background runs of a client share, which bounds them in total. */
export class Backlog {
  /** Each of these settles once a run has started and passed on the calls that it held. */
  readonly starts = new Pending();
  /** How many runs wait for Runfeed to take their start or their finish. */
  runs = 0;
  characters = 0;
  readonly maxRuns: number;
  readonly writer: Writer;
  /** All the runs' native frames share this queue. */
  readonly nativeWriter: Writer;

  constructor(writer: Writer, maxRuns: number) {
    this.maxRuns = maxRuns;
    this.writer = writer;
    this.nativeWriter = writer.background(10 * maxRuns);
  }
}

export interface BackgroundContext {
  backlog: Backlog;
  workspace: string | undefined;
  start: (run: RunFields, inbox: Inbox) => Promise<RunHandle>;
  onError: (error: unknown) => void;
}

type Call = (handle: RunHandle) => Promise<unknown> | void;

/** A run that never makes its caller wait or fail. Calls made before its start has committed are held in order. */
export class BackgroundRun {
  /** The handle, or nothing if the run could not be started. It never rejects. */
  readonly started: Promise<RunHandle | undefined>;
  readonly #context: BackgroundContext;
  readonly #inbox = new Inbox();
  readonly #report: Report;
  /** The server's clock would also count the time that the start or the finish was held up. */
  #beganAt?: number = performance.now();
  /** Whether its start may be another than `#beganAt`, so that the start and the duration do not give its end. */
  #needsEnd = false;
  #handle?: RunHandle;
  /** This is unset once the start has succeeded or failed. */
  #held?: [name: string, Call][] = [];
  #heldCharacters = 0;
  #progress?: ProgressOptions;
  /** What did not fit. From the first such call until the start, none is held, so that the loss is in one piece. */
  #lost?: { frames: number; text: boolean };
  #isFinished = false;

  /** `run` gives nothing for the child of a run that could not be started. */
  constructor(run: RunFields | PromiseLike<RunFields | undefined>, context: BackgroundContext) {
    this.#context = context;
    this.#report = reporter(context.onError);
    this.started = context.backlog.starts.add(this.#start(run));
  }

  /** Aborts when the run is cancelled. If the run could not be started, it never aborts. */
  get signal(): AbortSignal {
    return this.#inbox.signal;
  }

  /** Works as on a handle. It also rejects if the run could not be started, since no signal can come then. */
  waitFor<T = unknown>(name: string, options?: WaitOptions): Promise<T> {
    return this.#inbox.waitFor(name, options);
  }

  progress(progress: ProgressOptions): void {
    if (!this.#held) return this.#handle?.progress(progress);
    try {
      if (!this.#isFinished) this.#progress = progressBody(progress);
    } catch (error) {
      this.#report('progress', error);
    }
  }

  step(step: StepOptions): void {
    this.#call('step', step, (handle, copy) => handle.step(copy), true);
  }

  delta(text: string, channel?: string): void {
    if (this.#lost?.text) return;
    this.#call('delta', { text, channel }, (handle, copy) => handle.delta(copy.text, copy.channel));
  }

  native(provider: string, frame: unknown): void {
    this.#call('native', { frame }, (handle, copy) => handle.native(provider, copy.frame));
  }

  emit(event: { name: string; data?: unknown }): void {
    this.#call('emit', event, (handle, copy) => handle.emit(copy), true);
  }

  /** A child is not recorded if its parent could not be, since it would lack the parent's thread and visibility. */
  child(run: RunFields | PromiseLike<RunFields>): BackgroundRun {
    const fields = Promise.all([this.started, run]);
    const own = fields.then(([parent, given]) => parent && childFields(parent.started, given));
    return new BackgroundRun(own, this.#context);
  }

  /** Only the first call counts. It is held even when the backlog is full. */
  finish(outcome: RunOutcome = {}): void {
    if (this.#isFinished) return;
    this.#isFinished = true;
    this.#inbox.close();
    const { backlog } = this.#context;
    const [endedAt, endTime, trace] = [performance.now(), new Date().toISOString(), activeTrace()];
    const finish = async (handle: RunHandle): Promise<void> => {
      const elapsed = this.#beganAt === undefined ? undefined : Math.round((endedAt - this.#beganAt) * 1000) / 1000;
      const end = this.#needsEnd && outcome.duration_ms === undefined ? endTime : undefined;
      const { duration_ms = elapsed, ended_at = end, traceparent = trace } = outcome;
      backlog.runs++;
      try {
        await handle.finish({ ...outcome, duration_ms, ended_at, traceparent });
      } finally {
        backlog.runs--;
      }
    };
    if (this.#held) this.#held.push(['finish', finish]);
    else this.#send('finish', finish);
  }

  async #start(run: RunFields | PromiseLike<RunFields | undefined>): Promise<RunHandle | undefined> {
    const { backlog, start } = this.#context;
    const began = new Date().toISOString();
    try {
      if (backlog.runs++ >= backlog.maxRuns) {
        Promise.resolve(run).catch(() => {});
        throw this.#dropped('Too many runs are waiting for Runfeed, so this one is not recorded.');
      }
      const fields = 'then' in run ? await run : run;
      if (fields) {
        if (fields.started_at) this.#beganAt = undefined;
        this.#needsEnd = Boolean(fields.started_at ?? fields.idempotency_key);
        this.#handle = await start({ sent_at: began, ...fields }, this.#inbox);
      } else this.#inbox.close(new Error("The run's parent could not be started, so no signal can come."));
    } catch (error) {
      this.#inbox.close(error);
      this.#report('start', error);
    }
    backlog.runs--;
    this.#release();
    return this.#handle;
  }

  #release(): void {
    const held = this.#held ?? [];
    this.#held = undefined;
    this.#context.backlog.characters -= this.#heldCharacters;
    if (this.#progress) this.#handle?.progress(this.#progress);
    for (const [name, call] of held) this.#send(name, call);
  }

  /** A call that is held gets a copy of its arguments as they are now. `isTraced` adds the active trace to them. */
  #call<Given extends object>(
    name: string,
    given: Given,
    call: (handle: RunHandle, given: Given) => ReturnType<Call>,
    isTraced = false,
  ): void {
    if (!this.#held) return this.#send(name, (handle) => call(handle, given));
    const { backlog } = this.#context;
    try {
      const json = JSON.stringify(isTraced ? { traceparent: activeTrace(), ...given } : given);
      const characters = json.length + CALL_CHARACTERS;
      if (this.#lost || backlog.characters + characters > HELD_CHARACTERS) return this.#lose(name);
      backlog.characters += characters;
      this.#heldCharacters += characters;
      this.#held.push([name, parsing(json, call)]);
    } catch (error) {
      this.#report(name, error);
      if (name === 'native') this.#held.push([name, skipFrame]);
    }
  }

  #dropped(detail: string): RunfeedError {
    const error = queueFull(detail);
    this.#context.backlog.writer.noteDropped(this.#context.workspace, error);
    return error;
  }

  #lose(name: string): void {
    const error = this.#dropped("Too much was waiting for Runfeed to start runs, so some of a run's is lost.");
    if (!this.#lost) {
      const lost = (this.#lost = { frames: 0, text: false });
      this.#held?.push(['hold', (handle) => RunHandle.noteLoss(handle, lost)]);
      this.#report('hold', error);
    }
    if (name === 'native') this.#lost.frames++;
    if (name === 'delta') this.#lost.text = true;
  }

  #send(name: string, call: Call): void {
    try {
      const write = this.#handle && call(this.#handle);
      if (write) void this.#context.backlog.writer.pending.add(write.catch((error) => this.#report(name, error)));
    } catch (error) {
      this.#report(name, error);
    }
  }
}

const skipFrame: Call = (handle) => RunHandle.noteLoss(handle, { frames: 1, text: false });

/** This is made out here so that the held call keeps only the JSON alive, and not the caller's objects. */
function parsing<Given>(json: string, call: (handle: RunHandle, given: Given) => ReturnType<Call>): Call {
  return (handle) => call(handle, JSON.parse(json) as Given);
}
