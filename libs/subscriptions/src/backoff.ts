const FIRST_SECONDS = 0.25;
const MAX_SECONDS = 600;
const MAX_ASKED_SECONDS = 3600;

/** `Retry-After` is a number of seconds or a date. */
function askedSeconds(header: string | undefined, now: number): number {
  if (header === undefined) return 0;
  return (/^\d+(\.\d+)?$/.test(header) ? Number(header) : (Date.parse(header) - now) / 1000) || 0;
}

/** How long to wait after so many failures in a row. `chance` is from 0 to 1. */
export function backoffSeconds(
  failures: number,
  retryAfter?: string,
  chance = Math.random(),
  now = Date.now(),
): number {
  const own = Math.min(FIRST_SECONDS * 2 ** (failures - 1), MAX_SECONDS) * (0.5 + chance / 2);
  return Math.max(own, Math.min(askedSeconds(retryAfter, now), MAX_ASKED_SECONDS));
}
