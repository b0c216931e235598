import { Injectable } from '@nestjs/common';
import { keyIdOf } from '#access';
import { Database, type Queryable } from '#postgres';
import {
  checkCursor,
  RESOURCES,
  DEFAULT_LEASE_SECONDS,
  DEFAULT_PAGE_SIZE,
  invalid,
  keyRefused,
  Problem,
} from '#protocol';
import type { AckInput, ExtendInput, NackInput, Principal, PullInput } from '#protocol';
import { backoffSeconds } from '../backoff.js';
import { passOver, settleResend } from '../dead-letters.js';
import { goesOneByOne, readNext } from '../next-events.js';
import { extendLease, readLeasable, release, takeLease, type Leasable, type LeasedEvents } from './pull-store.js';
import { WaitingPulls } from './waiting-pulls.js';

const PULL_BYTES = 1024 * 1024;
const NOTHING = '{"events":[],"lease":null}';

export interface NamedConsumer {
  by: Principal;
  workspaceId: string;
  name: string;
}

interface Caller {
  signal: AbortSignal;
  /** Throws if the caller's key may no longer read. */
  recheck: () => Promise<void>;
}

export const consumerNotFound = (): Problem =>
  new Problem('not_found', 'There is no such consumer, or this key may not use it. Check its name.');

const keyRevoked = (): Problem =>
  new Problem('invalid_state', "This consumer's key is revoked or expired. An admin can give it another key_name.");

const leaseIsOver = (): Problem =>
  new Problem('invalid_state', 'This lease has run out or was ended. Its events are handed out again, so pull anew.');

/** Hands a consumer's events to one caller at a time. The cursor moves only past what was acknowledged. */
@Injectable()
export class Pulls {
  constructor(
    private readonly database: Database,
    private readonly waiting: WaitingPulls,
  ) {}

  /** Answers with JSON text. */
  async pull(named: NamedConsumer, input: PullInput, { signal, recheck }: Caller): Promise<string> {
    const endsAt = performance.now() + (input.wait_seconds ?? 0) * 1000;
    for (;;) {
      const consumer = await this.readSettled(named);
      const isFree = consumer.is_due && !consumer.leased_events;
      const reply = isFree ? await this.tryLease(consumer, input, signal) : undefined;
      if (reply) return reply;
      const leftMs = endsAt - performance.now();
      if (leftMs < 1 || this.waiting.stopping || signal.aborted) return NOTHING;
      await this.waiting.wait(named.workspaceId, consumer.id, leftMs, signal);
      if (this.waiting.stopping || signal.aborted) return NOTHING;
      await recheck();
    }
  }

  async ack(named: NamedConsumer, input: AckInput): Promise<void> {
    const { db, consumer, lease } = await this.readOpen(named, input.lease);
    const upTo = input.through_seq ?? lease.last;
    const succeeded = upTo >= lease.first;
    // A dead letter is settled first. After a crash in between, its lease runs out with nothing left to count against.
    if (lease.through === null && succeeded) await settleResend(db, consumer.id, lease.first);
    const cursor = lease.through === null ? 0 : upTo >= lease.last ? lease.through : upTo;
    if (!(await release(db, consumer, { cursor, succeeded: succeeded && lease.through !== null }))) throw leaseIsOver();
  }

  async nack(named: NamedConsumer, input: NackInput): Promise<void> {
    const { db, consumer, lease } = await this.readOpen(named, input.lease);
    const seq = input.seq ?? undefined;
    if (seq !== undefined && (seq < lease.first || seq > lease.last))
      throw invalid({ field: 'seq', detail: `This lease holds the events from ${lease.first} to ${lease.last}.` });
    const error = input.error?.toWellFormed().replaceAll('\0', '\ufffd') ?? null;
    const failures = (seq ?? 0) > lease.first ? 1 : consumer.failures + 1;
    const rest = input.delay_seconds ?? backoffSeconds(failures);
    if (!(await fail(db, consumer, lease, { seq, error, rest }))) throw leaseIsOver();
    if (consumer.max_attempts !== null) await this.readSettled(named);
  }

  async extend(named: NamedConsumer, input: ExtendInput): Promise<void> {
    const { db, consumer } = await this.readOpen(named, input.lease);
    if (!(await extendLease(db, consumer, input.lease_seconds ?? DEFAULT_LEASE_SECONDS))) throw leaseIsOver();
  }

  /** Gives the reply if there were events and this caller got their lease. It moves the cursor past what is not for it. */
  private async tryLease(consumer: Leasable, input: PullInput, signal: AbortSignal): Promise<string | undefined> {
    const { owner, workspace_id: workspaceId } = consumer;
    if (!owner) throw keyRevoked();
    const [db, reader] = [this.database.for(workspaceId), this.database.readerFor(workspaceId, signal)];
    const size = { limit: goesOneByOne(consumer) ? 1 : (input.limit ?? DEFAULT_PAGE_SIZE), maxBytes: PULL_BYTES };
    let { cursor } = consumer;
    for (;;) {
      const next = await readNext(reader, { ...consumer, owner, cursor }, size);
      if (next.kind === 'revoked') throw keyRevoked();
      if (next.kind === 'expired') {
        checkCursor(cursor, next, 'rewind it to after_seq 0 or to the head');
        return undefined;
      }
      const events = next.kind === 'log' ? next.events : [next.event];
      const [first, last] = [events[0]?.cursor, events.at(-1)?.cursor];
      if (first !== undefined && last !== undefined) {
        const leased = { first, last, through: next.kind === 'log' ? next.through : null };
        if (signal.aborted) return undefined;
        const token = await takeLease(db, consumer, leased, input.lease_seconds ?? DEFAULT_LEASE_SECONDS);
        return token && `{"events":[${events.map(({ envelope }) => envelope).join()}],"lease":"${token}"}`;
      }
      if (next.kind === 'resend' || (cursor = next.through) >= next.head) break;
    }
    if (consumer.cursor < consumer.owed_seq) await release(db, consumer, { cursor, succeeded: false });
    return undefined;
  }

  /** Reads a consumer, after counting a lease that ran out as a failure, and passing over an event with no attempts left. */
  private async readSettled(named: NamedConsumer): Promise<Leasable> {
    const db = this.database.for(named.workspaceId);
    let consumer = await this.read(named);
    if (consumer.leased_events && consumer.is_due) {
      if (consumer.was_interrupted) await release(db, consumer, { cursor: 0, succeeded: false });
      else await fail(db, consumer, consumer.leased_events, { error: 'Its lease ran out.', rest: 0 });
      consumer = await this.read(named);
    }
    if (!consumer.is_exhausted || consumer.leased_events) return consumer;
    await passOver(db, consumer);
    return this.read(named);
  }

  private async readOpen(named: NamedConsumer, token: string) {
    const consumer = await this.read(named);
    const { leased_events: lease, lease_token, is_due } = consumer;
    if (!lease || lease_token !== token || is_due) throw leaseIsOver();
    return { db: this.database.for(named.workspaceId), consumer, lease };
  }

  private async read(named: NamedConsumer): Promise<Leasable> {
    const isName = RESOURCES.consumers.id.safeParse(named.name).success;
    const consumer = isName ? await readLeasable(this.database.for(named.workspaceId), named) : undefined;
    if (!consumer) throw consumerNotFound();
    // The row may show the revocation of the caller's key before this process has heard of it.
    if (!consumer.owner) throw consumer.key_id === keyIdOf(named.by) ? keyRefused() : keyRevoked();
    return consumer;
  }
}

/** Ends a lease as failed: at the event `seq` if that is known, and otherwise as a whole. */
async function fail(
  db: Queryable,
  consumer: Leasable,
  lease: LeasedEvents,
  { seq, error, rest }: { seq?: number; error: string | null; rest: number },
): Promise<boolean> {
  if (lease.through === null) {
    await settleResend(db, consumer.id, lease.first, error);
    return release(db, consumer, { cursor: 0, succeeded: false });
  }
  const failure = { first: seq ?? lease.first, last: seq ?? lease.last, error };
  return release(db, consumer, { cursor: failure.first - 1, succeeded: failure.first > lease.first, failure }, rest);
}
