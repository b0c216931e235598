import { setTimeout as sleep } from 'node:timers/promises';
import { RunfeedError, type Runfeed, type RunInput, type Stats } from '#client';
import { LIMITS } from '#protocol';
import { explain, hasStatus } from '../shared/session.js';
import { note } from '../shared/terminal.js';
import { HISTORY_LABEL, runsOfHour } from './past-runs.js';
import { fillThreads } from './past-threads.js';

const FIRST_BATCH = 25;
/** The most time spent waiting for a write limit, after which the live traffic matters more. */
const PATIENCE_MS = 15_000;

/** Each hour's runs are written in order, so its count says which of them are there. The newest hour comes first. */
function missingRuns({ since, until, buckets }: Stats): RunInput[] {
  const wholeHours = buckets.filter(({ start }) => Date.parse(start) >= Date.parse(since));
  return wholeHours.reverse().flatMap(({ start, count }) =>
    runsOfHour(Date.parse(start))
      .slice(count)
      .filter(({ endedAt }) => endedAt < Date.parse(until))
      .map(({ run }) => run),
  );
}

/**
 * Returns how many runs were recorded. A batch over a write limit passes and holds up all later writes, also those of
 * others. So batches start small, and grow only until the first refusal.
 */
async function upload(runfeed: Runfeed, runs: RunInput[], signal: AbortSignal): Promise<number> {
  let [sent, size, waitedMs] = [0, FIRST_BATCH, 0];
  while (sent < runs.length && !signal.aborted) {
    const body = runs.slice(sent, sent + size);
    try {
      await runfeed.request('POST', '/v1/runs', { body });
      sent += body.length;
      if (waitedMs === 0) size = Math.min(2 * size, LIMITS.batchItems);
    } catch (error) {
      if (!(error instanceof RunfeedError && [429, 503].includes(error.status))) throw error;
      const pauseMs = Math.max(1, error.retry_after_seconds ?? 1) * 1000;
      if ((waitedMs += pauseMs) > PATIENCE_MS) {
        note(`Leaving the oldest ${runs.length - sent} runs to the next demo. ${explain(error)}`);
        break;
      }
      await sleep(pauseMs, undefined, { signal }).catch(() => undefined);
    }
  }
  return sent;
}

/** Records what the last three days lack of the shop's past, by the server's clock, and returns the number of runs. */
export async function fillHistory(runfeed: Runfeed, signal: AbortSignal): Promise<number> {
  let present: Stats;
  try {
    present = await runfeed.stats({ 'label.demo': HISTORY_LABEL, since: '-3d', bucket: '1h' });
  } catch (error) {
    // A very large workspace cannot be counted in time.
    if (!hasStatus(error, 422)) throw error;
    note(`Filling no history. ${explain(error)}`);
    return 0;
  }
  const runs = missingRuns(present);
  if (runs.length > 0) note(`Filling the last three days with ${runs.length} runs.`);
  return (await fillThreads(runfeed, Date.parse(present.until), signal)) + (await upload(runfeed, runs, signal));
}
