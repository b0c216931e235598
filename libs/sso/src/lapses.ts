// A provider does not say that someone has left. So a person whom it has not confirmed for a while counts as removed.
import { Inject, Injectable } from '@nestjs/common';
import { absentPeopleSql, announceLapse, lapsePerson, type AbsentPerson } from '#access';
import { forEachUnlessLocked } from '#log';
import { Database } from '#postgres';
import type { Holdings, Lapse } from '#protocol';
import { logger, SETTINGS, Sweeps, type Settings } from '#runtime';
import { countHoldings, HOLDS_ANY } from './holdings.js';

const MAX_NOTICE_SECONDS = 7 * 86_400;
const MAX_INTERVAL_MS = 600_000;

interface Absent extends AbsentPerson, Holdings {
  needs_notice: boolean;
  /** The notice is never cut short, however long the person has been away. */
  notice_ends_at: Date;
}

/** `$1` is the time after which a person lapses, and `$2` the notice. One who holds nothing lapses with no notice. */
const DUE = `
  select workspace_id, name, role, display_name, email, confirmed_at, held.*, lapses_at is null and ${HOLDS_ANY} as needs_notice,
    now() + make_interval(secs => $2) as notice_ends_at
  from (${absentPeopleSql('now() - make_interval(secs => $1::float8 - $2::float8)')} offset 0) k,
    lateral (${countHoldings('k.workspace_id', 'k.name')} offset 0) held
  where coalesce(lapses_at <= now(), ${HOLDS_ANY} or confirmed_at < now() - make_interval(secs => $1))`;

@Injectable()
export class Lapses {
  constructor(
    private readonly database: Database,
    @Inject(SETTINGS) private readonly settings: Settings,
    sweeps: Sweeps,
  ) {
    sweeps.add('Looking for people who have not signed in', () => this.look());
  }

  private async look(): Promise<number> {
    const seconds = this.settings.RUNFEED_OIDC_LAPSE_SECONDS;
    const noticeSeconds = Math.min(seconds / 4, MAX_NOTICE_SECONDS);
    const due = await this.database.main.query<Absent>(DUE, [seconds, noticeSeconds]);
    await forEachUnlessLocked(due, (person) => (person.needs_notice ? this.giveNotice(person) : this.lapse(person)));
    return Math.min(noticeSeconds * 250, MAX_INTERVAL_MS);
  }

  private async giveNotice(person: Absent): Promise<void> {
    const { workspace_id, name, display_name, email, webhooks, consumers, exports } = person;
    const [confirmed_at, lapses_at] = [person.confirmed_at.toISOString(), person.notice_ends_at.toISOString()];
    const data: Lapse = { display_name, email, confirmed_at, lapses_at, webhooks, consumers, exports };
    const told = await announceLapse(this.database.main, person, data);
    if (told) logger.warn({ workspace: workspace_id, person: name, lapses_at }, "A person's access is about to lapse");
  }

  private lapse(person: Absent): Promise<void> {
    return lapsePerson(this.database.main, person);
  }
}
