import { Injectable } from '@nestjs/common';
import { endSessions, hashSecret, KeyChecker, keyIdOf, KeyWatcher, newSecret } from '#access';
import { audited, HeadLocks } from '#log';
import { Database } from '#postgres';
import { auditDraft, SYSTEM_WORKSPACE } from '#protocol';
import { confirmPerson, nameIn, type PersonRow } from './person-store.js';
import type { Person } from './person.js';
import type { WorkspaceRole } from './roles.js';

const OF_PERSON = '(workspace_id, key_name) = ($1, $2)';

/** Each change raises the version of the person's key, which makes every pod check their requests and streams again. */
@Injectable()
export class Sessions {
  constructor(
    private readonly database: Database,
    private readonly headLocks: HeadLocks,
    private readonly checker: KeyChecker,
    private readonly watcher: KeyWatcher,
  ) {}

  /** Keeps those of the workspaces that exist, in the same order. */
  async existing(ids: string[]): Promise<string[]> {
    const found = await this.database
      .for(SYSTEM_WORKSPACE)
      .query<{ id: string }>('select id from runfeed.workspaces where id = any ($1) and deleted_at is null', [ids]);
    return ids.filter((id) => found.some((row) => row.id === id));
  }

  /** Confirms a person, and ends their sessions in every workspace where their role is no longer the one that they had. */
  async applyRoles(person: Person, roles: Map<string, WorkspaceRole>): Promise<PersonRow[]> {
    const rows = await confirmPerson(this.database.for(SYSTEM_WORKSPACE), person);
    for (const by of rows.filter(({ isRevoked }) => !isRevoked)) {
      const { workspaceId, name } = by;
      const next = roles.get(workspaceId);
      if (next?.role === by.role && next.readOnly === by.readOnly) continue;
      const reason = next ? 'role_changed' : 'access_removed';
      await endSessions(this.headLocks.for(workspaceId), { by, workspaceId, name }, { reason, next });
      this.watcher.announce({ keyIds: [keyIdOf(by)] });
    }
    return rows;
  }

  /**
   * Returns the new session's secret, or `undefined` if the workspace is gone or the name was just taken. It deletes the person's expired sessions,
   * and any secret from before a revocation or from another role, which would otherwise gain the new one's rights.
   */
  async start(person: Person, rows: PersonRow[], chosen: WorkspaceRole, seconds: number): Promise<string | undefined> {
    const { workspaceId, role, readOnly } = chosen;
    const name = await nameIn(this.database.for(SYSTEM_WORKSPACE), workspaceId, person, rows);
    const by = { workspaceId, name, role, readOnly };
    const secret = newSecret('rfs');
    const event = auditDraft('session.started', by, workspaceId, { name, data: { role, read_only: readOnly } });
    const started = await audited(this.headLocks.for(workspaceId), event, {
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
        hashSecret(secret),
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
    this.watcher.announce({ keyIds: [keyIdOf(by)] });
    return started && secret;
  }

  /** Ends one session, if it still holds. The person's tokens end too, so that no preview outlives a sign-out. */
  async end(secret: string, reason: 'signed_out' | 'replaced'): Promise<void> {
    const secretHash = hashSecret(secret);
    const person = (await this.checker.check({ secretHash }))?.principal;
    if (!person) return;
    const { workspaceId, name } = person;
    const event = auditDraft('session.ended', person, workspaceId, { name, data: { reason } });
    await audited(this.headLocks.for(workspaceId), event, {
      sql: `update runfeed.keys set version = runfeed.next_key_version() from head
        where (workspace_id, name) = ($1, $2) and kind = 'person'
          and exists (select from runfeed.key_secrets where hash = $3) returning 1`,
      values: [workspaceId, name, secretHash],
      steps: {
        secrets: `delete from runfeed.key_secrets
          where ${OF_PERSON} and (hash = $3 or token is not null) and exists (select from changed) returning 1`,
      },
    });
    this.watcher.announce({ keyIds: [keyIdOf(person)] });
  }
}
