// A person is their issuer and `sub`. In each of their workspaces they are a row of `keys`, whose name never changes.
import { hash } from 'node:crypto';
import type { Queryable } from '#postgres';
import type { Principal, Role } from '#protocol';
import { isPerson, PERSON_PREFIX } from './people.js';

/** Someone whom the provider has just confirmed. */
export interface Identity {
  issuer: string;
  sub: string;
  verifiedEmail?: string;
  /** These two are only shown. Nothing is decided by them. */
  displayName?: string;
  email?: string;
}

export type PersonRow = Principal & { isRevoked: boolean };

/** The names that a person may get, best first. An address that is not verified could be anyone's. */
function namesFor({ verifiedEmail, sub }: Identity): string[] {
  return [verifiedEmail, sub].flatMap((part) => (part && isPerson(PERSON_PREFIX + part) ? PERSON_PREFIX + part : []));
}

/**
 * Notes that the provider has just confirmed the person, and gives their rows, with those in use first. A row that has no
 * `sub` yet becomes theirs if it has one of their names.
 */
export function confirmPerson(db: Queryable, person: Identity): Promise<PersonRow[]> {
  return db.query(
    `with confirmed as (
       update runfeed.keys set (issuer, sub, display_name, email, confirmed_at, lapses_at) = ($1, $2, $3, $4, now(), null)
       where kind = 'person' and ((sub = $2 and issuer = $1) or (sub is null and name = any ($5))) returning *
     )
     select workspace_id as "workspaceId", name, role, read_only as "readOnly", revoked_at is not null as "isRevoked"
     from confirmed order by revoked_at is not null, used_at desc nulls last, name`,
    [person.issuer, person.sub, person.displayName, person.email, namesFor(person)],
  );
}

/** An address can pass to someone else, who must not inherit what names it. So no name is given to two people. */
export async function nameIn(db: Queryable, workspaceId: string, person: Identity, rows: PersonRow[]): Promise<string> {
  const known = rows.find((row) => row.workspaceId === workspaceId) ?? rows[0];
  if (known) return known.name;
  const names = namesFor(person);
  const taken = await db.query<{ name: string }>(
    `select name from runfeed.keys where kind = 'person' and name = any ($1) and (issuer, sub) is distinct from ($2, $3)`,
    [names, person.issuer, person.sub],
  );
  const free = names.find((name) => !taken.some((row) => row.name === name));
  return free ?? PERSON_PREFIX + hash('sha256', JSON.stringify([person.issuer, person.sub])).slice(0, 32);
}

/** Gives the role that the person has, or last had. */
export async function readRole(db: Queryable, workspaceId: string, name: string): Promise<Role | undefined> {
  const sql = `select role from runfeed.keys where (workspace_id, name) = ($1, $2) and kind = 'person'`;
  return (await db.query<{ role: Role }>(sql, [workspaceId, name]))[0]?.role;
}
