import type { ThreadRun } from '#client';
import type { AppEnvelope } from '#protocol';

export type TimelineEntry = { run: ThreadRun; events: AppEnvelope[] } | { event: AppEnvelope };

/** An event goes into the run that it names. Any other goes before the first run that started after it. */
export function timelineEntries(runs: readonly ThreadRun[], events: readonly AppEnvelope[]): TimelineEntry[] {
  const ofRun = new Map<string | undefined, AppEnvelope[]>(runs.map((run) => [run.id, []]));
  const loose: AppEnvelope[] = [];
  for (const event of events) (ofRun.get(event.run_id) ?? loose).push(event);

  const entries: TimelineEntry[] = [];
  const placeEventsBefore = (time: number): void => {
    const later = loose.findIndex((event) => Date.parse(event.ts) >= time);
    for (const event of loose.splice(0, later < 0 ? loose.length : later)) entries.push({ event });
  };
  for (const run of runs) {
    placeEventsBefore(Date.parse(run.started_at));
    entries.push({ run, events: ofRun.get(run.id) ?? [] });
  }
  placeEventsBefore(Infinity);
  return entries;
}
