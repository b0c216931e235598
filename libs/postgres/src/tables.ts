import type { Principal } from '#protocol';
import { queryOne, type Queryable } from './queryable.js';

/** A request to erase a subject, as its job stores it. */
export interface SubjectErasure {
  subject: string;
  by: Principal;
  /** The head when the erasure was asked for. Later events stay. */
  through: number;
  /** The time of the request, which bounds the rows that have no seq yet. */
  asked_at: string;
  /** With `keep_shared`: all the subjects that leave together. What any other may see is kept, without the subject. */
  leaving?: string[];
  /** The tables before this one are done. */
  reached?: { table: string; place?: string };
}

/** Where an erasure stands in one table, so that another attempt goes on from there. */
export interface Progress {
  /** What was saved last, if anything. */
  place?: string;
  save: (place: string) => Promise<void>;
}

/** Takes the erased subject off what is stored of runs that are kept. */
export type TakeOff = (runIds: string[]) => Promise<void>;

/** What a feature declares about each of its tables, for purge, erasure, retention and encryption. */
export interface Table {
  name: string;
  /** A deleted workspace's rows are purged by their `workspace_id`, unless this gives the reason why they need not be. */
  notPurged?: string;
  /** The column by which its rows are purged, if their order matters. */
  purgeOrder?: string;
  /** Removes a subject's data in short transactions. It must be safe to repeat. */
  erase?: (db: Queryable, workspaceId: string, erasure: SubjectErasure, progress: Progress) => Promise<void>;
  /** Takes a subject off its rows for runs that an erasure keeps. It must be safe to repeat. */
  takeOff?: (db: Queryable, runIds: string[], subject: string) => Promise<void>;
  /** Retention calls this to delete up to `limit` rows that are due. It returns their number. */
  expire?: (db: Queryable, limit: number) => Promise<number>;
  /** The `kind` under which `runfeed_expired_total` counts those rows. */
  expiredAs?: string;
  /** The columns that the vault encrypts. The table's `id` must be each value's owner. */
  encrypted?: string[];
  /** What a message to an operator calls those rows, if not by the table's name. */
  shownAs?: string;
  /** SQL conditions for those columns whose value goes out of use. After that, no key needs to open it. */
  inUseWhile?: Record<string, string>;
}

/** The worker provides the tables of all features under this token. */
export const TABLES = Symbol('Tables');

/** Deletes the rows that `selection` picks, and counts them. The selection must include a limit. */
export async function deleteSome(db: Queryable, table: string, selection: string, values: unknown[]): Promise<number> {
  const sql = `with deleted as (
      delete from runfeed.${table} where ctid = any (array(select ctid from runfeed.${table} where ${selection})) returning 1
    ) select count(*) from deleted`;
  return (await queryOne<{ count: number }>(db, sql, values)).count;
}

/** Deletes all that a deleted workspace stored, in short transactions. */
export async function purgeWorkspace(db: Queryable, tables: Table[], workspaceId: string): Promise<void> {
  for (const { name, notPurged, purgeOrder } of tables) {
    const selection = `workspace_id = $1 ${purgeOrder ? `order by ${purgeOrder}` : ''} limit 5000`;
    while (!notPurged && (await deleteSome(db, name, selection, [workspaceId])) > 0);
  }
}

/** `save` stores how far it has come, to be passed as `erasure.reached` if it has to begin again. */
export async function eraseSubject(
  db: Queryable,
  tables: Table[],
  workspaceId: string,
  erasure: SubjectErasure,
  save: (reached: SubjectErasure['reached']) => Promise<void>,
): Promise<void> {
  const { reached } = erasure;
  const first = Math.max(
    0,
    tables.findIndex(({ name }) => name === reached?.table),
  );
  for (const { name: table, erase } of tables.slice(first)) {
    const place = table === reached?.table ? reached.place : undefined;
    await erase?.(db, workspaceId, erasure, { place, save: (next) => save({ table, place: next }) });
  }
}
