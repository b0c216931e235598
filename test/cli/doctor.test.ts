import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { afterAll, expect, test } from 'vitest';
import { redisAt } from '../harness/witness.js';
import { Cleanup } from '../harness/cleanup.js';
import { cloneDatabase, sql } from '../harness/database.js';
import { Command, createDatabase, freePort, ScratchServer, TcpProxy, waitFor } from '../harness/index.js';
import { findPgBouncer, startPgBouncer } from '../harness/pgbouncer.js';
import { useDeployment } from '../harness/vitest.js';

const SECRET = 'never-to-be-printed';

await findPgBouncer();
const deployment = useDeployment({ roles: ['core', 'gateway', 'relay'] });
const cleanup = new Cleanup();
afterAll(() => cleanup.run());
const gatewayUrl = () => deployment.all('gateway')[0].url;

/** Gives the exit code and the `level subject` of each finding that is not ok. */
async function doctor(env = {}, url = undefined) {
  const args = url ? ['doctor', '--url', url] : ['doctor'];
  const { code, output } = await new Command(args, { ...deployment.env, ...env }).finished();
  const faults = Array.from(output.matchAll(/^(warn|FAIL) +(\w+)/gm), ([, level, subject]) => `${level} ${subject}`);
  expect(output.match(/^ +Fix: \w/gm) ?? [], output).toHaveLength(faults.length);
  const passwords = [deployment.databaseUrl, deployment.redisUrl].map((text) => new URL(text).password).filter(Boolean);
  for (const secret of [
    SECRET,
    deployment.env.RUNFEED_OPERATOR_KEY,
    deployment.env.RUNFEED_ENCRYPTION_KEY,
    ...passwords,
  ])
    expect(output).not.toContain(secret);
  return { code, faults, output };
}

const withPassword = (url) => Object.assign(new URL(url), { password: SECRET }).href;

async function scratchRedis(args) {
  const redis = await ScratchServer.redis({ password: SECRET, args });
  cleanup.add(() => redis.remove());
  return redis;
}

/** Passes a response on only when it is complete. */
async function bufferingProxy() {
  const server = createServer(({ url, method, headers }, reply) => {
    const upstream = request(gatewayUrl() + url, { method, headers }, (response) => {
      const chunks = [];
      response.on('data', (chunk) => chunks.push(chunk)).on('error', () => {});
      response.on('end', () => reply.writeHead(response.statusCode, response.headers).end(Buffer.concat(chunks)));
    });
    upstream.on('error', () => {}).end();
    reply.on('close', () => upstream.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  cleanup.add(() => void server.close());
  return `http://127.0.0.1:${server.address().port}`;
}

test.concurrent('a sound deployment passes every check, and gains no event', async () => {
  const head = await deployment.stamped();
  const { code, output, faults } = await doctor({}, gatewayUrl());
  expect(faults).toEqual(['warn HTTP']);
  const passed = Array.from(output.matchAll(/^ok +(\w+)/gm), ([, subject]) => subject).join(' ');
  expect([code, passed], output).toEqual([
    0,
    'Settings PostgreSQL Migrations LISTEN Relay Log Secrets Redis Eviction Stream',
  ]);
  expect(await deployment.stamped()).toBe(head);
});

test.concurrent('wrong settings, passwords and keys are all named in one run', async () => {
  const redis = await scratchRedis([]);
  const env = {
    PORT: SECRET,
    DATABASE_URL: Object.assign(new URL(withPassword(deployment.databaseUrl)), { username: 'nobody' }).href,
    REDIS_URL: redis.url.replace(SECRET, `${SECRET}-2`),
    RUNFEED_KEY: SECRET,
  };
  expect(await doctor(env, gatewayUrl())).toEqual({
    code: 1,
    faults: ['FAIL Settings', 'FAIL PostgreSQL', 'FAIL Redis', 'FAIL Stream'],
    output: expect.stringMatching(/PORT.*password in DATABASE_URL.*refused the login.*401/s),
  });
});

test.concurrent('pending migrations and a malformed URL fail', async () => {
  const empty = await createDatabase(deployment.databaseUrl);
  cleanup.add(empty.drop);
  const result = await doctor({ DATABASE_URL: empty.url }, `feed?token=${SECRET}`);
  expect(result).toMatchObject({ code: 1, faults: ['FAIL Migrations', 'FAIL Stream'] });
});

test.concurrent('a transaction pooler, and a Redis that evicts and forbids CONFIG, only warn', async () => {
  const pooler = await startPgBouncer(deployment.databaseUrl, 2);
  cleanup.add(pooler.remove);
  const redis = await scratchRedis([]);
  await redisAt(redis.url, 'CONFIG', 'SET', 'maxmemory-policy', 'allkeys-lru');
  await redisAt(redis.url, 'ACL', 'SETUSER', 'default', '-config');
  expect(await doctor({ DATABASE_URL: pooler.url, REDIS_URL: redis.url })).toEqual({
    code: 0,
    faults: ['warn LISTEN', 'warn Eviction'],
    output: expect.stringContaining('allkeys-lru'),
  });
});

test.concurrent('every master of a cluster is asked for its policy', async () => {
  const busPorts = [String(await freePort()), String(await freePort())];
  const nodes = [];
  for (const [index, busPort] of busPorts.entries()) {
    nodes.push(await scratchRedis(['--cluster-enabled', 'yes', '--cluster-port', busPort]));
    const slots = Array.from({ length: 8192 }, (_, slot) => slot + index * 8192);
    await redisAt(nodes[index].url, 'CLUSTER', 'ADDSLOTS', ...slots);
  }
  const [seed, other] = nodes.map((node) => new URL(node.url));
  await redisAt(seed.href, 'CLUSTER', 'MEET', '127.0.0.1', other.port, busPorts[1]);
  await redisAt(other.href, 'CONFIG', 'SET', 'maxmemory-policy', 'volatile-lru');
  await waitFor('the cluster', async () => (await redisAt(seed.href, 'CLUSTER', 'INFO')).includes('cluster_state:ok'));
  expect(await doctor({ REDIS_URL: `redis+cluster://:${SECRET}@${seed.host}` })).toEqual({
    code: 0,
    faults: ['warn Eviction'],
    output: expect.stringContaining(`${other.host} has the policy volatile-lru`),
  });
});

test.concurrent('servers that never answer, and a proxy that buffers, fail and do not hang it', async () => {
  const [postgres, redis] = [await TcpProxy.before(deployment.databaseUrl), await TcpProxy.before(deployment.redisUrl)];
  for (const proxy of [postgres, redis]) {
    proxy.goSilent();
    cleanup.add(() => proxy.close());
  }
  expect(await doctor({ DATABASE_URL: postgres.url, REDIS_URL: redis.url }, await bufferingProxy())).toEqual({
    code: 1,
    faults: ['FAIL PostgreSQL', 'FAIL Redis', 'FAIL Stream'],
    output: expect.stringContaining('a proxy buffers the stream'),
  });
});

test('a commit that no relay takes fails', async () => {
  const [relay] = deployment.all('relay');
  await relay.kill();
  await deployment.operator.createWorkspace();
  await deployment.sql(`update runfeed.outbox set created_at = created_at - interval '1 minute'`);
  expect(await doctor()).toMatchObject({ code: 1, faults: ['FAIL Relay'] });
});

test("each publication that covers Runfeed's tables is named, and no other", async () => {
  const database = await cloneDatabase(process.env.DATABASE_URL, process.env.TEST_TEMPLATE_DATABASE);
  cleanup.add(database.drop);
  await sql(
    database.url,
    `create table public.orders (id int primary key); create publication own for table public.orders;
     create publication everything for all tables; create publication listed for table runfeed.events`,
  );
  const [{ server_version_num: version }] = await sql(database.url, 'show server_version_num');
  const names = ['everything', 'listed'];
  // PostgreSQL 14 cannot publish a schema.
  if (version >= 150_000) {
    await sql(database.url, 'create publication whole_schema for tables in schema runfeed');
    names.push('whole_schema');
  }
  const { faults, output } = await doctor({ DATABASE_URL: database.url });
  expect(faults).toContain('warn Replication');
  expect(output).toContain(`published by ${names.join(', ')}.`);
  expect(output).toContain('docs/deploy/stores.md#logical-replication');
});

test('a publication of all tables is named before the migration that would stall it', async () => {
  const empty = await createDatabase(deployment.databaseUrl);
  cleanup.add(empty.drop);
  await sql(empty.url, 'create publication shop for all tables');
  expect((await doctor({ DATABASE_URL: empty.url })).faults).toEqual(['FAIL Migrations', 'warn Replication']);
});
