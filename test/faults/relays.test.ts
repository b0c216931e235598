// Two relays under a steady load: one works, and the other stands by.
import { expect, onTestFinished, test } from 'vitest';
import { freePort, waitFor } from '../harness/index.js';
import { useDeployment, watch } from '../harness/vitest.js';

const deployment = useDeployment({ roles: ['core', 'gateway'] });

async function addRelay(env = {}) {
  const relay = await deployment.add('relay', env);
  onTestFinished(() => relay.kill());
  return relay;
}

async function writeSteadily() {
  const admin = await deployment.operator.createWorkspace();
  let isOver = false;
  const writing = (async () => {
    while (!isOver) await admin.emit();
  })();
  onTestFinished(() => ((isOver = true), writing));
  return admin;
}

const publishedBy = (relays) => Promise.all(relays.map((relay) => relay.metric('runfeed_published_events_total')));

/** Waits for 100 events in a row that only one of the relays has published, and gives that one. */
function soleWorker(relays) {
  return waitFor('one relay to do all the work', async () => {
    const before = await publishedBy(relays);
    const grown = await waitFor('100 events', async () => {
      const counts = (await publishedBy(relays)).map((count, index) => count - before[index]);
      return Math.max(...counts) >= 100 && counts;
    });
    return grown.includes(0) && relays[grown.findIndex(Boolean)];
  });
}

test.for(['SIGKILL', 'SIGSTOP'])('the other takes over after %s, and no event is lost', async (signal) => {
  const relays = await Promise.all([addRelay(), addRelay()]);
  const admin = await writeSteadily();
  const stream = await watch(admin, { after_seq: 0 });
  const listeners = `select query from pg_stat_activity where datname = current_database() and query ~ 'listen runfeed_outbox$'`;
  await waitFor('one relay to stop listening', async () => {
    const queries = (await deployment.sql(listeners)).map(({ query }) => query.split(' ')[0]);
    return queries.toSorted().join() === 'listen,unlisten';
  });

  (await soleWorker(relays)).signal(signal);
  const { seq } = await admin.emit();
  await deployment.published(admin.workspace, seq);
  const seqs = (await stream.reach(seq)).map((event) => event.seq);
  expect(seqs).toEqual(seqs.map((_, index) => 3 + index));
});

test('a relay that cannot reach Redis keeps no other from working', async () => {
  const cutOff = await addRelay({ REDIS_URL: `redis://127.0.0.1:${await freePort()}` });
  await writeSteadily();
  await waitFor('it to fail', () => cutOff.logs.includes('Publishing to Redis'));
  await waitFor('its claim to end', async () => {
    const [{ relay_id }] = await deployment.sql('select relay_id from runfeed.ledger_head');
    return relay_id === null;
  });
  const healthy = await addRelay();
  expect(await soleWorker([cutOff, healthy])).toBe(healthy);
});
