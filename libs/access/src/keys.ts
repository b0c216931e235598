import { Column, Entity, PrimaryColumn } from 'typeorm';
import { audited } from '#log';
import type { Queryable } from '#postgres';
import {
  auditDraft,
  SCOPES,
  type KeyChangeInput,
  type KeyInput,
  type KeyScope,
  type Principal,
  type Role,
} from '#protocol';

@Entity('keys')
export class KeyEntity {
  @PrimaryColumn('text') workspace_id!: string;
  @PrimaryColumn('text') name!: string;
  @Column('text') role!: Role;
  @Column('boolean') read_only!: boolean;
  @Column('text', { array: true, nullable: true }) scopes!: KeyScope[] | null;
  /** An issuer has a row here too, so that its JWTs are tokens of a key like any other. */
  @Column('text') kind!: 'key' | 'issuer' | 'person';
  @Column('timestamptz', { nullable: true }) used_at!: Date | null;
  @Column('timestamptz') created_at!: Date;
  @Column('timestamptz', { nullable: true }) expires_at!: Date | null;
  @Column('timestamptz', { nullable: true }) revoked_at!: Date | null;
  @Column('text', { nullable: true }) display_name!: string | null;
  @Column('text', { nullable: true }) email!: string | null;
  @Column('timestamptz', { nullable: true }) confirmed_at!: Date | null;
  @Column('timestamptz', { nullable: true }) lapses_at!: Date | null;
}

@Entity('key_secrets')
export class KeySecretEntity {
  @PrimaryColumn('text') hash!: string;
  @Column('text') workspace_id!: string;
  @Column('text') key_name!: string;
  @Column('timestamptz', { nullable: true }) valid_until!: Date | null;
}

export interface KeyChange {
  by: Principal;
  workspaceId: string;
  name: string;
}

/** This condition expects the key in `$1` and `$2`, and the secret's hash in `$3`. */
const SECRET_IS_NEW = 'not exists (select from runfeed.key_secrets where hash = $3::text)';
const ADD_SECRET =
  'insert into runfeed.key_secrets (hash, workspace_id, key_name) select $3, workspace_id, name from changed returning 1';

/** A JWT that has the new key's name as a subject must lose it, so pods hear of a new key where there is an issuer. */
const VERSION_OF_NEW_KEY = `case when exists (select from runfeed.issuers where workspace_id = $1::text)
  then runfeed.next_key_version() else 0 end`;

/** Returns `undefined` if there is no such workspace, or the name or the secret is taken. */
export function createKey(db: Queryable, change: KeyChange, key: Omit<KeyInput, 'name'>, secretHash: string) {
  const { by, workspaceId, name } = change;
  const data = {
    role: key.role,
    read_only: key.read_only ?? false,
    expires_at: key.expires_at ?? null,
    scopes: key.scopes ?? undefined,
  };
  return audited<KeyEntity & { version: number }>(db, auditDraft('key.created', by, workspaceId, { name, data }), {
    sql: `insert into runfeed.keys (workspace_id, name, role, read_only, expires_at, scopes, version)
      select $1, $2, $4, $5, $6, $7, ${VERSION_OF_NEW_KEY} from head where ${SECRET_IS_NEW} on conflict do nothing returning *`,
    values: [workspaceId, name, secretHash, data.role, data.read_only, data.expires_at, data.scopes],
    steps: { secret: ADD_SECRET },
  });
}

/** Returns `undefined` for a secret that no key has or had. One that has been rotated out has an expiry. */
export async function isCurrentSecret(db: Queryable, workspaceId: string, name: string, hash: string) {
  const [found] = await db.query<{ current: boolean }>(
    `select (workspace_id, key_name) = ($1, $2) and valid_until is null as current
     from runfeed.key_secrets where hash = $3::text`,
    [workspaceId, name, hash],
  );
  return found?.current;
}

/** Whether the key `k` has no scope that the caller, whose scopes are in this parameter, lacks. */
const isWithin = (scopes: string): string =>
  `(${scopes}::text[] is null or coalesce(k.scopes, '{${SCOPES.join()}}') <@ ${scopes})`;

/** Changes the fields that `fields` has. An unknown or revoked key, or one that may do more than the caller, gives no row. */
export function changeKey(db: Queryable, { by, workspaceId, name }: KeyChange, fields: KeyChangeInput) {
  return audited<KeyEntity>(db, auditDraft('key.changed', by, workspaceId, { name, data: fields }), {
    sql: `update runfeed.keys k set version = runfeed.next_key_version(), (scopes, read_only, expires_at) = (
        select scopes, coalesce(read_only, false), expires_at from jsonb_populate_record(k, $3))
      from head where (workspace_id, name) = ($1, $2) and revoked_at is null and ${isWithin('$4')} returning k.*`,
    values: [workspaceId, name, JSON.stringify(fields), by.scopes],
  });
}

/** Old secrets last the grace period; tokens stay. It gives no row where `changeKey` gives none, or for a used secret. */
export function rotateKey(db: Queryable, { by, workspaceId, name }: KeyChange, secretHash: string, seconds: number) {
  const event = auditDraft('key.rotated', by, workspaceId, { name, data: { grace_seconds: seconds } });
  return audited<KeyEntity>(db, event, {
    sql: `update runfeed.keys k set version = runfeed.next_key_version() from head
      where (workspace_id, name) = ($1, $2) and revoked_at is null and ${SECRET_IS_NEW} and ${isWithin('$5')} returning k.*`,
    values: [workspaceId, name, secretHash, seconds, by.scopes],
    steps: {
      old: `update runfeed.key_secrets set valid_until = least(valid_until, now() + make_interval(secs => $4))
        where (workspace_id, key_name) = ($1, $2) and token is null and exists (select from changed) returning 1`,
      secret: ADD_SECRET,
    },
  });
}

/** Says whether there is such a key. Revoking it again changes nothing. */
export async function revokeKey(db: Queryable, { by, workspaceId, name }: KeyChange): Promise<boolean> {
  const [isKey, values] = ['(workspace_id, name) = ($1, $2)', [workspaceId, name]];
  const sql = `update runfeed.keys set revoked_at = now(), version = runfeed.next_key_version() from head
    where ${isKey} and revoked_at is null returning 1`;
  if (await audited(db, auditDraft('key.revoked', by, workspaceId, { name }), { sql, values })) return true;
  return (await db.query(`select from runfeed.keys where ${isKey}`, values)).length > 0;
}

/** A step of `audited` that revokes every key of the workspace `$1`, if the change returns a row. */
export const REVOKE_ALL_KEYS = `update runfeed.keys set revoked_at = now()
  where workspace_id = $1 and revoked_at is null and exists (select from changed) returning 1`;

/** Counts a workspace's keys that are not revoked, without its people and issuers. The argument is SQL. */
export const countKeysSql = (workspaceId: string): string =>
  `(select count(*) from runfeed.keys where workspace_id = ${workspaceId} and revoked_at is null and kind = 'key')`;
