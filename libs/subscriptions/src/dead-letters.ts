// A dead letter is a copy of an event that used up a subscription's `max_attempts`. It stays until it is delivered or deleted.
import { z } from 'zod';
import {
  Edit,
  envelopeWithin,
  erasureValues,
  isErasedCopySql,
  isKeptCopySql,
  takeSubjectOff,
  Parameters,
  viewSql,
  type LogEntry,
  type Target,
} from '#log';
import { deleteSome, lease, type Queryable, type SubjectErasure } from '#postgres';
import { LIMITS, Problem, viewOf, type ListQuery, type Principal, type Resend } from '#protocol';
import { counter, readPage } from '#runtime';
import { TRY_NOW, type StoredSubscription, type SubscriptionKind } from './subscription-store.js';

const made = counter('dead_letters_total', 'Events that a webhook or a consumer has passed over.');

/** A consumer may have been given to another key since, so the letters are limited to the reader's subjects. */
const shownTo = (reader: Principal, parameters: Parameters): string =>
  viewSql({ subjects: viewOf(reader).subjects, conditions: [], hidesAudit: false }, parameters);

const EVENT = 'seq, type, key_name, run_id, visible_to, envelope';

/**
 * Makes a dead letter of an event that has used up its attempts, and moves the cursor past it. It does nothing if there is
 * no room, so the event is tried again and none is lost. The lock on the event orders this with an erasure,
 * whose trigger deletes the copy.
 */
export async function passOver(db: Queryable, { id, lease_token }: StoredSubscription): Promise<void> {
  const passed = await db.query(
    `with failed as (
       select w.id, w.workspace_id, w.failed_seq, w.failures, w.last_error from runfeed.subscriptions w
       where w.id = $1 and ${lease.isHeld('$2')} and w.failed_seq = w.cursor + 1 and w.leased_events is null
         and (select count(*) from runfeed.dead_letters where subscription_id = w.id) < ${LIMITS.deadLettersPerCursor}
         and (select count(*) from runfeed.dead_letters where workspace_id = w.workspace_id) < ${LIMITS.deadLettersPerWorkspace}
       for no key update
     ), logged as (
       select ${EVENT} from runfeed.events where (workspace_id, seq) = (select workspace_id, failed_seq from failed) for share
     ), owed as (
       select ${EVENT} from runfeed.owed_events where (subscription_id, seq) = (select id, failed_seq from failed) for share
     ), exhausted as (
       select * from failed, (select * from logged union all select * from owed limit 1) event
     ), copied as (
       insert into runfeed.dead_letters (subscription_id, seq, workspace_id, type, key_name, run_id, visible_to, attempts, error, envelope)
       select id, seq, workspace_id, type, key_name, run_id, visible_to, failures, last_error, envelope
       from exhausted where type <> 'event.erased' and envelope is not null
       on conflict (subscription_id, seq) do update
         set attempts = dead_letters.attempts + excluded.attempts, error = excluded.error, failed_at = now()
     )
     update runfeed.subscriptions set cursor = failed_seq, ${TRY_NOW} where id = (select id from exhausted) returning 1`,
    [id, lease_token],
  );
  made.inc(passed.length);
}

export async function readResend(db: Queryable, id: string, reader: Principal): Promise<LogEntry | undefined> {
  const parameters = new Parameters();
  const [letter] = await db.query<LogEntry>(
    `select seq as cursor, envelope from runfeed.dead_letters
     where subscription_id = ${parameters.bind(id, 'uuid')} and resend and ${shownTo(reader, parameters)} order by seq limit 1`,
    parameters.values,
  );
  return letter;
}

/** A dead letter that is sent again gets one attempt. With no `error` it was delivered. */
export async function settleResend(db: Queryable, id: string, seq: number, error?: string | null): Promise<void> {
  const which = 'where subscription_id = $1 and seq = $2';
  if (error === undefined) await db.query(`delete from runfeed.dead_letters ${which}`, [id, seq]);
  else {
    const set = 'resend = false, attempts = attempts + 1, error = $3, failed_at = now()';
    await db.query(`update runfeed.dead_letters set ${set} ${which}`, [id, seq, error]);
  }
}

/** The dead letters of one subscription, as one caller may see them. It reads on `db`, and makes changes on `locks`. */
export class DeadLetters {
  constructor(
    private readonly db: Queryable,
    private readonly locks: Queryable,
    private readonly kind: SubscriptionKind,
    private readonly subscription: Target & { id: string },
  ) {}

  /** Gives a page as JSON text, so that the envelopes' numbers stay exact. */
  async page(query: ListQuery): Promise<string> {
    const read = (after: number | undefined, limit: number) => {
      const parameters = new Parameters();
      return this.db.query<{ seq: number; envelope: string | null }>(
        `select seq, attempts, error, failed_at, resend as resending, ${envelopeWithin(String(LIMITS.pageBytes), 'seq')} from (
           select * from runfeed.dead_letters where ${this.own(parameters)} and seq > ${parameters.bind(after ?? 0, 'bigint')}
           order by seq limit ${parameters.bind(limit, 'int')}
         ) letters order by seq`,
        parameters.values,
      );
    };
    const { items, next_cursor } = await readPage(query, {
      place: z.coerce.number().int(),
      placeOf: ({ seq }) => String(seq),
      fits: ({ envelope }) => envelope !== null,
      read,
    });
    const letters = items.map(({ envelope, ...rest }) => `${JSON.stringify(rest).slice(0, -1)},"event":${envelope}}`);
    return `{"dead_letters":[${letters.join()}],"next_cursor":${JSON.stringify(next_cursor)}}`;
  }

  async resend(seqs?: number[] | null): Promise<Resend> {
    const parameters = new Parameters();
    const chosen = `${this.own(parameters)} and ${seqs ? `seq = any (${parameters.bind(seqs, 'bigint[]')})` : 'true'}`;
    const resend = await new Edit(this.locks, this.subscription, `${this.kind}.dead_letters_retried`).commit<Resend>({
      data: { seqs: seqs ?? null },
      sql: `select count(*) as resending from runfeed.dead_letters where ${chosen} and exists (select from head) having count(*) > 0`,
      values: parameters.values,
      steps: { marked: `update runfeed.dead_letters set resend = true from changed where ${chosen} returning 1` },
    });
    if (seqs && !resend) throw noSuchLetter();
    return resend ?? { resending: 0 };
  }

  async delete(seq: string): Promise<void> {
    if (!/^\d{1,16}$/.test(seq)) throw noSuchLetter();
    const parameters = new Parameters();
    const sql = `delete from runfeed.dead_letters
      where ${this.own(parameters)} and seq = ${parameters.bind(seq, 'bigint')} and exists (select from head) returning 1`;
    const edit = new Edit(this.locks, this.subscription, `${this.kind}.dead_letter_deleted`);
    if (!(await edit.commit({ sql, values: parameters.values, data: { seq: Number(seq) } }))) throw noSuchLetter();
  }

  private own(parameters: Parameters): string {
    return `subscription_id = ${parameters.bind(this.subscription.id, 'uuid')} and ${shownTo(this.subscription.by, parameters)}`;
  }
}

const noSuchLetter = (): Problem => new Problem('not_found', 'It has no dead letter with that seq.');

/** Deletes those whose event the erasure blanks, or would if the log still held it. It must come before the runs' erasure. */
export async function eraseDeadLetters(db: Queryable, workspaceId: string, erasure: SubjectErasure): Promise<void> {
  const [table, values] = ['dead_letters', erasureValues(workspaceId, erasure)];
  while ((await deleteSome(db, table, `${isErasedCopySql(table)} limit 1000`, values)) > 0);
  const rows = `select ctid from runfeed.dead_letters where ${isKeptCopySql(table)}`;
  if (erasure.leaving) await takeSubjectOff(db, erasure.subject, { table, names: ['key_name'], rows, values });
}
