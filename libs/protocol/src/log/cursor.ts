import { invalid, Problem } from '../problem.js';

/**
 * A jump in a log's numbers, made when PostgreSQL may have lost commits. The event `end + 1` follows the event `after`.
 * Both ends are cursors for that place. The numbers between them may have named events that are lost.
 */
export type Gap = [after: number, end: number];

/** A log holds the entries after `floor`, up to and including `head`, apart from its `gaps`, which are in order. */
export interface Bounds {
  floor: number;
  head: number;
  gaps: Gap[];
}

export const gapAround = (cursor: number, gaps: Gap[]): Gap | undefined =>
  gaps.find(([after, end]) => cursor > after && cursor < end);

/** Where a reader stands that has read forward up to this number. It is never among the lost ones. */
export const pastGap = (cursor: number, gaps: Gap[]): number => gapAround(cursor, gaps)?.[1] ?? cursor;

export const oldestSeqOf = ({ floor, gaps }: Bounds): number =>
  gaps.reduce((cursor, [after, end]) => (cursor === after ? end : cursor), floor) + 1;

/** Consecutive events of one workspace, with the position of the last one in the ledger of all workspaces. */
export interface Span {
  workspaceId: string;
  firstSeq: number;
  lastSeq: number;
  lastPosition: number;
}

export function positionIn(span: Span, seq: number): number {
  return span.lastPosition - span.lastSeq + seq;
}

export function parseCursor(text: string, field: string): number {
  // A whole number too large for a double is still a cursor: it is ahead of every head.
  if (/^\d+$/.test(text)) return Math.min(Number(text), Number.MAX_SAFE_INTEGER);
  throw new Problem('invalid_cursor', `${field} must be a whole number: the id or seq of the last event you received.`);
}

/** Throws if a reader that went on from this cursor would miss events, or has seen some that are lost. */
export function checkCursor(cursor: number, log: Bounds, restart = 'start from after_seq=0 or from the head'): void {
  const { floor, head, gaps } = log;
  const bounds = { oldest_seq: oldestSeqOf(log), head_seq: head };
  const lostAfter = gapAround(cursor, gaps)?.[0];
  if (cursor < floor || lostAfter !== undefined) {
    const cause =
      lostAfter === undefined
        ? `The events after ${cursor} are no longer kept.`
        : `The database lost the events after ${lostAfter}, in a failover or a restore.`;
    throw new Problem('cursor_expired', `${cause} Reload your state, then ${restart}.`, {
      ...bounds,
      kept_through_seq: lostAfter,
    });
  }
  if (cursor > head) {
    const fix = 'Check that the cursor came from this workspace of this deployment.';
    throw new Problem('cursor_ahead', `The log ends at ${head}, before the cursor. ${fix}`, bounds);
  }
}

export type StreamStart = number | 'head' | 'oldest';

export interface StreamCursors {
  last_event_id?: string;
  lastEventId?: string;
  after_seq?: string;
  from_head?: boolean;
}

/** `Last-Event-ID` overrides the cursor in the URL, because `EventSource` reconnects to its original URL. */
export function streamStart(header: string | undefined, query: StreamCursors): StreamStart {
  const lastEventId = header || query.last_event_id || query.lastEventId;
  if (lastEventId) return parseCursor(lastEventId, 'Last-Event-ID');
  if (query.after_seq === undefined) return 'head';
  const after = parseCursor(query.after_seq, 'after_seq');
  if (after === 0) return query.from_head ? 'head' : 'oldest';
  if (query.from_head) throw invalid({ field: 'from_head', detail: 'Contradicts after_seq. Send one of the two.' });
  return after;
}

export function resolveStart(start: StreamStart, bounds: Bounds): number {
  if (start === 'head') return bounds.head;
  if (start === 'oldest') return bounds.floor;
  checkCursor(start, bounds);
  return start;
}
