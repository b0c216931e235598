// What other libs' statements may ask about the times when cores could take writes. The arguments are SQL.
import { MAX_SILENCE_MS } from './heartbeat.js';

/** Selects `since` and `until` of the spans of uptime that reach a moment or lie after it. */
export const uptimeFromSql = (moment: string): string =>
  `select since, until from runfeed.uptime_spans where until >= ${moment} - interval '${MAX_SILENCE_MS} ms'`;

/** Whether there was no outage between two moments. */
export const wasUpSql = (from: string, to: string): string => `exists (${uptimeFromSql(to)} and since <= ${from})`;
