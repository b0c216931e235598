import { Injectable } from '@nestjs/common';
import { Database, type Queryable } from '#postgres';
import { Problem, type Limits } from '#protocol';
import { WorkspaceLimits } from './limits.js';

/** A core takes this much of a second's rate at a time, so that it asks PostgreSQL a few times a second at most. */
const LEASE_SECONDS = 0.1;

interface Allowance {
  credit: number;
  refusedUntil: number;
  leasing?: Promise<void>;
}

/** Enforces each workspace's write rate across all cores. A flood is refused from memory, with no query. */
@Injectable()
export class WriteRate {
  /** The key is the limits object, so a change of limits starts a new allowance. */
  private readonly allowances = new WeakMap<Limits, Allowance>();

  constructor(
    private readonly limits: WorkspaceLimits,
    private readonly database: Database,
  ) {}

  /** Throws if the workspace is known to be over its rate. It is called before a body is read. */
  refuseIfSpent(workspaceId: string): void {
    const limits = this.limits.of(workspaceId);
    const waitMs = (this.allowances.get(limits)?.refusedUntil ?? 0) - performance.now();
    if (waitMs <= 0) return;
    const detail = `This workspace may write ${limits.writes_per_second} events a second. Nothing was written; slow down.`;
    throw new Problem('rate_limited', detail, { retry_after_seconds: Math.ceil(waitMs / 1000) });
  }

  isLimited(workspaceId: string): boolean {
    return this.limits.of(workspaceId).writes_per_second !== null;
  }

  async spend(workspaceId: string, events: number): Promise<void> {
    const limits = this.limits.of(workspaceId);
    if (limits.writes_per_second === null) return;
    const allowance = this.allowances.get(limits) ?? { credit: 0, refusedUntil: 0 };
    this.allowances.set(limits, allowance);

    while (allowance.credit < events) {
      this.refuseIfSpent(workspaceId);
      const wanted = Math.max(events - allowance.credit, Math.ceil(limits.writes_per_second * LEASE_SECONDS));
      await (allowance.leasing ??= this.lease(workspaceId, allowance, wanted));
    }
    allowance.credit -= events;
  }

  private async lease(workspaceId: string, allowance: Allowance, events: number): Promise<void> {
    try {
      const waitMs = await takeWriteCredit(this.database.for(workspaceId), workspaceId, events);
      if (waitMs === 0) allowance.credit += events;
      else allowance.refusedUntil = performance.now() + waitMs;
    } finally {
      allowance.leasing = undefined;
    }
  }
}

/**
 * Charges events to a workspace's rate, unless it is in debt. A charge may put it in debt, so that a batch larger than
 * the rate can pass too. Returns the milliseconds until it is out of debt, or 0 if the charge was made.
 */
async function takeWriteCredit(db: Queryable, workspaceId: string, events: number): Promise<number> {
  const [debt] = await db.query<{ ms: number }>(
    `with out_of_debt as (
       select from runfeed.limits
       where workspace_id = $1 and writes_per_second is not null and paid_until <= now() for no key update
     ), charged as materialized (
       select runfeed.charge_writes($1, $2) from out_of_debt
     )
     select greatest(ceil(extract(epoch from greatest(paid_until, now()) - now()) * 1000), 1)::float8 as ms
     from runfeed.limits
     where workspace_id = $1 and writes_per_second is not null and not exists (select from charged)`,
    [workspaceId, events],
  );
  return debt?.ms ?? 0;
}
