// What makes an edit safe to repeat. An edit with an `Idempotency-Key` stores a claim in its commit, and a repeat finds that.
import { createHmac, randomBytes } from 'node:crypto';
import { Column, Entity, PrimaryColumn } from 'typeorm';
import { idempotencyConflict } from '#log';
import { deleteSome, repositoryOn, type Queryable } from '#postgres';
import { LIMITS, newId } from '#protocol';
import { idempotencyKeyOf } from '../decorators.js';
import { credentialOf, hashSecret, keyIdOf } from '../secrets.js';
import type { Invocation } from './serves.js';

@Entity('edit_claims')
class ClaimEntity {
  @PrimaryColumn('text') workspace_id!: string;
  /** A hash of the caller and its idempotency key. */
  @PrimaryColumn('text') claim!: string;
  @Column('text') fingerprint!: string;
  @Column('uuid') new_id!: string;
  @Column('text') salt!: string;
}

/** What an edit makes up. A repeat gets the same again. */
export interface Generated {
  id: string;
  secret: Buffer;
}

export interface Claim {
  isRepeat: boolean;
  generated: Generated;
  /** The row to store. There is none if the request has no idempotency key. */
  row?: ClaimEntity;
}

/**
 * A repeat needs the first reply's secret, and a key's secret is never stored. So it is derived from the claim's salt, and from
 * the caller's credential and idempotency key, of which the database has only hashes. The fingerprint is keyed in the same
 * way, because a body may hold a password.
 */
export async function readClaim(db: Queryable, called: Invocation): Promise<Claim> {
  const { by, workspaceId: workspace_id, call, params, body, request } = called;
  const key = idempotencyKeyOf(request);
  if (key === undefined) return { isRepeat: false, generated: { id: newId(), secret: randomBytes(32) } };

  const sign = (...parts: unknown[]): Buffer =>
    createHmac('sha256', credentialOf(request))
      .update(JSON.stringify([key, ...parts]))
      .digest();
  const claim = hashSecret(JSON.stringify([keyIdOf(by), key]));
  const fingerprint = sign('request', call.method, call.path, params, body).toString('hex');
  const stored = await repositoryOn(db, ClaimEntity).findOneBy({ workspace_id, claim });
  if (stored && stored.fingerprint !== fingerprint) throw idempotencyConflict();
  const row = stored ?? { workspace_id, claim, fingerprint, new_id: newId(), salt: randomBytes(32).toString('hex') };
  return { isRepeat: stored !== null, generated: { id: row.new_id, secret: sign('secret', row.salt) }, row };
}

/** A step of `audited` that stores the claim which this parameter holds as JSON. */
export const storeClaimSql = (parameter: string): string =>
  `insert into runfeed.edit_claims (workspace_id, claim, fingerprint, new_id, salt)
   select workspace_id, claim, fingerprint, new_id, salt from json_populate_record(null::runfeed.edit_claims, ${parameter})
   where exists (select from changed) returning 1`;

/** The condition that the workspace `$1` has no claim with the hash in this parameter. */
export const isUnclaimedSql = (parameter: string): string =>
  `not exists (select from runfeed.edit_claims where (workspace_id, claim) = ($1, ${parameter}))`;

export function expireEditClaims(db: Queryable, limit: number): Promise<number> {
  const due = 'created_at < now() - make_interval(secs => $1) order by created_at limit $2 for update skip locked';
  return deleteSome(db, 'edit_claims', due, [LIMITS.idempotencySeconds, limit]);
}
