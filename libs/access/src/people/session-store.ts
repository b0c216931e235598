import { audited } from '#log';
import type { Queryable } from '#postgres';
import { auditDraft, type Principal } from '#protocol';
import type { Identity } from './person-store.js';

const OF_PERSON = '(workspace_id, key_name) = ($1, $2)';

/**
 * Returns false if the workspace is gone or the name was just taken. It deletes the person's expired sessions, and any secret
 * from before a revocation or from another role, which would otherwise gain the new one's rights.
 */
export async function startSession(
  db: Queryable,
  by: Principal,
  person: Identity,
  secretHash: string,
  seconds: number,
): Promise<boolean> {
  const { workspaceId, name, role, readOnly } = by;
  const event = auditDraft('session.started', by, workspaceId, { name, data: { role, read_only: readOnly } });
  const started = await audited(db, event, {
    sql: `insert into runfeed.keys as k
        (workspace_id, name, kind, role, read_only, version, issuer, sub, display_name, email, confirmed_at)
      select $1::text, $2::text, 'person', $3::text, $4::boolean, runfeed.next_key_version(), $7, $8, $9, $10, now() from head
      on conflict (workspace_id, name) do update
        set (role, read_only, version, revoked_at) = (excluded.role, excluded.read_only, excluded.version, null)
        where (k.issuer, k.sub) = (excluded.issuer, excluded.sub)
      returning 1`,
    values: [
      workspaceId,
      name,
      role,
      readOnly,
      secretHash,
      seconds,
      person.issuer,
      person.sub,
      person.displayName,
      person.email,
    ],
    steps: {
      // This step sees the key as it was before the statement.
      stale: `delete from runfeed.key_secrets where ${OF_PERSON} and exists (select from changed) and (
          valid_until < now() or not exists (select from runfeed.keys
            where (workspace_id, name, role, read_only) = ($1, $2, $3, $4) and revoked_at is null))
        returning 1`,
      session: `insert into runfeed.key_secrets (hash, workspace_id, key_name, valid_until)
        select $5, $1, $2, now() + make_interval(secs => $6) from changed returning 1`,
    },
  });
  return started !== undefined;
}

/** Ends one session. The person's tokens end too, so that no preview outlives a sign-out. */
export async function endSession(
  db: Queryable,
  person: Principal,
  secretHash: string,
  reason: 'signed_out' | 'replaced',
): Promise<void> {
  const { workspaceId, name } = person;
  const event = auditDraft('session.ended', person, workspaceId, { name, data: { reason } });
  await audited(db, event, {
    sql: `update runfeed.keys set version = runfeed.next_key_version() from head
      where (workspace_id, name) = ($1, $2) and kind = 'person'
        and exists (select from runfeed.key_secrets where hash = $3) returning 1`,
    values: [workspaceId, name, secretHash],
    steps: {
      secrets: `delete from runfeed.key_secrets
        where ${OF_PERSON} and (hash = $3 or token is not null) and exists (select from changed) returning 1`,
    },
  });
}
