import { Injectable } from '@nestjs/common';
import { SharedLogReader } from '#log';
import { shows, viewOf } from '#protocol';
import { Database, readDueScans, saveScan, type Match, type Scan } from '#store';

const WORKSPACES_PER_PASS = 50;
const EVENTS_PER_SCAN = 256;

export interface ScanOutcome {
  /** Whether a webhook is owed more than it was. */
  matched: boolean;
  hasMore: boolean;
}

/**
 * Reads each log once for all its webhooks, and marks those that are owed an event. So an event costs its recipients,
 * and a webhook whose filter is quiet costs no job and no write, and is never overtaken by retention.
 */
@Injectable()
export class Scanner {
  constructor(
    private readonly database: Database,
    private readonly reader: SharedLogReader,
  ) {}

  async scan(): Promise<ScanOutcome> {
    const scans = await readDueScans(this.database.main, WORKSPACES_PER_PASS);
    const found = await Promise.all(scans.map(async (scan) => ({ scan, ...(await this.match(scan)) })));
    for (const { scan, through, matches } of found) await saveScan(this.database.main, scan, through, matches);
    return {
      matched: found.some(({ matches }) => matches.length > 0),
      hasMore: scans.length === WORKSPACES_PER_PASS || found.some(({ scan, through }) => through < scan.head),
    };
  }

  private async match({
    epoch,
    workspaceId,
    scanned,
    head,
    webhooks,
  }: Scan): Promise<{ through: number; matches: Match[] }> {
    const after = Math.max(scanned, Math.min(head, ...webhooks.map(({ known }) => known)));
    if (after === head) return { through: head, matches: [] };
    const slice = await this.reader.read({ epoch, workspaceId, after, count: Math.min(head - after, EVENTS_PER_SCAN) });
    if (slice.kind !== 'events') {
      // Nobody can tell whose the lost events were. Each webhook finds out from its cursor, and says so.
      const last = slice.kind === 'expired' ? Math.min(slice.floor, head) : head;
      return { through: last, matches: webhooks.map(({ id }) => ({ id, first: after + 1, last })) };
    }
    const matches = webhooks.flatMap(({ id, owner, filter, known }) => {
      const view = viewOf(owner, filter);
      const shown = slice.events.filter(({ cursor, facets }) => cursor > known && shows(view, facets));
      const [first, last] = [shown[0], shown.at(-1)];
      return first && last ? { id, first: first.cursor, last: last.cursor } : [];
    });
    return { through: slice.through, matches };
  }
}
