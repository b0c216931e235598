import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { waitFor } from '../../harness/index.js';
import { alternate } from '../rounds.js';
import { times, withRunfeed } from '../runfeed.js';
import { figure } from '../table.js';

const [HEALTHY, HANGING, EVENTS] = [180, 20, 200];

/** Takes each path's events in order, and never answers under /hang. */
async function startEndpoints() {
  const tally = { delivered: 0, faults: 0, hung: 0, lastSeq: new Map() };
  const receive = async (request, response) => {
    const { seq, labels } = JSON.parse(await text(request));
    if (request.url.startsWith('/hang')) {
      tally.hung++;
      return;
    }
    if (labels.n !== '0' && seq !== tally.lastSeq.get(request.url) + 1) tally.faults++;
    tally.lastSeq.set(request.url, seq);
    tally.delivered++;
    response.end();
  };
  const server = createServer((request, response) => void receive(request, response));
  await once(server.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }), 'listening');
  const close = () => server.close().closeAllConnections();
  return { tally, close, url: `http://127.0.0.1:${server.address().port}` };
}

/** 180 webhooks of one workspace are each sent 200 events: alone, and beside 20 more that take requests and hang. */
export async function webhooks() {
  const { tally, close, url } = await startEndpoints();
  const measure = async (deployment) => {
    const admin = await deployment.operator.createWorkspace();
    const create = async (path) => (await admin.post('/v1/webhooks', { url: url + path })).body.id;
    await times(HEALTHY, (index) => create(`/ok/${index}`));
    const runs = Array.from({ length: EVENTS }, (_, n) => ({ status: 'success', labels: { n: String(n) } }));

    const round = async (hanging) => {
      const dead = await times(hanging, (index) => create(`/hang/${index}`));
      Object.assign(tally, { delivered: 0, faults: 0, hung: 0 });
      const startedAt = performance.now();
      await admin.record(runs);
      await waitFor('every delivery', () => tally.delivered >= HEALTHY * EVENTS, { timeoutMs: 120_000 });
      const rate = (HEALTHY * EVENTS * 1000) / (performance.now() - startedAt);
      for (const id of dead) await admin.delete(`/v1/webhooks/${id}`);
      return { rate, whole: tally.faults === 0 && tally.hung >= hanging };
    };
    await round(0);
    return alternate({ alone: () => round(0), beside: () => round(HANGING) });
  };
  const { alone, beside } = await withRunfeed(measure, {}, { RUNFEED_WEBHOOK_ALLOW_CIDRS: '127.0.0.1/32' }).finally(
    close,
  );
  return [
    {
      title: 'Webhooks: 180 healthy beside 20 that hang',
      unit: 'deliveries/s',
      ours: beside.rate,
      against: 'Alone',
      theirs: alone.rate,
      atLeast: 0.8,
      whole: alone.whole && beside.whole,
      note: `One worker. All ${figure(HEALTHY * EVENTS)} arrived once, in order`,
    },
  ];
}
