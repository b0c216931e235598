import { setImmediate as yieldToOthers } from 'node:timers/promises';
import { Controller } from '@nestjs/common';
import { Edits, Serves, type Called } from '#access';
import { versionNumber, type QueryColumns, type SavedQuery } from '#protocol';
import { readPage } from '#runtime';
import { Catalog, noSuchQuery, versionIn } from './catalog.js';
import { Drafts } from './drafts.js';
import { presentQuery, versionStore } from './queries.controller.js';
import { setAccess } from './query-store.js';

/** Each version's SQL is read for its parameters, so a page is short, and other requests are served in between. */
const MAX_PAGE = 50;

/** Shows admins what members get of each version of a query, and lets them open or close it. */
@Controller()
export class VersionsController {
  constructor(
    private readonly catalog: Catalog,
    private readonly drafts: Drafts,
    private readonly edits: Edits,
  ) {}

  @Serves('queries', 'versions')
  async list({ by, workspaceId, name, query }: Called<'queries', 'versions'>) {
    const { items, next_cursor } = await readPage(
      { ...query, limit: Math.min(query.limit ?? MAX_PAGE, MAX_PAGE) },
      {
        place: versionNumber,
        read: (before, limit) => this.catalog.versions(by, { workspaceId, name, before, limit }),
        placeOf: (permit) => String(permit.query.version),
      },
    );
    const versions: SavedQuery[] = [];
    for (const item of items) versions.push(await yieldToOthers(presentQuery(item)));
    return { versions, next_cursor };
  }

  @Serves('queries', 'changeVersion')
  async change(called: Called<'queries', 'changeVersion'>): Promise<SavedQuery> {
    const [{ by, workspaceId, name, body }, version] = [called, versionIn(called.params.version)];
    await this.edits.make(called, versionStore(this.catalog, version), (edit, current) => {
      if (!current) throw noSuchQuery();
      return setAccess(edit, version, body.access);
    });
    return presentQuery(await this.catalog.permit(by, workspaceId, name, version));
  }

  @Serves('queries', 'columns')
  async columns({ by, workspaceId, name, query }: Called<'queries', 'columns'>): Promise<QueryColumns> {
    const permit = await this.catalog.permit(by, workspaceId, name, query.version);
    const { withheld, changed } = await this.drafts.match({ by, workspaceId, name }, permit.query);
    return { withheld, changed };
  }
}
