import {
  connectionConfig,
  ConnectionFault,
  hearsNotifications,
  pendingMigrations,
  PgClient,
  Pool,
  queryOne,
  sqlStateOf,
} from '#postgres';
import type { Environment } from '#runtime';
import { codeOf, fail, ok, TIMEOUT_MS, warn, type Finding } from './finding.js';
import { checkPublications } from './publications.js';
import { checkSecrets } from './secrets.js';

const OLDEST_VERSION = 14;
const LAG_SECONDS = { warn: 2, fail: 30 };

async function checkServer(db: Pool): Promise<Finding> {
  const [server] = await db.query<{ version: number; encoding: string; read_only: boolean }>(
    `select current_setting('server_version_num')::int / 10000 as version, current_setting('server_encoding') as encoding,
       current_setting('transaction_read_only')::boolean as read_only`,
  );
  if (!server || server.version < OLDEST_VERSION) {
    return fail('PostgreSQL', 'The server is too old.', `Upgrade it to ${OLDEST_VERSION} or later.`);
  }
  if (server.encoding !== 'UTF8') {
    return fail('PostgreSQL', `The encoding is ${server.encoding}.`, `Use a database created with ENCODING 'UTF8'.`);
  }
  if (server.read_only) return fail('PostgreSQL', 'The database is read-only.', 'Point DATABASE_URL at the primary.');
  return ok('PostgreSQL', `Connected to version ${server.version}.`);
}

async function checkMigrations(db: Pool): Promise<Finding> {
  const pending = await pendingMigrations(db);
  if (pending.length === 0) return ok('Migrations', 'The schema is up to date.');
  return fail('Migrations', `Pending: ${pending.join(', ')}.`, 'Run "runfeed migrate".');
}

async function checkListen(db: Pool, url: string): Promise<Finding> {
  const listener = new PgClient({ ...connectionConfig(url), query_timeout: TIMEOUT_MS }).on('error', () => {});
  const works = await listener
    .connect()
    .then(() => hearsNotifications(listener, db))
    .catch(() => false);
  void listener.end();
  if (works) return ok('LISTEN', 'Notifications arrive.');
  return warn(
    'LISTEN',
    'Notifications do not arrive, as behind a transaction pooler. The relay polls instead, which adds up to 100 ms.',
    'Give the relay a DATABASE_URL that goes straight to PostgreSQL, or through a pool in session mode.',
  );
}

async function checkRelay(db: Pool): Promise<Finding> {
  const [oldest] = await db.query<{ seconds: number }>(
    'select extract(epoch from now() - created_at)::float8 as seconds from runfeed.unstamped order by id limit 1',
  );
  if (!oldest) return ok('Relay', 'No commit is waiting.');
  const detail = `The oldest waiting commit is ${Math.max(0, oldest.seconds).toFixed(1)} s old.`;
  if (oldest.seconds < LAG_SECONDS.warn) return ok('Relay', detail);
  const report = oldest.seconds < LAG_SECONDS.fail ? warn : fail;
  return report('Relay', detail, 'Start "runfeed relay". If one is running, its log names what holds it up.');
}

async function checkRecovery(db: Pool): Promise<Finding> {
  const { continuous, recent } = await queryOne<{ continuous: boolean; recent: Date | null }>(
    db,
    `select runfeed.is_continuous() as continuous, case when recovered_at > now() - interval '1 day' then recovered_at end as recent
     from runfeed.log_position`,
  );
  if (continuous && !recent) return ok('Log', 'There is no sign of lost commits in the last day.');
  const when =
    continuous && recent ? `was recovered at ${recent.toISOString()}` : 'is recovered as soon as Runfeed connects';
  const fix =
    'Repeat the revocations, deletions and erasures that were made just before the failover, or since the backup.';
  return warn('Log', `PostgreSQL may have lost commits. The log ${when}.`, fix);
}

function fixFor(error: unknown): string {
  const { cause } = error as Error;
  if (cause instanceof ConnectionFault) return cause.message;
  const state = sqlStateOf(error);
  if (state?.startsWith('28')) return 'Correct the user or password in DATABASE_URL.';
  if (state === '3D000') return 'Create the database that DATABASE_URL names.';
  if (state === '42501') return 'Grant the user in DATABASE_URL the schema "runfeed" and its tables.';
  return 'Check the host, port and sslmode in DATABASE_URL, and that the server is up.';
}

export async function checkPostgres(url: string, env: Environment): Promise<Finding[]> {
  const db = new Pool(url, 1, TIMEOUT_MS);
  const findings: Finding[] = [];
  try {
    findings.push(await checkServer(db));
    const migrations = await checkMigrations(db);
    findings.push(migrations, await checkListen(db, url), ...(await checkPublications(db)));
    if (migrations.level === 'ok')
      findings.push(await checkRelay(db), await checkRecovery(db), ...(await checkSecrets(db, env)));
  } catch (error) {
    const isUrlAtFault = (error as Error).cause instanceof ConnectionFault;
    const detail = isUrlAtFault ? 'Cannot connect with DATABASE_URL.' : `Cannot query it (${codeOf(error)}).`;
    findings.push(fail('PostgreSQL', detail, fixFor(error)));
  }
  void db.end();
  return findings;
}
