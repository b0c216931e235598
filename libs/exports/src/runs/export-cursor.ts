// A scheduled export of runs follows the seqs of their final events, so a run that is recorded late is still ahead of it.
//
// A file is opened before it is written: its time, which gives its name, and its last seq are stored. It is closed, and the
// cursor moves, only once it is published. Whoever finds a file open writes the same runs under the same name, so no crash,
// unknown outcome or second worker can drop a run or put it in two files.
import { pendingJobsSql } from '#jobs';
import type { Queryable } from '#postgres';

/** It holds the runs that finished with the seqs `after < seq <= through`. */
export interface OpenFile {
  at: Date;
  after: number;
  through: number;
  /** The job that opened it. */
  run_id: string;
}

/** A run that waits for its seal may yet get measures, so a file ends before it. */
const LAST_SEQ = `least(
  (select head_seq from runfeed.logs where workspace_id = e.workspace_id),
  (select min(seq) - 1 from (${pendingJobsSql('seal_run', 'e.workspace_id')}) job, runfeed.find_run(job.id) where seq > e.exported_seq))`;

/**
 * Gives the file that is open, or else opens one. A name has whole seconds, so each file is at least a second later than the
 * last. It gives `undefined` if the export is gone.
 */
export async function openFile(
  db: Queryable,
  exportId: string,
  runId: string,
  at: Date,
): Promise<OpenFile | undefined> {
  const [file] = await db.query<OpenFile>(
    `update runfeed.exports e set file_through = coalesce(file_through, greatest(exported_seq, ${LAST_SEQ})),
       file_run_id = coalesce(file_run_id, $2),
       file_at = case when file_through is not null then file_at
         else greatest(date_trunc('second', $3::timestamptz), file_at + interval '1 s') end
     where id = $1 returning file_at as at, exported_seq as after, file_through as through, file_run_id as run_id`,
    [exportId, runId, at],
  );
  return file;
}

export async function isOpen(db: Queryable, exportId: string, { at }: OpenFile): Promise<boolean> {
  const sql = 'select from runfeed.exports where id = $1 and file_at = $2 and file_through is not null';
  return (await db.query(sql, [exportId, at])).length > 0;
}

export async function closeFile(db: Queryable, exportId: string, { at }: OpenFile): Promise<void> {
  await db.query(
    `update runfeed.exports set exported_seq = file_through, file_through = null, file_run_id = null
     where id = $1 and file_at = $2 and file_through is not null`,
    [exportId, at],
  );
}
