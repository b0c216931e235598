import { Injectable } from '@nestjs/common';
import { logStateSql, type LogState } from '#log';
import { Database, type Queryable } from '#postgres';
import type { Bounds, Grant, KeyScope, Principal, Role } from '#protocol';
import { Batcher } from '#runtime';
import { KeyUses } from './key-uses.js';

/** Checks keys without a cache. Checks that arrive together share a query, so a reconnect storm costs few queries. */
@Injectable()
export class KeyChecker {
  private readonly batcher: Batcher<KeyQuestion, KeyCheck | undefined>;

  constructor(database: Database, uses: KeyUses) {
    this.batcher = new Batcher({
      run: async (questions) => {
        const checks = await checkKeys(database.control, questions);
        for (const check of checks) if (check) uses.note(check.principal);
        return checks;
      },
      keyOf: ({ secretHash, workspaceId = '' }) => secretHash + workspaceId,
      maxWeight: 1000,
      spacingMs: 10,
    });
  }

  check(question: KeyQuestion): Promise<KeyCheck | undefined> {
    return this.batcher.call(question);
  }
}

interface KeyQuestion {
  secretHash: string;
  /** The workspace that an operator asks about, or all of them if absent. Other keys always get their own. */
  workspaceId?: string;
}

export interface KeyCheck {
  principal: Principal;
  secretHash: string;
  /** When this secret stops working, by this process's clock. */
  validUntil: number;
  /** The bounds of the key's log, from the same snapshot as the check. Absent if there is no such workspace. */
  bounds?: Bounds;
  epoch: string;
  keyVersion: number;
  ledgerHead: number;
  /** Whether that log has a run that is running. */
  hasActiveRuns: boolean;
}

interface Row extends LogState {
  n: number;
  workspace_id: string;
  name: string;
  role: Role;
  read_only: boolean;
  scopes: KeyScope[] | null;
  token: Grant | null;
  key_names: string[] | null;
  ms_left: number | null;
}

/** The sign-outs of the subject of the JWT whose grant is `token`, since it was made. */
export const signOutsOf = (token: string): string => `runfeed.sign_outs
  where workspace_id in (${token} ->> 'workspaceId', '_system') and subject = ${token} ->> 'subject'
    and jwts_until >= to_timestamp((${token} #>> '{jwt,issuedAt}')::float8)`;

/** Whether that JWT is still vouched for: its issuer is unchanged, and its subject not signed out since. */
export const jwtHolds = (token: string): string => `(
  exists (select from runfeed.issuers where revision = (${token} #>> '{jwt,revision}')::uuid offset 0)
  and not exists (select from ${signOutsOf(token)} offset 0))`;

/** A revoked key counts too, as its events are still there. An operator's key acts as `_system/<name>`. */
const KEY_NAMES = `array(
  select given from jsonb_array_elements_text(coalesce(k.token -> 'groups', '[]') || (k.token -> 'subject')) names (given)
  where given ^@ '_system/'
    or exists (select from runfeed.keys where workspace_id = k.workspace_id and name = given collate "C" offset 0))`;

const CHECK_KEYS = `
  select q.n, k.workspace_id, k.name, k.role, k.read_only, k.scopes, k.token,
    case when k.token #> '{jwt,allowsKeyNames}' = 'false' then ${KEY_NAMES} end as key_names,
    (extract(epoch from k.valid_until - now()) * 1000)::bigint as ms_left,
    ${logStateSql('scope')}
  from unnest($1::text[], $2::text[]) with ordinality q (hash, workspace_id, n),
  lateral (
    select k.*, s.token, least(k.expires_at, s.valid_until) as valid_until,
      case when k.role = 'operator' then coalesce(s.token ->> 'workspaceId', q.workspace_id) collate "C"
        else k.workspace_id end as scope
    from runfeed.key_secrets s join runfeed.keys k on (k.workspace_id, k.name) = (s.workspace_id, s.key_name)
    where s.hash = q.hash and k.revoked_at is null
      and case when s.token ? 'jwt' then ${jwtHolds('s.token')} else true end
    offset 0
  ) k
  where k.valid_until is null or k.valid_until > now()`;

function storedGrantOf({ token, read_only, key_names }: Row): Grant | undefined {
  if (!token) return undefined;
  // A token loses its abilities when its key is made read-only.
  return { ...token, can: read_only ? undefined : token.can, keyNames: key_names?.length ? key_names : undefined };
}

/** Answers each question in order: `undefined` for a secret that is unknown, expired or revoked. */
export async function checkKeys(db: Queryable, questions: KeyQuestion[]): Promise<(KeyCheck | undefined)[]> {
  const askedAt = Date.now();
  const rows = await db.query<Row>(CHECK_KEYS, [
    questions.map((question) => question.secretHash),
    questions.map((question) => question.workspaceId ?? null),
  ]);
  const checks = questions.map((): KeyCheck | undefined => undefined);
  for (const row of rows) {
    checks[row.n - 1] = {
      principal: {
        workspaceId: row.workspace_id,
        name: row.name,
        role: row.role,
        readOnly: row.read_only || row.token !== null,
        scopes: row.scopes ?? undefined,
        grant: storedGrantOf(row),
      },
      secretHash: questions[row.n - 1]?.secretHash ?? '',
      validUntil: askedAt + (row.ms_left ?? Infinity),
      bounds:
        row.floor === null || row.head === null ? undefined : { floor: row.floor, head: row.head, gaps: row.gaps },
      epoch: row.epoch,
      keyVersion: row.key_version,
      ledgerHead: row.ledger_head,
      hasActiveRuns: row.has_active_runs,
    };
  }
  return checks;
}

/** Returns `undefined` if the key is unknown, revoked or expired. */
export async function readPrincipal(db: Queryable, workspaceId: string, name: string): Promise<Principal | undefined> {
  const [principal] = await db.query<Principal>(
    `select workspace_id as "workspaceId", name, role, read_only as "readOnly", scopes from runfeed.keys
     where (workspace_id, name) = ($1, $2) and revoked_at is null and coalesce(expires_at > now(), true)`,
    [workspaceId, name],
  );
  return principal;
}
