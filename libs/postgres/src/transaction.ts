import pg from 'pg';
import utils from 'pg/lib/utils.js';
import { CHECK_FORMAT } from './format.js';
import type { Statement } from './queryable.js';

/**
 * The settings that Runfeed's SQL relies on. It may share a database whose defaults suit another application, and behind
 * a pooler a session's settings do not last, so each transaction sets them. A commit is made durable, and a stricter
 * setting is left alone.
 */
export const PIN_SETTINGS = `select set_config('datestyle', 'ISO', true), set_config('array_nulls', 'on', true),
  set_config('extra_float_digits', '1', true),
  case current_setting('synchronous_commit') when 'off' then set_config('synchronous_commit', 'on', true) end`;

const PIN_SETTINGS_AND_FORMAT = `${PIN_SETTINGS}, ${CHECK_FORMAT}`;

const BEGIN: Statement = { sql: 'begin isolation level read committed' };
const COMMIT: Statement = { sql: 'commit' };

/**
 * Runs statements as one transaction, and gives the rows of the last. All of it, with its commit, is sent in one write. So
 * it costs one round trip, and no lock is held while the server waits for this process.
 */
export function runTransaction<Row extends object>(
  client: pg.ClientBase,
  statements: Statement[],
  checksFormat: boolean,
): Promise<Row[]> {
  return new Promise((resolve, reject) => {
    const pin: Statement = { sql: checksFormat ? PIN_SETTINGS_AND_FORMAT : PIN_SETTINGS };
    const messages = [BEGIN, pin, ...statements, COMMIT].map(({ sql, values = [] }) => ({
      sql,
      values: values.map((value) => utils.prepareValue(value)),
    }));
    // The driver collects one result for each statement.
    const query = new pg.Query('', (error, results) =>
      error ? reject(error) : resolve((results as unknown as pg.QueryResult[]).at(-2)?.rows as Row[]),
    );
    query.submit = (connection) => {
      connection.stream.cork();
      for (const { sql, values } of messages) {
        connection.parse({ name: '', text: sql, types: [] }, true);
        connection.bind({ values }, true);
        connection.describe({ type: 'P' }, true);
        connection.execute({}, true);
      }
      connection.sync();
      connection.stream.uncork();
    };
    client.query(query);
  });
}
