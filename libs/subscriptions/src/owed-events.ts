// Before retention deletes an event that a webhook or a consumer is still owed, a copy is made for that subscription.
//
// A subscription's copies hold all that its view showed between its `copies_after` and its `copies_through`. Once its
// allowance is used up it gets no more, so it delivers what it has and then finds its cursor expired.
// `copies_checked_seq` is how far retention may go without asking again.
import { Inject, Injectable } from '@nestjs/common';
import { hasJob } from '#jobs';
import { envelopeWithin, erasureValues, isErasedCopySql, isKeptCopySql, Parameters, Retention } from '#log';
import { takeSubjectOff, viewSql, type EventKeeper, type LogEntry } from '#log';
import { Database, type Queryable, type SubjectErasure } from '#postgres';
import { showsEnvelope, viewOf, type Filter, type Principal, type View } from '#protocol';
import { gauge, PollInterval, SETTINGS, Sweeps, type Settings } from '#runtime';
import { IS_ALIVE, LOG_FLOOR, OWNER, CURSOR } from './subscription-store.js';

/** What a copy takes on disk beside its envelope, with its index entries. */
const ROW_BYTES = 256;
/** The parts of a workspace's allowance that one member, and all members together, may use. */
const MEMBER_SHARE = { one: 0.1, all: 0.5 };

const SUBSCRIPTIONS_PER_STEP = 20;
const COPIES_PER_STEP = 5000;

/** Whether the subscription `w` may be owed events up to a seq that it has no copies of, and has missed none before them. */
const lacksCopies = (through: string): string => `(greatest(cursor, copies_checked_seq) < ${through} and ${IS_ALIVE}
  and ${CURSOR} < ${through} and greatest(${CURSOR}, copies_through) >= ${LOG_FLOOR})`;

interface Holder {
  id: string;
  owner: Principal | null;
  copies_bytes: number;
}

/** As with any scarce resource, a subscription may hold half of what the others leave free. Members have limits beyond that. */
export function roomFor({ id, owner }: Omit<Holder, 'copies_bytes'>, holders: Holder[], allowance: number): number {
  const usedBy = (is: (holder: Holder) => boolean): number =>
    holders.reduce((sum, holder) => sum + (is(holder) ? holder.copies_bytes : 0), 0);
  const room = (allowance - usedBy((other) => other.id !== id)) / 2 - usedBy((other) => other.id === id);
  if (owner?.role !== 'member') return room;
  const members = usedBy((other) => (other.owner?.role ?? 'member') === 'member');
  const own = usedBy((other) => other.owner?.role === 'member' && other.owner.name === owner.name);
  return Math.min(room, allowance * MEMBER_SHARE.all - members, allowance * MEMBER_SHARE.one - own);
}

interface Copying {
  id: string;
  workspaceId: string;
  view: View;
  through: number;
  room: number;
  seconds: number;
}

/** Returns the bytes that it added. The lock on each event orders this with an erasure, whose trigger reaches the copy. */
async function copyOwed(db: Queryable, copying: Copying): Promise<number> {
  const parameters = new Parameters();
  const [through, room] = [parameters.bind(copying.through, 'bigint'), parameters.bind(copying.room, 'float8')];
  const [copied] = await db.query<{ bytes: number }>(
    `with behind as materialized (
       select id, ${CURSOR} as stands_at, greatest(${CURSOR}, copies_through) as after from runfeed.subscriptions w
       where id = ${parameters.bind(copying.id, 'uuid')} and ${lacksCopies(through)} for no key update
     ), owed as materialized (
       select *, sum(bytes) over by_seq <= ${room}
         and min(ts) over by_seq > now() - make_interval(secs => ${parameters.bind(copying.seconds, 'float8')}) as fits
       from (
         select seq, ts, workspace_id, type, key_name, run_id, visible_to, envelope, octet_length(envelope) + ${ROW_BYTES} as bytes
         from runfeed.events
         where workspace_id = ${parameters.bind(copying.workspaceId, 'text')} and seq > (select after from behind)
           and seq <= ${through} and ${viewSql(copying.view, parameters)}
         order by seq limit greatest(${room} / ${ROW_BYTES}, 0)::bigint + 1 for share
       ) shown window by_seq as (order by seq)
     ), copied as (
       insert into runfeed.owed_events (subscription_id, seq, ts, workspace_id, type, key_name, run_id, visible_to, envelope, bytes)
       select id, seq, ts, workspace_id, type, key_name, run_id, visible_to, envelope, bytes from behind, owed where fits
       on conflict do nothing returning bytes
     ), added as (select coalesce(sum(bytes), 0) as bytes from copied)
     update runfeed.subscriptions w set copies_checked_seq = ${through}, copies_bytes = copies_bytes + added.bytes,
       copies_after = case when stands_at > copies_through then stands_at else copies_after end,
       copies_through = greatest(after, coalesce((select min(seq) - 1 from owed where not fits), ${through}))
     from behind, added where w.id = behind.id returning added.bytes`,
    parameters.values,
  );
  return copied?.bytes ?? 0;
}

interface OwedQuery {
  id: string;
  view: View;
  after: number;
  until: number;
  limit: number;
  maxBytes: number;
}

/** Reads a subscription's next copies, as `readLog` reads the log. Gives `undefined` if they do not go on from `after`. */
export async function readOwed(db: Queryable, { id, view, after, until, limit, maxBytes }: OwedQuery) {
  const rows = await db.query<{ last: number; cursor: number | null; envelope: string | null }>(
    `select least(copies_through, $3) as last, page.* from runfeed.subscriptions left join (
       select seq as cursor, ${envelopeWithin('$5', 'seq')} from (
         select seq, envelope from runfeed.owed_events
         where subscription_id = $1 and seq > $2 and seq <= $3 and envelope is not null order by seq limit $4::int + 1
       ) copies
     ) page on true
     where id = $1 and copies_after <= $2 and copies_through > $2 order by page.cursor`,
    [id, after, until, limit, maxBytes],
  );
  if (!rows[0]) return undefined;
  const found = rows.filter(({ cursor }) => cursor !== null);
  const read = found.slice(0, limit).filter((row): row is typeof row & LogEntry => row.envelope !== null);
  // The subscription's filter or key may have changed since the copies were made.
  const events: LogEntry[] = read.filter(({ envelope }) => showsEnvelope(view, envelope));
  return { events, through: read.length < found.length ? (read.at(-1)?.cursor ?? after) : rows[0].last };
}

/** Deletes some copies that are delivered or too old, and says whether there were any. */
async function pruneOwed(db: Queryable, seconds: number): Promise<boolean> {
  const isDue = `(seq <= w.cursor or ts < now() - make_interval(secs => $1))`;
  const oldest = (limit: number): string =>
    `(select seq, ts from runfeed.owed_events where subscription_id = w.id order by seq limit ${limit}) oldest`;
  const due = await db.query<{ id: string }>(
    `select id from runfeed.subscriptions w where copies_bytes > 0 and exists (select from ${oldest(1)} where ${isDue} offset 0)`,
    [seconds],
  );
  for (const { id } of due) {
    await db.query(
      `with w as (select id, cursor from runfeed.subscriptions where id = $2 for no key update), gone as (
         delete from runfeed.owed_events where subscription_id = $2
           and seq <= (select (select max(seq) from ${oldest(COPIES_PER_STEP)} where ${isDue}) from w)
         returning seq, bytes
       )
       update runfeed.subscriptions set copies_after = greatest(copies_after, (select max(seq) from gone)),
         copies_bytes = copies_bytes - (select coalesce(sum(bytes), 0) from gone)
       where id = $2`,
      [seconds, id],
    );
  }
  return due.length > 0;
}

/** An erased copy keeps its row, so that its bytes are counted until it is pruned. It must come before the runs' erasure. */
export async function eraseOwed(db: Queryable, workspaceId: string, erasure: SubjectErasure): Promise<void> {
  const [table, values] = ['owed_events', erasureValues(workspaceId, erasure)];
  const sql = `update runfeed.owed_events set envelope = null, key_name = null, run_id = null, visible_to = '{}'
    where ctid = any (array(
      select ctid from runfeed.owed_events copy where envelope is not null and ${isErasedCopySql('copy')} limit ${COPIES_PER_STEP}
    )) returning 1`;
  while ((await db.query(sql, values)).length > 0);
  const rows = `select ctid from runfeed.owed_events where ${isKeptCopySql(table)}`;
  if (erasure.leaving) await takeSubjectOff(db, erasure.subject, { table, names: ['key_name'], rows, values });
}

@Injectable()
export class OwedEvents implements EventKeeper {
  private readonly pruning = new PollInterval(5000, 30_000);
  private readonly bytes = gauge(
    'owed_bytes',
    'Bytes of events that are kept past retention for webhooks and consumers.',
  );

  constructor(
    private readonly database: Database,
    @Inject(SETTINGS) private readonly settings: Settings,
    retention: Retention,
    sweeps: Sweeps,
  ) {
    retention.setKeeper(this);
    sweeps.add('Deleting copies of owed events', () => this.prune());
  }

  readonly isWanted = (workspaceId: string, through: string): string =>
    `exists (select from runfeed.subscriptions w where w.workspace_id = ${workspaceId}
      and (copies_bytes > 0 or ${lacksCopies(through)}) offset 0)`;

  async keep(workspaceId: string, through: number): Promise<'done' | 'more' | 'later'> {
    const { main } = this.database;
    const holders = await main.query<Holder>(
      `select id, ${OWNER} as owner, copies_bytes from runfeed.subscriptions w where workspace_id = $1 and copies_bytes > 0`,
      [workspaceId],
    );
    const behind = await main.query<{ id: string; owner: Principal; filter: Filter }>(
      `select id, ${OWNER} as owner, filter from runfeed.subscriptions w where workspace_id = $1 and ${lacksCopies('$2')}
       order by id limit ${SUBSCRIPTIONS_PER_STEP}`,
      [workspaceId, through],
    );
    const { RUNFEED_OWED_DISK_MB: megabytes, RUNFEED_OWED_RETENTION_SECONDS: seconds } = this.settings;
    for (const { id, owner, filter } of behind) {
      const room = roomFor({ id, owner }, holders, megabytes * 2 ** 20);
      const copies_bytes = await copyOwed(main, {
        id,
        workspaceId,
        view: viewOf(owner, filter),
        through,
        room,
        seconds,
      });
      if (copies_bytes > 0) holders.push({ id, owner, copies_bytes });
    }
    if (behind.length === SUBSCRIPTIONS_PER_STEP) return 'more';
    // An erasure that has passed the copies finds a new one only through its event, so that must stay until it is done.
    return holders.length > 0 && (await hasJob(main, workspaceId, 'erase_subject')) ? 'later' : 'done';
  }

  private async prune(): Promise<number> {
    const { main } = this.database;
    if (await pruneOwed(main, this.settings.RUNFEED_OWED_RETENTION_SECONDS)) return 0;
    const [total] = await main.query<{ bytes: number }>(
      'select sum(copies_bytes)::float8 as bytes from runfeed.subscriptions',
    );
    const bytes = total?.bytes ?? 0;
    this.bytes.set(bytes);
    return this.pruning.after(bytes > 0);
  }
}
