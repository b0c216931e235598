import type {
  CanonicalEnvelope,
  Delta,
  NativeFrame,
  RunEnvelope,
  RunSnapshot,
  SealEnvelope,
  StepEnvelope,
  ThreadFrames,
  ThreadSnapshot,
} from './protocol.js';
import { changeOf, runOf } from './run-of.js';
import { sealedItems, type RunRecord } from './run-record.js';
import { bytesOf, extend, NO_TEXT, restore, type HeldText } from './thread-text.js';
import type { ThreadRun, ThreadState } from './types.js';

/** The most that a thread keeps in memory, however long it is followed. The server limits the size of each run. */
const KEPT = { runs: 200, events: 1000, nativeFrames: 20_000 };

export type ThreadFrame = {
  [Name in keyof ThreadFrames]: { name: Name; data: ThreadFrames[Name] };
}[keyof ThreadFrames];

/** Builds a thread's content from its SSE frames. Objects that callers have seen are replaced, never mutated. */
export class ThreadModel {
  content: Pick<ThreadState, 'runs' | 'events' | 'signals' | 'hasMore'> = {
    runs: [],
    events: [],
    signals: [],
    hasMore: false,
  };
  /** For each run, the canonical events of the revision that is not sealed yet. */
  readonly #unsealed = new Map<string, CanonicalEnvelope[]>();
  /** The runs of which some native frames are not held. */
  readonly #lacksNative = new Set<string>();
  /** For each run, its text by channel. */
  #texts = new Map<string, Map<string, HeldText>>();
  readonly #onIncomplete: (runId: string) => void;

  /** `onIncomplete` asks for a run's record, to be given to `complete`. */
  constructor(onIncomplete: (runId: string) => void) {
    this.#onIncomplete = onIncomplete;
  }

  /** Ignores frames of unknown types, and frames of runs that the model does not hold. */
  apply({ name, data }: ThreadFrame): void {
    if (name === 'snapshot') this.#reset(data);
    else if (name === 'run' || name === 'done') this.#putRun(data);
    else if (name === 'hidden') this.#drop(data.run_id);
    else if (name === 'app') this.#append('events', data);
    else if (name === 'signal') this.#append('signals', data);
    else if (name === 'progress' || name === 'cancel-requested')
      this.#change(data.run_id, (run) => changeOf(run, data));
    else if (name === 'step') this.#change(data.run_id, (run) => ({ steps: withSteps(run.steps, [data]) }));
    else if (name === 'delta') this.#change(data.run_id, (run) => this.#withDelta(run, data));
    else if (name === 'native') this.#addNative(data);
    else if (name === 'canonical') this.#addCanonical(data);
    else if (name === 'canonical-complete') this.#seal(data);
  }

  /** SSE frames may be newer than the fetched record, so the later revision of each step and of the items wins. */
  complete(runId: string, record: RunRecord): void {
    this.#change(runId, (run) => {
      const isNewer = (record.canonical?.revision ?? 0) > (run.canonical?.revision ?? 0);
      const { canonical } = isNewer ? record : run;
      return {
        steps: withSteps(run.steps, record.steps),
        canonical,
        truncated: this.#lacksNative.has(runId) && !canonical,
      };
    });
  }

  #reset({ runs, events, signals = [], has_more }: ThreadSnapshot): void {
    this.#unsealed.clear();
    this.#lacksNative.clear();
    const before = this.content;
    this.#texts = new Map(runs.map(({ id }) => [id, this.#textsOf(id)]));
    const after = runs.map((snapshot) => {
      const run = this.#runOfSnapshot(snapshot);
      if (snapshot.truncated && snapshot.native.length < snapshot.native_count) this.#lacksNative.add(run.id);
      if (snapshot.truncated || (snapshot.seal && !run.canonical)) this.#onIncomplete(run.id);
      return reuse(this.#find(run.id), run);
    });
    this.content = {
      runs: after.sort(byStart),
      events: reuse(before.events, events),
      signals: reuse(before.signals, signals),
      hasMore: has_more,
    };
  }

  /** The server keeps text only for a while, and loses it with Redis, so a snapshot never takes away text that is held. */
  #runOfSnapshot({ texts, native_count: _count, canonical, seal, ...run }: RunSnapshot): ThreadRun {
    const [before, channels] = [this.#find(run.id), this.#textsOf(run.id)];
    for (const stored of texts) channels.set(stored.channel, restore(channels.get(stored.channel) ?? NO_TEXT, stored));
    if (before && [...channels.values()].some((held) => !texts.some((stored) => stored === held))) {
      // A run's end comes after all of its text, so nothing can have been missed since.
      run.partial = before.partial || (run.partial && before.status === 'running');
    }
    return { ...run, text: textOf(channels), canonical: sealedItems(seal, canonical) };
  }

  #withDelta(run: ThreadRun, { channel, offset, text }: Delta): Partial<ThreadRun> {
    const channels = this.#textsOf(run.id);
    const held = channels.get(channel) ?? NO_TEXT;
    channels.set(channel, extend(held, { text, end: offset + bytesOf(text).length }));
    return { text: textOf(channels), partial: run.partial || offset > held.end };
  }

  #textsOf(runId: string): Map<string, HeldText> {
    const channels = this.#texts.get(runId) ?? new Map<string, HeldText>();
    this.#texts.set(runId, channels);
    return channels;
  }

  #putRun(envelope: RunEnvelope): void {
    const fields = runOf(envelope);
    const held = this.#find(fields.id);
    if (held) {
      const { steps, text, partial, native, truncated, canonical } = held;
      return this.#replace(held, { ...fields, steps, text, partial, native, truncated, canonical });
    }
    // A long run that ends here but is not held started before all the held runs, so it is left out.
    const isOld = fields.status !== 'running' && fields.timeout_seconds !== undefined;
    if (isOld && this.content.hasMore) return;

    const { runs, hasMore } = this.content;
    const isFull = runs.length >= KEPT.runs;
    if (isFull) this.#drop(((runs.find((run) => run.status !== 'running') ?? runs[0]) as ThreadRun).id);
    const run = { ...fields, steps: [], text: textOf([]), partial: false, native: [], truncated: false };
    this.content = { ...this.content, runs: [...this.content.runs, run].sort(byStart), hasMore: hasMore || isFull };
    // A token's filter may show a run only from its end on, and its steps have then not come.
    if (isOld) this.#onIncomplete(run.id);
  }

  #drop(runId: string): void {
    this.#unsealed.delete(runId);
    this.#lacksNative.delete(runId);
    this.#texts.delete(runId);
    this.content = { ...this.content, runs: this.content.runs.filter(({ id }) => id !== runId) };
  }

  #append<List extends 'events' | 'signals'>(list: List, event: ThreadState[List][number]): void {
    const { [list]: held, hasMore } = this.content;
    this.content = {
      ...this.content,
      [list]: [...held, event].slice(-KEPT.events),
      hasMore: hasMore || held.length >= KEPT.events,
    };
  }

  #addNative(frame: NativeFrame): void {
    this.#change(frame.run_id, ({ native }) => {
      let at = native.length;
      while (at > 0 && (native[at - 1] as NativeFrame).seq >= frame.seq) at--;
      return native[at]?.seq === frame.seq
        ? undefined
        : { native: native.slice(0, at).concat(frame, native.slice(at)) };
    });
    let excess = this.content.runs.reduce((sum, run) => sum + run.native.length, -KEPT.nativeFrames);
    for (const run of this.content.runs) {
      if (excess <= 0) return;
      if (run.native.length === 0) continue;
      this.#lacksNative.add(run.id);
      this.#replace(run, { ...run, native: run.native.slice(excess), truncated: run.truncated || !run.canonical });
      excess -= run.native.length;
    }
  }

  #addCanonical(event: CanonicalEnvelope): void {
    if (!this.#find(event.run_id)) return;
    const events = this.#unsealed.get(event.run_id);
    if (events?.[0]?.revision === event.revision) events.push(event);
    else this.#unsealed.set(event.run_id, [event]);
  }

  #seal(seal: SealEnvelope): void {
    const canonical = sealedItems(seal, this.#unsealed.get(seal.run_id) ?? []);
    this.#unsealed.delete(seal.run_id);
    this.#change(seal.run_id, (run) => {
      if (seal.revision <= (run.canonical?.revision ?? 0)) return undefined;
      if (!canonical || run.truncated) this.#onIncomplete(run.id);
      const { measures, model } = seal;
      return {
        ...(canonical && { canonical }),
        ...(measures && { measures: { ...run.measures, ...measures } }),
        ...(model && { labels: { ...run.labels, model } }),
      };
    });
  }

  #find(id: string): ThreadRun | undefined {
    return this.content.runs.find((run) => run.id === id);
  }

  #change(id: string, edit: (run: ThreadRun) => Partial<ThreadRun> | undefined): void {
    const run = this.#find(id);
    const change = run && edit(run);
    if (change) this.#replace(run, { ...run, ...change });
  }

  #replace(before: ThreadRun, after: ThreadRun): void {
    this.content = { ...this.content, runs: this.content.runs.map((run) => (run === before ? after : run)) };
  }
}

/** This is the order of a snapshot, so a thread reads the same live and after a reload. */
function byStart(a: ThreadRun, b: ThreadRun): number {
  return Date.parse(a.started_at) - Date.parse(b.started_at) || (a.id < b.id ? -1 : 1);
}

/** The object has no prototype, so that a text channel may have any name. */
function textOf(channels: Iterable<[string, HeldText]>): ThreadRun['text'] {
  const entries = Array.from(channels, ([channel, { text }]) => [channel, text]);
  return Object.setPrototypeOf(Object.fromEntries(entries), null) as ThreadRun['text'];
}

function withSteps(held: StepEnvelope[], arrived: StepEnvelope[]): StepEnvelope[] {
  const byIndex = new Map(held.map((step) => [step.index, step]));
  for (const step of arrived) if (step.seq > (byIndex.get(step.index)?.seq ?? 0)) byIndex.set(step.index, step);
  const steps = [...byIndex.values()];
  return steps.sort((a, b) => a.index - b.index);
}

/** Returns the old object if the new one equals it, so that a repeated snapshot causes no new render. */
export function reuse<Value>(before: Value | undefined, after: Value): Value {
  return isSame(before, after) ? (before as Value) : after;
}

function isSame(a: unknown, b: unknown): boolean {
  if (!a || !b || typeof a !== 'object' || typeof b !== 'object') return a === b;
  if (Array.isArray(a) !== Array.isArray(b)) return false;
  const [left, right] = [new Map<string, unknown>(Object.entries(a)), new Map<string, unknown>(Object.entries(b))];
  return [...new Set([...left.keys(), ...right.keys()])].every((name) => isSame(left.get(name), right.get(name)));
}
