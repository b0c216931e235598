import type { NativeFrame } from '../../protocol.js';
import { hasStatus, isTransient } from '../../errors.js';
import type { Runfeed } from '../../runfeed.js';
import type { ThreadStore } from '../../thread-store.js';
import { backoffMs, sleep } from '../../transport.js';
import type { ThreadRun } from '../../types.js';
import { isLast, joiner, LABELS, type Frame, type StoredFrame } from './frames.js';
import type { TurnId } from './turn-id.js';

/** How long a Stop waits for its run to start. A writer retries the start for as long. */
const STOP_MS = 60_000;

export const answerIdOf = (run: ThreadRun): string | undefined => run.labels?.[LABELS.answer];
export const turnIdOf = (run: ThreadRun): string | undefined => run.labels?.[LABELS.turn];

/** Reads and stops the runs of one chat. It is connected only while it is asked something, or has a subscriber. */
export class ChatThread {
  readonly store: ThreadStore;
  readonly #runfeed: Runfeed;

  constructor(runfeed: Runfeed, chatId: string) {
    this.#runfeed = runfeed;
    this.store = runfeed.thread(chatId);
  }

  /**
   * Waits until the stream is live and `pick` finds something among the chat's runs. It throws when `signal` aborts. `pick` is
   * asked after each change of the runs, and once more after `change`.
   */
  until<Found>(
    pick: (runs: ThreadRun[]) => Found | undefined,
    signal: AbortSignal,
    change?: Promise<void>,
  ): Promise<Found> {
    return new Promise((resolve, reject) => {
      const look = (): void => {
        const { runs, state, error } = this.store.getSnapshot();
        const found = state === 'live' ? pick(runs.filter(answerIdOf)) : undefined;
        if (found === undefined && !error && !signal.aborted) return;
        signal.removeEventListener('abort', look);
        // The store may call this before `subscribe` has returned.
        queueMicrotask(() => unsubscribe());
        if (signal.aborted || found === undefined) reject(error ?? (signal.reason as Error));
        else resolve(found);
      };
      signal.addEventListener('abort', look);
      const unsubscribe = this.store.subscribe(look);
      void change?.then(look);
      look();
    });
  }

  runOf(turn: TurnId, signal: AbortSignal): Promise<ThreadRun> {
    return this.until((runs) => runs.find((run) => turnIdOf(run) === turn.value), signal, turn.settled);
  }

  /** `find` gives the run, which may not have started yet. */
  async stop(find: (signal: AbortSignal) => Promise<ThreadRun> | ThreadRun): Promise<void> {
    try {
      const { id } = await find(AbortSignal.timeout(STOP_MS));
      await this.#runfeed.cancel(id, { reason: 'The user pressed Stop.' });
    } catch (error) {
      if (!hasStatus(error, 409)) throw new Error('The model call could not be stopped.', { cause: error });
    }
  }

  /** Returns the run's frames so far. If the first is still arriving in pieces, it waits for that one. */
  async framesSoFar(run: ThreadRun, signal: AbortSignal): Promise<Frame[]> {
    const [stored, join] = [await this.#storedFrom(run, 0, signal), joiner()];
    const frames = stored.flatMap((frame) => join(frame) ?? []);
    if (frames.length === 0 && stored.length > 0) for await (const first of this.frames(run.id, signal)) return [first];
    return frames;
  }

  /** Returns what is stored, from the frame numbered `from` up to the first that is missing. */
  async #storedFrom(run: ThreadRun, from: number, signal: AbortSignal): Promise<StoredFrame[]> {
    const held = unbroken(run.native, from);
    const isHeld = run.status === 'running' ? held.length > 0 : held.some(isLast);
    if (isHeld) return held;
    // A snapshot leaves out the frames of a run that is sealed or very long.
    const frames: NativeFrame[] = [];
    let cursor: string | null = null;
    do {
      const query = { limit: 1000, cursor };
      const page: { frames: NativeFrame[]; next_cursor: string | null } = await retried(
        () => this.#runfeed.request('GET', `/v1/runs/${run.id}/native`, { query, signal }),
        signal,
      );
      frames.push(...page.frames);
      cursor = page.next_cursor;
    } while (cursor);
    return unbroken(frames, from);
  }

  /** Yields each frame once and in order, across reconnects. The last is always a `finish`, `abort` or `error`. */
  async *frames(runId: string, signal: AbortSignal): AsyncGenerator<Frame, void, void> {
    const unsubscribe = this.store.subscribe(() => {});
    try {
      const join = joiner();
      let next = 0;
      let fetched: ThreadRun['native'] | undefined;
      for (;;) {
        const hasLater = (run: ThreadRun): boolean => (run.native.at(-1)?.seq ?? -1) >= next;
        const hasNews = (run: ThreadRun): boolean =>
          run.status !== 'running' || hasLater(run) || (run.truncated && run.native !== fetched);
        const run = await this.until((runs) => {
          const found = runs.find(({ id }) => id === runId);
          return found ? (hasNews(found) ? found : undefined) : null;
        }, signal);
        if (!run) return yield lost();
        fetched = run.native;
        const frames = await this.#storedFrom(run, next, signal);
        if (frames.length === 0 && hasLater(run)) return yield lost();
        for (const frame of frames.flatMap((stored) => join(stored) ?? [])) {
          yield frame;
          if (isLast(frame)) return;
        }
        next += frames.length;
        if (run.status === 'cancelled') return yield { type: 'abort' };
        if (run.status !== 'running') return yield lost();
      }
    } finally {
      unsubscribe();
    }
  }
}

const lost = (): Frame => ({ type: 'error', errorText: 'The rest of this answer was not recorded.' });

function unbroken(frames: NativeFrame[], from: number): StoredFrame[] {
  return frames
    .filter(({ seq }) => seq >= from)
    .filter(({ seq }, index) => seq === from + index)
    .map(({ frame }) => frame as StoredFrame);
}

async function retried<Reply>(call: () => Promise<Reply>, signal: AbortSignal): Promise<Reply> {
  for (let failures = 0; ; failures++) {
    try {
      return await call();
    } catch (error) {
      if (!isTransient(error)) throw error;
      await sleep(backoffMs(failures, error, 250), signal);
      if (signal.aborted) throw error;
    }
  }
}
