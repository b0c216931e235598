import type { Edit } from '#log';
import { etagSql, type Queryable } from '#postgres';
import { actorOf, EVERYONE, LIMITS, type Param, type VersionAccess } from '#protocol';
import type { SavedColumns } from './policy/columns.js';

export interface QueryDefinition extends SavedColumns {
  connection: string;
  sql: string;
  description: string | null;
  params: Record<string, Param>;
  keys: string[];
  mask: string[];
  timeout_seconds: number;
  max_rows: number | null;
}

export interface NewVersion extends QueryDefinition {
  /** The columns that it takes out of the mask, for its audit event. */
  unmasked: string[];
}

/** The parts of the latest version that also bear on the older ones. */
export type LatestVersion = Pick<QueryDefinition, 'sql' | 'params' | 'columns' | 'origins' | 'mask'>;

export interface QueryVersion extends QueryDefinition {
  workspace_id: string;
  name: string;
  version: number;
  created_by: string;
  created_at: Date;
  access: VersionAccess;
  etag: string;
  /** Null if this is the latest version. */
  latest: LatestVersion | null;
  /** With its URL encrypted. Null if the connection has been deleted. */
  source: { id: string; url: string } | null;
}

/** Selects the query with this `name`, or those `after` a name, in order. */
export interface NameWindow {
  workspaceId: string;
  name?: string;
  after?: string;
  limit: number;
}

export interface QuerySelection extends NameWindow {
  /** If absent, the latest version is read. */
  version?: number;
  /** Only what is listed for this member, both by the version asked for and by the latest. */
  member?: string;
  withoutRetired?: boolean;
}

export interface VersionWindow {
  workspaceId: string;
  name: string;
  before?: number;
  limit: number;
}

/** A version changes only in its access. Its time counts too, as its number can come again after PostgreSQL has lost commits. */
const ETAG = etagSql('v.version, extract(epoch from v.created_at), v.access');

/** A query for the ETag of one version of the query `$2` in the workspace `$1`, which is the latest by default. */
export const versionEtagSql = (version?: number): string => `select ${ETAG} from runfeed.saved_queries t
  join runfeed.query_versions v using (workspace_id, name) where (workspace_id, name) = ($1, $2) and v.version = ${version ?? 't.version'}`;

/** The condition that no latest version uses the connection `$2` of the workspace `$1`. */
export const NO_QUERY_USES_CONNECTION = `not exists (
  select from runfeed.saved_queries join runfeed.query_versions using (workspace_id, name, version)
  where workspace_id = $1 and connection = $2)`;

/** Selects the versions `v` of the queries `t`. It ends in a condition, to which more can be added. */
const VERSIONS = `select v.*, ${ETAG} as etag, (
    select json_build_object('id', id, 'url', url) from runfeed.connections c
    where (c.workspace_id, c.name) = (v.workspace_id, v.connection)
  ) as source, case when v.version < t.version then
    json_build_object('sql', latest.sql, 'params', latest.params, 'columns', latest.columns,
      'origins', latest.origins, 'mask', latest.mask)
  end as latest
  from runfeed.saved_queries t join runfeed.query_versions latest using (workspace_id, name, version)
  join runfeed.query_versions v on (v.workspace_id, v.name) = (t.workspace_id, t.name)
  where v.version >= t.first_version`;

export function readQueries(db: Queryable, selection: QuerySelection): Promise<QueryVersion[]> {
  const { workspaceId, name, after = '', limit, version, member, withoutRetired = false } = selection;
  return db.query(
    `${VERSIONS} and v.version = coalesce($5, t.version) and ($6::text[] is null or (v.keys && $6 and latest.keys && $6))
       and not ($7 and v.access = 'retired')
       and t.workspace_id = $1 and ($2::text is null or t.name = $2) and t.name > $3 order by t.name limit $4`,
    [workspaceId, name, after, limit, version, member === undefined ? null : [member, EVERYONE], withoutRetired],
  );
}

/** Reads one query's versions, newest first. */
export function readVersions(
  db: Queryable,
  { workspaceId, name, before, limit }: VersionWindow,
): Promise<QueryVersion[]> {
  return db.query(
    `${VERSIONS} and (t.workspace_id, t.name) = ($1, $2) and v.version < coalesce($3, t.version + 1)
     order by v.version desc limit $4`,
    [workspaceId, name, before, limit],
  );
}

/** Returns the new version, or `undefined` if the workspace has no room for another query. */
export async function saveQuery(edit: Edit, query: NewVersion) {
  const { by, workspaceId, name } = edit;
  const { connection, sql, description, params, keys, mask, columns, origins, timeout_seconds, max_rows, unmasked } =
    query;
  const counted = `insert into runfeed.saved_queries as t (workspace_id, name) select $1::text, $2::text from head where (
      select count(*) from runfeed.saved_queries where workspace_id = $1 and name <> $2 and version >= first_version
    ) < ${LIMITS.queriesPerWorkspace}
    on conflict (workspace_id, name) do update set version = t.version + 1 returning version`;
  const stored = `insert into runfeed.query_versions (workspace_id, name, version, connection, sql, description, params,
      keys, mask, columns, timeout_seconds, max_rows, created_by, origins)
    select $1, $2, version, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13 from changed returning 1`;
  const fields = [connection, sql, description, JSON.stringify(params), keys, mask, columns, timeout_seconds, max_rows];
  const values = [workspaceId, name, ...fields, actorOf(by), JSON.stringify(origins)];
  return (
    await edit.commit<{ version: number }>({ sql: counted, values, steps: { stored }, data: { connection, unmasked } })
  )?.version;
}

export async function saveOrigins(db: Queryable, { workspace_id, name, version, origins }: QueryVersion) {
  const sql = 'update runfeed.query_versions set origins = $4 where (workspace_id, name, version) = ($1, $2, $3)';
  await db.query(sql, [workspace_id, name, version, JSON.stringify(origins)]);
}

export function setAccess(edit: Edit, version: number, access: VersionAccess) {
  const sql = `update runfeed.query_versions set access = $4 from head
    where (workspace_id, name, version) = ($1, $2, $3) and access <> $4 returning version`;
  return edit.commit({ sql, values: [edit.workspaceId, edit.name, version, access], data: { version, access } });
}

/** Returns `undefined` if an export uses the query. */
export function deleteQuery(edit: Edit) {
  const sql = `update runfeed.saved_queries t set first_version = version + 1 from head
    where (workspace_id, name) = ($1, $2)
      and not runfeed.is_exported(t.workspace_id, t.name)
    returning version`;
  const versions = 'delete from runfeed.query_versions using changed where (workspace_id, name) = ($1, $2) returning 1';
  return edit.commit({ sql, values: [edit.workspaceId, edit.name], steps: { versions } });
}
