// Counts what a shorter retention would delete, and words the warning that comes before it is saved.
import type { Envelope, Runfeed } from '#client';
import type { Limits } from '#protocol';
import { serverNow } from '../shared/clock.js';
import { formatCount, messageOf, plural } from '../shared/format.js';
import { spellSeconds } from '../shared/lengths.js';
import { SYSTEM } from '../shared/workspace-page.js';

const cutoffOf = (seconds: number): number => Math.max(1, serverNow() - seconds * 1000);

/** A run is kept from its last write, which is not before its end. So no more than these go. */
async function runsBefore(client: Runfeed, cutoff: number): Promise<string> {
  const since = new Date(0).toISOString();
  const [old, all] = await Promise.all([
    client.stats({ since, until: new Date(cutoff).toISOString() }),
    client.stats({ since }),
  ]);
  return `up to ${formatCount(old.total.count)} of its ${plural(all.total.count, 'finished run')}`;
}

/** No route counts events by time. They are in the order of time, so a binary search finds the last that is too old. */
async function eventsBefore(client: Runfeed, cutoff: number): Promise<string> {
  // Audit events come only if a type is named.
  const type = '*';
  const after = async (after_seq: number): Promise<Envelope | undefined> =>
    (await client.events({ type, after_seq, limit: 1 })).events[0];
  const [{ events_kept }, first, newest] = await Promise.all([
    client.manage.workspaces.usage(),
    after(0),
    client.events({ type, last: 1 }),
  ]);
  const start = (first?.seq ?? 1) - 1;
  let [low, high] = [start, newest.events[0]?.seq ?? start];
  while (low < high) {
    const middle = Math.floor((low + high) / 2);
    const event = await after(middle);
    if (event && Date.parse(event.ts) < cutoff) low = event.seq;
    else high = middle;
  }
  return `up to ${formatCount(Math.min(low - start, events_kept))} of its ${plural(events_kept, 'event')}`;
}

const KINDS = [
  { noun: 'Runs', limit: 'run_retention_seconds', count: runsBefore },
  { noun: 'Events', limit: 'event_retention_seconds', count: eventsBefore },
] as const;

/** Gives paragraphs to add to a question, or nothing if no retention gets shorter. */
export async function warningOfRetention(
  unscoped: Runfeed,
  workspace: string,
  before: Limits,
  after: Limits,
): Promise<string> {
  // The operators' workspace has no limits, so its times are the deployment's.
  const defaults = await unscoped.in(SYSTEM).manage.deployment.get();
  const warnings = KINDS.map(async ({ noun, limit, count }) => {
    const seconds = after[limit] ?? defaults[limit];
    if (seconds >= (before[limit] ?? defaults[limit])) return '';
    const loss = await count(unscoped.in(workspace), cutoffOf(seconds)).catch(
      (error: unknown) => `they could not be counted (${messageOf(error)})`,
    );
    return `\n\n${noun} older than ${spellSeconds(seconds)} will be deleted for good, starting now: ${loss}.`;
  });
  return (await Promise.all(warnings)).join('');
}
