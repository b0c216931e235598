import { Inject, Injectable } from '@nestjs/common';
import { Database, deleteSome, type Queryable } from '#postgres';
import { counter, histogram, SETTINGS, Sweeps, type Settings } from '#runtime';

const POLL_MS = 2000;

/**
 * Each fold rewrites the rows of its groups, so a workspace waits for a full batch or for this long. Statistics are exact
 * all the same, because they read what is not folded yet from the runs.
 */
const WAIT_SECONDS = 15;
const RUNS_PER_FOLD = 20_000;
const WORKSPACES_PER_FOLD = 100;

const BUCKETS_MS = [10, 50, 100, 250, 500, 1000, 2500, 10_000, 60_000, 600_000];

/** Workspaces beyond the limit share this label. No workspace can have this id. */
const OTHERS = '_other';

interface Folded {
  workspace: string;
  outcome: string;
  runs: number;
  mean_ms: number | null;
}

export function foldRuns(db: Queryable, workspaces: string[]): Promise<Folded[]> {
  const bounds = BUCKETS_MS.map((ms) => -ms).reverse();
  return db.query('select * from runfeed.fold_runs($1, $2, $3)', [workspaces, RUNS_PER_FOLD, bounds]);
}

/** Chooses the workspaces that have waited longest, with about one batch of events among them. */
function readDue(db: Queryable): Promise<{ workspace_id: string; waiting: number }[]> {
  return db.query(
    `select workspace_id, waiting from (
       select workspace_id, waiting, sum(waiting) over (order by folded_at, workspace_id) - waiting as before from (
         select workspace_id, coalesce(folded_at, '-infinity') as folded_at,
           case when head_seq - coalesce(seq, 0) < ${RUNS_PER_FOLD} then head_seq - coalesce(seq, 0) else (
             select least(greatest(runfeed.count_events(coalesce(seq, floor_seq), head_seq, gaps), 1), ${RUNS_PER_FOLD})
             from runfeed.workspaces where id = workspace_id
           ) end as waiting
         from runfeed.heads left join runfeed.rollup_cursors using (workspace_id)
       ) cursors
       where waiting = ${RUNS_PER_FOLD} or (waiting > 0 and folded_at < now() - interval '${WAIT_SECONDS} s')
     ) due where before < ${RUNS_PER_FOLD} order by before limit ${WORKSPACES_PER_FOLD}`,
  );
}

/** Statistics ignore the rollups of a dropped partition from the moment of its drop. This deletes them, then its record. */
export async function expireRollups(db: Queryable, limit: number): Promise<number> {
  const dropped = 'home = any (array(select id from runfeed.run_partitions where dropped)) limit $1';
  const count = await deleteSome(db, 'rollups', dropped, [limit]);
  await db.query(
    'delete from runfeed.run_partitions p where dropped and not exists (select from runfeed.rollups where home = p.id offset 0)',
  );
  return count;
}

/** Folds finished runs into the rollups, off the write path, and counts them for Prometheus on the way. */
@Injectable()
export class Rollups {
  private readonly runs = counter('runs_total', 'Runs that have finished.', 'workspace', 'status');
  private readonly seconds = histogram(
    'run_duration_seconds',
    'How long the finished runs took that have a duration.',
    BUCKETS_MS.map((ms) => ms / 1000),
    'workspace',
    'status',
  );
  private readonly labelled = new Set<string>();

  constructor(
    private readonly database: Database,
    @Inject(SETTINGS) private readonly settings: Settings,
    sweeps: Sweeps,
  ) {
    sweeps.add('Folding runs into the rollups', () => this.fold());
  }

  private async fold(): Promise<number> {
    const due = await readDue(this.database.main);
    if (due.length === 0) return POLL_MS;
    const folded = await foldRuns(
      this.database.main,
      due.map((each) => each.workspace_id),
    );
    for (const each of folded) this.report(each);
    const isBehind = due.some(({ waiting }) => waiting === RUNS_PER_FOLD);
    return isBehind && folded.length > 0 ? 0 : POLL_MS;
  }

  private report({ workspace, outcome: status, runs, mean_ms }: Folded): void {
    if (this.labelled.size < this.settings.RUNFEED_METRICS_WORKSPACES) this.labelled.add(workspace);
    const labels = { workspace: this.labelled.has(workspace) ? workspace : OTHERS, status };
    this.runs.inc(labels, runs);
    if (mean_ms === null) return;
    // These runs share a bucket, so their mean gives the same counts and sum as their own durations would.
    for (let run = 0; run < runs; run++) this.seconds.observe(labels, mean_ms / 1000);
  }
}
