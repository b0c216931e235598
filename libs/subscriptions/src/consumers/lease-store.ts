// While a consumer has a lease, its `due_at` is the lease's end. Without one, it is the end of the wait after a failure.
import { MAX_SILENCE_MS, Parameters } from '#log';
import type { Queryable } from '#postgres';
import type { Principal } from '#protocol';
import {
  advanceSql,
  belongsTo,
  HAS_RESENDS,
  IS_ALIVE,
  STORED,
  type Advance,
  type StoredSubscription,
} from '../subscription-store.js';

export interface Lease {
  id: string;
  /** The seqs of its first and its last event. */
  first: number;
  last: number;
  /** Where an ack moves the cursor. Null for a dead letter. */
  through: number | null;
}

export interface Leasable extends StoredSubscription {
  lease: Lease | null;
  is_due: boolean;
  /** Whether its lease has run out, and Runfeed was away for a part of it, so that the ack may have had no chance. */
  is_excused: boolean;
  key_id: string;
}

/** A read-only admin may look at other keys' consumers, but must not take their events. */
export async function readLeasable(
  db: Queryable,
  { by, workspaceId, name }: { by: Principal; workspaceId: string; name: string },
): Promise<Leasable | undefined> {
  const parameters = new Parameters();
  const [consumer] = await db.query<Leasable>(
    `select ${STORED}, lease, due_at <= now() as is_due, key_workspace_id || '/' || key_name as key_id,
       lease is not null and due_at <= now() and not exists (
         select from runfeed.uptime_spans where since <= coalesce((lease ->> 'taken_at')::timestamptz, due_at)
           and until >= due_at - interval '${MAX_SILENCE_MS} ms') as is_excused
     from runfeed.webhooks w
     where workspace_id = ${parameters.bind(workspaceId, 'text')} and name = ${parameters.bind(name, 'text')}
       and ${belongsTo(by.readOnly ? { ...by, scopes: ['read'] } : by, parameters)}`,
    parameters.values,
  );
  return consumer;
}

/** Each change begins a new turn, so of two callers that read the same turn, only one succeeds. */
async function inTurn(
  db: Queryable,
  { id, turn }: StoredSubscription,
  change: (parameters: Parameters) => string,
  when = 'true',
): Promise<boolean> {
  const parameters = new Parameters();
  const sql = `update runfeed.webhooks set turn = turn + 1, ${change(parameters)}
    where id = ${parameters.bind(id, 'uuid')} and turn = ${parameters.bind(turn, 'bigint')} and ${when} returning 1`;
  return (await db.query(sql, parameters.values)).length > 0;
}

const dueIn = (seconds: number, parameters: Parameters): string =>
  `due_at = now() + make_interval(secs => ${parameters.bind(seconds, 'float')})`;

/** The events count as pending from now on, whether or not the scan has reached them. */
export function takeLease(db: Queryable, consumer: Leasable, lease: Lease, seconds: number): Promise<boolean> {
  const [cursor, owed] = lease.through === null ? [0, 0] : [lease.first - 1, lease.last];
  return inTurn(
    db,
    consumer,
    (parameters) => `lease = ${parameters.bind(lease, 'jsonb')} || jsonb_build_object('taken_at', now()),
      ${dueIn(seconds, parameters)},
      cursor = greatest(cursor, ${parameters.bind(cursor, 'bigint')}), owed_seq = greatest(owed_seq, ${parameters.bind(owed, 'bigint')})`,
  );
}

/** Stores an outcome, and ends the lease if there is one. It does nothing if the lease was read as run out, and has been extended. */
export function release(db: Queryable, consumer: Leasable, advance: Advance, restSeconds = 0): Promise<boolean> {
  const change = (parameters: Parameters): string =>
    `lease = null, ${advanceSql(advance, parameters)}, ${dueIn(restSeconds, parameters)}`;
  return inTurn(db, consumer, change, consumer.is_due ? 'due_at <= now()' : 'true');
}

/** It keeps the turn, so that an ack which is under way at the same time still succeeds. */
export async function extendLease(db: Queryable, { id, turn }: Leasable, seconds: number): Promise<boolean> {
  const sql = `update runfeed.webhooks set due_at = now() + make_interval(secs => $3)
    where id = $1 and turn = $2 and due_at > now() returning 1`;
  return (await db.query(sql, [id, turn, seconds])).length > 0;
}

/** Gives those of the consumers for which a pull would now have something to say: events, or a refusal. */
export function readReady(db: Queryable, ids: string[]): Promise<{ id: string; is_gone: boolean }[]> {
  return db.query(
    `select id, is_gone from unnest($1::uuid[]) waited (id) left join runfeed.webhooks w using (id),
       lateral (select not ${IS_ALIVE} as is_gone offset 0) key
     where is_gone or (due_at <= now() and (cursor < owed_seq or lease is not null or ${HAS_RESENDS}))`,
    [ids],
  );
}
