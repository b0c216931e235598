import { deleteJobSql, INSERT_JOB } from '#jobs';
import type { Edit } from '#log';
import type { Queryable } from '#postgres';
import { newId, type WebhookAttempt } from '#protocol';

export const RING_SLOTS = 50;
const TEST_SLOT = -1;

export interface TestInput {
  /** The id of both the attempt and the event that it sends. */
  id: string;
}

/** Stores a JSON array of attempts for the webhook `w`. */
export function storeAttemptsSql(attempts: string, slot: string): string {
  const fields = ['id', 'at', 'seq', 'event_id', 'ok', 'status', 'error', 'duration_ms'];
  const of = (table: string): string => fields.map((field) => `${table}.${field}`).join();
  return `insert into runfeed.webhook_attempts (webhook_id, slot, ${fields.join()})
    select w.id, ${slot}, ${of('a')} from w, json_to_recordset(${attempts})
      a (index int, id uuid, at timestamptz, seq bigint, event_id uuid, ok boolean, status int, error text, duration_ms int)
    on conflict (webhook_id, slot) do update set (${fields.join()}) = (${of('excluded')})`;
}

/** Newest first. */
export async function readAttempts(db: Queryable, webhookId: string): Promise<WebhookAttempt[]> {
  const rows = await db.query<Omit<WebhookAttempt, 'at'> & { at: Date }>(
    `select id, at, seq, event_id, ok, status, error, duration_ms from runfeed.webhook_attempts
     where webhook_id = $1 order by id desc`,
    [webhookId],
  );
  return rows.map((row) => ({ ...row, at: row.at.toISOString() }));
}

/** Returns the id that the attempt will have. The job has the webhook's id, so overlapping tests become one. */
export async function requestTest(edit: Edit): Promise<string | undefined> {
  const job = await edit.commit<{ input: TestInput }>({
    sql: `${INSERT_JOB} select $1, 'test_webhook', $2, $3 from head
      on conflict (id) do update set state = 'pending' returning input`,
    values: [edit.name, edit.workspaceId, JSON.stringify({ id: newId() } satisfies TestInput)],
  });
  return job?.input.id;
}

export async function finishTest(db: Queryable, webhookId: string, attempt: WebhookAttempt): Promise<void> {
  await db.query(
    `with job as (${deleteJobSql('$1')}), w as (select id from runfeed.subscriptions where id = $1)
     ${storeAttemptsSql('$2', String(TEST_SLOT))}`,
    [webhookId, JSON.stringify([attempt])],
  );
}
