export interface Statement {
  sql: string;
  values?: unknown[];
}

export interface QueryOptions {
  /**
   * Runs first, in the same transaction. A statement sees only what was committed when it began, so one that counts rows
   * under a lock must begin after that lock was taken.
   */
  first?: Statement | Statement[];
  /** Cancels the statement. */
  signal?: AbortSignal;
  /** A larger result is refused while it arrives. */
  maxBytes?: number;
  /**
   * Has each connection parse and plan the statement only once. The plan may have been made while a table was empty, so this
   * is for a statement that calls functions, or reads only tables of one row.
   */
  prepared?: boolean;
}

export const PREPARED: QueryOptions = { prepared: true };

/**
 * Pass this as `first` to keep a statement on its indexes. With stale statistics, the planner may otherwise read and sort
 * far more rows than the statement needs.
 */
export const BY_KEY: Statement = {
  sql: `select set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
    set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true), set_config('jit', 'off', true)`,
};

/** Anything that can run one statement. Functions that hold SQL take this, so the caller chooses the pool. */
export interface Queryable {
  query: <Row extends object>(sql: string, values?: unknown[], options?: QueryOptions) => Promise<Row[]>;
}

export async function queryOne<Row extends object>(
  db: Queryable,
  ...statement: Parameters<Queryable['query']>
): Promise<Row> {
  const [row] = await db.query<Row>(...statement);
  if (!row) throw new TypeError('A statement that always gives a row gave none');
  return row;
}
