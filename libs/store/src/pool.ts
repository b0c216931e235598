import pg from 'pg';
import { connectionConfig } from './connection.js';
import { rethrowSorted } from './errors.js';

/** Whatever can run one statement. The operations in `sql/` take this, and leave the choice of pool to the caller. */
export interface Queryable {
  query: <Row extends object>(sql: string, values?: unknown[]) => Promise<Row[]>;
}

export async function queryOne<Row extends object>(db: Queryable, sql: string, values?: unknown[]): Promise<Row> {
  const [row] = await db.query<Row>(sql, values);
  if (!row) throw new TypeError('A statement that always gives a row gave none');
  return row;
}

export function openPool(config: pg.PoolConfig): pg.Pool {
  // Unheard, these events end the process. The statement that meets the broken connection reports it.
  return new pg.Pool(config).on('error', () => {}).on('connect', (client) => client.on('error', () => {}));
}

/** Runs each statement in a transaction of its own, so that no lock is held while the server waits for us. */
export class Pool implements Queryable {
  protected readonly pool: pg.Pool;

  /** After `timeoutMs` without an answer the connection is dropped, which is the only way out of a half-open one. */
  constructor(url: string, size: number, timeoutMs: number) {
    this.pool = openPool({
      ...connectionConfig(url),
      max: size,
      query_timeout: timeoutMs,
      idleTimeoutMillis: 60_000,
    });
  }

  query<Row extends object>(sql: string, values?: unknown[]): Promise<Row[]> {
    return this.pool.query<Row>(sql, values).then((result) => result.rows, rethrowSorted);
  }

  end(): Promise<void> {
    return this.pool.end();
  }
}

const READ_TIMEOUT_MS = 10_000;

/** For reads whose cost a client chooses. The server itself stops them, where a dropped connection would not. */
export class ReadPool extends Pool {
  constructor(url: string, size: number) {
    super(url, size, READ_TIMEOUT_MS + 2000);
  }

  override async query<Row extends object>(sql: string, values?: unknown[]): Promise<Row[]> {
    const client = await this.pool.connect().catch(rethrowSorted);
    try {
      await client.query(`begin read only; set local jit = off; set local statement_timeout = ${READ_TIMEOUT_MS};
        set local idle_in_transaction_session_timeout = ${READ_TIMEOUT_MS}`);
      const { rows } = await client.query<Row>(sql, values);
      await client.query('commit');
      client.release();
      return rows;
    } catch (error) {
      client.release(true);
      return rethrowSorted(error);
    }
  }
}
