// Hands each due alert to one worker. A result is saved only under its lease, so a worker that was overtaken, by another
// worker or by a change to the alert, writes nothing.
import { audited, runRetentionSql, uptimeFromSql } from '#log';
import { lease, queryOne, type Queryable } from '#postgres';
import { RUNFEED_ITSELF } from '#protocol';
import { changeDraft } from './alert-store.js';
import type { State } from './decide.js';
import { reachingBackTo, type LateRuns } from './late-runs.js';
import type { Rule, Span } from './rule.js';

/** What an evaluation hands on to the next. */
interface Carried extends State {
  /** Whether it fires only because it could not be judged. */
  tooBroad: boolean;
  late: LateRuns[];
  /** The runs up to this seq have been looked through for late ones. */
  seenSeq: number;
}

/** An alert, and all else that its evaluation needs but the statistics. Times are by PostgreSQL's clock, in milliseconds. */
export interface Leased extends Carried {
  workspace_id: string;
  name: string;
  rule: Rule;
  lease_token: string;
  now: number;
  head: number;
  dueAt: number;
  watchedSince: number;
  evaluatedAt: number | null;
  /** How many alerts its workspace has in this queue, with itself. */
  peers: number;
  /** The workspace's own retention of runs, if it has one. */
  retentionSeconds: number | null;
  /** When the oldest row was staged that no relay has appended to the workspace's log. */
  stagedAt: number | null;
  /** Over two windows, oldest first. */
  uptime: Span[];
}

export interface Verdict extends Carried {
  value: number | null;
  note: string | null;
  window: Span;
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

const MAX_SPANS = 1000;

const ms = (time: string): string => `floor(extract(epoch from ${time}) * 1000)`;

/** Takes one alert from each of the workspaces that were served longest ago, however many each has due. */
export function leaseDue(db: Queryable, { slow, batch, leaseSeconds }: Queue): Promise<Batch> {
  const sql = `with firsts as (
      select distinct on (workspace_id) workspace_id, name from runfeed.alert_rules
      where slow = $1 and ${lease.isDue} order by workspace_id, due_at
    ), due as materialized (
      select a.workspace_id, a.name, a.due_at, peers from firsts join runfeed.alert_rules a using (workspace_id, name), lateral (
        select max(leased_at) as served_at, count(*) as peers from runfeed.alert_rules where workspace_id = firsts.workspace_id and slow = $1
      ) served
      where a.slow = $1 and ${lease.isDue} order by served_at nulls first limit $2 for no key update of a skip locked
    ), leased as (
      update runfeed.alert_rules a set ${lease.take('$3')}
      from due where (a.workspace_id, a.name) = (due.workspace_id, due.name)
      returning a.workspace_id, a.name, rule, lease_token, firing, peers, ${ms('clock_timestamp()')} as now, ${ms('due.due_at')} as "dueAt",
        ${ms('clear_since')} as "clearSince", ${ms('watched_since')} as "watchedSince", ${ms('evaluated_at')} as "evaluatedAt",
        too_broad as "tooBroad", late, seen_seq as "seenSeq",
        coalesce((select head_seq from runfeed.logs where workspace_id = a.workspace_id), 0) as head,
        ${runRetentionSql('a.workspace_id')} as "retentionSeconds",
        ${ms('runfeed.oldest_staged_at(a.workspace_id)')} as "stagedAt",
        (select coalesce(json_agg(spans order by since), '[]') from (
          select ${ms('since')} as since, ${ms('until')} as until
          from (${uptimeFromSql(`now() - (rule ->> 'window_seconds')::float8 * interval '2 s'`)}) u
          order by u.since desc limit ${MAX_SPANS}
        ) spans) as uptime
    )
    select (select coalesce(json_agg(leased), '[]') from leased) as alerts, exists (select from runfeed.alert_rules) as "hasAlerts",
      (select ${ms('min(due_at) - now()')}::float8 from runfeed.alert_rules where slow = $1) as "waitMs"`;
  return queryOne(db, sql, [slow, batch, leaseSeconds]);
}

const LEASED = `workspace_id = $1 and name = $2 and ${lease.isHeld('$3')}`;

export async function moveToSlowQueue(db: Queryable, { workspace_id, name, lease_token }: Leased): Promise<void> {
  const sql = `update runfeed.alert_rules set slow = true, ${lease.release()} where ${LEASED}`;
  await db.query(sql, [workspace_id, name, lease_token]);
}

interface Next {
  slow: boolean;
  waitMs: number;
}

/** An alert that fired because it could not be judged fires again if its value then turns out to be past the threshold. */
export const hasChanged = (before: Carried, after: Carried): boolean =>
  before.firing !== after.firing || (after.firing && before.tooBroad && !after.tooBroad);

/** Ends the lease. A change of state commits with its event. Returns whether the lease was still this worker's. */
export async function saveVerdict(
  db: Queryable,
  alert: Leased,
  verdict: Verdict,
  { slow, waitMs }: Next,
  publicUrl: string | undefined,
): Promise<boolean> {
  const { firing, clearSince, value, note, window, tooBroad, late, seenSeq } = verdict;
  const update = `update runfeed.alert_rules set firing = $4, changed_at = case when firing = $4 then changed_at else now() end,
    clear_since = $5, value = $6, note = $7, evaluated_at = $8, slow = $9, ${lease.release('$10::float8 / 1000')},
    too_broad = $11, late = $12, seen_seq = $13`;
  const [clear, evaluated] = [clearSince, window.until].map((time) => time && new Date(time).toISOString());
  const state = [firing, clear, value, note, evaluated, slow, waitMs, tooBroad, JSON.stringify(late), seenSeq];
  const values = [alert.workspace_id, alert.name, alert.lease_token, ...state];
  if (!hasChanged(alert, verdict)) return (await db.query(`${update} where ${LEASED} returning 1`, values)).length > 0;
  const type = firing ? 'alert.fired' : 'alert.resolved';
  const about = tooBroad
    ? { reason: 'too_broad' as const, note: note ?? undefined }
    : { window: reachingBackTo(late, window) };
  const event = changeDraft(type, { by: RUNFEED_ITSELF, publicUrl }, { ...alert, value }, about);
  return Boolean(await audited(db, event, { sql: `${update} from head where ${LEASED} returning name`, values }));
}
