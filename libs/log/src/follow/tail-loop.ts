import { setTimeout as sleep } from 'node:timers/promises';
import { Loop } from '#runtime';
import type { LogTail, Watcher } from './tail.js';

/**
 * The tail hears only of what a relay has stamped, and of nothing that has no event, such as a key that expires. So a loop
 * also looks after this long. With its rest, that is within the second in which access must end.
 */
const RECHECK_MS = 750;

export type NextPass =
  /** No log is of interest now, so the tail need not follow any for this loop. */
  | { unusedForMs: number }
  /** Nothing starts a pass during the rest. After it, one starts at once if there is more, or else when a log has moved. */
  | { restMs: number; hasMore: boolean };

interface Work {
  /** Names the loop in log lines and metrics. */
  name: string;
  follows: (workspaceId: string) => boolean;
  /** It must find its work from what is stored. The tail only says when to look, so a missed wake-up is only a delay. */
  pass: () => Promise<NextPass>;
}

/** A loop that makes a pass when a log that it follows has moved. */
export class TailLoop extends Loop {
  constructor(tail: Pick<LogTail, 'watch' | 'unwatch'>, { name, follows, pass }: Work) {
    let isWatching = false;
    const watcher: Watcher = (workspaceId) => {
      if (workspaceId === undefined || follows(workspaceId)) this.wake();
    };
    super(name, async () => {
      const [wasWatching, next] = [isWatching, await pass()];
      isWatching = 'restMs' in next;
      if ('unusedForMs' in next) {
        tail.unwatch(watcher);
        return next.unusedForMs;
      }
      tail.watch(watcher);
      if (next.restMs > 0) await sleep(next.restMs);
      // A log may have moved during a pass that the tail did not watch yet.
      return next.hasMore || !wasWatching ? 0 : RECHECK_MS;
    });
  }
}
