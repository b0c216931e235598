import { readLog, type LogEntry } from '#log';
import type { Queryable } from '#postgres';
import { Problem, viewOf, type Bounds, type Principal } from '#protocol';
import type { StoredSubscription } from './subscription-store.js';
import { readResend } from './dead-letters.js';
import { readOwed } from './owed-events.js';

/** How many events one read may step over. */
const WINDOW = 100_000;

export type NextEvents =
  /** `events` holds all that the cursor shows up to `through`. */
  | { kind: 'log'; events: LogEntry[]; through: number; head: number }
  /** A dead letter is sent again by itself, before the log goes on. */
  | { kind: 'resend'; event: LogEntry }
  | ({ kind: 'expired' } & Bounds)
  | { kind: 'revoked' };

/** With `max_attempts`, the events of a batch that failed are tried one by one, so that only a bad one is passed over. */
export const goesOneByOne = ({ max_attempts, cursor, failed_through }: StoredSubscription): boolean =>
  max_attempts !== null && cursor < failed_through;

/** Reads what a webhook or a consumer is to be given next. The key's revocation is checked in the log's own snapshot. */
export async function readNext(
  db: Queryable,
  stored: StoredSubscription & { owner: Principal },
  size: { limit: number; maxBytes: number },
): Promise<NextEvents> {
  const { id, workspace_id: workspaceId, owner: reader, cursor: after } = stored;
  const event = stored.has_resends ? await readResend(db, id, reader) : undefined;
  if (event) return { kind: 'resend', event };

  const [view, until] = [viewOf(reader, stored.filter), goesOneByOne(stored) ? stored.failed_through : after + WINDOW];
  const page = await readLog(db, { workspaceId, view, after, until, reader, ...size });
  if (!page || page.readerRevoked) return { kind: 'revoked' };
  const { epoch, floor, head, gaps, entries: events, through } = page;
  if (epoch !== stored.epoch) throw new Problem('unavailable', 'The database was replaced or restored.');
  if (after >= floor) return { kind: 'log', events, head, through };
  const owed = await readOwed(db, { id, view, after, until: goesOneByOne(stored) ? until : floor, ...size });
  return owed ? { kind: 'log', head, ...owed } : { kind: 'expired', floor, head, gaps };
}
