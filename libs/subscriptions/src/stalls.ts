import { Inject, Injectable } from '@nestjs/common';
import { Database, wasRolledBack } from '#postgres';
import { RUNFEED_ITSELF, type Principal, type Stall } from '#protocol';
import { gauge, SETTINGS, Sweeps, type Settings } from '#runtime';
import { firstCommitAfter, IS_ACTIVE, IS_ALIVE, OWNER, updateSubscription } from './subscription-store.js';

const MAX_INTERVAL_MS = 30_000;

interface Candidate {
  id: string;
  workspace_id: string;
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

/** A cursor that was just made or rewound begins with old events, so it gets the whole time from then. */
const CANDIDATES = `
  select *, coalesce(is_pending and greatest(waiting_since, started_over_at) < now() - make_interval(secs => $1), false) as is_stalled
  from (
    select id, workspace_id, name, ${OWNER} as owner, cursor, case when failures > 0 then last_error end as last_error,
      ${firstCommitAfter('w.cursor')} as waiting_since, started_over_at, cursor < owed_seq and state <> 'disabled' as is_pending,
      stalled_since is not null as was_told, ${IS_ACTIVE} as is_active
    from runfeed.webhooks w where (cursor < owed_seq or stalled_since is not null) and ${IS_ALIVE} offset 0
  ) cursors`;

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
    const cursors = await main.query<Candidate>(`select * from (${CANDIDATES}) found where is_stalled or was_told`, [
      seconds,
    ]);
    const counted = cursors.filter(({ is_stalled, is_active }) => is_stalled && is_active);
    this.stalled.set({ kind: 'webhook' }, counted.filter(({ name }) => name === null).length);
    this.stalled.set({ kind: 'consumer' }, counted.filter(({ name }) => name !== null).length);

    const over = cursors.flatMap(({ id, is_stalled }) => (is_stalled ? [] : id));
    if (over.length > 0)
      await main.query('update runfeed.webhooks set stalled_since = null where id = any ($1)', [over]);
    const locked = new Set<string>();
    for (const cursor of cursors.filter(({ is_stalled, was_told }) => is_stalled && !was_told)) {
      if (locked.has(cursor.workspace_id)) continue;
      // A locked workspace waits for the next pass, and holds up no other.
      await this.tell(cursor).catch((error: unknown) => {
        if (!wasRolledBack(error)) throw error;
        locked.add(cursor.workspace_id);
      });
    }
    return Math.min(seconds * 500, MAX_INTERVAL_MS);
  }

  private tell({ id, workspace_id, name, owner, cursor, last_error, waiting_since }: Candidate): Promise<void> {
    const keptMs = this.settings.RUNFEED_OWED_RETENTION_SECONDS * 1000;
    const data: Stall = {
      cursor,
      last_error,
      waiting_since: waiting_since?.toISOString() ?? null,
      kept_until: waiting_since && new Date(waiting_since.getTime() + keptMs).toISOString(),
    };
    return updateSubscription(
      this.database.main,
      name === null ? 'webhook.stalled' : 'consumer.stalled',
      { by: RUNFEED_ITSELF, workspaceId: workspace_id, id, name: name ?? id, tells: owner },
      { set: 'stalled_since = now()', when: 'stalled_since is null', data },
    );
  }
}
