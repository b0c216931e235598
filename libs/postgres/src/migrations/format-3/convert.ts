// Fills the columns of format 3 from the envelopes of formats 1 and 2. It names its own columns, so that it works in every
// later release. Each batch commits with its position, so it can be cut off anywhere.
import { FIELDS } from '#protocol';
import { queryOne, type Queryable } from '../../queryable.js';
import type { ReportProgress } from '../migration.js';

const BATCH = { rows: 2000, bytes: 8 * 1024 * 1024 };

interface OldEnvelope {
  id: string;
  ts: string;
  traceparent?: string;
  timeout_seconds?: number;
  labels?: object;
  progress?: object;
  cancel_reason?: string;
  entry?: {
    status: string;
    duration_ms?: number;
    error?: string;
    code?: string;
    started_at?: string;
    ended_at?: string;
  };
}

function endOf({ entry, timeout_seconds, ts }: OldEnvelope): string | undefined {
  if (!entry || entry.status === 'running') return undefined;
  const { started_at, duration_ms, ended_at } = entry;
  let end = Infinity;
  if (ended_at) end = Date.parse(ended_at);
  else if (timeout_seconds === undefined && started_at && duration_ms !== undefined)
    end = Date.parse(started_at) + Math.floor(duration_ms);
  return end < Date.parse(ts) ? new Date(end).toISOString() : ts;
}

const COPIED = `run_id, event_id, seq, updated_at, started_at, ended_at, given_started_at, given_ended_at, cancel_requested_at,
  duration_ms, timeout_seconds, version, attempt, rows, parent_run_id, trace_id, bytes, workspace_id, type, status, name, query,
  thread_id, visible_to, key_name, actor, started_by, source, kind, connection_name, code, cause, traceparent, labels, error,
  progress, cancel_reason, error_line, search_text`;

const COLUMNS = COPIED.split(/,\s+/);

/** Gives every column of `runs`, as JSON. Those of `events` are among them. */
function columnsOf(envelope: string): string {
  const old = JSON.parse(envelope) as OldEnvelope;
  const { entry, ts } = old;
  return JSON.stringify(
    Object.assign(old, entry, {
      event_id: old.id,
      updated_at: ts,
      started_at: entry?.started_at ?? ts,
      ended_at: endOf(old),
      given_started_at: entry?.started_at,
      given_ended_at: entry?.ended_at,
      bytes: Buffer.byteLength(envelope),
      trace_id: old.traceparent?.slice(3, 35),
      cause: FIELDS.cause.derive(old, entry),
      error_line: FIELDS.error_line.derive(old, entry),
      search_text: FIELDS.search_text.derive(old, entry),
      labels: JSON.stringify(old.labels),
      error: JSON.stringify(entry?.error),
      progress: JSON.stringify(old.progress),
      cancel_reason: JSON.stringify(old.cancel_reason),
    }),
    COLUMNS,
  );
}

interface Conversion {
  /** Its row in the table `conversion`, and the table that it reads. */
  name: 'runs' | 'events';
  /** The columns by which it goes through that table. */
  key: string;
  /** The part of the envelope that it needs, or null for a row that stays as it is. */
  envelope: string;
  /** Stores the rows of the table `given`. */
  store: string;
}

/** Reading `runs` also reads the tables that inherit from it, so history that format 2 had half converted is whole. */
const RUNS: Conversion = {
  name: 'runs',
  key: 'run_id',
  envelope: 'envelope',
  store: `insert into runfeed.new_runs (start_seq, ${COPIED})
    select case when timeout_seconds is not null then
      (select nullif(first_seq, given.seq) from runfeed.long_runs where run_id = given.run_id) end, ${COPIED}
    from given`,
};

const FILLED = [
  'duration_ms',
  'trace_id',
  'parent_run_id',
  'code',
  'cause',
  'started_by',
  'labels',
  'error_line',
  'search_text',
];

/** Any event but a run's ends in its `data`, which may be large. */
const EVENTS: Conversion = {
  name: 'events',
  key: 'workspace_id, seq',
  envelope: `case when status is not null then envelope else (
    select case when head <> envelope then head || '}' else head end from split_part(envelope, ',"data":', 1) head
    where strpos(head, ',"traceparent":"') > 0 or strpos(head, ',"started_by":"') > 0) end`,
  store: `update runfeed.events e set ${FILLED.map((column) => `${column} = given.${column}`).join()}
    from given, lateral (select ctid from runfeed.events where (workspace_id, seq) = (given.workspace_id, given.seq) offset 0) found
    where e.ctid = found.ctid`,
};

interface Position {
  run_id: string;
  workspace_id: string;
  seq: number;
}

async function convert(db: Queryable, { name, key, envelope, store }: Conversion, report: ReportProgress) {
  const { total } = await queryOne<{ total: number }>(
    db,
    `select sum(greatest(reltuples, 0))::bigint as total from pg_class
     where relnamespace = 'runfeed'::regnamespace and relkind = 'r' and relname ~ $1`,
    [name === 'runs' ? '^(kept_)?runs(_[0-9]+)?$' : '^events$'],
  );
  for (;;) {
    const rows = await db.query<Position & { envelope: string | null }>(
      `select run_id, workspace_id, seq, ${envelope} as envelope from (
         select *, sum(octet_length(envelope)) over (order by ${key}) - octet_length(envelope) as bytes_before from (
           select * from runfeed.${name} where (${key}) > (select ${key} from runfeed.conversion where name = $1)
           order by ${key} limit ${BATCH.rows}
         ) next
       ) sized where bytes_before < ${BATCH.bytes} order by ${key}`,
      [name],
    );
    const last = rows.at(-1);
    if (!last) return;
    const given = rows.flatMap((row) => (row.envelope === null ? [] : columnsOf(row.envelope)));
    const { done } = await queryOne<{ done: number }>(
      db,
      `with given as (select * from json_populate_recordset(null::runfeed.new_runs, $1)), stored as (${store})
       update runfeed.conversion set done = done + $2, run_id = coalesce($3, run_id), workspace_id = $4, seq = $5
       where name = $6 returning done`,
      [`[${given.join()}]`, rows.length, last.run_id, last.workspace_id, last.seq, name],
    );
    report(`Converting ${name}`, done, total);
  }
}

/** The two run side by side, so that Node and PostgreSQL are both kept busy. */
export async function convertRunsAndEvents(db: Queryable, report: ReportProgress): Promise<void> {
  await Promise.all([RUNS, EVENTS].map((conversion) => convert(db, conversion, report)));
}
