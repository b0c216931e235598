// Finds the statements that PostgreSQL refused, in its own log.
import { sql } from '../harness/index.js';

/** Settings under which PostgreSQL writes a log that this file can read. */
export const LOG_SETTINGS = {
  logging_collector: 'on',
  log_rotation_size: '0',
  log_rotation_age: '0',
  log_line_prefix: '%e:',
};

/** The distinct errors that mean that SQL does not fit the schema: bad data, a broken constraint or an unknown name. */
export async function loggedSchemaErrors(databaseUrl) {
  const [{ log }] = await sql(databaseUrl, 'select pg_read_file(pg_current_logfile()) as log');
  return [...new Set(log.match(/^(22|23|42)\w{3}:ERROR: .*/gm))];
}
