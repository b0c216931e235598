import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { connect, createServer } from 'node:net';
import * as tls from 'node:tls';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { certificate } from '../harness/certificates.js';
import { Command, createDatabase, scratchDir, ScratchServer, waitFor } from '../harness/index.js';
import { findPgBouncer, startPgBouncer } from '../harness/pgbouncer.js';
import { range, useDeployment, watch } from '../harness/vitest.js';

await findPgBouncer();

/** What another application might choose. With this delay, a commit that does not wait is certain to be lost in a crash. */
const DEFAULTS = {
  synchronous_commit: 'off',
  wal_writer_delay: '10s',
  default_transaction_isolation: 'serializable',
  datestyle: 'German, DMY',
  intervalstyle: 'sql_standard',
  timezone: 'Asia/Kathmandu',
  array_nulls: 'off',
  standard_conforming_strings: 'off',
  bytea_output: 'escape',
  extra_float_digits: '-3',
  search_path: 'elsewhere',
};

describe.each(['directly', 'behind PgBouncer'])("under another application's defaults, %s", (route) => {
  const deployment = useDeployment({ roles: [], ownPostgres: { settings: DEFAULTS } });
  let bouncer;
  beforeAll(async () => {
    bouncer = route === 'directly' ? undefined : await startPgBouncer(deployment.databaseUrl, 8);
    await deployment.add('serve', bouncer && { DATABASE_URL: bouncer.url });
  });
  afterAll(() => bouncer?.remove());

  test('writes that race all commit, and everything reads back', async () => {
    const admin = await deployment.operator.createWorkspace();
    const stream = await watch(admin);
    const started_at = '2026-03-04T05:06:07.089Z';
    const batch = range(1, 101).map(() => ({ status: 'success', started_at }));
    const [runs, keys] = await Promise.all([
      Promise.all(range(1, 10).map(() => admin.record(batch))),
      Promise.all(range(1, 10).map((n) => admin.createKey(`key-${n}`))),
    ]);
    await stream.reach(Math.max(...runs.flat().map(({ seq }) => seq)));
    expect((await admin.list('runs', { limit: 1000 })).map((run) => run.started_at)).toEqual(
      Array(1010).fill(started_at),
    );
    const listed = (await admin.list('keys')).find(({ name }) => name === 'key-1');
    expect(listed.created_at).toBe(keys[0].key.created_at);
    expect(Math.abs(Date.parse(listed.created_at) - Date.now())).toBeLessThan(600_000);

    const long = await admin.start();
    await long.step({ index: 0, name: 'n', status: 'success' });
    await long.finish();
    await long.sealed();
    await deployment.sql(`select runfeed.record_run($1, $2::text)`, [
      admin.workspace,
      JSON.stringify({ status: 'error', name: 'a\\"b', started_at: '2026-03-04T05:06:07.089-02:30' }),
    ]);
    const [staged] = await waitFor('the staged run', async () => {
      const found = await admin.list('runs', { status: 'error' });
      return found.length > 0 && found;
    });
    expect(staged).toMatchObject({ name: 'a\\"b', started_at: '2026-03-04T07:36:07.089Z' });
    expect((await watch(deployment.operator)).status).toBe(200);
  });

  test('a crash loses no acknowledged event', async () => {
    const admin = await deployment.operator.createWorkspace();
    await deployment.sql('checkpoint');
    const written = [await admin.emit(), await admin.emit(), await admin.emit()];
    process.kill(deployment.ownPostgres.pid, 'SIGQUIT');
    await deployment.ownPostgres.stop();
    await deployment.ownPostgres.start();
    // A crash is followed by a recovery, whose event is the last that the log gets.
    const log = await waitFor('the recovery', async () => {
      const events = await deployment.committed(admin.workspace);
      return events.at(-1)?.type === 'log.recovered' && events;
    });
    expect(log.slice(2, -1)).toEqual(written);
    expect(log.at(-1).data).toEqual({ kept_through_seq: written.at(-1).seq });
  });
});

describe('channel_binding=require', () => {
  let dir, server, url;

  beforeAll(async () => {
    dir = await scratchDir();
    const { key, cert } = await certificate(dir.path, 'server');
    server = await ScratchServer.postgres({ settings: { ssl: 'on', ssl_key_file: key, ssl_cert_file: cert } });
    ({ url } = await createDatabase(server.url));
  });
  afterAll(() => server.remove().then(dir.remove));

  const migrate = (target, options) => new Command(['migrate'], { DATABASE_URL: `${target}?${options}` }).finished();

  /** Ends TLS with a certificate of its own, and passes all on. */
  async function intercepted() {
    const files = await certificate(dir.path, 'middle');
    const identity = { key: await readFile(files.key), cert: await readFile(files.cert) };
    const middle = createServer(async (client) => {
      const upstream = connect(Number(new URL(url).port), '127.0.0.1');
      upstream.write((await once(client, 'data'))[0]);
      client.write((await once(upstream, 'data'))[0]);
      const sides = [
        new tls.TLSSocket(client, { isServer: true, ...identity }),
        tls.connect({ socket: upstream, rejectUnauthorized: false }),
      ];
      sides.forEach((side, index) => side.on('error', () => {}).pipe(sides[1 - index]));
    });
    await once(middle.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void middle.close());
    return Object.assign(new URL(url), { port: middle.address().port }).href;
  }

  test('works with the server itself, and not through someone in the middle', async () => {
    const [middle, required] = [await intercepted(), 'sslmode=require&channel_binding=require'];
    const starts = [migrate(url, required), migrate(middle, 'sslmode=require'), migrate(middle, required)];
    expect((await Promise.all(starts)).map(({ code }) => code)).toEqual([0, 0, 1]);
  });

  test.for([
    ['sslmode=disable&channel_binding=require', /channel_binding=require, but the server did not offer/],
    ['sslmode=require&require_auth=scram-sha-256', /cannot enforce its value of require_auth/],
  ])('a start with %s is refused', async ([options, reason]) => {
    expect(await migrate(url, options)).toMatchObject({ code: 1, output: expect.stringMatching(reason) });
  });
});
