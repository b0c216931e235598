// Who is connected. Each gateway reports the counts that have changed, along with those for the quota.
import { Controller } from '@nestjs/common';
import { z } from 'zod';
import { Serves, Workspaces, type Called } from '#access';
import { Database, type Queryable } from '#postgres';
import { fields, type Principal, type StreamReader } from '#protocol';
import { readPage } from '#runtime';

/** A reader that sees the whole workspace has no subject, which is stored as the empty one. */
const readerOf = ({ workspaceId, name, role, grant }: Principal): string =>
  JSON.stringify([workspaceId, name, role === 'member' ? name : (grant?.subject ?? '')]);

export class Presence {
  private readonly counts = new Map<string, number>();
  private changed = new Set<string>();

  count(principal: Principal, change: number): void {
    const reader = readerOf(principal);
    const streams = (this.counts.get(reader) ?? 0) + change;
    if (streams > 0) this.counts.set(reader, streams);
    else this.counts.delete(reader);
    this.changed.add(reader);
  }

  /** `isNew` says that the database knows nothing of this gateway's streams. */
  async report(db: Queryable, gatewayId: string, isNew: boolean): Promise<void> {
    const readers = [...(isNew ? this.counts.keys() : this.changed)];
    this.changed = new Set();
    if (readers.length === 0) return;
    try {
      await db.query(
        `with counts as (
           select reader ->> 0 as workspace_id, reader ->> 1 as key_name, reader ->> 2 as subject, streams
           from unnest($2::jsonb[], $3::int[]) given (reader, streams)
         ), gone as (
           delete from runfeed.gateway_readers where ctid = any (array(
             select found.row_id from counts c, lateral (
               select ctid as row_id from runfeed.gateway_readers r
               where (r.workspace_id, r.key_name, r.subject, r.gateway_id) = (c.workspace_id, c.key_name, c.subject, $1) offset 0
             ) found where c.streams = 0))
         )
         insert into runfeed.gateway_readers select workspace_id, key_name, subject, $1, streams from counts where streams > 0
         on conflict (workspace_id, key_name, subject, gateway_id) do update set open_streams = excluded.open_streams`,
        [gatewayId, readers, readers.map((reader) => this.counts.get(reader) ?? 0)],
      );
    } catch (error) {
      for (const reader of readers) this.changed.add(reader);
      throw error;
    }
  }
}

/** Joins the counts `s` to their gateway, if that is still reporting. */
export const OF_LIVE_GATEWAY = `join runfeed.gateways g on g.id = s.gateway_id and g.reported_at > now() - interval '10s'`;

const place = z.tuple([fields.name, fields.name.or(z.literal(''))]);

@Controller()
export class PresenceController {
  constructor(
    private readonly database: Database,
    private readonly workspaces: Workspaces,
  ) {}

  @Serves('streams', 'list')
  async list({ workspaceId, query }: Called<'streams', 'list'>) {
    const read = (after = ['', ''], limit: number): Promise<StreamReader[]> =>
      this.database.readerFor(workspaceId).query(
        `select key_name as key, nullif(subject, '') as subject, sum(open_streams) as count from runfeed.gateway_readers s ${OF_LIVE_GATEWAY}
         where workspace_id = $1 and (key_name, s.subject) > ($2, $3) group by key_name, s.subject order by key_name, s.subject limit $4`,
        [workspaceId, ...after, limit],
      );
    const { items, next_cursor } = await readPage(query, {
      place,
      placeOf: ({ key, subject }) => [key, subject ?? ''],
      read,
    });
    if (items.length === 0) await this.workspaces.get(workspaceId);
    return { streams: items, next_cursor };
  }
}
