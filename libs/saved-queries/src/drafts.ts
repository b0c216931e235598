import { isDeepStrictEqual } from 'node:util';
import { Injectable } from '@nestjs/common';
import { keyIdOf } from '#access';
import type { Target } from '#log';
import { Database } from '#postgres';
import { hasRole, invalid, Problem, type QueryCheck, type QueryCheckInput } from '#protocol';
import { findConnection } from './connection-store.js';
import { matchColumns, type Match, type Origin } from './policy/columns.js';
import { nextMask } from './policy/masks.js';
import { maskOf } from './policy/versions.js';
import type { NewVersion, QueryDefinition, QueryVersion } from './query-store.js';
import { SourceChecks } from './sources/source-checks.js';
import { SourcePools, type Source } from './sources/source-pools.js';

const DEFAULT_TIMEOUT_SECONDS = 30;

/** What an admin sends as a query's next version. */
export type Draft = Omit<QueryCheckInput, 'name'>;

function fieldsOf(draft: Draft): Omit<QueryDefinition, 'columns' | 'origins' | 'mask'> {
  return {
    connection: draft.connection,
    sql: draft.sql,
    // This drops the fields that are undefined, as storing it does.
    params: JSON.parse(JSON.stringify(draft.params ?? {})) as QueryDefinition['params'],
    description: draft.description ?? null,
    keys: draft.keys ?? [],
    timeout_seconds: draft.timeout_seconds ?? DEFAULT_TIMEOUT_SECONDS,
    max_rows: draft.max_rows ?? null,
  };
}

function changedFields(draft: Draft, latest: QueryVersion | undefined): string[] {
  const { connection, sql, params, ...rest } = fieldsOf(draft);
  const wanted = { connection, sql, params, mask: draft.mask ?? latest?.mask ?? [], ...rest };
  const fields = Object.keys(wanted) as (keyof typeof wanted)[];
  return fields.filter((field) => !isDeepStrictEqual(wanted[field], latest?.[field]));
}

/** Gives the version that would follow `latest`, from a draft and the columns of its result. */
export function versionAfter(latest: QueryVersion | undefined, draft: Draft, result: Origin[]): NewVersion {
  const columns = result.map(({ name }) => name);
  const twice = columns.find((name, index) => columns.indexOf(name) !== index);
  if (twice !== undefined)
    throw invalid({ field: 'sql', detail: `Has two columns named "${twice}". Name each with AS.` });
  const fields = fieldsOf(draft);
  return { ...fields, columns, ...nextMask(draft.mask ?? undefined, latest, { ...fields, result }) };
}

/** Asks a query's database what a draft would give, and what a stored version gives today. */
@Injectable()
export class Drafts {
  constructor(
    private readonly checks: SourceChecks,
    private readonly pools: SourcePools,
    private readonly database: Database,
  ) {}

  /** Gives the columns of a query that its database accepts. */
  async describe(target: Target, { connection, connection_url, sql, params }: Draft): Promise<Origin[]> {
    const { by, workspaceId } = target;
    const describeOn = (source: Source): Promise<Origin[]> =>
      this.checks.describe({ ...source, workspace_id: workspaceId }, keyIdOf(by), sql, params ?? {});
    if (!connection_url)
      return describeOn(await findConnection(this.database.for(workspaceId), workspaceId, connection));
    if (!hasRole(by, 'operator')) throw new Problem('forbidden', 'connection_url needs a key with the role operator.');
    return this.pools.withUnregistered(connection_url, describeOn);
  }

  /** Gives what a member's run of a stored version would meet now. */
  async match(target: Target, query: QueryVersion, connection_url?: string | null): Promise<Match> {
    return matchColumns(query, maskOf(query), await this.describe(target, { ...query, connection_url }));
  }

  /**
   * A program saves whatever has `changed`, with nobody watching. So `columns` is listed there only if saving shows
   * members nothing new. Otherwise `new_columns` names what it would show.
   */
  async check(target: Target, draft: Draft, latest: QueryVersion | undefined): Promise<QueryCheck> {
    const changed = changedFields(draft, latest);
    const drifted = latest && draft.keys?.length ? await this.driftOf(target, latest, draft) : new Set();
    if (changed.length === 0 && drifted.size === 0 && !draft.connection_url) return { changed };
    const { columns, mask } = versionAfter(latest, draft, await this.describe(target, draft));
    const new_columns = columns.filter((name) => drifted.has(name) && !mask.includes(name));
    if (new_columns.length > 0) return { changed, new_columns };
    return { changed: drifted.size > 0 ? [...changed, 'columns'] : changed };
  }

  /** Stored SQL that cannot be planned now has no drift to tell of, and must not stand in the way of its repair. */
  private async driftOf(target: Target, latest: QueryVersion, draft: Draft): Promise<Set<string>> {
    try {
      const url = draft.connection === latest.connection ? draft.connection_url : undefined;
      const { withheld, changed } = await this.match(target, latest, url);
      return new Set([...withheld, ...changed]);
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      return new Set();
    }
  }
}
