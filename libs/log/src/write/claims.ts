// An idempotency record holds the first reply to its write. That of a finished run is empty for as long as history has the
// run, which saves a copy of nearly every run.
import { deleteSome, type Progress, type Queryable, type SubjectErasure } from '#postgres';
import { envelopeOfRow, LIMITS, newId, outlineAndFacetsOf, tombstoneOf, withoutSubject, type RunRow } from '#protocol';
import { erasureValues, IS_KEPT, IS_SUBJECTS_RUN, isKept } from '../retention/erasure-sql.js';
import { RUN_ROW } from '../runs/run-sql.js';

/** This bounds a step's memory: 200 envelopes of the largest size take 13 MiB. */
const CLAIMS_PER_STEP = 200;

interface ClaimedRow {
  claim: string;
  seq: number;
  created_at: Date;
  envelope: string | null;
  run: RunRow | null;
}

/** Reads the first envelopes of repeated writes. It is separate from `append`, whose reply must stay small. */
export async function readClaimed(db: Queryable, workspace_id: string, claims: string[]): Promise<Map<string, string>> {
  const rows = await db.query<ClaimedRow>(
    `select claim, seq, created_at, first.envelope, case when first.envelope is null then (
       select ${RUN_ROW} from runfeed.run_ended_at_seq($1, c.seq) id, runfeed.find_run(id)) end as run
     from unnest($2::text[]) wanted, lateral (
       select * from runfeed.idempotency_claims where (workspace_id, claim) = ($1, wanted) offset 0
     ) c, lateral (
       select coalesce(nullif(c.envelope, ''), (select envelope from runfeed.events where workspace_id = $1 and seq = c.seq)) offset 0
     ) first (envelope)`,
    [workspace_id, claims],
  );
  // Retention copies a run into its record before it deletes it, so a run that is found nowhere was erased.
  const envelopeOf = ({ seq, created_at, envelope, run }: ClaimedRow): string =>
    envelope ??
    (run ? envelopeOfRow(run) : tombstoneOf({ seq, id: newId(), ts: created_at.toISOString(), workspace_id }));
  return new Map(rows.map((row) => [row.claim, envelopeOf(row)]));
}

interface Reply {
  workspace_id: string;
  claim: string;
  envelope: string;
}

async function storeReplies(db: Queryable, replies: Reply[], onlyIf = 'true'): Promise<void> {
  if (replies.length === 0) return;
  await db.query(
    `update runfeed.idempotency_claims c set envelope = given.envelope
     from json_to_recordset($1) given (workspace_id text, claim text, envelope text), lateral (
       select ctid from runfeed.idempotency_claims where (workspace_id, claim) = (given.workspace_id, given.claim) offset 0
     ) found
     where c.ctid = found.ctid and ${onlyIf}`,
    [JSON.stringify(replies)],
  );
}

export interface StoredRun {
  run_id: string;
  workspace_id: string;
  seq: number;
  updated_at: Date;
}

/** Gives the records that rely on these runs a copy of their envelope. A record has the time of its run's commit. */
export async function copyIntoClaims(db: Queryable, runs: StoredRun[]): Promise<void> {
  const since = Date.now() - 2 * LIMITS.idempotencySeconds * 1000;
  const recent = runs.filter(({ updated_at }) => updated_at.getTime() > since);
  if (recent.length === 0) return;
  const claims = await db.query<Omit<Reply, 'envelope'> & { seq: number }>(
    `select workspace_id, claim, seq from unnest($1::timestamptz[]) moment, lateral (
       select * from runfeed.idempotency_claims where created_at = moment and envelope = '' offset 0) c`,
    [[...new Set(recent.map(({ updated_at }) => updated_at.toISOString()))]],
  );
  const runIds = new Map(recent.map(({ workspace_id, seq, run_id }) => [`${workspace_id}/${seq}`, run_id]));
  const relying = claims.flatMap(({ workspace_id, claim, seq }) => {
    const run_id = runIds.get(`${workspace_id}/${seq}`);
    return run_id ? { workspace_id, claim, run_id } : [];
  });
  while (relying.length > 0) {
    const rows = await db.query<Omit<Reply, 'envelope'> & { run: RunRow }>(
      `select given.workspace_id, claim, (select ${RUN_ROW} from runfeed.find_run(given.run_id)) as run
       from json_to_recordset($1) given (workspace_id text, claim text, run_id uuid)`,
      [JSON.stringify(relying.splice(0, CLAIMS_PER_STEP))],
    );
    const replies = rows.flatMap(({ run, ...claim }) => (run ? { ...claim, envelope: envelopeOfRow(run) } : []));
    await storeReplies(db, replies, `c.envelope = ''`);
  }
}

/**
 * Makes these records last `seconds` longer than a new one would. It leaves out those of finished runs, which
 * `copyIntoClaims` finds by their time.
 */
export async function keepClaims(db: Queryable, workspaceId: string, claims: string[], seconds: number): Promise<void> {
  await db.query(
    `update runfeed.idempotency_claims c set created_at = now() + make_interval(secs => $3)
     from unnest($2::text[]) wanted, lateral (
       select ctid from runfeed.idempotency_claims where (workspace_id, claim) = ($1, wanted) offset 0
     ) found
     where c.ctid = found.ctid and c.envelope <> '' and c.created_at < now() + make_interval(secs => $3)`,
    [workspaceId, claims.toSorted(), seconds],
  );
}

export function expireClaims(db: Queryable, maxClaims: number): Promise<number> {
  const due = 'created_at < now() - make_interval(secs => $1) order by created_at limit $2 for update skip locked';
  return deleteSome(db, 'idempotency_claims', due, [LIMITS.idempotencySeconds, maxClaims]);
}

/** A record has no column for its subject, so its envelope is read here. It must come before the runs' erasure. */
export async function eraseClaims(
  db: Queryable,
  workspace_id: string,
  erasure: SubjectErasure,
  progress: Progress,
): Promise<void> {
  const { subject, through } = erasure;
  for (let after: string | undefined = progress.place ?? ''; after !== undefined;) {
    const rows: { claim: string; envelope: string }[] = await db.query(
      `select claim, envelope from runfeed.idempotency_claims where workspace_id = $1 and claim > $2
       order by claim limit ${CLAIMS_PER_STEP}`,
      [workspace_id, after],
    );
    const stored = rows.flatMap(({ claim, envelope }) => {
      if (envelope === '') return [];
      const [event, { key_name }] = outlineAndFacetsOf(envelope);
      // A step or a signal does not name its run's key.
      const run_id = event.type === 'run.step' || event.type === 'run.signal' ? event.run_id : undefined;
      return {
        claim,
        envelope,
        event,
        run_id,
        namesSubject: key_name === subject || event.visible_to.includes(subject),
      };
    });
    const itsRuns = await db.query<{ run_id: string; is_kept: boolean }>(
      `select run_id, ${IS_KEPT} as is_kept from unnest($5::uuid[]) id, runfeed.find_run(id)
       where workspace_id = $1 and ${IS_SUBJECTS_RUN}`,
      [...erasureValues(workspace_id, erasure), stored.flatMap(({ run_id }) => run_id ?? [])],
    );
    const replies = stored.flatMap(({ claim, envelope, event, run_id, namesSubject }) => {
      const run = itsRuns.find((each) => each.run_id === run_id);
      if (!run && !(namesSubject && event.seq <= through)) return [];
      const stays = run?.is_kept ?? isKept(event.visible_to, erasure);
      return { workspace_id, claim, envelope: stays ? withoutSubject(envelope, subject) : tombstoneOf(event) };
    });
    await storeReplies(db, replies);
    after = rows.at(-1)?.claim;
    if (after !== undefined) await progress.save(after);
  }
}
