import pg from 'pg';
import { FORMAT } from './migrations/index.js';
import type { PgClientConfig } from './pg-client.js';

/** Our bigints are counters far below 2^53, so they are read as numbers. Other users of the driver are not affected. */
const types = new pg.TypeOverrides();
types.setTypeParser(pg.types.builtins.INT8, Number);

/** Sets nothing at start-up that PgBouncer would refuse, and nothing per session that it would hand to others. */
export function connectionConfig(url: string): PgClientConfig {
  return {
    connectionString: url,
    isOwnDatabase: true,
    // By this name, a later format's migration sees that the process is still running.
    fallback_application_name: `runfeed format ${FORMAT}`,
    connectionTimeoutMillis: 5000,
    keepAlive: true,
    keepAliveInitialDelayMillis: 10_000,
    types,
  };
}
