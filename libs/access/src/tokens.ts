import { Body, Controller, Post, Query } from '@nestjs/common';
import { audited, HeadLocks, inScope, WriteRate } from '#log';
import { Database, deleteSome, type Queryable } from '#postgres';
import {
  auditDraft,
  hasRole,
  invalid,
  keyRefused,
  Problem,
  requireScopes,
  scopeOf,
  SYSTEM_WORKSPACE,
  tokenInput,
  tokenReply,
  workspaceNotFound,
  workspaceQuery,
} from '#protocol';
import type { Ability, Grant, Principal, Token, TokenInput, WorkspaceQuery } from '#protocol';
import { Answers } from '#runtime';
import { Caller } from './decorators.js';
import { Needs, Requires } from './guard.js';
import { KeyWatcher } from './key-watcher.js';
import { Serves, type Called } from './resources/serves.js';
import { Workspaces } from './resources/workspaces.js';
import { hashSecret, newSecret } from './secrets.js';

const DEFAULT_TTL_SECONDS = 900;

/** An admin has to say how much a token sees, so that a forgotten field cannot hand a browser the whole workspace. */
function subjectFor(by: Principal, { subject, all, groups }: NonNullable<TokenInput>): string | null {
  if (hasRole(by, 'admin')) {
    if (subject || all) return subject ?? null;
    throw invalid({ field: 'subject', detail: 'Name whose events the token sees, or send "all": true.' });
  }
  if (all || groups?.length || (subject && subject !== by.name))
    throw new Problem('forbidden', "A member's tokens are for itself only.");
  return by.name;
}

/** Two tenants may each have a subject of one name, so an operator's token spans them only if the request says so. */
function workspaceFor(by: Principal, named: string | undefined, input: NonNullable<TokenInput>): string | null {
  const workspaceId = scopeOf(by, named);
  if (input.all_workspaces && workspaceId !== null) {
    if (by.role !== 'operator') throw new Problem('forbidden', '"all_workspaces" needs a key with the role operator.');
    throw invalid({ field: 'all_workspaces', detail: 'Contradicts ?workspace=. Send one of the two.' });
  }
  if (workspaceId !== null || !input.subject || input.all_workspaces) return workspaceId;
  const fix = 'Name its workspace with ?workspace=<id>, or send "all_workspaces": true.';
  throw new Problem('workspace_required', `This token would see that subject of every tenant. ${fix}`);
}

/** Whoever lets a browser cancel or signal runs must be allowed to write to them itself. */
export function checkAbilities(by: Principal, can: Ability[] | null | undefined): void {
  if (!can?.length) return;
  if (by.readOnly) throw new Problem('forbidden', 'A read-only key cannot give "can".');
  requireScopes(by, ['write'], '"can"');
}

const ifAny = <Item>(items: Item[] | null | undefined): Item[] | undefined =>
  items?.length ? [...new Set(items)] : undefined;

@Controller()
export class TokensController {
  constructor(
    private readonly database: Database,
    private readonly headLocks: HeadLocks,
    private readonly rate: WriteRate,
    private readonly watcher: KeyWatcher,
    private readonly workspaces: Workspaces,
  ) {}

  /** Read-only keys may call this, because a token only passes on a part of what its key may read. */
  @Post('v1/tokens')
  @Requires('member', 'read')
  @Needs('tokens', 'read')
  @Answers(201, 'Make a short-lived token for a browser', tokenReply, 'The token.')
  async create(
    @Caller() by: Principal,
    @Query({ schema: workspaceQuery }) { workspace }: WorkspaceQuery,
    @Body({ schema: tokenInput }) input: TokenInput = {},
  ): Promise<Token> {
    if (by.grant) throw new Problem('forbidden', 'A token cannot make tokens. Use a key.');
    checkAbilities(by, input.can);
    const [groups, can, filter] = [ifAny(input.groups), ifAny(input.can), input.filter ?? {}];
    const grant = {
      workspaceId: workspaceFor(by, workspace, input),
      subject: subjectFor(by, input),
      groups,
      can,
      filter,
    };
    const tenant = grant.workspaceId ?? SYSTEM_WORKSPACE;
    await this.rate.spend(tenant, 1);
    const token = newSecret('rft');
    const expiry = await createToken(
      this.database.for(tenant),
      by,
      hashSecret(token),
      grant,
      input.ttl_seconds ?? DEFAULT_TTL_SECONDS,
    );
    if (!expiry) throw by.role === 'operator' && workspace !== undefined ? workspaceNotFound() : keyRefused();
    return { token, expires_at: expiry.toISOString() };
  }

  @Serves('tokens', 'revoke')
  async revoke({ by, query }: Called<'tokens', 'revoke'>): Promise<void> {
    const [scope, { subject }] = [scopeOf(by, query.workspace), query];
    subjectFor(by, { subject });
    const ended = await revokeTokens(this.headLocks.for(scope ?? SYSTEM_WORKSPACE), by, scope, subject);
    if (!ended && scope !== null) await this.workspaces.get(scope);
    this.watcher.announce({ subjects: [`${scope ?? SYSTEM_WORKSPACE}/${subject}`] });
  }
}

/** Returns the token's expiry, which is no later than its key's, or `undefined` if the key or the workspace is gone. */
export async function createToken(
  db: Queryable,
  by: Principal,
  hash: string,
  grant: Grant,
  seconds: number,
): Promise<Date | undefined> {
  const [token] = await db.query<{ valid_until: Date }>(
    `insert into runfeed.key_secrets (hash, workspace_id, key_name, token, valid_until)
     select $1, workspace_id, name, $4, least(expires_at, now() + make_interval(secs => $5))
     from runfeed.keys where workspace_id = $2 and name = $3 and revoked_at is null
       and ($6::text is null or exists (select from runfeed.logs where workspace_id = $6))
     returning valid_until`,
    [hash, by.workspaceId, by.name, JSON.stringify(grant), seconds, grant.workspaceId],
  );
  return token?.valid_until;
}

/**
 * Revokes a subject's tokens in one workspace, or in all with `null`, and says whether there may have been any. A
 * member revokes only those that it made. An admin also ends the subject's JWTs, even those that Runfeed has not seen yet.
 */
export async function revokeTokens(db: Queryable, by: Principal, scope: string | null, subject: string) {
  const workspaceId = scope ?? SYSTEM_WORKSPACE;
  const tokens = 'runfeed.tokens_of($1, $2, $3, $4)';
  const ended = await audited(db, auditDraft('tokens.revoked', by, workspaceId, { name: subject }), {
    sql: `select 1 from head where ${tokens} <> '{}'
      or ($4::text is null and exists (select from runfeed.issuers where ${inScope('$2::text')}))`,
    values: [subject, scope, workspaceId, hasRole(by, 'admin') ? null : by.name],
    steps: {
      ended: `delete from runfeed.key_secrets where hash = any ((select ${tokens} from changed)::text[]) returning 1`,
      noted: `insert into runfeed.sign_outs as s (workspace_id, subject, version, jwts_until)
        select $3, $1, runfeed.next_key_version(), case when $4::text is null then clock_timestamp() end from changed
        on conflict (workspace_id, subject) do update
          set version = excluded.version, jwts_until = greatest(s.jwts_until, excluded.jwts_until), signed_out_at = now()
        returning 1`,
    },
  });
  return ended !== undefined;
}

export function expireTokens(db: Queryable, limit: number): Promise<number> {
  const due = 'token is not null and valid_until < now() limit $1 for update skip locked';
  return deleteSome(db, 'key_secrets', due, [limit]);
}
