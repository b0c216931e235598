// A "wall time" is what a zone's clocks show, counted in milliseconds as if it were UTC.
import { invalid } from '#protocol';

/** This is more than any offset from UTC, and less than half the time between two changes of a zone's clocks. */
const NEAR_SECONDS = 2 * 86_400;

/** A zone's offsets around a change of its clocks. They are equal if there is no change. */
export interface ClockChange {
  oldOffset: number;
  newOffset: number;
  /** Wall times before this one take the old offset. They include those that the change skips or repeats. */
  firstNewWallTime: number;
}

export class TimeZone {
  private readonly format: Intl.DateTimeFormat;

  /** Throws `validation_failed` for a name that is not known. */
  constructor(name: string) {
    try {
      this.format = new Intl.DateTimeFormat('en', { timeZone: name, timeZoneName: 'longOffset' });
    } catch {
      throw invalid({ field: 'timezone', detail: 'Must be an IANA name such as Europe/Berlin.' });
    }
  }

  /** How many milliseconds its clocks are ahead of UTC at an instant. */
  offsetAt(time: number): number {
    const [, sign, hours = 0, minutes = 0, seconds = 0] =
      /GMT(.)(\d+):(\d+)(?::(\d+))?/.exec(this.format.format(time)) ?? [];
    return (sign === '+' ? 1000 : -1000) * (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds)) || 0;
  }

  clockChangeNear(time: number): ClockChange {
    const offsetAt = (second: number): number => this.offsetAt(second * 1000);
    const now = Math.floor(time / 1000);
    let [early, late] = [now - NEAR_SECONDS, now + NEAR_SECONDS];
    const [oldOffset, newOffset] = [offsetAt(early), offsetAt(late)];
    if (oldOffset === newOffset) return { oldOffset, newOffset, firstNewWallTime: -Infinity };
    while (late - early > 1) {
      const middle = Math.floor((early + late) / 2);
      if (offsetAt(middle) === oldOffset) early = middle;
      else late = middle;
    }
    return { oldOffset, newOffset, firstNewWallTime: late * 1000 + Math.max(oldOffset, newOffset) };
  }

  /** Gives each wall time one instant: the first if the clocks show it twice, and a later one if they skip it. */
  instantOf(wallTime: number): number {
    const { oldOffset, newOffset, firstNewWallTime } = this.clockChangeNear(wallTime);
    return wallTime - (wallTime < firstNewWallTime ? oldOffset : newOffset);
  }
}
