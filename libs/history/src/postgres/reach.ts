import { boundsSql, isSharedSql, Parameters, viewSql } from '#log';
import type { Queryable } from '#postgres';
import { namesSubjects, type View } from '#protocol';
import type { Reach } from '../history.js';
import { allCandidatesSql, byTerms } from './candidates.js';

/** Counts the runs that name any of these subjects, running ones too. It gives `undefined` for an unknown workspace. */
export async function readReach(db: Queryable, workspaceId: string, subjects: string[]): Promise<Reach | undefined> {
  const parameters = new Parameters();
  const view: View = { subjects: null, conditions: [namesSubjects(subjects)], hidesAudit: false };
  const [reach] = await db.query<Reach>(
    `select counted.* from (${boundsSql(workspaceId, parameters)}) bounds, (
       select count(*) as runs, count(*) filter (where ${isSharedSql(parameters.bind(subjects, 'text[]'))}) as shared_runs
       from (${allCandidatesSql(byTerms(workspaceId, view), parameters)}) run
       where workspace_id = ${parameters.bind(workspaceId, 'text')} and ${viewSql(view, parameters)}
     ) counted`,
    parameters.values,
  );
  return reach;
}
