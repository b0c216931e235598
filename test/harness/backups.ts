// Real copies of a scratch PostgreSQL. Each function takes its copy now, and gives `takeOver()`, which makes the copy the
// primary. Whatever was committed in between is then lost.
import { chmod, copyFile, mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { findPostgres } from '../../libs/private-servers/src/index.js';
import { run } from '../../libs/private-servers/src/run.js';
import { sql } from './database.js';
import { scratchDir, ScratchServer } from './servers.js';
import { TcpProxy } from './tcp-proxy.js';
import { waitFor } from './wait.js';

export const postgresTool = async (name, ...args) => run(join(await findPostgres(), name), args);

const until = (what, server, condition, values = []) =>
  waitFor(what, async () => (await sql(server.url, `select where ${condition}`, values)).length, { intervalMs: 50 });

/** Gives a server that is not started yet. `signal` names the file that chooses its kind of recovery. */
async function baseBackupOf(primary, settings = {}, signal = undefined) {
  const copy = await ScratchServer.postgresToFill({ settings });
  const cluster = join(copy.dataDir, 'cluster');
  await mkdir(copy.dataDir);
  await postgresTool('pg_basebackup', '--dbname', primary.url, '--pgdata', cluster, '--checkpoint=fast', '--no-sync');
  await copyFile(join(primary.dataDir, 'password'), join(copy.dataDir, 'password'));
  if (signal) await writeFile(join(cluster, signal), '');
  return copy;
}

/** A streaming replica, which is cut off from its primary once it has all that is committed now. */
export async function laggingReplica(primary) {
  const link = await TcpProxy.before(primary.url);
  const server = await baseBackupOf(primary, { primary_conninfo: link.url }, 'standby.signal');
  try {
    await server.start();
    const [{ lsn }] = await sql(primary.url, 'select pg_current_wal_flush_lsn() as lsn');
    await until('the replica to catch up', server, 'pg_last_wal_replay_lsn() >= $1', [lsn]);
  } catch (error) {
    await server.remove();
    throw error;
  } finally {
    await link.close();
  }
  return { server, takeOver: () => sql(server.url, 'select pg_promote()') };
}

/** A folder for the WAL, with the settings that make a primary fill it. */
export async function walArchive() {
  const dir = await scratchDir();
  await chmod(dir.path, 0o777);
  return { ...dir, settings: { archive_mode: 'on', archive_command: `cp %p ${dir.path}/%f` } };
}

/** A recovery to this moment, from a base backup and an archive that also holds all that comes later. */
export async function pointInTime(primary, archive) {
  const target = { recovery_target_name: 'before', recovery_target_action: 'promote' };
  const server = await baseBackupOf(
    primary,
    { restore_command: `cp ${archive.path}/%f %p`, ...target },
    'recovery.signal',
  );
  await sql(primary.url, `select pg_create_restore_point('before')`);
  const takeOver = async () => {
    const [{ file }] = await sql(primary.url, 'select pg_walfile_name(pg_switch_wal()) as file');
    await until('the archive', primary, '(select last_archived_wal from pg_stat_archiver) >= $1', [file]);
    await server.start();
    await until('the end of the recovery', server, 'not pg_is_in_recovery()');
  };
  return { server, takeOver };
}

/** A base backup that is started as it is. Like a disk's snapshot, it keeps the timeline and the system identifier. */
export async function snapshot(primary) {
  const server = await baseBackupOf(primary);
  return { server, takeOver: () => server.start() };
}

/** A dump of one database, which then replaces that database on the same server. */
export async function dump(primary, databaseUrl) {
  const { pathname, username } = new URL(databaseUrl);
  const file = join(primary.dataDir, 'runfeed.dump');
  await postgresTool('pg_dump', '--format=custom', '--schema=runfeed', '--file', file, databaseUrl);
  const takeOver = async () => {
    await sql(primary.url, `create database restored owner ${username}`);
    const url = Object.assign(new URL(databaseUrl), { pathname: 'restored' }).href;
    await postgresTool('pg_restore', '--no-owner', '--exit-on-error', '--dbname', url, file);
    await sql(primary.url, `drop database ${pathname.slice(1)} with (force)`);
    await sql(primary.url, `alter database restored rename to ${pathname.slice(1)}`);
  };
  return { server: primary, takeOver, file };
}

/** The same database on another server. */
export const movedTo = (server, databaseUrl) =>
  Object.assign(new URL(databaseUrl), { port: new URL(server.url).port }).href;
