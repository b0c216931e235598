import { Column, Entity, In, VirtualColumn } from 'typeorm';
import { deleteSome, Etag, NamedEntity, repositoryOn, type Queryable } from '#postgres';
import type { Grant, IssuerSettings } from '#protocol';
import { jwtHolds, signOutsOf } from '../key-checker.js';

/** No key of a user can have this name, as it holds a colon. */
export const keyNameOf = (issuer: string): string => `issuer:${issuer}`;

/** The key of the issuer in this row, as SQL values. */
export const keyOfIssuerSql = (row: string): string => `${row}.workspace_id, '${keyNameOf('')}' || ${row}.name`;

@Entity('issuers')
export class IssuerEntity extends NamedEntity {
  /** It is new after each change, which ends every JWT that was accepted before. */
  @Column('uuid') revision!: string;
  @Column('json') settings!: IssuerSettings;
  @VirtualColumn('timestamptz', {
    query: (row) => `select used_at from runfeed.keys k where (k.workspace_id, k.name) = (${keyOfIssuerSql(row)})`,
  })
  last_used_at!: Date | null;
  @Etag('t.revision') etag!: string;
}

export function readIssuers(db: Queryable, workspaceIds: string[]): Promise<IssuerEntity[]> {
  return repositoryOn(db, IssuerEntity).find({ where: { workspace_id: In(workspaceIds) }, order: { name: 'ASC' } });
}

/** Stores a verified JWT as a token of its issuer's key, and says whether it holds. From then on any pod finds it by its hash. */
export async function storeJwt(
  db: Queryable,
  issuer: IssuerEntity,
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
