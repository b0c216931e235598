// A pull takes the consumer's lease, and the client gets its token.
import { Parameters, wasUpSql } from '#log';
import { lease, type Queryable } from '#postgres';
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

export interface LeasedEvents {
  /** The seqs of its first and its last event. */
  first: number;
  last: number;
  /** Where an ack moves the cursor. Null for a dead letter. */
  through: number | null;
}

export interface Leasable extends StoredSubscription {
  /** Stays set when the lease runs out, until that is counted as a failure. */
  leased_events: LeasedEvents | null;
  is_due: boolean;
  /** Whether its lease has run out, and Runfeed was away for a part of it, so that the ack may have had no chance. */
  was_interrupted: boolean;
  key_id: string;
}

/** A read-only admin may look at other keys' consumers, but must not take their events. */
export async function readLeasable(
  db: Queryable,
  { by, workspaceId, name }: { by: Principal; workspaceId: string; name: string },
): Promise<Leasable | undefined> {
  const parameters = new Parameters();
  const [consumer] = await db.query<Leasable>(
    `select ${STORED}, leased_events, ${lease.isDue} as is_due, key_workspace_id || '/' || key_name as key_id,
       leased_events is not null and ${lease.isDue} and not ${wasUpSql('leased_at', 'leased_until')} as was_interrupted
     from runfeed.subscriptions w
     where workspace_id = ${parameters.bind(workspaceId, 'text')} and name = ${parameters.bind(name, 'text')}
       and ${belongsTo(by.readOnly ? { ...by, scopes: ['read'] } : by, parameters)}`,
    parameters.values,
  );
  return consumer;
}

/** Returns the new token, or `undefined` if the one that was read is out of date. So of two callers, only one succeeds. */
async function changeLease(
  db: Queryable,
  { id, lease_token }: StoredSubscription,
  change: (parameters: Parameters) => string,
  when = 'true',
): Promise<string | undefined> {
  const parameters = new Parameters();
  const sql = `update runfeed.subscriptions set ${change(parameters)}
    where id = ${parameters.bind(id, 'uuid')} and ${lease.isHeld(parameters.bind(lease_token, 'uuid'))} and ${when}
    returning lease_token`;
  return (await db.query<{ lease_token: string }>(sql, parameters.values))[0]?.lease_token;
}

/** Returns the lease's token. The events count as pending from now on, whether or not the scan has reached them. */
export function takeLease(db: Queryable, consumer: Leasable, events: LeasedEvents, seconds: number) {
  const [cursor, owed] = events.through === null ? [0, 0] : [events.first - 1, events.last];
  const change = (parameters: Parameters): string =>
    `${lease.take(parameters.bind(seconds, 'float'))}, leased_events = ${parameters.bind(events, 'jsonb')},
     cursor = greatest(cursor, ${parameters.bind(cursor, 'bigint')}), owed_seq = greatest(owed_seq, ${parameters.bind(owed, 'bigint')})`;
  return changeLease(db, consumer, change);
}

/** Stores an outcome, and ends the lease if there is one. It does nothing if the lease was read as run out, and has been extended. */
export async function release(db: Queryable, consumer: Leasable, advance: Advance, restSeconds = 0): Promise<boolean> {
  const change = (parameters: Parameters): string =>
    `${lease.release(parameters.bind(restSeconds, 'float'))}, leased_events = null, ${advanceSql(advance, parameters)}`;
  return Boolean(await changeLease(db, consumer, change, consumer.is_due ? lease.isDue : 'true'));
}

/** It keeps the token, so that an ack which is under way at the same time still succeeds. */
export async function extendLease(db: Queryable, consumer: Leasable, seconds: number): Promise<boolean> {
  const change = (parameters: Parameters): string => lease.renew(parameters.bind(seconds, 'float'));
  return Boolean(await changeLease(db, consumer, change, lease.isOpen));
}

interface Waited {
  id: string;
  is_gone: boolean;
  /** Whether a pull would now get events. */
  is_ready: boolean;
}

/** Leaves out the consumers that have nothing pending and whose log is scanned, as only a new event changes that. */
export function readWaited(db: Queryable, ids: string[]): Promise<Waited[]> {
  return db.query(
    `select id, is_gone, is_pending and ${lease.isDue} as is_ready
     from unnest($1::uuid[]) waited (id) left join runfeed.subscriptions w using (id), lateral (
       select not ${IS_ALIVE} as is_gone, cursor < owed_seq or leased_events is not null or ${HAS_RESENDS} as is_pending offset 0
     ) status
     where is_gone or is_pending or (
       select scanned_seq < head_seq from runfeed.subscription_scans s join runfeed.logs using (workspace_id)
       where s.workspace_id = w.workspace_id)`,
    [ids],
  );
}
