import { Controller, Inject } from '@nestjs/common';
import { Edits, Serves, Workspaces, type Called, type Store } from '#access';
import { LOG_TOOL_NAMES } from '#mcp';
import { fields, hasRole, invalid, LIMITS, Problem } from '#protocol';
import type { QueryCheck, SavedQuery, SavedQueryInput } from '#protocol';
import { readPage, SETTINGS, type Settings } from '#runtime';
import { Catalog, noSuchQuery, type Permit } from './catalog.js';
import { Drafts, versionAfter } from './drafts.js';
import { checkDefaults } from './params.js';
import type { Origin } from './policy/columns.js';
import { closureOf, maskOf } from './policy/versions.js';
import { deleteQuery, saveQuery, versionEtagSql, type QueryVersion } from './query-store.js';

export function presentQuery({ principal, query, maxRows, timeoutSeconds }: Permit): SavedQuery {
  const { name, version, connection, description, params, sql, keys, mask, created_by, access } = query;
  const [isAdmin, masked] = [hasRole(principal, 'admin'), maskOf(query)];
  return {
    name,
    version,
    connection,
    description,
    params,
    columns: query.columns.filter((column) => isAdmin || !masked.has(column)),
    timeout_seconds: timeoutSeconds,
    max_rows: maxRows,
    created_at: query.created_at.toISOString(),
    etag: query.etag,
    ...(isAdmin && { sql, keys, mask, created_by, access, closed: closureOf(query) }),
  };
}

/** One version of each query, which is the latest by default. */
export const versionStore = (catalog: Catalog, version?: number): Store<QueryVersion> => ({
  find: async ({ by, workspaceId, name }) => (await catalog.find(by, workspaceId, name, version))?.query,
  currentEtag: versionEtagSql(version),
});

function checkVersion({ name, expected_version: expected }: SavedQueryInput, latest: QueryVersion | undefined): void {
  if (typeof expected !== 'number' || (latest?.version ?? 0) === expected) return;
  if (!latest)
    throw new Problem('invalid_state', `${name} does not exist, or has been deleted. Save it as a new query.`);
  if (expected === 0)
    throw new Problem('already_exists', `${name} exists. Choose another name, or save a new version of it.`);
  throw new Problem(
    'invalid_state',
    `${name} is at version ${latest.version}, saved by ${latest.created_by}, and not at ${expected}. Start from that version.`,
  );
}

@Controller()
export class QueriesController {
  constructor(
    private readonly catalog: Catalog,
    private readonly drafts: Drafts,
    private readonly workspaces: Workspaces,
    private readonly edits: Edits,
    @Inject(SETTINGS) private readonly settings: Settings,
  ) {}

  @Serves('queries', 'save')
  async save(called: Called<'queries', 'save'>): Promise<SavedQuery> {
    const { by, workspaceId, name, body } = called;
    this.checkInput(body);
    let result: Origin[] | undefined;
    let version: number | undefined;
    await this.edits.make(called, versionStore(this.catalog), async (edit, latest) => {
      // A conflict is reported before any fault in the SQL, which the later version may have mended.
      checkVersion(body, latest);
      result ??= await this.drafts.describe(edit, body);
      version = await saveQuery(edit, versionAfter(latest, body, result));
      if (!version)
        throw new Problem(
          'invalid_state',
          `A workspace may have ${LIMITS.queriesPerWorkspace} queries. Delete one first.`,
        );
    });
    return presentQuery(await this.catalog.permit(by, workspaceId, name, version));
  }

  @Serves('queries', 'check')
  async check(called: Called<'queries', 'check'>): Promise<QueryCheck> {
    this.checkInput(called.body);
    return this.drafts.check(called, called.body, await versionStore(this.catalog).find(called));
  }

  @Serves('queries', 'list')
  async list({ by, workspaceId, query }: Called<'queries', 'list'>) {
    await this.workspaces.get(workspaceId);
    const { items, next_cursor } = await readPage(query, {
      place: fields.shortName,
      placeOf: (permit: Permit) => permit.query.name,
      read: (after, limit) => this.catalog.list(by, { workspaceId, after, limit }),
    });
    return { queries: items.map(presentQuery), next_cursor };
  }

  @Serves('queries', 'get')
  async get({ by, workspaceId, name, query }: Called<'queries', 'get'>): Promise<SavedQuery> {
    return presentQuery(await this.catalog.permit(by, workspaceId, name, query.version));
  }

  @Serves('queries', 'delete')
  async delete(called: Called<'queries', 'delete'>): Promise<void> {
    await this.edits.make(called, versionStore(this.catalog), async (edit, latest) => {
      if (!latest) throw noSuchQuery();
      if (!(await deleteQuery(edit)))
        throw new Problem('invalid_state', 'An export uses this query. Delete the export first.');
    });
  }

  private checkInput({ name, params, max_rows, timeout_seconds }: SavedQueryInput): void {
    const { RUNFEED_QUERY_MAX_ROWS: rows, RUNFEED_QUERY_MAX_SECONDS: seconds } = this.settings;
    const atMost = (field: string, limit: number, setting: string): Problem =>
      invalid({ field, detail: `At most ${limit}, unless an operator raises ${setting}.` });
    if (LOG_TOOL_NAMES.includes(name))
      throw invalid({ field: 'name', detail: 'An MCP tool has this name. Choose another.' });
    if (max_rows && max_rows > rows) throw atMost('max_rows', rows, 'RUNFEED_QUERY_MAX_ROWS');
    if (timeout_seconds && timeout_seconds > seconds)
      throw atMost('timeout_seconds', seconds, 'RUNFEED_QUERY_MAX_SECONDS');
    checkDefaults(params ?? {});
  }
}
