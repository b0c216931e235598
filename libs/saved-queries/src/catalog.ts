import { Inject, Injectable } from '@nestjs/common';
import { Database } from '#postgres';
import { fields, hasRole, Problem, refuseToken, requireScopes, versionNumber, type Principal } from '#protocol';
import { SETTINGS, type Settings } from '#runtime';
import { refuseClosed } from './policy/versions.js';
import {
  readQueries,
  readVersions,
  type NameWindow,
  type QuerySelection,
  type QueryVersion,
  type VersionWindow,
} from './query-store.js';

/** Permission for one key to run one version of a query. No entry point can run a query without it. */
export interface Permit {
  principal: Principal;
  query: QueryVersion;
  maxRows: number;
  timeoutSeconds: number;
}

export const noSuchQuery = (): Problem =>
  new Problem('not_found', 'There is no such query or version, or this key may not run it. See GET /v1/queries.');

/** Reads a version from a path. */
export function versionIn(text: string): number {
  const { data } = versionNumber.safeParse(text);
  if (data === undefined) throw noSuchQuery();
  return data;
}

const isMember = (principal: Principal): boolean => !hasRole(principal, 'admin');

/**
 * Decides who may run a query. An old version must also satisfy the latest version's keys, and be open. Otherwise a
 * pinned version would escape a stricter policy. Its own keys still apply, or a member added later could run SQL not
 * meant for it.
 */
@Injectable()
export class Catalog {
  constructor(
    private readonly database: Database,
    @Inject(SETTINGS) private readonly settings: Settings,
  ) {}

  /** Gives the latest version of each query. */
  list(principal: Principal, window: NameWindow): Promise<Permit[]> {
    return this.read(principal, { ...window, withoutRetired: isMember(principal) });
  }

  /** Gives the latest version by default. It may be closed to members. */
  async find(principal: Principal, workspaceId: string, name: string, version?: number): Promise<Permit | undefined> {
    return (
      await this.read(principal, { workspaceId, name, version, limit: 1, withoutRetired: isMember(principal) })
    )[0];
  }

  /** Only a member who is on a version's list is told that it is closed. For any other it does not exist. */
  async permit(principal: Principal, workspaceId: string, name: string, version?: number, notFound = noSuchQuery) {
    const [permit] = await this.read(principal, { workspaceId, name, version, limit: 1 });
    if (!permit) throw notFound();
    if (isMember(principal)) refuseClosed(permit.query);
    return permit;
  }

  /** Gives a query's versions to an admin, newest first. */
  async versions(principal: Principal, window: VersionWindow): Promise<Permit[]> {
    await this.permit(principal, window.workspaceId, window.name);
    const versions = await readVersions(this.database.readerFor(window.workspaceId), window);
    return versions.map((query) => this.permitOf(principal, query));
  }

  private async read(principal: Principal, selection: Omit<QuerySelection, 'member'>): Promise<Permit[]> {
    refuseToken(principal);
    requireScopes(principal, ['read']);
    const { workspaceId, name } = selection;
    if (name !== undefined && !fields.shortName.safeParse(name).success) return [];
    const db = name === undefined ? this.database.readerFor(workspaceId) : this.database.for(workspaceId);
    const member = isMember(principal) ? principal.name : undefined;
    return (await readQueries(db, { ...selection, member })).map((query) => this.permitOf(principal, query));
  }

  private permitOf(principal: Principal, query: QueryVersion): Permit {
    const { RUNFEED_QUERY_MAX_ROWS: maxRows, RUNFEED_QUERY_MAX_SECONDS: maxSeconds } = this.settings;
    return {
      principal,
      query,
      maxRows: Math.min(query.max_rows ?? maxRows, maxRows),
      timeoutSeconds: Math.min(query.timeout_seconds, maxSeconds),
    };
  }
}
