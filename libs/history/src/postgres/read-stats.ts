// Answers a question in one statement, and so from one snapshot. It adds up three things that share no run: the rollups
// for the middle of the window, the runs there that are not folded yet, and all runs at the window's two edges.
import { boundsSql, facetSql, Parameters, viewSql } from '#log';
import { queryOne, type Queryable } from '#postgres';
import { LABEL_PREFIX, type GroupField, type Summary, type TextFacet } from '#protocol';
import { NO_RUNS, type Answer, type Question } from '../history.js';
import { BUDGETS, candidatesOf, unfoldedSql, watermarksSql, type Candidates } from './candidates.js';
import { facetOf, planOf, type Plan } from './plan.js';

/** A question that no rollup can answer reads the runs of its window, or its candidates if those are fewer. */
interface Method {
  plan?: Plan;
  candidates?: Candidates;
}

/** These are the bins of `duration_bin`. */
const BINS = { growth: 1.035, zero: -32_768, none: 32_767 };

/** Returns the value that is equally near, in proportion, to both ends of a bin. */
function durationOf(bin: number | null): number | null {
  if (bin === null || bin === BINS.zero) return bin && 0;
  const middle = BINS.growth ** (bin - 1) * ((2 * BINS.growth) / (BINS.growth + 1));
  return Math.min(Number(middle.toPrecision(4)), Number.MAX_VALUE);
}

function keySql(field: GroupField, parameters: Parameters): string {
  const facet = facetOf(field);
  if (facet === 'workspace') return 'workspace_id';
  if (facet !== 'label') return facetSql(facet as TextFacet);
  return `runfeed.parse_json(labels) ->> ${parameters.bind(field.slice(LABEL_PREFIX.length), 'text')}`;
}

/** Selects `key`, `bucket`, `status`, `count`, `bins` and `counts`, in rows that are yet to be added up. */
function partsSql(question: Question, { plan, candidates }: Method, parameters: Parameters): string {
  const { workspaceId, view, since, until, bucket, groupBy } = question;
  const time = (ms: number): string => parameters.bind(new Date(ms).toISOString(), 'timestamptz');
  const key = `array[${groupBy.map((field) => `(${keySql(field, parameters)}) collate "C"`).join()}]::text[]`;
  const bucketOf = (column: string): string =>
    bucket
      ? `date_bin(${parameters.bind(`${bucket / 1000} s`, 'interval')}, ${column}, 'epoch')`
      : `'epoch'::timestamptz`;
  const shown = viewSql({ ...view, hidesAudit: false }, parameters);

  // The feed of all workspaces has no position yet for what is not stamped, so a stream from this head will bring it.
  const inScope =
    workspaceId === null
      ? `seq < coalesce(((select jsonb_object_agg(workspace_id, first) from (
          select workspace_id, min(first_seq) as first from runfeed.unstamped group by 1) firsts) ->> workspace_id)::bigint, seq + 1)`
      : `workspace_id = ${parameters.bind(workspaceId, 'text')}`;
  const within = (from: number, to: number): string => `ended_at >= ${time(from)} and ended_at < ${time(to)}`;
  const runs = (source: string, where: string): string =>
    `select ${key} as key, ${bucketOf('ended_at')} as bucket, status, runfeed.duration_bin(duration_ms) as bin
     from ${source} where ${where} and ${inScope} and ${shown}`;
  const summed = (selects: string[]): string =>
    `select key, bucket, status, count(*) as count, array[bin] as bins, array[count(*)::int] as counts
     from (${selects.join(' union all ')}) runs group by key, bucket, status, bin`;

  const [first, last] = [plan?.segments[0], plan?.segments.at(-1)];
  if (!plan || !first || !last) {
    const selects = [candidates?.indexed, candidates?.others].flatMap((select) => select?.(parameters) ?? []);
    const source = candidates
      ? `(select distinct on (tid) * from (${selects.join(' union all ')}) all_ways) run`
      : 'runfeed.runs';
    return summed([runs(source, within(since, until))]);
  }
  const unfolded = `(${unfoldedSql('scope')}) run`;
  return `select ${key} as key, ${bucketOf('start')} as bucket, status, count, bins, counts from rolled where ${shown} union all
    ${summed([
      runs('runfeed.runs', within(since, first.from)),
      runs('runfeed.runs', within(last.to, until)),
      runs(unfolded, within(first.from, last.to)),
    ])}`;
}

/** Defines `scope`, the workspaces with their watermarks, and `rolled`, the rollups of the plan. */
function rollupsSql({ workspaceId }: Question, { cube, segments }: Plan, parameters: Parameters): string {
  const times = (list: number[]): string =>
    parameters.bind(
      list.map((ms) => new Date(ms).toISOString()),
      'timestamptz[]',
    );
  const spans = parameters.bind(
    segments.map(({ span }) => span / 1000),
    'int[]',
  );
  const [froms, tos] = [times(segments.map(({ from }) => from)), times(segments.map(({ to }) => to))];
  return `scope as materialized (${watermarksSql(workspaceId, parameters)}), rolled as materialized (
      select r.* from scope, unnest(${spans}, ${froms}, ${tos}) segment (length, since, until), lateral (
        select * from runfeed.rollups
        where workspace_id = scope.id and cube = '${cube}' and span = length and start >= since and start < until offset 0
      ) r
      where scope.watermark is not null
    ),`;
}

interface Row {
  head: number;
  overflowed: boolean;
  section: 'total' | 'group' | 'bucket' | null;
  /** A group's rank, or a bucket's start. */
  place: number;
  key: (string | null)[];
  count: number;
  errors: number;
  cancelled: number;
  percentiles: (number | null)[] | null;
  /** A group's counts by the start of their bucket, if the question asks for them. */
  trend: Record<number, number> | null;
}

/** A percentile is the least duration that at least this share of the runs did not exceed. */
const PERCENTILES = [50, 95, 99].map((percent) => `min(bin) filter (where 100 * up_to >= ${percent} * total)`).join();

function statement(question: Question, method: Method): [sql: string, values: unknown[]] {
  const { plan } = method;
  const { workspaceId, bucket, groupBy, trend = false, limit } = question;
  const parameters = new Parameters();
  const hasGroups = groupBy.length > 0;
  const sql = `
    with ${plan ? rollupsSql(question, plan, parameters) : ''} parts as materialized (${partsSql(question, method, parameters)}),
    largest as materialized (
      select key, row_number() over (order by sum(count) desc, key) as place from parts where ${hasGroups} group by key
      order by place limit ${limit + 1}
    ), placed as materialized (
      select 'group' as section, coalesce(place, 0) as place, status, count, bins, counts from parts left join largest using (key)
      union all
      select 'bucket', (extract(epoch from bucket) * 1000)::bigint, status, count, bins, counts from parts where ${Boolean(bucket)}
    ), own_bins as materialized (
      select is_group, place, bin, sum(n) as n
      from (select section = 'group' as is_group, place, unnest(bins) as bin, unnest(counts) as n from placed) cells
      where bin <> ${BINS.none} group by is_group, place, bin
    ), all_bins as (
      select case when is_group then 'group' else 'bucket' end as section, place, bin, n from own_bins
      union all select 'total', 0, bin, sum(n)::bigint from own_bins where is_group group by bin
    ), durations as (
      select section, place, array[${PERCENTILES}] as percentiles from (
        select *, sum(n) over (partition by section, place order by bin) as up_to, sum(n) over (partition by section, place) as total
        from all_bins
      ) ranked group by section, place
    ), trends as (
      select key, jsonb_object_agg((extract(epoch from bucket) * 1000)::bigint, count) as trend
      from (select key, bucket, sum(count) as count from parts join largest using (key) where ${trend} group by key, bucket) cells
      group by key
    ), counted as (
      select section, place, sum(count)::bigint as count, coalesce(sum(count) filter (where status = 'error'), 0)::bigint as errors,
        coalesce(sum(count) filter (where status = 'cancelled'), 0)::bigint as cancelled
      from (select section, place, status, count from placed union all select 'total', 0, status, count from parts) each_part
      where (section, place) <> ('group', 0) group by section, place
    )
    select head, ${plan?.needsGroups ? 'exists (select from rolled where overflow)' : 'false'} as overflowed, summaries.*
    from (${boundsSql(workspaceId, parameters)}) bounds left join (
      select section, counted.place, key, count, errors, cancelled, percentiles, trend
      from counted left join durations using (section, place) left join largest on section = 'group' and largest.place = counted.place
        left join trends using (key)
    ) summaries on true
    order by place`;
  return [sql, parameters.values];
}

function summaryOf({ count, errors, cancelled, percentiles }: Row): Summary {
  const [p50_ms = null, p95_ms = null, p99_ms = null] = percentiles?.map(durationOf) ?? [];
  return { count, errors, cancelled, p50_ms, p95_ms, p99_ms };
}

/** Gives the way with the fewest runs to read, or nothing if that is the window. Each is counted only up to a growing budget. */
async function fewestCandidates(
  db: Queryable,
  { workspaceId, view, since, until }: Question,
): Promise<Candidates | undefined> {
  const ways = candidatesOf(workspaceId, view);
  if (ways.length === 0) return undefined;
  const parameters = new Parameters();
  const time = (ms: number): string => parameters.bind(new Date(ms).toISOString(), 'timestamptz');
  const window = `select from runfeed.runs where ended_at >= ${time(since)} and ended_at < ${time(until)}
    ${workspaceId === null ? '' : `and workspace_id = ${parameters.bind(workspaceId, 'text')}`} order by ended_at`;
  const selects = [window, ...ways.map(({ indexed }) => indexed(parameters))];
  // A candidate costs about ten times as much as a run of the window.
  const cases = BUDGETS.flatMap((budget) =>
    selects.map((select, way) => {
      const rows = way === 0 ? budget : budget / 10;
      return `when (select count(*) from (${select} limit ${rows}) first) < ${rows} then ${way}`;
    }),
  );
  const { way } = await queryOne<{ way: number }>(
    db,
    `select case ${cases.join(' ')} else 0 end as way`,
    parameters.values,
  );
  return ways[way - 1];
}

/** Returns `undefined` for an unknown workspace. */
export async function readStats(db: Queryable, question: Question): Promise<Answer | undefined> {
  const plan = planOf(question);
  let rows = plan && (await db.query<Row>(...statement(question, { plan })));
  if (!rows || rows[0]?.overflowed)
    rows = await db.query<Row>(...statement(question, { candidates: await fewestCandidates(db, question) }));
  if (!rows[0]) return undefined;
  const of = (wanted: Row['section']): Row[] => rows.filter(({ section }) => section === wanted);
  return {
    head: rows[0].head,
    total: of('total').map(summaryOf)[0] ?? NO_RUNS,
    groups: of('group').map((row) => ({ key: row.key, trend: row.trend, ...summaryOf(row) })),
    buckets: new Map(of('bucket').map((row) => [row.place, summaryOf(row)])),
  };
}
