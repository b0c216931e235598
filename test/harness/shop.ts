import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, expect } from 'vitest';
import { createDatabase, readerUrl, scratchDir, sql, waitFor } from './index.js';
import { connectMcp } from './mcp.js';
import { useDeployment } from './vitest.js';

export const PLANTED = 'PLANTED-7731';
export const NEVER = '0 0 29 2 *';

const SCHEMA = `
  create table orders (id int primary key, customer text, total numeric, email text);
  insert into orders values (1, 'acme', 10.50, 'a-${PLANTED}'), (2, 'acme', 20, 'b-${PLANTED}'), (3, 'globex', 7, 'c-${PLANTED}');
  create function add_order() returns int language sql as $$ insert into orders (id) values (99) returning id $$;
  create function escape() returns int language plpgsql as $$
    begin perform set_config('transaction_read_only', 'off', true); return add_order(); end $$;
  create function complain(about text) returns int language plpgsql as $$
    begin raise notice '%', about; raise exception 'bad %', about using detail = about, hint = about, errcode = 'PLANT'; end $$;`;

function expectStatus(reply, status) {
  expect(reply.status, reply.text).toBe(status);
  return reply.body;
}

/** A deployment beside a shop's database and an export folder. */
export async function useShop({ env = {}, ...options }) {
  const folder = options.shared ? undefined : await scratchDir();
  const deployment = useDeployment({ ...options, env: folder ? { ...env, RUNFEED_EXPORT_DIR: folder.path } : env });
  const shop = { deployment, sql: (text, values) => sql(shop.url, text, values) };
  beforeAll(async () => {
    shop.folder = deployment.env.RUNFEED_EXPORT_DIR;
    Object.assign(shop, await createDatabase(process.env.DATABASE_URL));
    await shop.sql(SCHEMA);
    shop.readerUrl = await readerUrl(shop.url);
  });
  afterAll(() => Promise.all([shop.drop(), folder?.remove()]));

  /** The statements that Runfeed has open there. */
  shop.sessions = () =>
    shop.sql(`select state from pg_stat_activity
      where datname = current_database() and application_name = 'runfeed-query' and state <> 'idle'`);

  /** A new workspace with the connection `shop`, which may write to the folder and the S3 prefix of its own name. */
  shop.workspace = async () => {
    const admin = await deployment.operator.createWorkspace();
    const { workspace: id } = admin;
    const operator = deployment.operator.in(id);
    expectStatus(await operator.post('/v1/connections', { name: 'shop', url: shop.readerUrl }), 201);
    expectStatus(
      await operator.request('PUT', '/v1/destinations', { body: { destinations: [id, `s3://exports/${id}/`] } }),
      200,
    );

    const trySave = (name, text, fields = {}) =>
      admin.post('/v1/queries', { name, connection: 'shop', sql: text, keys: ['acme'], ...fields });
    const trySchedule = (query, fields = {}) =>
      admin.post('/v1/exports', {
        name: query,
        query,
        cron: NEVER,
        format: 'ndjson',
        destination: `${id}/${query}`,
        ...fields,
      });
    const runOf = (runId) =>
      waitFor('the export', () => admin.get(`/v1/runs/${runId}`).then(({ status, body }) => status === 200 && body), {
        intervalMs: 50,
        timeoutMs: 40_000,
      });
    const start = async (name) => expectStatus(await admin.post(`/v1/exports/${name}/run`), 202).run_id;
    const schedule = async (query, fields) => expectStatus(await trySchedule(query, fields), 201);
    return {
      id,
      admin,
      operator,
      acme: await admin.createKey('acme'),
      trySave,
      trySchedule,
      schedule,
      start,
      runOf,
      save: async (...given) => expectStatus(await trySave(...given), 201),
      /** Saves an export, runs it now, and gives its run. */
      exported: async (query, fields = {}) => runOf(await start((await schedule(query, fields)).name)),
      file: (name) => readFile(join(shop.folder, id, name), 'utf8'),
      mcp: (client) => connectMcp(client.key, deployment.all('core')),
    };
  };
  return shop;
}

export const fetchAs = (client, name, accept, query = {}) =>
  client.request('GET', `/q/${name}`, { query, headers: { accept } });
