import { Injectable } from '@nestjs/common';
import { confirmPerson, endSession, endSessions, hashSecret, KeyChecker, keyIdOf, KeyWatcher } from '#access';
import { nameIn, newSecret, startSession, type PersonRow } from '#access';
import { Edit, HeadLocks } from '#log';
import { Database } from '#postgres';
import { SYSTEM_WORKSPACE } from '#protocol';
import type { Person } from './person.js';
import type { WorkspaceRole } from './roles.js';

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
      .query<{ id: string }>('select workspace_id as id from runfeed.logs where workspace_id = any ($1)', [ids]);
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
      const edit = new Edit(this.headLocks.for(workspaceId), { by, workspaceId, name }, 'session.ended');
      await endSessions(edit, { reason, next });
      this.watcher.announce({ keyIds: [keyIdOf(by)] });
    }
    return rows;
  }

  /** Returns the new session's secret, or `undefined` if the workspace is gone or the name was just taken. */
  async start(person: Person, rows: PersonRow[], chosen: WorkspaceRole, seconds: number): Promise<string | undefined> {
    const { workspaceId, role, readOnly } = chosen;
    const name = await nameIn(this.database.for(SYSTEM_WORKSPACE), workspaceId, person, rows);
    const by = { workspaceId, name, role, readOnly };
    const secret = newSecret('rfs');
    const started = await startSession(this.headLocks.for(workspaceId), by, person, hashSecret(secret), seconds);
    this.watcher.announce({ keyIds: [keyIdOf(by)] });
    return started ? secret : undefined;
  }

  /** Ends one session, if it still holds. */
  async end(secret: string, reason: 'signed_out' | 'replaced'): Promise<void> {
    const secretHash = hashSecret(secret);
    const person = (await this.checker.check({ secretHash }))?.principal;
    if (!person) return;
    await endSession(this.headLocks.for(person.workspaceId), person, secretHash, reason);
    this.watcher.announce({ keyIds: [keyIdOf(person)] });
  }
}
