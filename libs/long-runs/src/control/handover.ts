import { Injectable } from '@nestjs/common';
import { claimsOf, HeadLocks, keepClaims, runNotFound, WriteRate, type WriteContext } from '#log';
import type { Queryable } from '#postgres';
import type { HandoverReply, TakeInput, WaitInput } from '#protocol';
import { RunFinder } from '../run-store.js';

type StateRow = Omit<HandoverReply, 'code' | 'cancel_reason'> & Record<'code' | 'cancel_reason', string | null>;

function replyOf([row]: StateRow[]): HandoverReply {
  if (!row) throw runNotFound();
  const cancel_reason = row.cancelled && row.cancel_reason ? (JSON.parse(row.cancel_reason) as string) : undefined;
  return { ...row, code: row.code ?? undefined, cancel_reason };
}

export async function letRunWait(db: Queryable, runId: string, seconds: number): Promise<HandoverReply> {
  return replyOf(await db.query('select * from runfeed.let_run_wait($1, $2)', [runId, seconds]));
}

export async function takeRun(db: Queryable, runId: string, input: TakeInput): Promise<HandoverReply> {
  const values = [runId, input.started_at, input.timeout_seconds];
  return replyOf(await db.query('select * from runfeed.take_run($1, $2, $3)', values));
}

/** Lets one process start a run that another takes later, as when a job waits in a queue. Neither call writes an event. */
@Injectable()
export class Handover {
  constructor(
    private readonly finder: RunFinder,
    private readonly rate: WriteRate,
    private readonly headLocks: HeadLocks,
  ) {}

  async wait(context: WriteContext, id: string, { seconds, keep_keys }: WaitInput): Promise<HandoverReply> {
    const { principal, workspaceId } = context;
    const claims = (keep_keys ?? []).flatMap((idempotency_key) =>
      claimsOf({ principal, workspaceId }, { idempotency_key }),
    );
    // Each kept idempotency record stays on disk for the whole wait, so each counts as one write.
    const [db, runId] = await this.admit(context, id, Math.max(1, claims.length));
    const reply = await letRunWait(db, runId, seconds);
    // The process that comes for a cancelled run must still find it.
    if (claims.length > 0 && (reply.waiting || reply.cancelled)) await keepClaims(db, workspaceId, claims, seconds);
    return reply;
  }

  async take(context: WriteContext, id: string, input: TakeInput): Promise<HandoverReply> {
    return takeRun(...(await this.admit(context, id, 1)), input);
  }

  private async admit(context: WriteContext, id: string, writes: number): Promise<[db: Queryable, runId: string]> {
    const { run } = await this.finder.toWrite(context, id);
    await this.rate.spend(context.workspaceId, writes);
    return [this.headLocks.for(context.workspaceId), run.run_id];
  }
}
