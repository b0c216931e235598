import { Injectable } from '@nestjs/common';
import { decodeJwt, errors, jwtVerify, type JWTPayload } from 'jose';
import { Database } from '#postgres';
import { fields, keyRefused, Problem } from '#protocol';
import { Batcher } from '#runtime';
import { parseClaims } from '../claims.js';
import { readIssuers, readSignOut, storeJwt, type IssuerEntity } from './issuer-store.js';
import { grantOfClaims, isForAudience, refuseJwt, SKEW_SECONDS } from './jwt-grant.js';
import { KeySets } from './key-sets.js';

/** A JWT is verified again after this long, so that one whose key has left the issuer's set does not live on. */
const VERIFIED_SECONDS = 3600;

/** Entra gives a token an `iat` that lies this long before it was made. */
const BACKDATED_MS = 300_000;

function signedOut(at: Date): Problem {
  const later = new Date(at.getTime() + BACKDATED_MS + 1000).toISOString();
  return refuseJwt(
    `its subject was signed out at ${at.toISOString()}. Get a new one, with a later "iat". ` +
      `If the provider sets "iat" 5 minutes back, as Entra does, get it after ${later}.`,
  );
}

function unverifiedClaimsOf(jwt: string): JWTPayload {
  try {
    return decodeJwt(jwt);
  } catch {
    throw keyRefused();
  }
}

/** Verifies a JWT the first time that it is presented, and stores it as a token. */
@Injectable()
export class JwtVerifier {
  /** Anyone can cause this read, so callers share it, and it takes nothing from the named workspace's own share. */
  private readonly issuers = new Batcher<string, IssuerEntity[]>({
    run: async (workspaceIds) => {
      const rows = await readIssuers(this.database.main, workspaceIds);
      return workspaceIds.map((id) => rows.filter((row) => row.workspace_id === id));
    },
    keyOf: (workspaceId) => workspaceId,
    maxWeight: 20,
    spacingMs: 10,
  });

  constructor(
    private readonly database: Database,
    private readonly keySets: KeySets,
  ) {}

  /** Throws unless the JWT can afterwards be found under `hash`. */
  async admit(jwt: string, workspaceId: string, hash: string): Promise<void> {
    const { iss, exp = 0 } = unverifiedClaimsOf(jwt);
    if (!fields.workspaceId.safeParse(workspaceId).success) throw refuseJwt('name its workspace with ?workspace=<id>.');
    const named = (await this.issuers.call(workspaceId)).filter(({ settings }) => settings.issuer === iss);
    const claims = parseClaims(jwt);
    const issuer = named.find(({ settings }) => isForAudience(claims, settings)) ?? named[0];
    if (!issuer) throw refuseJwt('that workspace has no issuer for its "iss".');

    await this.verify(jwt, issuer);
    const [db, now] = [this.database.for(workspaceId), Date.now() / 1000];
    const grant = grantOfClaims(issuer, claims, now);
    if (await storeJwt(db, issuer, hash, grant, new Date(1000 * Math.min(exp, now + VERIFIED_SECONDS)))) return;
    const signedOutAt = await readSignOut(db, grant);
    throw signedOutAt ? signedOut(signedOutAt) : new Problem('unavailable', 'Its issuer has just changed. Try again.');
  }

  private async verify(jwt: string, row: IssuerEntity): Promise<void> {
    const { issuer, algorithms } = row.settings;
    const options = { issuer, algorithms, requiredClaims: ['exp'], clockTolerance: SKEW_SECONDS };
    try {
      await jwtVerify(jwt, this.keySets.of(row), options);
    } catch (error) {
      if (error instanceof Problem) throw error;
      // Any other error comes from a key that cannot be used, such as one that is too short.
      throw refuseJwt(error instanceof errors.JOSEError ? `${error.message}.` : "the issuer's key cannot verify it.");
    }
  }
}
