import { Controller } from '@nestjs/common';
import { z } from 'zod';
import { Serves, Workspaces, type Called } from '#access';
import { HeadLocks, type Target } from '#log';
import { Database } from '#postgres';
import { Problem } from '#protocol';
import { readPage } from '#runtime';
import { discardSetAside, listSetAside, replaySetAside } from './staged-store.js';

const rowId = z
  .string()
  .regex(/^\d{1,15}$/)
  .transform(Number);

/** The calls of `runfeed.emit` and `runfeed.record_run` that were committed, but that no relay could append. */
@Controller()
export class SetAsideController {
  constructor(
    private readonly database: Database,
    private readonly headLocks: HeadLocks,
    private readonly workspaces: Workspaces,
  ) {}

  @Serves('setAside', 'list')
  async list({ workspaceId, query }: Called<'setAside', 'list'>) {
    const { items, next_cursor } = await readPage(query, {
      place: rowId,
      read: (after, limit) => listSetAside(this.database.readerFor(workspaceId), workspaceId, after ?? 0, limit),
      placeOf: (row) => String(row.id),
      fits: (row) => row.body !== null,
    });
    if (items.length === 0) await this.workspaces.get(workspaceId);
    const rows = items.map((row) => ({
      ...row,
      staged_at: row.staged_at.toISOString(),
      set_aside_at: row.set_aside_at.toISOString(),
      body: row.body ?? '',
    }));
    return { rows, next_cursor };
  }

  @Serves('setAside', 'replay')
  replay(called: Called<'setAside', 'replay'>): Promise<void> {
    return this.change(replaySetAside, called);
  }

  @Serves('setAside', 'discard')
  discard(called: Called<'setAside', 'discard'>): Promise<void> {
    return this.change(discardSetAside, called);
  }

  private async change(operation: typeof replaySetAside, { by, workspaceId, name }: Target): Promise<void> {
    const id = rowId.safeParse(name).data;
    if (id !== undefined && (await operation(this.headLocks.for(workspaceId), { by, workspaceId, id }))) return;
    throw new Problem('not_found', 'This workspace has no such row set aside. It may have been replayed already.');
  }
}
