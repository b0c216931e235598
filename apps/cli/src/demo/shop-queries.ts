import { isDeepStrictEqual } from 'node:util';
import type { Export, ExportInput, SavedQuery, SavedQueryInput } from '#protocol';

const OWN_ORDERS = `from runfeed_demo.orders
where partner in (select partner from runfeed_demo.callers where key_name = :caller)`;

export const QUERIES: Omit<SavedQueryInput, 'connection'>[] = [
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

export const FOLDER = 'runfeed-demo/';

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

/** The demo's connection, role and keys all bear one random tag, by which a later demo knows them. */
export const connectionName = (tag: string): string => `runfeed_demo_${tag}`;
export const tagOf = (query: SavedQuery): string | undefined =>
  /^runfeed_demo_([0-9a-f]{8})$/.exec(query.connection)?.[1];

const holds = (saved: Record<string, unknown>, fields: object): boolean =>
  Object.entries(fields).every(([name, value]) => name === 'params' || isDeepStrictEqual(saved[name], value));

export const isDemoQuery = (query: SavedQuery): boolean => !!tagOf(query) && QUERIES.some((own) => holds(query, own));
export const isDemoExport = (saved: Export): boolean => holds(saved, EXPORT);
