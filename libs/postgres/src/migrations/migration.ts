import type { Queryable } from '../queryable.js';

/** Says how far a long step has come. The total may be an estimate. */
export type ReportProgress = (what: string, done: number, total: number) => void;

/** A statement runs again and again until it changes no row. A function runs once. */
export type OnlineStep = string | ((db: Queryable, report: ReportProgress) => Promise<void>);

/** A migration changes tables. Functions, views and triggers come from their `.sql` files, after all migrations. */
export interface Migration {
  /** It ends in 13 digits, which TypeORM records as its time. */
  name: string;
  /** These statements run in one transaction, which they may share with those of other migrations. */
  tables: string;
  /**
   * Work that grows with the data, such as an index or a conversion. It runs after `tables` has committed and before the
   * next migration, and must be safe to repeat after an interruption.
   */
  online?: OnlineStep[];
}
