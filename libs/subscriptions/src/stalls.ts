import { Inject, Injectable } from '@nestjs/common';
import { forEachUnlessLocked } from '#log';
import { Database } from '#postgres';
import type { Principal, Stall } from '#protocol';
import { gauge, SETTINGS, Sweeps, type Settings } from '#runtime';
import {
  firstCommitAfter,
  IS_ACTIVE,
  IS_ALIVE,
  OWNER,
  reportOnSubscription,
  type SubscriptionKind,
} from './subscription-store.js';

const MAX_INTERVAL_MS = 30_000;

interface Candidate {
  id: string;
  workspace_id: string;
  kind: SubscriptionKind;
  name: string | null;
  owner: Principal;
  cursor: number;
  last_error: string | null;
  /** When the event after its cursor was committed. */
  waiting_since: Date | null;
  is_stalled: boolean;
  was_told: boolean;
  is_active: boolean;
}

/** A subscription that was just made or rewound begins with old events, so it gets the whole time from then. */
const CANDIDATES = `
  select *, coalesce(is_pending and greatest(waiting_since, started_over_at) < now() - make_interval(secs => $1), false) as is_stalled
  from (
    select id, workspace_id, kind, name, ${OWNER} as owner, cursor, case when failures > 0 then last_error end as last_error,
      ${firstCommitAfter('w.cursor')} as waiting_since, started_over_at, cursor < owed_seq and state <> 'disabled' as is_pending,
      stalled_since is not null as was_told, ${IS_ACTIVE} as is_active
    from runfeed.subscriptions w where (cursor < owed_seq or stalled_since is not null) and ${IS_ALIVE} offset 0
  ) subscriptions`;

/** Tells the owner, once for each stall, that an event has been waiting too long for a webhook or a consumer. */
@Injectable()
export class Stalls {
  private readonly stalled = gauge(
    'stalled_cursors',
    'Webhooks and consumers that have stalled, unless paused.',
    'kind',
  );

  constructor(
    private readonly database: Database,
    @Inject(SETTINGS) private readonly settings: Settings,
    sweeps: Sweeps,
  ) {
    sweeps.add('Looking for stalled webhooks and consumers', () => this.look());
  }

  private async look(): Promise<number> {
    const [{ main }, seconds] = [this.database, this.settings.RUNFEED_STALL_SECONDS];
    const found = await main.query<Candidate>(`select * from (${CANDIDATES}) found where is_stalled or was_told`, [
      seconds,
    ]);
    const counted = found.filter(({ is_stalled, is_active }) => is_stalled && is_active);
    for (const kind of ['webhook', 'consumer'])
      this.stalled.set({ kind }, counted.filter((each) => each.kind === kind).length);

    const over = found.flatMap(({ id, is_stalled }) => (is_stalled ? [] : id));
    if (over.length > 0)
      await main.query('update runfeed.subscriptions set stalled_since = null where id = any ($1)', [over]);
    const untold = found.filter(({ is_stalled, was_told }) => is_stalled && !was_told);
    await forEachUnlessLocked(untold, (stalled) => this.tell(stalled));
    return Math.min(seconds * 500, MAX_INTERVAL_MS);
  }

  private tell({ id, workspace_id, kind, name, owner, cursor, last_error, waiting_since }: Candidate): Promise<void> {
    const retentionMs = this.settings.RUNFEED_OWED_RETENTION_SECONDS * 1000;
    const data: Stall = {
      cursor,
      last_error,
      waiting_since: waiting_since?.toISOString() ?? null,
      kept_until: waiting_since && new Date(waiting_since.getTime() + retentionMs).toISOString(),
    };
    return reportOnSubscription(
      this.database.main,
      `${kind}.stalled`,
      { id, name, workspace_id, owner },
      { set: 'stalled_since = now()', when: 'stalled_since is null', data },
    );
  }
}
