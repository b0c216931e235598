// A person who signs in to the console is a row of `keys`, and each of their sessions is one of its secrets.
import type { Edit } from '#log';
import type { Queryable, SubjectErasure } from '#postgres';
import { fields, type Principal } from '#protocol';

/** No key of a user can begin with this, as it holds a colon. */
export const PERSON_PREFIX = 'sso:';

export const isPerson = (name: string): boolean =>
  name.startsWith(PERSON_PREFIX) && fields.name.safeParse(name).success;

interface Ending {
  reason: 'revoked' | 'role_changed' | 'access_removed' | 'lapsed';
  next?: Pick<Principal, 'role' | 'readOnly'>;
  /** An SQL condition on the person's row. If it is false, nothing ends. */
  when?: string;
}

/**
 * Ends all of a person's sessions and tokens in a workspace. Without a `next`
 * role, the person also counts as revoked until they sign in again, which stops their webhooks and exports.
 *
 * The event is not `key.revoked`, because no later stream of the same name could replay past that.
 */
export async function endSessions(edit: Edit, { reason, next, when = 'true' }: Ending): Promise<void> {
  await edit.commit({
    type: 'session.ended',
    data: { reason },
    sql: `update runfeed.keys set version = runfeed.next_key_version(), role = coalesce($3::text, role),
        read_only = coalesce($4, read_only), revoked_at = case when $3::text is null then now() end, lapses_at = null
      from head where (workspace_id, name) = ($1, $2) and kind = 'person' and revoked_at is null and ${when} returning 1`,
    values: [edit.workspaceId, edit.name, next?.role, next?.readOnly],
    steps: {
      secrets: `delete from runfeed.key_secrets
        where (workspace_id, key_name) = ($1, $2) and exists (select from changed) returning 1`,
    },
  });
}

/** The row stays, so that its name is never given to another person. */
export async function erasePerson(db: Queryable, workspaceId: string, { subject }: SubjectErasure): Promise<void> {
  const sql = `update runfeed.keys set display_name = null, email = null
    where (workspace_id, name) = ($1, $2) and kind = 'person'`;
  await db.query(sql, [workspaceId, subject]);
}

/** A kind of thing that goes on working in a key's name. The feature that owns its table describes it. */
export interface Holding {
  /** Selects the `workspace_id` of each one that a key holds. The arguments are SQL. */
  heldBy: (keyWorkspaceId: string, keyName: string) => string;
  /** A step of `audited`, which gives those in the workspace `$1` from the key `$2`/`$3` to the key `$2`/`$4`. */
  handOver: string;
}
