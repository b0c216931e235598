import pg from 'pg';
import { DataSource, getMetadataArgsStorage } from 'typeorm';
import { FORMAT } from './migrations/index.js';
import { PgClient, type PgClientConfig } from './pg-client.js';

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

export function createDataSource(url: string, pool: pg.PoolConfig): DataSource {
  return new DataSource({
    type: 'postgres',
    schema: 'runfeed',
    // Every class with @Entity() that this process has loaded.
    entities: getMetadataArgsStorage().tables.map(({ target }) => target),
    installExtensions: false,
    // The default logger prints every failed attempt of a migration, also those that are retried.
    logger: 'debug',
    // The pool drops a broken idle connection by itself, and the next query reports the outage.
    poolErrorHandler: () => {},
    extra: { ...connectionConfig(url), Client: PgClient, ...pool },
  });
}
