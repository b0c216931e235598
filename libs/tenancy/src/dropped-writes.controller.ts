import { Body, Controller, Post } from '@nestjs/common';
import { Workspace, Workspaces, type Scope } from '#access';
import { countDroppedWrites, HeadLocks, WriteRate } from '#log';
import { droppedInput, type DroppedInput } from '#protocol';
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
    @Body({ schema: droppedInput }) input: DroppedInput,
  ): Promise<void> {
    await this.rate.spend(workspaceId, 1);
    const isNew = await countDroppedWrites(this.headLocks.for(workspaceId), by, workspaceId, input);
    if (isNew) this.dropped.inc(input.count);
    else await this.workspaces.get(workspaceId);
  }
}
