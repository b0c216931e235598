import type { Queryable } from '#postgres';
import { gapAround, type View } from '#protocol';
import { readLog, type LogPage, type LogQuery } from './read-log.js';

/** One statement reads at most this many events, and then gives its connection to whoever waits. */
export const PIECE_EVENTS = 20_000;

function mustScan({ conditions }: View): boolean {
  const isIndexed = conditions.some(
    (each) => each.facet === 'run_id' || (each.facet === 'thread_id' && !each.orAbsent),
  );
  return conditions.length > 0 && !isIndexed;
}

/**
 * Works like `readLog`, but if no index leads to the view's events, it reads the window in pieces. Events never change
 * their places, so the page is that of the first piece's snapshot, up to whose head it reads.
 */
export async function scanLog(db: Queryable, query: LogQuery): Promise<Omit<LogPage, 'through'> | undefined> {
  if (!mustScan(query.view)) return readLog(db, query);
  const first = await readLog(db, { ...query, until: 0 });
  if (!first) return undefined;
  const page = { ...first };
  let [after, until, bytes] = [Math.max(query.after, page.floor), Math.min(query.until, page.head), 0];
  while (after < until && !page.hasMore && !page.readerRevoked) {
    const window = query.newestFirst
      ? { after: Math.max(after, until - PIECE_EVENTS), until }
      : { after, until: Math.min(until, after + PIECE_EVENTS) };
    const limit = bytes < query.maxBytes ? query.limit - page.entries.length : 0;
    const piece = await readLog(db, { ...query, ...window, limit, maxBytes: query.maxBytes - bytes });
    if (!piece) return undefined;
    if (piece.epoch !== page.epoch) return scanLog(db, query);
    // Retention may overtake a reader that goes forward. The page then ends here, and the next one is refused.
    if (!query.newestFirst && piece.floor > after)
      return page.entries.length > 0 ? { ...page, hasMore: true } : scanLog(db, query);
    page.entries = [...page.entries, ...piece.entries];
    Object.assign(page, { hasMore: piece.hasMore, readerRevoked: piece.readerRevoked });
    for (const { envelope } of piece.entries) bytes += Buffer.byteLength(envelope);
    if (query.newestFirst) until = gapAround(window.after, page.gaps)?.[0] ?? window.after;
    else after = piece.through;
  }
  return page;
}
