import { LEASE_END } from '#jobs';
import { Parameters } from '#log';
import type { Queryable } from '#postgres';
import type { WebhookAttempt, WebhookFormat } from '#protocol';
import {
  advanceSql,
  IS_ACTIVE,
  IS_ALIVE,
  STORED,
  type Advance,
  type StoredSubscription,
} from '../subscription-store.js';
import { RING_SLOTS, storeAttemptsSql } from './attempts.js';

/** `turn` is the number of this round of deliveries. The column and the job data keep their released name. */
export type Round = Pick<StoredSubscription, 'id' | 'turn'>;

/** A webhook as a worker needs it. */
export interface Endpoint extends StoredSubscription {
  /** Encrypted. */
  url: string;
  /** The encrypted secrets. After a rotation, the old one is included until the overlap ends. */
  secrets: string[];
  /** Encrypted JSON. */
  headers: string | null;
  batch_size: number;
  /** The most bytes of events in one request, once the endpoint has refused a batch as too large. */
  batch_bytes: number | null;
  format: WebhookFormat;
  active: boolean;
  slow: boolean;
  failing_seconds: number;
}

export interface Progress extends Advance {
  /** In order. Only the last can have failed. */
  attempts: WebhookAttempt[];
  /** How many events those delivered. */
  events: number;
  /** A new limit on the bytes of a request. */
  batchBytes?: number;
  slow: boolean;
  /** If set, it ends the round, and says how long the next one must wait. */
  restSeconds?: number;
}

const ENDPOINT = `${STORED}, url, headers, batch_size, batch_bytes, format, ${IS_ACTIVE} as active, slow,
  array_remove(array[secret, case when old_secret_until > now() then old_secret end], null) as secrets,
  coalesce(extract(epoch from now() - failing_since), 0)::float as failing_seconds`;

/** Both lists come from partial indexes, so quiet webhooks cost this poll nothing. */
export function leaseDueWebhooks(
  db: Queryable,
  limit: number,
): Promise<(Round & { slow: boolean; workspace: string })[]> {
  return db.query(
    `update runfeed.webhooks set due_at = ${LEASE_END} where id = any (array(
       select id from runfeed.webhooks w where id = any (array(
         select id from runfeed.webhooks where name is null and ${IS_ACTIVE} and cursor < owed_seq
         union select cursor_id from runfeed.dead_letters where resend
       )) and name is null and ${IS_ACTIVE} and due_at <= now() and ${IS_ALIVE}
       order by due_at limit $1 for no key update skip locked
     )) returning id, turn, slow, workspace_id as workspace`,
    [limit],
  );
}

export async function readEndpoint(db: Queryable, id: string): Promise<Endpoint | undefined> {
  const [endpoint] = await db.query<Endpoint>(`select ${ENDPOINT} from runfeed.webhooks w where id = $1`, [id]);
  return endpoint;
}

/** Ends a round that has nothing to send, so that the next event need not wait for the lease to run out. */
export async function endRound(db: Queryable, { id, turn }: Round): Promise<void> {
  await db.query('update runfeed.webhooks set turn = turn + 1, due_at = now() where id = $1 and turn = $2', [id, turn]);
}

/** Returns the webhook's new state, or `undefined` if the round was already over. */
export async function saveProgress(db: Queryable, round: Round, progress: Progress): Promise<Endpoint | undefined> {
  const { attempts, events, slow, restSeconds, batchBytes } = progress;
  const accepted = attempts.filter((attempt) => attempt.ok).length;
  const kept = attempts.map((attempt, place) => ({ ...attempt, place })).slice(-RING_SLOTS);
  const parameters = new Parameters();
  const int = (value: number): string => parameters.bind(value, 'bigint');
  const [delivered, rest] = [int(accepted), parameters.bind(restSeconds, 'float')];
  // Deliveries and failures each have a ring buffer, so that a recovery does not overwrite the record of the fault. So
  // `delivered` counts requests, and `batched` the further events that they held.
  const slot = `case when ok then (delivered - ${delivered} + place) % ${RING_SLOTS} else ${RING_SLOTS} + failed % ${RING_SLOTS} end`;
  const [endpoint] = await db.query<Endpoint>(
    `with w as (
       update runfeed.webhooks set ${advanceSql(progress, parameters)}, delivered = delivered + ${delivered},
         batched = batched + ${int(events - accepted)}, failed = failed + ${int(attempts.length - accepted)},
         batch_bytes = coalesce(${parameters.bind(batchBytes, 'int')}, batch_bytes),
         slow = ${parameters.bind(slow, 'boolean')}, turn = turn + (${rest} is not null)::int,
         due_at = coalesce(now() + make_interval(secs => ${rest}), ${LEASE_END})
       where id = ${parameters.bind(round.id, 'uuid')} and turn = ${int(round.turn)} returning *
     ), logged as (${storeAttemptsSql(parameters.bind(JSON.stringify(kept), 'json'), slot)})
     select ${ENDPOINT} from w`,
    parameters.values,
  );
  return endpoint;
}

export function countWebhooks(db: Queryable): Promise<{ state: string; count: number }[]> {
  return db.query(
    `select shown as state, sum(count)::int as count from (
       select workspace_id, key_workspace_id, key_name, count(*),
         case when not ${IS_ACTIVE} then state when failures > 0 then 'failing' else 'active' end as shown
       from runfeed.webhooks where name is null group by 1, 2, 3, shown offset 0
     ) w where ${IS_ALIVE} group by 1`,
  );
}
