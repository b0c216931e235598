// What other libs' statements may ask about a key. The arguments are SQL.
import { SYSTEM_WORKSPACE } from '#protocol';

/** The SQL equivalent of `actorOf`. */
export const actorSql = (workspaceId: string, name: string): string =>
  `case when ${workspaceId} = '${SYSTEM_WORKSPACE}' then '${SYSTEM_WORKSPACE}/' else '' end || ${name}`;

/** The key as a `Principal`, or null if it is revoked or expired, or may not read. */
export const readerSql = (workspaceId: string, name: string): string => `(
  select json_build_object('workspaceId', k.workspace_id, 'name', k.name, 'role', k.role, 'readOnly', k.read_only)
  from runfeed.keys k where (k.workspace_id, k.name) = (${workspaceId}, ${name})
    and k.revoked_at is null and coalesce(k.expires_at > now(), true) and coalesce('read' = any (k.scopes), true)
)`;

/** Why the key may not read, as one of `KEY_FAULTS`. It is meant for a key of which `readerSql` gives null. */
export const keyFaultSql = (workspaceId: string, name: string): string => `coalesce((
  select 'key_cannot_read' from runfeed.keys k where (k.workspace_id, k.name) = (${workspaceId}, ${name})
    and k.revoked_at is null and coalesce(k.expires_at > now(), true) and not 'read' = any (k.scopes)
), 'key_revoked')`;
