export const NIL_UUID = '00000000-0000-0000-0000-000000000000';

const LAST_COUNT = 0xfff;

let [lastMs, count, prefix] = [0, 0, ''];

/**
 * Gives a UUID of version 7: the time, a counter and 62 random bits. Each is greater than the last, which keeps inserts at the
 * end of their indexes. `randomUUID` draws its bits in bulk, where the package `uuid` asks the system for each id.
 */
export function newId(): string {
  const now = Date.now();
  if (now > lastMs || ++count > LAST_COUNT) {
    lastMs = Math.max(now, lastMs + 1);
    count = 0;
    const time = lastMs.toString(16).padStart(12, '0');
    prefix = `${time.slice(0, 8)}-${time.slice(8)}-`;
  }
  return prefix + (0x7000 + count).toString(16) + crypto.randomUUID().slice(18);
}
