import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { LOOPBACK, onPort } from '../../libs/private-servers/src/ports.js';
import { serverAccount } from '../../libs/private-servers/src/postgres/account.js';
import { cacheDir } from '../../libs/private-servers/src/programs/cache.js';
import { fromDebian } from '../../libs/private-servers/src/programs/debian.js';
import { obtain } from '../../libs/private-servers/src/programs/obtain.js';
import { remedy } from '../../libs/private-servers/src/programs/remedy.js';
import { onPath } from '../../libs/private-servers/src/programs/search.js';
import { run, versionOf } from '../../libs/private-servers/src/run.js';
import { supervise } from '../../libs/private-servers/src/supervise.js';
import { sql } from './database.js';
import { scratchDir } from './servers.js';

/** The first call on a machine without PgBouncer downloads it, so make it where no test's time limit applies. */
export function findPgBouncer() {
  return obtain({
    name: 'PgBouncer',
    installed: [...onPath('pgbouncer'), '/usr/sbin/pgbouncer'],
    cacheEntry: join(cacheDir(), 'pgbouncer'),
    cachedAs: 'bin/pgbouncer',
    sources: fromDebian({
      packages: ['pgbouncer'],
      keep: /^pgbouncer$/,
      executables: (root) => [join(root, 'usr/sbin/pgbouncer')],
    }),
    works: async (path) => /PgBouncer \d/.test(await versionOf(path)),
    remedy: remedy({ brew: 'pgbouncer', apt: 'pgbouncer', otherwise: 'put a build of pgbouncer on PATH' }),
  });
}

/** PgBouncer in transaction mode before the database at `databaseUrl`, as `{url, log, remove}`. */
export async function startPgBouncer(databaseUrl, poolSize) {
  const program = await findPgBouncer();
  const target = new URL(databaseUrl);
  const dir = await scratchDir();
  const [configFile, usersFile] = [join(dir.path, 'pgbouncer.ini'), join(dir.path, 'users.txt')];
  await writeFile(usersFile, `"${target.username}" "${decodeURIComponent(target.password)}"\n`, { mode: 0o600 });

  // It refuses to stay root. Left to change user by itself, it can be kept in a cache that only root may enter.
  const account = await serverAccount();
  const asUser = account ? ['--user', (await run('id', ['-un', String(account.uid)])).trim()] : [];
  if (account) await run('chown', [String(account.uid), usersFile]);

  const server = await onPort(undefined, async (port) => {
    const settings = [
      '[databases]',
      `* = host=${target.hostname} port=${target.port}`,
      '[pgbouncer]',
      `listen_addr = ${LOOPBACK}`,
      `listen_port = ${port}`,
      'unix_socket_dir =',
      'auth_type = scram-sha-256',
      `auth_file = ${usersFile}`,
      'pool_mode = transaction',
      `default_pool_size = ${poolSize}`,
      // Each transaction then gets another connection than the last, which exposes any reliance on a session.
      'server_round_robin = 1',
      // By default it waits 15 s before it tries again to reach a server that was down.
      'server_login_retry = 1',
    ];
    await writeFile(configFile, `${settings.join('\n')}\n`);
    const url = Object.assign(new URL(databaseUrl), { port }).href;
    return supervise({
      name: 'PgBouncer',
      url,
      port,
      program,
      args: [...asUser, configFile],
      options: { cwd: '/' },
      logFile: join(dir.path, 'pgbouncer.log'),
      probe: () => sql(url, 'select 1'),
    });
  });
  return {
    url: server.url,
    log: () => readFile(join(dir.path, 'pgbouncer.log'), 'utf8'),
    remove: () => server.stop().then(dir.remove),
  };
}
