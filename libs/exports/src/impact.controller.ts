import { Controller } from '@nestjs/common';
import { Serves, Workspaces, type Called } from '#access';
import { Database, repositoryOn } from '#postgres';
import { EVERYONE, fields, hasRole, type Impact } from '#protocol';
import { bindArguments, Catalog, Drafts, refuseClosed, versionAfter, versionIn, type Permit } from '#saved-queries';
import { Clearance, notListed, reasonOf } from './clearance.js';
import { ExportEntity, readExportsOfKey, type ExportRow } from './export-store.js';

/** Tells which exports a change would stop, so that a client can warn before it makes the change. */
@Controller()
export class ImpactController {
  constructor(
    private readonly database: Database,
    private readonly workspaces: Workspaces,
    private readonly catalog: Catalog,
    private readonly drafts: Drafts,
  ) {}

  @Serves('queries', 'impact')
  async ofQuery({ by, workspaceId, name, body: change }: Called<'queries', 'impact'>): Promise<Impact> {
    const { query: current } = await this.catalog.permit(by, workspaceId, name);
    const { params, keys, sql, connection = current.connection } = change;
    const draft = sql === undefined ? undefined : { ...change, sql, connection };
    const next = draft && versionAfter(current, draft, await this.drafts.describe({ by, workspaceId, name }, draft));
    return this.stoppedBy(workspaceId, name, (spec, { principal, query }) => {
      // The latest version's keys also apply to a pinned version, but its parameters do not.
      const isMember = !hasRole(principal, 'admin');
      const isListed = keys?.some((key) => key === EVERYONE || key === principal.name);
      if (isMember && !isListed) throw notListed(principal.name, name);
      if (spec.version === null) bindArguments(params ?? {}, spec.params);
      else if (isMember && next) refuseClosed({ ...query, latest: next });
    });
  }

  @Serves('queries', 'versionImpact')
  async ofVersion({ by, workspaceId, name, params }: Called<'queries', 'versionImpact'>): Promise<Impact> {
    const { version } = (await this.catalog.permit(by, workspaceId, name, versionIn(params.version))).query;
    return this.stoppedBy(workspaceId, name, (_spec, { principal, query }) => {
      if (query.version === version && !hasRole(principal, 'admin')) refuseClosed({ ...query, access: 'retired' });
    });
  }

  @Serves('keys', 'impact')
  async ofKey({ workspaceId, name }: Called<'keys', 'impact'>): Promise<Impact> {
    await this.workspaces.get(workspaceId);
    if (!fields.name.safeParse(name).success) return { exports: [] };
    const found = await readExportsOfKey(this.database.readerFor(workspaceId), workspaceId, name);
    return {
      exports: found.map(({ key_name, ...where }) => ({
        ...where,
        reason:
          key_name === name && where.workspace_id === workspaceId ? 'It runs for this key.' : 'This key saved it.',
      })),
    };
  }

  /** Lists the exports of a query that can run now, and that `check` refuses. */
  private async stoppedBy(
    workspaceId: string,
    name: string,
    check: (spec: ExportRow, permit: Permit) => void,
  ): Promise<Impact> {
    const db = this.database.for(workspaceId);
    const clearance = new Clearance(db, this.catalog);
    const exports: Impact['exports'] = [];
    const where = { workspace_id: workspaceId, query: name };
    for (const spec of await repositoryOn(db, ExportEntity).find({ where, order: { name: 'ASC' } })) {
      if (await clearance.obstacle(spec)) continue;
      const reason = await reasonOf(async () => check(spec, await clearance.permit(spec)));
      if (reason) exports.push({ workspace_id: workspaceId, name: spec.name, reason });
    }
    return { exports };
  }
}
