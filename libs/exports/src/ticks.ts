// Finds an export's scheduled times ("ticks").
import { CronExpressionParser } from 'cron-parser';
import { invalid } from '#protocol';
import { TimeZone } from '#runtime';

/** This is stricter than the parser, which fills in missing fields and gives "H" a new random value on each read. */
const CRON = /^(@[a-z]+|(\S+\s+){4,5}\S+)$/;
const HASHED = /(^|[\s,])H/;

/**
 * Gives each wall time exactly one instant, whenever the question is asked. The parser alone repeats a tick when it
 * starts in a repeated hour, and loses one when it starts just after a skipped hour.
 */
function nextByWallClock(cron: string, zone: TimeZone, after: number): Date {
  const nextWallTime = (currentDate: number): number =>
    CronExpressionParser.parse(cron, { tz: 'UTC', currentDate }).next().getTime();
  const { oldOffset, newOffset, firstNewWallTime } = zone.clockChangeNear(after);
  const byNewClock = zone.instantOf(nextWallTime(Math.max(after + newOffset, firstNewWallTime - 1)));
  if (after + oldOffset >= firstNewWallTime) return new Date(byNewClock);
  const onOldClock = nextWallTime(after + oldOffset);
  return new Date(onOldClock < firstNewWallTime ? Math.min(onOldClock - oldOffset, byNewClock) : byNewClock);
}

/** Returns the first tick after the given time. Throws `validation_failed`. */
export function nextTick(cron: string, timezone: string, after: Date): Date {
  const zone = new TimeZone(timezone);
  try {
    if (!CRON.test(cron) || HASHED.test(cron)) throw new Error('not five or six plain fields');
    const schedule = CronExpressionParser.parse(cron, { tz: timezone, currentDate: after });
    // A schedule for every hour keeps its pace through a change of the clocks.
    if (schedule.fields.hour.values.length === 24) return schedule.next().toDate();
    return nextByWallClock(cron, zone, after.getTime());
  } catch (error) {
    throw invalid({
      field: 'cron',
      detail: `Must be a schedule such as "0 2 * * *" (${(error as Error).message.toWellFormed()}).`,
    });
  }
}
