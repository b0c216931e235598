import { randomBytes } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { Runfeed, type Key, type KeyWithSecret } from '#client';
import type { Export, ExportInput, SavedQuery, SavedQueryInput } from '#protocol';
import { explain, hasStatus, ifFound, type Session } from '../shared/session.js';
import { note } from '../shared/terminal.js';
import { allowCallers, createShopSchema, readerUrl } from './shop-database.js';

const OWN_ORDERS = `from runfeed_demo.orders
where partner in (select partner from runfeed_demo.callers where key_name = :caller)`;

const QUERIES: Omit<SavedQueryInput, 'connection'>[] = [
  {
    name: 'orders_by_customer',
    description: "A customer's orders with the calling partner, newest first.",
    sql: `select id, partner, email, status, total, placed_at\n${OWN_ORDERS}\n  and customer_id = :customer_id\norder by placed_at desc`,
    params: { customer_id: { type: 'integer', description: 'From 1 to 50.' } },
    keys: ['*'],
    mask: ['email'],
  },
  {
    name: 'orders_summary',
    description: 'The number and value of orders, by status.',
    sql: `select status, count(*) as orders, sum(total) as revenue\n${OWN_ORDERS}\n  and total >= :min_total\ngroup by status\norder by status`,
    params: { min_total: { type: 'number', default: 0, description: 'Leaves out smaller orders.' } },
    keys: ['*'],
    mask: [],
  },
  {
    name: 'orders_all',
    description: 'Every order, for the nightly export.',
    sql: 'select id, partner, customer_id, status, total, placed_at\nfrom runfeed_demo.orders\norder by id',
    keys: [],
    mask: [],
  },
  {
    name: 'orders_slow_report',
    description: 'A report that always takes longer than its timeout.',
    sql: 'select count(*) as orders\nfrom runfeed_demo.orders, pg_sleep(5)',
    keys: [],
    mask: [],
    timeout_seconds: 0.5,
  },
];

const FOLDER = 'runfeed-demo/';

export const EXPORT = {
  name: 'nightly_orders',
  query: 'orders_all',
  version: null,
  key_name: null,
  cron: '0 2 * * *',
  timezone: 'UTC',
  format: 'csv',
  destination: `${FOLDER}orders-{date}.csv`,
} satisfies ExportInput;

/** The demo's connection, role and keys share one random tag, by which a later demo recognises them. */
const connectionName = (tag: string): string => `runfeed_demo_${tag}`;
const tagOf = (query: SavedQuery): string | undefined => /^runfeed_demo_([0-9a-f]{8})$/.exec(query.connection)?.[1];

const holds = (saved: Record<string, unknown>, fields: object): boolean =>
  Object.entries(fields).every(([name, value]) => name === 'params' || isDeepStrictEqual(saved[name], value));

const isDemoQuery = (query: SavedQuery): boolean => !!tagOf(query) && QUERIES.some((own) => holds(query, own));
const isDemoExport = (saved: Export): boolean => holds(saved, EXPORT);

const PARTNERS = ['acme', 'globex'];

interface EarlierDemo {
  tag: string;
  /** The names of the queries that an earlier demo saved. */
  saved: string[];
}

interface Setup extends EarlierDemo {
  url: string;
  database: string;
  keyName: string;
  allowSuperuser: boolean | undefined;
}

export interface Callers {
  partners: Runfeed[];
  agent: Runfeed;
  hasExport: boolean;
}

/** Throws, before anything is changed, if one of the demo's names is somebody else's. */
export async function checkNames(session: Session): Promise<EarlierDemo> {
  const found = await Promise.all(QUERIES.map(({ name }) => ifFound(session.runfeed.manage.queries.get(name))));
  const queries = found.filter((query) => query !== undefined);
  const foreign = queries.find((query) => !isDemoQuery(query));
  if (foreign) throw new Error(`The query ${foreign.name} is not the demo's. Delete it, or use another workspace.`);
  const saved = await ifFound(session.runfeed.manage.exports.get(EXPORT.name));
  if (saved && !isDemoExport(saved)) {
    throw new Error(`The export ${saved.name} is not the demo's. Delete it, or use another workspace.`);
  }
  return { tag: queries.map(tagOf)[0] ?? randomBytes(4).toString('hex'), saved: queries.map(({ name }) => name) };
}

/** The demo saves no secret, so a later one rotates the key. A revoked key's name cannot be reused, so it is numbered. */
function keyFor({ runfeed }: Session, keys: Key[], stem: string): Promise<KeyWithSecret> {
  const earlier = keys.filter(({ name }) => name.startsWith(stem));
  const live = earlier.find(({ revoked_at }) => !revoked_at);
  if (live) return runfeed.manage.keys.rotate(live.name);
  const name = earlier.length === 0 ? stem : `${stem}-${earlier.length + 1}`;
  return runfeed.manage.keys.create({ name, role: 'member' });
}

async function saveExport({ runfeed }: Session, operator: Runfeed): Promise<boolean> {
  try {
    const { destinations, etag } = await operator.manage.destinations.get();
    if (!destinations.includes(FOLDER)) {
      await operator.manage.destinations.save({ destinations: [...destinations, FOLDER] }, { ifMatch: etag });
    }
    await runfeed.manage.exports.save(EXPORT);
    return true;
  } catch (error) {
    if (!hasStatus(error, 400)) throw error;
    note(`Playing no export: ${explain(error)}`);
    return false;
  }
}

export async function deleteExport(session: Session): Promise<void> {
  const saved = await ifFound(session.runfeed.manage.exports.get(EXPORT.name));
  if (saved && isDemoExport(saved)) await session.runfeed.manage.exports.delete(saved.name, { ifMatch: saved.etag });
}

export async function setUpQueries(
  session: Session,
  operator: Runfeed,
  { tag, saved, url, database, keyName, allowSuperuser }: Setup,
): Promise<Callers> {
  const connection = connectionName(tag);
  await createShopSchema(database);
  const body = { url: await readerUrl(database, connection), allow_superuser: allowSuperuser };
  if (saved.length > 0) await operator.manage.connections.change(connection, body);
  else await operator.manage.connections.create({ name: connection, ...body });
  for (const query of QUERIES.filter(({ name }) => !saved.includes(name))) {
    await session.runfeed.manage.queries.save({ ...query, connection });
  }

  const keys = await session.runfeed.manage.keys.list();
  const agent = await keyFor(session, keys, `demo-agent-${tag}`);
  const partners = await Promise.all(PARTNERS.map((partner) => keyFor(session, keys, `demo-${partner}-${tag}`)));
  await allowCallers(database, [
    { key_name: keyName },
    { key_name: agent.name },
    ...partners.map(({ name }, index) => ({ key_name: name, partner: PARTNERS[index] })),
    ...PARTNERS.map((partner) => ({ key_name: `partner-${partner}`, partner })),
  ]);
  const clientOf = ({ secret }: KeyWithSecret) => new Runfeed({ url, key: secret });
  return { partners: partners.map(clientOf), agent: clientOf(agent), hasExport: await saveExport(session, operator) };
}
