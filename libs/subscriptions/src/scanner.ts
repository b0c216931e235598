import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable, type BeforeApplicationShutdown, type OnApplicationBootstrap } from '@nestjs/common';
import { followRange, LogTail, TailLoop, type EventOutline, type LogRange, type NextPass, type Slice } from '#log';
import { Database, lease, queryOne, whileRenewing, type Queryable } from '#postgres';
import { NIL_UUID, shows, viewOf, type Filter, type Pausable, type Principal } from '#protocol';
import { FairLimiter, PollInterval, runInSlices } from '#runtime';
import { OWNER } from './subscription-store.js';

const WORKSPACES_AT_ONCE = 50;
const EVENTS_PER_SCAN = 256;
/** With the largest events, all reads that are under way then hold 32 MiB. Only the facets are kept after a read. */
const READS = { atOnce: 8, events: 64 };
/** A scan that takes longer goes on by itself, and the next pass starts without it. */
const PASS_MS = 100;
const LEASE_SECONDS = 3;
/** How long a log rests after a scan that reached its head, whichever worker is next. So more workers make no more scans. */
const REST_MS = { matched: 100, quiet: 250 };

function* match(subscriptions: ScannedSubscription[], events: EventOutline[]): Pausable<Match[]> {
  const matches: Match[] = [];
  for (const { id, owner, filter, known } of subscriptions) {
    if (!owner) continue;
    const view = viewOf(owner, filter);
    const shown = events.filter(({ cursor, facets }) => cursor > known && shows(view, facets));
    const [first, last] = [shown[0], shown.at(-1)];
    if (first && last) matches.push({ id, first: first.cursor, last: last.cursor });
    yield;
  }
  return matches;
}

interface ScanOutcome {
  /** Whether the scan found new events for any subscription. */
  matched: boolean;
  hasMore: boolean;
}

/**
 * Reads each log once for all its subscriptions, and marks those that have a pending event. So only an event's recipients
 * cost work. A subscription whose filter matches nothing costs no job and no write, and is never overtaken by retention.
 */
@Injectable()
export class Scanner implements OnApplicationBootstrap, BeforeApplicationShutdown {
  /** This is called when a scan has found new events for any subscription. */
  onMatch = (): void => {};
  private readonly loop: TailLoop;
  /** How often it looks for the deployment's first subscription. */
  private readonly whileUnused = new PollInterval(REST_MS.quiet, 2000);
  private readonly reads = new FairLimiter({ of: 'scans', capacity: READS.atOnce });
  private readonly underWay = new Set<string>();
  /** The combined outcome of the scans that have ended since the last pass. */
  private outcome: ScanOutcome & { fault?: Error } = { matched: false, hasMore: false };

  constructor(
    private readonly database: Database,
    private readonly tail: LogTail,
  ) {
    this.loop = new TailLoop(tail, {
      name: 'Scanning the logs for webhooks',
      follows: () => true,
      pass: () => this.scan(),
    });
  }

  onApplicationBootstrap(): void {
    this.loop.start();
  }

  beforeApplicationShutdown(): Promise<void> {
    return this.loop.stop();
  }

  private async scan(): Promise<NextPass> {
    const room = WORKSPACES_AT_ONCE - this.underWay.size;
    const { scans, isInUse, isBehind } = await leaseDueScans(this.database.main, room, [...this.underWay]);
    if (!isInUse) return { unusedForMs: this.whileUnused.after(false) };
    const ended = scans.map((scan) => {
      this.underWay.add(scan.workspaceId);
      const renew = (): Promise<boolean> => renewScan(this.database.for(scan.workspaceId), scan);
      return whileRenewing(LEASE_SECONDS, renew, () => this.scanWorkspace(scan))
        .catch((error: unknown) => (this.outcome.fault = error as Error))
        .finally(() => this.underWay.delete(scan.workspaceId));
    });
    await Promise.race([Promise.all(ended), sleep(PASS_MS)]);
    const { matched, hasMore, fault } = this.outcome;
    this.outcome = { matched: false, hasMore: false };
    if (matched) this.onMatch();
    if (fault) throw fault;
    if (hasMore || (room > 0 && scans.length === room)) return { restMs: 0, hasMore: true };
    // A log that rests, or that another worker has leased, may not move again. So passes go on until none is behind.
    return { restMs: matched ? REST_MS.matched : REST_MS.quiet, hasMore: isBehind };
  }

  private async scanWorkspace(scan: Scan): Promise<void> {
    const { epoch, workspaceId, scanned, head, known } = scan;
    const db = this.database.for(workspaceId);
    const after = Math.max(scanned, Math.min(head, known ?? head));
    const read = (range: LogRange): Promise<Slice> =>
      this.reads.run(workspaceId, () =>
        this.tail.reader.read({ ...range, count: Math.min(range.count, READS.events) }),
      );
    const count = Math.min(head - after, EVENTS_PER_SCAN);
    const { through, events } = await followRange({ read }, { epoch, workspaceId, after, count });
    const matches: Match[] = [];
    for await (const subscriptions of through > after ? readScannedSubscriptions(db, workspaceId) : []) {
      // The expired events cannot be matched, so every subscription is marked. Each then reads its copies, if it has any.
      if (!events) matches.push(...subscriptions.map(({ id }) => ({ id, first: after + 1, last: through })));
      else matches.push(...(await runInSlices(workspaceId, match(subscriptions, events))));
    }
    await saveScan(db, scan, through, matches);
    this.outcome.matched ||= matches.length > 0;
    this.outcome.hasMore ||= through < head;
  }
}

/** A workspace whose log has new events. */
interface Scan {
  workspaceId: string;
  token: string;
  epoch: string;
  scanned: number;
  head: number;
  /** None of its subscriptions needs scanning up to this seq. Null if it has none in use. */
  known: number | null;
}

interface ScannedSubscription {
  id: string;
  owner: Principal | null;
  filter: Filter;
  /** The subscription needs no scanning up to this seq. */
  known: number;
}

interface Match {
  id: string;
  first: number;
  last: number;
}

interface DueScans {
  scans: Scan[];
  /** Whether any workspace has had a subscription. */
  isInUse: boolean;
  /** Whether any log has events that are not scanned. */
  isBehind: boolean;
}

const BEHIND = 'runfeed.subscription_scans s join runfeed.logs using (workspace_id) where scanned_seq < head_seq';

/** Leases the scans that have waited longest. */
function leaseDueScans(db: Queryable, limit: number, exceptWorkspaces: string[]): Promise<DueScans> {
  return queryOne(
    db,
    `with due as materialized (
       select workspace_id, head_seq from ${BEHIND} and ${lease.isDue} and workspace_id <> all ($2)
       order by leased_at nulls first limit $1 for no key update of s skip locked
     ), leased as (
       update runfeed.subscription_scans s set ${lease.take(LEASE_SECONDS)} from due where s.workspace_id = due.workspace_id
       returning s.workspace_id as "workspaceId", lease_token as token, (select runfeed.current_epoch()) as epoch,
         scanned_seq as scanned, head_seq as head, (
           select min(greatest(cursor, owed_seq)) from runfeed.subscriptions w where workspace_id = due.workspace_id and ${OWNER} is not null
         ) as known
     )
     select (select coalesce(json_agg(leased), '[]') from leased) as scans, exists (select from ${BEHIND}) as "isBehind",
       exists (select from runfeed.subscription_scans) as "isInUse"`,
    [limit, exceptWorkspaces],
  );
}

async function renewScan(db: Queryable, { workspaceId, token }: Scan): Promise<boolean> {
  const sql = `update runfeed.subscription_scans set ${lease.renew(LEASE_SECONDS)}
    where workspace_id = $1 and ${lease.isHeld('$2')} returning 1`;
  return (await db.query(sql, [workspaceId, token])).length > 0;
}

const PAGE = { rows: 100, filterBytes: 512 * 1024 };

/**
 * Reads a workspace's subscriptions in pages of bounded size. They may be read later than the head, because creating or
 * rewinding a subscription already marks it as pending up to the head of that moment.
 */
async function* readScannedSubscriptions(db: Queryable, workspaceId: string): AsyncGenerator<ScannedSubscription[]> {
  for (let after: string | undefined = NIL_UUID, count = PAGE.rows; after !== undefined;) {
    const rows: (ScannedSubscription & { has_more: boolean })[] = await db.query(
      `select id, ${OWNER} as owner, filter, greatest(cursor, owed_seq) as known, has_more from (
         select *, lead(id) over by_id is not null as has_more, sum(bytes) over by_id - bytes as bytes_before
         from (
           select *, octet_length(filter::text) as bytes from (
             select * from runfeed.subscriptions where workspace_id = $1 and id > $2 order by id limit $3::int + 1
           ) page offset 0
         ) next window by_id as (order by id)
       ) w where bytes_before < ${PAGE.filterBytes} order by id limit $3`,
      [workspaceId, after, count],
    );
    yield rows;
    // PostgreSQL measures every filter that is asked for, also those that do not fit.
    count = Math.min(Math.ceil(1.25 * rows.length), PAGE.rows);
    after = rows.at(-1)?.has_more ? rows.at(-1)?.id : undefined;
  }
}

/** Does nothing if another worker has taken the scan over. A subscription that was idle skips to its first match. */
async function saveScan(db: Queryable, scan: Scan, through: number, matches: Match[]): Promise<void> {
  const restMs = through < scan.head ? 0 : matches.length > 0 ? REST_MS.matched : REST_MS.quiet;
  await db.query(
    `with scan as (
       update runfeed.subscription_scans set scanned_seq = $3, ${lease.release('$5')}
       where workspace_id = $1 and ${lease.isHeld('$2')} returning 1
     )
     update runfeed.subscriptions w set owed_seq = greatest(owed_seq, m.last),
       cursor = case when cursor >= owed_seq then greatest(cursor, m.first - 1) else cursor end
     from scan, json_to_recordset($4) m (id uuid, first bigint, last bigint) where w.id = m.id`,
    [scan.workspaceId, scan.token, through, JSON.stringify(matches), restMs / 1000],
  );
}
