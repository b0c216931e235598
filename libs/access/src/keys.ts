import { Column, Entity, IsNull, PrimaryColumn } from 'typeorm';
import type { Edit } from '#log';
import { Etag, NamedEntity } from '#postgres';
import type { KeyChangeInput, KeyInput, KeyScope, Role } from '#protocol';

@Entity('keys')
export class KeyEntity extends NamedEntity {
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
  /** Processes poll for the keys that have a later version than they have seen. */
  @Column('bigint', { select: false }) version!: number;
  @Etag('t.role, t.read_only, t.scopes, extract(epoch from t.expires_at), t.revoked_at is null') etag!: string;
}

@Entity('key_secrets')
export class KeySecretEntity {
  @PrimaryColumn('text') hash!: string;
  @Column('text') workspace_id!: string;
  @Column('text') key_name!: string;
  @Column('timestamptz', { nullable: true }) valid_until!: Date | null;
}

/** This condition expects the key in `$1` and `$2`, and the secret's hash in `$3`. */
const SECRET_IS_NEW = 'not exists (select from runfeed.key_secrets where hash = $3::text)';
const ADD_SECRET =
  'insert into runfeed.key_secrets (hash, workspace_id, key_name) select $3, workspace_id, name from changed returning 1';

/** A JWT that has the new key's name as a subject must lose it, so pods hear of a new key where there is an issuer. */
const VERSION_OF_NEW_KEY = `case when exists (select from runfeed.issuers where workspace_id = $1::text)
  then runfeed.next_key_version() else 0 end`;

/** Returns `undefined` if there is no such workspace, or the name or the secret is taken. */
export function createKey(edit: Edit, key: Omit<KeyInput, 'name'>, secretHash: string) {
  const data = {
    role: key.role,
    read_only: key.read_only ?? false,
    expires_at: key.expires_at ?? null,
    scopes: key.scopes ?? undefined,
  };
  return edit.commit<{ version: number }>({
    data,
    sql: `insert into runfeed.keys (workspace_id, name, role, read_only, expires_at, scopes, version)
      select $1, $2, $4, $5, $6, $7, ${VERSION_OF_NEW_KEY} from head where ${SECRET_IS_NEW} on conflict do nothing returning *`,
    values: [edit.workspaceId, edit.name, secretHash, data.role, data.read_only, data.expires_at, data.scopes],
    steps: { secret: ADD_SECRET },
  });
}

/** Old secrets last the grace period; tokens stay. It gives no row for an unknown or revoked key, or for a used secret. */
export function rotateKey(edit: Edit, secretHash: string, seconds: number) {
  return edit.commit({
    data: { grace_seconds: seconds },
    sql: `update runfeed.keys k set version = runfeed.next_key_version() from head
      where (workspace_id, name) = ($1, $2) and revoked_at is null and ${SECRET_IS_NEW} returning k.*`,
    values: [edit.workspaceId, edit.name, secretHash, seconds],
    steps: {
      old: `update runfeed.key_secrets set valid_until = least(valid_until, now() + make_interval(secs => $4))
        where (workspace_id, key_name) = ($1, $2) and token is null and exists (select from changed) returning 1`,
      secret: ADD_SECRET,
    },
  });
}

const version = (): string => 'runfeed.next_key_version()';

/** Changes the fields that are given, of a key that exists. */
export async function changeKey(edit: Edit, given: KeyChangeInput): Promise<void> {
  const { scopes, read_only, expires_at } = given;
  const columns = {
    scopes,
    read_only: read_only === null ? false : read_only,
    expires_at: typeof expires_at === 'string' ? new Date(expires_at) : expires_at,
  };
  await edit
    .repository(KeyEntity, { data: given })
    .update({ workspace_id: edit.workspaceId, name: edit.name }, { ...columns, version });
}

/** Revoking it again changes nothing. */
export async function revokeKey(edit: Edit): Promise<void> {
  const inUse = { workspace_id: edit.workspaceId, name: edit.name, revoked_at: IsNull() };
  await edit.repository(KeyEntity).update(inUse, { revoked_at: () => 'now()', version });
}

/** A step of `audited` that revokes every key of the workspace `$1`, if the change returns a row. */
export const REVOKE_ALL_KEYS = `update runfeed.keys set revoked_at = now()
  where workspace_id = $1 and revoked_at is null and exists (select from changed) returning 1`;

/** Counts a workspace's keys that are not revoked, without its people and issuers. The argument is SQL. */
export const countKeysSql = (workspaceId: string): string =>
  `(select count(*) from runfeed.keys where workspace_id = ${workspaceId} and revoked_at is null and kind = 'key')`;
