import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Runfeed, type Me } from '#client';
import { outcomeOf, requireSuccess } from '../manage/exports.js';
import { explain, hasStatus, UsageError, type Session } from '../shared/session.js';
import { note } from '../shared/terminal.js';
import { checkNames, deleteExport, EXPORT, setUpQueries, type Callers } from './query-setup.js';
import { temporaryPostgres } from './shop-database.js';

const CALL_TIMEOUT_MS = 35_000;
const EXPORT_TIMEOUT_SECONDS = 15;
const SHORTEST_PAUSE_MS = 200;

type Tally = Record<'rest_calls' | 'mcp_calls' | 'export_runs' | 'timeouts', number>;

async function callTool(agent: Runfeed): Promise<void> {
  const params = { name: 'orders_summary', arguments: { min_total: randomInt(100) } };
  const response = await agent.open('POST', '/mcp', {
    body: { jsonrpc: '2.0', id: 1, method: 'tools/call', params },
    accept: 'application/json, text/event-stream',
    signal: AbortSignal.timeout(CALL_TIMEOUT_MS),
  });
  const answer = await response.text();
  if (!answer.includes('"result"') || answer.includes('"isError":true')) throw new Error('The MCP tool failed.');
}

async function timeOut(admin: Runfeed): Promise<void> {
  await admin.request('GET', '/q/orders_slow_report').catch((error: unknown) => {
    if (!hasStatus(error, 504)) throw error;
  });
}

/** Waits for the outcome, so that the temporary database is not stopped during the run. */
async function runExport(session: Session): Promise<void> {
  const { run_id } = await session.runfeed.manage.exports.run(EXPORT.name);
  requireSuccess(await outcomeOf(session, run_id, EXPORT_TIMEOUT_SECONDS));
}

/** Calls each entry point at least once. Each kind of failure is reported once, and the demo goes on. */
async function callQueries(session: Session, callers: Callers, rate: number, over: AbortSignal): Promise<Tally> {
  const { partners, agent, hasExport } = callers;
  const tally = { rest_calls: 0, mcp_calls: 0, export_runs: 0, timeouts: 0 };
  const reported = new Set<string>();
  const repeat = async (counter: keyof Tally, pauseMs: number, call: () => Promise<unknown>): Promise<void> => {
    do {
      try {
        await call();
        tally[counter]++;
      } catch (error) {
        const cause = explain(error);
        if (!reported.has(cause)) note(`A call failed: ${cause}`);
        reported.add(cause);
      }
    } while (await sleep(pauseMs * (0.5 + Math.random()), true, { signal: over }).catch(() => false));
  };

  const pauseMs = Math.max(SHORTEST_PAUSE_MS, 10_000 / rate);
  const orders = (partner: Runfeed) =>
    partner.request('GET', '/q/orders_by_customer', { query: { customer_id: randomInt(1, 51) } });
  await Promise.all([
    ...partners.map((partner) => repeat('rest_calls', pauseMs, () => orders(partner))),
    repeat('mcp_calls', 3 * pauseMs, () => callTool(agent)),
    repeat('timeouts', 25_000, () => timeOut(session.runfeed)),
    ...(hasExport ? [repeat('export_runs', 40_000, () => runExport(session))] : []),
  ]);
  return tally;
}

const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;

type Options = { url: string; database?: string; allowSuperuser?: boolean };

/** Calls the saved queries over REST, MCP and exports until `over`, then stops whatever was started for them. */
type PlayQueries = (rate: number, over: AbortSignal) => Promise<Tally>;

async function prepare(session: Session, me: Me, { url, database, allowSuperuser }: Options): Promise<PlayQueries> {
  const operatorKey = process.env.RUNFEED_OPERATOR_KEY?.trim();
  if (me.role !== 'operator' && !operatorKey) {
    throw new Error('Set RUNFEED_OPERATOR_KEY too, so that the demo can register its shop database.');
  }
  if (!database && !LOOPBACK.test(new URL(url).hostname)) {
    throw new Error('Set RUNFEED_DEMO_DATABASE_URL to a PostgreSQL that both Runfeed and the demo can reach.');
  }

  const workspace = session.workspace ?? me.workspace_id;
  const operator = me.role === 'operator' ? session.runfeed : new Runfeed({ url, key: operatorKey, workspace });
  const holder = await operator.me().catch(() => undefined);
  if (holder?.role !== 'operator' || holder.read_only) {
    throw new Error('RUNFEED_OPERATOR_KEY is not an operator key of this Runfeed that may write.');
  }
  const earlier = await checkNames(session);
  const shop = database ? { url: database, stop: () => Promise.resolve() } : await temporaryPostgres();
  try {
    const callers = await setUpQueries(session, operator, {
      ...earlier,
      url,
      database: shop.url,
      keyName: me.name,
      allowSuperuser,
    });
    note('Partners call GET /q/orders_by_customer, and an agent the MCP tool orders_summary.');
    return async (rate, over) => {
      const tally = await callQueries(session, callers, rate, over);
      // Once the temporary database is gone, the export would fail every night, so it is deleted too.
      const cleaning = database ? [] : [deleteExport(session), shop.stop()];
      await Promise.all(cleaning.map((step) => step.catch((error: unknown) => note(explain(error)))));
      return tally;
    };
  } catch (error) {
    await shop.stop();
    throw error;
  }
}

/** If the setup fails, this says why and the demo goes on without queries, unless the user named a database. */
export async function prepareQueries(session: Session, me: Me, options: Options): Promise<PlayQueries | undefined> {
  const { database } = options;
  if (database && !(/^postgres(ql)?:\/\//.test(database) && URL.canParse(database))) {
    throw new UsageError('--database or RUNFEED_DEMO_DATABASE_URL must be a URL that starts with postgres://.');
  }
  return prepare(session, me, options).catch((error: unknown) => {
    if (database) throw error;
    note(`Playing no saved queries or exports. ${explain(error)}`);
    return undefined;
  });
}
