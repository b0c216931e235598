import { useEffect, useState } from 'react';
import { CursorExpiredError, isRunEvent, RUN_TYPES, runOf } from '#client';
import type { ConnectionState, Run, Runfeed } from '#client';
import { NEWS_TYPES, newsOf, type RunNews } from '../run-control/progress.js';
import { messageOf } from '../shared/format.js';
import { isRefusal } from '../shared/reads.js';

const SEARCHED_RUNS = 1000;
const KEPT_RUNS = 2 * SEARCHED_RUNS;
const SHOWN = 50;
const RENDER_EVERY_MS = 200;
const RETRY_MS = 2000;

export type RecentThread = { id: string; latest: Run; runs: number };

/** `threads` is absent until they have been read. */
type Recent = { threads?: RecentThread[]; state: ConnectionState; error?: string };

const newestFirst = (a: Run, b: Run): number =>
  Date.parse(b.started_at) - Date.parse(a.started_at) || (a.id < b.id ? 1 : -1);

/** The latest runs that belong to a thread. A run may be given twice, and its later state counts. */
class ThreadedRuns {
  readonly #runs = new Map<string, Run>();

  add(run: Run): void {
    if (run.thread_id !== undefined && run.seq > (this.#runs.get(run.id)?.seq ?? 0)) this.#runs.set(run.id, run);
  }

  remove(id: string): void {
    this.#runs.delete(id);
  }

  revise(id: string, news: RunNews): void {
    const run = this.#runs.get(id);
    if (run?.status === 'running') this.#runs.set(id, { ...run, ...news });
  }

  /** Also forgets the oldest runs, so that a page that stays open does not grow. */
  threads(): RecentThread[] {
    const runs = [...this.#runs.values()].sort(newestFirst);
    for (const { id } of runs.splice(KEPT_RUNS)) this.#runs.delete(id);
    const threads = new Map<string, RecentThread>();
    for (const run of runs) {
      const key = `${run.workspace_id}/${run.thread_id}`;
      const thread = threads.get(key) ?? { id: run.thread_id ?? '', latest: run, runs: 0 };
      thread.runs++;
      threads.set(key, thread);
    }
    return [...threads.values()].slice(0, SHOWN);
  }
}

async function follow(client: Runfeed, signal: AbortSignal, show: (change: Partial<Recent>) => void): Promise<void> {
  const runs = new ThreadedRuns();
  // No filter asks for runs that have a thread. Agents' runs are read apart, so that other traffic does not bury them.
  const pages = await Promise.all([undefined, 'agent'].map((source) => client.runs({ source, limit: SEARCHED_RUNS })));
  for (const run of pages.flatMap((page) => page.runs)) runs.add(run);
  show({ threads: runs.threads(), error: undefined });

  const feed = client.subscribe({
    type: [...RUN_TYPES, ...NEWS_TYPES, 'run.hidden'],
    follow_runs: true,
    after_seq: Math.min(...pages.map((page) => page.resume_seq)),
    signal,
    onState: (state) => show({ state }),
  });
  let timer: ReturnType<typeof setTimeout> | undefined;
  try {
    for await (const event of feed) {
      if (event.thread_id === undefined) continue;
      if (isRunEvent(event)) runs.add(runOf(event));
      else if (event.type === 'run.hidden') runs.remove(event.run_id);
      else runs.revise(event.run_id ?? '', newsOf(event) ?? {});
      timer ??= setTimeout(() => {
        timer = undefined;
        show({ threads: runs.threads() });
      }, RENDER_EVERY_MS);
    }
  } finally {
    clearTimeout(timer);
  }
}

/** Keeps the list of the threads with the latest runs up to date. It starts over after anything but a refusal. */
export function useRecentThreads(client: Runfeed): Recent {
  const [recent, setRecent] = useState<Recent>({ state: 'connecting' });
  useEffect(() => {
    const abort = new AbortController();
    let timer: ReturnType<typeof setTimeout> | undefined;
    const show = (change: Partial<Recent>): void => {
      if (!abort.signal.aborted) setRecent((before) => ({ ...before, ...change }));
    };
    const start = (): void => {
      follow(client, abort.signal, show).catch((cause: unknown) => {
        const isCursorBad = cause instanceof CursorExpiredError || (cause as { code?: string }).code === 'cursor_ahead';
        if (isRefusal(cause) && !isCursorBad) return show({ state: 'closed', error: messageOf(cause) });
        show({ state: 'reconnecting' });
        if (!abort.signal.aborted) timer = setTimeout(start, RETRY_MS);
      });
    };
    start();
    return () => {
      abort.abort();
      clearTimeout(timer);
    };
  }, [client]);
  return recent;
}
