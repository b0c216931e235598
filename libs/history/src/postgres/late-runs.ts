import { Parameters, viewSql } from '#log';
import { queryOne, type Queryable } from '#postgres';
import type { LateAnswer, LateQuestion } from '../history.js';

export function readLateRuns(db: Queryable, question: LateQuestion): Promise<LateAnswer> {
  const { workspaceId, view, after, through, endedBefore, maxDelay } = question;
  const parameters = new Parameters();
  return queryOne(
    db,
    `select count(*), count(*) filter (where status = 'error') as errors,
       (extract(epoch from min(ended_at)) * 1000)::float8 as "firstEndedAt"
     from (
       select * from runfeed.runs where workspace_id = ${parameters.bind(workspaceId, 'text')} and ended_at is not null
         and seq > ${parameters.bind(after, 'bigint')} and seq <= ${parameters.bind(through, 'bigint')} offset 0
     ) arrived
     where ended_at < ${parameters.bind(new Date(endedBefore).toISOString(), 'timestamptz')}
       and ended_at >= updated_at - ${parameters.bind(`${maxDelay} ms`, 'interval')}
       and ${viewSql({ ...view, hidesAudit: false }, parameters)}`,
    parameters.values,
  );
}
