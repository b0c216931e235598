import { Receiver, waitFor } from '../../harness/index.js';
import { alternate } from '../rounds.js';
import { runOnRunfeed, times, withRunfeed } from '../runfeed.js';
import { figure } from '../table.js';

const [WEBHOOKS, EVENTS_PER_SECOND, SECONDS] = [2000, 100, 4];

/** Unlike `pg_stat_database`, which each connection updates up to 10 s late, this view is current. */
const PAGES = `select sum(shared_blks_hit + shared_blks_read) as pages, extract(epoch from now()) as at from pg_stat_statements`;
const POSTGRES = { shared_preload_libraries: 'pg_stat_statements', 'pg_stat_statements.track_planning': 'on' };

/** One workspace takes 100 events/s, of which none is for any of its 2,000 webhooks. */
export async function quietWebhooks(generator) {
  const receiver = await Receiver.start();
  const measure = async (deployment) => {
    await deployment.sql('create extension pg_stat_statements');
    const admin = await deployment.operator.createWorkspace();
    const load = { streams: 1, rate: EVENTS_PER_SECOND, settle: 0, readers: [admin], writers: [admin] };
    const write = (seconds, sample) =>
      runOnRunfeed(generator, deployment, { ...load, count: seconds * EVENTS_PER_SECOND, sample });

    const readPages = async () => {
      // A worker's first statements also read the catalog.
      await write(1);
      const samples = [];
      const { whole } = await write(SECONDS, async () => samples.push(...(await deployment.sql(PAGES))));
      const [begin, end] = samples;
      return { pages: (end.pages - begin.pages) / (end.at - begin.at), whole };
    };
    const none = await readPages();

    const create = (index) => admin.post('/v1/webhooks', { url: receiver.url, filter: { name: [`quiet-${index}`] } });
    const created = await times(WEBHOOKS, create, 8);
    const isSettled = async () =>
      (await deployment.sql('select from runfeed.subscriptions where cursor < owed_seq')).length === 0;
    await waitFor('the first round of every webhook', isSettled, { timeoutMs: 120_000, intervalMs: 250 });
    await deployment.sql('vacuum analyze runfeed.subscriptions');

    const round = async (workers) => {
      const added = await times(workers - 1, () => deployment.add('worker'));
      const { pages, whole } = await readPages();
      // Reading little proves nothing unless the scan keeps up.
      const { cursor, head_seq } = (await admin.get(`/v1/webhooks/${created[0].body.id}`)).body;
      await Promise.all(added.map((worker) => worker.stop()));
      return { pages, whole: whole && head_seq - cursor < 2 * EVENTS_PER_SECOND };
    };
    const { one, three } = await alternate({ one: () => round(1), three: () => round(3) });
    const wereQuiet = created.every(({ status }) => status === 201) && receiver.requests.length === 0;
    return [
      {
        title: `${figure(WEBHOOKS)} quiet webhooks: PostgreSQL's reads with three workers`,
        unit: 'pages/s',
        ours: three.pages,
        against: 'One worker',
        theirs: one.pages,
        atMost: 1.2,
        whole: none.whole && one.whole && three.whole && wereQuiet,
        note: `One worker and no webhook: ${figure(none.pages)}`,
      },
    ];
  };
  return withRunfeed(measure, POSTGRES, { RUNFEED_WEBHOOK_ALLOW_CIDRS: '127.0.0.1/32' }).finally(() =>
    receiver.close(),
  );
}
