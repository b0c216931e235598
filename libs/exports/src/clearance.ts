import { readPrincipal } from '#access';
import type { Queryable } from '#postgres';
import { hasScope, isTransient, Problem, SYSTEM_WORKSPACE, type Principal } from '#protocol';
import { bindArguments, connectionDeleted, type Catalog, type Permit } from '#saved-queries';
import { checkDestination, readDestinations } from './destinations.js';
import type { ExportRow } from './export-store.js';

/** Returns the key that saved the export, even if it has since been revoked. */
export function creatorOf({ created_by, workspace_id }: ExportRow): Principal {
  // A person's name may hold a slash too.
  const operator = created_by.startsWith(`${SYSTEM_WORKSPACE}/`) && created_by.slice(SYSTEM_WORKSPACE.length + 1);
  return operator
    ? { workspaceId: SYSTEM_WORKSPACE, name: operator, role: 'operator', readOnly: false }
    : { workspaceId: workspace_id, name: created_by, role: 'admin', readOnly: false };
}

export const notListed = (key: string, query: string): Problem =>
  new Problem('not_found', `The key ${key} may not run ${query}. List it in the query's keys, or choose another.`);

/** Returns why the check refuses, or `null` if it passes. An outage is no reason, so it is thrown. */
export async function reasonOf(check: () => unknown): Promise<string | null> {
  try {
    await check();
    return null;
  } catch (error) {
    if (!(error instanceof Problem) || isTransient(error)) throw error;
    const faults = error.extras.errors?.map(({ field, detail }) => `Parameter ${field}: ${detail}`);
    return faults?.join(' ') ?? error.message;
  }
}

function remembering<Args extends unknown[], Value>(read: (...args: Args) => Promise<Value>) {
  const answers = new Map<string, Promise<Value>>();
  return (...args: Args): Promise<Value> => {
    const key = JSON.stringify(args);
    const answer = answers.get(key) ?? read(...args);
    answers.set(key, answer);
    return answer;
  };
}

/**
 * Decides whether exports may run. Workers and the API both ask it, so what the API shows is what a run would meet.
 * It reads each key, folder list and query once, so one of these serves a single moment and must not be kept.
 */
export class Clearance {
  private readonly principal = remembering((workspaceId: string, name: string) =>
    readPrincipal(this.db, workspaceId, name),
  );
  private readonly folders = remembering((workspaceId: string) => readDestinations(this.db, workspaceId));
  private readonly query = remembering((principal: Principal, workspaceId: string, name: string, version?: number) =>
    this.catalog.permit(principal, workspaceId, name, version, () => notListed(principal.name, name)),
  );

  constructor(
    private readonly db: Queryable,
    private readonly catalog: Catalog,
  ) {}

  /** Gives the key as which the export reads, if it may write its file. */
  async reader(spec: ExportRow): Promise<Principal> {
    const { workspace_id, key_name } = spec;
    const { workspaceId, name } = creatorOf(spec);
    const creator = await this.principal(workspaceId, name);
    if (!creator)
      throw new Problem('unauthorized', `The key ${name}, which saved it, is revoked or expired. Save it again.`);
    const principal = key_name === null ? creator : await this.principal(workspace_id, key_name);
    if (!principal)
      throw new Problem(
        'unauthorized',
        `The key ${key_name}, for which it runs, is revoked or expired. Choose another.`,
      );
    if (!hasScope(principal, 'read'))
      throw new Problem(
        'forbidden',
        `The key ${principal.name}, as which it runs, lacks the scope read. Give it back.`,
      );
    checkDestination(spec.destination, await this.folders(workspace_id));
    return principal;
  }

  /** It is for an export of a query. */
  async permit(spec: ExportRow): Promise<Permit> {
    return this.query(await this.reader(spec), spec.workspace_id, spec.query ?? '', spec.version ?? undefined);
  }

  /** Returns why a run would be refused now, or `null`. The query's database and the destination are not contacted. */
  obstacle(spec: ExportRow): Promise<string | null> {
    if (spec.runs) return reasonOf(() => this.reader(spec));
    return reasonOf(async () => {
      const { query } = await this.permit(spec);
      bindArguments(query.params, spec.params);
      if (!query.source) throw connectionDeleted();
    });
  }
}
