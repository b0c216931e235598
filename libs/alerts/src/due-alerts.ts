// Hands each due alert to one worker. A result is saved only under its lease, so a worker that was overtaken, by another
// worker or by a change to the alert, writes nothing.
import { audited, OLDEST_UNSTAMPED_AT, runRetentionSql, uptimeFromSql } from '#log';
import { BY_KEY, lease, queryOne, type Queryable } from '#postgres';
import { SYSTEM_WORKSPACE, type Draft } from '#protocol';
import { addEntriesSql } from './alert-history.js';
import type { Announced, Entry, Paged } from './announce.js';
import { Outages } from './outages.js';
import type { Span } from './rule.js';
import type { Verdict, Watched } from './verdict.js';

export interface Leased extends Watched, Announced {
  lease_token: string;
  expectedAt: number;
}

export interface Queue {
  slow: boolean;
  batch: number;
  leaseSeconds: number;
}

interface Batch {
  alerts: Leased[];
  /** Until the queue's next alert is due. Null if it has none. */
  waitMs: number | null;
  hasAlerts: boolean;
}

const MAX_SPANS = 200;

const ms = (time: string): string => `floor(extract(epoch from ${time}) * 1000)::float8`;

/**
 * Takes the alerts that have been due for longest. All of them get the same `now`, so that their windows can be the same.
 * `retentionSeconds` is for the workspaces that have no retention of their own.
 */
export async function leaseDue(
  db: Queryable,
  { slow, batch, leaseSeconds }: Queue,
  retentionSeconds: number,
): Promise<Batch> {
  const sql = `with leased as (
      update runfeed.alert_rules a set ${lease.take('$3')} where ctid = any (array(
        select ctid from runfeed.alert_rules where slow = $1 and ${lease.isDue}
        order by due_at ${slow ? ', leased_at nulls first' : ''} limit $2 for no key update skip locked
      ))
      returning workspace_id, name, rule, lease_token, incidents, paged, late, seen_seq as "seenSeq", has_runs as "hasRuns",
        coalesce(muted_until > now(), false) as "isMuted", ${ms('next_tick_at')} as "nextTickAt", ${ms('expected_at')} as "expectedAt",
        ${ms('watched_since')} as "watchedSince", ${ms('evaluated_at')} as "evaluatedAt",
        coalesce(${runRetentionSql('a.workspace_id')}, $4) as "retentionSeconds",
        ${ms(`case workspace_id when '${SYSTEM_WORKSPACE}' then ${OLDEST_UNSTAMPED_AT} else runfeed.oldest_staged_at(workspace_id) end`)} as "stagedAt"
    )
    select (select coalesce(json_agg(leased), '[]') from leased) as alerts, ${ms('clock_timestamp()')} as now,
      (select coalesce(json_agg(spans order by since), '[]') from (
        select ${ms('since')} as since, ${ms('until')} as until from (${uptimeFromSql(`timestamptz '-infinity'`)}) u
        where exists (select from leased) order by u.since desc limit ${MAX_SPANS}
      ) spans) as uptime,
      exists (select from runfeed.alert_rules) as "hasAlerts",
      (select ${ms('min(due_at) - now()')} from runfeed.alert_rules where slow = $1) as "waitMs"`;
  const values = [slow, batch, leaseSeconds, retentionSeconds];
  const { alerts, now, uptime, ...rest } = await queryOne<Batch & { now: number; uptime: Span[] }>(db, sql, values, {
    first: BY_KEY,
  });
  const outages = new Outages(uptime, now);
  return { ...rest, alerts: alerts.map((alert) => ({ ...alert, now, outages })) };
}

const IS_HELD = `(a.workspace_id, a.name) = (given.workspace_id, given.name) and a.${lease.isHeld('given.lease_token')}`;

export async function moveToSlowQueue(db: Queryable, alerts: Leased[]): Promise<void> {
  const keys = alerts.map(({ workspace_id, name, lease_token }) => ({ workspace_id, name, lease_token }));
  const sql = `update runfeed.alert_rules a set slow = true, ${lease.release()}
    from json_to_recordset($1) given (workspace_id text, name text, lease_token uuid) where ${IS_HELD}`;
  await db.query(sql, [JSON.stringify(keys)], { first: BY_KEY });
}

/** Has none of a workspace's slow alerts taken for a while. */
export async function restSlowAlerts(db: Queryable, workspaceId: string, restMs: number): Promise<void> {
  const sql = `update runfeed.alert_rules set due_at = greatest(due_at, now() + $2::float8 * interval '1 ms')
    where workspace_id = $1 and slow and leased_until is null`;
  await db.query(sql, [workspaceId, restMs]);
}

/** All that an evaluation saves. */
export interface Result {
  alert: Leased;
  verdict: Verdict;
  paged: Paged[];
  events: Draft[];
  entries: Entry[];
  /** The link to the runs of its latest incident, if it has any. */
  firedPath: string | undefined;
  slow: boolean;
  dueAt: number;
  expectedAt: number;
}

const iso = (time: number | null): string | null => (time === null ? null : new Date(time).toISOString());

function rowOf({
  alert: { workspace_id, name, lease_token },
  verdict,
  paged,
  entries,
  firedPath,
  slow,
  ...times
}: Result) {
  const { incidents, late, value, note } = verdict;
  return {
    workspace_id,
    name,
    lease_token,
    incidents,
    paged,
    late,
    value,
    note,
    slow,
    changes: entries.length,
    fired_path: firedPath,
    has_runs: verdict.hasRuns,
    seen_seq: verdict.seenSeq,
    last_tick: verdict.ticks.at(-1),
    next_tick_at: iso(verdict.nextTickAt),
    evaluated_at: iso(verdict.evaluatedAt),
    due_at: iso(times.dueAt),
    expected_at: iso(times.expectedAt),
  };
}

const GIVEN = `json_to_recordset($1) given (workspace_id text, name text, lease_token uuid, incidents jsonb, paged jsonb,
  late jsonb, value float8, note text, slow boolean, changes int, fired_path text, has_runs boolean, seen_seq bigint,
  last_tick jsonb, next_tick_at timestamptz, evaluated_at timestamptz, due_at timestamptz, expected_at timestamptz)`;

const COPIED = 'incidents paged late value note slow has_runs seen_seq next_tick_at evaluated_at expected_at'.split(
  ' ',
);

const saveSql = (from: string): string => `update runfeed.alert_rules a
  set ${COPIED.map((column) => `${column} = given.${column}`).join()}, firing = given.incidents <> '[]',
    changes = a.changes + given.changes, changed_at = case when given.changes > 0 then now() else a.changed_at end,
    fired_path = coalesce(given.fired_path, a.fired_path), last_tick = coalesce(given.last_tick, a.last_tick),
    ${lease.release('extract(epoch from given.due_at - now())')}
  from ${from} where ${IS_HELD} returning given.lease_token`;

/** Ends the leases of alerts in which nothing has fired or resolved. It says for each whether the lease was still held. */
export async function saveUnchanged(db: Queryable, results: Result[]): Promise<boolean[]> {
  const values = [JSON.stringify(results.map(rowOf))];
  const rows = await db.query<{ lease_token: string }>(saveSql(GIVEN), values, { first: BY_KEY });
  const held = new Set(rows.map(({ lease_token }) => lease_token));
  return results.map(({ alert }) => held.has(alert.lease_token));
}

/** Saves alerts of one workspace with their events and their history, in one commit. If it has lost any lease, it saves none. */
export async function saveChanged(db: Queryable, results: Result[]): Promise<boolean> {
  const entries = results.flatMap(({ alert: { name }, entries: own }) => own.map((entry) => ({ name, ...entry })));
  const values = [JSON.stringify(results.map(rowOf)), JSON.stringify(entries), results[0]?.alert.workspace_id];
  const sql = `select count(*) from (select from ${GIVEN}, runfeed.alert_rules a where ${IS_HELD} for no key update of a) held
    having count(*) = ${results.length}`;
  const steps = { saved: saveSql(`changed, ${GIVEN}`), ...addEntriesSql('$3::text', '$2') };
  const precededBy = results.flatMap(({ events }) => events);
  const last = precededBy.pop();
  if (last) return Boolean(await audited(db, last, { sql, values, steps, precededBy, check: BY_KEY }));
  const definitions = Object.entries({ changed: sql, ...steps }).map(([name, step]) => `${name} as (${step})`);
  return (await db.query(`with ${definitions.join()} select from changed`, values, { first: BY_KEY })).length > 0;
}
