import { audited } from '#log';
import { deleteSome, type Queryable } from '#postgres';
import { auditDraft, LIMITS, newId, type Grant, type IssuerSettings } from '#protocol';
import { jwtHolds, signOutsOf } from '../key-checker.js';
import type { KeyChange } from '../keys.js';

export interface IssuerRow {
  workspace_id: string;
  name: string;
  /** It is new after each change, which ends every JWT that was accepted before. */
  revision: string;
  settings: IssuerSettings;
  last_used_at: Date | null;
}

/** No key of a user can have this name, as it holds a colon. */
export const keyNameOf = (issuer: string): string => `issuer:${issuer}`;

export function readIssuers(db: Queryable, workspaceIds: string[]): Promise<IssuerRow[]> {
  return db.query(
    `select *, (select used_at from runfeed.keys k where (k.workspace_id, k.name) = (i.workspace_id, '${keyNameOf('')}' || i.name))
       as last_used_at
     from runfeed.issuers i where workspace_id = any ($1) order by name`,
    [workspaceIds],
  );
}

/** Changes nothing if the settings are the same, or if the workspace has no room. */
export async function saveIssuer(
  db: Queryable,
  { by, workspaceId, name }: KeyChange,
  settings: IssuerSettings,
): Promise<void> {
  const { jwks: _jwks, jwks_url: _url, ...data } = settings;
  await audited(db, auditDraft('issuer.saved', by, workspaceId, { name, data }), {
    sql: `insert into runfeed.issuers as i (workspace_id, name, revision, settings) select $1::text, $2::text, $3, $4 from head
      where (select count(*) from runfeed.issuers where workspace_id = $1 and name <> $2) < ${LIMITS.issuersPerWorkspace}
      on conflict (workspace_id, name) do update set revision = excluded.revision, settings = excluded.settings
        where i.settings::text <> excluded.settings::text
      returning 1`,
    values: [workspaceId, name, newId(), JSON.stringify(settings), keyNameOf(name)],
    steps: {
      key: `insert into runfeed.keys (workspace_id, name, kind, role, read_only, version)
        select $1, $5, 'issuer', 'admin', false, runfeed.next_key_version() from changed
        on conflict (workspace_id, name) do update set version = excluded.version returning 1`,
    },
  });
}

export function deleteIssuer(db: Queryable, { by, workspaceId, name }: KeyChange): Promise<object | undefined> {
  return audited(db, auditDraft('issuer.deleted', by, workspaceId, { name }), {
    sql: 'delete from runfeed.issuers using head where (workspace_id, name) = ($1, $2) returning 1',
    values: [workspaceId, name, keyNameOf(name)],
    steps: {
      key: `update runfeed.keys set version = runfeed.next_key_version()
        where (workspace_id, name) = ($1, $3) and exists (select from changed) returning 1`,
    },
  });
}

/** Stores a verified JWT as a token of its issuer's key, and says whether it holds. From then on any pod finds it by its hash. */
export async function storeJwt(
  db: Queryable,
  issuer: IssuerRow,
  hash: string,
  grant: Grant,
  expiry: Date,
): Promise<boolean> {
  const stored = await db.query(
    `insert into runfeed.key_secrets (hash, workspace_id, key_name, token, valid_until)
     select $1, $2, $3, $4::jsonb, $5 where ${jwtHolds('$4::jsonb')}
     on conflict (hash) do update set (key_name, token, valid_until) = (excluded.key_name, excluded.token, excluded.valid_until)
     returning 1`,
    [hash, issuer.workspace_id, keyNameOf(issuer.name), JSON.stringify(grant), expiry],
  );
  return stored.length > 0;
}

/** Gives the time of the sign-out that has ended this JWT, if one has. */
export async function readSignOut(db: Queryable, grant: Grant): Promise<Date | undefined> {
  const sql = `select jwts_until from ${signOutsOf('$1::jsonb')} order by jwts_until desc limit 1`;
  return (await db.query<{ jwts_until: Date }>(sql, [JSON.stringify(grant)]))[0]?.jwts_until;
}

/** No JWT is accepted for longer than this after it was made, so a sign-out need not be kept for longer. */
export const MAX_JWT_DAYS = 30;

export function expireSignOuts(db: Queryable, limit: number): Promise<number> {
  return deleteSome(db, 'sign_outs', `signed_out_at < now() - interval '${MAX_JWT_DAYS + 1} days' limit $1`, [limit]);
}
