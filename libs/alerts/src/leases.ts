// Hands each due alert to one worker. A result is saved only under its lease, so a worker that was overtaken, by another
// worker or by a change to the alert, writes nothing.
import { audited, MAX_SILENCE_MS } from '#log';
import { queryOne, type Queryable } from '#postgres';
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
  lease: string;
  now: number;
  head: number;
  dueAt: number;
  watchedSince: number;
  evaluatedAt: number | null;
  /** How many alerts its workspace has in this lane, with itself. */
  peers: number;
  /** The workspace's own retention of runs, if it has one. */
  keptSeconds: number | null;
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

export interface Lane {
  slow: boolean;
  batch: number;
  leaseMs: number;
}

interface Batch {
  alerts: Leased[];
  /** Until the lane's next alert is due. Null if it has none. */
  waitMs: number | null;
  hasAlerts: boolean;
}

const MAX_SPANS = 1000;

const ms = (time: string): string => `floor(extract(epoch from ${time}) * 1000)`;

/** Takes one alert from each of the workspaces that were served longest ago, however many each has due. */
export function leaseDue(db: Queryable, { slow, batch, leaseMs }: Lane): Promise<Batch> {
  const sql = `with firsts as (
      select distinct on (workspace_id) workspace_id, name from runfeed.alerts
      where slow = $1 and due_at <= now() order by workspace_id, due_at
    ), due as materialized (
      select a.workspace_id, a.name, a.due_at, peers from firsts join runfeed.alerts a using (workspace_id, name), lateral (
        select max(leased_at) as served_at, count(*) as peers from runfeed.alerts where workspace_id = firsts.workspace_id and slow = $1
      ) turns
      where a.slow = $1 and a.due_at <= now() order by served_at nulls first limit $2 for no key update of a skip locked
    ), leased as (
      update runfeed.alerts a set lease = gen_random_uuid(), leased_at = now(), due_at = now() + $3::int * interval '1 ms'
      from due where (a.workspace_id, a.name) = (due.workspace_id, due.name)
      returning a.workspace_id, a.name, rule, lease, firing, peers, ${ms('clock_timestamp()')} as now, ${ms('due.due_at')} as "dueAt",
        ${ms('clear_since')} as "clearSince", ${ms('watched_since')} as "watchedSince", ${ms('evaluated_at')} as "evaluatedAt",
        too_broad as "tooBroad", late, seen_seq as "seenSeq",
        coalesce((select head_seq from runfeed.heads where workspace_id = a.workspace_id), 0) as head,
        (select run_retention_seconds from runfeed.limits where workspace_id = a.workspace_id) as "keptSeconds",
        (select ${ms('staged_at')} from runfeed.staged where workspace_id = a.workspace_id order by id limit 1) as "stagedAt",
        (select coalesce(json_agg(spans order by since), '[]') from (
          select ${ms('since')} as since, ${ms('until')} as until from runfeed.uptime_spans u
          where u.until > now() - (2000 * (rule ->> 'window_seconds')::float8 + ${MAX_SILENCE_MS}) * interval '1 ms'
          order by u.since desc limit ${MAX_SPANS}
        ) spans) as uptime
    )
    select (select coalesce(json_agg(leased), '[]') from leased) as alerts, exists (select from runfeed.alerts) as "hasAlerts",
      (select ${ms('min(due_at) - now()')}::float8 from runfeed.alerts where slow = $1) as "waitMs"`;
  return queryOne(db, sql, [slow, batch, leaseMs]);
}

const LEASED = 'workspace_id = $1 and name = $2 and lease = $3';

export async function moveToSlowLane(db: Queryable, { workspace_id, name, lease }: Leased): Promise<void> {
  const sql = `update runfeed.alerts set slow = true, due_at = now(), lease = null where ${LEASED}`;
  await db.query(sql, [workspace_id, name, lease]);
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
  const update = `update runfeed.alerts set firing = $4, changed_at = case when firing = $4 then changed_at else now() end,
    clear_since = $5, value = $6, note = $7, evaluated_at = $8, slow = $9, due_at = now() + $10::float8 * interval '1 ms', lease = null,
    too_broad = $11, late = $12, seen_seq = $13`;
  const [clear, evaluated] = [clearSince, window.until].map((time) => time && new Date(time).toISOString());
  const state = [firing, clear, value, note, evaluated, slow, waitMs, tooBroad, JSON.stringify(late), seenSeq];
  const values = [alert.workspace_id, alert.name, alert.lease, ...state];
  if (!hasChanged(alert, verdict)) return (await db.query(`${update} where ${LEASED} returning 1`, values)).length > 0;
  const type = firing ? 'alert.fired' : 'alert.resolved';
  const about = tooBroad
    ? { reason: 'too_broad' as const, note: note ?? undefined }
    : { window: reachingBackTo(late, window) };
  const event = changeDraft(type, { by: RUNFEED_ITSELF, publicUrl }, { ...alert, value }, about);
  return Boolean(await audited(db, event, { sql: `${update} from head where ${LEASED} returning name`, values }));
}
