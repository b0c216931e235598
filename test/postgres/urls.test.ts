import { writeFile } from 'node:fs/promises';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { setImmediate as nextTick } from 'node:timers/promises';
import pg from 'pg';
import { afterAll, afterEach, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { connectionConfig, migrate, openPool, Pool } from '#postgres';
import { checkPostgres } from '../../apps/cli/src/doctor/postgres.js';
import { sourceConfig } from '../../libs/saved-queries/src/sources/source-pools.js';
import { certificate } from '../harness/certificates.js';
import { freePort, scratchDir, ScratchServer, sql, TcpProxy, waitFor } from '../harness/index.js';

const RULES = `
  host all runfeed all scram-sha-256
  hostssl all secure,reader all scram-sha-256
  hostnossl all plain all scram-sha-256
  hostssl all holder all cert`;
const PASSWORD = 'hunter2';

let dir, server, places;

beforeAll(async () => {
  dir = await scratchDir();
  const ca = await certificate(dir.path, 'ca');
  const own = await certificate(dir.path, 'server', { issuer: ca });
  const holder = await certificate(dir.path, 'holder', { issuer: ca, host: 'holder' });
  const rules = join(dir.path, 'hba.conf');
  await writeFile(rules, RULES, { mode: 0o644 });
  const tls = { ssl: 'on', ssl_key_file: own.key, ssl_cert_file: own.cert, ssl_ca_file: ca.cert };
  server = await ScratchServer.postgres({ settings: { ...tls, hba_file: rules } });
  for (const user of ['secure', 'reader', 'plain', 'holder'])
    await sql(server.url, `create user ${user} password '${PASSWORD}'`);
  await sql(server.url, 'alter user reader set default_transaction_read_only = on');
  const { port } = new URL(server.url);
  places = {
    PORT: port,
    NAME: `localhost:${port}`,
    IP: `127.0.0.1:${port}`,
    DOWN: `127.0.0.1:${await freePort()}`,
    CA: ca.cert,
    OTHER: (await certificate(dir.path, 'other')).cert,
    CERT: holder.cert,
    KEY: holder.key,
  };
});
afterAll(() => server.remove().then(dir.remove));
afterEach(() => void vi.unstubAllEnvs());

const fill = (text) => text.replace(/\b[A-Z]+\b/g, (word) => places[word] ?? word);

/** `target` is `user@hosts?options`. */
function urlOf(target, env = {}) {
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, fill(value));
  const [, user, hosts, options] = /^(\w+)@([^?]*)(.*)$/.exec(fill(target));
  return `postgres://${user}:${PASSWORD}@${hosts}/runfeed${options}`;
}

async function isEncrypted(config) {
  const pool = openPool(config);
  try {
    const { rows } = await pool.query('select ssl::text from pg_stat_ssl where pid = pg_backend_pid()');
    return rows[0].ssl === 'true';
  } finally {
    await pool.end();
  }
}

test.for([
  ['secure@IP', true],
  ['plain@IP', false],
  ['secure@IP?sslmode=allow', true],
  ['plain@IP?sslmode=allow', false],
  ['plain@IP?sslmode=prefer', false],
  ['plain@IP?sslmode=disable', false, { PGSSLMODE: 'require' }],
  ['secure@IP?sslmode=require', true],
  ['secure@IP?sslmode=verify-ca&sslrootcert=CA', true],
  ['secure@NAME?sslmode=verify-full&sslrootcert=CA&ssl_min_protocol_version=TLSv1.3', true],
  ['secure@db.invalid:PORT?hostaddr=127.0.0.1', true],
  ['secure@NAME?hostaddr=127.0.0.1&sslmode=verify-full&sslrootcert=CA', true],
  ['secure@IP?channel_binding=require', true],
  ['holder@IP?sslmode=require&sslcert=CERT&sslkey=KEY', true],
  ['secure@IP', true, { PGSSLMODE: 'require', PGSSLROOTCERT: '/absent' }],
  ['holder@NAME', true, { PGSSLMODE: 'verify-full', PGSSLROOTCERT: 'CA', PGSSLCERT: 'CERT', PGSSLKEY: 'KEY' }],
  ['secure@DOWN,IP', true],
  ['secure@IP,NAME?sslmode=verify-full&sslrootcert=CA', true],
  ['secure@?host=/absent,127.0.0.1&port=PORT', true],
  ['secure@DOWN,IP?target_session_attrs=read-write', true],
  ['reader@DOWN,IP?target_session_attrs=read-only', true],
  ['reader@DOWN,IP?target_session_attrs=primary', true],
  ['secure@DOWN,IP?target_session_attrs=prefer-standby', true],
  // These are the driver's own spellings and leniencies, which released versions accepted.
  ['secure@IP?sslmode=no-verify&sslrootcert=OTHER', true],
  ['secure@IP?ssl=no-verify', true],
  ['secure@IP?sslmode=prefer&sslrootcert=OTHER', true],
  ['plain@IP?ssl=0', false],
  ['secure@NAME?sslrootcert=CA', true],
  ['secure@NAME?sslmode=required&sslrootcert=CA&pgbouncer=true', true],
  ['reader@IP?target_session_attrs=read-write', true],
])('%s connects (TLS: %s)', async ([target, encrypted, env]) => {
  expect(await isEncrypted(connectionConfig(urlOf(target, env)))).toBe(encrypted);
});

test.for([
  ['secure@IP?sslmode=disable', /without TLS.*sslmode=require/],
  ['plain@IP?sslmode=require', /pg_hba.conf\) do not admit/],
  ['secure@NAME?sslmode=verify-full', /not signed by a trusted CA/],
  ['secure@NAME?sslrootcert=system', /not signed by a trusted CA/],
  ['secure@NAME?ssl=true', /not signed by a trusted CA/],
  ['secure@NAME?sslmode=require&sslrootcert=OTHER', /not signed by a trusted CA/],
  ['secure@NAME?sslmode=require', /not signed by a trusted CA/, { PGSSLROOTCERT: 'OTHER' }],
  ['secure@IP?sslmode=verify-full&sslrootcert=CA', /for another host/],
  ['secure@IP?sslrootcert=CA', /for another host/],
  ['secure@NAME?sslmode=require&sslrootcert=system', /must be verify-full/],
  ['secure@IP?sslmode=verify-ca', /needs a file in sslrootcert/],
  ['secure@IP?sslmode=required', /sslmode is none of/],
  ['secure@IP?sslmode=require&sslrootcert=/absent', /sslrootcert names cannot be read/],
  ['secure@IP', /PGSSLROOTCERT names cannot be read/, { PGSSLMODE: 'verify-full', PGSSLROOTCERT: '/absent' }],
  ['secure@IP', /cannot enforce its value of PGSSLCRL/, { PGSSLCRL: 'CA' }],
  ['holder@IP?sslmode=require', /asks for a client certificate/],
  ['holder@IP?sslmode=require&sslcert=CA&sslkey=KEY', /matching pair/],
  ['secure@IP?password=wrong', /refused the user or password/],
  ['plain@IP?password=wrong', /refused the user or password/],
  ['secure@?service=shop', /no service file/],
  ['reader@DOWN,IP?target_session_attrs=read-write', /None of the hosts/],
  ['secure@IP,NAME?target_session_attrs=standby', /None of the hosts/],
  ['secure@IP,NAME?target_session_attrs=master', /target_session_attrs is none of/],
  ['secure@DOWN,DOWN', /ECONNREFUSED/],
])('%s is refused with %s', async ([target, reason, env]) => {
  const { message } = await migrate(urlOf(target, env)).catch((error) => error);
  expect(message).toMatch(reason);
  expect(message).not.toContain(PASSWORD);
});

test('a URL without the password that the server wants is told so, by the doctor too', async () => {
  expect(await checkPostgres(fill('postgres://secure@IP/runfeed'))).toMatchObject([
    { level: 'FAIL', fix: 'The server asks for a password, and the URL has none.' },
  ]);
});

test("a saved query's connection never presents the process's own certificate", async () => {
  const url = urlOf('holder@IP?sslmode=require', { PGSSLCERT: 'CERT', PGSSLKEY: 'KEY' });
  expect(await isEncrypted(connectionConfig(url))).toBe(true);
  await expect(isEncrypted(sourceConfig(url))).rejects.toThrow('asks for a client certificate');
});

test('a silent host leaves time for the next, where a statement can then be cancelled', async () => {
  const silent = await TcpProxy.before(server.url);
  silent.goSilent();
  const pool = new Pool(urlOf(`secure@${new URL(silent.url).host},IP`), 1, 30_000);
  onTestFinished(() => Promise.all([pool.end(), silent.close()]));
  const abort = new AbortController();
  const sleeping = pool.query('select pg_sleep(100)', [], { signal: abort.signal }).catch((error) => error);
  const sleepers = async () =>
    (await sql(server.url, `select from pg_stat_activity where wait_event = 'PgSleep'`)).length;
  await waitFor('the statement to run', sleepers, { intervalMs: 100 });
  abort.abort();
  expect(await sleeping).toBe(abort.signal.reason);
  expect(await sleepers()).toBe(0);
});

test('a connection that is cut while the password is being proved only fails', async () => {
  const request = (code, text) => {
    const head = Buffer.from([82, 0, 0, 0, 8 + text.length, 0, 0, 0, code]);
    return Buffer.concat([head, Buffer.from(text)]);
  };
  const cutter = createServer((socket) =>
    socket.on('data', (data) => {
      const nonce = /r=(.+)$/.exec(data.toString())?.[1];
      if (data.includes('SCRAM')) socket.end(request(11, `r=${nonce}x,s=c2FsdA==,i=99999`));
      else socket.write(request(10, 'SCRAM-SHA-256\0\0'));
    }),
  );
  const port = await freePort();
  await new Promise((resolve) => cutter.listen(port, '127.0.0.1', resolve));
  const [proved, crashed] = [vi.spyOn(pg.Connection.prototype, 'sendSCRAMClientFinalMessage'), vi.fn()];
  process.on('uncaughtException', crashed);
  onTestFinished(() => {
    process.off('uncaughtException', crashed);
    proved.mockRestore();
    cutter.close();
  });
  await expect(isEncrypted(connectionConfig(urlOf(`plain@127.0.0.1:${port}?sslmode=disable`)))).rejects.toThrow(
    /terminated/,
  );
  await waitFor('the proof', () => proved.mock.calls.length > 0);
  await nextTick();
  expect(crashed).not.toHaveBeenCalled();
});

test('a server without TLS is used in the clear, unless the URL demands TLS', async () => {
  const bare = await ScratchServer.postgres();
  onTestFinished(() => bare.remove());
  expect(await isEncrypted(connectionConfig(bare.url))).toBe(false);
  // That it has no TLS must not hide the real cause.
  const stranger = Object.assign(new URL(bare.url), { password: 'wrong' }).href;
  for (const mode of ['prefer', 'allow'])
    await expect(migrate(`${stranger}?sslmode=${mode}`)).rejects.toThrow('refused the user or password');
  await expect(migrate(`${bare.url}?sslmode=require`)).rejects.toThrow('TLS, which the server does not offer');
});
