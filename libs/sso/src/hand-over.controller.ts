import { Controller } from '@nestjs/common';
import { forgetLapse, isPerson, readPrincipal, readRole, Serves, type Called } from '#access';
import { HeadLocks } from '#log';
import { Database } from '#postgres';
import { hasScope, invalid, Problem, type Holdings } from '#protocol';
import { handOver, readWorkspacesHeld } from './holdings.js';

@Controller()
export class HandOverController {
  constructor(
    private readonly database: Database,
    private readonly headLocks: HeadLocks,
  ) {}

  @Serves('keys', 'handOver')
  async handOver({ by, workspaceId, name, body: input }: Called<'keys', 'handOver'>): Promise<Holdings> {
    const db = this.database.for(workspaceId);
    const role = isPerson(name) && (await readRole(db, workspaceId, name));
    if (!role) throw new Problem('not_found', 'This workspace has no such person. Check the name in GET /v1/keys.');
    const to = await readPrincipal(db, workspaceId, input.to);
    if (!to || !hasScope(to, 'read'))
      throw invalid({
        field: 'to',
        detail: 'Must name a key of this workspace that is in use and has the scope read.',
      });
    // With a higher role, a member's endpoint would get the whole workspace. With a lower one, it would miss events.
    if (to.role !== role) throw invalid({ field: 'to', detail: `Must have the person's role, which is ${role}.` });

    const total: Holdings = { webhooks: 0, consumers: 0, exports: 0 };
    for (const id of await readWorkspacesHeld(db, workspaceId, name)) {
      const given = await handOver(this.headLocks.for(id), by, id, name, to);
      for (const kind of Object.keys(total) as (keyof Holdings)[]) total[kind] += given?.[kind] ?? 0;
    }
    await forgetLapse(db, workspaceId, name);
    return total;
  }
}
