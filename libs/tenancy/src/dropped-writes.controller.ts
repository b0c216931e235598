import { Body, Controller, Post } from '@nestjs/common';
import { Workspace, Workspaces, type Scope } from '#access';
import { audited, claimsOf, HeadLocks, WriteRate } from '#log';
import { auditDraft, droppedInput, type DroppedInput } from '#protocol';
import { Answers, counter } from '#runtime';

/** A write that a client gives up never reaches Runfeed, so the client reports their number once it can. */
@Controller('v1/usage')
export class DroppedWritesController {
  private readonly dropped = counter('dropped_writes_total', 'Writes that clients have reported as given up.');

  constructor(
    private readonly headLocks: HeadLocks,
    private readonly rate: WriteRate,
    private readonly workspaces: Workspaces,
  ) {}

  @Post('dropped')
  @Answers(204, 'Report writes that this client has given up')
  async report(
    @Workspace() { by, workspaceId }: Scope,
    @Body({ schema: droppedInput }) { count, idempotency_key }: DroppedInput,
  ): Promise<void> {
    await this.rate.spend(workspaceId, 1);
    const [claim] = claimsOf({ principal: by, workspaceId }, { idempotency_key });
    const event = auditDraft('writes.dropped', by, workspaceId, { data: { count } });
    const isNew = await audited(this.headLocks.for(workspaceId), event, {
      sql: `insert into runfeed.idempotency_claims (workspace_id, claim, fingerprint, seq, envelope, created_at)
        select $1, $2, '', seq + 1, '{}', now() from head on conflict do nothing returning workspace_id`,
      values: [workspaceId, claim, count],
      steps: {
        counted: `update runfeed.workspaces set writes_dropped = least(writes_dropped + $3, ${Number.MAX_SAFE_INTEGER})
          where id = (select workspace_id from changed) returning 1`,
      },
    });
    if (isNew) this.dropped.inc(count);
    else await this.workspaces.get(workspaceId);
  }
}
