// A person lapses if their provider has not confirmed them for a while.
import { audited, Edit } from '#log';
import type { Queryable } from '#postgres';
import { auditDraft, RUNFEED_ITSELF, type Lapse, type Role } from '#protocol';
import { endSessions } from './people.js';

export interface AbsentPerson extends Pick<Lapse, 'display_name' | 'email'> {
  workspace_id: string;
  name: string;
  role: Role;
  confirmed_at: Date;
}

/** Selects each `AbsentPerson` who was last confirmed before this time, with their `lapses_at`. The argument is SQL. */
export const absentPeopleSql = (since: string): string => `
  select workspace_id, name, role, display_name, email, confirmed_at, lapses_at from runfeed.keys
  where kind = 'person' and revoked_at is null and confirmed_at < ${since}`;

/** A sign-in since the row was read makes this false. */
const isStillAbsent = ({ confirmed_at }: AbsentPerson): string =>
  `confirmed_at < to_timestamp(${(confirmed_at.getTime() + 1) / 1000})`;

/** Sets the time of the lapse and writes the event that tells of it. It returns false if that is done, or no longer due. */
export async function announceLapse(db: Queryable, person: AbsentPerson, data: Lapse): Promise<boolean> {
  const { workspace_id, name, role } = person;
  const about = { name, data, visible_to: role === 'member' ? [name] : [] };
  const told = await audited(db, auditDraft('person.lapsing', RUNFEED_ITSELF, workspace_id, about), {
    sql: `update runfeed.keys set lapses_at = $3 from head
      where (workspace_id, name) = ($1, $2) and revoked_at is null and lapses_at is null and ${isStillAbsent(person)} returning 1`,
    values: [workspace_id, name, data.lapses_at],
  });
  return told !== undefined;
}

export async function lapsePerson(db: Queryable, person: AbsentPerson): Promise<void> {
  const change = { by: RUNFEED_ITSELF, workspaceId: person.workspace_id, name: person.name };
  await endSessions(new Edit(db, change, 'session.ended'), { reason: 'lapsed', when: isStillAbsent(person) });
}

export async function forgetLapse(db: Queryable, workspaceId: string, name: string): Promise<void> {
  await db.query('update runfeed.keys set lapses_at = null where (workspace_id, name) = ($1, $2)', [workspaceId, name]);
}
