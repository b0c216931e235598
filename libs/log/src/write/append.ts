import { PREPARED, queryOne, type Queryable } from '#postgres';
import { COLUMNS, envelopeOf, type Draft } from '#protocol';

/** An idempotency record, which has a draft written only once. `fingerprint` tells a retry from a reused key. */
export interface Claim {
  draft: number;
  claim: string;
  fingerprint: string;
}

/** Drafts of one workspace that commit together or not at all. */
export interface WriteRequest {
  workspaceId: string;
  drafts: Draft[];
  claims: Claim[];
}

export type WriteOutcome =
  /** An envelope for each draft, or `null` for one that was written before. `readClaimed` fetches those. */
  | { kind: 'committed'; envelopes: (string | null)[] }
  | { kind: 'conflict'; draft: number }
  | { kind: 'busy' }
  | { kind: 'no_workspace' };

interface Reply {
  committed_at: string;
  heads: (string | null)[];
  conflicts: number[] | null;
  repeats: string | null;
}

export function claimsArgument(requests: WriteRequest[]): string | null {
  const rows: object[] = [];
  let first = 0;
  requests.forEach(({ workspaceId: workspace_id, drafts, claims }, request) => {
    for (const { draft, claim, fingerprint } of claims)
      rows.push({ n: first + draft, request, workspace_id, claim, fingerprint });
    first += drafts.length;
  });
  return rows.length > 0 ? JSON.stringify(rows) : null;
}

/** Commits a group of requests, of which no two make the same claim. The outcomes are in the same order. */
export async function append(db: Queryable, requests: WriteRequest[], wait: boolean): Promise<WriteOutcome[]> {
  const workspaces = [...new Set(requests.map((request) => request.workspaceId))];
  const drafts = draftArguments(requests.map((request) => request.drafts));
  const values = [workspaces, ...drafts, claimsArgument(requests), wait];
  const reply = await queryOne<Reply>(
    db,
    'select * from runfeed.append($1, runfeed.drafts_of($2), $3, $4, $5)',
    values,
    PREPARED,
  );

  const heads = new Map(workspaces.map((id, index) => [id, Number(reply.heads[index] ?? NaN)]));
  let end = 0;
  return requests.map((request): WriteOutcome => {
    const start = end;
    end += request.drafts.length;
    let seq = heads.get(request.workspaceId) ?? NaN;
    if (Number.isNaN(seq)) return { kind: 'busy' };
    if (seq < 0) return { kind: 'no_workspace' };
    const conflict = reply.conflicts?.find((n) => n >= start && n < end);
    if (conflict !== undefined) return { kind: 'conflict', draft: conflict - start };

    const envelopes = request.drafts.map((draft, index) =>
      reply.repeats?.[start + index] === 'r' ? null : envelopeOf(draft, ++seq, reply.committed_at),
    );
    heads.set(request.workspaceId, seq);
    return { kind: 'committed', envelopes };
  });
}

const NEEDS_NO_QUOTES = /^[\w.:/@*+-]+$/;

/**
 * Rows are separated by ")" and a line feed. A value's line feed gets a backslash, so no value contains that separator.
 * Text with no control character or lone surrogate is quoted just as in JSON, and `JSON.stringify` is far faster.
 */
function quote(text: string): string {
  return /\p{Cc}|\p{Surrogate}/u.test(text) ? `"${text.replace(/["\\\n]/g, '\\$&')}"` : JSON.stringify(text);
}

/** Writes a member of PostgreSQL's row literal, in which null is written as nothing. */
function memberOf(value: unknown): string {
  if (value === undefined) return '';
  if (typeof value === 'string') return NEEDS_NO_QUOTES.test(value) ? value : quote(value);
  if (Array.isArray(value)) return quote(`{${(value as string[]).map(quote).join()}}`);
  return typeof value === 'number' || typeof value === 'boolean' ? String(value) : '';
}

/** The number of columns that the type `draft` has before those of the fields. `rowOf` writes them first. */
const OWN_COLUMNS = 6;

/** Gives a draft's columns after its request's number. Large ones take long, so `planWrite` has them written in its slices. */
export function rowOf(draft: Draft): string {
  const { id, isNewRun, statedEnd = '', stepIndex = '', digest, values } = draft;
  const own = `${id},${isNewRun ? 't' : 'f'},${statedEnd},${stepIndex},${digest ? `\\\\x${digest}` : ''}`;
  return `${own},${values.map(memberOf).join()}`;
}

/**
 * The argument of `drafts_of`, and the value of `append`'s parameter `bodies`, for drafts that are grouped by request. They
 * are not JSON, because parsing that took a quarter of a large commit.
 */
export function draftArguments(requests: Draft[][]): [drafts: string, bodies: string] {
  const rows = requests.flatMap((drafts, request) => drafts.map((draft) => `(${request},${draft.row ?? rowOf(draft)}`));
  const lines = [String(OWN_COLUMNS + COLUMNS.length), ...rows].join(')\n');
  return [lines, requests.flatMap((drafts) => drafts.map((draft) => draft.body)).join('\n')];
}
