import { spellInOneUnit } from '#protocol';
import type { Rule, Span } from './rule.js';

/** Chats, pagers and proxies all take a link of this length. */
const MAX_QUERY_CHARACTERS = 1800;

/** The console reads a range of up to five digits. */
const MAX_RANGE = 99_999;

function rangeOf(seconds: number): string {
  const range = spellInOneUnit(seconds * 1000);
  return parseInt(range) <= MAX_RANGE ? range : `${Math.ceil(seconds / 3600)}h`;
}

/**
 * The console's board of an alert's runs, in a given window or else up to now. A filter that the console lacks, or that does
 * not fit, is left out, so the board may show more runs than the alert counts but never fewer.
 */
export function consoleLink(publicUrl: string | undefined, workspace: string, rule: Rule, window?: Span): string {
  const times: Record<string, string> = window
    ? { since: new Date(window.since).toISOString(), until: new Date(window.until).toISOString() }
    : { range: rangeOf(rule.window_seconds) };
  let query = String(new URLSearchParams({ view: rule.metric === 'errors' ? 'failures' : 'ops', workspace, ...times }));
  const { type: _type, include_unthreaded, ...shown } = rule.filter;
  if (include_unthreaded) delete shown.thread_id;
  for (const [name, values = []] of Object.entries(shown)) {
    const pairs = [values].flat().map((value): [string, string] => [name, String(value).replaceAll(',', '\\,')]);
    const longer = `${query}&${String(new URLSearchParams(pairs))}`;
    if (longer.length <= MAX_QUERY_CHARACTERS) query = longer;
  }
  return `${publicUrl ?? ''}/?${query}`;
}
